//! One-line hooks through which the simulator sees into the code that it runs, and steers it.

mod bug;
mod mark;
mod rare;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub use bug::Bug;
pub use mark::Mark;
pub use rare::RarePath;

use crate::Rng;

/// Declares a list of named sites.
macro_rules! sites {
    ($(#[$doc:meta])* $list:ident { $($(#[$site_doc:meta])* $site:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $list {
            $($(#[$site_doc])* #[doc = concat!("\n\n`", $name, "`")] $site,)*
        }

        impl $list {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$site),*];

            /// The name that people see and type.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$site => $name,)*
                }
            }
        }
    };
}
use sites;

/// One world's coverage marks, rare paths and planted bug. Clones share their counts.
///
/// The default counts marks, takes no rare path and has no bug.
#[derive(Clone, Debug)]
pub struct Probes(Arc<Shared>);

// Atomics only make the handle `Sync`. A world runs on one thread at a time, so plain loads and stores do.
#[derive(Debug)]
struct Shared {
    marks: [AtomicU64; Mark::ALL.len()],
    /// Each path's own generator, or 0 where the path is switched off.
    rare: [AtomicU64; RarePath::ALL.len()],
    #[cfg(feature = "planted-bugs")]
    bug: std::sync::OnceLock<Bug>,
}

impl Default for Probes {
    fn default() -> Self {
        Self(Arc::new(Shared {
            marks: std::array::from_fn(|_| AtomicU64::new(0)),
            rare: std::array::from_fn(|_| AtomicU64::new(0)),
            #[cfg(feature = "planted-bugs")]
            bug: std::sync::OnceLock::new(),
        }))
    }
}

impl Probes {
    /// Notes that a seldom-taken branch was reached.
    pub fn mark(&self, mark: Mark) {
        let count = &self.0.marks[mark as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }

    /// How often `mark` was reached.
    pub fn hits(&self, mark: Mark) -> u64 {
        self.0.marks[mark as usize].load(Relaxed)
    }

    /// Makes [`Probes::rare`] say yes to `path` about one time in four.
    pub fn enable(&self, path: RarePath, rng: &mut Rng) {
        self.0.rare[path as usize].store(rng.next_u64() | 1, Relaxed);
    }

    /// Switches every rare path off.
    pub fn disable_rare_paths(&self) {
        self.0.rare.iter().for_each(|state| state.store(0, Relaxed));
    }

    /// Whether to take a legal but unusual path this time.
    pub fn rare(&self, path: RarePath) -> bool {
        let state = &self.0.rare[path as usize];
        // An odd multiplier keeps an odd state odd and zero zero.
        let next = state.load(Relaxed).wrapping_mul(0xd134_2543_de82_ef95);
        state.store(next, Relaxed);
        next >> 62 == 3
    }

    /// Switches `bug` on for good. A world has at most one.
    #[cfg(feature = "planted-bugs")]
    pub fn plant(&self, bug: Bug) {
        assert_eq!(*self.0.bug.get_or_init(|| bug), bug, "another bug is already planted");
    }

    /// Whether the guard beside this call is to be skipped.
    #[cfg(feature = "planted-bugs")]
    pub fn planted(&self, bug: Bug) -> bool {
        self.0.bug.get() == Some(&bug)
    }

    /// Always false, as this build lacks the `planted-bugs` feature, so the faulty branch compiles away.
    #[cfg(not(feature = "planted-bugs"))]
    #[inline(always)]
    pub const fn planted(&self, _bug: Bug) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_path_is_taken_only_when_enabled_and_then_sometimes() {
        let probes = Probes::default();
        let taken = || (0..1000).filter(|_| probes.rare(RarePath::ShortFetch)).count();
        assert_eq!(taken(), 0);
        probes.enable(RarePath::ShortFetch, &mut Rng::new(0, "test"));
        assert!((200..300).contains(&taken()));
    }

    #[test]
    fn clones_share_their_marks() {
        let probes = Probes::default();
        probes.clone().mark(Mark::StalePartitionEpochSkipped);
        assert_eq!(probes.hits(Mark::StalePartitionEpochSkipped), 1);
    }
}
