//! One group's progress through one partition.
//!
//! Only the window is kept: the offsets from the first that is unfinished to the last that was handed out. Offsets in
//! the same state share one entry, so memory follows the ranges in flight and not the length of the log.

mod acquire;
mod outcome;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset};
use mootlog_coordinator::share::{DeliveryState, StateBatch};
use mootlog_protocol::ConnectionId;
use rangemap::RangeMap;

pub(crate) use acquire::{Acquired, Extent, Wish};
pub use outcome::Cause;
pub(crate) use outcome::{AckRange, AckType, Change, Update};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharePartition {
    /// Every offset below it is finished.
    start: Offset,
    /// An offset from `start` on that has no entry has not been delivered, as far as this leader knows.
    window: RangeMap<Offset, Delivery>,
    /// Where the window ended when the log's start passed it, until the next records are acquired.
    passed_at: Option<Offset>,
}

/// The settings of a group that bear on its records. They may change between any two calls.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) lock_duration: Duration,
    pub(crate) deliveries: i16,
    pub(crate) window: i64,
    pub(crate) has_portions: bool,
    pub(crate) may_renew: bool,
    pub(crate) has_dead_letters: bool,
}

/// The member of a share group that acquired some records.
#[derive(Debug, PartialEq, Eq)]
pub struct Holder {
    /// Its member id, which alone decides who may acknowledge them.
    pub member: Arc<str>,
    /// Its `client.id`.
    pub client: StrBytes,
    /// The connection of its fetch.
    pub connection: ConnectionId,
    /// How long its locks were for.
    pub lock_duration: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lock {
    pub(crate) holder: Arc<Holder>,
    pub(crate) until: MonoTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Delivery {
    state: State,
    count: i16,
    /// The offsets that were first acquired together with it. Kafka delivers them again together.
    batch: Range<Offset>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum State {
    Acquired(Lock),
    /// An outcome that is being stored. Nobody may act on it, since it is undone if that fails.
    Storing(DeliveryState),
    Settled(DeliveryState),
}

const AVAILABLE: State = State::Settled(DeliveryState::Available);
const ARCHIVED: State = State::Settled(DeliveryState::Archived);

impl SharePartition {
    /// Takes up what the state coordinator has stored. No lock is among that.
    pub(crate) fn load(start: Offset, stored: &[StateBatch]) -> Self {
        let mut partition = Self { start, window: RangeMap::new(), passed_at: None };
        for it in stored {
            let batch = it.first.max(start)..it.last.next();
            let delivery =
                Delivery { state: State::Settled(it.state), count: it.delivery_count, batch: batch.clone() };
            partition.set(batch, delivery);
        }
        partition.advance();
        partition
    }

    pub(crate) fn start(&self) -> Offset {
        self.start
    }

    /// The offset after the window.
    pub(crate) fn end(&self) -> Offset {
        self.window.last_range_value().map_or(self.start, |(offsets, _)| offsets.end)
    }

    /// How many entries it holds.
    pub(crate) fn size(&self) -> usize {
        self.window.len()
    }

    /// How many offsets of the window are finished, or will be once their outcomes are stored.
    pub(crate) fn finished_count(&self) -> i32 {
        let finished = self.window.iter().filter(|(_, it)| match it.state {
            State::Storing(state) | State::Settled(state) => is_finished(state),
            State::Acquired(_) => false,
        });
        finished.map(|(offsets, _)| length(offsets)).sum::<i64>().try_into().unwrap_or(i32::MAX)
    }

    pub(crate) fn next_expiry(&self) -> Option<MonoTime> {
        self.window.iter().filter_map(|(_, it)| Some(it.lock()?.until)).min()
    }

    /// The offsets that wait for their dead letters, with their delivery counts.
    pub(crate) fn archiving(&self) -> impl Iterator<Item = (Range<Offset>, i16)> {
        let waiting =
            self.window.iter().filter(|(_, it)| it.state == State::Settled(DeliveryState::Archiving));
        waiting.map(|(offsets, it)| (offsets.clone(), it.count))
    }

    /// Gives up the offsets below `log_start`, whose records were deleted.
    pub(crate) fn skip_to(&mut self, log_start: Offset) {
        self.passed_at = Some(self.end()).filter(|end| !self.window.is_empty() && *end < log_start);
        self.start_at(log_start);
        self.advance();
    }

    /// Moves the start past the finished offsets.
    fn advance(&mut self) {
        let mut start = self.start;
        for (offsets, delivery) in self.window.iter() {
            if offsets.start > start || !matches!(delivery.state, State::Settled(it) if is_finished(it)) {
                break;
            }
            start = offsets.end;
        }
        self.start_at(start);
    }

    fn start_at(&mut self, start: Offset) {
        if start > self.start {
            self.window.remove(self.start..start);
            self.start = start;
        }
    }

    /// Offsets that the start has passed meanwhile are left out.
    fn set(&mut self, offsets: Range<Offset>, delivery: Delivery) {
        let offsets = offsets.start.max(self.start)..offsets.end;
        if !offsets.is_empty() {
            self.window.insert(offsets, delivery);
        }
    }

    /// The entries for these offsets, cut to them.
    fn within(&self, bounds: Range<Offset>) -> impl Iterator<Item = (Range<Offset>, &Delivery)> {
        let entries = self.window.overlapping(bounds.clone());
        entries.map(move |(offsets, it)| (overlap(offsets, &bounds), it)).filter(|(it, _)| !it.is_empty())
    }
}

impl Delivery {
    fn lock(&self) -> Option<&Lock> {
        match &self.state {
            State::Acquired(lock) => Some(lock),
            State::Storing(_) | State::Settled(_) => None,
        }
    }

    fn with(&self, state: State) -> Self {
        Self { state, count: self.count, batch: self.batch.clone() }
    }
}

fn is_finished(state: DeliveryState) -> bool {
    matches!(state, DeliveryState::Acknowledged | DeliveryState::Archived)
}

fn length(offsets: &Range<Offset>) -> i64 {
    offsets.end - offsets.start
}

fn overlap(a: &Range<Offset>, b: &Range<Offset>) -> Range<Offset> {
    a.start.max(b.start)..a.end.min(b.end)
}
