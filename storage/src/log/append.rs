//! Appending, as a leader and as a follower.

use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, LeaderEpoch, Mark, Now, Offset, RarePath, Rng, WallTime};
use smallvec::SmallVec;

use super::{Files, Log};
use crate::batch::{SoundBatch, check_size};
use crate::segment::Segment;
use crate::{BatchHeader, CheckedBatch, Chunks, DiskError, Origin, TimestampType};

/// Where a leader put a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// The first record's offset.
    pub base_offset: Offset,
    /// The last record's offset.
    pub last_offset: Offset,
    /// For the reply: [`WallTime::NONE`] on a CreateTime topic, except that a retry gets its original's timestamp.
    pub log_append_time: WallTime,
    /// Whether this was a retry, so that nothing was written and the offsets are the original's.
    pub duplicate: bool,
}

/// What a follower took from a fetch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replicated {
    /// How many batches.
    pub batches: usize,
    /// Their size.
    pub bytes: usize,
    /// Whether it stopped before a batch of a later epoch than the fetch's.
    pub met_later_epoch: bool,
}

impl Log {
    /// Gives a batch the next offsets and `epoch`, and stores it, if its producer's state allows.
    pub fn append_as_leader(
        &mut self,
        mut batch: CheckedBatch,
        epoch: LeaderEpoch,
        origin: Origin,
        now: Now,
    ) -> Result<Appended, ApiError> {
        self.repair()?;
        // A marker is built without regard to its topic, whereas a client's batch got its time when it was checked.
        if batch.header().is_control() && self.config.timestamp_type == TimestampType::LogAppendTime {
            batch.set_max_timestamp(now.wall, true);
        }
        let batch = batch.stamp(self.end_offset(), epoch);
        check_size(batch.size(), &self.config, "as stored")?;
        if batch.size() > self.config.segment_bytes as usize {
            let (size, limit) = (batch.size(), self.config.segment_bytes);
            let reason = format!("the batch has {size} bytes, and segment.bytes is {limit}");
            return Err(ErrorCode::RECORD_LIST_TOO_LARGE.because(reason));
        }
        if let Some(id) = batch.producer_id().known()
            && let Some(original) = self.admission(id).check(&batch, origin)?
        {
            return Ok(Appended {
                base_offset: original.last_offset - i64::from(original.offset_delta),
                last_offset: original.last_offset,
                log_append_time: original.timestamp,
                duplicate: true,
            });
        }
        let appended = Appended {
            base_offset: batch.base_offset(),
            last_offset: batch.last_offset(),
            log_append_time: if batch.is_log_append_time() { batch.max_timestamp() } else { WallTime::NONE },
            duplicate: false,
        };
        let stored = self.store(batch, now);
        self.note_end();
        stored?;
        Ok(appended)
    }

    /// Stores a leader's batches unchanged, sharing their bytes, up to the first of an epoch after `max_epoch`.
    ///
    /// A last batch that is cut short is ignored. A bad checksum or offset is CORRUPT_MESSAGE, and nothing is
    /// stored. A disk error may leave the first batches stored.
    pub fn append_as_follower(
        &mut self,
        records: &Chunks,
        max_epoch: LeaderEpoch,
        now: Now,
    ) -> Result<Replicated, ApiError> {
        self.repair()?;
        let (start, end) = (self.start_offset(), self.end_offset());
        let mut replicated = Replicated::default();
        let mut batches = SmallVec::<[SoundBatch; 2]>::new();
        for batch in records.batches() {
            let batch = SoundBatch::verify(batch?)?;
            if batch.leader_epoch() > max_epoch {
                // The leader has been deposed and has since copied these from its successor (KAFKA-18723).
                replicated.met_later_epoch = true;
                break;
            }
            let next = batches.last().map_or(end, |previous| previous.next_offset());
            let holds_start = batches.is_empty() && start == end && batch.last_offset() >= start;
            if batch.base_offset() < next && !holds_start {
                let reason = format!("{:?} does not follow offset {next}", batch.header());
                return Err(ErrorCode::CORRUPT_MESSAGE.because(reason));
            }
            replicated.bytes += batch.size();
            batches.push(batch);
        }
        replicated.batches = batches.len();
        for batch in batches {
            if batch.base_offset() < end {
                self.store_around_start(batch, now)?;
            } else {
                self.store(batch, now)?;
            }
        }
        Ok(replicated)
    }

    /// DeleteRecords can leave the start inside a batch, which a follower that starts there is sent whole.
    fn store_around_start(&mut self, batch: SoundBatch, now: Now) -> Result<(), DiskError> {
        let start = self.start_offset();
        self.restart_at(batch.base_offset())?;
        self.store(batch, now)?;
        self.set_high_watermark(start);
        self.raise_start(start);
        Ok(())
    }

    fn store(&mut self, batch: SoundBatch, now: Now) -> Result<(), DiskError> {
        let (header, marker) = (*batch.header(), batch.marker());
        self.create_files(now)?.clock = now.wall;
        self.dir.checkpoints().write_if_overstated(&**self.dir.disk())?;
        let roll = self.segments().last().is_some_and(|active| self.must_roll(active, &header, now.wall));
        let files = self.files.as_mut().expect("the files were just created");
        if roll {
            files.seal(&self.epochs, header.base_offset())?;
            files.add_segment(header.base_offset())?;
            self.dir.probes().mark(Mark::SegmentRolled);
        }
        let (disk, active) = (&*files.folder.disk, Files::active_mut(&mut files.segments));
        active.append(disk, batch, &self.config, now.wall)?;
        if let Some(aborted) = files.producers.apply(&header, marker) {
            active.index_abort(disk, aborted);
        }
        if let Some(epoch) = header.leader_epoch().known() {
            self.edit_epochs(|epochs| epochs.assign(epoch, header.base_offset()));
        }
        if header.is_transactional() {
            self.edit_verifications(|verifications| verifications.end(header.producer_id()));
        }
        let unflushed = (header.next_offset() - self.recovery_point()).unsigned_abs();
        if unflushed >= self.config.flush_messages { self.flush() } else { Ok(()) }
    }

    fn must_roll(&self, active: &Segment, header: &BatchHeader, now: WallTime) -> bool {
        if active.size() == 0 {
            return header.base_offset() > active.base() && !active.reaches(header.last_offset());
        }
        // A follower may be copying a batch to which time has been added too.
        let added = self.dir.added_time().since(self.id(), || (header.leader_epoch(), header.base_offset()));
        let written = if active.first_timestamp().0 < 0 { now } else { header.max_timestamp() - added };
        let age = written - self.ages().began(active);
        active.size() + header.size() as u64 > self.config.segment_bytes.into()
            || age > self.max_age(active)
            || active.has_full_index(&self.config)
            || !active.reaches(header.last_offset())
            || self.dir.probes().rare(RarePath::EarlySegmentRoll)
    }

    pub(super) fn max_age(&self, segment: &Segment) -> Duration {
        let config = &self.config;
        // The active segment is never compacted, so it may not outlast the promised lag.
        let age = if config.compact {
            config.segment_age.min(config.max_compaction_lag)
        } else {
            config.segment_age
        };
        if config.segment_jitter.is_zero() {
            return age;
        }
        let seed = self.topic_id.0.as_u128() as u64
            ^ (self.partition.index.0 as u64) << 40
            ^ segment.base().0 as u64;
        age.saturating_sub(Rng::new(seed, "jitter").duration(Duration::ZERO..=config.segment_jitter.min(age)))
    }
}
