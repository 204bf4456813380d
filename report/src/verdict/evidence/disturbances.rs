//! When clients last had an excuse: a fault began, acted or ended, or a leader or the cluster's clock moved.
//!
//! The times are on the clients' clock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_protocol::ConnectionId;

use crate::{FaultChange, FaultId};

/// The cluster's clock trails the clients' a little while it works. A greater change in the gap is a command's.
const CLOCK_JUMP: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Disturbances {
    count: u64,
    last: MonoTime,
    /// When the faults that end by themselves will, since nobody is told then.
    running_out: BTreeMap<FaultId, MonoTime>,
    /// The connections whose request a rule has acted on, until the client gets a reply or stops waiting for one.
    waiting: BTreeSet<ConnectionId>,
    /// How far the cluster's clock was ahead at the last request.
    clock_ahead: Duration,
}

impl Disturbances {
    /// How many there have been.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// When the last one ended, or will. None while that is not known.
    pub(super) fn end(&self) -> Option<MonoTime> {
        self.waiting.is_empty().then(|| self.running_out.values().copied().fold(self.last, MonoTime::max))
    }

    /// Whether one has begun, acted or ended at that time or later.
    pub(crate) fn any_since(&self, time: MonoTime) -> bool {
        self.count > 0 && self.end().is_none_or(|end| end >= time)
    }

    pub(super) fn rule_acted(&mut self, connection: ConnectionId, throttle: Duration, now: MonoTime) {
        self.note(now);
        self.last = self.last.max(now + throttle);
        self.waiting.insert(connection);
    }

    /// A connection has got a reply, or is gone.
    pub(super) fn wait_ended(&mut self, connection: ConnectionId, now: MonoTime) {
        if self.waiting.remove(&connection) {
            self.note(now);
        }
    }

    pub(super) fn note(&mut self, now: MonoTime) {
        (self.count, self.last) = (self.count + 1, self.last.max(now));
        self.running_out.retain(|_, end| *end > now);
    }

    pub(super) fn fault_changed(&mut self, change: &FaultChange, now: MonoTime) {
        match change {
            FaultChange::Began(id, harm) => self.running_out.extend(harm.lasts.map(|span| (*id, now + span))),
            FaultChange::Ended(id) | FaultChange::Refused(id) => _ = self.running_out.remove(id),
        }
        self.note(now);
    }

    pub(super) fn compare_clocks(&mut self, cluster: MonoTime, now: MonoTime) {
        if std::mem::replace(&mut self.clock_ahead, cluster - now) + CLOCK_JUMP <= self.clock_ahead {
            self.note(now);
        }
    }
}
