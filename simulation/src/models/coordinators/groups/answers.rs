//! The group coordinator's requests and answers, without what differs from version to version.

use bytes::Bytes;
use mootlog_base::{ErrorCode, PartitionId, TopicPartition};
use mootlog_protocol::wire::{Request, Response, topic_id};

use super::{Id, Partitions};
use crate::models::coordinators::held::Refusable;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Code(ErrorCode),
    /// One for each partition or member that was named, where they differ.
    Codes(Vec<ErrorCode>),
    NeedsId(Id),
    Joined(Joined),
    Synced(Bytes),
    /// The member's epoch, and its partitions if it is told of them.
    Heard(i32, Option<Partitions>),
    Offsets(Vec<(TopicPartition, Result<i64, ErrorCode>)>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Joined {
    pub(super) member: Id,
    pub(super) generation: i32,
    pub(super) protocol: Id,
    pub(super) leader: Id,
    /// For the leader: each member with its instance id and its metadata.
    pub(super) members: Vec<(Id, Option<Id>, Bytes)>,
    pub(super) keeps_assignment: bool,
}

/// Who a request says that it comes from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sender<'a> {
    pub(super) id: &'a Id,
    pub(super) instance: Option<&'a Id>,
    pub(super) generation: i32,
}

impl From<ErrorCode> for Answer {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

impl Refusable for Answer {
    fn is_refusal(&self, code: ErrorCode) -> bool {
        match self {
            // A partition that does not exist keeps its own error.
            Self::Codes(codes) => {
                codes.iter().all(|it| *it == code || *it == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
            }
            other => *other == Self::Code(code),
        }
    }
}

impl Answer {
    pub(super) fn each(codes: impl IntoIterator<Item = ErrorCode>) -> Self {
        let codes = Vec::from_iter(codes);
        let first = codes.first().copied().unwrap_or_default();
        if codes.iter().all(|code| *code == first) { Self::Code(first) } else { Self::Codes(codes) }
    }

    pub(super) fn has_success(&self) -> bool {
        *self == Self::Code(ErrorCode::NONE)
            || matches!(self, Self::Codes(codes) if codes.contains(&ErrorCode::NONE))
    }

    pub(super) fn offsets(offsets: Vec<(TopicPartition, Result<i64, ErrorCode>)>) -> Self {
        match offsets.first() {
            // Version 1 has no error of its own, so each partition carries it.
            Some((_, Err(code))) if *code != ErrorCode::UNSTABLE_OFFSET_COMMIT => Self::Code(*code),
            _ => Self::Offsets(offsets),
        }
    }

    pub(super) fn of(response: &Response) -> Option<Self> {
        let unless = |code, answer| if code == 0 { answer } else { Self::Code(ErrorCode(code)) };
        macro_rules! each_partition {
            ($response:expr) => {
                Self::each(
                    $response.topics.iter().flat_map(|it| &it.partitions).map(|it| ErrorCode(it.error_code)),
                )
            };
        }
        macro_rules! offsets {
            ($group:expr) => {{
                let offsets = $group.topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|it| {
                        let offset = if it.error_code == 0 {
                            Ok(it.committed_offset)
                        } else {
                            Err(ErrorCode(it.error_code))
                        };
                        (TopicPartition::new(topic.name.as_str(), it.partition_index), offset)
                    })
                });
                unless($group.error_code, Self::offsets(offsets.collect()))
            }};
        }
        Some(match response {
            Response::JoinGroup(it) if it.error_code == ErrorCode::MEMBER_ID_REQUIRED.0 => {
                Self::NeedsId(it.member_id.clone())
            }
            Response::JoinGroup(it) => {
                let members = it.members.iter();
                let joined = Joined {
                    member: it.member_id.clone(),
                    generation: it.generation_id,
                    protocol: it.protocol_name.clone().unwrap_or_default(),
                    leader: it.leader.clone(),
                    members: members
                        .map(|it| (it.member_id.clone(), it.group_instance_id.clone(), it.metadata.clone()))
                        .collect(),
                    keeps_assignment: it.skip_assignment,
                };
                unless(it.error_code, Self::Joined(joined))
            }
            Response::SyncGroup(it) => unless(it.error_code, Self::Synced(it.assignment.clone())),
            Response::Heartbeat(it) => Self::Code(ErrorCode(it.error_code)),
            Response::LeaveGroup(it) => {
                unless(it.error_code, Self::each(it.members.iter().map(|it| ErrorCode(it.error_code))))
            }
            Response::ConsumerGroupHeartbeat(it) => {
                let topics = it.assignment.as_ref().map(|it| it.topic_partitions.iter());
                let told =
                    topics.map(|topics| topics.flat_map(|it| ids(it.topic_id, &it.partitions)).collect());
                unless(it.error_code, Self::Heard(it.member_epoch, told))
            }
            Response::OffsetCommit(it) => each_partition!(it),
            Response::TxnOffsetCommit(it) => each_partition!(it),
            Response::OffsetDelete(it) => unless(it.error_code, each_partition!(it)),
            Response::DeleteGroups(it) => Self::each(it.results.iter().map(|it| ErrorCode(it.error_code))),
            Response::OffsetFetch(it) => {
                it.groups.first().map_or_else(|| offsets!(it), |group| offsets!(group))
            }
            _ => return None,
        })
    }
}

pub(super) fn ids(topic: uuid::Uuid, indexes: &[i32]) -> impl Iterator<Item = PartitionId> {
    indexes.iter().map(move |index| PartitionId::new(topic_id(topic), *index))
}

/// The group that a request is about. The simulator's clients never name several.
pub(super) fn group_of(request: &Request) -> Option<&Id> {
    Some(match request {
        Request::JoinGroup(it) => &it.group_id,
        Request::SyncGroup(it) => &it.group_id,
        Request::Heartbeat(it) => &it.group_id,
        Request::LeaveGroup(it) => &it.group_id,
        Request::ConsumerGroupHeartbeat(it) => &it.group_id,
        Request::OffsetCommit(it) => &it.group_id,
        Request::TxnOffsetCommit(it) => &it.group_id,
        Request::OffsetDelete(it) => &it.group_id,
        Request::OffsetFetch(it) => it.groups.first().map_or(&it.group_id, |group| &group.group_id),
        Request::DeleteGroups(it) => it.groups_names.first()?,
        _ => return None,
    })
}
