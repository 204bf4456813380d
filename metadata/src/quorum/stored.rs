//! A stopped controller's log, read without changing its files.

use std::collections::BTreeMap;

use mootlog_base::{LeaderEpoch, NodeId, TopicId, TopicPartition};
use mootlog_storage::Disk;

use super::StartError;
use super::folder::{Contents, damaged, segment_path};
use crate::MetadataImage;

/// What one controller's disk says about the cluster. Its last records may not have been committed.
#[derive(Debug)]
pub struct StoredLog {
    /// The cluster after the last record.
    pub image: MetadataImage,
    /// The Raft term of that record.
    pub last_term: LeaderEpoch,
    /// The path of the segment.
    pub segment: String,
    /// Whether a part of one more batch ends the segment.
    pub is_torn: bool,
    /// Whether a snapshot has replaced the first records.
    pub has_snapshot: bool,
    /// The replicas that were taken from each broker since the snapshot, with the topic ids that they had.
    pub removed: BTreeMap<(NodeId, TopicPartition), Vec<TopicId>>,
}

impl StoredLog {
    /// `None` if no controller has started on this disk.
    pub fn read(disk: &dyn Disk, voters: &[NodeId]) -> Result<Option<Self>, StartError> {
        let Contents { is_new, base, mut loader, entries, is_torn, .. } = Contents::read(disk, voters)?;
        let (segment, mut removed) = (segment_path(base.end_offset), BTreeMap::<_, Vec<_>>::new());
        for entry in &entries {
            let delta = loader.load([&*entry.batch()]).map_err(|error| damaged(&segment, error))?;
            for change in delta.partitions() {
                let is_kept = |id: &NodeId| change.after.as_ref().is_some_and(|it| it.replicas.contains(id));
                for broker in change.before.iter().flat_map(|it| &it.replicas).filter(|id| !is_kept(id)) {
                    let name = TopicPartition::new(change.topic.clone(), change.id.index);
                    removed.entry((*broker, name)).or_default().push(change.id.topic);
                }
            }
        }
        let last_term = entries.last().map_or(base.term, |entry| entry.term);
        let (image, has_snapshot) = (loader.image().clone(), base.index > 0);
        Ok((!is_new).then_some(Self { image, last_term, segment, is_torn, has_snapshot, removed }))
    }
}
