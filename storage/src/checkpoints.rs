//! The four files at the top of a log directory that each hold one offset per log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};

use mootlog_base::{Offset, TopicPartition};
use parking_lot::Mutex;

use crate::{Disk, DiskError, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Point {
    HighWatermark,
    /// Everything below it is durable.
    Recovery,
    LogStart,
    /// Everything below it has been compacted.
    Cleaner,
}

impl Point {
    pub(crate) const ALL: [Self; 4] = [Self::HighWatermark, Self::Recovery, Self::LogStart, Self::Cleaner];

    pub(crate) fn file(self) -> &'static str {
        match self {
            Self::HighWatermark => "replication-offset-checkpoint",
            Self::Recovery => "recovery-point-offset-checkpoint",
            Self::LogStart => "log-start-offset-checkpoint",
            Self::Cleaner => "cleaner-offset-checkpoint",
        }
    }
}

/// An offset for each [`Point`].
pub(crate) type Offsets = [Offset; Point::ALL.len()];

// Atomics only make the handles `Sync`. A node runs on one thread at a time.
#[derive(Debug, Default)]
struct Changes {
    files: [AtomicBool; Point::ALL.len()],
    /// A file has an offset beyond the end of a truncated log. After a crash, new records below that offset would
    /// count as committed or synced, so the files must be written before the next append.
    overstated: AtomicBool,
}

/// One log's offsets, which it shares with the directory so that a checkpoint visits no log without files.
#[derive(Debug)]
pub(crate) struct Points {
    offsets: [AtomicI64; Point::ALL.len()],
    changes: Arc<Changes>,
}

impl Points {
    pub(crate) fn get(&self, point: Point) -> Offset {
        Offset(self.offsets[point as usize].load(Relaxed))
    }

    pub(crate) fn set(&self, point: Point, offset: Offset) {
        if self.get(point) != offset {
            self.offsets[point as usize].store(offset.0, Relaxed);
            self.changes.files[point as usize].store(true, Relaxed);
        }
    }

    /// Lowers the points that lie beyond the log's new end.
    pub(crate) fn cut(&self, end: Offset) {
        for point in Point::ALL.into_iter().filter(|point| self.get(*point) > end) {
            self.set(point, end);
            self.changes.overstated.store(true, Relaxed);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Checkpoints {
    changes: Arc<Changes>,
    registry: Mutex<Registry>,
}

#[derive(Debug, Default)]
struct Registry {
    logs: BTreeMap<TopicPartition, Arc<Points>>,
    /// Logs that are gone, but that the files may still list.
    departed: BTreeSet<TopicPartition>,
}

impl Checkpoints {
    /// Forgets all logs and reads the files. A damaged file counts as empty, which claims nothing to be committed
    /// or synced.
    pub(crate) fn load(&self, disk: &dyn Disk) -> Result<BTreeMap<TopicPartition, Offsets>, DiskError> {
        let mut stored = BTreeMap::<_, Offsets>::new();
        for point in Point::ALL {
            let file = disk.read_file(point.file())?.unwrap_or_default();
            let entries = text::parse_checkpoint(&file, |[topic, index, offset]| {
                Some((
                    TopicPartition::new(topic, index.parse::<i32>().ok()?),
                    Offset(offset.parse().ok()?).known()?,
                ))
            });
            let entries = entries.inspect_err(|reason| tracing::warn!("ignoring {}: {reason}", point.file()));
            for (partition, offset) in entries.unwrap_or_default() {
                stored.entry(partition).or_default()[point as usize] = offset;
            }
        }
        *self.registry.lock() = Registry::default();
        Ok(stored)
    }

    pub(crate) fn register(&self, partition: &TopicPartition, offsets: Offsets) -> Arc<Points> {
        let offsets = offsets.map(|offset| AtomicI64::new(offset.0));
        let points = Arc::new(Points { offsets, changes: self.changes.clone() });
        self.registry.lock().logs.insert(partition.clone(), points.clone());
        points
    }

    /// Writes all the files anew, for a broker that is not running.
    pub(crate) fn replace(
        &self,
        disk: &dyn Disk,
        logs: BTreeMap<TopicPartition, Offsets>,
    ) -> Result<(), DiskError> {
        logs.into_iter().for_each(|(partition, offsets)| _ = self.register(&partition, offsets));
        self.change_all();
        self.write(disk)
    }

    /// Takes an earlier log of this name out of the files. After a crash its offsets would be applied to the new one.
    pub(crate) fn purge(&self, disk: &dyn Disk, partition: &TopicPartition) -> Result<(), DiskError> {
        let registry = self.registry.lock();
        if !registry.logs.contains_key(partition) && !registry.departed.contains(partition) {
            return Ok(());
        }
        drop(registry);
        self.unregister(partition);
        self.write(disk)
    }

    pub(crate) fn unregister(&self, partition: &TopicPartition) {
        let mut registry = self.registry.lock();
        registry.logs.remove(partition);
        registry.departed.insert(partition.clone());
        self.change_all();
    }

    pub(crate) fn partitions(&self) -> Vec<TopicPartition> {
        self.registry.lock().logs.keys().cloned().collect()
    }

    /// To be called before an append.
    pub(crate) fn write_if_overstated(&self, disk: &dyn Disk) -> Result<(), DiskError> {
        if self.changes.overstated.load(Relaxed) { self.write(disk) } else { Ok(()) }
    }

    pub(crate) fn write(&self, disk: &dyn Disk) -> Result<(), DiskError> {
        let mut registry = self.registry.lock();
        for (point, changed) in Point::ALL.into_iter().zip(&self.changes.files) {
            if changed.load(Relaxed) {
                let lines = registry.logs.iter().map(|(partition, points)| {
                    format!("{} {} {}", partition.topic, partition.index, points.get(point))
                });
                disk.replace_file(point.file(), text::render_checkpoint(lines))?;
                changed.store(false, Relaxed);
            }
        }
        registry.departed.clear();
        self.changes.overstated.store(false, Relaxed);
        Ok(())
    }

    fn change_all(&self) {
        self.changes.files.iter().for_each(|changed| changed.store(true, Relaxed));
    }
}
