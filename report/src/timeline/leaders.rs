//! Which partitions changed leader, were elected uncleanly or have no leader, whether or not they are followed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mootlog_base::{PartitionId, TopicName, TopicPartition};
use mootlog_metadata::PartitionState;
use serde::Serialize;

/// How many partitions a page lists, the worst first.
const MAX_LISTED: usize = 2000;

#[derive(Clone, Debug, Default)]
pub(super) struct Leaders {
    partitions: BTreeMap<PartitionId, (TopicName, Record)>,
    /// What the partitions came to that were deleted and can no longer be shown.
    forgotten: LeaderTotals,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
struct Record {
    /// Losing the leader is a change too.
    changes: u64,
    unclean: u64,
    is_offline: bool,
    is_deleted: bool,
}

/// How many partitions had each fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LeaderTotals {
    /// Their leader changed.
    pub changed: u64,
    /// They had an unclean election.
    pub unclean: u64,
    /// They have no leader at the end.
    pub offline: u64,
}

#[derive(Debug, Serialize)]
pub(super) struct Row {
    name: String,
    id: String,
    #[serde(flatten)]
    record: Record,
}

impl LeaderTotals {
    fn with(self, record: &Record) -> Self {
        Self {
            changed: self.changed + u64::from(record.changes > 0),
            unclean: self.unclean + u64::from(record.unclean > 0),
            offline: self.offline + u64::from(record.is_offline),
        }
    }
}

impl Leaders {
    pub(super) fn changed(
        &mut self,
        id: PartitionId,
        topic: &TopicName,
        (before, after): (Option<&PartitionState>, Option<&PartitionState>),
        is_followed: bool,
    ) {
        let Some(after) = after else {
            if let Some((_, record)) = self.partitions.get_mut(&id) {
                (record.is_offline, record.is_deleted) = (false, true);
                self.forget_deleted_among(&[id], |_| is_followed);
            }
            return;
        };
        let has_moved = before.is_some_and(|before| before.leader != after.leader);
        if has_moved || after.leader.is_none() {
            let (_, record) = self.partitions.entry(id).or_insert_with(|| (topic.clone(), Record::default()));
            record.changes += u64::from(has_moved);
            record.unclean += u64::from(before.is_some_and(|before| after.is_unclean_election_after(before)));
            record.is_offline = after.leader.is_none();
        }
    }

    /// Keeps only the totals of the deleted partitions that are no longer followed.
    pub(super) fn forget_deleted(&mut self, is_followed: impl Fn(&PartitionId) -> bool) {
        let deleted = self.partitions.iter().filter(|(_, (_, record))| record.is_deleted);
        self.forget_deleted_among(&Vec::from_iter(deleted.map(|(id, _)| *id)), is_followed);
    }

    fn forget_deleted_among(&mut self, ids: &[PartitionId], is_followed: impl Fn(&PartitionId) -> bool) {
        for (_, record) in
            ids.iter().filter(|id| !is_followed(id)).filter_map(|id| self.partitions.remove(id))
        {
            self.forgotten = self.forgotten.with(&record);
        }
    }

    pub(super) fn totals(&self) -> LeaderTotals {
        self.partitions.values().fold(self.forgotten, |totals, (_, record)| totals.with(record))
    }

    pub(super) fn rows(&self) -> Vec<Row> {
        let mut worst = Vec::from_iter(&self.partitions);
        worst.sort_by_key(|(id, (topic, it))| {
            let is_internal = TopicName::is_internal(topic);
            (Reverse((it.unclean > 0, it.is_offline, !is_internal, it.changes)), topic, id.index)
        });
        let row = |(id, (topic, record)): (&PartitionId, &(TopicName, Record))| Row {
            name: TopicPartition::new(topic.clone(), id.index).to_string(),
            id: id.to_string(),
            record: *record,
        };
        worst.into_iter().take(MAX_LISTED).map(row).collect()
    }
}
