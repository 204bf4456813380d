//! What transaction coordinators and partition leaders say to each other.

use std::fmt;

use mootlog_base::{ErrorCode, LeaderEpoch, Rng, TopicPartition};

use super::state::{Outcome, Producer, Protocol, TransactionalId};

/// Ties an answer to its question. Each attempt has a new one, so the answer to an abandoned one is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u64);

impl RequestId {
    /// A random first id, so that after a restart a late answer to the last run matches no new request.
    pub fn first(rng: &mut Rng) -> Self {
        Self(rng.next_u64() >> 1)
    }

    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A message between two brokers, or from a broker to itself. It may be lost or late.
///
/// An answer has one code for each partition of its question, in the same order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TxnMessage {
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
pub struct Marker {
    pub producer: Producer,
    pub outcome: Outcome,
    pub coordinator_epoch: LeaderEpoch,
}

/// Asks that partitions be in a producer's transaction, so that they are sure to get its marker (KIP-890).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enlistment {
    pub id: TransactionalId,
    pub producer: Producer,
    pub partitions: Vec<TopicPartition>,
    /// Under the first protocol the coordinator checks that the client added them. Under the second it adds them.
    pub protocol: Protocol,
}

impl fmt::Display for TxnMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WriteMarkers { marker: Marker { producer, outcome, .. }, partitions, .. } => {
                let partitions: Vec<_> = partitions.iter().map(|(partition, _)| partition).collect();
                write!(
                    f,
                    "WriteTxnMarkers {outcome:?} producer={}/{} {partitions:?}",
                    producer.id, producer.epoch
                )
            }
            Self::Enlist { enlistment: Enlistment { id, partitions, protocol, .. }, .. } => {
                write!(
                    f,
                    "AddPartitionsToTxn {id:?} verify-only={} {partitions:?}",
                    *protocol == Protocol::V1
                )
            }
            Self::MarkersWritten { results, .. } => write!(f, "WriteTxnMarkers reply {results:?}"),
            Self::Enlisted { results, .. } => write!(f, "AddPartitionsToTxn reply {results:?}"),
        }
    }
}
