//! The coordinators: state machines over the replicated logs of the internal topics.

mod codec;
pub(crate) mod group;
mod host;
mod pattern;
pub(crate) mod transaction;

pub(crate) use host::{CommitId, Host, StateRecord, Stored, partition_for};
