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
//!
//! Start at [`ClusterBuilder`] for the settings and at [`Cluster`] for the faults. A [`Rule`] mistreats chosen
//! requests, a [`Wait`] replaces a sleep, and a [`Report`] says what the clients lost or doubled. A
//! [`Hunt`](hunt::Hunt) searches for the faults that break your test.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cli` | Yes | The `mootlog` program, and `simulation` |
//! | `simulation` | Yes | The `simulation` module, for deterministic tests of your own actors |
//! | `tls` | Yes | TLS listeners, and [`ClusterBuilder::tls`] |
//! | `planted-bugs` | No | The bugs that `mootlog sim --plant` switches on |

// This crate is where the deterministic core meets the host.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod campaign;
mod cluster;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod control;
mod data_dir;
mod descriptors;
mod error;
mod file_disk;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod fixture;
pub mod hunt;
mod join;
mod memory;
mod output;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod page;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod replay;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod run;
mod server;
#[cfg(feature = "simulation")]
pub mod simulation;
#[cfg_attr(not(feature = "tls"), path = "tls/absent.rs")]
mod tls;

pub use bytes::Bytes;
pub use cluster::{Cluster, ClusterBuilder};
#[cfg(all(unix, feature = "cli"))]
#[doc(hidden)]
pub use descriptors::raise_open_files_limit;
pub use error::{Error, ErrorKind};
#[doc(hidden)]
pub use file_disk::FileDisk;
pub use mootlog_base::{
    ApiError, BrokerEpoch, ErrorCode, InvalidUuid, LeaderEpoch, MonoTime, NodeId, Offset, PartitionEpoch,
    PartitionIndex, ProducerId, TopicId, TopicName, TopicPartition, Uuid, WallTime,
};
#[doc(hidden)]
pub use output::OutputFile;
// What a cluster is told.
pub use mootlog_protocol::{Release, UnknownRelease};
pub use mootlog_world::{Access, AclInfo, Acls, BadCertificate, Password, Quota, Rights};
pub use mootlog_world::{
    AppAction, Command, CommandError, Condition, Data, Held, HoldBack, Judging, NodeAction, RecordQuery,
    Rule, RuleAction, RuleId, SeedRecord, SeedRecords, Skew, Target, TopicSpec, Wait,
};
pub use mootlog_world::{Brokers, Extent, Families, Family, FeatureLevels, Injection, On, Outage, Site};
// What it answers.
pub use mootlog_coordinator::group::{GroupSummary, MemberSummary, OffsetSummary};
pub use mootlog_protocol::ConnectionId;
pub use mootlog_report::Fault;
pub use mootlog_report::verdict::{Allow, Expectation, Finding, FindingKind, Outcome, Report, Seen};
pub use mootlog_world::{
    ClusterState, CommandReply, GroupInfo, NodeState, NodeStatus, PartitionInfo, PartitionLag, RecordInfo,
    Records, ReplicaInfo, RequestInfo, RuleInfo,
};

/// Runs the Rust samples of the README and the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;

    #[doc = include_str!("../docs/testing.md")]
    struct Testing;

    #[doc = include_str!("../docs/hunt.md")]
    struct Hunt;

    #[doc = include_str!("../docs/faults.md")]
    struct Faults;
    #[cfg(feature = "tls")]
    #[doc = include_str!("../docs/security.md")]
    struct Security;

    #[cfg(feature = "simulation")]
    #[doc = include_str!("../docs/scenarios.md")]
    struct Scenarios;
}
