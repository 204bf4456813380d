//! The partitions of one topic.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use mootlog_base::PartitionIndex;

use super::PartitionState;

const PAGE_SIZE: i32 = 32;

type Page = [Option<Arc<PartitionState>>; PAGE_SIZE as usize];

/// Each partition's state, by index. Clones share the pages that neither has changed.
///
/// Indexes nearly always count from 0 without gaps, so a page is an array. A log may still name any index.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Partitions {
    pages: OrdMap<i32, Arc<Page>>,
    count: usize,
}

/// A partition's page, and its slot there.
fn place(index: PartitionIndex) -> (i32, usize) {
    (index.0.div_euclid(PAGE_SIZE), index.0.rem_euclid(PAGE_SIZE) as usize)
}

impl Partitions {
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn get(&self, index: PartitionIndex) -> Option<&Arc<PartitionState>> {
        let (page, slot) = place(index);
        self.pages.get(&page)?[slot].as_ref()
    }

    pub(super) fn get_mut(&mut self, index: PartitionIndex) -> Option<&mut Arc<PartitionState>> {
        let (page, slot) = place(index);
        Arc::make_mut(self.pages.get_mut(&page)?)[slot].as_mut()
    }

    /// Returns the state that it replaces.
    pub(super) fn insert(
        &mut self,
        index: PartitionIndex,
        state: Arc<PartitionState>,
    ) -> Option<Arc<PartitionState>> {
        let (page, slot) = place(index);
        let page = match self.pages.get_mut(&page) {
            Some(page) => page,
            None => self.pages.entry(page).or_default(),
        };
        let before = Arc::make_mut(page)[slot].replace(state);
        self.count += usize::from(before.is_none());
        before
    }

    /// In order of index.
    pub(super) fn iter(&self) -> impl Iterator<Item = (PartitionIndex, &Arc<PartitionState>)> {
        // Most topics are small, and the search of their one page ends at the last partition.
        let slots = self.pages.iter().flat_map(|(number, page)| {
            let index = move |slot: usize| PartitionIndex(number * PAGE_SIZE + slot as i32);
            page.iter().enumerate().filter_map(move |(slot, state)| Some((index(slot), state.as_ref()?)))
        });
        slots.take(self.count)
    }
}

impl fmt::Debug for Partitions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::PartitionRecord;

    #[test]
    fn any_index_is_kept_in_order_and_a_clone_stays_as_it_was() {
        let state = |epoch: i32| {
            Arc::new(PartitionState::from(&PartitionRecord {
                leader_epoch: epoch.into(),
                ..Default::default()
            }))
        };
        let indexes = [i32::MIN, -33, -1, 0, 31, 32, i32::MAX];
        let mut partitions = Partitions::default();
        for index in indexes.into_iter().rev() {
            assert_eq!(partitions.insert(index.into(), state(index)), None);
        }
        let earlier = partitions.clone();
        assert_eq!(partitions.insert(31.into(), state(7)), Some(state(31)));
        assert_eq!((partitions.len(), partitions.get(31.into())), (7, Some(&state(7))));
        assert_eq!(partitions.get(1.into()), None);
        let listed = earlier.iter().map(|(index, state)| (index.0, state.leader_epoch.0));
        assert!(listed.eq(indexes.map(|index| (index, index))));
    }
}
