//! What nodes say to each other.

use std::fmt;

use mootlog_coordinator::share::ShareMessage;
use mootlog_coordinator::transaction::TxnMessage;
use mootlog_metadata::quorum;
use mootlog_replica::ReplicaMessage;

use crate::DeadLetterMessage;

/// A message from one node to another. It displays as one line.
#[derive(Clone, Debug)]
pub enum Message {
    /// To or from a controller.
    Quorum(quorum::Message),
    /// Between a follower and its leader.
    Replica(ReplicaMessage),
    /// Between a transaction coordinator and a partition's leader.
    Transaction(TxnMessage),
    /// About the state of a share group.
    Share(ShareMessage),
    /// Between a share partition's leader and the leader of its dead-letter topic.
    DeadLetters(DeadLetterMessage),
    /// What a reset or a new TCP connection would tell: all that was in flight with the sender is lost.
    Reset,
}

/// What a [`Message`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// It goes to or comes from a controller.
    Controller(quorum::MessageKind),
    /// A follower asks its leader for records.
    ReplicaFetch,
    /// A leader answers.
    ReplicaReply,
    /// It goes between a transaction coordinator and a partition's leader.
    Transaction,
    /// It goes between two brokers on behalf of a share group.
    Share,
    /// The connection between the two was lost or made anew.
    Reset,
}

impl Message {
    /// What it is about.
    pub fn traffic(&self) -> Traffic {
        match self {
            Self::Quorum(message) => Traffic::Controller(message.kind()),
            Self::Replica(message) if message.is_fetch() => Traffic::ReplicaFetch,
            Self::Replica(_) => Traffic::ReplicaReply,
            Self::Transaction(_) => Traffic::Transaction,
            Self::Share(_) => Traffic::Share,
            Self::DeadLetters(_) => Traffic::Share,
            Self::Reset => Traffic::Reset,
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quorum(message) => message.fmt(f),
            Self::Replica(message) => message.fmt(f),
            Self::Transaction(message) => message.fmt(f),
            Self::Share(message) => message.fmt(f),
            Self::DeadLetters(message) => message.fmt(f),
            Self::Reset => f.write_str("connection reset"),
        }
    }
}
