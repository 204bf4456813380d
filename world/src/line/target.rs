//! How a line names a node.

use std::fmt;
use std::str::FromStr;

use mootlog_base::{NodeId, TopicPartition};

use super::tokens::quote;

/// A node, by its id or by what it is when the command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// `2`, `b2` or `c100`.
    Node(NodeId),
    /// `controller`: the active one.
    ActiveController,
    /// `leader:orders-0`.
    LeaderOf(TopicPartition),
    /// `coordinator:billing`: the broker that coordinates this group.
    CoordinatorOf(String),
}

pub(super) fn node_id(word: &str) -> Option<NodeId> {
    word.strip_prefix(['b', 'c']).unwrap_or(word).parse().ok().map(NodeId)
}

impl From<NodeId> for Target {
    fn from(id: NodeId) -> Self {
        Self::Node(id)
    }
}

impl From<i32> for Target {
    fn from(id: i32) -> Self {
        Self::Node(NodeId(id))
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        match word.split_once(':') {
            None if word == "controller" => Ok(Self::ActiveController),
            Some(("coordinator", group)) => Ok(Self::CoordinatorOf(group.into())),
            Some(("leader", partition)) => partition.parse().map(Self::LeaderOf),
            _ => node_id(word).map(Self::Node).ok_or_else(|| {
                format!(
                    "{word:?} is not a node: write an id, controller, leader:TOPIC-P or coordinator:GROUP"
                )
            }),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node(id) => id.fmt(f),
            Self::ActiveController => f.write_str("controller"),
            Self::LeaderOf(partition) => write!(f, "leader:{partition}"),
            Self::CoordinatorOf(group) => write!(f, "coordinator:{}", quote(group)),
        }
    }
}
