//! Walking through the batches of a segment's file.

use super::Segment;
use crate::batch::SoundBatch;
use crate::chunks::Cursor;
use crate::{Batch, BatchHeader, Chunks, Disk, DiskError};

/// Enough to get from an index entry to the next, at the default interval.
pub(crate) const LOOKUP: usize = 4096 + BatchHeader::SIZE;
/// For reading every batch.
pub(crate) const BULK: usize = 256 << 10;

/// A position among a segment's batches. Only a window of the file is held at a time.
pub(crate) struct Scan<'a> {
    disk: &'a dyn Disk,
    segment: &'a Segment,
    window_size: usize,
    window: Chunks,
    cursor: Cursor,
    position: u64,
    /// The size of the batch at `position`, once its header has been read.
    current: usize,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(disk: &'a dyn Disk, segment: &'a Segment, position: u64, window_size: usize) -> Self {
        Self {
            disk,
            segment,
            window_size,
            window: Chunks::new(),
            cursor: Cursor::default(),
            position,
            current: 0,
        }
    }

    /// Where the batch starts whose header was last returned.
    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Moves to the next batch, which is known to lie wholly in the file.
    pub(crate) fn next_header(&mut self) -> Result<Option<BatchHeader>, DiskError> {
        self.position += self.current as u64;
        self.cursor.skip(&self.window, std::mem::take(&mut self.current));
        if self.position == self.segment.size {
            return Ok(None);
        }
        if self.cursor.remaining(&self.window) < BatchHeader::SIZE {
            self.window = self.disk.read(self.segment.file, self.position, self.window_size)?;
            self.cursor = Cursor::default();
        }
        let bytes: [u8; BatchHeader::SIZE] =
            self.cursor.peek(&self.window).ok_or_else(|| self.damage("a header is cut short"))?;
        let header = BatchHeader::parse(&bytes).map_err(|error| self.damage(&error.reason))?;
        if self.position + header.size() as u64 > self.segment.size {
            return Err(self.damage("a batch is cut short"));
        }
        self.current = header.size();
        Ok(Some(header))
    }

    /// The batch whose header was last returned.
    pub(crate) fn batch(&self) -> Result<SoundBatch, DiskError> {
        let bytes = match self.cursor.share(&self.window, self.current) {
            Some(bytes) => bytes,
            None => self.disk.read(self.segment.file, self.position, self.current)?.to_bytes(),
        };
        Batch::parse(bytes).and_then(SoundBatch::verify).map_err(|error| self.damage(&error.reason))
    }

    pub(crate) fn damage(&self, reason: &str) -> DiskError {
        DiskError::Corrupt(format!("segment {}, byte {}: {reason}", self.segment.base, self.position))
    }
}
