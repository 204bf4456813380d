//! Replication between brokers: Kafka's incremental Fetch (KIP-227, KIP-595), as typed values.
//! A client's fetch is described here too.

use std::fmt;
use std::time::Duration;

use mootlog_base::{BrokerEpoch, ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId};
use mootlog_storage::Chunks;

/// A follower's fetch, or a leader's reply. Only another [`ReplicaManager`](crate::ReplicaManager) reads it.
#[derive(Clone, Debug)]
pub struct ReplicaMessage(pub Body);

#[derive(Clone, Debug)]
pub enum Body {
    Fetch(Fetch),
    Reply(FetchId, Vec<PartitionReply>),
    /// The leader does not have the session that this fetch continues.
    NoSession(FetchId),
}

/// Orders all the fetches that a broker ever sends, across its restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FetchId {
    pub broker_epoch: BrokerEpoch,
    pub sequence: u64,
}

/// Asks for every partition of the session, and lists only those that changed.
#[derive(Clone, Debug)]
pub struct Fetch {
    pub id: FetchId,
    /// The fetch that this one builds on; none opens a session.
    pub previous: Option<FetchId>,
    pub positions: Vec<(PartitionId, Position)>,
    pub forgotten: Vec<PartitionId>,
    pub max_wait: Duration,
}

/// Where a follower stands. It gets a reply whenever the leader knows more, so a lost reply loses nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub leader_epoch: LeaderEpoch,
    pub fetch_offset: Offset,
    pub last_fetched_epoch: Option<LeaderEpoch>,
    pub log_start: Offset,
    /// The leader's high watermark as the follower last heard it (KIP-1166).
    pub high_watermark: Offset,
}

#[derive(Clone, Debug)]
pub struct PartitionReply {
    pub partition: PartitionId,
    /// The position that this answers. The follower ignores the answer if it has moved on since.
    pub asked: Position,
    pub answer: Answer,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Records {
        records: Chunks,
        high_watermark: Offset,
        log_start: Offset,
    },
    /// The logs differ at or before the fetch offset.
    Diverged {
        at: EpochEnd,
        high_watermark: Offset,
    },
    /// The fetch offset is outside the log, or before the first of its epochs.
    ///
    /// Kafka's follower asks for these two offsets in requests of their own.
    OutOfRange {
        log_start: Offset,
        log_end: Offset,
    },
    Refused(ErrorCode),
}

impl ReplicaMessage {
    /// Whether it goes from a follower to a leader.
    pub fn is_fetch(&self) -> bool {
        matches!(self.0, Body::Fetch(_))
    }
}

impl fmt::Display for ReplicaMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Body::Fetch(fetch) => {
                write!(f, "Fetch #{}", fetch.id.sequence)?;
                fetch.positions.iter().try_for_each(|(partition, position)| {
                    write!(f, " {partition}@{} epoch={}", position.fetch_offset, position.leader_epoch)
                })
            }
            Body::Reply(id, replies) => {
                write!(f, "Fetched #{}", id.sequence)?;
                replies.iter().try_for_each(|reply| write!(f, " {} {}", reply.partition, reply.answer))
            }
            Body::NoSession(id) => write!(f, "Fetched #{} no session", id.sequence),
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records { records, high_watermark, .. } => {
                write!(f, "{}B hw={high_watermark}", records.len())
            }
            Self::Diverged { at, .. } => write!(f, "diverged: epoch {} ends at {}", at.epoch, at.end_offset),
            Self::OutOfRange { log_start, log_end } => write!(f, "outside {log_start}..{log_end}"),
            Self::Refused(code) => code.fmt(f),
        }
    }
}

/// How far into a log a reader may see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// To the last stable offset.
    ReadCommitted,
    /// To the high watermark.
    ReadUncommitted,
    /// To the log's end, as replicas and debugging tools do.
    LogEnd,
}

/// The offset after an epoch's last record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EpochEnd {
    /// The greatest epoch in the log that is not above the one asked about.
    pub epoch: LeaderEpoch,
    /// Where the next epoch starts, or the log's end.
    pub end_offset: Offset,
}

/// One partition's part of a Fetch request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FetchSpec {
    /// The first offset wanted.
    pub offset: Offset,
    /// The most bytes wanted.
    pub max_bytes: usize,
    /// How far the reader may see.
    pub isolation: Isolation,
    /// The leader epoch that the reader believes in.
    pub current_epoch: Option<LeaderEpoch>,
    /// The epoch of the record before `offset`, by which a truncation is noticed.
    pub last_fetched_epoch: Option<LeaderEpoch>,
    /// Whether a follower must refuse, as it does for readers that predate KIP-392.
    pub leader_only: bool,
    /// The replica that the reader claims to be.
    pub replica: Option<NodeId>,
}

impl FetchSpec {
    /// A read from any replica, in any epoch.
    pub fn new(offset: Offset, max_bytes: usize, isolation: Isolation) -> Self {
        Self {
            offset,
            max_bytes,
            isolation,
            current_epoch: None,
            last_fetched_epoch: None,
            leader_only: false,
            replica: None,
        }
    }
}
