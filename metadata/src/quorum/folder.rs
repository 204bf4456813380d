//! A voter's files: its vote, at most one snapshot, and the one segment that starts where the snapshot ends.
//!
//! Each method returns only once its work would survive a power cut.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, NodeId, Offset};
use mootlog_storage::{Batch, Disk, DiskError, FileId};

use super::StartError;
use super::format::{self, SnapshotId, Vote};
use crate::MetadataSnapshot;
use crate::kraft::{FOLDER, LogFile};

const VOTE: &str = "__cluster_metadata-0/raft-state";

#[derive(Debug)]
pub(super) struct Folder {
    disk: Arc<dyn Disk>,
    segment: FileId,
}

/// What a folder held when it was opened.
#[derive(Debug)]
pub(super) struct Contents {
    pub(super) vote: Vote,
    pub(super) snapshot: Option<(SnapshotId, MetadataSnapshot)>,
    pub(super) batches: Vec<Batch>,
}

impl Folder {
    /// Reads the folder, or sets up a new one, and clears away what a crash left half done.
    pub(super) fn open(disk: Arc<dyn Disk>, voters: Vec<NodeId>) -> Result<(Self, Contents), StartError> {
        let vote = read_vote(&*disk, voters)?;
        let snapshot = read_newest_snapshot(&*disk)?;
        let base = snapshot.as_ref().map(|(id, _)| *id).unwrap_or_default();

        let path = segment_path(base.end_offset);
        let bytes = match disk.read_file(&path)? {
            Some(bytes) => bytes,
            None if vote.term == LeaderEpoch::ZERO => Bytes::new(),
            None => return Err(damaged(&path, "it is missing")),
        };
        let batches = format::split_segment(&bytes).map_err(|reason| damaged(&path, reason))?;

        let mut folder = Self { segment: disk.open(&path)?, disk };
        folder.truncate(batches.iter().map(|batch| batch.size()).sum())?;
        folder.remove_all_but(base)?;
        Ok((folder, Contents { vote, snapshot, batches }))
    }

    pub(super) fn write_vote(&mut self, vote: &Vote) -> Result<(), DiskError> {
        self.disk.replace_file(VOTE, vote.encode())
    }

    pub(super) fn append(&mut self, batches: impl IntoIterator<Item = Bytes>) -> Result<(), DiskError> {
        batches.into_iter().try_for_each(|batch| self.disk.append(self.segment, batch))?;
        self.disk.sync(self.segment)
    }

    pub(super) fn truncate(&mut self, size: usize) -> Result<(), DiskError> {
        self.disk.truncate(self.segment, size as u64)?;
        self.disk.sync(self.segment)
    }

    /// Replaces the log with `snapshot` and the batches that follow it.
    ///
    /// The snapshot's arrival is what makes the new segment count, so a crash leaves the old pair or the new.
    pub(super) fn restart_from(
        &mut self,
        id: SnapshotId,
        snapshot: Bytes,
        tail: Bytes,
    ) -> Result<(), DiskError> {
        let segment = segment_path(id.end_offset);
        self.disk.replace_file(&segment, tail)?;
        self.disk.replace_file(&snapshot_path(id), snapshot)?;
        self.segment = self.disk.open(&segment)?;
        self.remove_all_but(id)
    }

    pub(super) fn read_snapshot(&self, id: SnapshotId) -> Result<Bytes, DiskError> {
        self.disk.read_file(&snapshot_path(id))?.ok_or(DiskError::Missing)
    }

    fn remove_all_but(&self, id: SnapshotId) -> Result<(), DiskError> {
        let current = [segment_path(id.end_offset), snapshot_path(id)];
        let ours = |name: &String| LogFile::classify(name).is_some() || name.ends_with(".tmp");
        (self.disk.list(FOLDER)?.into_iter().filter(ours).map(|name| format!("{FOLDER}/{name}")))
            .filter(|path| !current.contains(path))
            .try_for_each(|path| self.disk.remove(&path))
    }
}

/// The vote is the first file of a new folder, so a log without one is not ours to touch.
fn read_vote(disk: &dyn Disk, voters: Vec<NodeId>) -> Result<Vote, StartError> {
    let Some(bytes) = disk.read_file(VOTE)? else {
        if disk.list(FOLDER)?.iter().any(|name| !name.ends_with(".tmp")) {
            return Err(damaged(VOTE, "it is missing, though the folder holds other files"));
        }
        let vote = Vote { voters, term: LeaderEpoch::ZERO, voted_for: NodeId::NONE };
        disk.replace_file(VOTE, vote.encode())?;
        return Ok(vote);
    };
    let vote = Vote::decode(&bytes).ok_or_else(|| damaged(VOTE, "it is damaged, or of a later version"))?;
    if vote.voters != voters {
        return Err(StartError::OtherVoters { stored: vote.voters, configured: voters });
    }
    Ok(vote)
}

fn read_newest_snapshot(disk: &dyn Disk) -> Result<Option<(SnapshotId, MetadataSnapshot)>, StartError> {
    let snapshots = disk.list(FOLDER)?.into_iter().filter_map(|name| match LogFile::classify(&name)? {
        LogFile::Snapshot { end_offset } => Some((end_offset, name)),
        LogFile::Segment { .. } => None,
    });
    let Some((end_offset, name)) = snapshots.max() else { return Ok(None) };
    let path = format!("{FOLDER}/{name}");
    let bytes = disk.read_file(&path)?.unwrap_or_default();
    format::decode_snapshot(&bytes, end_offset).map(Some).map_err(|reason| damaged(&path, reason))
}

pub(super) fn segment_path(base_offset: Offset) -> String {
    format!("{FOLDER}/{:020}.log", base_offset.0)
}

pub(super) fn snapshot_path(id: SnapshotId) -> String {
    format!("{FOLDER}/{:020}-{:010}.checkpoint", id.end_offset.0, id.term.0)
}

pub(super) fn damaged(path: &str, reason: impl ToString) -> StartError {
    StartError::Damaged { path: path.into(), reason: reason.to_string() }
}
