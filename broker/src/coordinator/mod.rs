//! The coordinators: state machines over the replicated logs of the internal topics.

mod codec;
#[cfg(test)]
mod fake_host;
pub(crate) mod group;
mod host;
mod pattern;
pub(crate) mod transaction;

pub(crate) use host::{CommitId, Host, StateRecord, Stored, partition_for};

/// How long a coordinator waits before it tries again to read a log that the disk would not give it.
const RELOAD_BACKOFF: std::time::Duration = std::time::Duration::from_secs(1);
