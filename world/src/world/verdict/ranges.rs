//! Sets of offsets, whose size depends on their gaps and not on their members.

use std::collections::BTreeMap;
use std::ops::Range;

use mootlog_base::Offset;

/// What one range takes in its tree.
pub(super) const RANGE_BYTES: usize = 32;

/// The start and end of ranges that do not touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::world) struct Ranges(BTreeMap<Offset, Offset>);

impl Ranges {
    /// Returns how many bytes the set grew by.
    pub(super) fn insert(&mut self, Range { mut start, mut end }: Range<Offset>) -> usize {
        if start >= end {
            return 0;
        }
        if let Some(mut last) = self.0.last_entry().filter(|it| (*it.key()..=*it.get()).contains(&start)) {
            last.insert(end.max(*last.get()));
            return 0;
        }
        let mut grown = RANGE_BYTES;
        while let Some((&from, &to)) = self.0.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.0.remove(&from);
            (start, end, grown) = (start.min(from), end.max(to), 0);
        }
        self.0.insert(start, end);
        grown
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Range<Offset>> {
        self.0.iter().map(|(start, end)| *start..*end)
    }

    pub(super) fn count(&self) -> u64 {
        self.iter().map(|range| (range.end - range.start).unsigned_abs()).sum()
    }

    /// The members that lie in `bounds`.
    pub(super) fn within(&self, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
        let first = self.0.range(..=bounds.start).next_back().map_or(bounds.start, |(start, _)| *start);
        let ranges = self.0.range(first..bounds.end.max(first));
        let clipped = ranges.map(move |(start, end)| bounds.start.max(*start)..bounds.end.min(*end));
        clipped.filter(|range| !range.is_empty())
    }

    /// The offsets in `bounds` that are not members.
    pub(super) fn gaps(&self, bounds: Range<Offset>) -> impl Iterator<Item = Range<Offset>> {
        let mut from = bounds.start;
        let members = self.within(bounds.clone()).chain(std::iter::once(bounds.end..bounds.end));
        let gaps = members.map(move |member| std::mem::replace(&mut from, member.end)..member.start);
        gaps.filter(|gap| !gap.is_empty())
    }
}

impl Extend<Range<Offset>> for Ranges {
    fn extend<T: IntoIterator<Item = Range<Offset>>>(&mut self, ranges: T) {
        ranges.into_iter().for_each(|range| _ = self.insert(range));
    }
}

impl FromIterator<Range<Offset>> for Ranges {
    fn from_iter<T: IntoIterator<Item = Range<Offset>>>(ranges: T) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use mootlog_base::Rng;

    use super::*;

    fn members(ranges: impl Iterator<Item = Range<Offset>>) -> Vec<i64> {
        ranges.flat_map(|range| range.start.0..range.end.0).collect()
    }

    #[test]
    fn ranges_behave_as_a_set_of_their_members() {
        let mut rng = Rng::new(1, "ranges");
        for _ in 0..300 {
            let (mut ranges, mut model) = (Ranges::default(), BTreeSet::new());
            for _ in 0..12 {
                let [start, length, from, to] = [40, 6, 45, 45].map(|bound| rng.below(bound) as i64);
                ranges.insert(Offset(start)..Offset(start + length));
                model.extend(start..start + length);
                let (inside, outside): (Vec<_>, Vec<_>) = (from..to).partition(|it| model.contains(it));
                assert_eq!(members(ranges.within(Offset(from)..Offset(to))), inside);
                assert_eq!(members(ranges.gaps(Offset(from)..Offset(to))), outside);
                assert_eq!(ranges.0.len(), model.iter().filter(|it| !model.contains(&(*it - 1))).count());
            }
        }
    }
}
