//! Where each leader epoch begins in a log, and where two logs part (KIP-101, KIP-279, KIP-595).

use mootlog_base::{LeaderEpoch, Offset};
use mootlog_storage::{Batch, Log};

use super::{Bounds, LOG, LogModel};
use crate::models::{Verdict, must};

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::models) struct Epochs(Vec<(LeaderEpoch, Offset)>);

impl Epochs {
    pub(in crate::models) fn of(log: &Log) -> Self {
        Self(log.epoch_entries().iter().map(|entry| (entry.epoch, entry.start_offset)).collect())
    }

    pub(in crate::models) fn compare(&self, log: &Log) -> Verdict {
        let is_same =
            log.epoch_entries().iter().map(|it| (it.epoch, it.start_offset)).eq(self.0.iter().copied());
        must!(LOG, is_same, "has the leader epochs {:?}, and must have {:?}", Self::of(log).0, self.0);
        Ok(())
    }

    pub(in crate::models) fn latest(&self) -> Option<LeaderEpoch> {
        self.0.last().map(|entry| entry.0)
    }

    pub(super) fn at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.0.iter().rfind(|entry| entry.1 <= offset).map(|entry| entry.0)
    }

    pub(in crate::models) fn assign(&mut self, epoch: LeaderEpoch, offset: Offset) {
        if self.latest() != Some(epoch) {
            self.0.retain(|entry| entry.0 < epoch && entry.1 < offset);
            self.0.push((epoch, offset));
        }
    }

    pub(in crate::models) fn cut_tail(&mut self, end: Offset) {
        self.0.retain(|entry| entry.1 < end);
    }

    pub(super) fn cut_head(&mut self, start: Offset) {
        if let Some(epoch) = self.at(start) {
            self.0.retain(|entry| entry.1 > start);
            self.0.insert(0, (epoch, start));
        }
    }

    /// The greatest epoch up to `epoch`, and where it ends. There is no answer for an epoch after the latest.
    pub(in crate::models) fn end_of(
        &self,
        epoch: LeaderEpoch,
        log_end: Offset,
    ) -> Option<(LeaderEpoch, Offset)> {
        let known = self.0.iter().rfind(|entry| entry.0 <= epoch).map_or(epoch, |entry| entry.0);
        match self.0.iter().find(|entry| entry.0 > epoch) {
            Some(next) => Some((known, next.1)),
            None => (self.latest() == Some(epoch)).then_some((epoch, log_end)),
        }
    }

    /// After a recovery they must cover the log, and no more, and agree with each batch.
    pub(super) fn check_against(&self, batches: &[Batch], bounds: Bounds) -> Verdict {
        let are_inside = self.0.iter().all(|entry| (bounds.start..bounds.end).contains(&entry.1));
        must!(
            LOG,
            are_inside,
            "has recovered the leader epochs {:?} for the log {}..{}",
            self.0,
            bounds.start,
            bounds.end
        );
        for batch in batches {
            let (epoch, offset) = (batch.leader_epoch(), batch.base_offset().max(bounds.start));
            must!(
                LOG,
                self.at(offset) == Some(epoch),
                "has recovered {:?}, but offset {offset} is of epoch {epoch}",
                self.0
            );
        }
        Ok(())
    }
}

/// How a reader's position compares with a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::models) enum Standing {
    Within,
    OutOfRange,
    /// The reader has records that the log lacks. They may share this epoch, up to this offset.
    Diverged(LeaderEpoch, Offset),
}

impl LogModel {
    pub(in crate::models) fn standing(&self, offset: Offset, last_epoch: Option<LeaderEpoch>) -> Standing {
        let Bounds { start, end, .. } = self.bounds;
        match last_epoch.map(|epoch| (epoch, self.epochs.end_of(epoch, end))) {
            _ if offset < start => Standing::OutOfRange,
            Some((_, None)) => Standing::OutOfRange,
            Some((theirs, Some((ours, its_end)))) if ours != theirs || its_end < offset => {
                Standing::Diverged(ours, its_end)
            }
            _ if offset > end => Standing::OutOfRange,
            _ => Standing::Within,
        }
    }

    /// Nothing shows whether a follower shares the offsets before this log's first epoch, so it must start over.
    pub(in crate::models) fn standing_of_follower(
        &self,
        offset: Offset,
        last_epoch: Option<LeaderEpoch>,
    ) -> Standing {
        let is_unknown = |epoch| self.epochs.0.iter().all(|entry| entry.0 > epoch);
        match self.standing(offset, last_epoch) {
            Standing::Within if offset > self.bounds.start && last_epoch.is_some_and(is_unknown) => {
                Standing::OutOfRange
            }
            standing => standing,
        }
    }
}
