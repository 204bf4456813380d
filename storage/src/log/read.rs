//! Reading records, and finding them by time.

use mootlog_base::{ApiError, ErrorCode, LeaderEpoch, Offset, WallTime};

use super::{Files, Log};
use crate::batch::walk;
use crate::segment::{Extent, LOOKUP};
use crate::{AbortedTransaction, Chunks, DiskError};

/// A record that was found by its timestamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimestampedOffset {
    /// Its offset.
    pub offset: Offset,
    /// Its timestamp.
    pub timestamp: WallTime,
    /// The epoch of its batch.
    pub leader_epoch: LeaderEpoch,
}

impl Log {
    /// Bytes of one segment, from the batch that holds `from` up to the one that holds `until`.
    ///
    /// They are cut at `max_bytes`, perhaps inside a batch. A first batch that is larger comes whole with
    /// `at_least_one_batch`, and else not at all. A `from` outside the log is OFFSET_OUT_OF_RANGE.
    pub fn read(
        &self,
        from: Offset,
        until: Offset,
        max_bytes: usize,
        at_least_one_batch: bool,
    ) -> Result<Chunks, ApiError> {
        let (start, end) = (self.start_offset(), self.end_offset());
        if from < start || from > end {
            let reason = format!("offset {from} is outside {start}..={end} of {}", self.partition);
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.because(reason));
        }
        let Some(files) = self.readable()?.filter(|_| from < until.min(end)) else {
            return Ok(Chunks::new());
        };
        let Some((index, first)) = files.locate(from)? else { return Ok(Chunks::new()) };
        if first.size > max_bytes && !at_least_one_batch {
            return Ok(Chunks::new());
        }
        let (disk, segment) = (&*files.folder.disk, &files.segments[index]);
        let available = segment.position_of(disk, until)?.saturating_sub(first.position);
        Ok(segment.read(disk, first.position, available.min(max_bytes.max(first.size) as u64) as usize)?)
    }

    /// How many bytes of batches lie between two offsets, in all segments.
    ///
    /// It is `u64::MAX` if the disk fails, so that whoever waits for bytes goes on to read and meets the error.
    pub fn bytes_between(&self, from: Offset, until: Offset) -> u64 {
        let count = |files: &Files| {
            let (disk, first, last) = (&*files.folder.disk, files.segment_of(from), files.segment_of(until));
            let whole: u64 = files.segments[first..last].iter().map(|segment| segment.size()).sum();
            let end = whole + files.segments[last].position_of(disk, until)?;
            Ok(end.saturating_sub(files.segments[first].position_of(disk, from)?))
        };
        self.readable()
            .and_then(|files| files.filter(|_| from < until).map_or(Ok(0), count))
            .unwrap_or(u64::MAX)
    }

    /// The offset at which the segment that holds `offset` gives way to the next, if there is a next.
    /// A [`Log::read`] never goes past it.
    pub fn next_segment_offset(&self, offset: Offset) -> Option<Offset> {
        let files = self.files.as_ref()?;
        files.segments.get(files.segment_of(offset) + 1).map(|segment| segment.base())
    }

    /// The aborted transactions that may have records in `from..to`, in the order of their markers.
    pub fn aborted_transactions(
        &self,
        from: Offset,
        to: Offset,
    ) -> Result<Vec<AbortedTransaction>, DiskError> {
        self.readable()?.map_or(Ok(Vec::new()), |files| files.aborted_transactions(from, to))
    }

    /// The aborted transactions that go with a [`Log::read`] of `bytes` bytes at `from`.
    ///
    /// As in Kafka, the read counts as reaching to the next index entry, so later transactions may be listed too.
    pub fn aborted_for_read(&self, from: Offset, bytes: usize) -> Result<Vec<AbortedTransaction>, DiskError> {
        let Some(files) = self.readable()? else { return Ok(Vec::new()) };
        let Some((index, first)) = files.locate(from)? else { return Ok(Vec::new()) };
        let indexed =
            files.segments[index].next_indexed(&*files.folder.disk, first.position + bytes as u64)?;
        files.aborted_transactions(from, indexed.unwrap_or(files.upper_bound(index)))
    }

    /// The first record, from the log's start, whose timestamp is `target` or later.
    ///
    /// As in Kafka, nothing is found if the first segment that reaches `target` has its matches below the start.
    pub fn offset_for_timestamp(&self, target: WallTime) -> Result<Option<TimestampedOffset>, DiskError> {
        self.readable()?.map_or(Ok(None), |files| files.find_time(target, files.start()))
    }

    /// The first record with the greatest timestamp. As in Kafka, it may lie below the start, in the first segment.
    pub fn max_timestamp(&self) -> Result<Option<TimestampedOffset>, DiskError> {
        let greatest = self.segments().iter().map(|segment| segment.max_timestamp()).max();
        match (self.readable()?, greatest) {
            (Some(files), Some(greatest @ WallTime(0..))) => files.find_time(greatest, Offset::ZERO),
            _ => Ok(None),
        }
    }

    fn readable(&self) -> Result<Option<&Files>, DiskError> {
        match self.files.as_deref() {
            Some(Files { interrupted: Some(error), .. }) => Err(error.clone()),
            files => Ok(files),
        }
    }
}

impl Files {
    /// The first batch whose last offset reaches `offset`, with the index of its segment.
    fn locate(&self, offset: Offset) -> Result<Option<(usize, Extent)>, DiskError> {
        for index in self.segment_of(offset)..self.segments.len() {
            if let Some(extent) = self.segments[index].locate(&*self.folder.disk, offset)? {
                return Ok(Some((index, extent)));
            }
        }
        Ok(None)
    }

    /// The base offset of the batch that holds the log's start, which DeleteRecords can leave inside a batch.
    pub(super) fn start_of_first_batch(&self) -> Result<Offset, DiskError> {
        let start = self.start();
        let mut scan = self.segments[self.segment_of(start)].scan_near(&*self.folder.disk, start, LOOKUP)?;
        while let Some(header) = scan.next_header()? {
            if header.last_offset() >= start {
                return Ok(header.base_offset().min(start));
            }
        }
        Ok(start)
    }

    pub(super) fn aborted_transactions(
        &self,
        from: Offset,
        to: Offset,
    ) -> Result<Vec<AbortedTransaction>, DiskError> {
        let mut found = Vec::new();
        for segment in &self.segments[self.segment_of(from)..] {
            for aborted in segment.aborts_from(&*self.folder.disk, from)? {
                let aborted = aborted?;
                if aborted.first_offset < to {
                    found.push(aborted);
                }
                if aborted.stable_offset >= to {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    fn find_time(&self, target: WallTime, from: Offset) -> Result<Option<TimestampedOffset>, DiskError> {
        let disk = &*self.folder.disk;
        for segment in self.segments.iter().filter(|segment| segment.max_timestamp() >= target) {
            let mut scan =
                segment.scan_near(disk, segment.offset_near_time(disk, target)?.max(from), LOOKUP)?;
            while let Some(header) = scan.next_header()? {
                if header.max_timestamp() < target {
                    continue;
                }
                let (batch, mut found) = (scan.batch()?, None);
                let walked = batch.payload().and_then(|payload| {
                    walk(&header, &payload, |_, record| {
                        let (offset, timestamp) = (record.offset(&header), record.timestamp);
                        if found.is_none() && timestamp >= target && offset >= from {
                            found = Some(TimestampedOffset {
                                offset,
                                timestamp,
                                leader_epoch: header.leader_epoch(),
                            });
                        }
                    })
                });
                walked.map_err(|error| scan.damage(&error.reason))?;
                if found.is_some() {
                    return Ok(found);
                }
            }
            // The matches here have been deleted, and Kafka looks no further. Otherwise compaction took them.
            if segment.base() < from {
                break;
            }
        }
        Ok(None)
    }
}
