//! What an [`Observer`] makes of the metadata log and of the replicas' events.

use mootlog_base::{NodeId, Offset, PartitionId, TopicName};
use mootlog_broker::Broker;
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{MetadataBatch, MetadataImage, PartitionState};
use mootlog_replica::{Change, Role, Transition};
use mootlog_storage::{Log, Record};

use super::track::{Rank, Replica, Shortening};
use super::{Observer, Timeline, words};

/// What it takes to follow a partition from now on.
pub(super) fn describe(
    image: &MetadataImage,
    id: PartitionId,
) -> Option<(&TopicName, Option<&PartitionState>)> {
    Some((image.topic(id.topic)?.name(), Some(image.partition(id)?.as_ref())))
}

impl Observer {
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
            if after.is_none() {
                self.ends.remove(id, self.timeline.clock.now);
            }
        }
    }

    /// A broker applied metadata. After a restart, that is when a log is found shorter than it was.
    pub fn applied(&mut self, broker: &Broker, transitions: &[Transition]) {
        transitions.iter().for_each(|transition| self.read_replica(broker, transition.partition));
    }

    fn read_replica(&mut self, broker: &Broker, id: PartitionId) {
        let (partition, broker) = (broker.replicas().partition(id), broker.id());
        let leader = partition.filter(|it| it.role() == Role::Leader);
        if let Some(leader) = leader {
            self.ends.update(id, self.timeline.clock.now, |end| end.min(leader.log().end_offset()));
        }
        if !self.timeline.tracks.followed.contains_key(&id) && !self.timeline.tracks.has_room_for(Rank::Idle)
        {
            return;
        }
        if let Some(partition) = partition {
            self.timeline.shorten(id, broker, partition.log().end_offset(), Shortening::Reload);
        }
        if let Some(track) = self.timeline.tracks.followed.get_mut(&id) {
            track.read_first_lost(broker, |offset| record_at(partition?.log(), offset));
        }
        self.update(id, Rank::Idle, broker, |replica| {
            if partition.is_none() {
                *replica = Replica::default();
            }
            replica.leads = leader.map(|it| it.leader_epoch());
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
            Change::HighWatermark(offset) => {
                self.update(id, Rank::Idle, broker, |it| {
                    (it.end, it.high_watermark) = (it.end.max(offset), offset)
                });
                self.ends.update(id, self.timeline.clock.now, |end| end.max(offset));
            }
            _ => {}
        }
    }

    fn update(&mut self, id: PartitionId, rank: Rank, broker: NodeId, update: impl FnOnce(&mut Replica)) {
        let Timeline { clock, tracks, .. } = &mut self.timeline;
        if let Some(track) = tracks.follow(clock, id, rank, || describe(&self.image, id)) {
            track.sample(clock, broker, update);
        }
    }
}

impl Timeline {
    /// Tells where a followed replica's log ends, if that may be short of where it did.
    pub(super) fn shorten(&mut self, id: PartitionId, broker: NodeId, end: Offset, how: Shortening) {
        if self.tracks.followed.get(&id).is_some_and(|track| track.end_beyond(broker, end).is_some())
            && let Some(track) = self.tracks.follow(&mut self.clock, id, Rank::Harmed, || None)
        {
            track.shorten(&mut self.clock, broker, end, how);
        }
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
