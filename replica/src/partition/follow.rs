//! A follower's work: truncating where it differs from its leader, and appending the rest.

use mootlog_base::{ApiError, Bug, ErrorCode, LeaderEpoch, Mark, NodeId, Now, Offset};
use mootlog_storage::Chunks;

use super::{Duty, Partition};
use crate::Change;
use crate::EpochEnd;
use crate::context::Context;
use crate::message::{Answer, Position};

/// Whether a follower has a fetcher.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fetching {
    /// There is no leader, the broker is stopping, or the replica was fenced. Only a new leader epoch ends this.
    No,
    From {
        leader: NodeId,
        epoch: LeaderEpoch,
        /// The last that the leader sent. The replica's own high watermark stops at its log's end, so it cannot
        /// stand in for this.
        leader_high_watermark: Offset,
    },
}

/// What a fetcher does after an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// The answer was to a question that no longer stands.
    Ignore,
    FetchOn,
    /// Asking again at once would bring the same answer.
    BackOff,
    /// The replica has stopped fetching.
    Stop,
}

impl Partition {
    pub(super) fn start_fetcher(&mut self, leader: NodeId, cx: &mut Context) {
        // Without epochs the logs cannot be compared, and only what was committed is known to be shared.
        let blind = self.log.latest_epoch().is_none() || cx.planted(Bug::TruncateToHighWatermark);
        let high_watermark = self.log.high_watermark();
        self.duty = Duty::Follow(Fetching::From {
            leader,
            epoch: self.leader_epoch,
            leader_high_watermark: high_watermark,
        });
        if blind
            && high_watermark < self.log.end_offset()
            && let Err(error) = self.truncate(high_watermark, cx)
        {
            tracing::warn!(broker = %cx.me(), "cannot truncate {}: {error}", self.log.partition());
        }
    }

    /// What to ask `asked` for, if this replica fetches from that broker.
    pub(crate) fn position(&self, asked: NodeId) -> Option<Position> {
        match self.duty {
            Duty::Follow(Fetching::From { leader, epoch, leader_high_watermark }) if leader == asked => {
                Some(Position {
                    leader_epoch: epoch,
                    fetch_offset: self.log.end_offset(),
                    last_fetched_epoch: self.log.latest_epoch(),
                    log_start: self.log.start_offset(),
                    high_watermark: leader_high_watermark,
                })
            }
            _ => None,
        }
    }

    /// Whether the follower's throttle may hold it back: it is out of the ISR, and knows that it lacks records.
    pub(crate) fn is_held_by_throttle(&self, leader: NodeId, me: NodeId) -> bool {
        self.is_throttled_follower
            && !self.state.isr.contains(&me)
            && self.position(leader).is_some_and(|at| at.fetch_offset < at.high_watermark)
    }

    /// Acts on a leader's answer to the position `asked`.
    pub(crate) fn follow(
        &mut self,
        leader: NodeId,
        asked: &Position,
        answer: Answer,
        cx: &mut Context,
        now: Now,
    ) -> Step {
        let Some(before) = self.position(leader) else { return Step::Ignore };
        // What a leader said in an earlier epoch may since have been overwritten (KAFKA-18991).
        let same_epoch = asked.leader_epoch == before.leader_epoch || cx.planted(Bug::Kafka18991);
        // A log that has been truncated and has grown again can end at the same offset, with other records.
        let same_log = (asked.fetch_offset, asked.last_fetched_epoch)
            == (before.fetch_offset, before.last_fetched_epoch);
        if !same_epoch || !same_log {
            cx.mark(Mark::OutdatedFetchReplyIgnored);
            return Step::Ignore;
        }
        let done = match answer {
            Answer::Records { records, log_start, .. } if self.cannot_continue(log_start, &records) => {
                self.start_over(log_start, cx)
            }
            Answer::Records { records, high_watermark, log_start } => self
                .append_fetched(&records, cx, now)
                .and_then(|()| self.adopt_watermarks(high_watermark, log_start, cx)),
            Answer::Diverged { at, high_watermark } => {
                // The leader's high watermark must not be applied to records that are about to be truncated
                // (KAFKA-14704).
                if cx.planted(Bug::Kafka14704) {
                    self.log.set_high_watermark(high_watermark);
                }
                self.truncate(self.last_shared_offset(at, cx), cx)
            }
            Answer::OutOfRange { log_start, log_end } => self.return_to_range(log_start, log_end, cx),
            Answer::Refused(ErrorCode::FENCED_LEADER_EPOCH) => return self.await_new_epoch(cx),
            Answer::Refused(_) => return Step::BackOff,
        };
        match done {
            // Kafka gives up on a disk at its first error. Trying again lets a test heal one.
            Err(error) => {
                tracing::warn!(broker = %cx.me(), "{} cannot follow {leader}: {error}", self.log.partition());
                Step::BackOff
            }
            Ok(()) if self.position(leader) != Some(before) => Step::FetchOn,
            // The reply to an older fetch can repeat what a newer one has brought.
            Ok(()) if *asked != before => Step::Ignore,
            Ok(()) => Step::BackOff,
        }
    }

    fn append_fetched(&mut self, records: &Chunks, cx: &mut Context, now: Now) -> Result<(), ApiError> {
        let from = self.log.end_offset();
        let appended = self.log.append_as_follower(records, self.leader_epoch, now);
        // The batches before a disk error stay.
        let to = self.log.end_offset();
        if to != from {
            if self.is_throttled_follower {
                cx.follower_throttle.record(records.len(), now.mono);
            }
            cx.report(
                self.id(),
                Change::Appended { from, to, leader_epoch: self.leader_epoch, as_leader: false },
            );
        }
        appended.map(drop)
    }

    fn adopt_watermarks(
        &mut self,
        high_watermark: Offset,
        log_start: Offset,
        cx: &mut Context,
    ) -> Result<(), ApiError> {
        if let Duty::Follow(Fetching::From { leader_high_watermark, .. }) = &mut self.duty {
            *leader_high_watermark = high_watermark;
        }
        let before = self.log.high_watermark();
        self.log.set_high_watermark(high_watermark);
        if self.log.high_watermark() != before {
            cx.report(self.id(), Change::HighWatermark(self.log.high_watermark()));
        }
        let log_start = log_start.min(self.log.high_watermark());
        // No epoch can show that records below the leader's start differ, so a crash must not bring them back.
        cx.needs_checkpoint |= log_start > before;
        self.raise_log_start(log_start, cx)
    }

    pub(crate) fn raise_log_start(&mut self, offset: Offset, cx: &mut Context) -> Result<(), ApiError> {
        if offset > self.log.start_offset() {
            self.log.advance_start_offset(offset)?;
            cx.report(self.id(), Change::LogStart(offset));
        }
        Ok(())
    }

    /// How much of this log may still agree with a leader in whose log `theirs.epoch` ends as given.
    fn last_shared_offset(&self, theirs: EpochEnd, cx: &Context) -> Offset {
        let end = match self.end_of_epoch(theirs.epoch) {
            Some(ours) if ours.epoch == theirs.epoch => ours.end_offset.min(theirs.end_offset),
            // The leader answered with an epoch that this log never saw. Drop all later ones and ask again, as
            // its end offset proves nothing about the epoch before (KAFKA-6361).
            Some(ours) if !cx.planted(Bug::Kafka6361) => {
                cx.mark(Mark::TruncatedPastUnknownEpoch);
                ours.end_offset
            }
            _ => theirs.end_offset,
        };
        end.min(self.log.end_offset())
    }

    fn return_to_range(
        &mut self,
        leader_start: Offset,
        leader_end: Offset,
        cx: &mut Context,
    ) -> Result<(), ApiError> {
        if leader_end < self.log.end_offset() {
            self.truncate(leader_end, cx)
        } else {
            self.start_over(leader_start, cx)
        }
    }

    /// Whether this log ends at the leader's start, and the leader's first batch does not begin there.
    ///
    /// If it begins earlier, the logs differ where the leader no longer has the epochs to say so, and it could never
    /// be appended. If it begins later, this log's last epoch would seem to cover the offsets between.
    fn cannot_continue(&self, leader_start: Offset, records: &Chunks) -> bool {
        let end = self.log.end_offset();
        leader_start == end
            && (self.log.start_offset() < end || self.log.latest_epoch().is_some())
            && records.batches().next().is_some_and(|first| first.is_ok_and(|it| it.base_offset() != end))
    }

    fn start_over(&mut self, leader_start: Offset, cx: &mut Context) -> Result<(), ApiError> {
        cx.mark(Mark::FollowerStartedOver);
        self.log.restart_at(leader_start)?;
        cx.report(self.id(), Change::StartedOver(leader_start));
        Ok(())
    }

    fn truncate(&mut self, offset: Offset, cx: &mut Context) -> Result<(), ApiError> {
        let (from, high_watermark) = (self.log.end_offset(), self.log.high_watermark());
        self.log.truncate_to(offset)?;
        let to = self.log.end_offset();
        if to < from {
            cx.mark(Mark::FollowerTruncated);
            tracing::info!(broker = %cx.me(), "{} truncated from {from} to {to}", self.log.partition());
            cx.report(self.id(), Change::Truncated { from, to, high_watermark });
        }
        Ok(())
    }

    fn await_new_epoch(&mut self, cx: &mut Context) -> Step {
        cx.mark(Mark::FollowerFenced);
        self.duty = Duty::Follow(Fetching::No);
        cx.report(self.id(), Change::Fenced);
        Step::Stop
    }
}
