//! What a log must recover as after a crash in the middle of a roll, a compaction, a truncation or a deletion.
//!
//! A simulated crash falls between two turns of a broker. So the disk keeps a copy of a log's files from between two
//! of its own operations, and that copy is recovered on the side.

use std::sync::Arc;

use mootlog_base::{Offset, Probes, Rng};
use mootlog_storage::{Batch, Disk, Log, LogDir, MemoryDisk};

use super::recovery::RECOVERY;
use super::{Epochs, LogModel};
use crate::models::{Turn, Verdict, must};

/// The most changes to its logs' folders that a disk makes between two copies.
const LONGEST_GAP: u64 = 80;

/// A log's files at some point of a turn, and what the log held before that turn.
#[derive(Debug)]
pub(in crate::models) struct Crash {
    disk: Arc<MemoryDisk>,
    batches: Vec<Batch>,
    /// Below this, a power cut loses nothing.
    synced: Offset,
    highest_start: Offset,
}

impl Crash {
    /// Takes the copy that this turn has left, if any, with the name of its log's folder, and asks for the next.
    pub(in crate::models) fn take_copy(turn: &Turn<'_>) -> Option<(String, MemoryDisk)> {
        turn.disk.take_folder_copy(|digest| Rng::new(digest, "crash").range(1..=LONGEST_GAP))
    }

    pub(in crate::models) fn new(turn: &Turn<'_>, disk: MemoryDisk, before: &LogModel) -> Option<Self> {
        (!before.is_unknown && turn.is_healthy && !turn.has_rotted).then(|| Self {
            disk: Arc::new(disk),
            batches: before.batches_from(Offset::ZERO).to_vec(),
            synced: before.segments.active_base().max(before.flushed),
            highest_start: before.highest_start,
        })
    }

    /// `after` is the model of the log that has gone on.
    pub(in crate::models) fn judge(self, turn: &Turn<'_>, after: &LogModel, real: &Log) -> Verdict {
        let has_lost_power =
            Rng::new(turn.disk.digest(), "power").one_in(2) && self.disk.power_cut(None).is_ok();
        let dir = LogDir::new(self.disk.clone(), Probes::default());
        let loaded = dir.load(turn.now, |_, _| Some(real.config().clone()));
        must!(
            RECOVERY,
            loaded.is_ok(),
            "could not recover from a crash with {:?}: {loaded:?}",
            self.disk.paths()
        );
        let Some(log) = loaded.ok().and_then(|mut it| it.logs.pop()).filter(|_| !after.is_unknown) else {
            return Ok(());
        };
        let (turn, mut found) = (&Turn { disk: &self.disk, ..*turn }, LogModel::default());
        found.adopt(turn, &log);
        let (start, end) = (found.bounds.start, found.bounds.end);
        let highest_start = self.highest_start.max(after.highest_start);
        must!(
            RECOVERY,
            !found.is_unknown && end == found.segments.end(),
            "would recover a broken log from a crash"
        );
        must!(RECOVERY, start <= highest_start, "would recover from a crash a log that starts at {start}");

        let (kept, later) = (found.batches_from(start), after.batches_from(Offset::ZERO));
        let is_in = |batches: &[Batch], batch: &Batch| {
            let place = batches.binary_search_by_key(&batch.base_offset(), |it| it.base_offset());
            place.is_ok_and(|place| batches[place].leader_epoch() == batch.leader_epoch())
        };
        let is_due = |batch: &&Batch| {
            let is_durable = !has_lost_power || batch.last_offset() < self.synced;
            is_durable && batch.last_offset() >= highest_start && is_in(later, batch)
        };
        let lost = self.batches.iter().filter(is_due).find(|batch| !is_in(kept, batch));
        must!(RECOVERY, lost.is_none(), "would lose {:?} in a crash", lost.map(Batch::header));
        let is_sorted = kept.is_sorted_by(|a, b| a.last_offset() < b.base_offset());
        let stray =
            kept.iter().find(|batch| !is_sorted || !(is_in(&self.batches, batch) || is_in(later, batch)));
        must!(RECOVERY, stray.is_none(), "would recover {:?} from a crash", stray.map(Batch::header));
        Epochs::of(&log).check_against(kept, found.bounds)?;
        (found.highest_start, found.expired_until) = (highest_start, after.expired_until);
        (found.producers.may_have_lost_any, found.producers.oldest) =
            (after.producers.may_have_lost_any, after.producers.oldest);
        found.rebuild_producers(turn, &log, true)
    }
}
