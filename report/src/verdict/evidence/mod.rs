//! What several findings need to know, and the events that are made of the inputs on the way.

mod connections;
mod context;
mod disturbances;
mod event;
mod exchange;
mod fold;
mod offsets;
mod partitions;
mod producers;
mod reads;
mod records;
mod retries;
mod shares;
mod tallies;
mod wire;
mod writes;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{NodeId, Offset, PartitionId, ProducerId};
use mootlog_protocol::ConnectionId;

pub(crate) use connections::{Connection, Role, partitions_of};
pub(crate) use context::{Context, PATIENCE};
pub(crate) use event::Event;
pub(crate) use exchange::{Ask, Client, ClientKey, Exchange, Failure, Reply};
pub(crate) use offsets::{ENTRY_BYTES, Offsets, RANGE_BYTES};
pub(crate) use records::{Position, batches, fingerprints_of, readable};
pub(crate) use retries::Retry;
pub(crate) use shares::Acceptance;
pub(crate) use tallies::{Tallies, Tally};

use connections::Connections;
use disturbances::Disturbances;
use partitions::Partitions;
use producers::Producers;
use reads::Reads;
use retries::Retries;

use super::input::ClusterView;
use super::output::Seen;
use crate::FaultHistory;

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) connections: Connections,
    pub(crate) partitions: Partitions,
    pub(crate) producers: Producers,
    pub(crate) reads: Reads,
    pub(crate) disturbances: Disturbances,
    faults: FaultHistory,
    retries: Retries,
    /// The writes that a rule still held back when their client closed the connection.
    held_back: BTreeMap<ConnectionId, Failure>,
    /// The offsets in transactions, by the partition of `__consumer_offsets` whose marker will decide them.
    pending_commits: BTreeMap<(PartitionId, ProducerId), Vec<PendingCommit>>,
    /// The brokers that have loaded their logs at least once.
    loaded: BTreeSet<NodeId>,
    seen: Seen,
    /// At least as many bytes as all evidence, the findings' own included, has grown by since it was measured.
    growth: Cell<usize>,
}

#[derive(Debug)]
struct PendingCommit {
    client: Client,
    group: StrBytes,
    partition: PartitionId,
    offset: Offset,
}

impl Evidence {
    pub(super) fn seen(&self) -> Seen {
        let (clients, connections) = self.connections.counts();
        Seen { clients, connections, ..self.seen.clone() }
    }

    pub(super) fn reset_counts(&mut self) {
        self.seen = Seen::default();
        self.connections.reset_counts();
    }

    fn grew(&self, bytes: usize) {
        self.growth.set(self.growth.get().saturating_add(bytes));
    }

    /// Whether the evidence may have grown by `bytes` since this last said so. Measuring it takes a walk over all.
    pub(super) fn take_growth(&mut self, bytes: usize) -> bool {
        let is_due = self.growth.get() >= bytes;
        if is_due {
            self.growth.set(0);
        }
        is_due
    }

    /// What is kept for an open connection is bounded, and is not counted.
    pub(super) fn bytes(&self) -> usize {
        let pending = self.pending_commits.values().flatten().map(|it| ENTRY_BYTES + it.group.len());
        let held_back = self.held_back.values().map(Failure::bytes);
        let shared =
            self.partitions.bytes() + self.producers.bytes() + self.reads.bytes() + self.retries.bytes();
        shared + pending.chain(held_back).sum::<usize>()
    }

    /// Drops what is known of records that were deleted on purpose.
    pub(super) fn prune(&mut self) {
        self.reads.prune(&self.partitions);
        self.producers.prune(&self.partitions);
        self.partitions.prune();
    }

    /// Drops all that is known of the records, and watches only those that are written from now on.
    pub(super) fn clear(&mut self, cluster: &dyn ClusterView) {
        let Self { connections, disturbances, faults, loaded, seen, .. } = std::mem::take(self);
        *self = Self { connections, disturbances, faults, loaded, seen, ..Self::default() };
        for broker in cluster.brokers() {
            broker.replicas().partitions().for_each(|replica| self.partitions.watch_from_end(replica));
        }
    }
}
