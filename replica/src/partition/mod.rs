//! One replica of one partition: its log, and what it knows as leader or follower.

mod apply;
mod follow;
mod lead;
mod leadership;
mod progress;
mod read;

use std::sync::Arc;

use mootlog_base::{ErrorCode, LeaderEpoch, NodeId, PartitionEpoch, PartitionId, TopicId, TopicName};
use mootlog_metadata::PartitionState;
use mootlog_storage::Log;

pub(crate) use follow::{Fetching, Step};
pub(crate) use lead::Settled;
pub use leadership::Leadership;
pub use progress::FollowerProgress;
pub use read::{Fetched, ListedOffset, OffsetQuery};

use crate::{Role, TopicConfig};

/// A broker's replica of a partition. Only its [`ReplicaManager`](crate::ReplicaManager) changes it.
#[derive(Debug)]
pub struct Partition {
    /// The log has the partition's index. There may be a million replicas, so each word counts.
    topic_id: TopicId,
    /// The last update that was not stale.
    state: Arc<PartitionState>,
    /// None until the first update, which therefore always counts as a new leader epoch.
    leader_epoch: LeaderEpoch,
    /// It can be ahead of `state`, since the reply to an AlterPartition can overtake the metadata log.
    partition_epoch: PartitionEpoch,
    min_isr: u32,
    /// Whether the broker's throttles apply to it while it leads, and while it follows.
    pub(crate) is_throttled_leader: bool,
    pub(crate) is_throttled_follower: bool,
    duty: Duty,
    pub(crate) log: Log,
}

#[derive(Debug)]
enum Duty {
    Lead(Box<Leadership>),
    Follow(Fetching),
}

impl Partition {
    /// A replica to which `state` has yet to be applied.
    pub(crate) fn new(
        id: PartitionId,
        state: Arc<PartitionState>,
        log: Log,
        config: &TopicConfig,
        me: NodeId,
    ) -> Self {
        Self {
            topic_id: id.topic,
            state,
            leader_epoch: LeaderEpoch::NONE,
            partition_epoch: PartitionEpoch::ZERO,
            min_isr: config.min_isr.try_into().unwrap_or(u32::MAX),
            is_throttled_leader: config.throttled_leaders.contains(id.index, me),
            is_throttled_follower: config.throttled_followers.contains(id.index, me),
            duty: Duty::Follow(Fetching::No),
            log,
        }
    }

    pub(crate) fn reconfigure(&mut self, config: &TopicConfig, me: NodeId) {
        self.min_isr = config.min_isr.try_into().unwrap_or(u32::MAX);
        self.is_throttled_leader = config.throttled_leaders.contains(self.id().index, me);
        self.is_throttled_follower = config.throttled_followers.contains(self.id().index, me);
        self.log.set_config(config.log.clone());
    }

    /// The partition.
    pub fn id(&self) -> PartitionId {
        PartitionId::new(self.topic_id, self.log.partition().index)
    }

    /// Its topic's name.
    pub fn topic(&self) -> &TopicName {
        &self.log.partition().topic
    }

    /// Whether this replica leads or follows.
    pub fn role(&self) -> Role {
        match self.duty {
            Duty::Lead(_) => Role::Leader,
            Duty::Follow(_) => Role::Follower,
        }
    }

    /// Who leads, as far as this replica knows.
    pub fn leader(&self) -> Option<NodeId> {
        self.state.leader
    }

    /// The brokers that hold a replica.
    pub fn replicas(&self) -> &[NodeId] {
        &self.state.replicas
    }

    /// The leader epoch that this replica is in.
    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.leader_epoch
    }

    /// The newest partition epoch that it knows of.
    pub fn partition_epoch(&self) -> PartitionEpoch {
        self.partition_epoch
    }

    /// `min.insync.replicas`, or the number of replicas if that is smaller.
    pub fn min_isr(&self) -> usize {
        self.state.replicas.len().min(self.min_isr as usize)
    }

    /// Its log, which also holds the high watermark, the epoch cache and the producers.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// What it knows as the leader, if it leads.
    pub fn leadership(&self) -> Option<&Leadership> {
        match &self.duty {
            Duty::Lead(leadership) => Some(leadership),
            Duty::Follow(_) => None,
        }
    }

    /// The broker that its fetcher asks, and the leader epoch in which the fetcher started, if it has one.
    pub fn fetcher(&self) -> Option<(NodeId, LeaderEpoch)> {
        match self.duty {
            Duty::Follow(Fetching::From { leader, epoch, .. }) => Some((leader, epoch)),
            _ => None,
        }
    }

    /// Refuses a request made in another leader epoch (KIP-320). A request that names none passes.
    pub fn check_epoch(&self, current: Option<LeaderEpoch>) -> Result<(), ErrorCode> {
        match current {
            Some(epoch) if epoch < self.leader_epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Some(epoch) if epoch > self.leader_epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    /// [`Partition::check_epoch`], and then that this replica leads. Kafka's clients rely on that order.
    pub fn check_leader(&self, current: Option<LeaderEpoch>) -> Result<&Leadership, ErrorCode> {
        self.check_epoch(current)?;
        self.leadership().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    fn leadership_mut(&mut self) -> Option<&mut Leadership> {
        match &mut self.duty {
            Duty::Lead(leadership) => Some(leadership),
            Duty::Follow(_) => None,
        }
    }
}
