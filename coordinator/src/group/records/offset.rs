//! The record of a committed offset.

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, Offset, TopicId, TopicPartition, WallTime};
use mootlog_metadata::MetadataImage;

use super::{OFFSET, Reader, Writer};
use crate::host::StateRecord;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OffsetValue {
    pub(crate) offset: Offset,
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) metadata: StrBytes,
    pub(crate) committed_at: WallTime,
    /// Set by the old versions of OffsetCommit that bring their own retention.
    pub(crate) expires_at: Option<WallTime>,
    /// Tells the topic from a later one of its name. Kafka 4.1 knows this tagged field, but leaves it out.
    pub(crate) topic: Option<TopicId>,
}

pub(crate) fn offset(group: &str, partition: &TopicPartition, value: Option<&OffsetValue>) -> StateRecord {
    let key = Writer::new(OFFSET).string(group).string(&partition.topic).i32(partition.index.0).finish();
    StateRecord { key, value: value.map(OffsetValue::encode) }
}

impl OffsetValue {
    /// Whether the topic that this was committed for has been deleted since.
    pub(crate) fn is_orphan(&self, image: &MetadataImage, partition: &TopicPartition) -> bool {
        image.topic_named(&partition.topic).is_none_or(|now| self.topic.is_some_and(|then| then != now.id()))
    }

    fn encode(&self) -> Bytes {
        let Self { offset, leader_epoch, metadata, committed_at, expires_at, topic } = self;
        match expires_at {
            // Only version 1 has room for a deadline.
            Some(at) => Writer::new(1).i64(offset.0).string(metadata).i64(committed_at.0).i64(at.0).finish(),
            None => {
                let mut writer = Writer::flexible(4);
                writer.i64(offset.0).i32(leader_epoch.0).string(metadata).i64(committed_at.0);
                writer.first_tag(|tag| tag.topic_id(topic.unwrap_or(TopicId::ZERO))).finish()
            }
        }
    }

    pub(super) fn read(reader: &mut Reader, version: i16) -> Option<Self> {
        if !(0..=4).contains(&version) {
            return None;
        }
        reader.flexible = version == 4;
        Some(Self {
            offset: Offset(reader.i64()?),
            leader_epoch: if version >= 3 { LeaderEpoch(reader.i32()?) } else { LeaderEpoch::NONE },
            metadata: reader.string()?,
            committed_at: WallTime(reader.i64()?),
            expires_at: if version == 1 { Some(WallTime(reader.i64()?)) } else { None }
                .filter(|at| *at != WallTime::NONE),
            topic: reader.tags()?.and_then(|mut tag| tag.topic_id()).filter(|id| *id != TopicId::ZERO),
        })
    }
}
