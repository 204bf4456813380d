//! The switch between a program and its mutants. It is added to a copy of `mootlog-base`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// The mutant that is on.
pub static ACTIVE: AtomicUsize = AtomicUsize::new(usize::MAX);
/// The mutants that may have changed the run so far, had they been on.
pub static REACHED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];

/// Whether to take the mutated branch.
#[inline]
pub fn is_on(mutant: usize) -> bool {
    REACHED[mutant].store(true, Relaxed);
    ACTIVE.load(Relaxed) == mutant
}

/// The value of a mutated condition.
#[inline]
pub fn choose(mutant: usize, original: bool, mutated: bool) -> bool {
    if original != mutated && is_on(mutant) { mutated } else { original }
}
