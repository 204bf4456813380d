//! AlterPartition: how a leader asks the controller to change an ISR.

use mootlog_base::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, PartitionEpoch, PartitionId};

use crate::Nodes;

/// The ISR that a leader wants. The epochs say which state it started from, so that a late one is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IsrProposal {
    /// The partition.
    pub partition: PartitionId,
    /// The leader's epoch.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch of the ISR that this replaces.
    pub partition_epoch: PartitionEpoch,
    /// Each member with the broker epoch of its latest fetch, or none if it has not fetched (KIP-903).
    pub isr: Vec<(NodeId, BrokerEpoch)>,
    /// Whether the leader is still recovering from an unclean election (KIP-704).
    pub recovering: bool,
}

impl IsrProposal {
    /// A proposal from a leader that has recovered.
    pub fn new(
        partition: PartitionId,
        leader_epoch: LeaderEpoch,
        partition_epoch: PartitionEpoch,
        isr: Vec<(NodeId, BrokerEpoch)>,
    ) -> Self {
        Self { partition, leader_epoch, partition_epoch, isr, recovering: false }
    }
}

/// The partition's state after the controller accepted a proposal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IsrAccepted {
    /// The leader epoch now.
    pub leader_epoch: LeaderEpoch,
    /// The partition epoch now.
    pub partition_epoch: PartitionEpoch,
    /// The ISR now.
    pub isr: Nodes,
}

impl IsrAccepted {
    /// An acceptance that leaves the partition in this state.
    pub fn new(leader_epoch: LeaderEpoch, partition_epoch: PartitionEpoch, isr: &[NodeId]) -> Self {
        Self { leader_epoch, partition_epoch, isr: isr.into() }
    }
}

/// The controller's answer to one [`IsrProposal`].
pub type AlterPartitionOutcome = Result<IsrAccepted, ErrorCode>;
