//! What producers without idempotence do after a write has failed.
//!
//! Equal records prove nothing by themselves. They are a retry only if the client was left in doubt of the first
//! attempt, and the timestamps are equal too.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, Offset, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_storage::Log;

use super::ledger::{Deed, Ledger};
use super::ranges::RANGE_BYTES;
use super::{ENTRY_BYTES, Fault, FindingKind, Span, Stamp, Write};

/// How many failed writes of each sort a partition waits to see again.
const MAX_AWAITED: usize = 64;
/// It waits for this many of the client's batches, and no longer than librdkafka goes on retrying.
const PATIENCE_BATCHES: u32 = 256;
const PATIENCE: Duration = Duration::from_secs(300);
/// The most records of one batch that are compared.
const MAX_COMPARED: usize = 100_000;

#[derive(Debug, Default)]
pub(super) struct Retries {
    doubts: VecDeque<Doubt>,
    refusals: VecDeque<Refusal>,
}

/// Why a client was not told that its write had succeeded.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) client: StrBytes,
    pub(super) reply: Reply,
    pub(super) faults: Vec<Fault>,
    pub(super) at: MonoTime,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Reply {
    None,
    Error(ErrorCode),
    /// An acknowledgement, and then a reset. A client that waits for each reply has all but surely read it.
    Reset {
        pipelines: bool,
    },
}

/// A batch that was stored, although its producer cannot know that.
#[derive(Debug)]
struct Doubt {
    failure: Failure,
    span: Span,
    /// How many records with each fingerprint have not come again. They are read when first needed.
    records: Option<BTreeMap<u64, u32>>,
    batches_since: u32,
}

/// A batch that was not stored.
#[derive(Debug)]
struct Refusal {
    failure: Failure,
    connection: ConnectionId,
    stamp: Stamp,
    /// The first batch that followed it on its connection and was stored.
    overtaker: Option<(Span, WallTime)>,
    retry: Option<Span>,
    batches_since: u32,
}

impl Retries {
    pub(super) fn is_empty(&self) -> bool {
        self.doubts.is_empty() && self.refusals.is_empty()
    }

    pub(super) fn doubt(&mut self, failure: Failure, span: Span) -> usize {
        self.doubt_records(failure, span, None)
    }

    pub(super) fn doubt_records(
        &mut self,
        failure: Failure,
        span: Span,
        records: Option<BTreeMap<u64, u32>>,
    ) -> usize {
        push(&mut self.doubts, Doubt { failure, span, records, batches_since: 0 })
    }

    pub(super) fn refuse(&mut self, failure: Failure, connection: ConnectionId, stamp: Stamp) -> usize {
        let refusal = Refusal { failure, connection, stamp, overtaker: None, retry: None, batches_since: 0 };
        push(&mut self.refusals, refusal)
    }
}

fn push<T>(queue: &mut VecDeque<T>, entry: T) -> usize {
    let replaces = queue.len() == MAX_AWAITED && queue.pop_front().is_some();
    queue.push_back(entry);
    if replaces { 0 } else { ENTRY_BYTES }
}

impl Failure {
    fn is_recent(&self, batches_since: u32, now: MonoTime) -> bool {
        batches_since < PATIENCE_BATCHES && now - self.at < PATIENCE
    }

    fn outcome(&self) -> String {
        match self.reply {
            Reply::None => "got no reply".into(),
            Reply::Error(code) => format!("got {code}"),
            Reply::Reset { .. } => "had its connection reset just after the reply".into(),
        }
    }
}

impl Refusal {
    /// librdkafka batches afresh when it retries, so that only the first record's timestamp stays the same.
    fn is_repeated_by(&self, stamp: Stamp) -> bool {
        let was_passed = self.overtaker.as_ref().is_some_and(|(_, created)| *created > self.stamp.created);
        stamp.crc == self.stamp.crc || (was_passed && stamp.created == self.stamp.created)
    }
}

impl Ledger {
    /// Compares a stored batch with its client's failed ones. It has no `connection` if the client has given up.
    pub(super) fn look_for_retry(
        &mut self,
        write: &Write,
        connection: Option<ConnectionId>,
        log: &Log,
        now: MonoTime,
    ) -> usize {
        let Some(connection) = connection else { return self.stored_late(write, log, now) };
        let bytes =
            self.look_for_reordering(write, connection, log, now) + self.look_for_copies(write, log, now);
        self.retries.refusals.retain(|it| it.failure.is_recent(it.batches_since, now));
        bytes
    }

    /// The batch was held up until its client had hung up, so its retry may be in the log already.
    fn stored_late(&mut self, write: &Write, log: &Log, now: MonoTime) -> usize {
        let refusals = &mut self.retries.refusals;
        let place = refusals
            .iter()
            .position(|it| it.failure.client == write.client && it.stamp.crc == write.stamp.crc);
        let Some(Refusal { failure, retry, .. }) = place.and_then(|place| refusals.remove(place)) else {
            return 0;
        };
        match retry {
            Some(retry) => self.retries.doubt(failure, retry) + self.look_for_copies(write, log, now),
            None => self.retries.doubt(failure, write.span.clone()),
        }
    }

    fn look_for_reordering(
        &mut self,
        write: &Write,
        connection: ConnectionId,
        log: &Log,
        now: MonoTime,
    ) -> usize {
        let mut found = None;
        for refusal in self.retries.refusals.iter_mut().filter(|it| it.failure.client == write.client) {
            refusal.batches_since += 1;
            if refusal.retry.is_some() {
                continue;
            }
            if refusal.is_repeated_by(write.stamp) {
                refusal.retry = Some(write.span.clone());
                if refusal.overtaker.as_ref().is_some_and(|(span, _)| holds(log, span)) {
                    found.get_or_insert((
                        refusal.failure.clone(),
                        refusal.stamp.records.min(write.stamp.records),
                    ));
                }
            } else if refusal.connection == connection {
                refusal.overtaker.get_or_insert((write.span.clone(), write.stamp.created));
            }
        }
        let Some((failure, records)) = found else { return 0 };
        let (epoch, start) = (write.span.epoch, write.span.offsets.start);
        let evidence =
            format!("the first attempt {}, and a later batch was stored before the retry", failure.outcome());
        let span = Span { epoch, offsets: start..start + i64::from(records) };
        self.blame(FindingKind::Reordered, evidence, &failure, span, now)
    }

    fn look_for_copies(&mut self, write: &Write, log: &Log, now: MonoTime) -> usize {
        let mut doubts = std::mem::take(&mut self.retries.doubts);
        doubts.retain(|it| it.failure.is_recent(it.batches_since, now));
        let (mut unmatched, mut bytes) = (None, 0);
        for doubt in doubts.iter_mut().filter(|it| it.failure.client == write.client) {
            doubt.batches_since += 1;
            let originals = doubt.records.get_or_insert_with(|| {
                let mut originals = BTreeMap::new();
                for (print, _) in fingerprints(log, &doubt.span) {
                    *originals.entry(print).or_default() += 1;
                }
                bytes += originals.len() * RANGE_BYTES;
                originals
            });
            let (is_held, was_acknowledged) =
                (holds(log, &doubt.span), matches!(doubt.failure.reply, Reply::Reset { .. }));
            let is_telling = if is_held {
                !matches!(doubt.failure.reply, Reply::Reset { pipelines: false })
            } else {
                was_acknowledged
            };
            if originals.is_empty() || !is_telling {
                originals.clear();
                continue;
            }
            let mut copies = Vec::new();
            unmatched.get_or_insert_with(|| fingerprints(log, &write.span)).retain(|(print, offset)| {
                let original = originals.get_mut(print).filter(|left| **left > 0);
                let Some(left) = original else { return true };
                *left -= 1;
                copies.push(*offset);
                false
            });
            originals.retain(|_, left| *left > 0);
            if is_held {
                bytes += self.doubled(doubt, write, &copies, now);
            }
            if let Some(reign) =
                self.reigns.get_mut(&doubt.span.epoch).filter(|_| was_acknowledged && !copies.is_empty())
            {
                bytes += reign.unheard.insert(doubt.span.offsets.clone());
            }
        }
        doubts.retain(|it| it.records.as_ref().is_none_or(|records| !records.is_empty()));
        self.retries.doubts = doubts;
        bytes
    }

    fn doubled(&mut self, doubt: &Doubt, write: &Write, copies: &[Offset], now: MonoTime) -> usize {
        let (first, last) = (doubt.span.offsets.start, doubt.span.offsets.end - 1);
        let place = if first == last { format!("offset {first}") } else { format!("offsets {first}-{last}") };
        let evidence = format!(
            "the first attempt was stored at {place} but {}, and the same records came again",
            doubt.failure.outcome()
        );
        let mut bytes = 0;
        for run in copies.chunk_by(|a, b| a.next() == *b) {
            let span = Span { epoch: write.span.epoch, offsets: run[0]..run[0] + run.len() as i64 };
            let reign = self.reigns.get_mut(&span.epoch).expect("the write's epoch has been recognised");
            reign.copies.push((span.offsets.clone(), doubt.span.clone()));
            bytes += 2 * RANGE_BYTES
                + self.blame(FindingKind::Doubled, evidence.clone(), &doubt.failure, span, now);
        }
        bytes
    }

    fn blame(
        &mut self,
        kind: FindingKind,
        evidence: String,
        failure: &Failure,
        span: Span,
        now: MonoTime,
    ) -> usize {
        let (tally, bytes) = self.note(Deed::Wrong(kind, evidence), &failure.client, span, now);
        if tally.faults.is_empty() {
            tally.faults.clone_from(&failure.faults);
        }
        bytes
    }
}

fn holds(log: &Log, span: &Span) -> bool {
    let offsets = &span.offsets;
    offsets.start >= log.start_offset()
        && offsets.end <= log.end_offset()
        && log.epoch_at(offsets.start) == Some(span.epoch)
}

/// A hash of all that the producer gave each record of one batch. There are none if the log has lost the batch.
pub(super) fn fingerprints(log: &Log, span: &Span) -> Vec<(u64, Offset)> {
    let chunks = log.read(span.offsets.start, log.end_offset(), 0, true).ok().filter(|_| holds(log, span));
    let batch = chunks.and_then(|chunks| chunks.batches().next()?.ok());
    let Some(batch) = batch.filter(|it| it.base_offset() == span.offsets.start) else { return Vec::new() };
    let mut prints = Vec::new();
    // A batch that cannot be decoded is evidence only as far as it could be.
    _ = batch.for_each_created(|record| {
        if prints.len() < MAX_COMPARED {
            let mut hasher = DefaultHasher::new();
            (record.timestamp.0, &record.key, &record.value).hash(&mut hasher);
            record.headers.iter().for_each(|header| (&header.key, &header.value).hash(&mut hasher));
            prints.push((hasher.finish(), record.offset));
        }
    });
    prints
}
