//! A process's random numbers.

use std::collections::BTreeMap;

use mootlog_base::Rng;

/// A stream for each size of request. A library that seeds a static on first use then shifts few others' numbers.
#[derive(Debug)]
pub(super) struct Entropy {
    seed: u64,
    by_size: BTreeMap<usize, Rng>,
    /// For what the simulation chooses on the process's behalf.
    pub(super) choices: Rng,
}

impl Entropy {
    pub(super) fn new(mut rng: Rng) -> Self {
        Self { seed: rng.next_u64(), by_size: BTreeMap::new(), choices: rng }
    }

    pub(super) fn bytes(&mut self, size: usize) -> Vec<u8> {
        let rng = self.by_size.entry(size).or_insert_with(|| Rng::new(self.seed ^ size as u64, "entropy"));
        std::iter::repeat_with(|| rng.next_u64().to_le_bytes()).flatten().take(size).collect()
    }
}
