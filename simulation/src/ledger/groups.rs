//! What the members of a group did, and what they were told.

use std::fmt;
use std::str::FromStr;

use mootlog_base::{MonoTime, NodeId, PartitionId};

/// Names one offset commit or one transaction, and is written into what that stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub(crate) u64);

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.0)
    }
}

impl FromStr for Tag {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let number = text.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
        number.and_then(|number| number.parse().ok()).map(Self).ok_or(())
    }
}

/// One request and its answer.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub(crate) broker: NodeId,
    pub(crate) sent: MonoTime,
    pub(crate) answered: MonoTime,
}

/// Something that a member of a group did or saw.
#[derive(Clone, Debug)]
pub enum GroupFact {
    /// It holds nothing, and asks for a share of these partitions.
    Joining(Vec<PartitionId>),
    /// It is in the group, and takes these partitions for its own.
    Holds(Vec<PartitionId>),
    /// It has left for good.
    Left,
    /// A request in its name as a member was accepted, and the answer gave it these partitions.
    Accepted(Exchange, Vec<PartitionId>),
    /// A classic rebalance has ended for it.
    Synced {
        /// The generation's number.
        generation: i32,
        /// The id of the generation's leader.
        leader: String,
        /// Its instance id, or else its member id.
        holder: String,
        /// What it was assigned.
        partitions: Vec<PartitionId>,
    },
    /// It sent a commit.
    Committing {
        /// What the offsets bear as their metadata.
        tag: Tag,
        /// The partitions whose offsets it sets.
        partitions: Vec<PartitionId>,
        /// Whether it asks for a short retention.
        expires: bool,
    },
    /// The commit, or its transaction, was acknowledged.
    Committed(Tag),
    /// It asked this broker for stable offsets.
    Fetching(NodeId),
    /// It was told which commit, if any, is the last for each of these partitions.
    Fetched(Vec<(PartitionId, Option<Tag>)>),
}

impl fmt::Display for GroupFact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indexes = |partitions: &[PartitionId]| Vec::from_iter(partitions.iter().map(|id| id.index.0));
        match self {
            Self::Joining(_) => f.write_str("joins"),
            Self::Holds(partitions) => write!(f, "holds {:?}", indexes(partitions)),
            Self::Left => f.write_str("left"),
            Self::Accepted(exchange, given) => {
                write!(f, "is accepted by b{}, and given {:?}", exchange.broker, indexes(given))
            }
            Self::Synced { generation, .. } => write!(f, "is in generation {generation}"),
            Self::Committing { tag, partitions, .. } => {
                write!(f, "commits {tag} for {:?}", indexes(partitions))
            }
            Self::Committed(tag) => write!(f, "has committed {tag}"),
            Self::Fetching(broker) => write!(f, "asks b{broker} for offsets"),
            Self::Fetched(offsets) => {
                f.write_str("is told of offsets")?;
                offsets.iter().try_for_each(|(id, tag)| match tag {
                    Some(tag) => write!(f, " {}={tag}", id.index),
                    None => write!(f, " {}=none", id.index),
                })
            }
        }
    }
}
