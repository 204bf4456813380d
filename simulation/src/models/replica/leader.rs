//! What a leader may propose and must propose (KIP-497, KIP-841), and where its high watermark must be (KIP-966).

use mootlog_base::{BrokerEpoch, NodeId, Offset};
use mootlog_metadata::{IsrProposal, MetadataImage, Nodes, PartitionState};
use mootlog_replica::Partition;

use super::progress::Progress;
use super::{Replica, Role, Surroundings};
use crate::models::turn::Duty;
use crate::models::{Turn, Verdict, must, must_have};

pub(super) const ISR: &str = "isr-decision";
const WATERMARK: &str = "high-watermark";

#[derive(Debug, Default)]
pub(super) struct Leader {
    pub(super) epoch_start: Offset,
    pub(super) isr: Nodes,
    pub(super) pending: Option<IsrProposal>,
    pub(super) followers: Vec<(NodeId, Progress)>,
    /// Whether this turn has given it a reason to look at its high watermark, and whose fetch has arrived.
    pub(super) must_reconsider: bool,
    pub(super) fetcher: Option<NodeId>,
    /// Whether it has made a proposal that has yet to be seen on its way.
    pub(super) must_send: bool,
    shrinking: Duty,
    committing: Duty,
}

/// Whether the controller would let this run of a broker into an ISR, as far as `image` tells.
fn is_eligible(image: &MetadataImage, (id, progress): &(NodeId, Progress)) -> bool {
    let is_same_run = |epoch| [epoch, BrokerEpoch::NONE].contains(&progress.broker_epoch);
    image.broker(*id).is_some_and(|it| !it.fenced && !it.in_controlled_shutdown && is_same_run(it.epoch))
}

impl Leader {
    pub(super) fn new(
        turn: &Turn<'_>,
        state: &PartitionState,
        epoch_start: Offset,
        previous: Option<Self>,
    ) -> Self {
        let mut leader =
            Self { epoch_start, followers: previous.unwrap_or_default().followers, ..Self::default() };
        leader.take_state(turn.node, state);
        for (id, progress) in &mut leader.followers {
            progress.begin_epoch(state.isr.contains(id), epoch_start, turn.now.mono);
        }
        leader
    }

    pub(super) fn take_state(&mut self, me: NodeId, state: &PartitionState) {
        let others = state.replicas.iter().filter(|id| **id != me);
        self.followers =
            others.map(|id| (*id, self.progress(*id).copied().unwrap_or_else(Progress::unknown))).collect();
        (self.isr, self.pending) = (state.isr.clone(), None);
    }

    pub(super) fn progress(&self, id: NodeId) -> Option<&Progress> {
        self.followers.iter().find(|it| it.0 == id).map(|it| &it.1)
    }

    /// The controller may have made the pending change already, or may never.
    pub(super) fn may_be_in_sync(&self, id: NodeId) -> bool {
        self.isr.contains(&id) || self.pending.iter().flat_map(|it| &it.isr).any(|member| member.0 == id)
    }
}

impl Replica {
    pub(super) fn check_leader(
        &mut self,
        turn: &Turn<'_>,
        real: &Partition,
        cx: Surroundings<'_>,
    ) -> Verdict {
        let (Role::Leads(leader), Some(leadership)) = (&mut self.role, real.leadership()) else {
            return Ok(());
        };
        must_have!(ISR, "a count of followers of", leadership.followers().len(), leader.followers.len());
        for (id, progress) in &leader.followers {
            let real = leadership.follower(*id).map(|it| (it.log_start, it.log_end, it.broker_epoch));
            let due = Some((progress.log_start, progress.log_end, progress.broker_epoch));
            must!(
                ISR,
                real == due,
                "knows broker {id}'s log and epoch as {real:?}, and its fetches say {due:?}"
            );
        }
        if leader.pending.is_some() {
            must_have!(ISR, "the pending proposal", leadership.proposal(), leader.pending.as_ref());
        } else if let Some(proposal) = leadership.proposal() {
            (leader.pending, leader.must_send) = (Some(proposal.clone()), true);
            self.check_proposal(turn, proposal, &cx)?;
        }
        self.check_duties(turn, &cx)?;
        self.check_high_watermark(turn, &cx)
    }

    /// Whether a follower has all that is committed, and nothing that the leader could not compare.
    fn may_join(
        &self,
        leader: &Leader,
        follower: &(NodeId, Progress),
        committed: Offset,
        image: &MetadataImage,
    ) -> bool {
        follower.1.log_end >= committed.max(leader.epoch_start)
            && follower.1.log_start >= self.before.start
            && is_eligible(image, follower)
    }

    fn check_proposal(&self, turn: &Turn<'_>, proposal: &IsrProposal, cx: &Surroundings<'_>) -> Verdict {
        let Some(leader) = self.leader() else { return Ok(()) };
        let epochs = (proposal.leader_epoch, proposal.partition_epoch, proposal.recovering);
        must_have!(
            ISR,
            "a proposal with the epochs",
            epochs,
            (self.state.leader_epoch, self.partition_epoch, false)
        );
        let isr = Nodes::from_iter(proposal.isr.iter().map(|member| member.0));
        let shrinks = isr.len() < leader.isr.len();
        must!(
            ISR,
            isr.contains(&turn.node) && isr != leader.isr,
            "proposes {isr:?} in place of {:?}",
            leader.isr
        );
        // With new metadata several waiting fetches count at once, and a proposal may follow the first.
        let is_early = self.is_updated;
        for (id, epoch) in &proposal.isr {
            let due =
                leader.progress(*id).map(|it| it.broker_epoch).or(cx.image.broker(*id).map(|it| it.epoch));
            must!(
                ISR,
                due.is_none_or(|due| due == *epoch) || is_early,
                "proposes broker {id} at epoch {epoch}, and knows it at {due:?}"
            );
        }
        let (ends, lag, now) = ([self.before.end, self.log.bounds.end], cx.timing.max_lag, turn.now.mono);
        for follower @ (id, progress) in &leader.followers {
            let (is_right, deed) = match (leader.isr.contains(id), isr.contains(id)) {
                (false, true) => {
                    (self.may_join(leader, follower, self.before.high_watermark, cx.image), "add")
                }
                (true, false) => (ends.iter().any(|end| !progress.is_caught_up(*end, lag, now)), "drop"),
                (true, true) => {
                    (!shrinks || ends.iter().any(|end| !progress.is_behind(*end, lag, now)), "keep")
                }
                (false, false) => continue,
            };
            must!(
                ISR,
                is_right,
                "proposes to {deed} broker {id} at {now}, with {:?} and {progress:?}",
                self.log.bounds
            );
        }
        Ok(())
    }

    /// A follower that has earned it must be proposed at its next fetch, and one that lags at the next check.
    fn check_duties(&mut self, turn: &Turn<'_>, cx: &Surroundings<'_>) -> Verdict {
        let Some(leader) = self.leader() else { return Ok(()) };
        let (bounds, lag, is_free) = (self.log.bounds, cx.timing.max_lag, leader.pending.is_none());
        let fetcher =
            leader.followers.iter().find(|it| Some(it.0) == leader.fetcher && !leader.isr.contains(&it.0));
        let joiner =
            fetcher.filter(|it| is_free && self.may_join(leader, it, bounds.high_watermark, cx.image));
        must!(
            ISR,
            joiner.is_none(),
            "does not propose to add broker {:?}, which has caught up",
            leader.fetcher
        );

        let mut members = leader.followers.iter().filter(|it| is_free && leader.isr.contains(&it.0));
        let laggard = members.find(|it| it.1.is_behind(bounds.end, lag, turn.now.mono)).map(|it| it.0);
        let Role::Leads(leader) = &mut self.role else { return Ok(()) };
        let is_overdue = leader.shrinking.is_overdue(laggard.is_some(), lag / 2, turn);
        must!(
            ISR,
            !is_overdue,
            "keeps broker {} in the ISR, which has lagged too long",
            laggard.unwrap_or(NodeId::NONE)
        );
        Ok(())
    }

    fn check_high_watermark(&mut self, turn: &Turn<'_>, cx: &Surroundings<'_>) -> Verdict {
        let (before, bounds) = (self.before.high_watermark, self.log.bounds);
        let min_isr = if turn.behaviour().watermark_needs_min_isr { self.min_isr() } else { 1 };
        let Role::Leads(leader) = &mut self.role else { return Ok(()) };
        let (real, lag, now) = (bounds.high_watermark, cx.timing.max_lag, turn.now.mono);
        // It also waits for a replica that is about to join, which could otherwise never reach it.
        let least_end = |is_awaited: &dyn Fn(&Progress) -> bool| {
            let awaited = leader
                .followers
                .iter()
                .filter(|it| leader.may_be_in_sync(it.0) || (is_awaited(&it.1) && is_eligible(cx.image, it)));
            awaited.map(|it| it.1.log_end).fold(bounds.end, Offset::min)
        };
        must!(WATERMARK, real >= before, "lowers its high watermark from {before} to {real}");
        if real > before {
            let is_steady = !self.is_updated && cx.image.end_offset() == cx.image_before;
            let most = least_end(&|it| is_steady && it.is_caught_up(bounds.end, lag, now));
            must!(
                WATERMARK,
                real <= most,
                "commits up to {real}, though a replica that it must wait for has only {most}"
            );
            let count = leader.isr.len();
            must!(
                WATERMARK,
                count >= min_isr.min(self.min_isr_before),
                "commits with {count} of {min_isr} replicas in sync"
            );
        }
        let due = if leader.isr.len() < min_isr {
            before
        } else {
            least_end(&|it| !it.is_behind(bounds.end, lag, now))
        };
        let must_reconsider =
            std::mem::take(&mut leader.must_reconsider) || self.is_updated || bounds.end > self.before.end;
        let is_overdue = leader.committing.is_overdue(real < due, lag / 2, turn);
        must!(
            WATERMARK,
            real >= due || !(must_reconsider || is_overdue),
            "holds its high watermark at {real}, and must commit up to {due}"
        );
        Ok(())
    }
}
