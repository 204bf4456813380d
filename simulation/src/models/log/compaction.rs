//! When the cleaner must run, what it must keep, and what it must drop (KIP-58, KIP-354, KIP-534).

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{Offset, WallTime};
use mootlog_storage::{Batch, LogConfig, Marker, Record};

use super::{LogModel, Segments};
use crate::models::{Turn, Verdict, must, must_have};

const COMPACTION: &str = "compaction";

/// The marker that ends the transaction of the first of these batches, if the others hold it.
pub(super) fn outcome(batches: &[Batch]) -> Option<Marker> {
    let id = batches.first().filter(|first| first.is_transactional())?.producer_id();
    batches.iter().filter(|it| it.producer_id() == id).find_map(Batch::marker).map(|(marker, _)| marker)
}

impl LogModel {
    /// Where a pass would end, and whether it is due. Neither is known after some faults, or without timestamps.
    fn next_pass(
        &self,
        segments: &Segments,
        active: Offset,
        config: &LogConfig,
        now: WallTime,
    ) -> Option<(Offset, Option<bool>)> {
        let limit = self.stable.min(active);
        let Some(start) = self.cleaned.map(|cleaned| cleaned.max(self.bounds.start)) else {
            return config.min_compaction_lag.is_zero().then_some((limit, None));
        };
        let (mut end, mut clean, mut dirty, mut is_overdue) = (limit, 0, 0, Some(false));
        for segment in segments.iter().take_while(|segment| segment.base < limit) {
            if segment.limit <= start {
                clean += segment.size();
            } else if !config.min_compaction_lag.is_zero()
                && segment.newest()? > now - config.min_compaction_lag
            {
                end = segment.base;
                break;
            } else {
                dirty += segment.size();
                let is_late = segment.began().map(|began| now - began > config.max_compaction_lag);
                is_overdue = is_overdue.zip(is_late).map(|(earlier, this)| earlier || this);
            }
        }
        let is_dirty = dirty as f64 > config.min_cleanable_dirty_ratio * (clean + dirty) as f64;
        Some((
            end,
            if start >= end {
                Some(false)
            } else if is_dirty {
                Some(true)
            } else {
                is_overdue
            },
        ))
    }

    pub(super) fn check_cleaner_runs(
        &mut self,
        turn: &Turn<'_>,
        config: &LogConfig,
        period: Option<Duration>,
    ) -> Verdict {
        let pass = || self.next_pass(&self.segments, self.segments.active_base(), config, turn.now.wall);
        let is_due =
            config.compact && period.is_some() && pass().is_some_and(|(_, is_due)| is_due == Some(true));
        must!(
            COMPACTION,
            !self.cleaning.is_overdue(is_due, period.unwrap_or_default(), turn),
            "leaves a dirty log uncompacted"
        );
        Ok(())
    }

    pub(super) fn check_compaction(
        &mut self,
        turn: &Turn<'_>,
        config: &LogConfig,
        old: &Segments,
        has_expired_producers: bool,
    ) -> Verdict {
        must!(COMPACTION, config.compact, "compacts a topic that is not compacted");
        let pass = self.next_pass(old, self.segments.active_base(), config, turn.now.wall);
        self.cleaned = pass.map(|(end, _)| end);
        let Some((end, is_due)) = pass else { return Ok(()) };
        must!(COMPACTION, turn.is_forced || is_due != Some(false), "compacts a log that is not dirty enough");
        // The same turn may have begun a new segment.
        let bases = self.segments.iter().map(|it| it.base).filter(|base| *base <= old.active_base());
        let due = old.bases_after_cleaning(end, config.segment_bytes.into());
        must_have!(COMPACTION, "after compaction segments at", Vec::from_iter(bases), due);

        let batches = old.from(Offset::ZERO);
        let records = Vec::from_iter(old.before(end).iter().map(|batch| batch.records().unwrap_or_default()));
        let is_aborted =
            |place: usize| !batches[place].is_control() && outcome(&batches[place..]) == Some(Marker::Abort);
        let mut latest = BTreeMap::new();
        for (_, records) in records
            .iter()
            .enumerate()
            .filter(|(place, _)| !batches[*place].is_control() && !is_aborted(*place))
        {
            latest.extend(records.iter().filter_map(|record| Some((record.key.as_ref()?, record.offset))));
        }

        for (place, batch) in batches.iter().enumerate() {
            let offset = batch.base_offset();
            let left =
                self.segments.from(offset).first().filter(|it| it.last_offset() == batch.last_offset());
            let Some(records) = records.get(place) else {
                must!(
                    COMPACTION,
                    left == Some(batch) || offset < end,
                    "changes the batch at {offset}, which is not cleanable"
                );
                continue;
            };
            // Below the start, keys are not learned and transactions may be known only in part.
            if offset < self.highest_start {
                continue;
            }
            let previous = batches[..place]
                .iter()
                .rfind(|it| it.producer_id() == batch.producer_id() && it.is_transactional());
            let is_needed_marker = batch.is_control() && previous.is_some_and(|it| !it.is_control());
            let can_expire =
                |record: &Record| if batch.is_control() { !is_needed_marker } else { record.value.is_none() };
            let is_past_horizon = batch.delete_horizon().is_some_and(|horizon| horizon <= turn.now.wall);
            let is_aborted = is_aborted(place);
            let stays = |record: &&Record| {
                let is_latest = batch.is_control()
                    || record.key.as_ref().is_some_and(|key| latest.get(key) == Some(&record.offset));
                !is_aborted && is_latest && !(can_expire(record) && is_past_horizon)
            };
            let due = Vec::from_iter(records.iter().filter(stays));
            let kept = if left == Some(batch) {
                records.clone()
            } else {
                left.and_then(|it| it.records().ok()).unwrap_or_default()
            };
            let offsets = |records: &mut dyn Iterator<Item = &Record>| {
                Vec::from_iter(records.map(|record| record.offset))
            };
            let (real, must) = (offsets(&mut kept.iter()), offsets(&mut due.iter().copied()));
            must!(
                COMPACTION,
                kept.iter().eq(due.iter().copied()),
                "keeps {real:?} of the batch at {offset}, and must keep {must:?} unchanged"
            );

            let Some(left) = left else {
                let reason = self.why_kept(batches, place, end);
                must!(
                    COMPACTION,
                    reason.is_none(),
                    "drops the batch at {offset}, which is {}",
                    reason.unwrap_or_default()
                );
                continue;
            };
            let is_needed = !due.is_empty()
                || self.why_kept(batches, place, end).is_some()
                || (batch.producer_id().known().is_some() && has_expired_producers)
                || self.producers.may_rest_on(batch, &batches[place + 1..]);
            must!(COMPACTION, is_needed, "keeps the emptied batch at {offset}, which nothing needs");
            let identity = |it: &Batch| {
                (
                    it.base_offset(),
                    it.leader_epoch(),
                    it.producer_id(),
                    it.producer_epoch(),
                    it.base_sequence(),
                    it.is_transactional(),
                )
            };
            must_have!(COMPACTION, "a compacted batch with the header", identity(left), identity(batch));
            if due.iter().any(|record| can_expire(record)) {
                let horizon = batch.delete_horizon().unwrap_or(turn.now.wall + config.delete_retention);
                must_have!(COMPACTION, "the delete horizon", left.delete_horizon(), Some(horizon));
            }
        }
        Ok(())
    }

    /// Why a batch must stay even without records, if it must.
    fn why_kept(&self, batches: &[Batch], place: usize, end: Offset) -> Option<&'static str> {
        let batch = &batches[place];
        let producer =
            self.producers.known.get(&batch.producer_id()).filter(|it| it.epoch == batch.producer_epoch());
        let mut later = batches[place + 1..].iter().filter(|it| it.producer_id() == batch.producer_id());
        let is_last = producer.is_some_and(|producer| match batch.is_control() {
            true => producer.has_no_batch() && later.next().is_none(),
            false => producer.ends_with(batch) && later.all(|it| it.is_control()),
        });
        if batch.next_offset() == end {
            Some("the last before the uncleaned part")
        } else if batches[..place].last().map_or(0, |it| it.leader_epoch().0) != batch.leader_epoch().0 {
            Some("the first of its leader epoch")
        } else {
            is_last.then_some("the last of its producer")
        }
    }
}
