//! How far each group is behind.
//!
//! A write only notes where its partition ends. The groups' lags are added up a moment later, so that a write costs
//! the same however many groups there are.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId, TopicName, TopicPartition};
use serde::{Serialize, Serializer};

use super::note::Moment;
use crate::verdict::ClusterView;

/// How many of a group's partitions a page lists, those with the most lag first.
const MAX_LISTED: usize = 8;
/// Adding up waits a millisecond more for each so many offsets, which keeps it to a small share of the time.
const OFFSETS_PER_MS: usize = 50;

/// The high watermarks of the partitions that groups read.
#[derive(Clone, Debug, Default)]
pub(super) struct Ends {
    ends: BTreeMap<PartitionId, Offset>,
    /// The time of the first change since the lags were added up, and the last change.
    changed: Option<(i64, Moment)>,
    wait_ms: i64,
}

/// Where one group stands in its partitions.
#[derive(Clone, Debug, Default)]
pub(super) struct Positions(BTreeMap<PartitionId, Position>);

#[derive(Clone, Debug)]
struct Position {
    topic: TopicName,
    /// As in `ctl group`, the lag counts from the log's start until there is a commit.
    start: Offset,
    committed: Option<Offset>,
    /// How many offsets beyond that one a share group has finished.
    finished: i64,
    /// As it was when the lag was last added up.
    end: Option<Offset>,
}

impl Ends {
    pub(super) fn mark_changed(&mut self, now: Moment) {
        self.changed = Some((self.changed.map_or(now.ms, |(first_ms, _)| first_ms), now));
    }

    /// Changes a partition's end, if a group reads it.
    pub(super) fn update(&mut self, id: PartitionId, now: Moment, update: impl FnOnce(Offset) -> Offset) {
        let Some(end) = self.ends.get_mut(&id) else { return };
        if std::mem::replace(end, update(*end)) != *end {
            self.mark_changed(now);
        }
    }

    pub(super) fn remove(&mut self, id: PartitionId, now: Moment) {
        if self.ends.remove(&id).is_some() {
            self.mark_changed(now);
        }
    }

    /// The last change, if it is time to add the lags up.
    pub(super) fn take_due(&mut self, now_ms: i64) -> Option<Moment> {
        self.changed
            .take_if(|(first_ms, _)| now_ms.saturating_sub(*first_ms) > self.wait_ms)
            .map(|(_, last)| last)
    }

    /// Notes that this many offsets were added up.
    pub(super) fn added_up(&mut self, offsets: usize) {
        self.wait_ms = (offsets / OFFSETS_PER_MS) as i64;
    }
}

impl Position {
    fn lag(&self) -> Option<i64> {
        Some(self.end?.0.saturating_sub(self.committed.unwrap_or(self.start).0).saturating_sub(self.finished))
    }
}

impl Positions {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has(&self, id: PartitionId) -> bool {
        self.0.contains_key(&id)
    }

    /// Notes that the group reads a partition, and its offset if one is given. Returns the offset that it had.
    pub(super) fn set(
        &mut self,
        (ends, cluster): (&mut Ends, &dyn ClusterView),
        id: PartitionId,
        topic: &TopicName,
        committed: Option<Offset>,
    ) -> Option<Offset> {
        let position = self.0.entry(id).or_insert_with(|| {
            let log = cluster.leader(id).map(|leader| leader.log());
            ends.ends
                .entry(id)
                .or_insert(log.map_or(committed.unwrap_or_default(), |log| log.high_watermark()));
            let start = log.map_or(Offset::ZERO, |log| log.start_offset());
            Position { topic: topic.clone(), start, committed: None, finished: 0, end: None }
        });
        std::mem::replace(&mut position.committed, committed)
    }

    /// Notes how many offsets a share group has finished beyond its own, and returns how many it had.
    pub(super) fn set_finished(&mut self, id: PartitionId, finished: i64) -> i64 {
        self.0.get_mut(&id).map_or(0, |position| std::mem::replace(&mut position.finished, finished))
    }

    /// Forgets the partitions that are not among these.
    pub(super) fn retain(&mut self, is_kept: impl Fn(&PartitionId) -> bool) {
        self.0.retain(|id, _| is_kept(id));
    }

    /// The sum of the lags. A partition whose offset lies beyond its end hides no lag of another.
    pub(super) fn add_up(&mut self, ends: &Ends) -> i64 {
        self.0.retain(|id, position| {
            position.end = ends.ends.get(id).copied();
            position.end.is_some()
        });
        self.0.values().filter_map(Position::lag).fold(0, |sum, lag| sum.saturating_add(lag.max(0)))
    }
}

/// As `[name, committed offset, high watermark, lag]` for the partitions that are furthest behind.
impl Serialize for Positions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut behind = Vec::from_iter(self.0.iter().filter(|(_, it)| it.lag().is_some_and(|lag| lag != 0)));
        behind.sort_by_key(|(_, it)| std::cmp::Reverse(it.lag().map(i64::unsigned_abs)));
        serializer.collect_seq(behind.iter().take(MAX_LISTED).map(|(id, it)| {
            (TopicPartition::new(it.topic.clone(), id.index).to_string(), it.committed, it.end, it.lag())
        }))
    }
}
