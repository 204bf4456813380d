//! What becomes of acquired offsets.

use std::ops::Range;

use mootlog_base::{ApiError, ErrorCode, MonoTime, Offset};
use mootlog_coordinator::share::{DeliveryState, StateBatch};

use super::{ARCHIVED, Delivery, Limits, Lock, SharePartition, State, length};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckType {
    Gap,
    Accept,
    Release,
    Reject,
    Renew,
}

/// A member's word on some offsets.
#[derive(Clone, Debug)]
pub(crate) struct AckRange {
    pub(crate) first: Offset,
    pub(crate) last: Offset,
    /// One for all offsets, or one for each.
    pub(crate) types: Vec<AckType>,
}

/// Why a member of a share group no longer holds some offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It said that they have no records.
    Gap,
    /// It accepted them.
    Accepted,
    /// It released them.
    Released,
    /// It rejected them.
    Rejected,
    /// It held them for too long.
    LockExpired,
    /// Its session ended.
    SessionClosed,
}

#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) offsets: Range<Offset>,
    pub(crate) cause: Cause,
    pub(crate) state: DeliveryState,
    pub(crate) lock: Lock,
    before: Delivery,
}

/// Outcomes to store. Once that has ended, it goes back to [`SharePartition::conclude`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Update {
    pub(crate) changes: Vec<Change>,
}

impl Change {
    pub(crate) fn delivery_count(&self) -> i16 {
        self.before.count
    }

    /// Whether it holds only once it is stored. Nobody waits to hear of an expiry, so that holds at once.
    pub(crate) fn is_tentative(&self) -> bool {
        self.cause != Cause::LockExpired
    }
}

impl Update {
    pub(crate) fn batches(&self) -> Vec<StateBatch> {
        let batch = |it: &Change| StateBatch {
            first: it.offsets.start,
            last: it.offsets.end - 1,
            state: it.state,
            delivery_count: it.delivery_count(),
        };
        self.changes.iter().map(batch).collect()
    }
}

impl AckRange {
    /// Its runs of offsets that have one type.
    fn runs(&self) -> impl Iterator<Item = (Range<Offset>, AckType)> {
        let mut next = self.first;
        self.types.chunk_by(|a, b| a == b).map(move |run| {
            let end = if self.types.len() == 1 { self.last.next() } else { next + run.len() as i64 };
            (std::mem::replace(&mut next, end)..end, run[0])
        })
    }
}

impl SharePartition {
    /// Applies all of a member's `ranges`, which ascend, or none. Offsets below the start always succeed.
    pub(crate) fn acknowledge(
        &mut self,
        member: &str,
        ranges: &[AckRange],
        limits: &Limits,
        now: MonoTime,
    ) -> Result<Update, ApiError> {
        let mut named: Vec<(Range<Offset>, Delivery, AckType)> = Vec::new();
        for range in ranges.iter().filter(|it| it.last >= self.start) {
            self.check_bounds(range)?;
            for (offsets, kind) in range.runs() {
                let held = self.held(member, offsets.start.max(self.start)..offsets.end)?;
                if kind == AckType::Renew && !limits.may_renew && !held.is_empty() {
                    return Err(ErrorCode::INVALID_RECORD_STATE.because("this group may not renew its locks"));
                }
                if named.last().is_some_and(|(before, ..)| before.end > offsets.start) {
                    return Err(ErrorCode::INVALID_RECORD_STATE.because("an offset is named twice"));
                }
                named.extend(held.into_iter().map(|(offsets, delivery)| (offsets, delivery, kind)));
            }
        }
        let mut update = Update::default();
        for (offsets, delivery, kind) in named {
            let cause = match kind {
                AckType::Gap => Cause::Gap,
                AckType::Accept => Cause::Accepted,
                AckType::Release => Cause::Released,
                AckType::Reject => Cause::Rejected,
                AckType::Renew => {
                    self.renew(offsets, &delivery, now + limits.lock_duration);
                    continue;
                }
            };
            update.changes.extend(self.unlock(offsets, delivery, cause, limits));
        }
        Ok(update)
    }

    /// Releases all that a member holds, since its session has ended.
    pub(crate) fn release(&mut self, member: &str, limits: &Limits) -> Update {
        self.unlock_all(|lock| &*lock.holder.member == member, Cause::SessionClosed, limits)
    }

    pub(crate) fn expire(&mut self, now: MonoTime, limits: &Limits) -> Update {
        self.unlock_all(|lock| lock.until <= now, Cause::LockExpired, limits)
    }

    /// Makes an update hold if it was stored, and else gives the offsets back to their holders.
    pub(crate) fn conclude(&mut self, update: &Update, is_stored: bool) {
        for change in update.changes.iter().filter(|it| it.is_tentative()) {
            let state = if is_stored { State::Settled(change.state) } else { change.before.state.clone() };
            self.set(change.offsets.clone(), change.before.with(state));
        }
        self.advance();
    }

    /// Finishes offsets that have waited for their dead letters, and returns what to store.
    pub(crate) fn archive(&mut self, offsets: Range<Offset>) -> Vec<StateBatch> {
        let waiting = Vec::from_iter(self.within(offsets).map(|(offsets, it)| (offsets, it.with(ARCHIVED))));
        let archive = |(offsets, delivery): (Range<Offset>, Delivery)| {
            let (first, last, delivery_count) = (offsets.start, offsets.end - 1, delivery.count);
            self.set(offsets, delivery);
            StateBatch { first, last, state: DeliveryState::Archived, delivery_count }
        };
        waiting.into_iter().map(archive).collect()
    }

    /// Kafka tells a range that ends where nothing was acquired from one that begins before all it knows of.
    fn check_bounds(&self, range: &AckRange) -> Result<(), ApiError> {
        let first = range.first.max(self.start);
        if self.window.first_range_value().is_none_or(|(known, _)| known.start > first) {
            return Err(ErrorCode::INVALID_RECORD_STATE.because(format!("offset {first} is not acquired")));
        }
        if !self.window.contains_key(&range.last) {
            return Err(
                ErrorCode::INVALID_REQUEST.because(format!("offset {} was never acquired", range.last))
            );
        }
        Ok(())
    }

    fn held(&self, member: &str, offsets: Range<Offset>) -> Result<Vec<(Range<Offset>, Delivery)>, ApiError> {
        let own = self.within(offsets.clone());
        let own = own.filter(|(_, it)| it.lock().is_some_and(|lock| &*lock.holder.member == member));
        let own = Vec::from_iter(own.map(|(offsets, it)| (offsets, it.clone())));
        if own.iter().map(|(it, _)| length(it)).sum::<i64>() < length(&offsets) {
            let (first, last) = (offsets.start, offsets.end - 1);
            let reason =
                format!("the member does not hold all of {first} to {last}; a lock may have expired");
            return Err(ErrorCode::INVALID_RECORD_STATE.because(reason));
        }
        Ok(own)
    }

    fn renew(&mut self, offsets: Range<Offset>, delivery: &Delivery, until: MonoTime) {
        if let Some(lock) = delivery.lock() {
            self.set(offsets, delivery.with(State::Acquired(Lock { until, holder: lock.holder.clone() })));
        }
    }

    fn unlock_all(&mut self, is_chosen: impl Fn(&Lock) -> bool, cause: Cause, limits: &Limits) -> Update {
        let chosen = self.window.iter().filter(|(_, it)| it.lock().is_some_and(&is_chosen));
        let chosen = Vec::from_iter(chosen.map(|(offsets, it)| (offsets.clone(), it.clone())));
        let changes = chosen.into_iter().filter_map(|(offsets, it)| self.unlock(offsets, it, cause, limits));
        Update { changes: changes.collect() }
    }

    fn unlock(
        &mut self,
        offsets: Range<Offset>,
        before: Delivery,
        cause: Cause,
        limits: &Limits,
    ) -> Option<Change> {
        let given_up =
            if limits.has_dead_letters { DeliveryState::Archiving } else { DeliveryState::Archived };
        let state = match cause {
            Cause::Gap => DeliveryState::Archived,
            Cause::Accepted => DeliveryState::Acknowledged,
            Cause::Rejected => given_up,
            Cause::Released | Cause::LockExpired | Cause::SessionClosed => {
                if before.count >= limits.deliveries { given_up } else { DeliveryState::Available }
            }
        };
        let change = Change { offsets, cause, state, lock: before.lock()?.clone(), before };
        let state = if change.is_tentative() { State::Storing(state) } else { State::Settled(state) };
        self.set(change.offsets.clone(), change.before.with(state));
        Some(change)
    }
}
