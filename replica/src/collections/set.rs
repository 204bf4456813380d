//! A set of partitions.

use mootlog_base::PartitionId;

use super::PartitionMap;

/// The keys of a [`PartitionMap`], in its order.
#[derive(Clone, Debug, Default)]
pub(crate) struct PartitionSet(PartitionMap<()>);

impl PartitionSet {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn contains(&self, id: &PartitionId) -> bool {
        self.0.position(id).is_some()
    }

    /// Returns whether the partition is new to the set.
    pub(crate) fn insert(&mut self, id: PartitionId) -> bool {
        let before = self.len();
        self.0.get_or_insert_with(id, || ());
        self.len() > before
    }

    pub(crate) fn swap_remove(&mut self, id: &PartitionId) {
        self.0.swap_remove(id);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// The partition at this position of the order.
    pub(crate) fn at(&self, position: usize) -> PartitionId {
        self.0.at(position)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = PartitionId> {
        self.0.iter().map(|(id, ())| id)
    }
}
