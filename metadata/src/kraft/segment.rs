//! Reads one segment of the log.

use std::io::Read;

use mootlog_base::Offset;

use super::batches::{Batches, check_header};
use super::{Problem, ReadError, Skipped};
use crate::MetadataBatch;

/// The batches of one `.log` file, in order. It ends after the first error.
///
/// Each offset has a record: control records and those of [skipped](Self::skipped) types come as no-ops.
/// A batch is whole or absent. The reader makes small reads, so give it a buffered input.
#[derive(Debug)]
pub struct SegmentReader<R> {
    batches: Batches<R>,
    next_offset: Offset,
    wanted_from: Offset,
    failed: bool,
}

impl<R: Read> SegmentReader<R> {
    /// Reads the segment whose name gives this base offset.
    pub fn new(input: R, base_offset: Offset) -> Self {
        Self {
            batches: Batches::new(input),
            next_offset: base_offset,
            wanted_from: base_offset,
            failed: false,
        }
    }

    /// Passes over the batches that lie wholly below `offset`, such as those that a snapshot covers.
    #[must_use]
    pub fn starting_at(self, offset: Offset) -> Self {
        Self { wanted_from: offset, ..self }
    }

    /// The byte at which the latest batch starts.
    pub fn batch_position(&self) -> u64 {
        self.batches.position
    }

    /// The records that came as no-ops so far.
    pub fn skipped(&self) -> &Skipped {
        &self.batches.skipped
    }

    fn read(&mut self) -> Result<Option<MetadataBatch>, ReadError> {
        loop {
            let base_offset = self.next_offset;
            let next = self.batches.next();
            let here = |problem| self.batches.error(Some(base_offset), problem);
            let Some(batch) = next.map_err(here)? else { return Ok(None) };
            // No checksum covers the base offset, and a loader would take a lower one for a repeat.
            if batch.base_offset() != base_offset {
                return Err(here(Problem::Misplaced(batch.base_offset())));
            }
            check_header(&batch).map_err(here)?;
            self.next_offset = batch.next_offset();
            if self.next_offset > self.wanted_from {
                let records = self.batches.records(&batch)?;
                return Ok(Some(MetadataBatch { base_offset, timestamp: batch.max_timestamp(), records }));
            }
        }
    }
}

impl<R: Read> Iterator for SegmentReader<R> {
    type Item = Result<MetadataBatch, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        let batch = self.read();
        self.failed = batch.is_err();
        batch.transpose()
    }
}
