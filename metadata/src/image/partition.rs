//! What the metadata log says about one partition.

use mootlog_base::{LeaderEpoch, NodeId, PartitionEpoch, PartitionId};
use smallvec::SmallVec;

use crate::record::{NodeList, PartitionChangeRecord, PartitionRecord};

/// A short list of brokers, in the order it was written.
pub type Nodes = SmallVec<[NodeId; 4]>;

/// One partition's assignment, leader and epochs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionState {
    /// The brokers that hold a copy, the preferred leader first.
    pub replicas: Nodes,
    /// The in-sync replicas: each holds every committed record.
    pub isr: Nodes,
    /// The replicas that a reassignment is removing.
    pub removing: Nodes,
    /// The replicas that a reassignment is adding.
    pub adding: Nodes,
    /// Eligible leader replicas: outside the ISR, yet known to hold every committed record (KIP-966).
    pub elr: Nodes,
    /// While there is no leader, the last one.
    pub last_known_elr: Nodes,
    /// The leader, if there is one.
    pub leader: Option<NodeId>,
    /// Rises with each new leadership.
    pub leader_epoch: LeaderEpoch,
    /// Rises with each change of any kind.
    pub partition_epoch: PartitionEpoch,
    /// Whether the leader came from an unclean election and has yet to report that it recovered (KIP-704).
    pub recovering: bool,
}

impl PartitionState {
    /// Whether replicas are being added or removed.
    pub fn is_reassigning(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    /// Whether the first replica leads.
    pub fn has_preferred_leader(&self) -> bool {
        self.leader.is_some() && self.leader.as_ref() == self.replicas.first()
    }

    /// Whether the change from `before` made a replica the leader that was not known to hold every committed record.
    ///
    /// `recovering` alone does not say: it stays set through later, clean elections until a leader clears it.
    pub fn is_unclean_election_after(&self, before: &Self) -> bool {
        let is_unproven =
            |id| before.leader != Some(id) && !before.isr.contains(&id) && !before.elr.contains(&id);
        // The change that adds a replica to the ISR can also complete a reassignment, and so make it the leader.
        let ends_reassignment = before.leader.is_some() && before.is_reassigning() && !self.is_reassigning();
        let has_just_caught_up = self.isr.len() > 1 || ends_reassignment;
        self.leader.is_some_and(is_unproven) && (self.recovering && !before.recovering || !has_just_caught_up)
    }

    /// The state after `change`.
    #[must_use]
    pub fn changed_by(&self, change: &PartitionChangeRecord) -> Self {
        // `SmallVec::clone` goes item by item.
        let copy = |nodes: &Nodes| Nodes::from_slice(nodes);
        let mut state = Self {
            replicas: copy(&self.replicas),
            isr: copy(&self.isr),
            removing: copy(&self.removing),
            adding: copy(&self.adding),
            elr: copy(&self.elr),
            last_known_elr: copy(&self.last_known_elr),
            ..*self
        };
        state.apply(change);
        state
    }

    #[inline]
    pub(crate) fn apply(&mut self, change: &PartitionChangeRecord) {
        let replace = |list: &mut Nodes, new: &Option<NodeList>| {
            if let Some(new) = new {
                *list = Nodes::from_slice(&new.0);
            }
        };
        replace(&mut self.replicas, &change.replicas);
        replace(&mut self.isr, &change.isr);
        replace(&mut self.removing, &change.removing);
        replace(&mut self.adding, &change.adding);
        replace(&mut self.elr, &change.elr);
        replace(&mut self.last_known_elr, &change.last_known_elr);
        if let Some(leader) = change.leader {
            (self.leader, self.leader_epoch) = (leader.known(), self.leader_epoch.next());
        }
        self.partition_epoch = self.partition_epoch.next();
        self.recovering = change.recovering.unwrap_or(self.recovering);
    }

    pub(super) fn to_record(&self, id: PartitionId) -> PartitionRecord {
        PartitionRecord {
            id,
            replicas: self.replicas.to_vec(),
            isr: self.isr.to_vec(),
            removing: self.removing.to_vec(),
            adding: self.adding.to_vec(),
            elr: self.elr.to_vec(),
            last_known_elr: self.last_known_elr.to_vec(),
            leader: self.leader.unwrap_or(NodeId::NONE),
            leader_epoch: self.leader_epoch,
            partition_epoch: self.partition_epoch,
            recovering: self.recovering,
        }
    }
}

impl From<&PartitionRecord> for PartitionState {
    fn from(record: &PartitionRecord) -> Self {
        Self {
            replicas: Nodes::from_slice(&record.replicas),
            isr: Nodes::from_slice(&record.isr),
            removing: Nodes::from_slice(&record.removing),
            adding: Nodes::from_slice(&record.adding),
            elr: Nodes::from_slice(&record.elr),
            last_known_elr: Nodes::from_slice(&record.last_known_elr),
            leader: record.leader.known(),
            leader_epoch: record.leader_epoch,
            partition_epoch: record.partition_epoch,
            recovering: record.recovering,
        }
    }
}
