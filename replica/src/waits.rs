//! Parked requests: Kafka's purgatory.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{MonoTime, Offset, PartitionId};
use smallvec::SmallVec;

use crate::FetchSpec;

/// Names one parked request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WaitId(u64);

impl From<WaitId> for u64 {
    fn from(id: WaitId) -> Self {
        id.0
    }
}

/// What a request waits for.
#[derive(Debug)]
pub(crate) enum Condition {
    /// The high watermark reaches this offset.
    Committed(PartitionId, Offset),
    /// Every live replica's log starts at or after this offset.
    Deleted(PartitionId, Offset),
    /// These reads together would return this many bytes.
    Readable(Vec<(PartitionId, FetchSpec)>, usize),
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    last_id: u64,
    parked: BTreeMap<WaitId, (Condition, MonoTime)>,
    by_partition: BTreeSet<(PartitionId, WaitId)>,
    by_deadline: BTreeSet<(MonoTime, WaitId)>,
    /// What has been parked, and what has changed, since the last look.
    unseen: Vec<WaitId>,
    woken: Vec<PartitionId>,
}

impl Condition {
    fn for_each_partition(&self, mut visit: impl FnMut(PartitionId)) {
        match self {
            Self::Committed(partition, _) | Self::Deleted(partition, _) => visit(*partition),
            Self::Readable(reads, _) => reads.iter().for_each(|(partition, _)| visit(*partition)),
        }
    }
}

impl Waits {
    /// Parks a request, which may turn out to be over at its first look.
    pub(crate) fn park(&mut self, condition: Condition, deadline: MonoTime) -> WaitId {
        self.last_id += 1;
        let id = WaitId(self.last_id);
        condition.for_each_partition(|partition| {
            self.by_partition.insert((partition, id));
        });
        self.by_deadline.insert((deadline, id));
        self.parked.insert(id, (condition, deadline));
        self.unseen.push(id);
        id
    }

    pub(crate) fn remove(&mut self, id: WaitId) -> Option<Condition> {
        let (condition, deadline) = self.parked.remove(&id)?;
        condition.for_each_partition(|partition| {
            self.by_partition.remove(&(partition, id));
        });
        self.by_deadline.remove(&(deadline, id));
        Some(condition)
    }

    pub(crate) fn condition(&self, id: WaitId) -> &Condition {
        &self.parked[&id].0
    }

    /// Has the requests that watch `partition` checked again.
    pub(crate) fn wake(&mut self, partition: PartitionId) {
        if !self.parked.is_empty() {
            self.woken.push(partition);
        }
    }

    /// The requests to check again, oldest first. Each comes once, however many of its partitions were woken,
    /// because checking a fetch visits all its partitions.
    pub(crate) fn take_woken(&mut self) -> SmallVec<[WaitId; 8]> {
        let mut due: SmallVec<_> = self.unseen.drain(..).filter(|id| self.parked.contains_key(id)).collect();
        self.woken.sort_unstable();
        self.woken.dedup();
        for partition in self.woken.drain(..) {
            let watching = self.by_partition.range((partition, WaitId(0))..=(partition, WaitId(u64::MAX)));
            due.extend(watching.map(|(_, id)| *id));
        }
        due.sort_unstable();
        due.dedup();
        due
    }

    /// The partitions on which a deletion is awaited.
    pub(crate) fn deleting(&self) -> impl Iterator<Item = PartitionId> {
        self.parked.values().filter_map(|(condition, _)| match condition {
            Condition::Deleted(partition, _) => Some(*partition),
            _ => None,
        })
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.by_deadline.first().map(|(deadline, _)| *deadline)
    }

    pub(crate) fn pop_expired(&mut self, now: MonoTime) -> Option<(WaitId, Condition)> {
        let &(_, id) = self.by_deadline.first().filter(|(deadline, _)| *deadline <= now)?;
        Some((id, self.remove(id)?))
    }

    pub(crate) fn len(&self) -> usize {
        self.parked.len()
    }
}
