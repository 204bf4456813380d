//! Opening every log of a directory when its broker starts.

use std::sync::Arc;

use mootlog_base::{BrokerEpoch, Mark, Now, TopicId, TopicPartition, Uuid};

use super::Log;
use crate::dir::{CLEAN_SHUTDOWN, DELETED};
use crate::{DiskError, LogConfig, LogDir};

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
