//! When a follower counts as caught up (KIP-16, KAFKA-4485).

use std::time::Duration;

use mootlog_base::{BrokerEpoch, MonoTime, Offset};

#[derive(Clone, Copy, Debug)]
pub(super) struct Progress {
    pub(super) log_start: Offset,
    pub(super) log_end: Offset,
    pub(super) broker_epoch: BrokerEpoch,
    /// A leader need not look at an idle partition in every fetch. These are its times if it does, and if it does not.
    pub(super) latest: Times,
    pub(super) earliest: Times,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Times {
    caught_up: Option<MonoTime>,
    /// The last fetch, and where the leader's log ended then.
    fetched: Option<(MonoTime, Offset)>,
}

impl Times {
    /// A follower has caught up now if it has the whole log, and by its last fetch if it has all that there was then.
    pub(super) fn note_fetch(&mut self, offset: Offset, leader_end: Offset, at: MonoTime) {
        let fetches = [self.fetched.replace((at, leader_end)), self.fetched];
        let matched = fetches.into_iter().flatten().filter(|(_, end)| offset >= *end);
        self.caught_up = matched.map(|(time, _)| time).max().max(self.caught_up);
    }
}

impl Progress {
    pub(super) fn unknown() -> Self {
        let (latest, earliest) = Default::default();
        Self {
            log_start: Offset::NONE,
            log_end: Offset::NONE,
            broker_epoch: BrokerEpoch::NONE,
            latest,
            earliest,
        }
    }

    /// A member of the ISR has the whole lag time in which to find a new leader.
    pub(super) fn begin_epoch(&mut self, is_in_isr: bool, leader_end: Offset, now: MonoTime) {
        let times =
            Times { caught_up: is_in_isr.then_some(now), fetched: is_in_isr.then_some((now, leader_end)) };
        (self.latest, self.earliest) = (times, times);
    }

    pub(super) fn is_caught_up(&self, leader_end: Offset, max_lag: Duration, now: MonoTime) -> bool {
        self.log_end == leader_end || self.earliest.caught_up.is_some_and(|then| now - then <= max_lag)
    }

    pub(super) fn is_behind(&self, leader_end: Offset, max_lag: Duration, now: MonoTime) -> bool {
        self.log_end != leader_end && self.latest.caught_up.is_none_or(|then| now - then > max_lag)
    }
}
