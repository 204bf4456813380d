//! Applying partition state, idempotently: Kafka's `makeLeader` and `makeFollower`.
//!
//! | Partition epoch | Leader epoch | Leader | Follower |
//! |---|---|---|---|
//! | older | any | nothing | nothing |
//! | same or newer | same | takes the assignment and ISR | takes the assignment |
//! | same or newer | higher | also starts the epoch and resets its followers | also restarts its fetcher |

use std::sync::Arc;

use mootlog_base::{Bug, LeaderEpoch, Mark, MonoTime};
use mootlog_metadata::PartitionState;

use super::{Duty, Fetching, Leadership, Partition};
use crate::context::Context;
use crate::{FetcherAction, Outcome, Role, Transition};

impl Partition {
    /// Applies an update that names this broker as a replica.
    pub(crate) fn apply(
        &mut self,
        update: &Arc<PartitionState>,
        cx: &mut Context,
        now: MonoTime,
    ) -> Transition {
        let outcome = self.compare(update, cx);
        let role = if update.leader == Some(cx.me()) { Role::Leader } else { Role::Follower };
        let mut transition = self.transition(update, role, outcome);
        if outcome == Outcome::Stale {
            cx.mark(Mark::StalePartitionEpochSkipped);
            return transition;
        }
        cx.warn_of_unregistered(&update.replicas);
        self.state = update.clone();
        match role {
            Role::Leader => self.make_leader(&mut transition, cx, now),
            _ => self.make_follower(&mut transition, cx),
        }
        transition
    }

    /// Compares with the replica's own epochs, not with the previous image, which can be older.
    fn compare(&self, update: &PartitionState, cx: &Context) -> Outcome {
        if update.partition_epoch < self.partition_epoch && !cx.planted(Bug::AcceptStalePartitionEpoch) {
            Outcome::Stale
        } else if update.leader_epoch > self.leader_epoch || cx.planted(Bug::Kafka13790) {
            Outcome::NewLeaderEpoch
        } else {
            Outcome::SameLeaderEpoch
        }
    }

    /// A transition in which nothing has been done yet.
    pub(crate) fn transition(&self, update: &PartitionState, role: Role, outcome: Outcome) -> Transition {
        Transition {
            partition: self.id(),
            topic: self.topic().clone(),
            role,
            leader: update.leader,
            leader_epoch: update.leader_epoch,
            partition_epoch: update.partition_epoch,
            outcome,
            epoch_entry_written: false,
            followers_reset: false,
            fetcher: if self.fetcher().is_some() { FetcherAction::Kept } else { FetcherAction::None },
        }
    }

    fn make_leader(&mut self, transition: &mut Transition, cx: &mut Context, now: MonoTime) {
        let update = &*self.state;
        match &mut self.duty {
            Duty::Lead(leadership) if transition.outcome == Outcome::SameLeaderEpoch => {
                if update.partition_epoch != self.partition_epoch {
                    leadership.adopt(update, cx.me());
                } else if leadership.proposed_isr().is_some() {
                    // This is the record of a state that the controller's reply has already brought, so a
                    // proposal made since can still succeed. Kafka drops it here, and its high watermark can
                    // then pass a replica that is about to join the ISR.
                    cx.mark(Mark::PendingIsrKept);
                    if cx.planted(Bug::ForgottenIsrChange) {
                        leadership.adopt(update, cx.me());
                    }
                }
            }
            _ => {
                self.stop_fetcher(transition);
                self.start_epoch(self.state.leader_epoch, cx, now);
                (transition.epoch_entry_written, transition.followers_reset) = (true, true);
            }
        }
        self.partition_epoch = self.state.partition_epoch;
        // A smaller ISR can commit records that were waiting for the replica that left.
        self.advance_high_watermark(cx, now);
    }

    fn start_epoch(&mut self, epoch: LeaderEpoch, cx: &mut Context, now: MonoTime) {
        let start_offset = self.log.end_offset();
        // If an epoch was missed, another broker may have led in it, and the followers may have truncated.
        let previous = self.leadership().filter(|_| epoch == self.leader_epoch.next());
        let previous = if cx.planted(Bug::MissedLeaderEpoch) { self.leadership() } else { previous };
        self.duty = Duty::Lead(Box::new(Leadership::new(&self.state, cx.me(), start_offset, previous, now)));
        self.leader_epoch = epoch;
        // Cached now, not at the first write: followers must learn where the previous epoch ended (KAFKA-7415).
        if epoch >= LeaderEpoch::ZERO && !cx.planted(Bug::Kafka7415) {
            self.log.assign_epoch(epoch, start_offset);
        }
    }

    fn make_follower(&mut self, transition: &mut Transition, cx: &mut Context) {
        self.partition_epoch = self.state.partition_epoch;
        if transition.outcome == Outcome::SameLeaderEpoch && self.leadership().is_none() {
            return;
        }
        self.leader_epoch = self.state.leader_epoch;
        // Even under the same leader the logs must be compared again, as an epoch may have been missed.
        let same_leader = self.fetcher().is_some_and(|(leader, _)| Some(leader) == self.state.leader);
        if same_leader && cx.planted(Bug::Kafka7164) {
            return;
        }
        self.stop_fetcher(transition);
        self.duty = Duty::Follow(Fetching::No);
        if let Some(leader) = self.state.leader.filter(|leader| cx.may_fetch_from(*leader)) {
            self.start_fetcher(leader, cx);
            transition.fetcher = FetcherAction::Started;
        }
    }

    pub(crate) fn stop_fetcher(&mut self, transition: &mut Transition) {
        if self.fetcher().is_some() {
            self.duty = Duty::Follow(Fetching::No);
            transition.fetcher = FetcherAction::Stopped;
        }
    }
}
