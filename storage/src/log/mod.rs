//! One replica's log.

mod age;
mod append;
mod compact;
mod files;
mod load;
mod read;
mod recover;
mod retention;
mod truncate;

use std::sync::Arc;

use mootlog_base::{
    ApiError, LeaderEpoch, Mark, Now, Offset, ProducerEpoch, ProducerId, TopicId, TopicPartition,
};

use age::Ages;
pub use append::{Appended, Replicated};
use files::Files;
pub use load::{Loaded, Stray};
pub use read::TimestampedOffset;

use crate::checkpoints::Point;
use crate::epochs::EpochCache;
use crate::producer::{Admission, Verifications};
use crate::{DiskError, EpochEntry, LogConfig, LogDir, ProducerState, VerificationGuard};

/// A partition's records on one broker, with its epoch cache, producer state and high watermark.
///
/// Until its first record a log owns no file and no heap. Dropping one is a crash; [`Log::close`] is a clean stop.
///
/// A disk error never passes for success. If one interrupts a change to several files, the log refuses reads
/// until the next attempt to change it, which recovers it as after a crash and fails once more, as offsets may
/// have moved.
#[derive(Debug)]
pub struct Log {
    dir: LogDir,
    partition: TopicPartition,
    topic_id: TopicId,
    config: Arc<LogConfig>,
    epochs: EpochCache,
    verifications: Option<Box<Verifications>>,
    files: Option<Box<Files>>,
}

impl Log {
    /// An empty log. Its first write replaces whatever is left on the disk under its name.
    pub fn new(dir: LogDir, partition: TopicPartition, topic_id: TopicId, config: Arc<LogConfig>) -> Self {
        Self {
            dir,
            partition,
            topic_id,
            config,
            epochs: EpochCache::default(),
            verifications: None,
            files: None,
        }
    }

    /// The directory that holds it.
    pub fn dir(&self) -> &LogDir {
        &self.dir
    }

    /// Its partition.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// Its topic.
    pub fn topic_id(&self) -> TopicId {
        self.topic_id
    }

    /// Its settings.
    pub fn config(&self) -> &Arc<LogConfig> {
        &self.config
    }

    /// Changes its settings from now on.
    pub fn set_config(&mut self, config: Arc<LogConfig>) {
        self.config = config;
    }

    /// Whether it has a folder on the disk.
    pub fn has_files(&self) -> bool {
        self.files.is_some()
    }

    /// The first offset that may be read.
    pub fn start_offset(&self) -> Offset {
        self.point(Point::LogStart)
    }

    /// The offset that the next record will get.
    pub fn end_offset(&self) -> Offset {
        self.files.as_ref().map_or(Offset::ZERO, |files| files.end())
    }

    /// The offset below which records are committed.
    pub fn high_watermark(&self) -> Offset {
        self.point(Point::HighWatermark)
    }

    /// The offset below which records survive a power cut.
    pub fn recovery_point(&self) -> Offset {
        self.point(Point::Recovery)
    }

    /// Moves the high watermark up or down, within the log's start and end, and returns where it is.
    pub fn set_high_watermark(&mut self, offset: Offset) -> Offset {
        let offset = offset.min(self.end_offset()).max(self.start_offset());
        if let Some(files) = &mut self.files {
            files.points.set(Point::HighWatermark, offset);
            files.producers.note_high_watermark(offset);
        }
        offset
    }

    /// The offset below which every transaction has a committed marker.
    pub fn last_stable_offset(&self) -> Offset {
        let unstable = self.files.as_ref().and_then(|files| {
            let (first, start) = (files.producers.first_unstable_offset()?, files.start());
            // If the transaction's first records have been deleted, Kafka gives the first batch that is left.
            let first_batch =
                || files.start_of_first_batch().ok().filter(|_| !self.config().stable_offset_is_log_start);
            Some(if first < start { first_batch().unwrap_or(start) } else { first })
        });
        unstable.unwrap_or(Offset::MAX).min(self.high_watermark())
    }

    /// The size of all segments.
    pub fn size_bytes(&self) -> u64 {
        self.segments().iter().map(|segment| segment.size()).sum()
    }

    /// How many segments it has.
    pub fn segment_count(&self) -> usize {
        self.segments().len()
    }

    /// Notes that `epoch` begins at `offset`, and says whether that changed the cache.
    ///
    /// The file is written at once if the disk allows, and else before the segment is sealed. Nothing is lost
    /// by that, as recovery rebuilds the entries of an unsealed segment.
    ///
    /// # Panics
    /// If either is negative.
    pub fn assign_epoch(&mut self, epoch: LeaderEpoch, offset: Offset) -> bool {
        assert!(epoch.0 >= 0 && offset.0 >= 0, "{}: epoch {epoch} cannot begin at {offset}", self.partition);
        self.edit_epochs(|epochs| epochs.assign(epoch, offset))
    }

    /// The newest epoch in the cache.
    pub fn latest_epoch(&self) -> Option<LeaderEpoch> {
        self.epochs.latest()
    }

    /// The greatest cached epoch up to `epoch` (or `epoch` itself if all are later), and where it ends.
    pub fn end_offset_for_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_offset_for(epoch, self.end_offset())
    }

    /// The cached epoch that covers `offset`.
    pub fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.epochs.epoch_at(offset)
    }

    /// The epoch cache, oldest first.
    pub fn epoch_entries(&self) -> &[EpochEntry] {
        self.epochs.entries()
    }

    /// The producers that the log remembers, by id.
    pub fn producers(&self) -> Vec<ProducerState> {
        self.files.iter().flat_map(|files| files.producers.describe()).collect()
    }

    /// How many producers the log remembers.
    pub fn producer_count(&self) -> usize {
        self.files.as_ref().map_or(0, |files| files.producers.len())
    }

    /// Whether the log remembers this producer.
    pub fn knows_producer(&self, producer: ProducerId) -> bool {
        self.files.as_ref().is_some_and(|files| files.producers.get(producer).is_some())
    }

    /// Whether the producer has written to a transaction in this epoch that no marker has ended.
    pub fn has_open_transaction(&self, producer: ProducerId, epoch: ProducerEpoch) -> bool {
        self.admission(producer).producer.is_some_and(|producer| producer.has_open_transaction(epoch))
    }

    /// To be called before asking the coordinator about a transactional write; the guard goes into its append.
    ///
    /// `None` means that the transaction is open here already, so nobody need be asked. `transaction_v2` holds
    /// a producer with no remembered batch to sequence 0. A fenced epoch is refused at once.
    pub fn begin_verification(
        &mut self,
        producer: ProducerId,
        epoch: ProducerEpoch,
        base_sequence: i32,
        transaction_v2: bool,
        now: Now,
    ) -> Result<Option<VerificationGuard>, ApiError> {
        self.admission(producer).check_epoch(producer, epoch)?;
        if self.has_open_transaction(producer, epoch) {
            return Ok(None);
        }
        let (verifications, fresh) = (self.verifications.get_or_insert_default(), self.dir.new_guard());
        let began = now.wall + self.dir.added_time().total();
        Ok(Some(verifications.begin((producer, epoch, base_sequence), transaction_v2, fresh, began)))
    }

    /// Forgets the producers that have been idle too long, and counts them.
    pub fn expire_producers(&mut self, now: Now) -> usize {
        let cutoff = now.wall - self.config.producer_id_expiration;
        let added = self.dir.added_time().total();
        self.edit_verifications(|verifications| verifications.expire(cutoff + added));
        let ages = Ages { added: self.dir.added_time(), id: self.id(), epochs: &self.epochs };
        let cutoff = |last_offset| cutoff + ages.added_since(last_offset);
        let expired = self.files.as_mut().map_or(0, |files| files.producers.expire(cutoff));
        if expired > 0 {
            self.dir.probes().mark(Mark::ProducerExpired);
        }
        expired
    }

    /// Forgets every producer without an open transaction, however lately it wrote, and counts them.
    pub fn expire_all_producers(&mut self) -> usize {
        self.files.as_mut().map_or(0, |files| files.producers.expire(|_| mootlog_base::WallTime(i64::MAX)))
    }

    /// Makes every record durable.
    pub fn flush(&mut self) -> Result<(), DiskError> {
        self.repair()?;
        self.files.as_mut().map_or(Ok(()), |files| files.flush())
    }

    /// Makes everything durable, and writes what lets the next start skip recovery.
    pub fn close(&mut self) -> Result<(), DiskError> {
        self.repair()?;
        self.files.as_mut().map_or(Ok(()), |files| files.seal(&self.epochs, files.end()))
    }

    /// Removes the log's files and leaves it empty, even on an error: the next checkpoint tries again.
    pub fn delete(&mut self) -> Result<(), DiskError> {
        (self.epochs, self.verifications) = (EpochCache::default(), None);
        if self.files.take().is_none() {
            return Ok(());
        }
        self.dir.checkpoints().unregister(&self.partition);
        self.dir.remove_folder(&self.partition, self.topic_id)
    }

    fn point(&self, point: Point) -> Offset {
        self.files.as_ref().map_or(Offset::ZERO, |files| files.points.get(point))
    }

    fn segments(&self) -> &[crate::segment::Segment] {
        self.files.as_ref().map_or(&[], |files| &files.segments)
    }

    fn admission(&self, id: ProducerId) -> Admission<'_> {
        Admission {
            producer: self.files.as_ref().and_then(|files| files.producers.get(id)),
            verification: self.verifications.as_ref().and_then(|verifications| verifications.get(id)),
            probes: self.dir.probes(),
        }
    }

    fn edit_epochs(&mut self, edit: impl FnOnce(&mut EpochCache) -> bool) -> bool {
        let changed = edit(&mut self.epochs);
        if let Some(files) = self.files.as_mut().filter(|_| changed) {
            files.note_epochs(&self.epochs);
        }
        changed
    }

    fn edit_verifications(&mut self, edit: impl FnOnce(&mut Verifications)) {
        self.verifications.take_if(|verifications| {
            edit(verifications);
            verifications.is_empty()
        });
    }

    /// The files, which are created if need be.
    fn create_files(&mut self, now: Now) -> Result<&mut Files, DiskError> {
        let files = match self.files.take() {
            Some(files) => files,
            None => Box::new(Files::create(&self.dir, &self.partition, self.topic_id, &self.epochs, now)?),
        };
        Ok(self.files.insert(files))
    }
}
