//! What clients may ask of a replica: records, offsets and the ends of epochs.

use mootlog_base::{ApiError, Bug, ErrorCode, LeaderEpoch, Mark, Offset, Probes, WallTime};
use mootlog_storage::{AbortedTransaction, Chunks};

use super::Partition;
use crate::{EpochEnd, FetchSpec, Isolation};

/// What a read found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Fetched {
    /// Batches, of which the first may start early and the last may be cut short.
    pub records: Chunks,
    /// The aborted transactions among them, for a reader of committed records.
    pub aborted: Option<Vec<AbortedTransaction>>,
    /// Set, with no records, if the reader's log is not a prefix of this one.
    pub diverged: Option<EpochEnd>,
}

/// What ListOffsets can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffsetQuery {
    /// The log's start.
    Earliest,
    /// The end of what the reader may see.
    Latest,
    /// The first record with the greatest timestamp.
    MaxTimestamp,
    /// The first record at or after this time.
    Time(WallTime),
}

/// An answer to an [`OffsetQuery`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedOffset {
    /// The offset.
    pub offset: Offset,
    /// The record's timestamp; none for the two ends.
    pub timestamp: WallTime,
    /// The leader epoch at that offset, if it is known.
    pub leader_epoch: LeaderEpoch,
}

impl Partition {
    /// Reads records. `whole_batch` returns the first batch even if it is over the limit, so that a reader
    /// always makes progress.
    pub fn fetch(&self, spec: &FetchSpec, whole_batch: bool) -> Result<Fetched, ErrorCode> {
        self.check_reader(spec)?;
        if let Some(at) = self.find_divergence(spec.offset, spec.last_fetched_epoch)? {
            return Ok(Fetched { diverged: Some(at), ..Fetched::default() });
        }
        let until = self.visible_end(spec.isolation);
        let records =
            self.log.read(spec.offset, until, spec.max_bytes, whole_batch).map_err(storage_error)?;
        let aborted = match spec.isolation {
            Isolation::ReadUncommitted | Isolation::LogEnd => None,
            Isolation::ReadCommitted if spec.offset >= until => Some(Vec::new()),
            // Kafka drops the list together with a first batch that is over the limit.
            Isolation::ReadCommitted if records.is_empty() && spec.max_bytes > 0 => None,
            Isolation::ReadCommitted => {
                Some(self.log.aborted_for_read(spec.offset, records.len()).map_err(storage_error)?)
            }
        };
        Ok(Fetched { records, aborted, diverged: None })
    }

    /// About how many bytes a parked fetch would now get, or none if it should wait no longer.
    pub(crate) fn available(&self, spec: &FetchSpec) -> Option<usize> {
        self.check_reader(spec).ok()?;
        self.find_divergence(spec.offset, spec.last_fetched_epoch).ok()?.is_none().then_some(())?;
        let until = self.visible_end(spec.isolation);
        // A read stays within one segment, so once the records go on in another, waiting adds nothing.
        if self.log.next_segment_offset(spec.offset).is_some_and(|next| next < until) {
            return None;
        }
        Some(
            usize::try_from(self.log.bytes_between(spec.offset, until))
                .unwrap_or(usize::MAX)
                .min(spec.max_bytes),
        )
    }

    fn check_reader(&self, spec: &FetchSpec) -> Result<(), ErrorCode> {
        if !spec.leader_only {
            return self.check_epoch(spec.current_epoch);
        }
        let leadership = self.check_leader(spec.current_epoch)?;
        match (spec.replica, spec.current_epoch) {
            (Some(id), Some(_)) if leadership.follower(id).is_none() => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            (Some(id), None) if leadership.follower(id).is_none() => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(()),
        }
    }

    /// Compares a reader's log, known by its end and its last epoch, with this one.
    pub(super) fn find_divergence(
        &self,
        offset: Offset,
        last_epoch: Option<LeaderEpoch>,
    ) -> Result<Option<EpochEnd>, ErrorCode> {
        if offset < self.log.start_offset() {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        if let Some(last_epoch) = last_epoch {
            let ours = self.end_of_epoch(last_epoch).ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
            if ours.epoch < last_epoch || ours.end_offset < offset {
                return Ok(Some(ours));
            }
        }
        if offset > self.log.end_offset() { Err(ErrorCode::OFFSET_OUT_OF_RANGE) } else { Ok(None) }
    }

    /// Where `epoch` ends in this log, if the log has it or a later one.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<EpochEnd> {
        self.log.end_offset_for_epoch(epoch).map(|(epoch, end_offset)| EpochEnd { epoch, end_offset })
    }

    /// The offset after the last record that such a reader may see.
    pub fn visible_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadCommitted => self.log.last_stable_offset(),
            Isolation::ReadUncommitted => self.log.high_watermark(),
            Isolation::LogEnd => self.log.end_offset(),
        }
    }

    /// Looks up an offset, if one that the reader may see matches.
    pub fn list_offset(
        &self,
        query: OffsetQuery,
        isolation: Isolation,
        probes: &Probes,
    ) -> Result<Option<ListedOffset>, ErrorCode> {
        let end = |offset, leader_epoch| ListedOffset { offset, timestamp: WallTime::NONE, leader_epoch };
        let visible_end = self.visible_end(isolation);
        let found = match query {
            OffsetQuery::Earliest => {
                let start = self.log.start_offset();
                let first = self.log.epoch_entries().first().filter(|entry| entry.start_offset <= start);
                return Ok(Some(end(start, first.map_or(LeaderEpoch::NONE, |entry| entry.epoch))));
            }
            OffsetQuery::Latest => None,
            OffsetQuery::MaxTimestamp => self.log.max_timestamp().map_err(storage_error)?,
            OffsetQuery::Time(time) => self.log.offset_for_timestamp(time).map_err(storage_error)?,
        };
        if let Some(record) = found.filter(|record| record.offset < visible_end) {
            return Ok(Some(ListedOffset {
                offset: record.offset,
                timestamp: record.timestamp,
                leader_epoch: record.leader_epoch,
            }));
        }
        // A new leader's high watermark can be behind one that its predecessor has reported (KIP-207).
        let lagging = self.leadership().is_some_and(|it| self.log.high_watermark() < it.epoch_start_offset());
        if lagging && isolation != Isolation::LogEnd && !probes.planted(Bug::Kafka2334) {
            probes.mark(Mark::LatestOffsetWithheld);
            return Err(ErrorCode::OFFSET_NOT_AVAILABLE);
        }
        Ok((query == OffsetQuery::Latest).then(|| end(visible_end, self.leader_epoch)))
    }
}

fn storage_error(error: impl Into<ApiError>) -> ErrorCode {
    let error = error.into();
    tracing::warn!("a read failed: {error}");
    error.code
}
