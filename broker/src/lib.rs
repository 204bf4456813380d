//! A Kafka broker, and a [`World`] of them, as deterministic state machines.
//!
//! The world owns the brokers and controllers, the links between them, their disks and the clocks. It opens no
//! socket and reads no clock: a server feeds it real connections, and a simulator feeds it model clients.
//! To test an application, use the `mootlog` crate, which wraps this one.
//!
//! ```
//! use std::sync::Arc;
//! use mootlog_base::{Now, Probes};
//! use mootlog_broker::settings::Settings;
//! use mootlog_broker::{CommandId, Input, World, WorldConfig};
//! use mootlog_storage::MemoryDisk;
//!
//! let config = WorldConfig::new(Settings::for_brokers(3), 7);
//! let mut world = World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default())?;
//! for line in ["settle", "create-topic orders replicas=1,2,3", "kill 1", "settle"] {
//!     world.input(Input::Command(CommandId(0), line.parse()?));
//!     while world.step().is_some() {}
//! }
//! assert_eq!(world.state().partitions[0].leader, 2.into());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod call;
mod command;
mod coordinator;
mod node;
#[doc(hidden)]
pub mod recording;
mod rule;
pub mod settings;
#[doc(hidden)]
pub mod timeline;
#[doc(hidden)]
pub mod wire;
mod world;

pub use call::ConnectionId;
#[doc(hidden)]
pub use command::{CONDITIONS, USAGE, Usage, quote};
pub use command::{
    Command, CommandError, CommandId, CommandReply, Condition, Data, Held, HoldBack, NodeAction, RecordQuery,
    Rule, RuleAction, RuleId, RuleInfo, SeedRecords, Skew, Target, TopicSpec, Wait,
};
pub use coordinator::group::{GroupSummary, MemberSummary, OffsetSummary};
pub use node::{Broker, Message, Traffic};
pub use world::{
    Advertised, ClusterState, Event, FIRST_CONTROLLER, Input, NodeState, NodeStatus, Output, PartitionInfo,
    ReplicaInfo, Step, World, WorldConfig, WorldError,
};
pub use world::{ChaosConfig, Fault, Finding, FindingKind, Report};
pub use world::{GroupInfo, PartitionLag, RecordInfo, Records, RequestInfo, RuleHit};
