//! A request and its reply, reduced to what findings ask about.

use std::fmt;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, NodeId, Offset, PartitionId, ProducerId};
use mootlog_broker::{Delivered, Span, Write};
use mootlog_protocol::ConnectionId;
use mootlog_storage::BatchHeader;
use smallvec::SmallVec;

use super::offsets::ENTRY_BYTES;
use super::records::Fingerprint;
use super::shares::Acceptance;
use crate::Fault;
use crate::verdict::input::RuleEffect;

/// Who did something, as far as a broker can tell.
#[derive(Clone, Debug)]
pub(crate) struct Client {
    /// Its `client.id`, which others may have too.
    pub(crate) name: StrBytes,
    pub(crate) connection: ConnectionId,
    pub(crate) producer: Option<ProducerId>,
}

/// What tells clients apart beyond the life of a connection.
pub(crate) type ClientKey = (Option<ProducerId>, StrBytes);

impl Client {
    pub(crate) fn key(&self) -> ClientKey {
        (self.producer, self.name.clone())
    }
}

#[derive(Debug)]
pub(crate) struct Exchange {
    pub(crate) client: Client,
    pub(crate) broker: NodeId,
    pub(crate) api: &'static str,
    pub(crate) began: MonoTime,
    pub(crate) ask: Ask,
    /// The partitions that it asks a leader about, or commits.
    pub(crate) parts: SmallVec<[Part; 1]>,
    /// What the request got as a whole.
    pub(crate) reply: Reply,
    pub(crate) rule: Option<RuleEffect>,
    /// Whether the client closed the connection without waiting for the reply.
    pub(crate) is_abandoned: bool,
    /// The member's partitions, if the reply tells it of a change (KIP-848).
    pub(crate) assigned: Option<Vec<PartitionId>>,
    /// The batches that were stored, or known for duplicates.
    pub(crate) writes: SmallVec<[Write; 1]>,
    /// The records that the reply holds.
    pub(crate) reads: SmallVec<[(PartitionId, Span); 1]>,
    /// How many it holds for a share group.
    pub(crate) delivered: Delivered,
}

/// What a request asks for. Its texts keep the request's frame alive, so copy any that is to be kept.
#[derive(Debug)]
pub(crate) enum Ask {
    Produce {
        acks: i16,
        transactional_id: Option<StrBytes>,
    },
    Fetch {
        committed_only: bool,
        is_incremental: bool,
        forgotten: Vec<PartitionId>,
    },
    /// A ShareFetch or a ShareAcknowledge.
    Share {
        group: StrBytes,
        member: StrBytes,
        accepts: Vec<Acceptance>,
    },
    Commit {
        group: StrBytes,
        member: StrBytes,
        transactional_id: Option<StrBytes>,
    },
    FetchOffsets {
        group: StrBytes,
    },
    /// Once it is answered, `member` is the id that the coordinator gave.
    Join {
        group: StrBytes,
        member: StrBytes,
        rebalance_timeout: Duration,
    },
    /// Any other request by which a member keeps its place.
    Heartbeat {
        group: StrBytes,
        member: StrBytes,
    },
    Leave {
        group: StrBytes,
        member: StrBytes,
        reason: StrBytes,
    },
    InitProducer {
        transactional_id: StrBytes,
        timeout: Duration,
    },
    AddToTransaction {
        transactional_id: StrBytes,
    },
    EndTransaction {
        transactional_id: StrBytes,
        commits: bool,
    },
    Other,
}

#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) partition: PartitionId,
    /// The offset that is fetched or committed, if the request gives one.
    pub(crate) offset: Option<Offset>,
    pub(crate) batch: Option<BatchHeader>,
    /// The batch's records, if it looked likely to fail. A batch that is refused cannot be read afterwards.
    pub(crate) records: Vec<Fingerprint>,
    pub(crate) reply: Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Ok,
    Error(ErrorCode),
    None,
    /// The broker reset the connection after its last reply. A client that does not pipeline has read that.
    Reset {
        pipelines: bool,
    },
}

/// It reads as the end of a sentence about a request.
impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => f.write_str("was acknowledged"),
            Self::Error(code) => write!(f, "got {code}"),
            Self::None => f.write_str("got no reply"),
            Self::Reset { .. } => f.write_str("had its connection reset just after the reply"),
        }
    }
}

/// Why a client was not told that a request had succeeded.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) client: Client,
    pub(crate) broker: NodeId,
    pub(crate) reply: Reply,
    pub(crate) faults: Vec<Fault>,
    /// How many requests the cluster had taken when it failed. Many may come within one instant.
    pub(crate) request: u64,
    /// When it failed, on the cluster's clock and on the client's.
    pub(crate) at: MonoTime,
    pub(crate) client_time: MonoTime,
}

impl Failure {
    pub(crate) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.client.name.len()
    }
}

impl Reply {
    /// Whether a client library would send the request again.
    pub(crate) fn is_retriable(self) -> bool {
        let Self::Error(code) = self else { return true };
        ResponseError::try_from_code(code.0).is_some_and(|error| error.is_retriable())
    }
}

impl Ask {
    pub(crate) fn group(&self) -> Option<&StrBytes> {
        use Ask::*;
        match self {
            Commit { group, .. } | FetchOffsets { group } => Some(group),
            Join { group, .. } | Heartbeat { group, .. } | Leave { group, .. } => Some(group),
            Produce { .. } | Fetch { .. } | Share { .. } | Other => None,
            InitProducer { .. } | AddToTransaction { .. } | EndTransaction { .. } => None,
        }
    }

    pub(crate) fn transactional_id(&self) -> Option<&StrBytes> {
        use Ask::*;
        match self {
            Produce { transactional_id: id, .. } | Commit { transactional_id: id, .. } => id.as_ref(),
            InitProducer { transactional_id: id, .. } | EndTransaction { transactional_id: id, .. } => {
                Some(id)
            }
            AddToTransaction { transactional_id } => Some(transactional_id),
            Fetch { .. } | Share { .. } | FetchOffsets { .. } => None,
            Join { .. } | Heartbeat { .. } | Leave { .. } | Other => None,
        }
    }
}

impl Exchange {
    /// The first thing that went wrong with it.
    pub(crate) fn failure(&self) -> Option<Reply> {
        let mut replies = self.parts.iter().map(|part| part.reply).chain([self.reply]);
        replies.find(|reply| *reply != Reply::Ok)
    }

    /// Whether something that got `reply` may have taken effect.
    pub(crate) fn is_carried_out(&self, reply: Reply) -> bool {
        match reply {
            Reply::Ok | Reply::Reset { .. } => true,
            Reply::Error(_) => false,
            Reply::None => self.rule.as_ref().is_none_or(|rule| rule.is_carried_out),
        }
    }

    /// Each batch that was stored or known for a duplicate, with its part.
    pub(crate) fn written(&self) -> impl Iterator<Item = (&Write, &Part)> {
        // The broker writes in the order of the request, except after it has waited for a coordinator.
        let mut place = 0;
        self.writes.iter().filter_map(move |write| {
            let mut places = (place..self.parts.len()).chain(0..place);
            place = places.find(|place| self.parts[*place].partition == write.partition)?;
            Some((write, &self.parts[place]))
        })
    }

    /// Those of them that the client is told are stored.
    pub(crate) fn acknowledged(&self) -> impl Iterator<Item = (&Write, &Part)> {
        self.written().filter(|(write, part)| write.acks != 0 && part.reply == Reply::Ok)
    }
}
