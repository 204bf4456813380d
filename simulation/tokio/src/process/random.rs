//! Where random bytes come from: a process's seed, or before `main` a fixed one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use ahash::random_state::{RandomSource, set_random_source};
use mootlog_base::Rng;

use super::entropy::Entropy;
use super::guest::with_guest;

static IS_STARTING: AtomicBool = AtomicBool::new(false);
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// ahash's own source is a counter that all threads share. This one is that only outside a process.
struct HasherSeeds(AtomicUsize);

impl RandomSource for HasherSeeds {
    fn gen_hasher_seed(&self) -> usize {
        let simulated = with_guest(|guest| Some(guest.state().entropy.choices.next_u64() as usize));
        simulated.unwrap_or_else(|| self.0.fetch_add(std::ptr::from_ref(self).addr(), Relaxed))
    }
}

/// Runs before `main`, and takes over the keys that ahash draws once for the whole binary.
pub extern "C" fn at_start() {
    _ = set_random_source(HasherSeeds(AtomicUsize::new(0)));
    IS_STARTING.store(true, Relaxed);
    ahash::RandomState::new();
    IS_STARTING.store(false, Relaxed);
    IS_INSTALLED.store(true, Relaxed);
}

pub(super) fn is_installed() -> bool {
    IS_INSTALLED.load(Relaxed)
}

/// None if the caller is to get the kernel's.
pub(super) fn simulated(size: usize) -> Option<Vec<u8>> {
    let fixed = || IS_STARTING.load(Relaxed).then(|| Entropy::new(Rng::new(0, "start")).bytes(size));
    with_guest(|guest| Some(guest.state().entropy.bytes(size))).or_else(fixed)
}
