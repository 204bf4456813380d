//! The coordinators: state machines over the replicated logs of the internal topics.
//!
//! Their broker drives them through [`Coordinator`], and they reach it only through [`Host`].
//! To test an application, use the `mootlog` crate.

// What is public here serves mootlog's own crates, and much of it mirrors Kafka's messages field by field.
#![allow(missing_docs)]

mod codec;
mod event;
#[cfg(test)]
mod fake_host;
pub mod group;
mod host;
mod lifecycle;
mod pattern;
pub mod share;
pub mod transaction;

pub use event::{CoordinatorEvent, GroupReason, TransactionChange};
pub use host::{CommitId, Host, StateRecord, Stored, partition_for};
pub use lifecycle::{Coordinator, Peer};

/// How long a coordinator waits before it tries again to read a log after a disk error.
const RELOAD_BACKOFF: std::time::Duration = std::time::Duration::from_secs(1);
