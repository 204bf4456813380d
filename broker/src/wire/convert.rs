//! Between our types and those of `kafka-protocol`.

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{TopicId, Uuid};

pub(crate) fn text(text: impl Into<String>) -> StrBytes {
    StrBytes::from_string(text.into())
}

pub(crate) fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub(crate) fn topic_id(id: uuid::Uuid) -> TopicId {
    TopicId(Uuid::from_u128(id.as_u128()))
}

pub(crate) fn wire_uuid(id: TopicId) -> uuid::Uuid {
    uuid::Uuid::from_u128(id.0.as_u128())
}
