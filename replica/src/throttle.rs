//! Replication throttles, which slow the replicas that are catching up and never those in the ISR (KIP-73).

use mootlog_base::{MonoTime, NodeId, PartitionIndex, Rate, RateWindow};

/// The replicas of one topic that a throttle applies to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ThrottledReplicas {
    /// None.
    #[default]
    None,
    /// `*`.
    All,
    /// These partitions on these brokers, in order.
    Listed(Vec<(PartitionIndex, NodeId)>),
}

impl ThrottledReplicas {
    pub(crate) fn contains(&self, index: PartitionIndex, broker: NodeId) -> bool {
        match self {
            Self::None => false,
            Self::All => true,
            Self::Listed(replicas) => replicas.binary_search(&(index, broker)).is_ok(),
        }
    }
}

/// One broker's limit on what its throttled leaders send, or on what its throttled followers fetch.
#[derive(Debug, Default)]
pub(crate) struct Throttle {
    pub(crate) bytes_per_second: Option<f64>,
    pub(crate) window: RateWindow,
    rate: Rate,
}

impl Throttle {
    /// The bytes of replicas that are in sync count too, although those are not slowed.
    pub(crate) fn record(&mut self, bytes: usize, now: MonoTime) {
        if self.bytes_per_second.is_some() && bytes > 0 {
            self.rate.record(bytes as f64, self.window, now);
        }
    }

    pub(crate) fn is_exceeded(&self, now: MonoTime) -> bool {
        self.bytes_per_second.is_some_and(|limit| !self.rate.excess(limit, self.window, now).is_zero())
    }
}
