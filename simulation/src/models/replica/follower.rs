//! What a follower must do with its leader's answer (KIP-101, KIP-279, KIP-595, KAFKA-18723).

use mootlog_base::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset};
use mootlog_broker::Message;
use mootlog_replica::Partition;
use mootlog_replica::message::{Answer, Body, Position};
use mootlog_storage::Chunks;

use super::{Replica, Role};
use crate::models::log::{Bounds, Epochs};
use crate::models::turn::Duty;
use crate::models::{Turn, Verdict, must_have};

pub(super) const FOLLOWER: &str = "follower-decision";

#[derive(Debug, Default)]
pub(super) struct Follower {
    /// Whom it fetches from.
    pub(super) leader: Option<NodeId>,
    /// The last high watermark that it has heard of.
    heard: Offset,
    /// Whether this turn has started its fetcher.
    pub(super) is_starting: bool,
    /// Whether the leader had been told its position before this turn.
    pub(super) was_told: bool,
    pub(super) telling: Duty,
    /// Whether this turn has brought it an error, after which it must sit out a while.
    pub(super) is_refused: bool,
}

impl Follower {
    pub(super) fn new(leader: Option<NodeId>, high_watermark: Offset) -> Self {
        Self { leader, heard: high_watermark, is_starting: leader.is_some(), ..Self::default() }
    }
}

impl Replica {
    /// What it must tell its leader, if it fetches.
    pub(super) fn position(&self) -> Option<(NodeId, Position)> {
        let Role::Follows(follower) = &self.role else { return None };
        let position = Position {
            leader_epoch: self.state.leader_epoch,
            fetch_offset: self.log.bounds.end,
            last_fetched_epoch: self.log.epochs.latest(),
            log_start: self.log.bounds.start,
            high_watermark: follower.heard,
        };
        Some((follower.leader?, position))
    }

    /// The bounds that a follower's log must have after the turn, unless retention moves its start.
    pub(super) fn follow_leader(
        &mut self,
        turn: &Turn<'_>,
        real: &Partition,
        own_epoch: BrokerEpoch,
    ) -> Bounds {
        let before = self.before;
        if matches!(&self.role, Role::Follows(it) if it.is_starting) && self.log.epochs.latest().is_none() {
            // Without epochs the logs cannot be compared, and only what was committed is known to be shared.
            return if before.high_watermark < before.end { self.cut(before.high_watermark) } else { before };
        }
        let (Some((from, Message::Replica(message))), Some((leader, position))) =
            (turn.received(), self.position())
        else {
            return before;
        };
        let Body::Reply(fetch, replies) = &message.0 else { return before };
        let question = |it: &Position| (it.leader_epoch, it.fetch_offset, it.last_fetched_epoch);
        let reply =
            replies.iter().find(|it| it.partition == real.id() && question(&it.asked) == question(&position));
        let Some(reply) = reply.filter(|_| from == leader && fetch.broker_epoch == own_epoch) else {
            return before;
        };
        let begins_elsewhere = |records: &Chunks| matches!(records.batches().next(), Some(Ok(first)) if first.base_offset() != before.end);
        let has_history = before.start < before.end || self.log.epochs.latest().is_some();
        match reply.answer {
            // What it has from below the leader's start does not lead up to the leader's first batch.
            Answer::Records { ref records, log_start, .. }
                if has_history && log_start == before.end && begins_elsewhere(records) =>
            {
                self.start_over(log_start)
            }
            Answer::Records { ref records, high_watermark, log_start } => {
                let Some(end) = end_after(before, self.state.leader_epoch, records, turn.has_rotted) else {
                    if let Role::Follows(follower) = &mut self.role {
                        // Like an error, each copy of damaged records begins a back-off of its own.
                        follower.telling = Duty::default();
                    }
                    return before;
                };
                if let Role::Follows(follower) = &mut self.role {
                    follower.heard = high_watermark;
                }
                let high_watermark = high_watermark.clamp(before.start, end);
                Bounds { start: log_start.clamp(before.start, high_watermark), high_watermark, end }
            }
            Answer::Diverged { at, .. } => match self.log.epochs.end_of(at.epoch, before.end) {
                // The leader's end of an epoch that this log never saw proves nothing about the one before.
                Some((epoch, end)) if epoch != at.epoch => self.cut(end),
                Some((_, end)) => self.cut(end.min(at.end_offset)),
                None => self.cut(at.end_offset),
            },
            Answer::OutOfRange { log_end, .. } if log_end < before.end => self.cut(log_end),
            Answer::OutOfRange { log_start, .. } => self.start_over(log_start),
            Answer::Refused(ErrorCode::FENCED_LEADER_EPOCH) => {
                self.role = Role::Follows(Follower::default());
                before
            }
            Answer::Refused(_) => {
                if let Role::Follows(follower) = &mut self.role {
                    // Each error begins a back-off of its own, even one that the network has repeated.
                    (follower.is_refused, follower.telling) = (true, Duty::default());
                }
                before
            }
        }
    }

    fn start_over(&mut self, at: Offset) -> Bounds {
        self.log.epochs = Epochs::default();
        Bounds { start: at, high_watermark: at, end: at }
    }

    fn cut(&mut self, offset: Offset) -> Bounds {
        let before = self.before;
        let end = if offset < before.end {
            self.log.segments.end_after_cut(offset, before.start)
        } else {
            before.end
        };
        self.log.epochs.cut_tail(end);
        Bounds { start: before.start.min(end), high_watermark: before.high_watermark.min(end), end }
    }

    pub(super) fn check_follower(&mut self, turn: &Turn<'_>, due: Bounds, was_predictable: bool) -> Verdict {
        let real = self.log.bounds;
        if was_predictable && self.leader().is_none() {
            let start = if turn.is_timers { real.start } else { due.start };
            must_have!(FOLLOWER, "a log with", real, Bounds { start, ..due });
        }
        Ok(())
    }

    /// After a fault of the disk, only the follower can say whether it has taken in the last high watermark.
    pub(super) fn adopt_heard(&mut self, position: &Position) {
        if let Role::Follows(follower) = &mut self.role {
            follower.heard = position.high_watermark;
        }
    }
}

/// Where the log ends with these records, unless they must be refused.
fn end_after(before: Bounds, epoch: LeaderEpoch, records: &Chunks, has_rotted: bool) -> Option<Offset> {
    let Bounds { start, mut end, .. } = before;
    for batch in records.batches() {
        let batch = batch.ok().filter(|batch| !has_rotted || batch.verify_checksum().is_ok())?;
        // A deposed leader has copied these from its successor.
        if batch.leader_epoch() > epoch {
            break;
        }
        let holds_start = start == end && batch.next_offset() > start;
        end = (batch.base_offset() >= end || holds_start).then(|| batch.next_offset())?;
    }
    Some(end)
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use mootlog_base::WallTime;
    use mootlog_storage::BatchBuilder;

    use super::*;

    #[test]
    fn only_damaged_records_excuse_a_follower_from_appending_them() {
        let batch = BatchBuilder::new().stamped(Offset::ZERO, LeaderEpoch::ZERO);
        let sound = batch.record(WallTime(1), None, Some(b"tea")).build().to_vec();
        let mut damaged = sound.clone();
        *damaged.last_mut().unwrap() ^= 1;
        let ends = [sound, damaged].map(|bytes| {
            end_after(Bounds::default(), LeaderEpoch::ZERO, &Chunks::from_iter([Bytes::from(bytes)]), true)
        });
        assert_eq!(ends, [Some(Offset(1)), None]);
    }
}
