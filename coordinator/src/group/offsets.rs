//! One group's committed offsets, and those that wait for a transaction to end.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{
    ApiError, ErrorCode, Offset, ProducerEpoch, ProducerId, TopicName, TopicPartition, WallTime,
};
use mootlog_metadata::MetadataImage;

use super::context::Context;
use super::records::{self, OffsetValue};

/// Tombstones are written in batches of about this many bytes, well within what the offsets topic takes.
const TOMBSTONE_BATCH_BYTES: usize = 256 << 10;

/// From when a group counts the retention of its offsets.
pub(super) enum Retention {
    /// It keeps them all.
    Forever,
    /// From the moment at which the group lost its last member.
    SinceEmpty(WallTime),
    /// From each commit, except that the offsets of these subscribed topics stay.
    SinceCommit(BTreeSet<TopicName>),
}

impl Retention {
    pub(super) fn deadline(
        &self,
        cx: &Context,
        partition: &TopicPartition,
        value: &OffsetValue,
    ) -> Option<WallTime> {
        let since = match self {
            Self::Forever => return None,
            Self::SinceCommit(subscribed) if subscribed.contains(&partition.topic) => return None,
            Self::SinceCommit(_) => value.committed_at,
            Self::SinceEmpty(since) => *since,
        };
        Some(value.expires_at.unwrap_or(since + cx.config.offsets_retention))
    }
}

#[derive(Debug)]
struct Entry {
    value: OffsetValue,
    /// Where its record is in the offsets topic. Of two entries the later one counts, as it does in compaction.
    position: Offset,
}

#[derive(Debug, Default)]
pub(super) struct Offsets {
    committed: BTreeMap<TopicPartition, Entry>,
    pending: BTreeMap<ProducerId, BTreeMap<TopicPartition, Entry>>,
}

impl Offsets {
    pub(super) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub(super) fn get(&self, partition: &TopicPartition) -> Option<&OffsetValue> {
        self.committed.get(partition).map(|entry| &entry.value)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&TopicPartition, &OffsetValue)> {
        self.committed.iter().map(|(partition, entry)| (partition, &entry.value))
    }

    pub(super) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether an open transaction may yet change the partition's offset.
    pub(super) fn is_pending(&self, partition: &TopicPartition) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(partition))
    }

    /// Every partition with an offset, committed or pending. One may come more than once.
    pub(super) fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.committed.keys().chain(self.pending.values().flat_map(BTreeMap::keys))
    }

    /// The partitions whose every offset is for a topic that has been deleted.
    pub(super) fn orphans(&self, image: &MetadataImage) -> BTreeSet<TopicPartition> {
        let entries = || self.committed.iter().chain(self.pending.values().flatten());
        let is_orphan =
            |(partition, entry): &(&TopicPartition, &Entry)| entry.value.is_orphan(image, partition);
        let mut orphans: BTreeSet<_> =
            entries().filter(is_orphan).map(|(partition, _)| partition.clone()).collect();
        if !orphans.is_empty() {
            entries().filter(|it| !is_orphan(it)).for_each(|(partition, _)| _ = orphans.remove(partition));
        }
        orphans
    }

    /// Appends `offsets` and then remembers them.
    pub(super) fn commit(
        &mut self,
        cx: &mut Context,
        offsets: Vec<(TopicPartition, OffsetValue)>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<(), ApiError> {
        // Each record repeats the group's id, so a small request can ask for a batch that no log would take.
        if offsets.len().saturating_mul(cx.id.len()) > records::MAX_BATCH_BYTES {
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE.into());
        }
        let records = offsets.iter().map(|(partition, value)| records::offset(cx.id, partition, Some(value)));
        let first = cx.append_in(transaction, records.collect())?;
        for (place, (partition, value)) in (0..).zip(offsets) {
            self.put(partition, value, first + place, transaction.map(|(producer, _)| producer));
        }
        Ok(())
    }

    pub(super) fn put(
        &mut self,
        partition: TopicPartition,
        value: OffsetValue,
        position: Offset,
        transaction: Option<ProducerId>,
    ) {
        let offsets = match transaction {
            Some(producer) => self.pending.entry(producer).or_default(),
            None => &mut self.committed,
        };
        offsets.insert(partition, Entry { value, position });
    }

    pub(super) fn end_transaction(&mut self, producer: ProducerId, committed: bool) {
        for (partition, entry) in self.pending.remove(&producer).filter(|_| committed).into_iter().flatten() {
            if self.committed.get(&partition).is_none_or(|present| present.position < entry.position) {
                self.committed.insert(partition, entry);
            }
        }
    }

    /// Appends tombstones for `partitions` and forgets them. After an error only some are gone.
    pub(super) fn delete(
        &mut self,
        cx: &mut Context,
        partitions: BTreeSet<TopicPartition>,
    ) -> Result<(), ErrorCode> {
        const RECORD_BYTES_BESIDES_GROUP: usize = 300;
        let batch_length = TOMBSTONE_BATCH_BYTES / (cx.id.len() + RECORD_BYTES_BESIDES_GROUP);
        for batch in Vec::from_iter(partitions).chunks(batch_length) {
            cx.append(batch.iter().map(|partition| records::offset(cx.id, partition, None)).collect())?;
            batch.iter().for_each(|partition| self.remove(partition));
        }
        Ok(())
    }

    /// A tombstone also removes pending offsets, since compaction would remove their records.
    pub(super) fn remove(&mut self, partition: &TopicPartition) {
        self.committed.remove(partition);
        self.pending.retain(|_, offsets| {
            offsets.remove(partition);
            !offsets.is_empty()
        });
    }
}
