//! Compaction: which segments are cleaned, and how their replacements take over.

use std::ops::Range;

use mootlog_base::{Mark, Now, Offset, WallTime};

use super::age::Ages;
use super::{Files, Log};
use crate::checkpoints::Point;
use crate::cleaner::Cleaner;
use crate::folder::{CLEANED, LOG, SWAP};
use crate::segment::{INDEXES, Segment};
use crate::{DiskError, LogConfig};

impl Log {
    /// Runs one pass of the cleaner if the topic is compacted and dirty enough, and says whether it did.
    ///
    /// It leaves the active segment alone, and everything from the last stable offset on. A pass remembers at most
    /// 32 MiB of keys, and the next goes on from where that ran out.
    pub fn compact(&mut self, now: Now) -> Result<bool, DiskError> {
        self.compact_above(self.config.min_cleanable_dirty_ratio, now)
    }

    /// [`Log::compact`], however little of the log is dirty.
    pub fn compact_all(&mut self, now: Now) -> Result<bool, DiskError> {
        self.compact_above(0.0, now)
    }

    fn compact_above(&mut self, dirty_ratio: f64, now: Now) -> Result<bool, DiskError> {
        self.repair()?;
        let stable = self.last_stable_offset();
        let ages = Ages { added: self.dir.added_time(), id: self.id(), epochs: &self.epochs };
        let Some(files) = self.files.as_mut().filter(|_| self.config.compact) else { return Ok(false) };
        let Some(dirty) = files.due_for_cleaning(&self.config, dirty_ratio, stable, now.wall, ages) else {
            return Ok(false);
        };
        self.dir.probes().mark(Mark::LogCompacted);

        let aborted = files.aborted_transactions(files.segments[0].base(), dirty.end)?;
        // Only the cleaner sets and reads delete horizons, so they can be on a clock that has the added time.
        let mut cleaner =
            Cleaner::new(&self.config, aborted, now.wall + ages.added.total(), self.dir.probes());
        let end = cleaner.learn_keys(&*files.folder.disk, &files.segments, dirty)?;
        let mut first = 0;
        while files.segments[first].base() < end {
            let group = files.group_from(first, end, &self.config);
            let base = files.segments[first].base();
            if let Err(error) = files.write_cleaned(group.clone(), &mut cleaner) {
                // The next pass or load would remove them too, but the room may be needed now.
                Segment::remove_files(&files.folder, base, CLEANED).ok();
                return Err(error);
            }
            files.change(|files| files.swap_in(group))?;
            first += 1;
        }
        files.points.set(Point::Cleaner, end);
        Ok(true)
    }
}

impl Files {
    /// The offsets that have not been compacted and may be, if it is time.
    fn due_for_cleaning(
        &self,
        config: &LogConfig,
        dirty_ratio: f64,
        stable: Offset,
        now: WallTime,
        ages: Ages<'_>,
    ) -> Option<Range<Offset>> {
        let start = self.points.get(Point::Cleaner).max(self.start());
        let (clean, rest) = self.segments.split_at(self.segment_of(start));
        let lag = config.min_compaction_lag;
        let too_young = rest.iter().find(|segment| !lag.is_zero() && ages.last_activity(segment) > now - lag);
        let end = stable.min(too_young.unwrap_or(self.active()).base());

        let dirty = &rest[..rest.partition_point(|segment| segment.base() < end)];
        let size = |segments: &[Segment]| segments.iter().map(Segment::size).sum::<u64>() as f64;
        let is_overdue = dirty.iter().any(|segment| now - ages.began(segment) > config.max_compaction_lag);
        let is_dirty = size(dirty) > dirty_ratio * (size(clean) + size(dirty));
        (start < end && (is_overdue || is_dirty)).then_some(start..end)
    }

    /// The segments from `first` on that begin below `end` and fit into one.
    fn group_from(&self, first: usize, end: Offset, config: &LogConfig) -> Range<usize> {
        let head = &self.segments[first];
        let mut size = head.size();
        let fitting = self.segments[first + 1..].iter().take_while(|segment| {
            size += segment.size();
            segment.base() < end && size <= config.segment_bytes.into() && head.reaches(segment.end())
        });
        first..first + 1 + fitting.count()
    }

    fn write_cleaned(&self, group: Range<usize>, cleaner: &mut Cleaner<'_>) -> Result<(), DiskError> {
        let (disk, base) = (&*self.folder.disk, self.segments[group.start].base());
        Segment::remove_files(&self.folder, base, CLEANED)?;
        let mut cleaned = Segment::open(&self.folder, base, CLEANED, self.clock)?;
        for segment in &self.segments[group] {
            cleaner.clean(disk, segment, &self.producers, &mut cleaned)?;
        }
        cleaned.seal(disk)
    }

    /// The first rename commits the swap. After a crash before it, recovery keeps the old segments; after a later
    /// one, it finishes the swap.
    fn swap_in(&mut self, group: Range<usize>) -> Result<(), DiskError> {
        let (folder, base) = (&self.folder, self.segments[group.start].base());
        let (next, last_activity) =
            (self.upper_bound(group.end - 1), self.segments[group.end - 1].last_activity());
        folder.disk.rename(&(folder.numbered(base, LOG) + CLEANED), &folder.numbered(base, SWAP))?;
        for old in &self.segments[group.clone()] {
            Segment::remove_files(folder, old.base(), "")?;
        }
        for index in INDEXES.map(|extension| folder.numbered(base, extension)) {
            let cleaned = index.clone() + CLEANED;
            if folder.disk.find(&cleaned)?.is_some() {
                folder.disk.rename(&cleaned, &index)?;
            }
        }
        folder.disk.rename(&folder.numbered(base, SWAP), &folder.numbered(base, LOG))?;
        self.segments.splice(group, [Segment::load(folder, base, last_activity)?]);
        self.remove_snapshots(|offset| offset > base && offset < next)
    }
}
