//! Lets partitions that are in the same state share one copy of it.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::PartitionState;

const SLOTS: usize = 256;
/// Fewer states than this are not worth the table.
const MIN_STATES: usize = 8;

/// The states that one delivery has made lately.
///
/// A few brokers can be arranged in only a few ways, so thousands of new partitions have only a few states among them.
#[derive(Debug, Default)]
pub(crate) struct RecentStates {
    made: usize,
    slots: Vec<Option<Arc<PartitionState>>>,
}

impl RecentStates {
    /// An equal state that was made lately, or else `state` itself.
    pub(crate) fn share(&mut self, state: PartitionState) -> Arc<PartitionState> {
        self.made += 1;
        if self.made < MIN_STATES {
            return Arc::new(state);
        }
        self.slots.resize(SLOTS, None);
        let hash = FxBuildHasher.hash_one((&state.replicas, &state.isr, state.partition_epoch));
        match &mut self.slots[hash as usize % SLOTS] {
            Some(recent) if **recent == state => recent.clone(),
            slot => slot.insert(Arc::new(state)).clone(),
        }
    }
}
