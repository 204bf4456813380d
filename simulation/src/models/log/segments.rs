//! A log's batches as its files hold them, and when a segment must roll.

use std::time::Duration;

use mootlog_base::{Offset, RarePath, WallTime};
use mootlog_storage::{Batch, Disk, FileId, Log, LogConfig, MemoryDisk};

use super::LOG;
use crate::models::{Turn, Verdict, must};

#[derive(Debug, Default)]
pub(in crate::models) struct Segments {
    batches: Vec<Batch>,
    bases: Vec<Offset>,
    size: u64,
    /// The last segment's file, and how much of it has been read.
    active: Option<(FileId, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment<'a> {
    pub(super) base: Offset,
    /// Where the next one begins, or the log ends.
    pub(super) limit: Offset,
    pub(super) batches: &'a [Batch],
}

impl Segment<'_> {
    pub(super) fn size(&self) -> u64 {
        self.batches.iter().map(|batch| batch.size() as u64).sum()
    }

    /// Its greatest timestamp, if it has one.
    pub(super) fn newest(&self) -> Option<WallTime> {
        self.batches.iter().map(|batch| batch.max_timestamp()).max().filter(|time| time.0 >= 0)
    }

    /// Its first batch's timestamp, if it has one.
    pub(super) fn began(&self) -> Option<WallTime> {
        self.batches.first().map(|batch| batch.max_timestamp()).filter(|time| time.0 >= 0)
    }
}

impl Segments {
    /// Reads all the files again, and returns what they held before. Fails if the disk does.
    pub(super) fn reread(&mut self, disk: &MemoryDisk, log: &Log) -> Option<Self> {
        let (folder, mut new) = (log.partition().to_string(), Self::default());
        let mut names = if log.has_files() { disk.list(&folder).ok()? } else { Vec::new() };
        names.sort();
        for name in names {
            let Some(base) = name.strip_suffix(".log").and_then(|base| base.parse().ok()) else { continue };
            new.bases.push(Offset(base));
            new.active = Some((disk.find(&format!("{folder}/{name}")).ok()??, 0));
            new.read_tail(disk).then_some(())?;
        }
        Some(std::mem::replace(self, new))
    }

    /// Reads what has been appended to the last segment, and says whether it could.
    pub(super) fn read_tail(&mut self, disk: &MemoryDisk) -> bool {
        let Some((file, read)) = &mut self.active else { return false };
        let Ok(bytes) = disk.read(*file, *read, usize::MAX) else { return false };
        *read += bytes.len() as u64;
        self.size += bytes.len() as u64;
        self.batches.extend(bytes.batches().map_while(Result::ok));
        true
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn count(&self) -> usize {
        self.bases.len()
    }

    pub(super) fn start(&self) -> Offset {
        self.bases.first().copied().unwrap_or_default()
    }

    pub(super) fn active_base(&self) -> Offset {
        self.bases.last().copied().unwrap_or_default()
    }

    pub(super) fn end(&self) -> Offset {
        self.batches.last().map_or(Offset::ZERO, |batch| batch.next_offset()).max(self.active_base())
    }

    /// The batches that end at or after `offset`.
    pub(super) fn from(&self, offset: Offset) -> &[Batch] {
        &self.batches[self.place_of(offset)..]
    }

    /// The batches that end before `offset`.
    pub(super) fn before(&self, offset: Offset) -> &[Batch] {
        &self.batches[..self.place_of(offset)]
    }

    fn place_of(&self, offset: Offset) -> usize {
        self.batches.partition_point(|batch| batch.last_offset() < offset)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Segment<'_>> {
        (0..self.bases.len()).map(|index| self.nth(index))
    }

    /// The segment that `offset` falls in.
    pub(super) fn holding(&self, offset: Offset) -> Option<Segment<'_>> {
        self.bases.partition_point(|base| *base <= offset).checked_sub(1).map(|index| self.nth(index))
    }

    fn nth(&self, index: usize) -> Segment<'_> {
        let (base, limit) = (self.bases[index], self.bases.get(index + 1).copied().unwrap_or(self.end()));
        Segment { base, limit, batches: &self.batches[self.place_of(base)..self.place_of(limit)] }
    }

    /// Where the segments must begin once those that begin below `end` are cleaned. The cleaner joins neighbours for
    /// as long as they fit into one, by their sizes beforehand.
    pub(super) fn bases_after_cleaning(&self, end: Offset, segment_bytes: u64) -> Vec<Offset> {
        let mut joined: Option<u64> = None;
        let stays = |segment: &Segment<'_>| {
            let with_it = joined.map(|size| size + segment.size());
            let with_it = with_it.filter(|size| *size <= segment_bytes && segment.base < end);
            joined = with_it.or(Some(segment.size()));
            with_it.is_none()
        };
        self.iter().filter(stays).map(|segment| segment.base).collect()
    }

    /// Where the log ends once every batch that reaches `offset` has gone: at its last batch, unless that is deleted.
    pub(in crate::models) fn end_after_cut(&self, offset: Offset, log_start: Offset) -> Offset {
        let Some(segment) = self.holding(offset) else { return offset };
        let end = self.before(offset).last().map_or(self.start(), |batch| batch.next_offset());
        if end >= log_start { end } else { end.max(segment.base) }
    }

    /// Each batch from `offset` on must have begun a segment if, and only if, the one before was full or old.
    /// `active` is where the last segment began before they were written.
    pub(super) fn check_rolls(
        &self,
        offset: Offset,
        active: Offset,
        config: &LogConfig,
        turn: &Turn<'_>,
    ) -> Verdict {
        let max_age =
            config.segment_age.min(if config.compact { config.max_compaction_lag } else { Duration::MAX });
        let may_roll_early = turn.rare_paths.contains(&RarePath::EarlySegmentRoll)
            || !config.segment_jitter.is_zero()
            || config.segment_index_bytes < config.segment_bytes.min(1 << 20);
        for batch in self.from(offset) {
            let base = batch.base_offset();
            let Some(mut previous) = self.holding(base - 1).filter(|_| base >= offset) else { continue };
            let has_rolled = previous.limit <= base;
            previous.batches =
                &previous.batches[..previous.batches.partition_point(|it| it.last_offset() < base)];
            // A segment that was there before this turn was begun for another reason.
            let Some(began) = previous.began().filter(|_| !has_rolled || previous.limit > active) else {
                continue;
            };
            let is_full = previous.size() + batch.size() as u64 > config.segment_bytes.into();
            let must_roll = is_full || batch.max_timestamp() - began > max_age;
            must!(LOG, has_rolled || !must_roll, "puts offset {base} into a segment that is full or old");
            must!(
                LOG,
                !has_rolled || must_roll || may_roll_early,
                "begins a segment at {base} for no reason"
            );
        }
        Ok(())
    }
}
