//! The kinds of message that a command can hold back.

use std::fmt;
use std::str::FromStr;

use mootlog_broker::Traffic;
use mootlog_metadata::quorum::MessageKind;

use crate::line::Word;

/// A kind of message that a command can hold back.
///
/// Each has a connection of its own in Kafka, which its sender gives up and replaces, so others can overtake it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Held {
    /// A follower's fetch.
    Fetch,
    /// A leader's reply to one.
    FetchReply,
    /// A leader's proposal of an ISR.
    AlterPartition,
    /// Part of the metadata log, on its way to a broker.
    Metadata,
    /// The controller's answer to a proposal or another request.
    ControllerReply,
    /// A broker's heartbeat, or the answer to one.
    Heartbeat,
    /// A broker's registration, or the answer to one.
    Registration,
    /// What one controller says to another.
    Raft,
}

impl Held {
    const ALL: [Self; 8] = [
        Self::Fetch,
        Self::FetchReply,
        Self::AlterPartition,
        Self::Metadata,
        Self::ControllerReply,
        Self::Heartbeat,
        Self::Registration,
        Self::Raft,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Fetch => "fetch",
            Self::FetchReply => "fetch-reply",
            Self::AlterPartition => "alter-partition",
            Self::Metadata => "metadata",
            Self::ControllerReply => "controller-reply",
            Self::Heartbeat => "heartbeat",
            Self::Registration => "registration",
            Self::Raft => "raft",
        }
    }

    pub(crate) fn of(traffic: Traffic) -> Option<Self> {
        match traffic {
            Traffic::ReplicaFetch => Some(Self::Fetch),
            Traffic::ReplicaReply => Some(Self::FetchReply),
            Traffic::Controller(MessageKind::AlterPartition) => Some(Self::AlterPartition),
            Traffic::Controller(MessageKind::MetadataReply) => Some(Self::Metadata),
            Traffic::Controller(MessageKind::Response) => Some(Self::ControllerReply),
            Traffic::Controller(MessageKind::Heartbeat) => Some(Self::Heartbeat),
            Traffic::Controller(MessageKind::Registration) => Some(Self::Registration),
            Traffic::Controller(MessageKind::Raft) => Some(Self::Raft),
            _ => None,
        }
    }
}

impl FromStr for Held {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == word);
        kind.ok_or_else(|| format!("{word:?} is not one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

impl Word for Held {
    fn read(word: &str) -> Result<Self, String> {
        word.parse()
    }

    fn write(&self) -> String {
        self.name().into()
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
