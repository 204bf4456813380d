//! What a log must still hold and remember after a restart or a truncation.

use std::time::Duration;

use mootlog_base::{MonoTime, Offset};
use mootlog_storage::{Batch, Disk, Log};

use super::producers::{PRODUCERS, Producers};
use super::{Bounds, Epochs, LogModel};
use crate::models::{Turn, Verdict, must, must_have};

pub(super) const RECOVERY: &str = "recovery";

/// The worst that has happened to a broker's files since it last recovered them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Harm {
    #[default]
    None,
    /// What was not synced may be gone.
    PowerCut,
    /// Also indexes, snapshots or checkpoints, all of which the segments can do without.
    OtherFiles,
    Any,
}

/// The least that the checkpoint files say of a log's start and high watermark.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Checkpointed {
    sure: Bounds,
    /// The least that they have been since this time, which is sure once a checkpoint has been due.
    coming: Option<(MonoTime, Bounds)>,
}

impl Checkpointed {
    pub(super) fn lower_to(&mut self, bounds: Bounds) {
        for least in [Some(&mut self.sure), self.coming.as_mut().map(|it| &mut it.1)].into_iter().flatten() {
            (least.start, least.high_watermark) =
                (least.start.min(bounds.start), least.high_watermark.min(bounds.high_watermark));
        }
    }

    pub(super) fn pass(&mut self, turn: &Turn<'_>, bounds: Bounds, period: Duration) {
        if let Some((_, least)) = self.coming.take_if(|(since, _)| turn.now.mono - *since > period) {
            self.sure = least;
        }
        self.coming.get_or_insert((turn.now.mono, bounds));
    }
}

impl LogModel {
    /// Judges a log that a broker has found on its disk. `old` is the model of it at the broker's last stop.
    pub(in crate::models) fn recovered(
        turn: &Turn<'_>,
        log: &Log,
        old: Option<Self>,
        harm: Harm,
        was_clean: bool,
    ) -> Verdict<Self> {
        let expired_until = turn.now.wall - log.config().producer_id_expiration;
        let mut new = Self { expired_until, ..Self::default() };
        new.adopt(turn, log);
        new.cleaned = Some(cleaner_checkpoint(turn, log).min(new.bounds.end));
        // Applying the first image can change a log at once, and what recovery made of it is then not seen.
        if new.is_unknown
            || turn.changes.iter().any(|it| {
                (it.0, it.1.topic, it.1.index) == (turn.node, log.topic_id(), log.partition().index)
            })
        {
            new.highest_start = old.map_or(new.bounds.end, |old| old.highest_start.max(new.bounds.start));
            new.highest_watermark = Offset::MAX;
            return Ok(new);
        }
        must_have!(RECOVERY, "a recovered log that ends at", new.bounds.end, new.segments.end());
        let mut epochs = Epochs::of(log);
        // A leader has entered its new epoch by now.
        epochs.cut_tail(new.bounds.end);
        epochs.check_against(new.segments.from(new.bounds.start), new.bounds)?;
        match old.filter(|old| !old.is_unknown) {
            Some(old) => {
                new.check_remains(&old, harm, was_clean)?;
                if harm == Harm::None && turn.has_plain_time() {
                    new.check_snapshot(&old)?;
                }
                new.highest_start = new.highest_start.max(old.highest_start.min(new.bounds.end));
                new.highest_watermark = old.highest_watermark;
                new.has_lost_tail = old.has_lost_tail || new.bounds.end < old.bounds.end;
                new.expired_until = new.expired_until.max(old.expired_until);
                (new.producers.may_have_lost_any, new.producers.oldest) =
                    (old.producers.may_have_lost_any, old.producers.oldest);
            }
            None => (new.highest_start, new.highest_watermark) = (new.bounds.end, Offset::MAX),
        }
        new.rebuild_producers(turn, log, true)?;
        Ok(new)
    }

    fn check_remains(&self, old: &Self, harm: Harm, was_clean: bool) -> Verdict {
        let (then, now) = (old.bounds, self.bounds);
        let durable = match harm {
            Harm::Any => Offset::ZERO,
            Harm::None => then.end,
            _ if was_clean => then.end,
            // After compaction a sealed segment's last batch may end before the next segment begins.
            Harm::PowerCut | Harm::OtherFiles => {
                let synced = old.segments.active_base().max(old.flushed);
                old.segments.before(synced).last().map_or(Offset::ZERO, |batch| batch.next_offset())
            }
        };
        let (end, start) = (now.end, now.start);
        must!(
            RECOVERY,
            (durable..=then.end).contains(&end),
            "recovers up to {end} a log that ended at {}, and was durable up to {durable}",
            then.end
        );
        let kept = |model: &Self| -> Vec<(Offset, u32)> {
            let batches =
                model.segments.from(start.max(then.start)).iter().take_while(|it| it.last_offset() < end);
            batches.map(|batch| (batch.base_offset(), batch.crc())).collect()
        };
        must!(RECOVERY, harm == Harm::Any || kept(self) == kept(old), "recovers other batches than it had");
        must!(RECOVERY, start <= old.highest_start, "recovers a log that starts at {start}, and never did");
        let committed = now.high_watermark;
        must!(
            RECOVERY,
            committed <= old.highest_watermark.max(start),
            "recovers the high watermark {committed}, which it never had"
        );
        if harm <= Harm::PowerCut {
            let least = if was_clean { then } else { old.checkpointed.sure };
            let is_kept = start >= least.start && committed >= least.high_watermark.min(end);
            must!(RECOVERY, is_kept, "recovers {now:?}, though its checkpoints must say {least:?}");
        }
        Ok(())
    }

    /// The snapshot of the last sealed segment keeps a producer even if its batches have been deleted (KIP-360).
    fn check_snapshot(&self, old: &Self) -> Verdict {
        let cutoff = self.expired_until.max(old.expired_until);
        let has_snapshot = old.segments.active_base() > old.highest_start && !old.has_lost_tail;
        let mut due = old.producers.known.iter().filter(|(_, it)| has_snapshot && it.timestamp > cutoff);
        let lost = due.find(|(id, _)| !self.producers.known.contains_key(id));
        must!(PRODUCERS, lost.is_none(), "has forgotten {lost:?} in a restart");
        Ok(())
    }

    /// The producers that a log has rebuilt must be those that its batches give, and no others.
    pub(super) fn rebuild_producers(&mut self, turn: &Turn<'_>, log: &Log, has_restarted: bool) -> Verdict {
        let (real, config) = (log.producers(), log.config());
        let cutoff = self.expired_until;
        let may_have_lost_any = self.producers.may_have_lost_any || !turn.has_plain_time();
        let may_have_expired =
            may_have_lost_any || self.producers.oldest.is_some_and(|oldest| oldest <= cutoff);
        let is_whole = self.highest_start == Offset::ZERO && !config.compact;
        let batches = self.segments.from(self.highest_start);
        let mut replayed = Producers::default();
        batches.iter().for_each(|batch| replayed.apply(batch));
        if is_whole && !may_have_expired {
            replayed.compare(&real)?;
        }
        // The cleaner does not keep the last batch of a producer that has expired.
        for (id, due) in replayed.known.iter().filter(|_| !(config.compact && may_have_expired)) {
            let Some(real) = real.iter().find(|it| it.id == *id) else {
                let is_idle = due.open.is_none() && (due.timestamp <= cutoff || may_have_lost_any);
                must!(PRODUCERS, is_idle, "has forgotten producer {id}");
                continue;
            };
            let last: Option<&Batch> = batches.iter().rfind(|batch| batch.producer_id() == *id);
            // A snapshot may remember a later batch, which compaction has dropped in favour of one that is lost now.
            let later = self.segments.from(last.map_or(Offset::ZERO, |it| it.base_offset()));
            let starts = later.iter().skip(1).map(|it| it.base_offset()).chain([self.bounds.end]);
            let has_gap = later.iter().zip(starts).any(|(batch, next)| batch.next_offset() < next);
            if has_gap && self.has_lost_tail && real.epoch >= due.epoch {
                continue;
            }
            let sequence =
                if last.is_some_and(|it| it.is_control()) { real.last_sequence } else { due.last_sequence };
            let (real, due) = (
                (real.epoch, real.last_sequence, real.transaction_start.is_some()),
                (due.epoch, sequence, due.open.is_some()),
            );
            must_have!(
                PRODUCERS,
                format!("for producer {id} the epoch, sequence and open transaction"),
                real,
                due
            );
        }
        for producer in &real {
            let is_possible = producer.transaction_start.is_none_or(|first| first < self.bounds.end)
                && (!is_whole || replayed.known.contains_key(&producer.id));
            must!(PRODUCERS, is_possible, "remembers what its log does not hold: {producer:?}");
        }
        self.producers.adopt(&real, self.segments.from(Offset::ZERO), has_restarted);
        Ok(())
    }

    pub(super) fn expire_producers(&mut self, turn: &Turn<'_>, log: &Log) -> Verdict {
        let (real, cutoff) = (log.producers(), turn.now.wall - log.config().producer_id_expiration);
        let is_plain = !turn.is_forced && turn.has_plain_time();
        self.producers.may_have_lost_any |= !is_plain;
        self.producers.known.retain(|id, it| {
            it.open.is_some()
                || if is_plain { it.timestamp > cutoff } else { real.iter().any(|real| real.id == *id) }
        });
        self.producers.compare(&real)
    }
}

/// How far the checkpoint file says that the log is compacted.
fn cleaner_checkpoint(turn: &Turn<'_>, log: &Log) -> Offset {
    let file = turn.disk.read_file("cleaner-offset-checkpoint").ok().flatten().unwrap_or_default();
    let prefix = format!("{} {} ", log.partition().topic, log.partition().index);
    let offset =
        String::from_utf8_lossy(&file).lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok());
    Offset(offset.filter(|_| log.has_files()).unwrap_or(0))
}
