//! The names and ids of topics and partitions.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::PartitionIndex;

/// Sixteen bytes, shown as Kafka shows them: URL-safe base64 without padding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Message)]
#[prost(skip_debug)]
#[serde(into = "String", try_from = "String")]
pub struct Uuid(#[prost(fixed64, tag = 1)] u64, #[prost(fixed64, tag = 2)] u64);

/// Text that is not a [`Uuid`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not 16 bytes in URL-safe base64")]
pub struct InvalidUuid(String);

impl Uuid {
    /// All zeros, which Kafka uses for "none".
    pub const ZERO: Self = Self(0, 0);

    /// The id whose bytes are those of `value`, big-endian.
    pub const fn from_u128(value: u128) -> Self {
        Self((value >> 64) as u64, value as u64)
    }

    /// The inverse of [`Uuid::from_u128`].
    pub const fn as_u128(self) -> u128 {
        (self.0 as u128) << 64 | self.1 as u128
    }

    /// The id with these bytes, in wire order.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self::from_u128(u128::from_be_bytes(bytes))
    }

    /// The bytes, in wire order.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.as_u128().to_be_bytes()
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&URL_SAFE_NO_PAD.encode(self.to_bytes()))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Uuid {
    type Err = InvalidUuid;

    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let bytes = URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self::from_bytes).ok_or_else(|| InvalidUuid(text.into()))
    }
}

impl TryFrom<String> for Uuid {
    type Error = InvalidUuid;

    fn try_from(text: String) -> Result<Self, InvalidUuid> {
        text.parse()
    }
}

impl From<Uuid> for String {
    fn from(id: Uuid) -> Self {
        id.to_string()
    }
}

/// Tells a topic from an earlier one of the same name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Message)]
#[serde(transparent)]
pub struct TopicId(#[prost(message, required, tag = 1)] pub Uuid);

impl TopicId {
    /// The id of no topic.
    pub const ZERO: Self = Self(Uuid::ZERO);
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A topic's name, cheap to clone. Any text can be held; [`TopicName::check`] says whether Kafka allows it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicName(Arc<str>);

impl TopicName {
    /// Where group coordinators keep their state.
    pub const CONSUMER_OFFSETS: &str = "__consumer_offsets";
    /// Where transaction coordinators keep their state.
    pub const TRANSACTION_STATE: &str = "__transaction_state";
    /// The topic that holds the outcomes of share groups' records.
    pub const SHARE_GROUP_STATE: &str = "__share_group_state";
    const MAX_LENGTH: usize = 249;

    /// Applies Kafka's rule for names, which also keeps a name from leaving the folder that stores it.
    pub fn check(name: &str) -> Result<(), String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        if matches!(name, "" | "." | "..") {
            Err(format!("a topic cannot be named {name:?}"))
        } else if name.len() > Self::MAX_LENGTH {
            Err(format!("a topic name has at most {} characters, not {}", Self::MAX_LENGTH, name.len()))
        } else if !name.chars().all(allowed) {
            Err(format!("topic name {name:?} may hold only ASCII letters, digits, '.', '_' and '-'"))
        } else {
            Ok(())
        }
    }

    /// Whether only a coordinator may write to a topic of this name.
    pub fn is_internal(name: &str) -> bool {
        matches!(name, Self::CONSUMER_OFFSETS | Self::TRANSACTION_STATE | Self::SHARE_GROUP_STATE)
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for TopicName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for TopicName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for TopicName {
    fn from(name: &str) -> Self {
        Self(name.into())
    }
}

impl From<String> for TopicName {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// A partition by its topic's id, so that a re-created topic is never mistaken for the old one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, prost::Message)]
pub struct PartitionId {
    /// The topic.
    #[prost(message, required, tag = 1)]
    pub topic: TopicId,
    /// The partition's number.
    #[prost(message, required, tag = 2)]
    pub index: PartitionIndex,
}

impl PartitionId {
    /// Partition `index` of `topic`.
    pub fn new(topic: TopicId, index: impl Into<PartitionIndex>) -> Self {
        Self { topic, index: index.into() }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

/// A partition by its topic's name, as people and folders know it: `orders-0`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopicPartition {
    /// The topic.
    pub topic: TopicName,
    /// The partition's number.
    pub index: PartitionIndex,
}

impl TopicPartition {
    /// Partition `index` of `topic`.
    pub fn new(topic: impl Into<TopicName>, index: impl Into<PartitionIndex>) -> Self {
        Self { topic: topic.into(), index: index.into() }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for TopicPartition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts =
            text.rsplit_once('-').and_then(|(topic, index)| Some((topic, index.parse::<i32>().ok()?)));
        let (topic, index) =
            parts.ok_or_else(|| format!("{text:?} is not a partition: write it like orders-0"))?;
        TopicName::check(topic)?;
        Ok(Self::new(topic, index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uuid_reads_as_kafka_prints_it() {
        assert_eq!(Uuid::from_u128(1).to_string(), "AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!("AAAAAAAAAAAAAAAAAAAAAQ".parse(), Ok(Uuid::from_u128(1)));
        assert!("AAAA".parse::<Uuid>().is_err());
    }

    #[test]
    fn a_partition_splits_at_its_last_dash() {
        assert_eq!("my-orders-12".parse(), Ok(TopicPartition::new("my-orders", 12)));
        assert!("orders".parse::<TopicPartition>().is_err());
    }

    #[test]
    fn no_legal_name_is_a_path() {
        for name in ["", ".", "..", "a/b", "a\\b", "é", &"x".repeat(250)] {
            assert!(TopicName::check(name).is_err(), "{name}");
        }
        assert_eq!(TopicName::check("a.B_c-1"), Ok(()));
    }
}
