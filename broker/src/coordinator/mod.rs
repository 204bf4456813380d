//! The coordinators: state machines over the replicated logs of the internal topics.

pub(crate) mod group;
mod host;
mod pattern;
mod transaction;
