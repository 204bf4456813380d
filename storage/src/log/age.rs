//! How old a log's records are, counting the time that a test has added.

use std::time::Duration;

use mootlog_base::{LeaderEpoch, Now, Offset, PartitionId, WallTime};

use super::Log;
use crate::epochs::EpochCache;
use crate::segment::Segment;
use crate::{AddedTime, DiskError};

/// Tells the age of one log's records.
#[derive(Clone, Copy)]
pub(super) struct Ages<'a> {
    pub(super) added: &'a AddedTime,
    pub(super) id: PartitionId,
    pub(super) epochs: &'a EpochCache,
}

impl Ages<'_> {
    /// The time that has been added since the record at `offset` was written.
    pub(super) fn added_since(self, offset: Offset) -> Duration {
        // The cache has no entry for the records below the log's start.
        let epoch =
            || self.epochs.epoch_at(offset).or(self.epochs.entries().first().map(|entry| entry.epoch));
        self.added.since(self.id, || (epoch().unwrap_or(LeaderEpoch::NONE), offset))
    }

    /// The time from which a segment's age counts.
    pub(super) fn began(self, segment: &Segment) -> WallTime {
        let began =
            if segment.first_timestamp().0 < 0 { segment.first_write() } else { segment.first_timestamp() };
        began - self.added_since(segment.base())
    }

    /// The time from which a segment's retention counts.
    pub(super) fn last_activity(self, segment: &Segment) -> WallTime {
        segment.last_activity() - self.added_since(segment.end() - 1)
    }
}

impl Log {
    /// Rolls the active segment if it is too old, which otherwise only the next append would.
    pub fn roll_if_old(&mut self, now: Now) -> Result<(), DiskError> {
        self.repair()?;
        let active = self.segments().last().filter(|active| active.size() > 0);
        let is_old = active.is_some_and(|active| now.wall - self.ages().began(active) > self.max_age(active));
        if is_old { self.roll() } else { Ok(()) }
    }

    /// Each segment's first offset that is not deleted, with when it was last written to. The oldest comes first.
    pub fn segment_starts(&self) -> impl Iterator<Item = (Offset, WallTime)> {
        let written = |segment: &Segment| segment.last_write() - self.ages().added_since(segment.end() - 1);
        self.segments().iter().map(move |segment| (segment.base().max(self.start_offset()), written(segment)))
    }

    /// Starts a new segment, unless the active one is empty.
    pub fn roll(&mut self) -> Result<(), DiskError> {
        self.repair()?;
        let Some(files) = self.files.as_mut().filter(|files| files.active().size() > 0) else {
            return Ok(());
        };
        files.seal(&self.epochs, files.end())?;
        files.add_segment(files.end())
    }

    pub(super) fn ages(&self) -> Ages<'_> {
        Ages { added: self.dir.added_time(), id: self.id(), epochs: &self.epochs }
    }

    pub(super) fn id(&self) -> PartitionId {
        PartitionId::new(self.topic_id, self.partition.index)
    }

    /// Notes that what the log holds has been written by now, so that time which is added later makes it older.
    pub(super) fn note_end(&self) {
        let end = self.end_offset();
        self.dir.added_time().note(self.id(), (self.epoch_at(end - 1).unwrap_or(LeaderEpoch::NONE), end));
    }
}
