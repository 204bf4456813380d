//! A broker's log directory: the folders of its partitions, and the files above them.

mod checkpoints;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mootlog_base::{BrokerEpoch, Mark, Now, Probes, TopicId, TopicPartition};

pub(crate) use checkpoints::{Checkpoints, Point, Points};

use crate::folder::{Folder, METADATA};
use crate::{Disk, DiskError, Log, LogConfig, VerificationGuard, text};

const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Ends the name of a folder that is on its way out.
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
    checkpoints: Checkpoints,
    guards: AtomicU64,
}

/// What [`LogDir::load`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// The logs that had files, recovered.
    pub logs: Vec<Log>,
    /// The logs that were not wanted, and have been removed.
    pub strays: Vec<(TopicPartition, Option<TopicId>)>,
    /// The epoch in which the broker stopped, if it stopped cleanly.
    pub clean_shutdown: Option<BrokerEpoch>,
}

impl LogDir {
    /// A directory on `disk`. This reads and writes nothing.
    pub fn new(disk: Arc<dyn Disk>, probes: Probes) -> Self {
        Self(Arc::new(Shared {
            disk,
            probes,
            checkpoints: Checkpoints::default(),
            guards: AtomicU64::new(0),
        }))
    }

    /// The disk.
    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.0.disk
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
    /// A log for which `config_of` has no settings is a stray, and is removed. The topic id is `None` if its file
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
        for name in disk.list("")? {
            if name.ends_with(DELETED) {
                disk.remove(&name)?;
            }
            let Some(partition) = self.partition_of(&name)? else { continue };
            let metadata = disk.read_file(&Folder::new(disk, &partition).path(METADATA))?;
            let topic_id = metadata.and_then(|file| text::parse_partition_metadata(&file));
            if let Some(config) = config_of(&partition, topic_id) {
                let points =
                    self.checkpoints().register(&partition, stored.remove(&partition).unwrap_or_default());
                let log = Log::new(self.clone(), partition, topic_id.unwrap_or_default(), config);
                loaded.logs.push(log.load(points, loaded.clean_shutdown.is_some(), now)?);
            } else {
                self.probes().mark(Mark::StrayLogRemoved);
                tracing::warn!("removing the stray log {partition}");
                self.remove_folder(&partition, topic_id.unwrap_or_default())?;
                loaded.strays.push((partition, topic_id));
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
        let doomed = format!("{topic_id}.{}{DELETED}", partition.index);
        match self.disk().rename(&partition.to_string(), &doomed) {
            Err(DiskError::Missing) => Ok(()),
            renamed => renamed.and_then(|()| self.disk().remove(&doomed)),
        }
    }

    /// The partition whose folder has this name, if it is one.
    fn partition_of(&self, name: &str) -> Result<Option<TopicPartition>, DiskError> {
        let is_log =
            |partition: &TopicPartition| partition.to_string() == name && *partition.topic != *METADATA_TOPIC;
        match name.parse().ok().filter(is_log) {
            Some(partition) if self.disk().find(name)?.is_none() => Ok(Some(partition)),
            _ => Ok(None),
        }
    }
}
