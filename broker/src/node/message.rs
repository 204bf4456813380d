//! What nodes say to each other.

use std::fmt;

use mootlog_metadata::quorum;
use mootlog_replica::ReplicaMessage;

use crate::coordinator::transaction::TxnMessage;

/// A message from one node to another. It displays as one line.
#[derive(Clone, Debug)]
pub struct Message(pub(crate) Body);

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Quorum(quorum::Message),
    Replica(ReplicaMessage),
    Transaction(TxnMessage),
    /// What a reset or a new TCP connection would tell: all that was in flight with the sender is lost.
    Reset,
}

/// What a [`Message`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Traffic {
    /// It goes to or comes from a controller.
    Controller(quorum::MessageKind),
    /// A follower asks its leader for records.
    ReplicaFetch,
    /// A leader answers.
    ReplicaReply,
    /// It goes between a transaction coordinator and a partition's leader.
    Transaction,
    /// The connection between the two was lost or made anew.
    Reset,
}

impl Message {
    /// What it is about.
    pub fn traffic(&self) -> Traffic {
        match &self.0 {
            Body::Quorum(message) => Traffic::Controller(message.kind()),
            Body::Replica(message) if message.is_fetch() => Traffic::ReplicaFetch,
            Body::Replica(_) => Traffic::ReplicaReply,
            Body::Transaction(_) => Traffic::Transaction,
            Body::Reset => Traffic::Reset,
        }
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Body::Quorum(message) => message.fmt(f),
            Body::Replica(message) => message.fmt(f),
            Body::Transaction(message) => message.fmt(f),
            Body::Reset => f.write_str("connection reset"),
        }
    }
}
