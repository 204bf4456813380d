//! The coordinators: state machines over the replicated logs of the internal topics.

mod host;
mod transaction;
