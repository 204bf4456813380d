//! A broker's log directory: the folders of its partitions, and the files above them.

mod checkpoints;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mootlog_base::{BrokerEpoch, Mark, Now, Probes, TopicId, TopicPartition, Uuid};

pub(crate) use checkpoints::{Checkpoints, Offsets, Point, Points};

use crate::folder::{Folder, METADATA};
use crate::{AddedTime, Disk, DiskError, Log, LogConfig, VerificationGuard, text};

/// The file that a clean stop leaves at the top of a log directory, and that loading removes.
pub const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Ends the name of a folder that is being deleted.
const DELETED: &str = "-delete";
/// Its folder may lie beside those of the partitions, and belongs to the controller.
const METADATA_TOPIC: &str = "__cluster_metadata";

/// What the logs of one broker share. Clones are cheap.
#[derive(Clone, Debug)]
pub struct LogDir(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    disk: Arc<dyn Disk>,
    probes: Probes,
    added_time: AddedTime,
    checkpoints: Checkpoints,
    guards: AtomicU64,
}

/// What [`LogDir::load`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// The logs that had files, recovered.
    pub logs: Vec<Log>,
    /// The logs that were not wanted, and have been set aside.
    pub strays: Vec<Stray>,
    /// The epoch in which the broker stopped, if it stopped cleanly.
    pub clean_shutdown: Option<BrokerEpoch>,
}

/// A log that [`LogDir::load`] has moved out of the way, to a folder that it never loads.
#[derive(Debug, PartialEq, Eq)]
pub struct Stray {
    /// The partition that its folder was named after.
    pub partition: TopicPartition,
    /// The topic id in it, if that could be read.
    pub topic_id: Option<TopicId>,
    /// Where it is now.
    pub folder: String,
}

impl LogDir {
    /// A directory on `disk`. This reads and writes nothing.
    pub fn new(disk: Arc<dyn Disk>, probes: Probes) -> Self {
        Self::with_added_time(disk, probes, AddedTime::default())
    }

    /// [`LogDir::new`], in a cluster whose clock a test can move.
    pub fn with_added_time(disk: Arc<dyn Disk>, probes: Probes, added_time: AddedTime) -> Self {
        Self(Arc::new(Shared {
            disk,
            probes,
            added_time,
            checkpoints: Checkpoints::default(),
            guards: AtomicU64::new(0),
        }))
    }

    /// The disk.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.0.disk
    }

    /// The time that has been added to the cluster's.
    pub fn added_time(&self) -> &AddedTime {
        &self.0.added_time
    }

    /// The world's probes.
    pub fn probes(&self) -> &Probes {
        &self.0.probes
    }

    /// The epoch in which the broker stopped, if it stopped cleanly and [`LogDir::load`] has not run since.
    pub fn clean_shutdown_epoch(&self) -> Result<Option<BrokerEpoch>, DiskError> {
        Ok(self.disk().read_file(CLEAN_SHUTDOWN)?.and_then(|file| text::parse_clean_shutdown(&file)))
    }

    /// Opens and recovers every log on the disk. Call it before any [`Log`] of this directory is written to.
    ///
    /// A log for which `config_of` has no settings is a stray, and is set aside. The topic id is `None` if its file
    /// is missing or damaged; such a log, if kept, has [`TopicId::ZERO`].
    pub fn load(
        &self,
        now: Now,
        mut config_of: impl FnMut(&TopicPartition, Option<TopicId>) -> Option<Arc<LogConfig>>,
    ) -> Result<Loaded, DiskError> {
        let disk = self.disk();
        let mut loaded = Loaded { clean_shutdown: self.clean_shutdown_epoch()?, ..Loaded::default() };
        disk.remove(CLEAN_SHUTDOWN)?;
        let mut stored = self.checkpoints().load(&**disk)?;
        let is_half_deleted = |name: &String| {
            let parts = name.strip_suffix(DELETED).and_then(|stem| stem.split_once('.'));
            parts.is_some_and(|(id, index)| id.parse::<Uuid>().is_ok() && index.parse::<i32>().is_ok())
        };
        disk.list("")?.into_iter().filter(is_half_deleted).try_for_each(|name| disk.remove(&name))?;
        for (partition, topic_id) in self.stored_logs()? {
            if let Some(config) = config_of(&partition, topic_id) {
                let points =
                    self.checkpoints().register(&partition, stored.remove(&partition).unwrap_or_default());
                let log = Log::new(self.clone(), partition, topic_id.unwrap_or_default(), config);
                loaded.logs.push(log.load(points, loaded.clean_shutdown.is_some(), now)?);
            } else {
                self.probes().mark(Mark::StrayLogFound);
                loaded.strays.push(self.set_aside(partition, topic_id)?);
            }
        }
        stored.keys().for_each(|partition| self.checkpoints().unregister(partition));
        Ok(loaded)
    }

    /// The partitions whose logs have files: the only ones that need retention, compaction or closing.
    pub fn written_partitions(&self) -> Vec<TopicPartition> {
        self.checkpoints().partitions()
    }

    /// Stores high watermarks, recovery points, log starts and cleaner offsets, each only if one has changed.
    pub fn write_checkpoints(&self) -> Result<(), DiskError> {
        self.checkpoints().write(&**self.disk())
    }

    /// Writes the checkpoints and records a clean stop. Call it once [`Log::close`] has succeeded for every log.
    pub fn close(&self, epoch: BrokerEpoch) -> Result<(), DiskError> {
        self.write_checkpoints()?;
        self.disk().replace_file(CLEAN_SHUTDOWN, text::render_clean_shutdown(epoch))
    }

    pub(crate) fn checkpoints(&self) -> &Checkpoints {
        &self.0.checkpoints
    }

    pub(crate) fn new_guard(&self) -> VerificationGuard {
        VerificationGuard(self.0.guards.fetch_add(1, Relaxed))
    }

    /// Renames the folder first, so that a crash cannot leave a part of it to be loaded.
    pub(crate) fn remove_folder(
        &self,
        partition: &TopicPartition,
        topic_id: TopicId,
    ) -> Result<(), DiskError> {
        // The topic's name may already be as long as a file name can be.
        let renamed_to = format!("{topic_id}.{}{DELETED}", partition.index);
        match self.disk().rename(&partition.to_string(), &renamed_to) {
            Err(DiskError::Missing) => Ok(()),
            renamed => renamed.and_then(|()| self.disk().remove(&renamed_to)),
        }
    }

    /// Each partition that has a folder, with the topic id in it if that can be read.
    pub(crate) fn stored_logs(&self) -> Result<Vec<(TopicPartition, Option<TopicId>)>, DiskError> {
        let (disk, mut logs) = (self.disk(), Vec::new());
        for name in disk.list("")? {
            let is_log = |it: &TopicPartition| it.to_string() == name && *it.topic != *METADATA_TOPIC;
            if let Some(partition) = name.parse().ok().filter(is_log)
                && disk.find(&name)?.is_none()
            {
                let metadata = disk.read_file(&Folder::new(disk, &partition).path(METADATA))?;
                logs.push((partition, metadata.and_then(|file| text::parse_partition_metadata(&file))));
            }
        }
        Ok(logs)
    }

    fn set_aside(&self, partition: TopicPartition, topic_id: Option<TopicId>) -> Result<Stray, DiskError> {
        // The topic's name may already be as long as a file name can be.
        let stem = format!("{:.200}-{}", partition.topic.as_str(), partition.index);
        let mut folder = String::new();
        for number in 1.. {
            folder = format!("{stem}.{number}-stray");
            if self.disk().list(&folder)?.is_empty() && self.disk().find(&folder)?.is_none() {
                break;
            }
        }
        self.disk().rename(&partition.to_string(), &folder)?;
        Ok(Stray { partition, topic_id, folder })
    }
}
