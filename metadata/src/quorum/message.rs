//! What voters say to each other, and to brokers.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use mootlog_base::{ApiError, BrokerEpoch, LeaderEpoch, NodeId, Offset, Uuid};
use raft::eraftpb;

use super::{ControllerRequest, ControllerResponse, RequestId};
pub use crate::controller::{Heartbeat, Registration};
use crate::{MetadataBatch, MetadataSnapshot};

/// A message to or from a controller. It is cheap to clone, and displays as one line.
#[derive(Clone, Debug)]
pub struct Message(pub Body);

/// What a [`Message`] is about, for those who delay or count them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageKind {
    /// Between voters.
    Raft,
    /// A broker's search for the active controller, or a voter's part in it.
    Discovery,
    /// A broker's registration, or the answer.
    Registration,
    /// A broker's heartbeat, or the answer.
    Heartbeat,
    /// A broker asks for more of the log.
    MetadataFetch,
    /// Batches of the log, or a snapshot.
    MetadataReply,
    /// A [`ControllerRequest::AlterPartition`].
    AlterPartition,
    /// Any other [`ControllerRequest`].
    Request,
    /// The answer to either.
    Response,
}

/// Messages that wait to be polled, each with its addressee.
pub(super) type Outbox = VecDeque<(NodeId, Message)>;

#[derive(Clone, Debug)]
pub enum Body {
    Raft(Arc<eraftpb::Message>),
    /// A broker asks every voter for a connection. Only the active controller answers.
    Seek(Attempt),
    /// A controller that has become active in this term tells a waiting broker to connect to it.
    Elected(LeaderEpoch),
    Request(Connection, Request),
    Reply(Connection, Reply),
}

/// One try by one broker process to reach the active controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub incarnation: Uuid,
    pub number: u64,
}

/// An attempt that the controller of one term accepted.
///
/// Each end ignores all but the other's newest connection. So once a broker has sent a request again, or has
/// restarted, a stray copy of the earlier one can no longer take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Connection {
    pub attempt: Attempt,
    pub term: LeaderEpoch,
}

#[derive(Clone, Debug)]
pub enum Request {
    Register(Arc<Registration>),
    /// It repeats the broker's fetch, if there is one, which therefore needs no timer at either end.
    Heartbeat(Heartbeat, Option<Fetch>),
    Fetch(Fetch),
    Call(RequestId, BrokerEpoch, Arc<ControllerRequest>),
}

/// Asks for the committed log, and waits at the controller until there is some.
#[derive(Clone, Copy, Debug)]
pub struct Fetch {
    pub from: Offset,
    /// The end offset of the broker's image, which is lower while a transaction is open.
    pub applied: Offset,
}

#[derive(Clone, Debug)]
pub enum Reply {
    Connected,
    /// The controller has resigned, or has a newer connection with this broker.
    Disconnected,
    Registered(Result<BrokerEpoch, ApiError>),
    /// Whether the broker may stop.
    Heartbeat(Result<bool, ApiError>),
    Batches {
        batches: Arc<[Arc<MetadataBatch>]>,
        high_watermark: Offset,
    },
    Snapshot {
        snapshot: Arc<MetadataSnapshot>,
        high_watermark: Offset,
    },
    /// An image that reaches `offset` shows what the call did.
    Answer {
        id: RequestId,
        offset: Offset,
        result: Arc<Result<ControllerResponse, ApiError>>,
    },
}

impl Message {
    /// What it is about.
    pub fn kind(&self) -> MessageKind {
        match &self.0 {
            Body::Raft(_) => MessageKind::Raft,
            Body::Seek(_) | Body::Elected(_) => MessageKind::Discovery,
            Body::Request(_, request) => match request {
                Request::Register(_) => MessageKind::Registration,
                Request::Heartbeat(..) => MessageKind::Heartbeat,
                Request::Fetch(_) => MessageKind::MetadataFetch,
                Request::Call(.., call) => match **call {
                    ControllerRequest::AlterPartition(_) => MessageKind::AlterPartition,
                    _ => MessageKind::Request,
                },
            },
            Body::Reply(_, reply) => match reply {
                Reply::Connected | Reply::Disconnected => MessageKind::Discovery,
                Reply::Registered(_) => MessageKind::Registration,
                Reply::Heartbeat(_) => MessageKind::Heartbeat,
                Reply::Batches { .. } | Reply::Snapshot { .. } => MessageKind::MetadataReply,
                Reply::Answer { .. } => MessageKind::Response,
            },
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Body::Raft(raft) => {
                write!(
                    f,
                    "{:?} term={} index={} commit={}",
                    raft.msg_type, raft.term, raft.index, raft.commit
                )?;
                write!(f, " entries={}{}", raft.entries.len(), if raft.reject { " rejected" } else { "" })
            }
            Body::Seek(attempt) => write!(f, "Seek attempt={}", attempt.number),
            Body::Elected(term) => write!(f, "Elected term={term}"),
            Body::Request(_, request) => request.fmt(f),
            Body::Reply(_, reply) => reply.fmt(f),
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(registration) => write!(f, "Register incarnation={}", registration.incarnation),
            Self::Heartbeat(Heartbeat { epoch, metadata_offset, wants_shutdown }, _) => {
                let stopping = if *wants_shutdown { " stopping" } else { "" };
                write!(f, "Heartbeat epoch={epoch} metadata-offset={metadata_offset}{stopping}")
            }
            Self::Fetch(fetch) => write!(f, "FetchMetadata offset={}", fetch.from),
            Self::Call(id, _, request) => write!(f, "{} {id}", request.name()),
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected => write!(f, "Connected"),
            Self::Disconnected => write!(f, "Disconnected"),
            Self::Registered(Ok(epoch)) => write!(f, "Register ok epoch={epoch}"),
            Self::Registered(Err(error)) => write!(f, "Register {}", error.code),
            Self::Heartbeat(Ok(may_stop)) => {
                write!(f, "Heartbeat ok{}", if *may_stop { " may-stop" } else { "" })
            }
            Self::Heartbeat(Err(error)) => write!(f, "Heartbeat {}", error.code),
            Self::Batches { batches, high_watermark } => {
                let end = batches.last().map_or(Offset::NONE, |batch| batch.end_offset());
                write!(f, "Metadata batches={} end={end} high-watermark={high_watermark}", batches.len())
            }
            Self::Snapshot { snapshot, high_watermark } => {
                write!(f, "Metadata snapshot end={} high-watermark={high_watermark}", snapshot.end_offset)
            }
            Self::Answer { id, result, .. } => match &**result {
                Ok(_) => write!(f, "Answer {id} ok"),
                Err(error) => write!(f, "Answer {id} {}", error.code),
            },
        }
    }
}
