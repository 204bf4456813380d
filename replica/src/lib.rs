//! Kafka's `ReplicaManager`: the part of a broker that turns metadata into replicas, and keeps them in step.
//!
//! It applies partition state **idempotently**. An older partition epoch changes nothing. Follower progress is
//! reset, the epoch's start offset moved and an epoch-cache entry written only when the leader epoch really
//! rises, and an update that keeps the leader epoch restarts no fetcher (KAFKA-13790). What it did comes back
//! as [`Transition`] values, and goes to the `state_change` target of `tracing`.
//!
//! It does no I/O and needs no broker. Deltas, batches, messages and time go in; [`Effect`]s come out. The example
//! `fake_broker` is a whole cluster with a controller of its own. Here two managers, joined by a loop, commit a record:
//!
//! ```
//! use std::sync::Arc;
//! use mootlog_replica::base::{BrokerEpoch, NodeId, Now, Offset, PartitionId, TopicId, Uuid};
//! use mootlog_replica::metadata::record::{PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord, TopicRecord};
//! use mootlog_replica::metadata::{Loader, MetadataBatch};
//! use mootlog_replica::{Acks, Effect, FetcherAction, ReplicaConfig, ReplicaManager};
//! use mootlog_replica::storage::{BatchBuilder, MemoryDisk, Origin};
//!
//! let (now, brokers) = (Now::default(), [NodeId(0), NodeId(1)]);
//! let orders = PartitionId::new(TopicId(Uuid::from_u128(7)), 0);
//! let mut managers = brokers.map(|id| ReplicaManager::new(ReplicaConfig::new(id), Arc::new(MemoryDisk::new())));
//!
//! let mut loader = Loader::new();
//! let delta = loader.load([&MetadataBatch::new(Offset(0), vec![
//!     RegisterBrokerRecord::new(brokers[0], BrokerEpoch(0)).into(),
//!     RegisterBrokerRecord::new(brokers[1], BrokerEpoch(1)).into(),
//!     TopicRecord::new("orders", orders.topic).into(),
//!     PartitionRecord::new(orders, brokers).into(),
//! ])])?;
//! assert!(managers[0].apply(&delta, loader.image(), now)[0].epoch_entry_written);
//! assert_eq!(managers[1].apply(&delta, loader.image(), now)[0].fetcher, FetcherAction::Started);
//!
//! let batch = BatchBuilder::new().record(now.wall, None, Some(b"tea")).build_checked();
//! managers[0].append(orders, batch, Origin::Coordinator, Acks::All, now)?;
//! for turn in [1, 0, 1, 0, 1, 0] {
//!     while let Some(effect) = managers[turn].poll_effect(now) {
//!         if let Effect::Send { to, message } = effect {
//!             managers[to.0 as usize].receive(brokers[turn], message, now);
//!         }
//!     }
//! }
//! assert_eq!(managers[0].partition(orders).unwrap().log().high_watermark(), Offset(1));
//!
//! // A change that keeps the leader epoch writes no epoch entry and leaves the fetcher running.
//! let change = PartitionChangeRecord::new(orders).with_isr([brokers[0]]);
//! let delta = loader.load([&MetadataBatch::new(Offset(4), vec![change.into()])])?;
//! assert!(!managers[0].apply(&delta, loader.image(), now)[0].epoch_entry_written);
//! assert_eq!(managers[1].apply(&delta, loader.image(), now)[0].fetcher, FetcherAction::Kept);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod collections;
mod config;
mod context;
mod effect;
mod fetcher;
mod manager;
// The simulator's models read the messages. Their form is no promise.
#[doc(hidden)]
pub mod message;
mod partition;
mod session;
mod throttle;
mod transition;
mod waits;

// Their types are in this crate's signatures.
pub use {mootlog_base as base, mootlog_metadata as metadata, mootlog_storage as storage};

pub use config::{ReplicaConfig, TopicConfig};
pub use effect::{Change, Effect};
pub use manager::{Acks, ReplicaManager};
pub use message::{EpochEnd, FetchSpec, Isolation, ReplicaMessage};
pub use partition::{Fetched, FollowerProgress, Leadership, ListedOffset, OffsetQuery, Partition};
pub use throttle::ThrottledReplicas;
pub use transition::{FetcherAction, Outcome, Role, Transition};
pub use waits::WaitId;
