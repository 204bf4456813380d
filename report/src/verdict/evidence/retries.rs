//! Knowing stored records again when their producer sends them a second time.
//!
//! Equal records prove nothing by themselves. They are a retry only if the same producer was left in doubt of the
//! first attempt. A client library's retry keeps the timestamps. An application's has new ones, and is told from
//! a fresh record only where the partition's other records all differ.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::{MonoTime, Offset, PartitionId, WallTime};
use mootlog_broker::Write;
use mootlog_storage::{BatchHeader, Log};

use super::exchange::{Failure, Reply};
use super::offsets::RANGE_BYTES;
use super::records::{Fingerprint, Position, fingerprints_of, fingerprints_where};

/// How many of a producer's next batches are searched for an application's own retry, or for one after a reset.
const SEARCHED_BATCHES: u32 = 256;
/// How long librdkafka goes on retrying.
const RETRYING: Duration = Duration::from_secs(300);
/// How many records on either side of a retry must all differ, if its timestamps are new.
const NEIGHBOURS: i64 = 1000;

/// Records of one stored batch that an earlier attempt had stored too.
#[derive(Debug)]
pub(crate) struct Retry {
    pub(crate) failure: Failure,
    /// Where the earlier attempt begins, and its header.
    pub(crate) attempt: Position,
    pub(crate) first: BatchHeader,
    /// Each original, with its copy.
    pub(crate) records: Vec<(Position, Position)>,
    pub(crate) has_new_timestamps: bool,
}

#[derive(Debug, Default)]
pub(super) struct Retries {
    attempts: BTreeMap<PartitionId, Vec<Attempt>>,
    /// The offsets of the records that were known again, which say nothing about whether others are alike.
    copies: BTreeSet<(PartitionId, Offset)>,
}

/// Records that were stored, although their producer cannot know that.
#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) failure: Failure,
    pub(super) header: BatchHeader,
    /// Those that have not come again.
    records: Vec<Fingerprint>,
    first: Position,
    created: RangeInclusive<WallTime>,
    batches_since: u32,
}

/// How much of a record must be the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Exact,
    Content,
}

impl Attempt {
    /// None if there are no records.
    pub(super) fn new(failure: Failure, header: BatchHeader, records: Vec<Fingerprint>) -> Option<Self> {
        let times = || records.iter().map(|record| record.created);
        let created = times().min()?..=times().max()?;
        Some(Self { failure, header, first: records.first()?.position, records, created, batches_since: 0 })
    }

    pub(super) fn bytes(&self) -> usize {
        self.failure.bytes() + size_of_val(&self.records[..])
    }

    /// Whether it was acknowledged, so that the client most likely knows.
    fn was_acknowledged(&self) -> bool {
        matches!(self.failure.reply, Reply::Reset { .. } | Reply::Ok)
    }

    fn is_awaited(&self, now: MonoTime) -> bool {
        let is_recent = self.batches_since < SEARCHED_BATCHES && now - self.failure.client_time < RETRYING;
        !self.records.is_empty() && (is_recent || !self.was_acknowledged())
    }

    /// Whether a batch with this header may hold its records, which spares decoding most.
    fn may_recur(&self, header: &BatchHeader, likeness: Likeness) -> bool {
        let (first, newest) = (header.base_timestamp(), header.max_timestamp().max(header.base_timestamp()));
        match likeness {
            Likeness::Exact => first <= *self.created.end() && newest >= *self.created.start(),
            Likeness::Content => !self.was_acknowledged() && self.batches_since < SEARCHED_BATCHES,
        }
    }

    /// Takes the records that are alike out of both lists.
    fn take_matches(&mut self, batch: &mut Vec<Fingerprint>, likeness: Likeness) -> Option<Retry> {
        let hash =
            |record: &Fingerprint| if likeness == Likeness::Exact { record.exact } else { record.content };
        let mut originals = BTreeMap::<_, Vec<_>>::new();
        self.records.iter().rev().for_each(|it| originals.entry(hash(it)).or_default().push(*it));
        let mut records = Vec::new();
        batch.retain(|copy| {
            let original = originals.get_mut(&hash(copy)).and_then(Vec::pop);
            records.extend(original.map(|original| (original.position, copy.position)));
            original.is_none()
        });
        records.first()?;
        self.records = originals.into_values().flat_map(|alike| alike.into_iter().rev()).collect();
        let has_new_timestamps = likeness == Likeness::Content;
        Some(Retry {
            failure: self.failure.clone(),
            attempt: self.first,
            first: self.header,
            records,
            has_new_timestamps,
        })
    }

    /// The records of a stored batch that repeat this attempt's exactly.
    pub(super) fn repeated_by(mut self, write: &Write, log: &Log) -> Option<Retry> {
        self.take_matches(&mut fingerprints_of(log, &write.span), Likeness::Exact)
    }
}

impl Retries {
    pub(super) fn awaits(&self, id: PartitionId) -> bool {
        self.attempts.contains_key(&id)
    }

    pub(super) fn add(&mut self, id: PartitionId, attempt: Attempt) {
        self.attempts.entry(id).or_default().push(attempt);
    }

    /// Stops waiting for the records of a batch that the leader knew for a duplicate.
    pub(super) fn deduplicated(&mut self, Write { partition, span, .. }: &Write) {
        let is_in_batch = |it: Position| it.epoch == span.epoch && span.offsets.contains(&it.offset);
        for attempt in self.attempts.get_mut(partition).into_iter().flatten() {
            attempt.records.retain(|record| !is_in_batch(record.position));
        }
    }

    /// Compares a batch that has just been stored in `log` with the attempts that `is_own` says are its producer's.
    pub(super) fn find(
        &mut self,
        write: &Write,
        log: &Log,
        client_time: MonoTime,
        is_own: impl Fn(&Attempt) -> bool,
    ) -> Vec<Retry> {
        let Some(attempts) = self.attempts.get_mut(&write.partition) else { return Vec::new() };
        attempts.retain(|attempt| attempt.is_awaited(client_time));
        let mut own: Vec<_> = attempts.iter_mut().filter(|attempt| is_own(attempt)).collect();
        let (mut batch, mut retries) = (None, Vec::new());
        for likeness in [Likeness::Exact, Likeness::Content] {
            for attempt in own.iter_mut().filter(|it| it.may_recur(&write.header, likeness)) {
                let batch = batch.get_or_insert_with(|| fingerprints_of(log, &write.span));
                retries.extend(attempt.take_matches(batch, likeness));
            }
        }
        own.into_iter().for_each(|attempt| attempt.batches_since = attempt.batches_since.saturating_add(1));
        if attempts.iter().all(|attempt| attempt.records.is_empty()) {
            self.attempts.remove(&write.partition);
        }
        retries.iter().for_each(|retry| self.note_copies(write.partition, retry));
        if retries.iter().any(|retry| retry.has_new_timestamps)
            && self.has_equal_records(write.partition, log, write.span.offsets.start)
        {
            retries.retain(|retry| !retry.has_new_timestamps);
        }
        retries
    }

    pub(super) fn note_copies(&mut self, id: PartitionId, retry: &Retry) {
        self.copies.extend(retry.records.iter().map(|(_, copy)| (id, copy.offset)));
    }

    /// Whether any two records near `offset` have the same key and value, leaving aside the known retries.
    pub(super) fn has_equal_records(&self, id: PartitionId, log: &Log, offset: Offset) -> bool {
        let mut contents = BTreeSet::new();
        let near = fingerprints_where(log, offset - NEIGHBOURS..offset + NEIGHBOURS, |_| true);
        let mut originals = near.iter().filter(|it| !self.copies.contains(&(id, it.position.offset)));
        originals.any(|record| !contents.insert(record.content))
    }

    pub(super) fn bytes(&self) -> usize {
        self.attempts.values().flatten().map(Attempt::bytes).sum::<usize>() + self.copies.len() * RANGE_BYTES
    }
}
