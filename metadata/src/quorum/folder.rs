//! A voter's files: its vote, at most one snapshot, and the one segment that starts where the snapshot ends.
//!
//! Each method returns only once its work would survive a power cut.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, NodeId, Offset};
use mootlog_storage::{Disk, DiskError, FileId};

use super::StartError;
use super::format::{self, LogEntry, SnapshotId, Vote};
use crate::kraft::{FOLDER, LogFile};
use crate::{Loader, MetadataSnapshot};

const VOTE: &str = "__cluster_metadata-0/raft-state";

#[derive(Debug)]
pub(super) struct Folder {
    disk: Arc<dyn Disk>,
    segment: FileId,
}

/// What a folder holds.
#[derive(Debug)]
pub(super) struct Contents {
    /// Whether it has yet to be set up.
    pub(super) is_new: bool,
    pub(super) vote: Vote,
    /// Its snapshot; all zeros if there is none.
    pub(super) base: SnapshotId,
    /// Holds the snapshot's image.
    pub(super) loader: Loader,
    pub(super) entries: Vec<LogEntry>,
    /// Whether a part of one more batch follows the entries.
    pub(super) is_torn: bool,
}

impl Contents {
    /// Reads and checks the folder, and changes nothing.
    pub(super) fn read(disk: &dyn Disk, voters: &[NodeId]) -> Result<Self, StartError> {
        let mut voters = voters.to_vec();
        voters.sort();
        let stored_vote = read_vote(disk, &voters)?;
        let is_new = stored_vote.is_none();
        let vote = stored_vote.unwrap_or(Vote { voters, term: LeaderEpoch::ZERO, voted_for: NodeId::NONE });
        let (mut base, mut loader) = (SnapshotId::default(), Loader::new());
        if let Some((id, snapshot)) = read_newest_snapshot(disk)? {
            loader.load_snapshot(&snapshot).map_err(|error| damaged(&snapshot_path(id), error))?;
            base = id;
        }

        let path = segment_path(base.end_offset);
        let bytes = match disk.read_file(&path)? {
            Some(bytes) => bytes,
            None if vote.term == LeaderEpoch::ZERO => Bytes::new(),
            None => return Err(damaged(&path, "it is missing, and so is a snapshot that replaces it")),
        };
        let (mut entries, mut offset, mut term) = (Vec::new(), base.end_offset, base.term);
        for stored in format::split_segment(&bytes).map_err(|reason| damaged(&path, reason))? {
            // The checksum does not cover these two fields.
            if stored.base_offset() != offset || !(term..=vote.term).contains(&stored.leader_epoch()) {
                let reason = format!("the batch due at offset {offset} has an impossible offset or epoch");
                return Err(damaged(&path, reason));
            }
            let entry = LogEntry::decode(&stored).map_err(|reason| damaged(&path, reason))?;
            (offset, term) = (entry.offsets.end, entry.term);
            entries.push(entry);
        }
        let contents = Self { is_new, vote, base, loader, entries, is_torn: false };
        Ok(Self { is_torn: contents.size() < bytes.len(), ..contents })
    }

    /// The bytes of the entries.
    pub(super) fn size(&self) -> usize {
        self.entries.iter().map(|entry| entry.bytes.len()).sum()
    }
}

impl Folder {
    /// Sets up a new folder, or clears away what a crash left half done in one that holds `contents`.
    pub(super) fn open(disk: Arc<dyn Disk>, contents: &Contents) -> Result<Self, DiskError> {
        if contents.is_new {
            disk.replace_file(VOTE, contents.vote.encode())?;
        }
        let path = segment_path(contents.base.end_offset);
        if contents.is_torn {
            tracing::warn!("{path}: dropping the last batch, which a crash tore");
        }
        let mut folder = Self { segment: disk.open(&path)?, disk };
        folder.truncate(contents.size())?;
        folder.remove_all_but(contents.base)?;
        Ok(folder)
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
    /// Loading picks the segment by the newest snapshot, which is written second. So a crash leaves the old pair of
    /// files in force, or the new.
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

/// `None` for a new folder. The vote is the first file to be written, so a log without one is damaged.
fn read_vote(disk: &dyn Disk, voters: &[NodeId]) -> Result<Option<Vote>, StartError> {
    let Some(bytes) = disk.read_file(VOTE)? else {
        if disk.list(FOLDER)?.iter().any(|name| !name.ends_with(".tmp")) {
            return Err(damaged(VOTE, "it is missing, though the folder holds other files"));
        }
        return Ok(None);
    };
    let vote = Vote::decode(&bytes).ok_or_else(|| damaged(VOTE, "it is damaged, or of a later version"))?;
    if vote.voters != voters {
        return Err(StartError::OtherVoters { stored: vote.voters, configured: voters.to_vec() });
    }
    Ok(Some(vote))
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

fn snapshot_path(id: SnapshotId) -> String {
    format!("{FOLDER}/{:020}-{:010}.checkpoint", id.end_offset.0, id.term.0)
}

pub(super) fn damaged(path: &str, reason: impl ToString) -> StartError {
    StartError::Damaged { path: path.into(), reason: reason.to_string() }
}
