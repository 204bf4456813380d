//! A Kafka cluster as one deterministic state machine, the [`World`].
//!
//! The world owns the brokers and controllers, the links between them, their disks and the clocks. It opens no
//! socket and reads no clock: a server feeds it real connections, and a simulator feeds it model clients.
//! To test an application, use the `mootlog` crate, which wraps this one. To embed a world, this is the only
//! dependency: it exports the crates whose types it takes.
//!
//! ```
//! use mootlog_world::base::Now;
//! use mootlog_world::protocol::settings::Settings;
//! use mootlog_world::{CommandId, Input, World, WorldConfig};
//!
//! let mut world = World::in_memory(WorldConfig::new(Settings::for_brokers(3), 7), Now::default())?;
//! for line in ["settle", "create-topic orders replicas=1,2,3", "kill 1", "settle"] {
//!     world.input(Input::Command(CommandId(0), line.parse()?));
//!     while world.step().is_some() {}
//! }
//! assert_eq!(world.state().partitions[0].leader, 2.into());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod command;
mod framing;
#[doc(hidden)]
pub mod line;
pub mod plan;
#[doc(hidden)]
pub mod recording;
mod world;

// Their types are in this crate's signatures.
pub use {
    bytes, kafka_protocol, mootlog_base as base, mootlog_broker as broker,
    mootlog_coordinator as coordinator, mootlog_metadata as metadata, mootlog_protocol as protocol,
    mootlog_replica as replica, mootlog_report as report, mootlog_storage as storage,
};

#[doc(hidden)]
pub use command::api_named;
pub use command::{Access, BadCertificate, FeatureLevels, Guards, Password, Quota, Rights};
pub use command::{
    AppAction, Command, CommandError, CommandId, Condition, Data, FIRST_CONTROLLER, Held, HoldBack, Judging,
    NodeAction, RecordQuery, Rule, RuleAction, RuleId, RuleInfo, SeedRecord, SeedRecords, Skew, TopicSpec,
    Wait,
};
pub use command::{Brokers, Extent, Families, Family, Injection, On, Outage, Site};
pub use framing::RequestBuffer;
pub use line::Target;
pub use world::ChaosConfig;
#[doc(hidden)]
pub use world::Tapped;
pub use world::{AclInfo, Acls, LoginStep};
pub use world::{
    Advertised, ClusterState, CommandReply, Event, Input, NodeState, NodeStatus, Output, PartitionInfo,
    ReplicaInfo, Step, StoredReleases, World, WorldConfig, WorldError,
};
pub use world::{GroupInfo, PartitionLag, RecordInfo, Records, RequestInfo, RuleHit};
