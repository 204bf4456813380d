//! A Kafka cluster that fits in a test. It starts in about a millisecond, replicates for real, and fails on command.
//!
//! ```
//! use mootlog::Cluster;
//!
//! let cluster = Cluster::builder().brokers(3).topic("orders", 1, 3).start()?;
//! println!("point any Kafka client at {}", cluster.bootstrap());
//!
//! let leader = cluster.partition("orders", 0)?.leader;
//! cluster.kill(leader)?;
//! cluster.settle()?;
//! assert_ne!(cluster.partition("orders", 0)?.leader, leader);
//! # Ok::<(), mootlog::Error>(())
//! ```

// This crate is where the deterministic core meets the host.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod cluster;
mod data_dir;
mod error;
mod file_disk;
mod memory;
mod server;
#[cfg(feature = "simulation")]
pub mod simulation;

pub use cluster::{Cluster, ClusterBuilder};
pub use error::{Error, ErrorKind};
#[doc(hidden)]
pub use file_disk::FileDisk;
pub use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, Offset};
pub use mootlog_broker::{
    ClusterState, Command, CommandReply, Held, NodeAction, NodeState, NodeStatus, PartitionInfo, ReplicaInfo,
    Target, TopicSpec,
};
pub use mootlog_broker::{
    Condition, Data, GroupInfo, GroupSummary, MemberSummary, OffsetSummary, PartitionLag, RecordInfo,
    RecordQuery, Records, RequestInfo, Rule, RuleAction, RuleId, RuleInfo, SeedRecords, Wait,
};
pub use mootlog_broker::{Fault, Finding, FindingKind, Report};

/// Runs the Rust samples of the README and the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/testing.md")]
    struct Testing;
}
