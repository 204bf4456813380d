//! The controllers, and a broker's client of them.
//!
//! A [`ControllerNode`] is one voter of the Raft quorum that keeps the metadata log. The leader is the active
//! controller: it alone writes records, and it answers only once they are committed. A [`ControllerClient`]
//! finds it, registers a broker, keeps that broker's session alive, replays the log and carries requests.
//!
//! Neither does any I/O but through a [`Disk`](mootlog_storage::Disk), and both are driven by the same five
//! methods: `receive`, `peer_reset` and `fire_timers` put in, and `poll_message` and `next_deadline` take out.
//! Messages may be delayed, reordered or lost. While none is, nothing waits for a timer:
//!
//! ```
//! use std::{sync::Arc, time::Duration};
//!
//! use mootlog_base::{ApiError, NodeId, Now, Probes, Rng};
//! use mootlog_metadata::quorum::*;
//! use mootlog_metadata::{ConfigResource, Configs};
//! use mootlog_storage::MemoryDisk;
//!
//! #[derive(Debug)]
//! struct AnySetting;
//! impl ConfigSchema for AnySetting {
//!     fn validate(&self, _: &ConfigResource, _: &Configs) -> Result<(), ApiError> { Ok(()) }
//!     fn list_default(&self, _: &ConfigResource, _: &str) -> Option<String> { None }
//! }
//!
//! let (voter, broker, now, probes) = (NodeId(100), NodeId(1), Now::default(), Probes::default());
//! let config = ControllerConfig::new(voter, [voter], Arc::new(AnySetting));
//! let disk = Arc::new(MemoryDisk::new());
//! let mut node = ControllerNode::start(config, disk, Rng::new(0, "voter"), probes.clone(), now)?;
//! let mut client = ControllerClient::new(ClientConfig::new(broker, [voter]), Rng::new(0, "broker"), probes, now);
//!
//! let mut exchange = |client: &mut ControllerClient| {
//!     while let Some((_, message)) = client.poll_message() {
//!         node.receive(broker, message, now);
//!         while let Some((_, reply)) = node.poll_message() {
//!             client.receive(voter, reply, now);
//!         }
//!     }
//! };
//! exchange(&mut client);
//! assert!(client.image().is_active(broker));
//!
//! let topics = vec![NewTopic::new("orders", 6, 1)];
//! client.call(ControllerRequest::CreateTopics { topics, validate_only: false }, Duration::from_secs(30), now);
//! exchange(&mut client);
//! assert_eq!(client.image().partition_count(), 6);
//! # Ok::<(), StartError>(())
//! ```

mod active;
mod calls;
mod client;
mod consensus;
mod folder;
mod format;
mod link;
mod log;
mod logger;
// The simulator's models read the messages. Their form is no promise.
#[doc(hidden)]
pub mod message;
mod node;
mod stored;
mod transition;

pub use calls::RequestId;
pub use client::{ClientConfig, ClientEvent, ControllerClient};
pub use message::{Message, MessageKind};
pub use node::{ControllerNode, StartError};
pub use stored::StoredLog;

pub use crate::controller::request::{
    AccessChange, ConfigChange, ConfigOp, ControllerRequest, ElectionType, FeatureChange, FeatureUpdate,
    NewPartitions, NewTopic, QuotaChange, TopicRef,
};
pub use crate::controller::response::{
    ControllerResponse, CreatedTopic, DeletedTopic, Outcomes, QuorumDescription, QuorumMember,
};
pub use crate::controller::settings::{ConfigSchema, ControllerConfig};
