//! Sets of offsets, whose size depends on their gaps and not on their members.

use std::ops::Range;

use mootlog_base::Offset;
use rangemap::RangeSet;

/// What one range takes in its tree.
pub(crate) const RANGE_BYTES: usize = 48;
/// What the collections spend on any other entry, besides the text in it.
pub(crate) const ENTRY_BYTES: usize = 384;

/// A [`RangeSet`] that takes empty ranges too, where that would panic.
#[derive(Clone, Debug, Default)]
pub(crate) struct Offsets(RangeSet<Offset>);

impl Offsets {
    pub(crate) fn insert(&mut self, range: Range<Offset>) {
        if !range.is_empty() {
            self.0.insert(range);
        }
    }

    pub(crate) fn remove(&mut self, range: Range<Offset>) {
        if !range.is_empty() {
            self.0.remove(range);
        }
    }

    pub(crate) fn contains(&self, offset: Offset) -> bool {
        self.0.contains(&offset)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<Offset>> {
        self.0.iter().cloned()
    }

    /// The members that lie in `bounds`.
    pub(crate) fn within(&self, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
        let overlapping = self.0.overlapping(bounds.clone());
        overlapping.map(move |range| overlap(range, &bounds)).filter(|range| !range.is_empty())
    }

    /// What is left without the offsets in `others`.
    pub(crate) fn without(mut self, others: impl IntoIterator<Item = Range<Offset>>) -> Self {
        others.into_iter().for_each(|range| self.remove(range));
        self
    }

    pub(crate) fn count(&self) -> u64 {
        self.iter().map(|range| length(&range)).sum()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.len() * RANGE_BYTES
    }
}

pub(crate) fn overlap(a: &Range<Offset>, b: &Range<Offset>) -> Range<Offset> {
    a.start.max(b.start)..a.end.min(b.end)
}

pub(crate) fn length(range: &Range<Offset>) -> u64 {
    (range.end - range.start).max(0).unsigned_abs()
}

impl FromIterator<Range<Offset>> for Offsets {
    fn from_iter<T: IntoIterator<Item = Range<Offset>>>(ranges: T) -> Self {
        Self(ranges.into_iter().filter(|range| !range.is_empty()).collect())
    }
}
