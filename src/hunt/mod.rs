//! Searching for the faults that break a test.
//!
//! A hunt runs the test without faults to learn which requests it sends. It then runs it again and again, each time
//! with a fault at one of those requests, and later with a second fault aimed at the recovery from the first. A
//! failure is repeated, shrunk and saved as a script.
//!
//! ```
//! use std::time::Duration;
//! use mootlog::Cluster;
//! use mootlog::hunt::{Hunt, Outcome};
//!
//! let cluster = Cluster::builder().topic("orders", 1, 3);
//! let hunted = Hunt::new().duration(Duration::from_secs(60)).run(cluster, |cluster| {
//!     // Your test runs here, with its clients on `cluster.bootstrap()`.
//!     # _ = cluster;
//!     Ok::<(), mootlog::Error>(())
//! })?;
//! // This one has no client, which `hunted.assert_nothing_found()` would not accept.
//! assert_eq!(hunted.outcome, Outcome::Untested);
//! # Ok::<(), mootlog::Error>(())
//! ```

mod candidates;
mod closure;
mod hunted;
mod lengths;
mod library_bugs;
mod options;
#[cfg(feature = "cli")]
mod page;
mod pool;
#[cfg(feature = "cli")]
mod program;
mod reaction;
#[cfg(feature = "cli")]
mod report;
mod saved;
mod search;
mod sites;
mod suspect;
#[cfg(test)]
mod tests;
mod trial;

pub use hunted::{Failure, Hunted, Outcome};
pub use options::Hunt;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use program::Program;
