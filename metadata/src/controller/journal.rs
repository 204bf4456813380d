//! Cuts the controller's changes into batches, so that each change commits whole or not at all.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use mootlog_base::{Mark, MonoTime, Now, Offset, Probes, RarePath, Rng};

use crate::MetadataBatch;
use crate::record::{AbortTransactionRecord, BeginTransactionRecord, EndTransactionRecord, MetadataRecord};

const MAX_BATCH_RECORDS: usize = 10_000;

/// The records that the controller has written and the log has not yet taken.
#[derive(Debug)]
pub(crate) struct Journal {
    /// The change under way.
    open: Vec<MetadataRecord>,
    /// Sealed batches, each with the time to let pass before the next.
    batches: VecDeque<(MetadataBatch, Duration)>,
    paused_until: Option<MonoTime>,
    end_offset: Offset,
    rng: Rng,
    probes: Probes,
}

impl Journal {
    pub(super) fn new(end_offset: Offset, rng: Rng, probes: Probes) -> Self {
        Self { open: Vec::new(), batches: VecDeque::new(), paused_until: None, end_offset, rng, probes }
    }

    /// The offset after the last sealed change, where the one under way starts.
    pub(crate) fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// An image that reaches this offset holds everything written so far, as no image shows part of a change.
    pub(super) fn written_offset(&self) -> Offset {
        self.end_offset + self.open.len() as i64
    }

    pub(super) fn push(&mut self, record: MetadataRecord) {
        self.open.push(record);
    }

    /// Ends the change under way. A batch is atomic by itself; several need a transaction (KIP-868).
    pub(super) fn seal(&mut self) {
        if self.open.is_empty() {
            return;
        }
        if self.probes.rare(RarePath::SplitMetadataChange) {
            // The pauses let the simulator crash the controller between any two batches.
            let size = (1 + self.rng.index(3)).max(self.open.len() / 8).min(MAX_BATCH_RECORDS);
            self.enqueue_transaction(None, size, Duration::from_millis(5));
        } else if self.open.len() > MAX_BATCH_RECORDS {
            self.seal_as_transaction(None);
        } else {
            let records = mem::take(&mut self.open);
            self.enqueue(records, Duration::ZERO);
        }
    }

    pub(super) fn seal_as_transaction(&mut self, name: Option<&str>) {
        self.enqueue_transaction(name, MAX_BATCH_RECORDS, Duration::ZERO);
    }

    /// Closes the transaction that an earlier controller left open. Only it knew the rest of the records.
    pub(super) fn abort_inherited_transaction(&mut self) {
        let abort = AbortTransactionRecord { reason: Some("its controller lost the leadership".into()) };
        self.enqueue(vec![abort.into()], Duration::ZERO);
    }

    /// The next batch to append to the log.
    pub(crate) fn poll_batch(&mut self, now: Now) -> Option<MetadataBatch> {
        if self.paused_until.is_some_and(|until| now.mono < until) {
            return None;
        }
        self.paused_until = None;
        let (batch, pause) = self.batches.pop_front()?;
        if !pause.is_zero() && !self.batches.is_empty() {
            self.paused_until = Some(now.mono + pause);
        }
        Some(MetadataBatch { timestamp: now.wall, ..batch })
    }

    /// When [`Journal::poll_batch`] will have more.
    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.paused_until
    }

    fn enqueue_transaction(&mut self, name: Option<&str>, batch_size: usize, pause: Duration) {
        let begin = BeginTransactionRecord { name: name.map(String::from) }.into();
        let change = mem::take(&mut self.open);
        if change.len() + 2 > batch_size {
            self.probes.mark(Mark::MetadataChangeSplit);
        }
        let mut records =
            [begin].into_iter().chain(change).chain([EndTransactionRecord {}.into()]).peekable();
        while records.peek().is_some() {
            self.enqueue(records.by_ref().take(batch_size).collect(), pause);
        }
    }

    fn enqueue(&mut self, mut records: Vec<MetadataRecord>, pause: Duration) {
        // The log keeps the batch until its next snapshot.
        records.shrink_to_fit();
        let batch = MetadataBatch::new(self.end_offset, records);
        self.end_offset = batch.end_offset();
        self.batches.push_back((batch, pause));
    }
}
