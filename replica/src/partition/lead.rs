//! A leader's work: answering followers, moving the high watermark, and shrinking and growing the ISR.

use mootlog_base::{BrokerEpoch, Bug, ErrorCode, Mark, MonoTime, NodeId, Offset};
use mootlog_metadata::{AlterPartitionOutcome, IsrProposal, Nodes};

use super::{FollowerProgress, Partition};
use crate::Change;
use crate::context::Context;
use crate::message::{Answer, Position};

/// What the controller's answer did to a pending ISR change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settled {
    /// The ISR is the proposed one.
    Accepted,
    /// The ISR is the old one.
    Withdrawn,
    /// The metadata log has told, or will tell.
    LeftToMetadata,
    /// Nothing is known, so the proposal must be sent again.
    Resend,
}

impl Partition {
    /// Checks a follower's position against this log. An `Err` is the whole answer, and counts as no progress.
    pub(crate) fn check_follower(&self, follower: NodeId, position: &Position) -> Result<(), Answer> {
        let leadership = self.check_leader(Some(position.leader_epoch)).map_err(Answer::Refused)?;
        // A follower can hear of its reassignment before the leader does (KAFKA-13837).
        leadership.follower(follower).ok_or(Answer::Refused(ErrorCode::UNKNOWN_LEADER_EPOCH))?;
        match self.find_divergence(position.fetch_offset, position.last_fetched_epoch) {
            Ok(None) if self.can_compare(position) => Ok(()),
            Ok(Some(at)) => Err(Answer::Diverged { at, high_watermark: self.log.high_watermark() }),
            Ok(None) | Err(_) => {
                Err(Answer::OutOfRange { log_start: self.log.start_offset(), log_end: self.log.end_offset() })
            }
        }
    }

    /// A copied log can begin with offsets that compaction has emptied, and no batch tells their epoch. A follower
    /// whose log ends among them may hold records there that were never committed, and has to start over.
    fn can_compare(&self, position: &Position) -> bool {
        let epochs = position.last_fetched_epoch.zip(self.log.epoch_entries().first());
        position.fetch_offset == self.log.start_offset()
            || epochs.is_none_or(|(theirs, first)| theirs >= first.epoch)
    }

    /// Notes that a follower fetched at time `at`, when the log ended at `leader_end`.
    /// Returns whether its offsets are news.
    pub(crate) fn record_fetch(
        &mut self,
        (follower, epoch): (NodeId, BrokerEpoch),
        position: &Position,
        leader_end: Offset,
        at: MonoTime,
    ) -> bool {
        self.leadership_mut().and_then(|leadership| leadership.follower_mut(follower)).is_some_and(
            |progress| {
                let before = (progress.log_end, progress.log_start);
                progress.record_fetch(position, epoch, leader_end, at);
                before != (progress.log_end, progress.log_start)
            },
        )
    }

    /// Raises the high watermark to the smallest log end that matters, and returns whether it moved.
    pub(crate) fn advance_high_watermark(&mut self, cx: &mut Context, now: MonoTime) -> bool {
        let Some(leadership) = self.leadership() else { return false };
        // Below the minimum ISR nothing commits, so a replica that leaves the ISR misses no committed record and
        // stays eligible to lead (KIP-966).
        if cx.config.watermark_needs_min_isr && leadership.isr.len() < self.min_isr() {
            cx.mark(Mark::HighWatermarkHeldBelowMinIsr);
            return false;
        }
        let log_end = self.log.end_offset();
        // Waiting for a replica that is about to join lets it catch the high watermark. One that cannot join
        // must not be waited for (KAFKA-15021).
        let about_to_join = |follower: &FollowerProgress| {
            follower.is_caught_up(log_end, cx.config.max_lag, now)
                && (cx.is_eligible(follower.id, follower.broker_epoch) || cx.planted(Bug::Kafka15021))
        };
        let committed = (leadership.followers().iter())
            .filter(|follower| leadership.may_be_in_sync(follower.id) || about_to_join(follower))
            .fold(log_end, |least, follower| least.min(follower.log_end));
        let moved = committed > self.log.high_watermark();
        if moved {
            self.log.set_high_watermark(committed);
            cx.report(self.id(), Change::HighWatermark(committed));
        }
        moved
    }

    /// Proposes adding `follower` to the ISR, if it has earned that.
    pub(crate) fn expand_isr(&mut self, follower: NodeId, cx: &mut Context) {
        let Some(leadership) = self.leadership().filter(|it| it.pending.is_none()) else { return };
        let Some(progress) = leadership.follower(follower).filter(|_| !leadership.isr.contains(&follower))
        else {
            return;
        };
        // A new leader's high watermark can be behind what its predecessor committed (KAFKA-7128).
        let has_all_committed = progress.log_end >= self.log.high_watermark()
            && (progress.log_end >= leadership.epoch_start_offset() || cx.planted(Bug::Kafka7128));
        // Below this log's start nothing can be compared, so what the follower still has there may be divergent.
        let has_only_ours = progress.log_start >= self.log.start_offset();
        let has_only_ours = has_only_ours || cx.planted(Bug::EarlyLogStart);
        if has_all_committed && has_only_ours && cx.is_eligible(follower, progress.broker_epoch) {
            cx.mark(Mark::IsrExpansionProposed);
            self.propose(leadership.isr.iter().copied().chain([follower]).collect(), cx);
        }
    }

    /// Proposes dropping from the ISR every follower that has lagged too long.
    pub(crate) fn shrink_isr(&mut self, cx: &mut Context, now: MonoTime) {
        let Some(leadership) = self.leadership().filter(|it| it.pending.is_none()) else { return };
        let in_sync = |replica: &NodeId| {
            let follower = leadership.follower(*replica);
            follower
                .is_none_or(|follower| follower.is_caught_up(self.log.end_offset(), cx.config.max_lag, now))
        };
        let isr: Nodes = leadership.isr.iter().copied().filter(in_sync).collect();
        if isr.len() < leadership.isr.len() {
            cx.mark(Mark::IsrShrinkProposed);
            self.propose(isr, cx);
        }
    }

    /// Whether time alone could still shrink the ISR or move the high watermark.
    pub(crate) fn has_lagging_follower(&self) -> bool {
        let log_end = self.log.end_offset();
        self.leadership().is_some_and(|leadership| {
            let lags = |it: &FollowerProgress| leadership.may_be_in_sync(it.id) && it.log_end != log_end;
            self.log.high_watermark() < log_end || leadership.followers().iter().any(lags)
        })
    }

    fn propose(&mut self, isr: Nodes, cx: &mut Context) {
        let (id, leader_epoch, partition_epoch) = (self.id(), self.leader_epoch, self.partition_epoch);
        let leadership = self.leadership_mut().expect("only a leader proposes");
        let with_epoch =
            |id: NodeId| (id, leadership.follower(id).map_or(cx.broker_epoch(id), |it| it.broker_epoch));
        let proposal =
            IsrProposal::new(id, leader_epoch, partition_epoch, isr.into_iter().map(with_epoch).collect());
        leadership.pending = Some(Box::new(proposal.clone()));
        cx.proposals.push(proposal);
        cx.report(id, Change::Isr);
    }

    pub(crate) fn is_pending(&self, proposal: &IsrProposal) -> bool {
        self.leadership().is_some_and(|leadership| leadership.pending.as_deref() == Some(proposal))
    }

    /// Takes the controller's answer to the pending proposal.
    pub(crate) fn settle_isr(&mut self, outcome: AlterPartitionOutcome) -> Settled {
        let (leader_epoch, partition_epoch) = (self.leader_epoch, self.partition_epoch);
        let leadership = self.leadership_mut().expect("only a leader has a pending proposal");
        match outcome {
            Ok(now) if now.leader_epoch != leader_epoch || now.partition_epoch < partition_epoch => {
                Settled::LeftToMetadata
            }
            Ok(now) => {
                (leadership.isr, leadership.pending) = (now.isr, None);
                self.partition_epoch = now.partition_epoch;
                Settled::Accepted
            }
            Err(ErrorCode::INELIGIBLE_REPLICA | ErrorCode::OPERATION_NOT_ATTEMPTED) => {
                leadership.pending = None;
                Settled::Withdrawn
            }
            // The controller has moved on, perhaps by accepting an earlier copy of this very proposal.
            Err(
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::UNKNOWN_TOPIC_ID
                | ErrorCode::INVALID_REQUEST
                | ErrorCode::FENCED_LEADER_EPOCH
                | ErrorCode::INVALID_UPDATE_VERSION
                | ErrorCode::NEW_LEADER_ELECTED,
            ) => Settled::LeftToMetadata,
            Err(_) => Settled::Resend,
        }
    }

    /// How a write that ends at `end_offset` has fared under acks=all, once that is known.
    pub(crate) fn commit_outcome(&self, end_offset: Offset) -> Option<Result<(), ErrorCode>> {
        let leadership = self.leadership()?;
        (self.log.high_watermark() >= end_offset).then(|| {
            let copies =
                self.replicas().iter().filter(|replica| leadership.may_be_in_sync(**replica)).count();
            if copies >= self.min_isr() { Ok(()) } else { Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND) }
        })
    }

    /// The smallest log start among the replicas that are alive.
    pub(crate) fn low_watermark(&self, cx: &Context) -> Offset {
        let followers = self.leadership().map_or(&[][..], |leadership| leadership.followers());
        let alive = followers.iter().filter(|follower| cx.is_alive(follower.id));
        alive.fold(self.log.start_offset(), |least, follower| least.min(follower.log_start))
    }
}
