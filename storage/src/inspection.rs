//! Looking for lost records in a broker's files, before recovery changes any of them.
//!
//! Recovery cuts a log at its first bad batch and trusts a sealed segment. That is right for what a crash leaves,
//! but after any other damage it would drop sound records or hide a hole. The files say enough about each other to
//! tell the two apart: a checkpoint names each log's end, and an index outlives its segment only if that was lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mootlog_base::{BrokerEpoch, LeaderEpoch, Offset, Probes, ProducerId, TopicId, TopicPartition, WallTime};

use crate::checkpoints::{Offsets, Point};
use crate::epochs::EpochCache;
use crate::folder::{EPOCHS, Folder, LOG, OFFSET_INDEX, SNAPSHOT, SWAP, TIME_INDEX, numbered};
use crate::segment::{BULK, Scan, Segment};
use crate::{Disk, DiskError, LogDir, Marker, contains_sound_batch};

/// How far past a bad batch a sound one is looked for.
const SEARCH_BYTES: usize = 128 << 20;

/// What a stopped broker's disk holds. Only the methods that say so write to it.
#[derive(Debug)]
pub struct Inspection {
    dir: LogDir,
    checkpoints: BTreeMap<TopicPartition, Offsets>,
    /// The epoch in which the broker stopped, if it stopped cleanly.
    pub clean_shutdown: Option<BrokerEpoch>,
    /// Each partition that has a folder, with the topic id in it if that can be read.
    pub logs: BTreeMap<TopicPartition, Option<TopicId>>,
}

/// A log that lacks nothing but, perhaps, the tail that a crash tore, or an end that another replica may have.
#[derive(Clone, Debug, Default)]
pub struct SoundLog {
    /// The offset after its last sound batch.
    pub end: Offset,
    /// The leader epoch of that batch.
    pub last_epoch: Option<LeaderEpoch>,
    /// Whether a part of one more batch follows it.
    pub is_torn: bool,
    /// After a crash, the file that is missing or short at its end, and what shows that.
    pub lost_end: Option<String>,
    /// Indexes that recovery would trust, though they do not match their segments.
    pub stale_indexes: Vec<String>,
}

impl Inspection {
    /// Reads the checkpoints, and lists the logs.
    pub fn new(disk: Arc<dyn Disk>) -> Result<Self, DiskError> {
        let dir = LogDir::new(disk, Probes::default());
        Ok(Self {
            checkpoints: dir.checkpoints().load(&**dir.disk())?,
            clean_shutdown: dir.clean_shutdown_epoch()?,
            logs: dir.stored_logs()?.into_iter().collect(),
            dir,
        })
    }

    /// How far the checkpoints say that a log of this name has reached.
    pub fn checkpointed_end(&self, partition: &TopicPartition) -> Offset {
        self.point(partition, Point::Recovery).max(self.point(partition, Point::HighWatermark))
    }

    /// How far they say that it has been synced.
    pub fn synced_to(&self, partition: &TopicPartition) -> Offset {
        self.point(partition, Point::Recovery)
    }

    /// How far they say that it has been compacted.
    pub fn compacted_to(&self, partition: &TopicPartition) -> Offset {
        self.point(partition, Point::Cleaner)
    }

    /// Reads every batch of a log. Compaction may have removed offsets below `gaps_below`.
    ///
    /// Lost records are a [`DiskError::Corrupt`] that names the file.
    pub fn check(&self, partition: &TopicPartition, gaps_below: Offset) -> Result<SoundLog, DiskError> {
        let folder = Folder::new(self.dir.disk(), partition);
        let (names, start) = (folder.disk.list(&folder.name)?, self.point(partition, Point::LogStart));
        if let Some(base) = numbered(&names, SWAP).first() {
            // A crash interrupted compaction, so segments are rightly missing until recovery has finished it.
            return Ok(SoundLog { end: base.next(), ..SoundLog::default() });
        }
        let mut bases = numbered(&names, LOG);
        bases.drain(..bases.partition_point(|base| *base <= start).saturating_sub(1));
        let first = bases.first().copied().unwrap_or(start);
        let indexed = [OFFSET_INDEX, TIME_INDEX].into_iter().flat_map(|kind| numbered(&names, kind));
        let needed = indexed.filter(|base| first > start || *base >= first);
        let missing = needed.filter(|base| bases.binary_search(base).is_err()).min();
        if let Some(base) = missing.filter(|base| self.clean_shutdown.is_some() || Some(base) < bases.last())
        {
            return Err(lost(folder.numbered(base, LOG), "is missing"));
        }

        let log = SoundLog { end: first, ..SoundLog::default() };
        let mut walk = Walk { folder: &folder, gaps_below, log, first_batch: None, open: BTreeSet::new() };
        for (index, base) in bases.iter().enumerate() {
            walk.segment(*base, bases.get(index + 1).copied())?;
        }
        self.check_start(&folder, start, first, walk.first_batch)?;
        let (end, expected) = (walk.log.end, self.checkpointed_end(partition));
        if end < expected {
            let segment = folder.numbered(bases.last().copied().unwrap_or(start), LOG);
            self.lost_unless_crashed(segment, format!("ends the log at offset {end}, not {expected}"))?;
        }
        // A snapshot follows the sync of all before it, and goes before a truncation. One at the very end proves
        // nothing, since a clean stop leaves it there.
        let snapshot = numbered(&names, SNAPSHOT).pop().filter(|offset| *offset > end && !walk.log.is_torn);
        let missing = missing.map(|base| format!("{} is missing", folder.numbered(base, LOG)));
        let short = snapshot.map(|offset| {
            format!("{} lies beyond the log's end at offset {end}", folder.numbered(offset, SNAPSHOT))
        });
        Ok(SoundLog { lost_end: missing.or(short), ..walk.log })
    }

    /// Removes the [stale indexes](SoundLog::stale_indexes) of its logs, so that recovery rebuilds them.
    pub fn remove_indexes(&self, paths: &[String]) -> Result<(), DiskError> {
        paths.iter().try_for_each(|path| self.dir.disk().remove(path))
    }

    /// Copies each of `logs`, with its checkpoints, from another broker in place of what is here.
    pub fn copy_logs<'a>(
        &self,
        logs: impl IntoIterator<Item = (&'a TopicPartition, &'a Self)>,
    ) -> Result<(), DiskError> {
        const UNFINISHED: &str = "copy.tmp";
        let (disk, mut checkpoints) = (self.dir.disk(), self.checkpoints.clone());
        for (partition, source) in logs {
            let from = Folder::new(source.dir.disk(), partition);
            disk.remove(UNFINISHED)?;
            for name in from.disk.list(&from.name)? {
                let Some(original) = from.disk.find(&from.path(&name))? else { continue };
                let copy = disk.open(&format!("{UNFINISHED}/{name}"))?;
                for position in (0..from.disk.size(original)?).step_by(BULK) {
                    disk.append(copy, from.disk.read(original, position, BULK)?.to_bytes())?;
                }
                disk.sync(copy)?;
            }
            disk.rename(UNFINISHED, &from.name)?;
            checkpoints
                .insert(partition.clone(), source.checkpoints.get(partition).copied().unwrap_or_default());
        }
        self.dir.checkpoints().replace(&**disk, checkpoints)
    }

    fn point(&self, partition: &TopicPartition, point: Point) -> Offset {
        self.checkpoints.get(partition).map_or(Offset::ZERO, |offsets| offsets[point as usize])
    }

    /// The epoch file's first entry follows the log's start, so it is a second witness to the checkpoint.
    fn check_start(
        &self,
        folder: &Folder,
        checkpointed: Offset,
        first_segment: Offset,
        first_batch: Option<Offset>,
    ) -> Result<(), DiskError> {
        let epochs =
            folder.disk.read_file(&folder.path(EPOCHS))?.and_then(|file| EpochCache::parse(&file).ok());
        let by_epochs = epochs.and_then(|epochs| Some(epochs.entries().first()?.start_offset));
        let start = by_epochs.map_or(checkpointed, |offset| offset.max(checkpointed));
        if start < first_segment {
            let reason = format!("begins the log, which should begin at offset {start}");
            self.lost_unless_crashed(folder.numbered(first_segment, LOG), reason)
        } else if self.clean_shutdown.is_some() && first_batch.is_some_and(|it| it.max(checkpointed) < start)
        {
            let reason = format!("no longer says that {} begins at offset {start}", folder.name);
            Err(lost(Point::LogStart.file().into(), reason))
        } else {
            Ok(())
        }
    }

    /// After a crash the checkpoints may be older than a truncation or a pass of retention, so they prove nothing.
    fn lost_unless_crashed(&self, path: String, reason: String) -> Result<(), DiskError> {
        if self.clean_shutdown.is_some() {
            return Err(lost(path, reason));
        }
        tracing::warn!("after a crash, {path} {reason}");
        Ok(())
    }
}

fn lost(path: String, reason: impl std::fmt::Display) -> DiskError {
    DiskError::Corrupt(format!("{path} {reason}"))
}

/// One pass through the batches of a log.
struct Walk<'a> {
    folder: &'a Folder,
    gaps_below: Offset,
    log: SoundLog,
    first_batch: Option<Offset>,
    /// The producers with records in a transaction that no marker has ended yet.
    open: BTreeSet<ProducerId>,
}

/// What a segment's indexes must agree with.
struct Indexed {
    max_timestamp: WallTime,
    abort_markers: BTreeSet<Offset>,
}

impl Walk<'_> {
    /// Checks the segment at `base`, which the one at `next` follows.
    fn segment(&mut self, base: Offset, next: Option<Offset>) -> Result<(), DiskError> {
        let (disk, path) = (&*self.folder.disk, self.folder.numbered(base, LOG));
        let segment = Segment::unindexed(self.folder, base, "")?;
        let mut scan = Scan::new(disk, &segment, 0, BULK);
        let mut indexed = Indexed { max_timestamp: WallTime::NONE, abort_markers: BTreeSet::new() };
        self.log.end = base;
        match self.batches(&segment, &mut scan, next.unwrap_or(Offset::MAX), &mut indexed) {
            Err(DiskError::Corrupt(reason)) => {
                let rest = disk.read(segment.file(), scan.position(), SEARCH_BYTES)?.to_bytes();
                if next.is_some() || contains_sound_batch(&rest) {
                    return Err(lost(path, format!("is damaged before the end of the log ({reason})")));
                }
                self.log.is_torn = true;
            }
            other => other?,
        }
        let end = self.log.end;
        if let Some(next) = next.filter(|next| end < *next) {
            let was_indexed =
                Segment::last_indexed_offset(self.folder, base)?.is_some_and(|it| (end..next).contains(&it));
            if was_indexed || next > self.gaps_below {
                return Err(lost(
                    path,
                    format!("ends at offset {end}, but the next segment begins at {next}"),
                ));
            }
        }
        match self.has_true_indexes(base, indexed) {
            Ok(false) => self.log.stale_indexes.push(self.folder.numbered(base, OFFSET_INDEX)),
            // Recovery rebuilds an index that cannot be loaded.
            Ok(true) | Err(DiskError::Corrupt(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn batches(
        &mut self,
        segment: &Segment,
        scan: &mut Scan<'_>,
        next: Offset,
        indexed: &mut Indexed,
    ) -> Result<(), DiskError> {
        while let Some(header) = scan.next_header()? {
            let (marker, first, last) = (scan.batch()?.marker(), header.base_offset(), header.last_offset());
            if first < self.log.end || last >= next || !segment.reaches(last) {
                return Err(scan.damage("the offsets are out of order"));
            }
            if first > self.log.end.max(self.gaps_below) {
                return Err(scan.damage(&format!("the offsets jump from {} to {first}", self.log.end)));
            }
            (self.log.end, self.log.last_epoch) = (header.next_offset(), header.leader_epoch().known());
            self.first_batch.get_or_insert(first);
            indexed.max_timestamp = indexed.max_timestamp.max(header.max_timestamp());
            if !header.is_control() && header.is_transactional() {
                self.open.insert(header.producer_id());
            } else if let Some((marker, _)) = marker
                && self.open.remove(&header.producer_id())
                && marker == Marker::Abort
            {
                indexed.abort_markers.insert(last);
            }
        }
        Ok(())
    }

    fn has_true_indexes(&self, base: Offset, mut indexed: Indexed) -> Result<bool, DiskError> {
        let sealed = Segment::load(self.folder, base, WallTime::NONE)?;
        for aborted in sealed.aborts_from(&*self.folder.disk, base)? {
            indexed.abort_markers.remove(&aborted?.last_offset);
        }
        Ok((sealed.end(), sealed.max_timestamp()) == (self.log.end, indexed.max_timestamp)
            && indexed.abort_markers.is_empty())
    }
}
