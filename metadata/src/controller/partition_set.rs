//! An ordered set of partitions that takes about a bit for each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use mootlog_base::{PartitionId, TopicId};

const WORD_BITS: i32 = u64::BITS as i32;

/// One word for each run of a topic's partitions that has a member.
#[derive(Debug, Default, PartialEq)]
pub(super) struct PartitionSet(BTreeMap<(TopicId, i32), u64>);

/// A partition's word, and its bit there.
fn place(id: PartitionId) -> ((TopicId, i32), u64) {
    ((id.topic, id.index.0.div_euclid(WORD_BITS)), 1 << id.index.0.rem_euclid(WORD_BITS))
}

impl PartitionSet {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn insert(&mut self, id: PartitionId) {
        let (word, bit) = place(id);
        *self.0.entry(word).or_default() |= bit;
    }

    pub(super) fn remove(&mut self, id: PartitionId) {
        let (word, bit) = place(id);
        if let Entry::Occupied(mut word) = self.0.entry(word) {
            *word.get_mut() &= !bit;
            if *word.get() == 0 {
                word.remove();
            }
        }
    }

    /// In order of id.
    pub(super) fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.0.iter().flat_map(|(&(topic, number), &word)| {
            // Each step clears the lowest bit.
            let rests =
                std::iter::successors(Some(word), |rest| Some(rest & (rest - 1)).filter(|it| *it != 0));
            rests.map(move |rest| PartitionId::new(topic, number * WORD_BITS + rest.trailing_zeros() as i32))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use mootlog_base::{Rng, Uuid};

    use super::*;

    #[test]
    fn it_holds_what_a_tree_holds_in_the_same_order() {
        let (mut rng, mut set, mut model) = (Rng::new(1, "set"), PartitionSet::default(), BTreeSet::new());
        for _ in 0..2_000 {
            let index = [-70, i32::MIN, i32::MAX - 139][rng.index(3)] + rng.index(140) as i32;
            let id = PartitionId::new(TopicId(Uuid::from_u128(rng.index(2) as u128)), index);
            if model.insert(id) {
                set.insert(id);
            } else {
                model.remove(&id);
                set.remove(id);
            }
        }
        assert!(set.iter().eq(model.iter().copied()));
        model.into_iter().for_each(|id| set.remove(id));
        assert!(set.is_empty());
    }
}
