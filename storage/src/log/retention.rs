//! Cutting a log at its start.

use mootlog_base::{ApiError, ErrorCode, Mark, Now, Offset, WallTime};

use super::age::Ages;
use super::{Files, Log};
use crate::checkpoints::Point;
use crate::segment::Segment;
use crate::{DiskError, LogConfig};

impl Log {
    /// Raises the start to `offset`, and says whether it moved. The next [`Log::apply_retention`] frees the room.
    ///
    /// An offset above the high watermark is OFFSET_OUT_OF_RANGE.
    pub fn advance_start_offset(&mut self, offset: Offset) -> Result<bool, ApiError> {
        if offset <= self.start_offset() {
            return Ok(false);
        }
        if offset > self.high_watermark() {
            let reason = format!("offset {offset} is above the high watermark, {}", self.high_watermark());
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.because(reason));
        }
        self.raise_start(offset);
        Ok(true)
    }

    /// Removes the committed segments that are below the start, too many or too old, and counts them.
    ///
    /// This works on a full disk.
    pub fn apply_retention(&mut self, now: Now) -> Result<usize, DiskError> {
        self.repair()?;
        let expired =
            self.files.as_ref().map_or(0, |files| files.count_expired(&self.config, now.wall, self.ages()));
        let Some(files) = self.files.as_mut().filter(|_| expired > 0) else { return Ok(0) };
        self.dir.probes().mark(Mark::SegmentExpired);
        let start = files.upper_bound(expired - 1);
        files.change(|files| files.remove_oldest(expired))?;
        self.raise_start(start);
        Ok(expired)
    }

    /// Removes the segments that lie wholly below the start. Unlike retention, this takes the active one too.
    pub fn remove_deleted(&mut self) -> Result<(), DiskError> {
        self.repair()?;
        let Some(files) = self.files.as_mut() else { return Ok(()) };
        let is_all_deleted = files.start() >= files.end() && files.active().size() > 0;
        let count = if is_all_deleted { files.segments.len() } else { files.segment_of(files.start()) };
        if count == 0 { Ok(()) } else { files.change(|files| files.remove_oldest(count)) }
    }

    pub(super) fn raise_start(&mut self, offset: Offset) {
        if let Some(files) = self.files.as_ref().filter(|files| files.start() < offset) {
            files.points.set(Point::LogStart, offset);
            self.edit_epochs(|epochs| epochs.cut_head(offset));
        }
    }
}

impl Files {
    fn count_expired(&self, config: &LogConfig, now: WallTime, ages: Ages<'_>) -> usize {
        let (last, high_watermark) = (self.segments.len() - 1, self.points.get(Point::HighWatermark));
        let removable = |index: usize| {
            self.upper_bound(index) <= high_watermark && (index < last || self.active().size() > 0)
        };
        let count_from = |from: usize, is_expired: &mut dyn FnMut(usize) -> bool| {
            from + (from..=last).take_while(|index| removable(*index) && is_expired(*index)).count()
        };
        let mut count = count_from(0, &mut |index| index < last && self.upper_bound(index) <= self.start());
        if let Some(limit) = config.retention_bytes.filter(|_| config.delete) {
            let mut left: u64 = self.segments[count..].iter().map(Segment::size).sum();
            count = count_from(count, &mut |index| {
                left -= self.segments[index].size();
                left >= limit
            });
        }
        if let Some(limit) = config.retention.filter(|_| config.delete) {
            count = count_from(count, &mut |index| now - ages.last_activity(&self.segments[index]) > limit);
        }
        count
    }

    fn remove_oldest(&mut self, count: usize) -> Result<(), DiskError> {
        if count == self.segments.len() {
            // An empty segment keeps the end offset. Sealing the old one would need room; but recovery must not
            // find it torn, or it would drop the new one.
            self.folder.disk.sync(self.active().file())?;
            self.points.set(Point::Recovery, self.end());
            self.add_segment(self.end())?;
        }
        for segment in &self.segments[..count] {
            Segment::remove_files(&self.folder, segment.base(), "")?;
        }
        self.segments.drain(..count);
        let first = self.segments[0].base();
        self.remove_snapshots(|offset| offset <= first)
    }
}
