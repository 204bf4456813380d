//! What observers make of a cluster's events.
//!
//! They may look at the brokers, and know nothing of the world or its commands. Nothing that a cluster does
//! depends on them.

mod faults;
#[cfg(feature = "replay")]
pub mod replay;
#[doc(hidden)]
pub mod timeline;
pub mod trace;
pub mod verdict;

pub use faults::{Fault, FaultChange, FaultHistory, FaultId, Harm, Reach};
