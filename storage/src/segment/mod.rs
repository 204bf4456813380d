//! One segment of a log: a file of batches, and its indexes.

mod index;
mod scan;

use std::collections::VecDeque;

use mootlog_base::{Offset, WallTime};

pub use index::AbortedTransaction;
use index::{Entry, Index, OffsetEntry, TimeEntry};
pub(crate) use scan::{BULK, LOOKUP, Scan};

use crate::batch::SoundBatch;
use crate::folder::{ABORT_INDEX, Folder, LOG, OFFSET_INDEX, TIME_INDEX};
use crate::{BatchHeader, Chunks, Disk, DiskError, FileId, LogConfig};

pub(crate) const INDEXES: [&str; 3] = [OFFSET_INDEX, TIME_INDEX, ABORT_INDEX];
/// How many of the newest batches are found without reading the file.
const RECENT_BATCHES: usize = 32;

#[derive(Debug)]
pub(crate) struct Segment {
    base: Offset,
    file: FileId,
    size: u64,
    /// The offset after the last batch.
    end: Offset,
    /// The first batch's max timestamp, from which the segment's age counts.
    first_timestamp: WallTime,
    /// The greatest timestamp, as the time index would record it.
    newest: TimeEntry,
    /// By the broker's clock. They stand in for records that have no timestamp.
    first_write: WallTime,
    last_write: WallTime,
    offsets: Index<OffsetEntry>,
    times: Index<TimeEntry>,
    aborts: Index<AbortedTransaction>,
    indexed_position: u64,
    indexed_timestamp: WallTime,
    /// The newest batches, each with the offset at which the one before it ended.
    recent: VecDeque<(Offset, Extent)>,
}

/// Where a batch lies in its file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) position: u64,
    pub(crate) size: usize,
}

impl Segment {
    /// A segment that counts as empty, whatever its file holds. `suffix` ends the names of its files.
    pub(crate) fn open(
        folder: &Folder,
        base: Offset,
        suffix: &str,
        now: WallTime,
    ) -> Result<Self, DiskError> {
        let path = |extension| folder.numbered(base, extension) + suffix;
        Ok(Self {
            base,
            file: folder.disk.open(&path(LOG))?,
            size: 0,
            end: base,
            first_timestamp: WallTime::NONE,
            newest: TimeEntry { timestamp: WallTime::NONE, relative_offset: 0 },
            first_write: now,
            last_write: now,
            offsets: Index::new(path(OFFSET_INDEX)),
            times: Index::new(path(TIME_INDEX)),
            aborts: Index::new(path(ABORT_INDEX)),
            indexed_position: 0,
            indexed_timestamp: WallTime::NONE,
            recent: VecDeque::new(),
        })
    }

    /// Opens a segment to append to. Its offset index is created at once, to show it if the segment is ever lost.
    pub(crate) fn create(folder: &Folder, base: Offset, now: WallTime) -> Result<Self, DiskError> {
        let segment = Self::open(folder, base, "", now)?;
        // On failure this is tried again, and reported, when the segment is sealed.
        folder.disk.open(&folder.numbered(base, OFFSET_INDEX)).ok();
        Ok(segment)
    }

    /// The whole of a file, without its indexes: fit only to be scanned.
    pub(crate) fn unindexed(folder: &Folder, base: Offset, suffix: &str) -> Result<Self, DiskError> {
        let segment = Self::open(folder, base, suffix, WallTime::NONE)?;
        Ok(Self { size: folder.disk.size(segment.file)?, ..segment })
    }

    /// A sealed segment, trusting its indexes. Only the batches after the last entry are looked at.
    pub(crate) fn load(folder: &Folder, base: Offset, now: WallTime) -> Result<Self, DiskError> {
        let disk = &*folder.disk;
        let mut segment = Self { first_write: now, last_write: now, ..Self::unindexed(folder, base, "")? };
        if !(segment.offsets.load(disk)? && segment.times.load(disk)?) {
            return Err(DiskError::Corrupt(format!("segment {base} lacks an index")));
        }
        segment.aborts.load(disk)?;
        segment.read_summary(disk)?;
        Ok(segment)
    }

    /// The greatest offset that the segment's indexes name, as far as they can be read.
    pub(crate) fn last_indexed_offset(folder: &Folder, base: Offset) -> Result<Option<Offset>, DiskError> {
        let (disk, mut segment) = (&*folder.disk, Self::unindexed(folder, base, "")?);
        let by_offset = segment.offsets.load(disk).and_then(|_| segment.offsets.last(disk)).ok().flatten();
        let by_time = segment.times.load(disk).and_then(|_| segment.times.last(disk)).ok().flatten();
        let last = by_offset.map(|it| it.relative_offset).max(by_time.map(|it| it.relative_offset));
        Ok(last.map(|relative| segment.absolute(relative)))
    }

    /// Removes the indexes first. A crash then never leaves an index without its segment, so one that is found
    /// alone shows that the segment was lost.
    pub(crate) fn remove_files(folder: &Folder, base: Offset, suffix: &str) -> Result<(), DiskError> {
        Self::remove_indexes(folder, base, suffix)?;
        folder.disk.remove(&(folder.numbered(base, LOG) + suffix))
    }

    pub(crate) fn remove_indexes(folder: &Folder, base: Offset, suffix: &str) -> Result<(), DiskError> {
        INDEXES.iter().try_for_each(|index| folder.disk.remove(&(folder.numbered(base, index) + suffix)))
    }

    pub(crate) fn base(&self) -> Offset {
        self.base
    }

    pub(crate) fn end(&self) -> Offset {
        self.end
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn file(&self) -> FileId {
        self.file
    }

    pub(crate) fn first_timestamp(&self) -> WallTime {
        self.first_timestamp
    }

    pub(crate) fn max_timestamp(&self) -> WallTime {
        self.newest.timestamp
    }

    pub(crate) fn first_write(&self) -> WallTime {
        self.first_write
    }

    pub(crate) fn last_write(&self) -> WallTime {
        self.last_write
    }

    /// Its greatest timestamp or, if no record has one, when it was last written to.
    pub(crate) fn last_activity(&self) -> WallTime {
        if self.newest.timestamp.0 >= 0 { self.newest.timestamp } else { self.last_write }
    }

    /// Whether the indexes can express `offset`.
    pub(crate) fn reaches(&self, offset: Offset) -> bool {
        offset - self.base <= i32::MAX.into()
    }

    /// The time index keeps one entry free for the one that sealing adds.
    pub(crate) fn has_full_index(&self, config: &LogConfig) -> bool {
        let limit = config.segment_index_bytes as usize;
        (self.offsets.len() + 1) * OffsetEntry::SIZE > limit
            || (self.times.len() + 2) * TimeEntry::SIZE > limit
    }

    pub(crate) fn append(
        &mut self,
        disk: &dyn Disk,
        batch: SoundBatch,
        config: &LogConfig,
        now: WallTime,
    ) -> Result<(), DiskError> {
        let header = *batch.header();
        disk.append(self.file, batch.into_bytes())?;
        self.index(disk, &header, config, now);
        Ok(())
    }

    /// Takes in the batch that follows those seen so far, which is in the file already.
    pub(crate) fn index(&mut self, disk: &dyn Disk, header: &BatchHeader, config: &LogConfig, now: WallTime) {
        let position = self.size;
        if position == 0 {
            (self.first_timestamp, self.first_write) = (header.max_timestamp(), now);
        }
        if self.recent.len() == RECENT_BATCHES {
            self.recent.pop_front();
        }
        self.recent.push_back((self.end, Extent { position, size: header.size() }));
        self.summarise(header);
        if position - self.indexed_position > config.index_interval_bytes.into() {
            let relative_offset = self.relative(header.last_offset());
            self.offsets.push(disk, OffsetEntry { relative_offset, position: position as u32 });
            self.indexed_position = position;
            self.index_time(disk);
        }
        self.size += header.size() as u64;
        self.last_write = now;
    }

    pub(crate) fn index_abort(&mut self, disk: &dyn Disk, aborted: AbortedTransaction) {
        self.aborts.push(disk, aborted);
    }

    /// Completes the indexes and makes everything durable.
    pub(crate) fn seal(&mut self, disk: &dyn Disk) -> Result<(), DiskError> {
        disk.sync(self.file)?;
        self.recent = VecDeque::new();
        self.index_time(disk);
        self.offsets.sync(disk)?;
        self.times.sync(disk)?;
        if self.aborts.has_file_or_entries() { self.aborts.sync(disk) } else { Ok(()) }
    }

    /// The first batch whose last offset reaches `offset`.
    pub(crate) fn locate(&self, disk: &dyn Disk, offset: Offset) -> Result<Option<Extent>, DiskError> {
        if offset >= self.end {
            return Ok(None);
        }
        if let Some((_, extent)) = self.recent.iter().rev().find(|(from, _)| *from <= offset) {
            return Ok(Some(*extent));
        }
        let mut scan = self.scan_near(disk, offset, LOOKUP)?;
        while let Some(header) = scan.next_header()? {
            if header.last_offset() >= offset {
                return Ok(Some(Extent { position: scan.position(), size: header.size() }));
            }
        }
        Ok(None)
    }

    /// Where reading must stop to leave out `offset` and all after it.
    pub(crate) fn position_of(&self, disk: &dyn Disk, offset: Offset) -> Result<u64, DiskError> {
        Ok(self.locate(disk, offset)?.map_or(self.size, |extent| extent.position))
    }

    pub(crate) fn read(&self, disk: &dyn Disk, position: u64, length: usize) -> Result<Chunks, DiskError> {
        disk.read(self.file, position, length)
    }

    /// A scan that starts at or shortly before the batch that holds `offset`.
    pub(crate) fn scan_near<'a>(
        &'a self,
        disk: &'a dyn Disk,
        offset: Offset,
        window: usize,
    ) -> Result<Scan<'a>, DiskError> {
        let entry = self.offsets.floor(disk, |entry| self.absolute(entry.relative_offset) <= offset)?;
        Ok(Scan::new(disk, self, entry.map_or(0, |entry| entry.position.into()), window))
    }

    /// The offset in the first index entry at or after `position`.
    pub(crate) fn next_indexed(&self, disk: &dyn Disk, position: u64) -> Result<Option<Offset>, DiskError> {
        let before = self.offsets.count_while(disk, |entry| u64::from(entry.position) < position)?;
        let entry = (before < self.offsets.len()).then(|| self.offsets.get(disk, before)).transpose()?;
        Ok(entry.map(|entry| self.absolute(entry.relative_offset)))
    }

    /// An offset in the first batch that can hold a timestamp of `target` or later.
    pub(crate) fn offset_near_time(&self, disk: &dyn Disk, target: WallTime) -> Result<Offset, DiskError> {
        let entry = self.times.floor(disk, |entry| entry.timestamp <= target)?;
        Ok(entry.map_or(self.base, |entry| self.absolute(entry.relative_offset)))
    }

    /// The aborts whose markers are in this segment, at `from` or later.
    pub(crate) fn aborts_from<'a>(
        &'a self,
        disk: &'a dyn Disk,
        from: Offset,
    ) -> Result<impl Iterator<Item = Result<AbortedTransaction, DiskError>> + 'a, DiskError> {
        let skipped = self.aborts.count_while(disk, |aborted| aborted.last_offset < from)?;
        Ok((skipped..self.aborts.len()).map(move |index| self.aborts.get(disk, index)))
    }

    /// Drops every batch whose last offset reaches `offset`.
    pub(crate) fn truncate(&mut self, disk: &dyn Disk, offset: Offset) -> Result<(), DiskError> {
        let (size, kept) = (self.position_of(disk, offset)?, offset - self.base);
        disk.truncate(self.file, size)?;
        self.size = size;
        self.recent.retain(|(_, extent)| extent.position < size);
        self.offsets.keep_while(disk, |entry| i64::from(entry.relative_offset) < kept)?;
        self.times.keep_while(disk, |entry| i64::from(entry.relative_offset) < kept)?;
        self.aborts.keep_while(disk, |aborted| aborted.last_offset < offset)?;
        self.read_summary(disk)
    }

    /// Works out the end and the timestamps from the indexes and the batches after their last entries.
    fn read_summary(&mut self, disk: &dyn Disk) -> Result<(), DiskError> {
        let none = TimeEntry { timestamp: WallTime::NONE, relative_offset: 0 };
        self.newest = self.times.last(disk)?.unwrap_or(none);
        self.indexed_timestamp = self.newest.timestamp;
        let last_entry = self.offsets.last(disk)?;
        self.indexed_position = last_entry.map_or(0, |entry| entry.position.into());
        let first = Scan::new(disk, self, 0, BatchHeader::SIZE).next_header()?;
        self.first_timestamp = first.map_or(WallTime::NONE, |header| header.max_timestamp());

        let (mut newest, mut end) = (self.newest, self.base);
        let mut scan = Scan::new(disk, self, self.indexed_position, LOOKUP);
        while let Some(header) = scan.next_header()? {
            (newest, end) = (self.newest_with(newest, &header), header.next_offset());
        }
        if last_entry.is_some_and(|entry| self.absolute(entry.relative_offset) >= end) || end < self.base {
            return Err(scan.damage("the offset index does not match the batches"));
        }
        (self.newest, self.end) = (newest, end);
        Ok(())
    }

    fn summarise(&mut self, header: &BatchHeader) {
        (self.newest, self.end) = (self.newest_with(self.newest, header), header.next_offset());
    }

    fn newest_with(&self, newest: TimeEntry, header: &BatchHeader) -> TimeEntry {
        if header.max_timestamp() <= newest.timestamp {
            return newest;
        }
        TimeEntry { timestamp: header.max_timestamp(), relative_offset: self.relative(header.last_offset()) }
    }

    fn index_time(&mut self, disk: &dyn Disk) {
        if self.newest.timestamp > self.indexed_timestamp {
            self.times.push(disk, self.newest);
            self.indexed_timestamp = self.newest.timestamp;
        }
    }

    fn relative(&self, offset: Offset) -> u32 {
        (offset - self.base) as u32
    }

    fn absolute(&self, relative_offset: u32) -> Offset {
        self.base + relative_offset.into()
    }
}
