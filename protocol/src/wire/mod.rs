//! Kafka's wire protocol: which APIs are served, and how their bytes become values and back.
//!
//! The messages are those of the `kafka-protocol` crate. Produce requests and Fetch responses, which carry the
//! records, have codecs of their own that copy none of them.

mod api;
mod conceal;
mod convert;
mod fetch;
mod frame;
mod guard;
mod legacy;
mod produce;
mod reader;

pub(crate) use api::with_apis;
pub use api::{Request, Response, SERVED, ServedApi};
pub use conceal::conceal;
pub use convert::{TopicKey, millis, text, topic_id, topic_name, wire_uuid};
pub use fetch::{BrokerAddress, FetchResponse, FetchedPartition};
pub use frame::MAX_CONTROL_REQUEST_BYTES;
pub use frame::{Header, decode_request, encode_response};
pub use guard::decode_guarded;
pub use legacy::{commit_time, max_offsets, with_offset_list};
pub use produce::ProduceRequest;

/// Bytes that are not the Kafka message that they should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WireError(String);
