//! The record of a committed offset.

use bytes::Bytes;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{LeaderEpoch, Offset, TopicPartition, WallTime};

use super::{OFFSET, Reader, Writer};
use crate::coordinator::host::StateRecord;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OffsetValue {
    pub(crate) offset: Offset,
    pub(crate) leader_epoch: LeaderEpoch,
    pub(crate) metadata: StrBytes,
    pub(crate) committed_at: WallTime,
    /// Set by the old versions of OffsetCommit that bring their own retention.
    pub(crate) expires_at: Option<WallTime>,
}

pub(crate) fn offset(group: &str, partition: &TopicPartition, value: Option<&OffsetValue>) -> StateRecord {
    let key = Writer::new(OFFSET).string(group).string(&partition.topic).i32(partition.index.0).finish();
    StateRecord { key, value: value.map(OffsetValue::encode) }
}

impl OffsetValue {
    fn encode(&self) -> Bytes {
        let Self { offset, leader_epoch, metadata, committed_at, expires_at } = self;
        match expires_at {
            // Only version 1 has room for a deadline.
            Some(at) => Writer::new(1).i64(offset.0).string(metadata).i64(committed_at.0).i64(at.0).finish(),
            None => {
                let mut writer = Writer::flexible(4);
                writer
                    .i64(offset.0)
                    .i32(leader_epoch.0)
                    .string(metadata)
                    .i64(committed_at.0)
                    .no_tags()
                    .finish()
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
        })
    }
}
