//! Maps and sets whose order does not depend on a hash, and so is the same in every run.

mod chunked;
mod map;
mod set;

pub(crate) use map::PartitionMap;
pub(crate) use set::PartitionSet;

/// A value for each of the other brokers.
pub(crate) type NodeMap<V> = indexmap::IndexMap<mootlog_base::NodeId, V, rustc_hash::FxBuildHasher>;
