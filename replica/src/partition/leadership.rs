//! What a replica knows for the length of one leader epoch in which it leads.

use mootlog_base::{MonoTime, NodeId, Offset};
use mootlog_metadata::{IsrProposal, Nodes, PartitionState};
use smallvec::SmallVec;

use super::FollowerProgress;

/// A leader's ISR and followers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    epoch_start: Offset,
    /// What the controller has confirmed.
    pub(super) isr: Nodes,
    /// At most one change is in flight. The controller may have made it already.
    pub(super) pending: Option<Box<IsrProposal>>,
    followers: SmallVec<[FollowerProgress; 2]>,
}

impl Leadership {
    /// `previous` is this broker's leadership in the epoch just before, whose followers' offsets still hold.
    pub(super) fn new(
        state: &PartitionState,
        me: NodeId,
        epoch_start: Offset,
        previous: Option<&Self>,
        now: MonoTime,
    ) -> Self {
        let followers = previous.map(|previous| previous.followers.clone()).unwrap_or_default();
        let mut leadership = Self { epoch_start, isr: Nodes::new(), pending: None, followers };
        leadership.adopt(state, me);
        for follower in &mut leadership.followers {
            follower.restart_clock(state.isr.contains(&follower.id), epoch_start, now);
        }
        leadership
    }

    /// Takes over a newer assignment and ISR, and keeps what it knows of the followers that remain.
    pub(super) fn adopt(&mut self, state: &PartitionState, me: NodeId) {
        self.isr.clone_from(&state.isr);
        self.pending = None;
        self.followers.retain(|follower| state.replicas.contains(&follower.id));
        for &replica in &state.replicas {
            if replica != me && self.follower(replica).is_none() {
                self.followers.push(FollowerProgress::unknown(replica));
            }
        }
    }

    /// Where the log ended when this leader epoch began.
    pub fn epoch_start_offset(&self) -> Offset {
        self.epoch_start
    }

    /// The ISR that the controller has confirmed.
    pub fn isr(&self) -> &[NodeId] {
        &self.isr
    }

    /// The ISR that has been proposed and not yet settled.
    pub fn proposed_isr(&self) -> Option<impl Iterator<Item = NodeId>> {
        self.pending.as_ref().map(|proposal| proposal.isr.iter().map(|(id, _)| *id))
    }

    /// The whole proposal that has not been settled yet.
    pub fn proposal(&self) -> Option<&IsrProposal> {
        self.pending.as_deref()
    }

    /// Whether the controller may now count `replica` as in sync: a pending addition counts, and so does a
    /// pending removal. Kafka calls this the maximal ISR.
    pub fn may_be_in_sync(&self, replica: NodeId) -> bool {
        self.isr.contains(&replica) || self.proposed_isr().is_some_and(|mut isr| isr.any(|id| id == replica))
    }

    /// Every other replica.
    pub fn followers(&self) -> &[FollowerProgress] {
        &self.followers
    }

    /// One other replica.
    pub fn follower(&self, id: NodeId) -> Option<&FollowerProgress> {
        self.followers.iter().find(|follower| follower.id == id)
    }

    pub(super) fn follower_mut(&mut self, id: NodeId) -> Option<&mut FollowerProgress> {
        self.followers.iter_mut().find(|follower| follower.id == id)
    }
}
