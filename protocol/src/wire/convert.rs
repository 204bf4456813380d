//! Between our types and those of `kafka-protocol`.

use std::time::Duration;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, TopicId, Uuid};
use mootlog_metadata::{MetadataImage, TopicImage};

pub fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub fn topic_id(id: uuid::Uuid) -> TopicId {
    TopicId(Uuid::from_u128(id.as_u128()))
}

pub fn wire_uuid(id: TopicId) -> uuid::Uuid {
    uuid::Uuid::from_u128(id.0.as_u128())
}

/// A timeout from the wire, where a negative one means no wait.
pub fn millis(millis: i32) -> Duration {
    Duration::from_millis(millis.max(0).unsigned_abs().into())
}

/// A topic as a request names it: by id in the newer versions of some (KIP-516).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TopicKey {
    Name(StrBytes),
    Id(TopicId),
}

impl TopicKey {
    /// The topic of an entry that has a name or an id, by its version. Only a response may have both.
    pub fn either(name: &TopicName, id: uuid::Uuid) -> Self {
        if name.is_empty() && !id.is_nil() { Self::Id(topic_id(id)) } else { Self::Name(name.0.clone()) }
    }

    /// The topic in `image`, or the error for its absence.
    pub fn find<'a>(&self, image: &'a MetadataImage) -> Result<&'a TopicImage, ErrorCode> {
        match self {
            Self::Name(name) => image.topic_named(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            Self::Id(id) => image.topic(*id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        }
    }
}
