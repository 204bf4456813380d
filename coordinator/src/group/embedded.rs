//! The subscriptions and assignments that classic consumers embed, as opaque bytes, in their requests.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{TopicName, TopicPartition};

use crate::codec::{Reader, Writer};

/// The protocol type of the groups that use these formats.
pub(super) const PROTOCOL_TYPE: &str = "consumer";

/// Later versions only add fields at the end, so they read as this one.
const LATEST_VERSION: i16 = 3;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Subscription {
    pub(super) version: i16,
    pub(super) topics: BTreeSet<TopicName>,
    pub(super) owned: BTreeSet<TopicPartition>,
    pub(super) rack: Option<StrBytes>,
}

impl Subscription {
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let (version, topics) = read_topics(&mut reader)?;
        let mut subscription = Self { version, topics, ..Self::default() };
        reader.nullable_bytes()?;
        if version >= 1 {
            subscription.owned = read_partitions(&mut reader)?;
        }
        if version >= 2 {
            let _generation = reader.i32()?;
        }
        if version >= 3 {
            subscription.rack = reader.nullable_string()?.filter(|rack| !rack.is_empty());
        }
        Some(subscription)
    }

    /// Reads only the topics, which works even for clients that get the later fields wrong.
    pub(super) fn topics_of(bytes: &[u8]) -> Option<BTreeSet<TopicName>> {
        read_topics(&mut Reader::new(bytes)).map(|(_, topics)| topics)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Assignment {
    pub(super) partitions: BTreeSet<TopicPartition>,
    /// Whether the leader's assignor added something of its own, which a broker's assignor would lose.
    pub(super) has_user_data: bool,
}

impl Assignment {
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        if bytes.is_empty() {
            return Some(Self::default());
        }
        let mut reader = Reader::new(bytes);
        reader.i16().filter(|version| *version >= 0)?;
        let partitions = read_partitions(&mut reader)?;
        Some(Self {
            partitions,
            has_user_data: reader.nullable_bytes()?.is_some_and(|data| !data.is_empty()),
        })
    }

    pub(super) fn encode(version: i16, partitions: &BTreeSet<TopicPartition>) -> Bytes {
        let partitions = Vec::from_iter(partitions);
        let topics = Vec::from_iter(partitions.chunk_by(|a, b| a.topic == b.topic));
        let mut writer = Writer::new(version);
        writer.array(topics, |writer, topic| {
            writer.string(&topic[0].topic).array(topic, |writer, partition| writer.i32(partition.index.0))
        });
        let no_user_data = -1;
        writer.i32(no_user_data).finish()
    }
}

fn read_topics(reader: &mut Reader) -> Option<(i16, BTreeSet<TopicName>)> {
    let version = reader.i16().filter(|version| *version >= 0)?.min(LATEST_VERSION);
    Some((version, reader.array(Reader::topic_name)?))
}

fn read_partitions(reader: &mut Reader) -> Option<BTreeSet<TopicPartition>> {
    let topics: Vec<(TopicName, Vec<i32>)> =
        reader.array(|reader| Some((reader.topic_name()?, reader.array(Reader::i32)?)))?;
    let partitions =
        topics.iter().flat_map(|(topic, indexes)| indexes.iter().map(move |index| (topic, *index)));
    Some(partitions.map(|(topic, index)| TopicPartition::new(topic.clone(), index)).collect())
}
