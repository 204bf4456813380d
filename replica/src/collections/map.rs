//! A map from partitions that stays in the processor's caches while it is walked topic by topic.

use std::ops::{Index, IndexMut};

use mootlog_base::{PartitionId, TopicId};
use rustc_hash::FxBuildHasher;

use super::chunked::ChunkedVec;

/// So many positions fill one cache line.
const PAGE_SIZE: usize = 16;
const VACANT: u32 = u32::MAX;

/// Where each of some neighbouring partitions is among the entries.
type Page = [u32; PAGE_SIZE];

#[allow(clippy::disallowed_types, reason = "it is never iterated, and its hash has no seed")]
type Pages = std::collections::HashMap<(TopicId, u32), Page, FxBuildHasher>;

/// Keeps its entries in the order of insertion, except that the last takes the place of one that is removed.
///
/// Deltas and fetches list a topic's partitions together. Hashing each one would miss the caches at every step once
/// there are many, so this hashes only the page that neighbours share.
#[derive(Clone, Debug)]
pub(crate) struct PartitionMap<V> {
    entries: ChunkedVec<(PartitionId, V)>,
    pages: Pages,
}

/// A partition's page, and its slot there.
fn place(id: &PartitionId) -> ((TopicId, u32), usize) {
    let index = id.index.0.cast_unsigned();
    ((id.topic, index / PAGE_SIZE as u32), index as usize % PAGE_SIZE)
}

impl<V> Default for PartitionMap<V> {
    fn default() -> Self {
        Self { entries: ChunkedVec::default(), pages: Pages::default() }
    }
}

impl<V> PartitionMap<V> {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get(&self, id: &PartitionId) -> Option<&V> {
        Some(&self.entries[self.position(id)?].1)
    }

    pub(crate) fn get_mut(&mut self, id: &PartitionId) -> Option<&mut V> {
        let position = self.position(id)?;
        Some(&mut self.entries[position].1)
    }

    /// The partition's value, which is `make`'s if it had none.
    pub(crate) fn get_or_insert_with(&mut self, id: PartitionId, make: impl FnOnce() -> V) -> &mut V {
        let (key, slot) = place(&id);
        let position = &mut self.pages.entry(key).or_insert([VACANT; PAGE_SIZE])[slot];
        if *position == VACANT {
            *position = self.entries.len().try_into().expect("a broker has fewer than 2^32 partitions");
            self.entries.push((id, make()));
        }
        &mut self.entries[*position as usize].1
    }

    pub(crate) fn swap_remove(&mut self, id: &PartitionId) -> Option<V> {
        let (key, slot) = place(id);
        let page = self.pages.get_mut(&key).filter(|page| page[slot] != VACANT)?;
        let position = std::mem::replace(&mut page[slot], VACANT);
        if *page == [VACANT; PAGE_SIZE] {
            self.pages.remove(&key);
        }
        let (_, value) = self.entries.swap_remove(position as usize);
        if (position as usize) < self.len() {
            let (key, slot) = place(&self.at(position as usize));
            self.pages.get_mut(&key).expect("every entry has a page")[slot] = position;
        }
        Some(value)
    }

    /// Removes every entry, and keeps room for a few times as many pages as there were.
    pub(crate) fn clear(&mut self) {
        // Clearing takes time in proportion to the capacity, and a map may once have held every partition.
        let pages = 4 * self.pages.len().max(16);
        self.entries.clear();
        self.pages.clear();
        if self.pages.capacity() > 2 * pages {
            self.pages.shrink_to(pages);
        }
    }

    /// The partition at this position of the order.
    pub(super) fn at(&self, position: usize) -> PartitionId {
        self.entries[position].0
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (PartitionId, &V)> {
        self.entries.iter().map(|(id, value)| (*id, value))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (PartitionId, &mut V)> {
        self.entries.iter_mut().map(|(id, value)| (*id, value))
    }

    pub(super) fn position(&self, id: &PartitionId) -> Option<usize> {
        let (key, slot) = place(id);
        let position = self.pages.get(&key)?[slot];
        (position != VACANT).then_some(position as usize)
    }
}

impl<V> Index<&PartitionId> for PartitionMap<V> {
    type Output = V;

    fn index(&self, id: &PartitionId) -> &V {
        self.get(id).expect("the partition is in the map")
    }
}

impl<V> IndexMut<&PartitionId> for PartitionMap<V> {
    fn index_mut(&mut self, id: &PartitionId) -> &mut V {
        self.get_mut(id).expect("the partition is in the map")
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use mootlog_base::{Rng, Uuid};

    use super::*;

    #[test]
    fn it_holds_what_an_index_map_holds_in_the_same_order() {
        let mut rng = Rng::new(1, "partition map");
        let (mut map, mut model) = (PartitionMap::default(), IndexMap::<_, _, FxBuildHasher>::default());
        for step in 0..5_000 {
            let index = [-20, i32::MIN, i32::MAX - 39][rng.index(3)] + rng.index(40) as i32;
            let id = PartitionId::new(TopicId(Uuid::from_u128(rng.index(2) as u128)), index);
            match rng.index(500) {
                0 => {
                    map.clear();
                    model.clear();
                }
                1..250 => assert_eq!(map.swap_remove(&id), model.swap_remove(&id)),
                _ => assert_eq!(map.get_or_insert_with(id, || step), model.entry(id).or_insert(step)),
            }
            assert_eq!(map.get(&id), model.get(&id));
            assert!(map.iter().eq(model.iter().map(|(id, value)| (*id, value))));
        }
        model.keys().for_each(|id| assert_eq!(map.swap_remove(id).as_ref(), model.get(id)));
        assert!(map.pages.is_empty());
    }
}
