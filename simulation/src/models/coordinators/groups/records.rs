//! What the models read in the offsets topic, and in the bytes that classic consumers embed in their requests.

use std::collections::BTreeSet;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition as AssignedTopic;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use kafka_protocol::protocol::{Decodable, Encodable};
use mootlog_base::{Offset, PartitionId, ProducerId, TopicId, TopicPartition, WallTime};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::{text, topic_id, topic_name};
use mootlog_storage::Batch;

use super::{Id, Partitions};
use crate::models::coordinators::fields::Fields;

/// A batch of the offsets topic. All its records are of one group, and of one of these kinds.
#[derive(Debug)]
pub(super) struct Written {
    pub(super) group: Id,
    pub(super) end: Offset,
    pub(super) content: Content,
}

#[derive(Debug)]
pub(super) enum Content {
    Offsets(Option<ProducerId>, Vec<(TopicPartition, Option<Committed>)>),
    /// It holds the targets that have changed, unless it only deletes.
    Membership(Option<Vec<(Id, Partitions)>>),
}

#[derive(Clone, Debug)]
pub(super) struct Committed {
    pub(super) offset: i64,
    /// Where its record is.
    pub(super) position: Offset,
    pub(super) at: WallTime,
    /// An old request brings its own retention, and its record has no room for the topic's id.
    pub(super) expires_at: Option<WallTime>,
    pub(super) topic: Option<TopicId>,
}

const OFFSET: i64 = 1;
const TARGET: i64 = 7;
const OF_SHARE_GROUPS: std::ops::RangeInclusive<i64> = 10..=15;

pub(super) fn read(batch: &Batch) -> Option<Written> {
    let (mut group, mut offsets, mut targets, mut has_values) = (None, Vec::new(), Vec::new(), false);
    for record in batch.records().ok().filter(|_| !batch.is_control())? {
        let (mut key, value) = (Fields(record.key?), record.value.map(Fields));
        let kind = key.number(2).filter(|kind| !OF_SHARE_GROUPS.contains(kind))?;
        (group, has_values) = (key.text().map(text), has_values || value.is_some());
        if kind == OFFSET {
            let partition = TopicPartition::new(key.text()?, key.number(4)? as i32);
            offsets.push((partition, value.and_then(|it| committed(it, record.offset, record.timestamp))));
        } else if let Some(mut value) = value.filter(|_| kind == TARGET) {
            value.number(2)?;
            let partitions = value.partitions(true, uuid)?.into_iter().map(|it| PartitionId::new(it.0, it.1));
            targets.push((text(key.text()?), partitions.collect()));
        }
    }
    let content = match offsets.is_empty() {
        true => Content::Membership(has_values.then_some(targets)),
        false => Content::Offsets(batch.is_transactional().then(|| batch.producer_id()), offsets),
    };
    Some(Written { group: group?, end: batch.next_offset(), content })
}

fn committed(mut value: Fields, position: Offset, at: WallTime) -> Option<Committed> {
    let (version, offset) = (value.number(2)?, value.number(8)?);
    let last = |length| Some(Fields(value.0.slice(value.0.len().checked_sub(length)?..)));
    let (expires_at, topic) = match version {
        1 => (Some(WallTime(last(8)?.number(8)?)), None),
        _ => (None, Some(uuid(&mut last(16)?)?)),
    };
    Some(Committed { offset, position, at, expires_at, topic })
}

fn uuid(fields: &mut Fields) -> Option<TopicId> {
    uuid::Uuid::from_slice(&fields.bytes(16)?).ok().map(topic_id)
}

fn embedded<T: Decodable>(bytes: &Bytes) -> Option<(i16, T)> {
    let mut bytes = bytes.clone();
    let version = bytes.try_get_i16().ok()?.min(3);
    Some((version, T::decode(&mut bytes, version).ok()?))
}

pub(super) fn subscription(bytes: &Bytes) -> Option<ConsumerProtocolSubscription> {
    embedded(bytes).map(|it| it.1)
}

pub(super) fn topics(subscription: &ConsumerProtocolSubscription) -> BTreeSet<String> {
    subscription.topics.iter().map(ToString::to_string).collect()
}

pub(super) fn owned(image: &MetadataImage, subscription: &ConsumerProtocolSubscription) -> Partitions {
    subscription.owned_partitions.iter().flat_map(|it| by_id(image, &it.topic, &it.partitions)).collect()
}

/// The partitions of an assignment that a broker can take over, which is one without data of its assignor's.
pub(super) fn assigned(image: &MetadataImage, bytes: &Bytes) -> Option<Partitions> {
    if bytes.is_empty() {
        return Some(Partitions::new());
    }
    let (_, assignment) = embedded::<ConsumerProtocolAssignment>(bytes)?;
    let topics = assignment.assigned_partitions.iter();
    let is_plain = assignment.user_data.as_ref().is_none_or(Bytes::is_empty);
    is_plain.then(|| topics.flat_map(|it| by_id(image, &it.topic, &it.partitions)).collect())
}

/// An assignment in the version of the member's subscription.
pub(super) fn assignment(image: &MetadataImage, subscription: &Bytes, partitions: &Partitions) -> Bytes {
    let version = embedded::<ConsumerProtocolSubscription>(subscription).map_or(0, |it| it.0);
    let topics = image.topics().map(|topic| {
        let indexes = partitions.iter().filter(|id| id.topic == topic.id()).map(|id| id.index.0);
        AssignedTopic::default().with_topic(topic_name(topic.name())).with_partitions(indexes.collect())
    });
    let mut topics = Vec::from_iter(topics.filter(|topic| !topic.partitions.is_empty()));
    topics.sort_by(|a, b| a.topic.cmp(&b.topic));
    let mut bytes = BytesMut::new();
    bytes.put_i16(version);
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(topics);
    assignment.with_user_data(None).encode(&mut bytes, version).expect("it suits each version");
    bytes.freeze()
}

fn by_id(image: &MetadataImage, topic: &str, indexes: &[i32]) -> Vec<PartitionId> {
    let known = image.topic_named(topic).into_iter();
    known.flat_map(|topic| indexes.iter().map(|index| PartitionId::new(topic.id(), *index))).collect()
}
