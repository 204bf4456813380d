//! The records of a consumer group (KIP-848). Each value has version 0 and is flexible.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{Offset, PartitionId, TopicId, TopicName, WallTime};

use crate::codec::{Reader, Writer};
use crate::group::ids::{MemberId, Partitions};
use crate::group::protocols::Protocol;
use crate::host::StateRecord;

const EPOCH: i16 = 3;
const MEMBER: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const CURRENT_ASSIGNMENT: i16 = 8;
const REGEX: i16 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GroupEpoch {
    pub(crate) epoch: i32,
    /// A hash of the subscribed topics' ids and sizes, by which a new coordinator tells if they have changed.
    pub(crate) topics_hash: i64,
}

/// What a member has said about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) instance: Option<StrBytes>,
    pub(crate) rack: Option<StrBytes>,
    pub(crate) client_id: StrBytes,
    pub(crate) client_host: StrBytes,
    pub(crate) topics: BTreeSet<TopicName>,
    /// Empty if it has none.
    pub(crate) regex: StrBytes,
    pub(crate) rebalance_timeout_ms: i32,
    pub(crate) assignor: Option<StrBytes>,
    /// Set if it speaks the classic protocol.
    pub(crate) classic: Option<ClassicMetadata>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClassicMetadata {
    pub(crate) session_timeout_ms: i32,
    pub(crate) protocols: Vec<Protocol>,
}

/// The topics that a regular expression matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ResolvedRegex {
    pub(crate) topics: BTreeSet<TopicName>,
    pub(crate) metadata_offset: Offset,
    pub(crate) resolved_at: WallTime,
}

/// The numbers are those in Kafka's records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberState {
    Stable = 0,
    /// It has been told to give partitions up, and has not yet said that it has.
    UnrevokedPartitions = 1,
    /// Another member still holds some of its target.
    UnreleasedPartitions = 2,
}

/// A member's epoch, and how far it has come towards its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CurrentAssignment {
    pub(crate) epoch: i32,
    pub(crate) previous_epoch: i32,
    pub(crate) state: MemberState,
    pub(crate) assigned: Partitions,
    pub(crate) revoking: Partitions,
    /// From Kafka 4.3, the epoch in which it was given each of those that it has held since before `epoch`.
    pub(crate) older: BTreeMap<PartitionId, i32>,
}

impl CurrentAssignment {
    /// The epoch since which it has held a partition. A static member that is away has held its own since epoch 0.
    pub(crate) fn held_since(&self, partition: &PartitionId) -> i32 {
        self.older.get(partition).copied().unwrap_or(self.epoch.max(0))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TargetEpoch {
    pub(crate) epoch: i32,
    /// When the target was computed, where the next must wait for an interval.
    pub(crate) computed_at: Option<WallTime>,
}

/// One key of a consumer group with its new value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ConsumerRecord {
    Epoch(Option<GroupEpoch>),
    Member(MemberId, Option<Arc<Member>>),
    TargetEpoch(Option<TargetEpoch>),
    Target(MemberId, Option<Arc<Partitions>>),
    CurrentAssignment(MemberId, Option<Arc<CurrentAssignment>>),
    Regex(StrBytes, Option<Arc<ResolvedRegex>>),
}

impl ConsumerRecord {
    pub(crate) fn encode(&self, group: &str) -> StateRecord {
        let mut writer = Writer::flexible(0);
        let value = &mut writer;
        let (kind, name, value) = match self {
            Self::Epoch(epoch) => {
                (EPOCH, None, epoch.map(|it| value.i32(it.epoch).first_tag(|tag| tag.i64(it.topics_hash))))
            }
            Self::Member(id, member) => (MEMBER, Some(id), member.as_ref().map(|it| write_member(value, it))),
            Self::TargetEpoch(epoch) => (TARGET_EPOCH, None, epoch.map(|it| write_target_epoch(value, it))),
            Self::Target(id, target) => {
                (TARGET, Some(id), target.as_ref().map(|it| write_partitions(value, it).no_tags()))
            }
            Self::CurrentAssignment(id, current) => {
                (CURRENT_ASSIGNMENT, Some(id), current.as_ref().map(|it| write_current(value, it)))
            }
            Self::Regex(regex, found) => {
                (REGEX, Some(regex), found.as_ref().map(|it| write_resolution(value, it)))
            }
        };
        keyed(kind, group, name, value)
    }

    pub(super) fn read(kind: i16, key: &mut Reader, value: Option<&[u8]>) -> Option<Self> {
        Some(match kind {
            EPOCH => Self::Epoch(read(value, read_epoch)?),
            MEMBER => Self::Member(key.string()?, read(value, read_member)?.map(Arc::new)),
            TARGET_EPOCH => Self::TargetEpoch(read(value, read_target_epoch)?),
            TARGET => Self::Target(key.string()?, read(value, read_partitions)?.map(Arc::new)),
            CURRENT_ASSIGNMENT => {
                Self::CurrentAssignment(key.string()?, read(value, read_current)?.map(Arc::new))
            }
            REGEX => Self::Regex(key.string()?, read(value, read_resolution)?.map(Arc::new)),
            _ => return None,
        })
    }
}

/// `name` is that of the member or the pattern, if the group has several keys of this kind.
pub(super) fn keyed(
    kind: i16,
    group: &str,
    name: Option<&StrBytes>,
    value: Option<&mut Writer>,
) -> StateRecord {
    let mut key = Writer::new(kind);
    key.string(group);
    if let Some(name) = name {
        key.string(name);
    }
    StateRecord { key: key.finish(), value: value.map(Writer::finish) }
}

pub(super) fn read<T>(value: Option<&[u8]>, fields: fn(&mut Reader) -> Option<T>) -> Option<Option<T>> {
    super::read(value, |reader, version| {
        reader.flexible = true;
        fields(reader).filter(|_| version == 0)
    })
}

fn read_epoch(reader: &mut Reader) -> Option<GroupEpoch> {
    Some(GroupEpoch {
        epoch: reader.i32()?,
        topics_hash: reader.tags()?.map_or(Some(0), |mut tag| tag.i64())?,
    })
}

pub(super) fn write_target_epoch(writer: &mut Writer, target: TargetEpoch) -> &mut Writer {
    writer.i32(target.epoch);
    match target.computed_at {
        Some(at) => writer.first_tag(|tag| tag.i64(at.0)),
        None => writer.no_tags(),
    }
}

pub(super) fn read_target_epoch(reader: &mut Reader) -> Option<TargetEpoch> {
    let epoch = reader.i32()?;
    Some(TargetEpoch { epoch, computed_at: reader.tags()?.and_then(|mut tag| tag.i64()).map(WallTime) })
}

fn write_member<'a>(writer: &'a mut Writer, member: &Member) -> &'a mut Writer {
    writer.nullable_string(member.instance.as_deref()).nullable_string(member.rack.as_deref());
    writer.string(&member.client_id).string(&member.client_host);
    writer.array(&member.topics, |writer, topic| writer.string(topic)).string(&member.regex);
    writer.i32(member.rebalance_timeout_ms).nullable_string(member.assignor.as_deref());
    let Some(classic) = &member.classic else { return writer.no_tags() };
    writer.first_tag(|tag| {
        let not_null = 1;
        tag.i8(not_null).i32(classic.session_timeout_ms);
        tag.array(&classic.protocols, |tag, it| tag.string(&it.name).bytes(&it.metadata).no_tags()).no_tags()
    })
}

fn read_member(reader: &mut Reader) -> Option<Member> {
    Some(Member {
        instance: reader.nullable_string()?,
        rack: reader.nullable_string()?,
        client_id: reader.string()?,
        client_host: reader.string()?,
        topics: reader.array(Reader::topic_name)?,
        regex: reader.nullable_string()?.unwrap_or_default(),
        rebalance_timeout_ms: reader.i32()?,
        assignor: reader.nullable_string()?,
        classic: reader.tags()?.map_or(Some(None), read_classic_metadata)?,
    })
}

fn read_classic_metadata(mut reader: Reader) -> Option<Option<ClassicMetadata>> {
    if reader.i8()? <= 0 {
        return Some(None);
    }
    let session_timeout_ms = reader.i32()?;
    let protocols = reader.array(|reader| {
        let protocol = Protocol { name: reader.string()?, metadata: reader.bytes()? };
        reader.tags().map(|_| protocol)
    })?;
    Some(Some(ClassicMetadata { session_timeout_ms, protocols }))
}

pub(super) fn write_partitions<'a>(writer: &'a mut Writer, partitions: &Partitions) -> &'a mut Writer {
    write_held(writer, partitions, None)
}

/// If `holder` has held any since an older epoch, each topic's tag lists the epochs of its partitions.
fn write_held<'a>(
    writer: &'a mut Writer,
    partitions: &Partitions,
    holder: Option<&CurrentAssignment>,
) -> &'a mut Writer {
    let partitions = Vec::from_iter(partitions);
    writer.array(Vec::from_iter(partitions.chunk_by(|a, b| a.topic == b.topic)), |writer, topic| {
        writer.topic_id(topic[0].topic).array(topic, |writer, partition| writer.i32(partition.index.0));
        match holder.filter(|it| !it.older.is_empty()) {
            Some(holder) => {
                writer.first_tag(|tag| tag.array(topic, |tag, it| tag.i32(holder.held_since(it))))
            }
            None => writer.no_tags(),
        }
    })
}

pub(super) fn read_partitions(reader: &mut Reader) -> Option<Partitions> {
    read_held(reader, &mut BTreeMap::new())
}

fn read_held(reader: &mut Reader, epochs: &mut BTreeMap<PartitionId, i32>) -> Option<Partitions> {
    let topics: Vec<Vec<PartitionId>> = reader.array(|reader| {
        let topic: TopicId = reader.topic_id()?;
        let partitions: Vec<_> = reader.array(|reader| Some(PartitionId::new(topic, reader.i32()?)))?;
        let listed = reader.tags()?.map_or(Some(Vec::new()), |mut tag| tag.nullable_array(Reader::i32))?;
        epochs.extend(partitions.iter().copied().zip(listed));
        Some(partitions)
    })?;
    Some(topics.into_iter().flatten().collect())
}

fn write_current<'a>(writer: &'a mut Writer, current: &CurrentAssignment) -> &'a mut Writer {
    writer.i32(current.epoch).i32(current.previous_epoch).i8(current.state as i8);
    write_held(writer, &current.assigned, Some(current));
    write_held(writer, &current.revoking, Some(current)).no_tags()
}

fn read_current(reader: &mut Reader) -> Option<CurrentAssignment> {
    let states = [MemberState::Stable, MemberState::UnrevokedPartitions, MemberState::UnreleasedPartitions];
    let (epoch, previous_epoch, mut older) = (reader.i32()?, reader.i32()?, BTreeMap::new());
    let state = reader.i8().and_then(|code| states.into_iter().find(|state| *state as i8 == code))?;
    let (assigned, revoking) = (read_held(reader, &mut older)?, read_held(reader, &mut older)?);
    older.retain(|_, since| *since < epoch);
    Some(CurrentAssignment { epoch, previous_epoch, state, assigned, revoking, older })
}

fn write_resolution<'a>(writer: &'a mut Writer, resolution: &ResolvedRegex) -> &'a mut Writer {
    writer.array(&resolution.topics, |writer, topic| writer.string(topic));
    writer.i64(resolution.metadata_offset.0).i64(resolution.resolved_at.0).no_tags()
}

fn read_resolution(reader: &mut Reader) -> Option<ResolvedRegex> {
    Some(ResolvedRegex {
        topics: reader.array(Reader::topic_name)?,
        metadata_offset: Offset(reader.i64()?),
        resolved_at: WallTime(reader.i64()?),
    })
}
