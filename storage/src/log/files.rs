//! The part of a log that exists once it has been written to.
//!
//! A segment is *sealed* by syncing it, its indexes and the epoch cache, and then writing the producer snapshot at
//! the offset where it stops. Loading trusts a segment only if it finds that snapshot, which shows that the rest
//! was synced.

use std::sync::Arc;

use mootlog_base::{Now, Offset, ProducerId, TopicId, TopicName, TopicPartition, WallTime};

use crate::checkpoints::{Point, Points};
use crate::epochs::EpochCache;
use crate::folder::{EPOCHS, Folder, METADATA, SNAPSHOT};
use crate::producer::Producers;
use crate::segment::{LOOKUP, Segment};
use crate::{DiskError, LogDir, text};

#[derive(Debug)]
pub(super) struct Files {
    pub(super) folder: Folder,
    /// Oldest first. The last is the active one, and there always is one.
    pub(super) segments: Vec<Segment>,
    pub(super) points: Arc<Points>,
    pub(super) producers: Producers,
    /// The offsets of the snapshot files, in order.
    pub(super) snapshots: Vec<Offset>,
    /// The latest wall time seen, for operations that are not given the time.
    pub(super) clock: WallTime,
    pub(super) epochs_unwritten: bool,
    /// The error that interrupted a change to several files, which may now disagree with memory.
    pub(super) interrupted: Option<DiskError>,
}

impl Files {
    /// With no segment yet.
    pub(super) fn new(folder: Folder, points: Arc<Points>, now: Now) -> Self {
        Self {
            folder,
            segments: Vec::new(),
            points,
            producers: Producers::default(),
            snapshots: Vec::new(),
            clock: now.wall,
            epochs_unwritten: false,
            interrupted: None,
        }
    }

    pub(super) fn create(
        dir: &LogDir,
        partition: &TopicPartition,
        topic_id: TopicId,
        epochs: &EpochCache,
        now: Now,
    ) -> Result<Self, DiskError> {
        let folder = Folder::new(dir.disk(), partition);
        TopicName::check(&partition.topic).map_err(|_| DiskError::BadPath(folder.name.clone()))?;
        dir.remove_folder(partition, topic_id)?;
        dir.checkpoints().purge(&*folder.disk, partition)?;
        let first_segment = folder
            .disk
            .replace_file(&folder.path(METADATA), text::render_partition_metadata(topic_id))
            .and_then(|()| Segment::create(&folder, Offset::ZERO, now.wall))
            .inspect_err(|_| drop(folder.disk.remove(&folder.name)))?;
        let mut files = Self::new(folder, dir.checkpoints().register(partition, Default::default()), now);
        files.segments.push(first_segment);
        if !epochs.entries().is_empty() {
            files.note_epochs(epochs);
        }
        Ok(files)
    }

    pub(super) fn active(&self) -> &Segment {
        self.segments.last().expect("a log with files has a segment")
    }

    pub(super) fn active_mut(segments: &mut [Segment]) -> &mut Segment {
        segments.last_mut().expect("a log with files has a segment")
    }

    pub(super) fn start(&self) -> Offset {
        self.points.get(Point::LogStart)
    }

    pub(super) fn end(&self) -> Offset {
        self.active().end()
    }

    /// The index of the segment that `offset` falls in.
    pub(super) fn segment_of(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base() <= offset).saturating_sub(1)
    }

    /// The offset at which the next segment takes over. After compaction this one may end earlier.
    pub(super) fn upper_bound(&self, index: usize) -> Offset {
        self.segments.get(index + 1).map_or_else(|| self.end(), Segment::base)
    }

    pub(super) fn add_segment(&mut self, base: Offset) -> Result<(), DiskError> {
        self.segments.push(Segment::create(&self.folder, base, self.clock)?);
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<(), DiskError> {
        if self.points.get(Point::Recovery) < self.end() {
            self.folder.disk.sync(self.active().file())?;
            self.points.set(Point::Recovery, self.end());
        }
        Ok(())
    }

    /// Seals the active segment, which stops at `next`. It may still be appended to.
    pub(super) fn seal(&mut self, epochs: &EpochCache, next: Offset) -> Result<(), DiskError> {
        Self::active_mut(&mut self.segments).seal(&*self.folder.disk)?;
        self.points.set(Point::Recovery, self.end());
        self.write_epochs(epochs)?;
        self.write_snapshot(next)?;
        // Those of earlier clean stops are superseded.
        let base = self.active().base();
        self.remove_snapshots(|offset| offset > base && offset != next)
    }

    /// The producers must reflect the records below `offset`, and no others.
    pub(super) fn write_snapshot(&mut self, offset: Offset) -> Result<(), DiskError> {
        self.folder
            .disk
            .replace_file(&self.folder.numbered(offset, SNAPSHOT), self.producers.to_snapshot())?;
        if let Err(place) = self.snapshots.binary_search(&offset) {
            self.snapshots.insert(place, offset);
        }
        Ok(())
    }

    pub(super) fn note_epochs(&mut self, epochs: &EpochCache) {
        self.epochs_unwritten = true;
        // On failure this is tried again, and reported, when the segment is sealed.
        self.write_epochs(epochs).ok();
    }

    fn write_epochs(&mut self, epochs: &EpochCache) -> Result<(), DiskError> {
        if self.epochs_unwritten {
            self.folder.disk.replace_file(&self.folder.path(EPOCHS), epochs.render())?;
            self.epochs_unwritten = false;
        }
        Ok(())
    }

    pub(super) fn remove_snapshots(&mut self, is_obsolete: impl Fn(Offset) -> bool) -> Result<(), DiskError> {
        for index in (0..self.snapshots.len()).rev() {
            if is_obsolete(self.snapshots[index]) {
                self.folder.disk.remove(&self.folder.numbered(self.snapshots[index], SNAPSHOT))?;
                self.snapshots.remove(index);
            }
        }
        Ok(())
    }

    /// Runs a change that takes several steps on the disk, and notes if it is left half done.
    pub(super) fn change(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        // If the disk is failing already, return before the first step, so that the log needs no recovery.
        self.folder.disk.size(self.active().file())?;
        steps(self).inspect_err(|error| self.interrupted = Some(error.clone()))
    }

    /// Sets the producers to what they were at the end of the segments: the newest snapshot, and the batches since.
    pub(super) fn rebuild_producers(
        &mut self,
        end: Offset,
        expiry_cutoff: WallTime,
    ) -> Result<(), DiskError> {
        self.remove_snapshots(|offset| offset > end)?;
        let from = self.load_snapshot()?;
        self.producers.expire(|_| expiry_cutoff);
        for segment in self.segments.iter().filter(|segment| segment.end() > from) {
            match replay(&self.folder, segment, from, &mut self.producers) {
                Err(DiskError::Corrupt(reason)) => {
                    tracing::warn!("{}: producers are rebuilt without {reason}", self.folder.name);
                }
                other => other?,
            }
        }
        self.producers.note_high_watermark(self.points.get(Point::HighWatermark));
        Ok(())
    }

    /// Ends each transaction that an old snapshot shows as open, though compaction has since removed all of it.
    ///
    /// Its marker has gone too, so nothing else would ever let the last stable offset pass it.
    pub(super) fn end_compacted_transactions(&mut self) -> Result<(), DiskError> {
        let open = self.producers.describe().filter_map(|it| Some((it.id, it.transaction_start?)));
        for (id, first) in Vec::from_iter(open.filter(|(_, first)| *first >= self.start())) {
            match self.has_transactional_batch(id, first) {
                Ok(false) => self.producers.forget_transaction(id),
                Ok(true) | Err(DiskError::Corrupt(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn has_transactional_batch(&self, producer: ProducerId, from: Offset) -> Result<bool, DiskError> {
        for segment in self.segments.iter().filter(|segment| segment.end() > from) {
            let mut scan = segment.scan_near(&*self.folder.disk, from, LOOKUP)?;
            while let Some(header) = scan.next_header()? {
                let is_data = header.is_transactional() && !header.is_control();
                if is_data && header.producer_id() == producer && header.last_offset() >= from {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Returns the first offset that the producers do not reflect. As in Kafka, a snapshot that covers only
    /// deleted records is not used.
    fn load_snapshot(&mut self) -> Result<Offset, DiskError> {
        while let Some(&offset) = self.snapshots.last().filter(|offset| **offset > self.start()) {
            let path = self.folder.numbered(offset, SNAPSHOT);
            if let Some(producers) =
                self.folder.disk.read_file(&path)?.and_then(|file| Producers::from_snapshot(&file, offset))
            {
                self.producers = producers;
                return Ok(offset);
            }
            tracing::warn!("removing the damaged snapshot {path}");
            self.remove_snapshots(|other| other == offset)?;
        }
        self.producers = Producers::default();
        Ok(self.start())
    }
}

fn replay(
    folder: &Folder,
    segment: &Segment,
    from: Offset,
    producers: &mut Producers,
) -> Result<(), DiskError> {
    let mut scan = segment.scan_near(&*folder.disk, from, LOOKUP)?;
    while let Some(header) = scan.next_header()? {
        if header.last_offset() >= from {
            producers.apply(&header, if header.is_control() { scan.batch()?.marker() } else { None });
        }
    }
    Ok(())
}
