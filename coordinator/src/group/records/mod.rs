//! The records of `__consumer_offsets`, in Kafka's formats because tools read them.
//!
//! A key starts with its kind and the group's id, and a value with its version. No value makes a tombstone.

mod classic;
mod consumer;
mod offset;
mod share;

use mootlog_base::TopicPartition;

pub(super) use self::classic::{ClassicMemberValue, ClassicValue, classic};
pub(super) use self::consumer::{
    ClassicMetadata, ConsumerRecord, CurrentAssignment, GroupEpoch, Member, MemberState, ResolvedRegex,
    TargetEpoch,
};
pub(super) use self::offset::{OffsetValue, offset};
pub(super) use self::share::{ShareAssignment, ShareMember, ShareRecord, States};
use super::ids::GroupId;

use crate::codec::{Reader, Writer};
use crate::host::StateRecord;

/// No batch larger than this is even put together. The offsets topic's own limit is normally far lower.
pub(super) const MAX_BATCH_BYTES: usize = 100 << 20;

const LEGACY_OFFSET: i16 = 0;
const OFFSET: i16 = 1;
const CLASSIC_GROUP: i16 = 2;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Record {
    Offset(TopicPartition, Option<OffsetValue>),
    Classic(Option<ClassicValue>),
    Consumer(ConsumerRecord),
    Share(ShareRecord),
}

/// Gives `None` for a record that is damaged, or of a kind or version that is not known here.
pub(super) fn decode(record: &StateRecord) -> Option<(GroupId, Record)> {
    let mut key = Reader::new(&record.key);
    let (kind, group) = (key.i16()?, key.string()?);
    let value = record.value.as_deref();
    let record = match kind {
        LEGACY_OFFSET | OFFSET => Record::Offset(
            TopicPartition::new(key.topic_name()?, key.i32()?),
            read(value, OffsetValue::read)?,
        ),
        CLASSIC_GROUP => Record::Classic(read(value, ClassicValue::read)?),
        _ if share::KINDS.contains(&kind) => Record::Share(ShareRecord::read(kind, &mut key, value)?),
        _ => Record::Consumer(ConsumerRecord::read(kind, &mut key, value)?),
    };
    Some((group, record))
}

/// Reads a value unless it is a tombstone.
fn read<T>(value: Option<&[u8]>, fields: impl FnOnce(&mut Reader, i16) -> Option<T>) -> Option<Option<T>> {
    let Some(value) = value else { return Some(None) };
    let mut reader = Reader::new(value);
    let version = reader.i16()?;
    fields(&mut reader, version).map(Some)
}
