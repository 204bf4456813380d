//! Cutting a log at its end.

use mootlog_base::{Bug, Mark, Now, Offset};

use super::{Files, Log};
use crate::DiskError;
use crate::checkpoints::Point;
use crate::epochs::EpochCache;
use crate::producer::Producers;
use crate::segment::Segment;

impl Log {
    /// Removes every batch whose last offset is `offset` or later, and all that was derived from them.
    ///
    /// The high watermark and the start follow the end down. Even if no batch goes, the epochs that begin at the end do.
    pub fn truncate_to(&mut self, offset: Offset) -> Result<(), DiskError> {
        self.repair()?;
        let offset = offset.max(Offset::ZERO);
        if let Some(files) = self.files.as_mut().filter(|files| offset < files.end()) {
            if offset < files.segments[0].base() {
                return self.restart_at(offset);
            }
            let kept = files.segment_of(offset) + 1;
            if kept < files.segments.len() {
                self.dir.probes().mark(Mark::TruncatedIntoSealedSegment);
            }
            let (expiry_cutoff, start) = (files.clock - self.config.producer_id_expiration, files.start());
            files.change(|files| {
                let base = files.segments[kept - 1].base();
                files.remove_snapshots(|snapshot| snapshot > base)?;
                files.remove_segments_from(kept)?;
                Files::active_mut(&mut files.segments).truncate(&*files.folder.disk, offset)?;
                files.points.cut(files.end());
                files.rebuild_producers(files.end(), expiry_cutoff)?;
                files.end_compacted_transactions()
            })?;
            self.checkpoint_if_start_is_below(start);
        }
        let end = self.end_offset();
        self.edit_epochs(|epochs| epochs.cut_tail(end));
        self.cut_empty_tail()
    }

    /// Ends the log at its last batch, if only offsets that compaction has emptied follow that.
    ///
    /// A follower advances by batches, so it could not reach such an end, and would stay out of the ISR.
    pub(super) fn cut_empty_tail(&mut self) -> Result<(), DiskError> {
        let last = self.segments().iter().rfind(|segment| segment.size() > 0).or(self.segments().first());
        match last.map(Segment::end) {
            Some(end) if (self.start_offset()..self.end_offset()).contains(&end) => self.truncate_to(end),
            Some(_) | None => Ok(()),
        }
    }

    /// Empties the log, its epoch cache and its producer state. Start, end and high watermark become `offset`.
    pub fn restart_at(&mut self, offset: Offset) -> Result<(), DiskError> {
        self.repair()?;
        let offset = offset.max(Offset::ZERO);
        if self.has_files() || offset > Offset::ZERO {
            let stale_high_watermark =
                self.dir.probes().planted(Bug::Kafka9491).then(|| self.high_watermark());
            let start = self.start_offset();
            let files = self.create_files(Now::default())?;
            files.change(|files| files.restart_at(offset))?;
            files.points.set(Point::HighWatermark, stale_high_watermark.unwrap_or(offset));
            self.checkpoint_if_start_is_below(start);
        }
        self.edit_epochs(|epochs| std::mem::take(epochs) != EpochCache::default());
        Ok(())
    }

    /// With its old start in the checkpoint, the log would come back from a crash empty at that offset, and a follower
    /// would never fetch the records below it.
    fn checkpoint_if_start_is_below(&self, old_start: Offset) {
        if self.start_offset() < old_start {
            // The cut stands either way, and the next append tries again.
            _ = self.dir.checkpoints().write_if_overstated(&**self.dir.disk());
        }
    }
}

impl Files {
    pub(super) fn restart_at(&mut self, offset: Offset) -> Result<(), DiskError> {
        self.remove_snapshots(|_| true)?;
        self.remove_segments_from(1)?;
        Segment::remove_files(&self.folder, self.active().base(), "")?;
        self.segments[0] = Segment::create(&self.folder, offset, self.clock)?;
        self.producers = Producers::default();
        self.points.cut(offset);
        Point::ALL.into_iter().for_each(|point| self.points.set(point, offset));
        Ok(())
    }

    /// Newest first, so that a crash leaves a prefix of the log.
    fn remove_segments_from(&mut self, index: usize) -> Result<(), DiskError> {
        while self.segments.len() > index {
            Segment::remove_files(&self.folder, self.active().base(), "")?;
            self.segments.pop();
        }
        Ok(())
    }
}
