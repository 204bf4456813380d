//! Which offsets a fetch gets.

use std::ops::Range;

use mootlog_base::Offset;
use rangemap::RangeSet;

use super::{ARCHIVED, AVAILABLE, Delivery, Limits, Lock, SharePartition, State, length, overlap};

/// How much a fetch asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wish {
    pub(crate) max_records: i64,
    /// New offsets are split into ranges of at least this many, at the boundaries of stored batches.
    pub(crate) batch_size: i64,
    /// Whether `max_records` may cut a batch (KIP-1206). If not, it is rounded up.
    pub(crate) is_exact: bool,
}

/// The offsets of one stored batch.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub(crate) offsets: Range<Offset>,
    /// Whether the group must not see it, because it reads only what is committed.
    pub(crate) is_aborted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Acquired {
    pub(crate) offsets: Range<Offset>,
    pub(crate) delivery_count: i16,
}

/// The offsets that one fetch has picked so far, each as it was before.
struct Picking<'a> {
    wish: Wish,
    limits: &'a Limits,
    stored: &'a [Extent],
    picked: Vec<(Range<Offset>, Delivery)>,
    /// How many more it may pick.
    budget: i64,
}

impl SharePartition {
    /// The lowest offset that a fetch could get, unless the window is full and has none.
    pub(crate) fn next_offset(&self, limits: &Limits) -> Option<Offset> {
        let mut next = self.start;
        for (offsets, delivery) in self.window.iter() {
            if offsets.start > next || delivery.state == AVAILABLE {
                return Some(next);
            }
            next = offsets.end;
        }
        (next - self.start < limits.window).then_some(next)
    }

    /// Locks offsets of the `stored` batches, which were read from [`Self::next_offset`] on.
    pub(crate) fn acquire(
        &mut self,
        lock: &Lock,
        wish: Wish,
        stored: &[Extent],
        limits: &Limits,
    ) -> Vec<Acquired> {
        let Some((first, last)) = stored.first().zip(stored.last()) else { return Vec::new() };
        self.archive_compacted(first.offsets.start);
        let Some(from) = self.next_offset(limits) else { return Vec::new() };
        // As in Kafka, the room in the window also limits what is delivered again, until there is none.
        let (room, until) = match limits.window - (self.end() - self.start) {
            room @ 1.. => (room, last.offsets.end),
            ..=0 => (self.end() - from, last.offsets.end.min(self.end())),
        };
        let mut picking =
            Picking { wish, limits, stored, picked: Vec::new(), budget: wish.max_records.min(room) };
        let mut at = from;
        while at < until && picking.budget > 0 {
            at = match self.window.get(&at) {
                Some(delivery) => self.pick_again(&mut picking, at..delivery.batch.end.min(until)),
                None => self.pick_new(&mut picking, at..until),
            };
        }
        let mut acquired = self.lock(lock, picking);
        // Kafka then hands out the whole of a batch that the log's start cuts. Any outcome of the deleted part succeeds.
        if let (Some(passed_at), Some(range), false) =
            (self.passed_at.take(), acquired.first_mut(), wish.is_exact)
            && first.offsets.contains(&range.offsets.start)
        {
            range.offsets.start = first.offsets.start.max(passed_at);
        }
        acquired
    }

    /// Nothing is stored from the next offset up to `first`, so nobody could ever finish those offsets.
    fn archive_compacted(&mut self, first: Offset) {
        if first <= self.start {
            return;
        }
        let lost = self.start..first;
        let available = self.within(lost.clone()).filter(|(_, it)| it.state == AVAILABLE);
        let mut lost = Vec::from_iter(self.window.gaps(&lost).map(|it| (it.clone(), Delivery::new(it))));
        lost.extend(available.map(|(offsets, it)| (offsets, it.clone())));
        if !lost.is_empty() {
            lost.into_iter().for_each(|(offsets, it)| self.set(offsets, it.with(ARCHIVED)));
            self.advance();
        }
    }

    /// Picks offsets that have no entry, from the start of `offsets`, and returns where to go on.
    fn pick_new(&mut self, picking: &mut Picking<'_>, offsets: Range<Offset>) -> Offset {
        let known = self.within(offsets.clone()).next().map_or(offsets.end, |(it, _)| it.start);
        let wanted = offsets.start + picking.budget;
        let mut ends = picking.stored.iter().map(|it| it.offsets.end);
        let end = ends.find(|end| *end >= wanted).map_or(known, |end| end.min(known));
        let mut from = offsets.start;
        if picking.wish.is_exact {
            // The rest of a batch that the limit cuts joins the window all the same.
            self.set(from..end, Delivery::new(from..end));
            picking.pick(from..end.min(wanted), Delivery::new(from..end));
            return end;
        }
        for boundary in picking.stored.iter().map(|it| it.offsets.start).take_while(|it| *it < end) {
            if boundary - from >= picking.wish.batch_size.max(1) {
                picking.pick(from..boundary, Delivery::new(from..boundary));
                from = boundary;
            }
        }
        picking.pick(from..end, Delivery::new(from..end));
        end
    }

    /// Picks the available ones among offsets that were first acquired together, and returns where to go on.
    ///
    /// Records near the delivery limit come in ever smaller portions, and alone at their last delivery, so that one
    /// bad record does not take its neighbours with it.
    fn pick_again(&self, picking: &mut Picking<'_>, offsets: Range<Offset>) -> Offset {
        let available = || self.within(offsets.clone()).filter(|(_, it)| it.state == AVAILABLE);
        let limit = if picking.limits.has_portions { picking.limits.deliveries } else { i16::MAX };
        let suspect_from = (limit - limit / 2).max(2);
        let is_suspect = available().any(|(_, it)| it.count >= suspect_from);
        if is_suspect && !picking.picked.is_empty() {
            return Offset::MAX;
        }
        let mut portion = if picking.wish.is_exact { picking.budget } else { i64::MAX };
        let mut taken = 0;
        for (run, delivery) in available() {
            if limit > 2 && delivery.count >= limit - 1 {
                portion = 1;
            } else if delivery.count >= suspect_from {
                let halvings = (delivery.count - suspect_from + 1).min(62);
                portion = portion.min((length(&delivery.batch) >> halvings).max(1));
            }
            let count = length(&run).min(portion - taken);
            if count <= 0 {
                break;
            }
            picking.pick(run.start..run.start + count, delivery.clone());
            taken += count;
        }
        if is_suspect { Offset::MAX } else { offsets.end }
    }

    /// The aborted records among those picked are archived instead.
    fn lock(&mut self, lock: &Lock, picking: Picking<'_>) -> Vec<Acquired> {
        let aborted = picking.stored.iter().filter(|it| it.is_aborted);
        let aborted = RangeSet::from_iter(aborted.map(|it| it.offsets.clone()));
        let mut acquired = Vec::new();
        for (offsets, before) in picking.picked {
            let count = before.count.saturating_add(1);
            for hidden in aborted.overlapping(&offsets) {
                self.set(overlap(hidden, &offsets), before.with(ARCHIVED));
            }
            for offsets in aborted.gaps(&offsets) {
                self.set(offsets.clone(), Delivery { count, ..before.with(State::Acquired(lock.clone())) });
                acquired.push(Acquired { offsets, delivery_count: count });
            }
        }
        // Kafka moves the start past aborted records with the next outcome. A window full of them would never have one.
        if !aborted.is_empty() && self.next_offset(picking.limits).is_none() {
            self.advance();
        }
        acquired
    }
}

impl Picking<'_> {
    fn pick(&mut self, offsets: Range<Offset>, before: Delivery) {
        self.budget -= length(&offsets);
        self.picked.push((offsets, before));
    }
}

impl Delivery {
    fn new(batch: Range<Offset>) -> Self {
        Self { state: AVAILABLE, count: 0, batch }
    }
}
