//! Time that a test has added to a cluster's, and which records it has made older.
//!
//! Clients stamp records with the real time, whatever a test does to the cluster. A record's age is therefore what
//! its timestamp says, plus the time that has been added since it was written.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use mootlog_base::{LeaderEpoch, Offset, PartitionId, PartitionIndex, TopicId};
use parking_lot::Mutex;

use crate::{Disk, DiskError, text};

const FILE: &str = "added-time";

/// A record's place in its partition's history. Offsets are used again after a truncation, but in a later epoch.
type Position = (LeaderEpoch, Offset);

/// The time that has been added, and how much of it had been when each record was written.
///
/// It belongs to the clock and not to a broker: all logs of a cluster share one, through clones. So a record is as
/// old on a replica that was down, or that copied it later, as it is on the others.
#[derive(Clone, Debug, Default)]
pub struct AddedTime(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    micros: AtomicU64,
    /// For each partition, runs of records in order: where each run ends, and the total while it was written.
    runs: Mutex<BTreeMap<PartitionId, Vec<(Position, u64)>>>,
}

impl AddedTime {
    /// Reads what [`save`](Self::save) wrote. Without a sound file, records are as old as their timestamps say.
    pub fn load(disk: &dyn Disk) -> Result<Self, DiskError> {
        let parsed = disk.read_file(FILE)?.map(|file| {
            Self::parse(&file).inspect_err(|reason| tracing::warn!("ignoring the file {FILE}: {reason}")).ok()
        });
        Ok(parsed.flatten().unwrap_or_default())
    }

    fn parse(file: &[u8]) -> Result<Self, String> {
        let lines = text::parse_checkpoint(file, |[topic, index, epoch, end, then, total]| {
            let id = PartitionId::new(TopicId(topic.parse().ok()?), PartitionIndex(index.parse().ok()?));
            let end = (LeaderEpoch(epoch.parse().ok()?), Offset(end.parse().ok()?));
            Some((id, (end, then.parse().ok()?), total.parse().ok()?))
        })?;
        let added = Self::default();
        for (id, run, total) in lines {
            added.0.micros.store(total, Relaxed);
            added.0.runs.lock().entry(id).or_default().push(run);
        }
        Ok(added)
    }

    /// Stores it. Only added time calls for that: records that the file does not know were written after the last.
    pub fn save(&self, disk: &dyn Disk) -> Result<(), DiskError> {
        let (total, runs) = (self.0.micros.load(Relaxed), self.0.runs.lock());
        let lines = runs.iter().flat_map(|(id, runs)| {
            runs.iter().map(move |((epoch, end), then)| {
                format!("{} {} {epoch} {end} {then} {total}", id.topic, id.index)
            })
        });
        disk.replace_file(FILE, text::render_checkpoint(Vec::from_iter(lines).iter()))
    }

    /// All that has been added.
    pub fn total(&self) -> Duration {
        Duration::from_micros(self.0.micros.load(Relaxed))
    }

    /// Makes every record that has been written so far this much older.
    pub fn add(&self, span: Duration) {
        let total = self.total().saturating_add(span).as_micros();
        self.0.micros.store(total.try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// Notes that the records before `end` have been written by now.
    pub(crate) fn note(&self, id: PartitionId, end: Position) {
        let (total, mut runs) = (self.0.micros.load(Relaxed), self.0.runs.lock());
        let runs = runs.entry(id).or_default();
        match runs.last_mut() {
            Some((known, _)) if end <= *known => {}
            Some((known, then)) if *then == total => *known = end,
            _ => runs.push((end, total)),
        }
    }

    /// What has been added since a record was written. `position` is called only if anything has been.
    pub(crate) fn since(&self, id: PartitionId, position: impl FnOnce() -> Position) -> Duration {
        let total = self.0.micros.load(Relaxed);
        if total == 0 {
            return Duration::ZERO;
        }
        let (position, runs) = (position(), self.0.runs.lock());
        let run = runs.get(&id).and_then(|runs| runs.get(runs.partition_point(|(end, _)| *end <= position)));
        Duration::from_micros(run.map_or(0, |(_, then)| total.saturating_sub(*then)))
    }
}
