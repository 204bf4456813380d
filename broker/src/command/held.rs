//! The kinds of message that a command can hold back.

use std::fmt;
use std::str::FromStr;

use mootlog_metadata::quorum::MessageKind;

use crate::Traffic;

/// A kind of message that [`Command::HoldNext`](super::Command::HoldNext) can hold back.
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
}

impl Held {
    const ALL: [Self; 4] = [Self::Fetch, Self::FetchReply, Self::AlterPartition, Self::Metadata];

    fn name(self) -> &'static str {
        match self {
            Self::Fetch => "fetch",
            Self::FetchReply => "fetch-reply",
            Self::AlterPartition => "alter-partition",
            Self::Metadata => "metadata",
        }
    }

    pub(crate) fn of(traffic: Traffic) -> Option<Self> {
        match traffic {
            Traffic::ReplicaFetch => Some(Self::Fetch),
            Traffic::ReplicaReply => Some(Self::FetchReply),
            Traffic::Controller(MessageKind::AlterPartition) => Some(Self::AlterPartition),
            Traffic::Controller(MessageKind::MetadataReply) => Some(Self::Metadata),
            _ => None,
        }
    }
}

impl FromStr for Held {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == word);
        kind.ok_or_else(|| format!("{word:?} is not a kind of message that can be held"))
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
