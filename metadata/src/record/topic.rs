//! Records about topics and their partitions.

use mootlog_base::{LeaderEpoch, NodeId, PartitionEpoch, PartitionId, TopicId};

/// Creates a topic. Its partitions follow in records of their own.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct TopicRecord {
    /// Its name.
    #[prost(string, tag = 1)]
    pub name: String,
    /// Its id.
    #[prost(message, required, tag = 2)]
    pub id: TopicId,
}

impl TopicRecord {
    /// Creates the topic `name`.
    pub fn new(name: impl Into<String>, id: TopicId) -> Self {
        Self { name: name.into(), id }
    }
}

/// Deletes a topic, with its partitions and settings.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct RemoveTopicRecord {
    /// The topic.
    #[prost(message, required, tag = 1)]
    pub id: TopicId,
}

impl RemoveTopicRecord {
    /// Deletes the topic with this id.
    pub fn new(id: TopicId) -> Self {
        Self { id }
    }
}

/// A partition's whole state; the fields are those of [`PartitionState`](crate::PartitionState).
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct PartitionRecord {
    /// The partition.
    #[prost(message, required, tag = 1)]
    pub id: PartitionId,
    /// Its replicas, the preferred leader first.
    #[prost(message, repeated, tag = 2)]
    pub replicas: Vec<NodeId>,
    /// Those that are in sync.
    #[prost(message, repeated, tag = 3)]
    pub isr: Vec<NodeId>,
    /// Those that a reassignment is removing.
    #[prost(message, repeated, tag = 4)]
    pub removing: Vec<NodeId>,
    /// Those that a reassignment is adding.
    #[prost(message, repeated, tag = 5)]
    pub adding: Vec<NodeId>,
    /// Its leader, or [`NodeId::NONE`].
    #[prost(message, required, tag = 6)]
    pub leader: NodeId,
    /// Its leader epoch.
    #[prost(message, required, tag = 7)]
    pub leader_epoch: LeaderEpoch,
    /// Its partition epoch.
    #[prost(message, required, tag = 8)]
    pub partition_epoch: PartitionEpoch,
    /// Whether the leader is recovering from an unclean election.
    #[prost(bool, tag = 9)]
    pub recovering: bool,
    /// The eligible leader replicas.
    #[prost(message, repeated, tag = 10)]
    pub elr: Vec<NodeId>,
    /// The last known leader, while there is none.
    #[prost(message, repeated, tag = 11)]
    pub last_known_elr: Vec<NodeId>,
}

impl PartitionRecord {
    /// A new partition: every replica is in sync and the first leads.
    pub fn new(id: PartitionId, replicas: impl IntoIterator<Item = NodeId>) -> Self {
        let replicas = Vec::from_iter(replicas);
        let leader = replicas.first().copied().unwrap_or(NodeId::NONE);
        Self { id, isr: replicas.clone(), replicas, leader, ..Self::default() }
    }
}

/// A list of brokers inside a message of its own, so that "emptied" differs from "unchanged".
#[derive(Clone, PartialEq, Eq, prost::Message)]
pub struct NodeList(#[prost(message, repeated, tag = 1)] pub Vec<NodeId>);

impl FromIterator<NodeId> for NodeList {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        Self(nodes.into_iter().collect())
    }
}

/// Changes the fields that it holds, and leaves the others.
///
/// It carries no epochs: replay counts them. Applying one twice therefore corrupts both.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct PartitionChangeRecord {
    /// The partition.
    #[prost(message, required, tag = 1)]
    pub id: PartitionId,
    /// The new ISR.
    #[prost(message, optional, tag = 2)]
    pub isr: Option<NodeList>,
    /// The new leader, or [`NodeId::NONE`]. It starts a leader epoch even if it names the current leader.
    #[prost(message, optional, tag = 3)]
    pub leader: Option<NodeId>,
    /// The new replicas.
    #[prost(message, optional, tag = 4)]
    pub replicas: Option<NodeList>,
    /// The replicas now being removed.
    #[prost(message, optional, tag = 5)]
    pub removing: Option<NodeList>,
    /// The replicas now being added.
    #[prost(message, optional, tag = 6)]
    pub adding: Option<NodeList>,
    /// Whether the leader is now recovering.
    #[prost(bool, optional, tag = 7)]
    pub recovering: Option<bool>,
    /// The new eligible leader replicas.
    #[prost(message, optional, tag = 8)]
    pub elr: Option<NodeList>,
    /// The new last known leader.
    #[prost(message, optional, tag = 9)]
    pub last_known_elr: Option<NodeList>,
}

impl PartitionChangeRecord {
    /// A change of nothing but the partition epoch.
    pub fn new(id: PartitionId) -> Self {
        Self { id, ..Self::default() }
    }

    /// Also replaces the ISR.
    #[must_use]
    pub fn with_isr(self, isr: impl IntoIterator<Item = NodeId>) -> Self {
        Self { isr: Some(NodeList::from_iter(isr)), ..self }
    }

    /// Also starts a leader epoch under `leader`.
    #[must_use]
    pub fn with_leader(self, leader: NodeId) -> Self {
        Self { leader: Some(leader), ..self }
    }

    /// Also replaces the replicas.
    #[must_use]
    pub fn with_replicas(self, replicas: impl IntoIterator<Item = NodeId>) -> Self {
        Self { replicas: Some(NodeList::from_iter(replicas)), ..self }
    }
}

/// Empties the eligible leader replicas of a topic, as a changed `min.insync.replicas` voids their promise.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct ClearElrRecord {
    /// The topic; empty for every topic.
    #[prost(string, tag = 1)]
    pub topic: String,
}
