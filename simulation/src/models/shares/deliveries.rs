//! What one share group has been given of one partition, and the promises about that (KIP-932).
//!
//! A lock lives in the memory of one leader, so times are compared only within a leader epoch, on that leader's
//! clock. A leader may acquire at any moment between a fetch and its answer, so each rule takes the moment that
//! suits the leader best.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, MonoTime, Offset};

use crate::models::{Verdict, must};

pub(super) const DOUBLE_DELIVERY: &str = "share-double-delivery";
pub(super) const RETURNED: &str = "share-finished-returned";
pub(super) const DELIVERY_COUNT: &str = "share-delivery-count";
pub(super) const SKIPPED: &str = "share-skipped";

/// A member's request at a leader, from its arrival to its answer.
#[derive(Clone, Debug)]
pub(super) struct Exchange {
    pub(super) member: StrBytes,
    pub(super) asked: MonoTime,
    pub(super) answered: MonoTime,
    /// The leader's epoch at those two moments.
    pub(super) epochs: [LeaderEpoch; 2],
}

impl Exchange {
    /// How its leader epoch lies to that of `other`, if that is sure.
    fn compare_epochs(&self, other: &Self) -> Option<Ordering> {
        let ([first, last], [others_first, others_last]) = (self.epochs, other.epochs);
        match () {
            () if last < others_first => Some(Ordering::Less),
            () if first > others_last => Some(Ordering::Greater),
            () => (first == last && self.epochs == other.epochs).then_some(Ordering::Equal),
        }
    }

    fn shares_epoch(&self, other: &Self) -> bool {
        self.compare_epochs(other) == Some(Ordering::Equal)
    }

    /// Whether its leader must have known what `earlier` stored. One that has been deposed cannot.
    fn follows(&self, earlier: &Self) -> bool {
        match self.compare_epochs(earlier) {
            Some(Ordering::Greater) => true,
            Some(Ordering::Equal) => self.asked > earlier.answered,
            Some(Ordering::Less) | None => false,
        }
    }
}

/// What a member says of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Acknowledgement {
    /// It accepts or rejects it.
    Finish,
    Release,
    Renew,
    /// It found no record at that offset.
    Gap,
}

/// What a member is told of its acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Confirmed,
    Refused,
    /// It may or may not have been stored.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) lock: Duration,
    pub(super) deliveries: i16,
}

#[derive(Debug)]
struct Delivery {
    fetch: Exchange,
    count: i16,
    /// The earliest moment at which its lock may have ended.
    held_until: MonoTime,
}

#[derive(Debug, Default)]
struct Record {
    deliveries: Vec<Delivery>,
    /// The confirmed acknowledgements of its holders, each with the count of the delivery that it ended.
    stored: Vec<(Exchange, Acknowledgement, i16)>,
    may_be_finished: bool,
    /// The highest count that it was acquired with while its batch was missing.
    gap_count: i16,
}

impl Record {
    fn highest_count(&self) -> i16 {
        self.deliveries.iter().map(|it| it.count).fold(self.gap_count, i16::max)
    }

    /// A stored outcome binds every later leader, even one that fetched before the outcome was confirmed.
    fn check_stored(&self, offset: Offset) -> Verdict {
        for (acknowledged, outcome, stored_count) in &self.stored {
            for Delivery { fetch, count, .. } in
                self.deliveries.iter().filter(|it| it.fetch.follows(acknowledged))
            {
                let (member, epoch, by) = (&fetch.member, fetch.epochs[1], &acknowledged.member);
                must!(
                    RETURNED,
                    *outcome == Acknowledgement::Release,
                    "gives offset {offset} to {member} in epoch {epoch}, though {by} was told that it is finished"
                );
                must!(
                    DELIVERY_COUNT,
                    count > stored_count,
                    "counts {count} deliveries of offset {offset}, though {by} has released delivery {stored_count}"
                );
            }
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(super) struct Deliveries {
    records: BTreeMap<Offset, Record>,
}

/// What has happened around a fetch that bears on its records.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Circumstances {
    /// When its own session first closed since it arrived, which releases what it has acquired.
    pub(super) closed: Option<MonoTime>,
    /// When a session of the group last closed at that leader. With the last one, a leader forgets what it has not stored.
    pub(super) last_closed: Option<MonoTime>,
    /// How many fetches may have acquired records without saying so.
    pub(super) unseen: i16,
}

impl Deliveries {
    /// A fetch has been answered with `offset`.
    pub(super) fn deliver(
        &mut self,
        fetch: &Exchange,
        (offset, count): (Offset, i16),
        limits: Limits,
        around: Circumstances,
    ) -> Verdict {
        let record = self.records.entry(offset).or_default();
        let most =
            limits.deliveries.min(record.highest_count().saturating_add(around.unseen).saturating_add(1));
        must!(
            DELIVERY_COUNT,
            (1..=most).contains(&count),
            "counts {count} deliveries of offset {offset}, not 1 to {most}"
        );
        let held_until = around.closed.into_iter().fold(fetch.asked + limits.lock, MonoTime::min);
        for other in record.deliveries.iter().filter(|it| it.fetch.shares_epoch(fetch)) {
            must!(
                DOUBLE_DELIVERY,
                other.held_until <= fetch.answered || held_until <= other.fetch.answered,
                "gives offset {offset} to {}, while {} holds it",
                fetch.member,
                other.fetch.member
            );
            let may_have_forgotten = around.last_closed >= Some(other.fetch.asked);
            must!(
                DELIVERY_COUNT,
                count > other.count || !fetch.follows(&other.fetch) || may_have_forgotten,
                "counts {count} deliveries of offset {offset}, after {} in the same epoch",
                other.count
            );
        }
        record.deliveries.push(Delivery { fetch: fetch.clone(), count, held_until });
        record.check_stored(offset)
    }

    /// A fetch has acquired an offset that this leader has compacted away. The next leader may still have its record.
    pub(super) fn count_gap(&mut self, offset: Offset, count: i16) {
        let record = self.records.entry(offset).or_default();
        record.gap_count = record.gap_count.max(count);
    }

    /// An acknowledgement has arrived. Returns the count of the delivery that it is for, if its sender surely holds that.
    pub(super) fn begin(&mut self, request: &Exchange, offset: Offset, said: Acknowledgement) -> Option<i16> {
        let deliveries = self.records.get_mut(&offset)?.deliveries.iter_mut();
        let mut own =
            deliveries.filter(|it| it.fetch.member == request.member && it.fetch.shares_epoch(request));
        let held = own.find(|it| it.held_until > request.asked)?;
        if said != Acknowledgement::Renew {
            held.held_until = request.asked;
        }
        Some(held.count)
    }

    /// It has not been refused, and so may have been stored.
    pub(super) fn may_be_stored(&mut self, offset: Offset, said: Acknowledgement) {
        self.records.entry(offset).and_modify(|it| it.may_be_finished |= said == Acknowledgement::Finish);
    }

    /// It has ended. `held` is what [`Self::begin`] returned, unless the log no longer has the offset: below its
    /// start offset a leader confirms anything, and stores nothing.
    pub(super) fn end(
        &mut self,
        request: &Exchange,
        (offset, said): (Offset, Acknowledgement),
        held: Option<i16>,
        answer: Answer,
        limits: Limits,
    ) -> Verdict {
        if answer != Answer::Refused {
            self.may_be_stored(offset, said);
        }
        let Some(record) = self.records.get_mut(&offset) else { return Ok(()) };
        let Some(count) = held.filter(|_| answer == Answer::Confirmed) else { return Ok(()) };
        if said == Acknowledgement::Renew {
            let mut own = record.deliveries.iter_mut().filter(|it| it.fetch.member == request.member);
            let held = own.find(|it| it.fetch.shares_epoch(request) && it.held_until > request.answered);
            held.into_iter().for_each(|it| it.held_until = request.asked + limits.lock);
            return Ok(());
        }
        // A release at the limit archives.
        let outcome = if count >= limits.deliveries { Acknowledgement::Finish } else { said };
        record.stored.push((request.clone(), outcome, count));
        record.check_stored(offset)
    }

    /// A member's session has closed at the leader that is in `epoch`.
    pub(super) fn close(&mut self, member: &StrBytes, epoch: LeaderEpoch, now: MonoTime) {
        let deliveries = self.records.values_mut().flat_map(|record| &mut record.deliveries);
        for held in deliveries.filter(|it| it.fetch.member == *member && it.fetch.epochs[1] == epoch) {
            held.held_until = held.held_until.min(now);
        }
    }

    /// Whether a member may have finished the record, or its deliveries may have reached the limit.
    pub(super) fn may_be_done(&self, offset: Offset, limits: Limits, unseen: i16) -> bool {
        let record = self.records.get(&offset);
        record.is_some_and(|it| it.may_be_finished)
            || record.map_or(0, Record::highest_count).saturating_add(unseen) >= limits.deliveries
    }

    pub(super) fn count_of(&self, offset: Offset) -> i16 {
        self.records.get(&offset).map_or(0, Record::highest_count)
    }
}
