//! Which segments retention must keep, and which it must drop.

use std::time::Duration;

use mootlog_base::{Offset, WallTime};
use mootlog_storage::LogConfig;

use super::{Bounds, LogModel, Segments};
use crate::models::{Turn, Verdict, must, must_have};

const RETENTION: &str = "retention";

/// Where the first segment that stays begins. There is no answer if that rests on a segment without timestamps.
fn first_kept(segments: &Segments, bounds: Bounds, config: &LogConfig, now: WallTime) -> Option<Offset> {
    let is_committed =
        |it: &super::segments::Segment<'_>| it.limit <= bounds.high_watermark && it.limit > it.base;
    let mut candidates = segments.iter().take_while(is_committed).peekable();
    let mut first = segments.start();
    while let Some(deleted) =
        candidates.next_if(|it| it.limit <= bounds.start && it.base < segments.active_base())
    {
        first = deleted.limit;
    }
    if let Some(limit) = config.retention_bytes.filter(|_| config.delete) {
        let size_from = |offset| segments.from(offset).iter().map(|batch| batch.size() as u64).sum::<u64>();
        while let Some(surplus) = candidates.next_if(|it| size_from(it.limit) >= limit) {
            first = surplus.limit;
        }
    }
    if let Some(limit) = config.retention.filter(|_| config.delete) {
        for segment in candidates {
            if now - segment.newest()? <= limit {
                break;
            }
            first = segment.limit;
        }
    }
    Some(first)
}

impl LogModel {
    pub(super) fn check_retention(
        &self,
        turn: &Turn<'_>,
        config: &LogConfig,
        old: &Segments,
        before: Bounds,
    ) -> Verdict {
        if let Some(first) = first_kept(old, before, config, turn.now.wall) {
            let (real, due) = ((self.segments.start(), self.bounds.start), (first, first.max(before.start)));
            must_have!(RETENTION, "its first segment and its log's start at", real, due);
        }
        Ok(())
    }

    pub(super) fn check_retention_runs(
        &mut self,
        turn: &Turn<'_>,
        config: &LogConfig,
        period: Duration,
        is_plain: bool,
    ) -> Verdict {
        let first = first_kept(&self.segments, self.bounds, config, turn.now.wall);
        let is_due = is_plain && first.is_some_and(|first| first > self.segments.start());
        must!(
            RETENTION,
            !self.retention.is_overdue(is_due, period, turn),
            "keeps the segment at {} too long",
            self.segments.start()
        );
        Ok(())
    }
}
