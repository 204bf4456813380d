//! How the batches of a write are laid over those that are stored.

use std::collections::BTreeMap;
use std::ops::Range;

use mootlog_base::Offset;

use super::message::{ShareState, StateBatch};

/// Makes batches ordered and disjoint, joins equal neighbours, and drops what lies below `start`.
///
/// Where two overlap, the higher delivery count wins, and then the later state. So the order of the batches does not
/// matter, and a write that is repeated changes nothing.
pub(super) fn merge<'a>(
    batches: impl Iterator<Item = &'a StateBatch>,
    start: Option<Offset>,
) -> Vec<StateBatch> {
    // The offset after a batch's last may not fit 64 bits.
    let mut edges = Vec::new();
    for batch in batches {
        let first = start.map_or(batch.first, |start| start.max(batch.first));
        if first <= batch.last {
            let rank = (batch.delivery_count, batch.state);
            edges.extend([(i128::from(first.0), rank, 1), (i128::from(batch.last.0) + 1, rank, -1)]);
        }
    }
    edges.sort_by_key(|(at, ..)| *at);
    let (mut merged, mut open) = (Vec::<StateBatch>::new(), BTreeMap::<_, i64>::new());
    for (&(at, rank, step), &(next, ..)) in edges.iter().zip(edges.iter().skip(1)) {
        *open.entry(rank).or_default() += step;
        if open[&rank] == 0 {
            open.remove(&rank);
        }
        let Some(&(delivery_count, state)) = open.keys().next_back().filter(|_| at < next) else { continue };
        let (first, last) = (Offset(at as i64), Offset((next - 1) as i64));
        match merged.last_mut() {
            Some(it)
                if it.last.next() == first && (it.delivery_count, it.state) == (delivery_count, state) =>
            {
                it.last = last;
            }
            _ => merged.push(StateBatch { first, last, state, delivery_count }),
        }
    }
    merged
}

impl ShareState {
    /// The start offset, moved past what this stored state shows as finished. The stored one trails by a write.
    pub fn first_unfinished(&self) -> Option<Offset> {
        let first = self.unfinished(self.start_offset?, Offset::MAX).next();
        Some(first.map_or(Offset::MAX, |run| run.start))
    }

    /// How many offsets above [`Self::first_unfinished`] are finished.
    pub fn finished_out_of_order(&self) -> i64 {
        let first = self.first_unfinished();
        let finished = self.batches.iter().filter(|it| it.state.is_finished() && Some(it.first) > first);
        finished.fold(0, |sum, it| sum.saturating_add(it.last.next().0.saturating_sub(it.first.0)))
    }

    /// The runs of offsets from `from` up to `end` that this stored state does not show as finished.
    pub fn unfinished(&self, from: Offset, end: Offset) -> impl Iterator<Item = Range<Offset>> {
        let finished = self.batches.iter().filter(|batch| batch.state.is_finished());
        let mut next = self.start_offset.map_or(from, |start| start.max(from));
        let gaps = finished.map(|batch| (batch.first, batch.last.next())).chain([(end, end)]).map(
            move |(first, after)| {
                let gap = next..first.min(end);
                next = next.max(after);
                gap
            },
        );
        gaps.filter(|gap| !gap.is_empty())
    }
}
