//! What really happened, kept outside the brokers so that none of their mistakes can hide itself.

mod groups;
mod history;
mod partition;
mod transactions;
mod view;

use std::collections::{BTreeMap, BTreeSet};

pub use groups::{Exchange, GroupFact, Tag};
pub use history::{Fact, Fate, History, Poll, Write, WriteId};
use mootlog_base::{NodeId, Offset, PartitionId, TopicPartition};
use mootlog_metadata::{ConfigResource, LoadError, Loader, MetadataBatch, MetadataDelta, MetadataImage};
use mootlog_storage::{Batch, Log};
pub use partition::{PartitionLedger, Written};
pub(crate) use transactions::FirstRead;
pub use transactions::{Intent, TransactionFact};
pub(crate) use view::{Expiry, Hints};
pub use view::{Leading, ReplicaChange, ReplicaView, Truncation};

use crate::Map;

/// The committed metadata, every batch that a leader wrote or committed, and what the clients did and saw.
#[derive(Debug, Default)]
pub struct Ledger {
    loader: Loader,
    /// Every image that a broker may publish, by its end offset.
    images: BTreeMap<Offset, MetadataImage>,
    partitions: Map<PartitionId, PartitionLedger>,
    pub(crate) history: History,
    /// The brokers whose disks have lost power or been wiped.
    pub(crate) hurt: BTreeSet<NodeId>,
}

/// One committed batch of the metadata log. The ledger's [image](Ledger::image) includes it.
#[derive(Debug)]
#[non_exhaustive]
pub struct MetadataChange<'a> {
    /// The image without it.
    pub before: &'a MetadataImage,
    /// What it changed.
    pub delta: &'a MetadataDelta,
}

impl Ledger {
    /// The cluster as the committed metadata log describes it.
    pub fn image(&self) -> &MetadataImage {
        self.loader.image()
    }

    /// The image that ends at `offset`, if a batch ends there outside a transaction.
    pub fn image_at(&self, offset: Offset) -> Option<&MetadataImage> {
        self.images.get(&offset)
    }

    /// One partition, even if its topic has been deleted.
    pub fn partition(&self, id: PartitionId) -> Option<&PartitionLedger> {
        self.partitions.get(&id)
    }

    /// The partition that has this name now.
    pub fn partition_named(&self, name: &TopicPartition) -> Option<&PartitionLedger> {
        self.partition(PartitionId::new(self.image().topic_named(&name.topic)?.id(), name.index))
    }

    /// The partitions that exist now.
    pub fn partitions(&self) -> impl Iterator<Item = &PartitionLedger> {
        self.partitions.values().filter(|partition| !partition.is_deleted())
    }

    /// What the clients wrote, and what they were told of it.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The name that a partition has or had.
    pub fn name_of(&self, id: PartitionId) -> TopicPartition {
        self.partition(id)
            .map_or_else(|| TopicPartition::new(id.topic.to_string(), id.index), |it| it.name().clone())
    }

    /// Whether another topic has had this partition's name.
    pub fn has_namesake(&self, id: PartitionId) -> bool {
        let name = self.name_of(id);
        self.partitions.values().any(|other| other.id() != id && *other.name() == name)
    }

    /// Takes a committed batch. One that it has seen changes nothing.
    pub(crate) fn take_metadata(&mut self, batch: &MetadataBatch) -> Result<MetadataDelta, LoadError> {
        let delta = self.loader.load([batch])?;
        let image = self.loader.image();
        self.images.entry(image.end_offset()).or_insert_with(|| image.clone());
        for id in delta.partitions().iter().map(|change| change.id) {
            match (self.partitions.get_mut(&id), image.topic(id.topic).zip(image.partition(id))) {
                (Some(known), now) => known.take_state(now.map(|(_, state)| state), &self.hurt),
                (None, Some((topic, state))) => {
                    let name = TopicPartition::new(topic.name().clone(), id.index);
                    self.partitions.insert(id, PartitionLedger::new(id, name, state.clone()));
                }
                (None, None) => {}
            }
        }
        Ok(delta)
    }

    /// Takes a new look at a replica, whose batches from an offset on `read` gives.
    pub(crate) fn take_replica(
        &mut self,
        view: ReplicaView,
        hints: Hints,
        read: impl FnOnce(Offset) -> Vec<Batch>,
    ) -> Option<ReplicaChange> {
        Some(self.partitions.get_mut(&view.partition)?.take_replica(view, hints, read, &self.history))
    }

    /// How many committed records are missing from the replicas that are out of sync, in topics that have a throttle.
    pub(crate) fn throttled_backlog(&self) -> i64 {
        let throttled = self.partitions().filter(|partition| {
            let configs = self.image().configs(&ConfigResource::Topic(partition.name().topic.clone()));
            ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"]
                .iter()
                .any(|key| configs.get(*key).is_some_and(|replicas| !replicas.is_empty()))
        });
        let missing = |partition: &PartitionLedger| {
            let state = partition.state();
            let behind = state.replicas.iter().filter(|it| !state.isr.contains(it));
            let ends = behind.map(|it| partition.replica(*it).map_or(Offset::ZERO, |view| view.log_end));
            ends.map(|end| (partition.committed_end() - end).max(0)).sum::<i64>()
        };
        throttled.map(missing).sum()
    }

    pub(crate) fn replica_removed(&mut self, broker: NodeId, id: PartitionId) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.forget_replica(broker);
        }
    }

    /// What a stopped broker's disk holds is learned anew when it has recovered its logs.
    pub(crate) fn broker_ended(&mut self, broker: NodeId) {
        self.partitions.values_mut().for_each(|partition| partition.forget_replica(broker));
    }
}

/// The batches of `log` from `from` on, as far as they can be read.
pub(crate) fn read_log(log: &Log, mut from: Offset) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    while from < log.end_offset()
        && let Ok(chunks) = log.read(from, log.end_offset(), 1 << 30, true)
    {
        batches.extend(chunks.batches().map_while(Result::ok));
        match batches.last().map(|batch| batch.next_offset()) {
            Some(next) if next > from => from = next,
            _ => break,
        }
    }
    batches
}
