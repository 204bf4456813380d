//! Kafka's wire protocol: which APIs are served, and how their bytes become values and back.
//!
//! The messages are those of the `kafka-protocol` crate. Produce requests and Fetch responses, which carry the
//! records, have codecs of their own that copy none of them.

mod api;
mod convert;
mod guard;

pub(crate) use api::{Request, Response};
pub use api::{SERVED, ServedApi};
pub(crate) use convert::{text, topic_id, topic_name, wire_uuid};
pub use guard::decode_guarded;

/// Bytes that are not the Kafka message that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WireError(String);
