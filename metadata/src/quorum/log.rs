//! One voter's copy of the metadata log, by Raft index and by offset. One entry is one batch.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, NodeId, Offset};
use mootlog_storage::{Disk, DiskError};
use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};

use super::StartError;
use super::folder::{Contents, Folder};
use super::format::{self, LogEntry, SnapshotId, Vote};
use crate::{Loader, MetadataBatch, MetadataImage, MetadataSnapshot};

/// The log since the last snapshot, in memory as on disk.
#[derive(Debug)]
pub(super) struct Log {
    folder: Folder,
    vote: Vote,
    base: SnapshotId,
    entries: Vec<LogEntry>,
    size: usize,
    shrunk_before: u64,
}

impl Log {
    /// Opens the log, and returns it with a loader that holds its snapshot.
    pub(super) fn open(disk: Arc<dyn Disk>, voters: &[NodeId]) -> Result<(Self, Loader), StartError> {
        let contents = Contents::read(&*disk, voters)?;
        let folder = Folder::open(disk, &contents)?;
        let size = contents.size();
        let Contents { vote, base, loader, entries, .. } = contents;
        let log = Self { folder, vote, base, entries, size, shrunk_before: 0 };
        Ok((log, loader))
    }

    /// The snapshot that the log follows; all zeros if there is none.
    pub(super) fn base(&self) -> SnapshotId {
        self.base
    }

    pub(super) fn last_index(&self) -> u64 {
        self.base.index + self.entries.len() as u64
    }

    pub(super) fn end_offset(&self) -> Offset {
        self.entries.last().map_or(self.base.end_offset, |entry| entry.offsets.end)
    }

    /// The bytes since the snapshot.
    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn entry(&self, index: u64) -> Option<&LogEntry> {
        self.entries.get(index.checked_sub(self.base.index + 1)? as usize)
    }

    /// The offset after the entry at `index`, if that is known.
    pub(super) fn offset_after(&self, index: u64) -> Option<Offset> {
        let at_base = (index == self.base.index).then_some(self.base.end_offset);
        at_base.or_else(|| Some(self.entry(index)?.offsets.end))
    }

    /// The batches from the one that holds `start` to the last that begins before `end`.
    pub(super) fn batches(&self, start: Offset, end: Offset) -> impl Iterator<Item = Arc<MetadataBatch>> {
        let first = self.entries.partition_point(|entry| entry.offsets.end <= start);
        self.entries[first..].iter().take_while(move |entry| entry.offsets.start < end).map(LogEntry::batch)
    }

    /// Has the entries before `index` keep only their bytes. Only a broker that has fallen behind still needs them.
    pub(super) fn shrink_before(&mut self, index: u64) {
        let position = |index: u64| index.saturating_sub(self.base.index + 1) as usize;
        let entries = self.entries.iter_mut().take(position(index)).skip(position(self.shrunk_before));
        entries.for_each(LogEntry::shrink);
        self.shrunk_before = index;
    }

    /// The commit index is not kept: a restarted voter learns it again from the leader.
    pub(super) fn remember(&mut self, state: &HardState) -> Result<(), DiskError> {
        let (term, voted_for) = (epoch(state.term), node_id(state.vote));
        if (term, voted_for) == (self.vote.term, self.vote.voted_for) {
            return Ok(());
        }
        (self.vote.term, self.vote.voted_for) = (term, voted_for);
        self.folder.write_vote(&self.vote)
    }

    /// Drops the entries from `index` on.
    pub(super) fn truncate(&mut self, index: u64) -> Result<(), DiskError> {
        let dropped = self.entries.drain((index - self.base.index - 1) as usize..);
        self.size -= dropped.map(|entry| entry.bytes.len()).sum::<usize>();
        self.folder.truncate(self.size)
    }

    pub(super) fn append(&mut self, entries: Vec<LogEntry>) -> Result<(), DiskError> {
        self.folder.append(entries.iter().map(|entry| entry.bytes.clone()))?;
        entries.into_iter().for_each(|entry| self.push(entry));
        Ok(())
    }

    /// Replaces the entries up to `index` with a snapshot of the image that they led to.
    pub(super) fn compact(&mut self, index: u64, image: &MetadataImage) -> Result<(), DiskError> {
        let last = self.entry(index).expect("a snapshot ends inside the log");
        assert_eq!(last.offsets.end, image.end_offset(), "a snapshot ends with a batch");
        let id = SnapshotId { end_offset: image.end_offset(), term: last.term, index };
        let snapshot = format::encode_snapshot(id, &image.snapshot().records, last.timestamp);
        let tail = self.entries.split_off((index - self.base.index) as usize);
        self.restart_from(id, snapshot, tail)
    }

    /// Replaces the whole log with the leader's snapshot, and returns its records.
    pub(super) fn install(&mut self, sent: &Snapshot) -> Result<MetadataSnapshot, DiskError> {
        let (end_offset, file) =
            sent.data.split_first_chunk().expect("a voter's snapshot starts with its offset");
        let (end_offset, file) = (Offset(i64::from_be_bytes(*end_offset)), sent.data.slice_ref(file));
        let (id, snapshot) = format::decode_snapshot(&file, end_offset).map_err(DiskError::Corrupt)?;
        self.restart_from(id, file, Vec::new())?;
        Ok(snapshot)
    }

    fn push(&mut self, entry: LogEntry) {
        assert_eq!(entry.offsets.start, self.end_offset(), "the metadata log has no gaps");
        self.size += entry.bytes.len();
        self.entries.push(entry);
    }

    fn restart_from(
        &mut self,
        id: SnapshotId,
        snapshot: Bytes,
        tail: Vec<LogEntry>,
    ) -> Result<(), DiskError> {
        let bytes = tail.iter().map(|entry| &entry.bytes[..]).collect::<Vec<_>>().concat();
        (self.base, self.size, self.entries) = (id, bytes.len(), tail);
        self.folder.restart_from(id, snapshot, bytes.into())
    }

    fn conf_state(&self) -> ConfState {
        ConfState::from((self.vote.voters.iter().map(|id| raft_id(*id)), []))
    }
}

impl raft::Storage for Log {
    fn initial_state(&self) -> raft::Result<RaftState> {
        let (term, vote) = (raft_term(self.vote.term), raft_id(self.vote.voted_for));
        Ok(RaftState::new(
            HardState { term, vote, commit: self.base.index, ..Default::default() },
            self.conf_state(),
        ))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        let (max_size, mut size, mut entries) = (max_size.into().unwrap_or(u64::MAX), 0, Vec::new());
        for index in low..high {
            let LogEntry { term, bytes, .. } = self.entry(index).ok_or(StorageError::Compacted)?;
            size += bytes.len() as u64;
            if size > max_size && index > low {
                break;
            }
            entries.push(Entry { index, term: raft_term(*term), data: bytes.clone(), ..Default::default() });
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match self.entry(index) {
            Some(entry) => Ok(raft_term(entry.term)),
            None if index == self.base.index => Ok(raft_term(self.base.term)),
            None if index < self.base.index => Err(StorageError::Compacted.into()),
            None => Err(StorageError::Unavailable.into()),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.base.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last_index())
    }

    fn snapshot(&self, _request_index: u64, _to: u64) -> raft::Result<Snapshot> {
        let file = self.folder.read_snapshot(self.base).map_err(|error| StorageError::Other(error.into()))?;
        // Only the name of a snapshot's file says where it ends.
        let data = [&self.base.end_offset.0.to_be_bytes()[..], &file].concat().into();
        let mut snapshot = Snapshot { data, ..Default::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.base.index, raft_term(self.base.term));
        metadata.set_conf_state(self.conf_state());
        Ok(snapshot)
    }
}

/// Raft says "nobody" with 0 where Kafka says it with -1.
pub(super) fn raft_id(id: NodeId) -> u64 {
    id.known().map_or(raft::INVALID_ID, |id| id.0 as u64 + 1)
}

pub(super) fn node_id(raft_id: u64) -> NodeId {
    NodeId((raft_id as i64 - 1) as i32)
}

fn raft_term(epoch: LeaderEpoch) -> u64 {
    epoch.0 as u64
}

pub(super) fn epoch(raft_term: u64) -> LeaderEpoch {
    LeaderEpoch(raft_term.try_into().expect("a term fits a batch's epoch"))
}
