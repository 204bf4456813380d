//! What transaction coordinators and partition leaders say to each other.

use mootlog_base::{ErrorCode, LeaderEpoch, TopicPartition};

use super::state::{Outcome, Producer, Protocol, TransactionalId};

/// Ties an answer to its question. Each attempt has a new one, so the answer to an abandoned one is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId(u64);

impl RequestId {
    pub(super) fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A message between two brokers, or from a broker to itself. It may be lost or late.
///
/// An answer has one code for each partition of its question, in the same order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TxnMessage {
    /// From a coordinator to a leader: end the transaction in these partitions.
    ///
    /// Each comes with the leader epoch that the coordinator knows, and a later leader refuses. Otherwise a
    /// delayed marker, long since written by another leader, could end the producer's next transaction.
    WriteMarkers {
        request: RequestId,
        marker: Marker,
        partitions: Vec<(TopicPartition, LeaderEpoch)>,
    },
    MarkersWritten {
        request: RequestId,
        results: Vec<ErrorCode>,
    },
    /// From a leader to a coordinator, before a producer's first write to a partition in a transaction.
    Enlist {
        request: RequestId,
        enlistment: Enlistment,
    },
    Enlisted {
        request: RequestId,
        results: Vec<ErrorCode>,
    },
}

/// The record that ends a transaction in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Marker {
    pub(crate) producer: Producer,
    pub(crate) outcome: Outcome,
    pub(crate) coordinator_epoch: LeaderEpoch,
}

/// Asks that partitions be in a producer's transaction, so that they are sure to get its marker (KIP-890).
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Enlistment {
    pub(crate) id: TransactionalId,
    pub(crate) producer: Producer,
    pub(crate) partitions: Vec<TopicPartition>,
    /// Under the first protocol the coordinator checks that the client added them. Under the second it adds them.
    pub(crate) protocol: Protocol,
}
