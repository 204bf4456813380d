//! Looking at the records themselves, in a log or in a request.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use mootlog_base::{LeaderEpoch, Offset, WallTime};
use mootlog_broker::Span;
use mootlog_storage::{Batch, Log};

use super::offsets::Offsets;

const READ_BYTES: u64 = 1 << 20;
/// The most records of one batch that are compared.
const MAX_COMPARED: usize = 100_000;

/// Where a record is. The epoch tells it from any that later took its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(crate) epoch: LeaderEpoch,
    pub(crate) offset: Offset,
}

impl Position {
    pub(crate) fn offsets(self) -> Range<Offset> {
        self.offset..self.offset.next()
    }

    pub(crate) fn is_in(self, log: &Log) -> bool {
        (log.start_offset()..log.end_offset()).contains(&self.offset)
            && log.epoch_at(self.offset) == Some(self.epoch)
    }
}

/// Enough of a record to know it again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fingerprint {
    /// A hash of its key and value, which stay the same when an application sends it again.
    pub(crate) content: u64,
    /// A hash of its headers and timestamp too, which stay the same when a client library retries.
    pub(crate) exact: u64,
    pub(crate) created: WallTime,
    pub(crate) position: Position,
}

/// The fingerprints of a batch's records, and how many bytes their keys and values have.
pub(crate) fn fingerprints(batch: &Batch) -> (Vec<Fingerprint>, usize) {
    let (mut prints, mut bytes) = (Vec::new(), 0);
    // A batch that cannot be decoded is evidence only as far as it could be.
    _ = batch.for_each_created(|record| {
        bytes += [&record.key, &record.value].into_iter().flatten().map(|it| it.len()).sum::<usize>();
        if prints.len() < MAX_COMPARED {
            let mut hasher = DefaultHasher::new();
            (&record.key, &record.value).hash(&mut hasher);
            let content = hasher.finish();
            record.timestamp.hash(&mut hasher);
            record.headers.iter().for_each(|header| (&header.key, &header.value).hash(&mut hasher));
            let position = Position { epoch: batch.leader_epoch(), offset: record.offset };
            prints.push(Fingerprint { content, exact: hasher.finish(), created: record.timestamp, position });
        }
    });
    (prints, bytes)
}

/// The fingerprints of as many of these records as the log has.
pub(crate) fn fingerprints_of(log: &Log, span: &Span) -> Vec<Fingerprint> {
    fingerprints_where(log, span.offsets.clone(), |batch| batch.leader_epoch() == span.epoch)
}

/// The fingerprints of the records in `bounds` whose batch `select` picks.
pub(crate) fn fingerprints_where(
    log: &Log,
    bounds: Range<Offset>,
    select: impl Fn(&Batch) -> bool,
) -> Vec<Fingerprint> {
    let batches = batches(log, bounds.clone()).filter(select);
    let prints = batches.flat_map(|batch| fingerprints(&batch).0);
    prints.filter(|print| bounds.contains(&print.position.offset)).collect()
}

/// The batches, other than markers, that hold any of `bounds`. They end early if the disk fails.
pub(crate) fn batches(log: &Log, bounds: Range<Offset>) -> impl Iterator<Item = Batch> {
    let (mut next, end) = (bounds.start.max(log.start_offset()), bounds.end.min(log.end_offset()));
    let reads = std::iter::from_fn(move || {
        // Most ranges are one batch, and a read of a fixed size for each would go through the log many times.
        let size = (next < end).then(|| log.bytes_between(next, end).min(READ_BYTES))?;
        let chunks = log.read(next, log.end_offset(), size as usize, true).ok()?;
        let read: Vec<_> = chunks.batches().flatten().take_while(|it| it.base_offset() < end).collect();
        next = read.last()?.next_offset();
        Some(read)
    });
    reads.flatten().filter(|batch| !batch.is_control())
}

/// The offsets in `bounds` that hold a record for consumers: no marker, and nothing aborted or compacted away.
pub(crate) fn readable(log: &Log, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
    let mut aborted = BTreeMap::<_, Offsets>::new();
    if !bounds.is_empty() {
        for it in log.aborted_transactions(bounds.start, bounds.end).into_iter().flatten() {
            aborted.entry(it.producer_id).or_default().insert(it.first_offset..it.last_offset);
        }
    }
    let is_aborted = move |batch: &Batch| {
        batch.is_transactional()
            && aborted.get(&batch.producer_id()).is_some_and(|it| it.contains(batch.base_offset()))
    };
    let runs = batches(log, bounds.clone()).filter(move |batch| !is_aborted(batch)).flat_map(|batch| {
        let (whole, mut runs) = (batch.base_offset()..batch.next_offset(), Vec::new());
        if i64::from(batch.record_count()) == whole.end - whole.start {
            runs.push(whole);
        } else {
            _ = batch.for_each_record(|record| runs.push(record.offset..record.offset.next()));
        }
        runs
    });
    runs.map(move |run| super::offsets::overlap(&run, &bounds)).filter(|run| !run.is_empty())
}
