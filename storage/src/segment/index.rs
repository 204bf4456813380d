//! The three indexes of a segment: sorted files of entries of a fixed size.

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use mootlog_base::{Offset, ProducerId, WallTime};

use crate::{Disk, DiskError, FileId};

/// Entries are written in runs of about this many bytes, so memory does not grow with the log.
const PENDING_BYTES: usize = 4096;

pub(crate) trait Entry: Copy {
    const SIZE: usize;

    fn encode(&self, out: &mut Vec<u8>);

    fn decode(bytes: &[u8]) -> Self;
}

/// A batch's last offset, less the segment's base, and where the batch starts.
#[derive(Clone, Copy, Debug)]
pub(super) struct OffsetEntry {
    pub(super) relative_offset: u32,
    pub(super) position: u32,
}

/// The greatest timestamp so far, and the last offset of the first batch that has it.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeEntry {
    pub(super) timestamp: WallTime,
    pub(super) relative_offset: u32,
}

/// A transaction whose records a `read_committed` consumer must skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AbortedTransaction {
    /// Whose it was.
    pub producer_id: ProducerId,
    /// The offset of its first record.
    pub first_offset: Offset,
    /// The offset of its marker.
    pub last_offset: Offset,
    /// Every transaction that began below this offset had ended by that marker.
    pub stable_offset: Offset,
}

impl Entry for OffsetEntry {
    const SIZE: usize = 8;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32(self.relative_offset);
        out.put_u32(self.position);
    }

    fn decode(mut bytes: &[u8]) -> Self {
        Self { relative_offset: bytes.get_u32(), position: bytes.get_u32() }
    }
}

impl Entry for TimeEntry {
    const SIZE: usize = 12;

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp.0);
        out.put_u32(self.relative_offset);
    }

    fn decode(mut bytes: &[u8]) -> Self {
        Self { timestamp: WallTime(bytes.get_i64()), relative_offset: bytes.get_u32() }
    }
}

impl Entry for AbortedTransaction {
    const SIZE: usize = 34;

    fn encode(&self, out: &mut Vec<u8>) {
        const VERSION: i16 = 0;
        out.put_i16(VERSION);
        for field in [self.producer_id.0, self.first_offset.0, self.last_offset.0, self.stable_offset.0] {
            out.put_i64(field);
        }
    }

    fn decode(mut bytes: &[u8]) -> Self {
        bytes.advance(2);
        Self {
            producer_id: ProducerId(bytes.get_i64()),
            first_offset: Offset(bytes.get_i64()),
            last_offset: Offset(bytes.get_i64()),
            stable_offset: Offset(bytes.get_i64()),
        }
    }
}

/// An index whose newest entries are in memory. Its file is created when first written.
#[derive(Debug)]
pub(crate) struct Index<E> {
    path: String,
    file: Option<FileId>,
    stored: usize,
    pending: Vec<u8>,
    entry: PhantomData<E>,
}

impl<E: Entry> Index<E> {
    pub(super) fn new(path: String) -> Self {
        Self { path, file: None, stored: 0, pending: Vec::new(), entry: PhantomData }
    }

    /// Takes over the entries of the file, and says whether there is one.
    pub(super) fn load(&mut self, disk: &dyn Disk) -> Result<bool, DiskError> {
        self.file = disk.find(&self.path)?;
        let size = self.file.map_or(Ok(0), |file| disk.size(file))? as usize;
        if !size.is_multiple_of(E::SIZE) {
            return Err(self.cut_short());
        }
        self.stored = size / E::SIZE;
        Ok(self.file.is_some())
    }

    pub(super) fn len(&self) -> usize {
        self.stored + self.pending.len() / E::SIZE
    }

    pub(crate) fn push(&mut self, disk: &dyn Disk, entry: E) {
        entry.encode(&mut self.pending);
        if self.pending.len() >= PENDING_BYTES {
            // On failure the entries stay in memory, and the next sync reports it.
            self.write(disk).ok();
        }
    }

    pub(crate) fn get(&self, disk: &dyn Disk, index: usize) -> Result<E, DiskError> {
        let Some(file) = self.file.filter(|_| index < self.stored) else {
            return Ok(E::decode(&self.pending[(index - self.stored) * E::SIZE..]));
        };
        let bytes = disk.read(file, (index * E::SIZE) as u64, E::SIZE)?.to_bytes();
        if bytes.len() == E::SIZE { Ok(E::decode(&bytes)) } else { Err(self.cut_short()) }
    }

    /// How many entries `holds` is true of, given that they come first.
    pub(super) fn count_while(&self, disk: &dyn Disk, holds: impl Fn(E) -> bool) -> Result<usize, DiskError> {
        let (mut low, mut high) = (0, self.len());
        // Most lookups are near the end, where they need no file.
        if self.stored < high && holds(self.get(disk, self.stored)?) {
            low = self.stored + 1;
        }
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if holds(self.get(disk, middle)?) { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }

    /// The last entry that `holds` is true of.
    pub(super) fn floor(&self, disk: &dyn Disk, holds: impl Fn(E) -> bool) -> Result<Option<E>, DiskError> {
        self.count_while(disk, holds)?.checked_sub(1).map(|index| self.get(disk, index)).transpose()
    }

    pub(super) fn last(&self, disk: &dyn Disk) -> Result<Option<E>, DiskError> {
        self.len().checked_sub(1).map(|index| self.get(disk, index)).transpose()
    }

    pub(super) fn keep_while(&mut self, disk: &dyn Disk, holds: impl Fn(E) -> bool) -> Result<(), DiskError> {
        let kept = self.count_while(disk, holds)?;
        if let Some(file) = self.file.filter(|_| kept < self.stored) {
            disk.truncate(file, (kept * E::SIZE) as u64)?;
            self.stored = kept;
        }
        self.pending.truncate((kept - self.stored) * E::SIZE);
        Ok(())
    }

    pub(super) fn sync(&mut self, disk: &dyn Disk) -> Result<(), DiskError> {
        disk.sync(self.write(disk)?)
    }

    pub(super) fn has_file_or_entries(&self) -> bool {
        self.file.is_some() || !self.pending.is_empty()
    }

    fn write(&mut self, disk: &dyn Disk) -> Result<FileId, DiskError> {
        let file = self.file.map_or_else(|| disk.open(&self.path), Ok)?;
        self.file = Some(file);
        if !self.pending.is_empty() {
            disk.append(file, Bytes::copy_from_slice(&self.pending))?;
            self.stored = self.len();
            self.pending = Vec::new();
        }
        Ok(file)
    }

    fn cut_short(&self) -> DiskError {
        DiskError::Corrupt(format!("{} ends inside an entry", self.path))
    }
}
