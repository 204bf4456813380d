//! A broker's log directory: the folders of its partitions, and the files above them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use mootlog_base::{BrokerEpoch, Probes, TopicId, TopicPartition};
use parking_lot::Mutex;

use crate::checkpoints::Checkpoints;
use crate::folder::{Folder, METADATA};
use crate::{AddedTime, Disk, DiskError, VerificationGuard, text};

/// The file that a clean stop leaves at the top of a log directory, and that loading removes.
pub const CLEAN_SHUTDOWN: &str = ".kafka_cleanshutdown";
/// Ends the name of a folder that is being deleted.
pub(crate) const DELETED: &str = "-delete";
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
    /// The folders that a disk error has kept from being removed.
    undeleted: Mutex<BTreeMap<TopicPartition, TopicId>>,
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
            undeleted: Mutex::default(),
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

    /// The partitions whose logs have files: the only ones that need retention, compaction or closing.
    pub fn written_partitions(&self) -> Vec<TopicPartition> {
        self.checkpoints().partitions()
    }

    /// Stores high watermarks, recovery points, log starts and cleaner offsets, each only if one has changed.
    ///
    /// It also ends the deletions that have failed. If such a partition has since come back to this broker and has
    /// not been written to, the next start would take the old folder for its log.
    pub fn write_checkpoints(&self) -> Result<(), DiskError> {
        let undeleted = self.0.undeleted.lock().clone();
        let deleted =
            undeleted.iter().try_for_each(|(partition, topic_id)| self.remove_folder(partition, *topic_id));
        // A folder that cannot be removed must not keep the other logs from their checkpoints.
        self.checkpoints().write(&**self.disk()).and(deleted)
    }

    /// Writes the checkpoints and records a clean stop. Call it once [`Log::close`](crate::Log::close) has
    /// succeeded for every log.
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
        let removed = match self.disk().rename(&partition.to_string(), &renamed_to) {
            Err(DiskError::Missing) => Ok(()),
            renamed => renamed.and_then(|()| self.disk().remove(&renamed_to)),
        };
        match removed {
            Ok(()) => self.0.undeleted.lock().remove(partition),
            Err(_) => self.0.undeleted.lock().insert(partition.clone(), topic_id),
        };
        removed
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
}
