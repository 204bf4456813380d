//! How far one follower has come, as its leader sees it.

use std::time::Duration;

use mootlog_base::{BrokerEpoch, MonoTime, NodeId, Offset};

use crate::message::Position;

/// A leader's record of one follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FollowerProgress {
    /// The follower.
    pub id: NodeId,
    /// The offset of its latest fetch; none until it has fetched.
    pub log_end: Offset,
    /// Its log's start at that fetch.
    pub log_start: Offset,
    /// The run of the broker that sent that fetch.
    pub broker_epoch: BrokerEpoch,
    /// When it last had all that the leader had.
    pub caught_up_at: Option<MonoTime>,
    /// When it last fetched, and where the leader's log ended then.
    last_fetch: Option<(MonoTime, Offset)>,
}

impl FollowerProgress {
    pub(super) fn unknown(id: NodeId) -> Self {
        Self {
            id,
            log_end: Offset::NONE,
            log_start: Offset::NONE,
            broker_epoch: BrokerEpoch::NONE,
            caught_up_at: None,
            last_fetch: None,
        }
    }

    /// At the start of a leader epoch, a member of the ISR counts as caught up, and so has all of
    /// `replica.lag.time.max.ms` in which to fetch.
    pub(super) fn restart_clock(&mut self, in_isr: bool, leader_end: Offset, now: MonoTime) {
        self.caught_up_at = in_isr.then_some(now);
        self.last_fetch = in_isr.then_some((now, leader_end));
    }

    pub(super) fn record_fetch(
        &mut self,
        position: &Position,
        epoch: BrokerEpoch,
        leader_end: Offset,
        at: MonoTime,
    ) {
        // Under steady writes a follower never reaches the log's end. It counts as caught up if it reaches where
        // the end was at its previous fetch.
        let caught_up_at = match self.last_fetch {
            _ if position.fetch_offset >= leader_end => Some(at),
            Some((then, end_then)) if position.fetch_offset >= end_then => Some(then),
            _ => None,
        };
        self.caught_up_at = self.caught_up_at.max(caught_up_at);
        self.last_fetch = Some((at, leader_end));
        (self.log_end, self.log_start, self.broker_epoch) =
            (position.fetch_offset, position.log_start, epoch);
    }

    pub(super) fn is_caught_up(&self, leader_end: Offset, max_lag: Duration, now: MonoTime) -> bool {
        self.log_end == leader_end || self.caught_up_at.is_some_and(|then| now - then <= max_lag)
    }
}
