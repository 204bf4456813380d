//! What one replica's log must hold, remember and show. Its batches are read from the disk, not through the log.

mod compaction;
mod crash;
mod epochs;
mod producers;
mod reads;
mod recovery;
mod retention;
mod segments;

use std::time::Duration;

use mootlog_base::{MonoTime, Offset, WallTime};
use mootlog_replica::{Change, Partition};
use mootlog_storage::{Batch, Log};

pub(super) use crash::Crash;
pub(super) use epochs::{Epochs, Standing};
pub(super) use producers::{Admission, Producers};
pub(super) use reads::begins_with;
use recovery::Checkpointed;
pub(crate) use recovery::Harm;
pub(super) use segments::Segments;

use super::turn::Duty;
use super::{Turn, Verdict, must, must_have};

const LOG: &str = "log-state";

/// A log's three offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Bounds {
    pub(super) start: Offset,
    pub(super) high_watermark: Offset,
    pub(super) end: Offset,
}

impl Bounds {
    pub(super) fn of(log: &Log) -> Self {
        Self { start: log.start_offset(), high_watermark: log.high_watermark(), end: log.end_offset() }
    }
}

/// How often a broker looks after its logs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Upkeep {
    pub(super) retention: Duration,
    pub(super) cleaner: Option<Duration>,
    pub(super) checkpoints: Duration,
    pub(super) producers: Duration,
}

#[derive(Debug, Default)]
pub(super) struct LogModel {
    pub(super) bounds: Bounds,
    pub(super) segments: Segments,
    pub(super) epochs: Epochs,
    pub(super) producers: Producers,
    /// Set while a fault of the disk hides what the log holds. Only its bounds and epochs are then followed.
    pub(super) is_unknown: bool,
    stable: Offset,
    /// Where the last compaction ended, unless a fault has hidden that.
    cleaned: Option<Offset>,
    /// The most that each has ever been. A crash can set the first two back, and a skewed clock or a new release the last.
    highest_start: Offset,
    highest_watermark: Offset,
    /// A producer that last wrote at or before this time may have expired.
    expired_until: WallTime,
    /// The offset below which `flush.messages` and `flush.ms` have had the records synced.
    flushed: Offset,
    /// When `flush.ms` will have synced which records.
    flushing: Option<(MonoTime, Offset)>,
    checkpointed: Checkpointed,
    /// Whether a cut has lowered the high watermark, so that the checkpoint must follow before the next append.
    is_overstated: bool,
    /// Whether it has ever lost batches at its end.
    has_lost_tail: bool,
    retention: Duty,
    cleaning: Duty,
    expiry: Duty,
    /// Picks the reads that are tried.
    looks: u64,
}

impl LogModel {
    pub(super) fn empty() -> Self {
        Self { cleaned: Some(Offset::ZERO), ..Self::default() }
    }

    /// Whether the log must do in this turn exactly what the rules say.
    pub(super) fn is_predictable(&self, turn: &Turn<'_>) -> bool {
        !self.is_unknown && turn.is_healthy && !turn.is_rotten && !turn.is_forced
    }

    /// The batches that end at or after `offset`.
    pub(super) fn batches_from(&self, offset: Offset) -> &[Batch] {
        self.segments.from(offset)
    }

    /// Judges and takes over what a turn did to the log. The caller judges its bounds.
    pub(super) fn follow(&mut self, turn: &Turn<'_>, real: &Partition, upkeep: &Upkeep) -> Verdict {
        let (id, log) = (real.id(), real.log());
        let (before, after) = (self.bounds, Bounds::of(log));
        self.expired_until = self.expired_until.max(turn.now.wall - log.config().producer_id_expiration);
        let is_compacted = turn.reported(id, |it| *it == Change::Compacted);
        let is_cut = turn.reported(id, |it| matches!(it, Change::Truncated { .. } | Change::StartedOver(_)));
        let may_be_half_done = !turn.is_healthy && (turn.is_timers || turn.is_forced || !is_readable(log));
        if self.is_unknown || turn.is_rotten || may_be_half_done {
            self.cleaned = self.cleaned.filter(|_| !is_compacted && !is_cut);
            self.adopt(turn, log);
            return Ok(());
        }

        let (first, active) = (self.segments.start(), self.segments.active_base());
        let is_rewritten = is_compacted
            || is_cut
            || after.start != before.start
            || log.segment_count() != self.segments.count()
            || (turn.is_timers && log.size_bytes() != self.segments.size())
            || turn.is_forced
            || (before.start == before.end && after.end != before.end);
        let old = if is_rewritten { self.segments.reread(turn.disk, log).map(Some) } else { Some(None) };
        let Some(old) =
            old.filter(|_| is_rewritten || after.end == before.end || self.segments.read_tail(turn.disk))
        else {
            self.adopt(turn, log);
            return Ok(());
        };
        must_have!(LOG, "a log that ends at", after.end, self.segments.end());
        must!(
            LOG,
            after.start >= self.segments.start(),
            "has a log that starts at {}, before its segments",
            after.start
        );
        self.bounds = after;

        if after.end > before.end && !is_cut {
            self.take_appended(turn, real, before)?;
            if self.is_predictable(turn) && turn.has_plain_time() && !turn.is_timers {
                self.segments.check_rolls(before.end, active, log.config(), turn)?;
            }
        }
        if after.start != before.start || self.segments.start() != first {
            self.retention = Duty::default();
        }
        if is_cut {
            self.cleaned = self.cleaned.map(|it| it.min(after.end));
            self.highest_start = self.highest_start.min(after.end);
            self.is_overstated |= after.end < before.high_watermark;
            (self.has_lost_tail, self.flushing) = (true, None);
            self.rebuild_producers(turn, log, false)?;
        }
        if after.start > before.start {
            self.epochs.cut_head(after.start);
        }
        if is_compacted {
            self.cleaning = Duty::default();
        }
        // This comes first, since the cleaner need not keep the last batch of a producer that has just expired.
        let has_expired_producers = turn.reported(id, |it| *it == Change::ProducersExpired);
        if has_expired_producers {
            self.expiry = Duty::default();
            self.expire_producers(turn, log)?;
        }
        let is_upkeep_alone =
            (after.end, after.high_watermark) == (before.end, before.high_watermark) && !is_cut;
        let old = old.as_ref().filter(|_| is_upkeep_alone && turn.has_plain_time());
        let is_shortened =
            old.is_some_and(|old| old.start() != self.segments.start() || before.start != after.start);
        match old {
            Some(old) if is_compacted && !is_shortened => {
                self.check_compaction(turn, log.config(), old, has_expired_producers)?
            }
            _ if is_compacted => self.cleaned = None,
            Some(old) if turn.is_timers && !turn.is_forced => {
                self.check_retention(turn, log.config(), old, before)?
            }
            _ => {}
        }

        if after != before || is_rewritten {
            self.note_bounds(log);
            self.producers.check_stable(self.stable, after)?;
            if turn.is_healthy {
                self.try_reads(real)?;
            }
        }
        if turn.is_timers {
            self.check_upkeep(turn, log.config(), upkeep)?;
        }
        Ok(())
    }

    fn take_appended(&mut self, turn: &Turn<'_>, real: &Partition, before: Bounds) -> Verdict {
        let (log, added) = (real.log(), self.segments.from(before.end));
        if added.first().is_some_and(|first| first.base_offset() < before.end) {
            // An empty log has begun again with the batch that holds its start.
            (self.epochs, self.producers) = Default::default();
            self.cleaned = Some(Offset::ZERO);
        }
        for batch in added {
            if real.leadership().is_some() {
                must_have!(LOG, "a new batch of leader epoch", batch.leader_epoch(), real.leader_epoch());
                self.producers.check_written(batch)?;
            }
            self.epochs.assign(batch.leader_epoch(), batch.base_offset());
            self.producers.apply(batch);
        }
        self.epochs.cut_head(before.start);
        if std::mem::take(&mut self.is_overstated) {
            self.highest_watermark = before.high_watermark;
        }
        if turn.is_healthy {
            let unflushed = i64::try_from(log.config().flush_messages).unwrap_or(i64::MAX) - 1;
            self.flushed = self.flushed.max(self.bounds.end - unflushed);
            let interval = Some(log.config().flush_interval).filter(|it| it.as_secs() < 3600);
            self.flushing = self.flushing.or(interval.map(|it| (turn.now.mono + it, self.bounds.end)));
        }
        if added.iter().any(|batch| batch.producer_id().known().is_some())
            && !turn.reported(real.id(), |it| *it == Change::ProducersExpired)
        {
            self.producers.compare(&log.producers())?;
        }
        Ok(())
    }

    fn check_upkeep(
        &mut self,
        turn: &Turn<'_>,
        config: &mootlog_storage::LogConfig,
        upkeep: &Upkeep,
    ) -> Verdict {
        let is_plain = turn.has_plain_time() && turn.is_healthy;
        self.check_retention_runs(turn, config, upkeep.retention, is_plain)?;
        self.check_cleaner_runs(turn, config, upkeep.cleaner.filter(|_| is_plain))?;
        let is_due = is_plain && self.producers.has_idle(turn.now.wall - config.producer_id_expiration);
        must!(
            producers::PRODUCERS,
            !self.expiry.is_overdue(is_due, upkeep.producers, turn),
            "keeps an idle producer"
        );
        if let Some((_, end)) =
            self.flushing.take_if(|(due, _)| *due <= turn.now.mono).filter(|_| turn.is_healthy)
        {
            self.flushed = self.flushed.max(end);
        }
        self.checkpointed.pass(turn, self.bounds, upkeep.checkpoints);
        Ok(())
    }

    fn note_bounds(&mut self, log: &Log) {
        self.bounds = Bounds::of(log);
        self.stable = log.last_stable_offset();
        self.flushed = self.flushed.min(self.bounds.end);
        self.highest_start = self.highest_start.max(self.bounds.start);
        self.highest_watermark = self.highest_watermark.max(self.bounds.high_watermark);
        self.checkpointed.lower_to(self.bounds);
    }

    /// Takes the log as it is, after something that the rules do not cover.
    fn adopt(&mut self, turn: &Turn<'_>, log: &Log) {
        self.note_bounds(log);
        self.epochs = Epochs::of(log);
        self.is_unknown = turn.is_rotten
            || !turn.is_healthy
            || !is_readable(log)
            || self.segments.reread(turn.disk, log).is_none();
        self.cleaned = self.cleaned.map(|it| it.min(self.bounds.end));
        (self.retention, self.cleaning, self.expiry, self.flushing) = Default::default();
        self.checkpointed = Checkpointed::default();
        (self.producers.may_have_lost_any, self.has_lost_tail) = (true, true);
        if !self.is_unknown {
            self.producers.adopt(&log.producers(), self.segments.from(Offset::ZERO), false);
        }
    }
}

fn is_readable(log: &Log) -> bool {
    log.read(log.start_offset(), log.start_offset(), 0, false).is_ok()
}
