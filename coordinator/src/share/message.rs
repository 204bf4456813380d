//! What share coordinators, group coordinators and partition leaders say to each other.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use mootlog_base::{ErrorCode, LeaderEpoch, Offset, PartitionId, TopicId, TopicName};
use mootlog_metadata::MetadataImage;

use crate::host::partition_for;
use crate::transaction::RequestId;

/// Names the state of one group in one partition. It is written `GROUP:TOPIC_ID:PARTITION`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ShareKey {
    pub group: Arc<str>,
    pub partition: PartitionId,
}

impl ShareKey {
    /// The partition of `__share_group_state` that holds it, if that topic exists.
    pub fn shard(&self, image: &MetadataImage) -> Option<PartitionId> {
        partition_for(image, TopicName::SHARE_GROUP_STATE, &self.to_string())
    }
}

impl fmt::Display for ShareKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.group, self.partition.topic, self.partition.index)
    }
}

impl FromStr for ShareKey {
    type Err = ErrorCode;

    fn from_str(text: &str) -> Result<Self, ErrorCode> {
        // A group's id may hold colons.
        let mut parts = text.trim_end_matches(':').rsplitn(3, ':');
        let mut read = || {
            let (index, topic) = (parts.next()?.parse::<i32>().ok()?, TopicId(parts.next()?.parse().ok()?));
            let group = parts.next().filter(|group| !group.trim().is_empty())?;
            Some(Self { group: group.into(), partition: PartitionId::new(topic, index) })
        };
        read().ok_or(ErrorCode::INVALID_REQUEST)
    }
}

/// What has become of a record. The numbers are those that Kafka stores, which has 1 for one that is acquired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryState {
    Available = 0,
    Acknowledged = 2,
    /// It is archived once its dead letter is written (KIP-1191).
    Archiving = 3,
    Archived = 4,
}

impl DeliveryState {
    pub(super) fn of_code(code: i8) -> Option<Self> {
        let all = [Self::Available, Self::Acknowledged, Self::Archiving, Self::Archived];
        all.into_iter().find(|state| *state as i8 == code)
    }

    /// Whether nothing more will happen to the record.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Acknowledged | Self::Archived)
    }
}

/// Offsets that have one state and one delivery count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateBatch {
    pub first: Offset,
    /// The last of them, and not the one after.
    pub last: Offset,
    pub state: DeliveryState,
    pub delivery_count: i16,
}

/// The epoch that the group had when a state was initialized. It fences leaders that read the state before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StateEpoch(pub i32);

/// What a read returns, and what a write sends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareState {
    pub state_epoch: StateEpoch,
    pub leader_epoch: LeaderEpoch,
    /// Until there is one, a leader applies `share.auto.offset.reset`. No write moves it back.
    pub start_offset: Option<Offset>,
    /// How many offsets from the start offset on are finished, or -1 if that is not known.
    pub finished_count: i32,
    /// Those of a read are in order, disjoint and not below the start offset. A write has only what changed.
    pub batches: Vec<StateBatch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateOp {
    /// Returns the whole state, and fences the leaders of earlier epochs.
    Read {
        leader_epoch: LeaderEpoch,
    },
    Write(ShareState),
    /// Replaces whatever state there is.
    Initialize {
        state_epoch: StateEpoch,
        start_offset: Option<Offset>,
    },
    /// The same, unless the state already has this epoch or a later one. So a copy that comes late resets nothing.
    Create {
        state_epoch: StateEpoch,
        start_offset: Option<Offset>,
    },
    Delete,
    /// Returns the state without its batches.
    Summary,
}

/// Only the answer to a read has batches.
pub type StateResult = Result<ShareState, ErrorCode>;

/// What one broker asks another about a [`ShareKey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    /// For the key's share coordinator.
    State(StateOp),
    /// For the leader of the key's partition.
    HighWatermark,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    State(ShareState),
    HighWatermark(Offset),
}

impl Answer {
    /// The answer to a [`Question::State`].
    pub fn into_state(self) -> StateResult {
        match self {
            Self::State(state) => Ok(state),
            Self::HighWatermark(_) => Err(ErrorCode::UNKNOWN_SERVER_ERROR),
        }
    }
}

/// A message between two brokers, or from a broker to itself. It may be lost or late.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShareMessage {
    Ask { request: RequestId, key: ShareKey, question: Question },
    Answered { request: RequestId, result: Result<Answer, ErrorCode> },
}

impl fmt::Display for ShareMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ask { key, question: Question::HighWatermark, .. } => {
                write!(f, "ListOffsets {}", key.partition)
            }
            Self::Ask { key, question: Question::State(op), .. } => {
                write!(f, "ShareGroupState {:?} {op:?}", key.to_string())
            }
            Self::Answered { result, .. } => write!(f, "ShareGroupState reply {result:?}"),
        }
    }
}
