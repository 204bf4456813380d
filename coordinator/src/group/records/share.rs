//! The records of a share group (KIP-932). Each value has version 0 and is flexible.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionId, TopicId, TopicName};
use mootlog_metadata::MetadataImage;

use super::consumer::{
    GroupEpoch, MemberState, TargetEpoch, keyed, read, read_partitions, read_target_epoch, write_partitions,
    write_target_epoch,
};
use crate::codec::{Reader, Writer};
use crate::group::ids::{MemberId, Partitions};
use crate::host::StateRecord;

const MEMBER: i16 = 10;
const EPOCH: i16 = 11;
const TARGET_EPOCH: i16 = 12;
const TARGET: i16 = 13;
const CURRENT_ASSIGNMENT: i16 = 14;
const STATES: i16 = 15;
pub(super) const KINDS: std::ops::RangeInclusive<i16> = MEMBER..=STATES;

/// What a member has said about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShareMember {
    pub(crate) rack: Option<StrBytes>,
    pub(crate) client_id: StrBytes,
    pub(crate) client_host: StrBytes,
    pub(crate) topics: BTreeSet<TopicName>,
}

/// What a member has been told.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShareAssignment {
    pub(crate) epoch: i32,
    pub(crate) previous_epoch: i32,
    pub(crate) assigned: Partitions,
}

/// The partitions for which share coordinators have, or may have, a state of the group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct States {
    pub(crate) initializing: Partitions,
    pub(crate) initialized: Partitions,
    pub(crate) deleting: BTreeSet<TopicId>,
}

/// One key of a share group with its new value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ShareRecord {
    Member(MemberId, Option<Arc<ShareMember>>),
    Epoch(Option<GroupEpoch>),
    TargetEpoch(Option<TargetEpoch>),
    Target(MemberId, Option<Arc<Partitions>>),
    CurrentAssignment(MemberId, Option<Arc<ShareAssignment>>),
    States(Option<Arc<States>>),
}

impl ShareRecord {
    /// The topics' names are written only for tools, and come from `image`.
    pub(crate) fn encode(&self, group: &str, image: &MetadataImage) -> StateRecord {
        let mut writer = Writer::flexible(0);
        let value = &mut writer;
        let (kind, member, value) = match self {
            Self::Member(id, member) => (MEMBER, Some(id), member.as_ref().map(|it| write_member(value, it))),
            Self::Epoch(epoch) => {
                (EPOCH, None, epoch.map(|it| value.i32(it.epoch).i64(it.topics_hash).no_tags()))
            }
            Self::TargetEpoch(epoch) => (TARGET_EPOCH, None, epoch.map(|it| write_target_epoch(value, it))),
            Self::Target(id, target) => {
                (TARGET, Some(id), target.as_ref().map(|it| write_partitions(value, it).no_tags()))
            }
            Self::CurrentAssignment(id, current) => {
                (CURRENT_ASSIGNMENT, Some(id), current.as_ref().map(|it| write_current(value, it)))
            }
            Self::States(states) => (STATES, None, states.as_ref().map(|it| write_states(value, it, image))),
        };
        keyed(kind, group, member, value)
    }

    pub(super) fn read(kind: i16, key: &mut Reader, value: Option<&[u8]>) -> Option<Self> {
        Some(match kind {
            MEMBER => Self::Member(key.string()?, read(value, read_member)?.map(Arc::new)),
            EPOCH => {
                Self::Epoch(read(value, |it| Some(GroupEpoch { epoch: it.i32()?, topics_hash: it.i64()? }))?)
            }
            TARGET_EPOCH => Self::TargetEpoch(read(value, read_target_epoch)?),
            TARGET => Self::Target(key.string()?, read(value, read_partitions)?.map(Arc::new)),
            CURRENT_ASSIGNMENT => {
                Self::CurrentAssignment(key.string()?, read(value, read_current)?.map(Arc::new))
            }
            STATES => Self::States(read(value, read_states)?.map(Arc::new)),
            _ => return None,
        })
    }
}

fn write_member<'a>(writer: &'a mut Writer, member: &ShareMember) -> &'a mut Writer {
    writer.nullable_string(member.rack.as_deref()).string(&member.client_id).string(&member.client_host);
    writer.array(&member.topics, |writer, topic| writer.string(topic)).no_tags()
}

fn read_member(reader: &mut Reader) -> Option<ShareMember> {
    Some(ShareMember {
        rack: reader.nullable_string()?,
        client_id: reader.string()?,
        client_host: reader.string()?,
        topics: reader.array(Reader::topic_name)?,
    })
}

fn write_current<'a>(writer: &'a mut Writer, current: &ShareAssignment) -> &'a mut Writer {
    writer.i32(current.epoch).i32(current.previous_epoch).i8(MemberState::Stable as i8);
    write_partitions(writer, &current.assigned).no_tags()
}

fn read_current(reader: &mut Reader) -> Option<ShareAssignment> {
    let (epoch, previous_epoch, _state) = (reader.i32()?, reader.i32()?, reader.i8()?);
    Some(ShareAssignment { epoch, previous_epoch, assigned: read_partitions(reader)? })
}

fn write_states<'a>(writer: &'a mut Writer, states: &States, image: &MetadataImage) -> &'a mut Writer {
    let name = |id| image.topic(id).map_or("<UNKNOWN>", |topic| topic.name());
    for partitions in [&states.initializing, &states.initialized].map(Vec::from_iter) {
        writer.array(Vec::from_iter(partitions.chunk_by(|a, b| a.topic == b.topic)), |writer, topic| {
            writer.topic_id(topic[0].topic).string(name(topic[0].topic));
            writer.array(topic, |writer, partition| writer.i32(partition.index.0)).no_tags()
        });
    }
    writer.array(&states.deleting, |writer, id| writer.topic_id(*id).string(name(*id)).no_tags()).no_tags()
}

fn read_states(reader: &mut Reader) -> Option<States> {
    let topic = |reader: &mut Reader| Some((reader.topic_id()?, reader.string()?).0);
    let partitions = |reader: &mut Reader| {
        let topics: Vec<Vec<_>> = reader.array(|reader| {
            let id = topic(reader)?;
            let partitions = reader.array(|reader| Some(PartitionId::new(id, reader.i32()?)))?;
            reader.tags().map(|_| partitions)
        })?;
        Some(topics.into_iter().flatten().collect())
    };
    Some(States {
        initializing: partitions(reader)?,
        initialized: partitions(reader)?,
        deleting: reader.array(|reader| topic(reader).filter(|_| reader.tags().is_some()))?,
    })
}
