//! Making a [`Timeline`] of a cluster's events, as they happen.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{MonoTime, NodeId, Offset, PartitionId, TopicId, TopicName};
use mootlog_broker::Broker;
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{MetadataBatch, MetadataImage};
use mootlog_replica::{Change, Role, Transition};
use mootlog_storage::{Log, Record};

use super::{NoteKind, Picture, Rank, Replica, Shortening, Timeline, words};
use crate::{FaultChange, FaultId, Harm, Reach};

/// Keeps the timeline of a running cluster.
#[derive(Debug, Default)]
pub struct Observer {
    timeline: Timeline,
    /// The metadata that the timeline has been told of.
    image: MetadataImage,
    /// What the records since then name. They take effect together, at the end of a transaction.
    touched: Vec<PartitionId>,
    removed: Vec<TopicId>,
    /// The faults in force that leave a node in some condition.
    harms: BTreeMap<FaultId, Arc<Harm>>,
    /// For each broker, its status unless it is running.
    statuses: BTreeMap<NodeId, Option<String>>,
}

impl Observer {
    /// Begins with a cluster whose metadata is `image`.
    pub fn new(image: MetadataImage) -> Self {
        Self { image, ..Self::default() }
    }

    /// What there is to draw.
    pub fn picture(&self) -> Picture {
        self.timeline.picture(self.image.partition_count())
    }

    /// Sets the time for the calls that follow.
    pub fn at(&mut self, now: MonoTime) -> &mut Self {
        self.timeline.set_time((now.as_micros() / 1000) as i64);
        self
    }

    /// A command that is no fault was carried out.
    pub fn command(&mut self, kind: NoteKind, node: Option<NodeId>, command: String, words: &str) {
        self.timeline.note(kind, node, command, words, None);
    }

    /// The faults in force changed.
    pub fn fault(&mut self, change: &FaultChange) {
        match change {
            FaultChange::Began(id, harm) => {
                let node = if let Reach::Node(node) = harm.reach { Some(node) } else { None };
                self.timeline.note(NoteKind::Fault, node, harm.command.clone(), &harm.words, Some(*id));
                self.harms.extend((!harm.conditions.is_empty()).then(|| (*id, harm.clone())));
            }
            FaultChange::Ended(id) => _ = self.harms.remove(id),
            FaultChange::Refused(id) => {
                self.harms.remove(id);
                self.timeline.notes.kept.retain(|note| note.fault != Some(*id));
            }
        }
        self.update_conditions();
    }

    /// A broker has this status, or is running.
    pub fn status(&mut self, broker: NodeId, status: Option<String>) {
        self.statuses.insert(broker, status);
        self.update_conditions();
    }

    fn update_conditions(&mut self) {
        for (broker, status) in &self.statuses {
            let conditions =
                self.harms.values().flat_map(|harm| &harm.conditions).filter(|(node, _)| node == broker);
            let text =
                status.clone().unwrap_or_else(|| Vec::from_iter(conditions.map(|it| &*it.1)).join(", "));
            self.timeline.node_condition(*broker, &text);
        }
    }

    /// A controller learned that a batch is committed.
    ///
    /// `image` is that of the controller which reports the batch, and may be some batches ahead of it.
    pub fn committed(&mut self, batch: &MetadataBatch, image: &MetadataImage) {
        if batch.end_offset() <= self.image.end_offset() {
            return;
        }
        for record in &batch.records {
            match record {
                MetadataRecord::Partition(record) => self.touched.push(record.id),
                MetadataRecord::PartitionChange(record) => self.touched.push(record.id),
                MetadataRecord::RemoveTopic(record) => self.removed.push(record.id),
                _ => {}
            }
        }
        if batch.end_offset() >= image.end_offset() && image.end_offset() > self.image.end_offset() {
            self.catch_up(image);
        }
    }

    fn catch_up(&mut self, image: &MetadataImage) {
        let old = std::mem::replace(&mut self.image, image.clone());
        let removed = self.removed.drain(..).filter_map(|id| old.topic(id)).flat_map(|it| it.partitions());
        let mut touched = std::mem::take(&mut self.touched);
        touched.extend(removed.map(|(id, _)| id));
        touched.sort_unstable();
        touched.dedup();
        for id in touched {
            let Some(topic) = image.topic(id.topic).or(old.topic(id.topic)) else { continue };
            let (before, after) =
                (old.partition(id).map(AsRef::as_ref), image.partition(id).map(AsRef::as_ref));
            if before != after {
                let cause = || words::likely_cause(before?, after?, image);
                self.timeline.partition_changed(id, topic.name(), (before, after), cause);
            }
        }
    }

    /// A broker applied metadata. After a restart, that is when a log is found shorter than it was.
    pub fn applied(&mut self, broker: &Broker, transitions: &[Transition]) {
        transitions.iter().for_each(|transition| self.read_replica(broker, transition.partition));
    }

    fn read_replica(&mut self, broker: &Broker, id: PartitionId) {
        if !self.timeline.follows(id) && !self.timeline.has_room_for(Rank::Idle) {
            return;
        }
        let (partition, broker) = (broker.replicas().partition(id), broker.id());
        if let Some(partition) = partition {
            self.timeline.shorten(id, broker, partition.log().end_offset(), Shortening::Reload);
        }
        self.timeline.read_first_lost(id, broker, |offset| record_at(partition?.log(), offset));
        self.update(id, Rank::Idle, broker, |replica| {
            if partition.is_none() {
                *replica = Replica::default();
            }
            replica.leads = partition.filter(|it| it.role() == Role::Leader).map(|it| it.leader_epoch());
            if let Some(log) = partition.map(|it| it.log()) {
                (replica.end, replica.high_watermark) = (log.end_offset(), log.high_watermark());
            }
        });
    }

    /// Something else happened to a replica.
    pub fn replica_changed(&mut self, broker: NodeId, id: PartitionId, change: Change) {
        match change {
            Change::Appended { from, to, leader_epoch, as_leader, .. } => {
                self.update(id, Rank::Written, broker, |it| {
                    it.end = to;
                    it.leads = as_leader.then_some(leader_epoch);
                    it.wrote_from = as_leader.then(|| it.wrote_from.unwrap_or(from));
                })
            }
            Change::Truncated { from, to, high_watermark, .. } if to < from => {
                // The partition may be followed only from here on.
                self.update(id, Rank::Harmed, broker, |it| {
                    (it.end, it.high_watermark) = (from, high_watermark)
                });
                self.timeline.shorten(id, broker, to, Shortening::Truncation);
            }
            Change::StartedOver(offset) => {
                self.update(id, Rank::Written, broker, |it| (it.end, it.high_watermark) = (offset, offset))
            }
            Change::HighWatermark(offset) => self.update(id, Rank::Idle, broker, |it| {
                (it.end, it.high_watermark) = (it.end.max(offset), offset)
            }),
            _ => {}
        }
    }

    fn update(&mut self, id: PartitionId, rank: Rank, broker: NodeId, update: impl FnOnce(&mut Replica)) {
        let image = &self.image;
        let describe = || -> Option<(&TopicName, _)> {
            Some((image.topic(id.topic)?.name(), Some(image.partition(id)?.as_ref())))
        };
        self.timeline.replica(id, rank, describe, broker, update);
    }
}

fn record_at(log: &Log, offset: Offset) -> Option<Record> {
    let chunks = log.read(offset, log.end_offset(), 1, true).ok()?;
    let batch = chunks.batches().next()?.ok().filter(|batch| !batch.is_control())?;
    let mut found = None;
    batch
        .for_each_record(|record| found = found.take().or((record.offset == offset).then_some(record)))
        .ok()?;
    found
}
