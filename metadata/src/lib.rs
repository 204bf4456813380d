//! A KRaft-style metadata log, and what a broker makes of it.
//!
//! Metadata flows one way. The controller writes [records](record) to its log; a [`Loader`] replays them into
//! a [`MetadataImage`] and describes each step as a [`MetadataDelta`]; and a delta's
//! [local changes](MetadataDelta::local_changes) tell one broker what to do. A controller of your own answers
//! a leader's AlterPartition with [`IsrProposal::decide`]. With the `quorum` feature, the `quorum` module adds a
//! whole controller, its Raft log and a broker's client of it.
//!
//! ```
//! use mootlog_metadata::base::{BrokerEpoch, NodeId, Offset, PartitionId, TopicId, Uuid};
//! use mootlog_metadata::record::{PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord, TopicRecord};
//! use mootlog_metadata::{Loader, LocalRole, MetadataBatch};
//!
//! let orders = PartitionId::new(TopicId(Uuid::from_u128(7)), 0);
//! let mut loader = Loader::new();
//!
//! // A broker must be registered before it can lead or join an ISR. Its epoch is the offset of that record.
//! let brokers = [1, 2, 3].map(|id| RegisterBrokerRecord::new(NodeId(id), BrokerEpoch(i64::from(id) - 1)).into());
//! loader.load([&MetadataBatch::new(Offset(0), brokers.into())])?;
//! loader.load([&MetadataBatch::new(loader.next_offset(), vec![
//!     TopicRecord::new("orders", orders.topic).into(),
//!     PartitionRecord::new(orders, [1, 2, 3].map(NodeId)).into(),
//! ])])?;
//!
//! // Broker 3 falls behind. The ISR shrinks, and broker 1 still leads in the same leader epoch.
//! let shrink = PartitionChangeRecord::new(orders).with_isr([1, 2].map(NodeId));
//! let delta = loader.load([&MetadataBatch::new(loader.next_offset(), vec![shrink.into()])])?;
//! let change = delta.local_changes(NodeId(1)).next().unwrap();
//! assert_eq!(change.role, LocalRole::Leader { elected: false });
//! assert_eq!(change.state.partition_epoch.0, 1);
//! # Ok::<(), mootlog_metadata::LoadError>(())
//! ```

pub mod access;
mod alter_partition;
mod batch;
mod change;
#[cfg(feature = "quorum")]
mod controller;
mod fast_forward;
pub mod features;
mod image;
mod isr;
pub mod kraft;
mod loader;
#[cfg(feature = "quorum")]
pub mod quorum;
pub mod record;

// Their types are in this crate's signatures.
pub use {mootlog_base as base, mootlog_storage as storage};

pub use alter_partition::IsrDecision;
pub use batch::{MetadataBatch, MetadataSnapshot};
pub use fast_forward::FastForward;
pub use image::{
    BrokerRegistration, Configs, LocalChange, LocalRole, MetadataDelta, MetadataImage, Nodes, PartitionDelta,
    PartitionState, ReplayError, TopicImage,
};
pub use isr::{AlterPartitionOutcome, IsrAccepted, IsrProposal};
pub use loader::{LoadError, Loader};
pub use record::resource::ConfigResource;
