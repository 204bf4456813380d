//! The states in one partition of `__share_group_state`, and what each question does to them.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ErrorCode, LeaderEpoch, Offset, PartitionId, WallTime};

use super::batches::merge;
use super::message::{ShareKey, ShareState, StateEpoch, StateOp, StateResult};
use super::record::{Record, start_offset};
use crate::event::CoordinatorEvent;
use crate::host::{Host, Stored, client_error};

#[derive(Debug)]
pub(super) struct Shard {
    partition: PartitionId,
    updates_per_snapshot: usize,
    entries: BTreeMap<ShareKey, Entry>,
    /// The offset after the log's last record.
    end: Offset,
}

#[derive(Debug)]
struct Entry {
    state: ShareState,
    /// The highest leader epoch that has read it, or a state that it replaced.
    fence: LeaderEpoch,
    snapshot_epoch: i32,
    snapshot_offset: Offset,
    created_at: WallTime,
    written_at: WallTime,
    /// How many follow the snapshot.
    updates: usize,
}

/// The summary of a key that has no state.
const NO_STATE: ShareState = ShareState {
    state_epoch: StateEpoch(0),
    leader_epoch: LeaderEpoch::ZERO,
    start_offset: None,
    finished_count: -1,
    batches: Vec::new(),
};

impl Shard {
    pub(super) fn load(
        host: &dyn Host,
        partition: PartitionId,
        updates_per_snapshot: usize,
    ) -> Result<Self, ErrorCode> {
        let mut shard = Self { partition, updates_per_snapshot, entries: BTreeMap::new(), end: Offset::ZERO };
        let mut skipped = 0;
        host.load(partition, &mut |stored| {
            let Stored::Record { offset, record, .. } = stored else { return };
            match Record::decode(&record) {
                Some((key, record)) => shard.apply(&key, record, offset),
                None => skipped += 1,
            }
        })?;
        if skipped > 0 {
            tracing::warn!(%partition, records = skipped, "skipped unreadable records of the share state topic");
        }
        Ok(shard)
    }

    fn apply(&mut self, key: &ShareKey, record: Record, offset: Offset) {
        self.end = offset.next();
        match record {
            Record::Snapshot { epoch, state, created_at, written_at } => {
                let replaced = self.entries.get(key).map_or(LeaderEpoch::NONE, |it| it.fence);
                let entry = Entry {
                    fence: replaced.max(state.leader_epoch),
                    state,
                    snapshot_epoch: epoch,
                    snapshot_offset: offset,
                    created_at,
                    written_at,
                    updates: 0,
                };
                self.entries.insert(key.clone(), entry);
            }
            // An update whose snapshot has been trimmed is followed by another snapshot, or by a tombstone.
            Record::Update { change, .. } => {
                if let Some(entry) = self.entries.get_mut(key) {
                    entry.state = entry.state.with(&change);
                    entry.fence = entry.fence.max(change.leader_epoch);
                    entry.updates += 1;
                }
            }
            Record::Tombstone => _ = self.entries.remove(key),
        }
    }

    fn append(&mut self, host: &mut dyn Host, key: &ShareKey, record: Record) -> Result<(), ErrorCode> {
        let offset = host.append(self.partition, vec![record.encode(key)], None).map_err(|cause| {
            tracing::info!(%key, %cause, "could not write to the share state topic");
            client_error(cause)
        })?;
        self.apply(key, record, offset);
        host.tell(CoordinatorEvent::ShareState(key.clone()));
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn state(&self, key: &ShareKey) -> Option<&ShareState> {
        self.entries.get(key).map(|entry| &entry.state)
    }

    pub(super) fn serve(&mut self, host: &mut dyn Host, key: &ShareKey, op: StateOp) -> StateResult {
        self.check(host, key, &op)?;
        let entry = self.entries.get(key);
        let is_read = matches!(op, StateOp::Read { .. });
        let record = match (op, entry) {
            (StateOp::Summary, _) | (StateOp::Delete | StateOp::Read { .. } | StateOp::Write(_), None) => {
                None
            }
            (StateOp::Delete, Some(_)) => Some(Record::Tombstone),
            (StateOp::Create { state_epoch, .. }, Some(it)) if state_epoch <= it.state.state_epoch => None,
            (
                StateOp::Create { state_epoch, start_offset }
                | StateOp::Initialize { state_epoch, start_offset },
                _,
            ) => {
                let finished_count = if start_offset.is_some() { 0 } else { -1 };
                let state = ShareState { state_epoch, start_offset, finished_count, ..NO_STATE };
                Some(snapshot(host, entry.map_or(0, |it| it.snapshot_epoch.wrapping_add(1)), state))
            }
            (StateOp::Read { leader_epoch }, Some(it)) => (leader_epoch > it.fence)
                .then(|| self.record_of(host, it, ShareState { leader_epoch, ..it.state.summary() })),
            // Only a read records a leader's epoch.
            (StateOp::Write(change), Some(it)) => {
                // A write that comes late takes nothing back.
                let progress =
                    |state: &ShareState| (state.start_offset.unwrap_or(Offset::NONE), state.finished_count);
                let (start, finished_count) = progress(&change).max(progress(&it.state));
                let start_offset = start_offset(start.0);
                let batches = merge(change.batches.iter(), start_offset);
                Some(self.record_of(
                    host,
                    it,
                    ShareState { start_offset, finished_count, batches, ..it.state },
                ))
            }
        };
        if let Some(record) = record {
            self.append(host, key, record)?;
        }
        Ok(self.state(key).map_or(NO_STATE, |state| if is_read { state.clone() } else { state.summary() }))
    }

    /// The checks are in Kafka's order.
    fn check(&self, host: &dyn Host, key: &ShareKey, op: &StateOp) -> Result<(), ErrorCode> {
        let (leader_epoch, state_epoch) = match op {
            StateOp::Read { leader_epoch } => (Some(*leader_epoch), None),
            StateOp::Write(change) => (Some(change.leader_epoch), Some(change.state_epoch)),
            StateOp::Initialize { state_epoch, .. } => (None, Some(*state_epoch)),
            StateOp::Create { .. } | StateOp::Delete | StateOp::Summary => (None, None),
        };
        let numbers = [Some(key.partition.index.0), leader_epoch.map(|it| it.0), state_epoch.map(|it| it.0)];
        let error = match self.entries.get(key) {
            _ if numbers.into_iter().flatten().any(i32::is_negative) => ErrorCode::INVALID_REQUEST,
            None if leader_epoch.is_some() => ErrorCode::INVALID_REQUEST,
            Some(it) if leader_epoch.is_some_and(|named| named < it.fence) => ErrorCode::FENCED_LEADER_EPOCH,
            Some(it) if state_epoch.is_some_and(|named| named < it.state.state_epoch) => {
                ErrorCode::FENCED_STATE_EPOCH
            }
            _ if host.image().partition(key.partition).is_none() => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            _ => return Ok(()),
        };
        Err(error)
    }

    fn record_of(&self, host: &dyn Host, entry: &Entry, change: ShareState) -> Record {
        if entry.updates < self.updates_per_snapshot {
            return Record::Update { epoch: entry.snapshot_epoch, change };
        }
        snapshot(host, entry.snapshot_epoch.wrapping_add(1), entry.state.with(&change))
    }

    /// Deletes the states of topics that no longer exist.
    pub(super) fn delete_orphans(&mut self, host: &mut dyn Host) -> Result<(), ErrorCode> {
        let orphans = self.entries.keys().filter(|key| host.image().topic(key.partition.topic).is_none());
        Vec::from_iter(orphans.cloned()).iter().try_for_each(|key| self.append(host, key, Record::Tombstone))
    }

    /// Writes again the snapshots that are at least this old, so that a quiet partition does not hold the log back.
    pub(super) fn renew_snapshots(&mut self, host: &mut dyn Host, age: Duration) -> Result<(), ErrorCode> {
        let now = host.now().wall;
        let cold = self.entries.iter().filter(|(_, entry)| entry.written_at + age <= now).map(|(key, it)| {
            let (epoch, state) = (it.snapshot_epoch.wrapping_add(1), it.state.clone());
            (key.clone(), Record::Snapshot { epoch, state, created_at: it.created_at, written_at: now })
        });
        Vec::from_iter(cold).into_iter().try_for_each(|(key, record)| self.append(host, &key, record))
    }

    /// Whether the log has records that are neither a state's last snapshot nor before all of those.
    pub(super) fn has_more_than_snapshots(&self) -> bool {
        self.end - self.first_needed() > self.entries.len() as i64
    }

    /// The offset before which no record is needed, once all that is in the log has committed.
    pub(super) fn first_needed(&self) -> Offset {
        self.entries.values().map(|entry| entry.snapshot_offset).min().unwrap_or(self.end)
    }
}

fn snapshot(host: &dyn Host, epoch: i32, state: ShareState) -> Record {
    let now = host.now().wall;
    Record::Snapshot { epoch, state, created_at: now, written_at: now }
}

impl ShareState {
    fn summary(&self) -> Self {
        Self { batches: Vec::new(), ..*self }
    }

    fn with(&self, change: &Self) -> Self {
        let start_offset = change.start_offset.or(self.start_offset);
        Self {
            state_epoch: self.state_epoch,
            leader_epoch: self.leader_epoch.max(change.leader_epoch),
            start_offset,
            finished_count: change.finished_count,
            batches: merge(self.batches.iter().chain(&change.batches), start_offset),
        }
    }
}
