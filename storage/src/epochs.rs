//! The leader epoch cache, by which replicas find where their logs diverge (KIP-101, KIP-279).

use bytes::Bytes;
use mootlog_base::{LeaderEpoch, Offset};
use smallvec::SmallVec;

use crate::text;

/// Where a leader epoch begins in a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EpochEntry {
    /// The epoch.
    pub epoch: LeaderEpoch,
    /// The offset of its first record, written or to come.
    pub start_offset: Offset,
}

/// Entries whose epochs and offsets both strictly increase. The methods that edit it say whether they did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct EpochCache(SmallVec<[EpochEntry; 1]>);

impl EpochCache {
    pub(crate) fn entries(&self) -> &[EpochEntry] {
        &self.0
    }

    pub(crate) fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|entry| entry.epoch)
    }

    /// An epoch that wrote nothing is replaced by its successor.
    pub(crate) fn assign(&mut self, epoch: LeaderEpoch, start_offset: Offset) -> bool {
        if self.0.last().is_some_and(|last| last.epoch == epoch && last.start_offset <= start_offset) {
            return false;
        }
        let kept = self.0.partition_point(|entry| entry.epoch < epoch && entry.start_offset < start_offset);
        self.0.truncate(kept);
        self.0.push(EpochEntry { epoch, start_offset });
        true
    }

    pub(crate) fn end_offset_for(
        &self,
        epoch: LeaderEpoch,
        log_end: Offset,
    ) -> Option<(LeaderEpoch, Offset)> {
        if self.0.last()?.epoch == epoch.known()? {
            return Some((epoch, log_end));
        }
        let (known, later) = self.0.split_at(self.0.partition_point(|entry| entry.epoch <= epoch));
        Some((known.last().map_or(epoch, |entry| entry.epoch), later.first()?.start_offset))
    }

    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0[..self.0.partition_point(|entry| entry.start_offset <= offset)].last().map(|entry| entry.epoch)
    }

    pub(crate) fn cut_tail(&mut self, end: Offset) -> bool {
        let before = self.0.len();
        self.0.truncate(self.0.partition_point(|entry| entry.start_offset < end));
        self.0.len() < before
    }

    pub(crate) fn cut_head(&mut self, start: Offset) -> bool {
        if self.0.first().is_none_or(|first| first.start_offset >= start) {
            return false;
        }
        self.0.drain(..self.0.partition_point(|entry| entry.start_offset <= start) - 1);
        self.0[0].start_offset = start;
        true
    }

    pub(crate) fn render(&self) -> Bytes {
        text::render_checkpoint(self.0.iter().map(|entry| format!("{} {}", entry.epoch, entry.start_offset)))
    }

    pub(crate) fn parse(file: &[u8]) -> Result<Self, String> {
        // Its last line may have lost digits, and would then put an epoch at the wrong offset.
        if !file.ends_with(b"\n") {
            return Err("it is cut short".into());
        }
        let entries = text::parse_checkpoint(file, |[epoch, offset]| {
            Some((LeaderEpoch(epoch.parse().ok()?).known()?, Offset(offset.parse().ok()?).known()?))
        })?;
        let mut cache = Self::default();
        for (epoch, offset) in entries {
            cache.assign(epoch, offset);
        }
        Ok(cache)
    }
}
