//! What a metadata update did to a replica.

use std::fmt;

use mootlog_base::{LeaderEpoch, NodeId, PartitionEpoch, PartitionId, TopicName};

/// One entry of the state-change log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transition {
    /// The partition.
    pub partition: PartitionId,
    /// Its topic's name.
    pub topic: TopicName,
    /// What the update told this broker to be.
    pub role: Role,
    /// The update's leader.
    pub leader: Option<NodeId>,
    /// The update's leader epoch.
    pub leader_epoch: LeaderEpoch,
    /// The update's partition epoch.
    pub partition_epoch: PartitionEpoch,
    /// How the update's epochs compared with the replica's.
    pub outcome: Outcome,
    /// Whether the leader epoch was entered in the epoch cache.
    pub epoch_entry_written: bool,
    /// Whether the followers' progress was reset.
    pub followers_reset: bool,
    /// What became of the fetcher.
    pub fetcher: FetcherAction,
}

/// What a broker is for a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It takes the writes.
    Leader,
    /// It copies from the leader, if there is one.
    Follower,
    /// It has deleted its replica.
    Removed,
}

/// How an update's epochs compared with the replica's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The leader epoch rose, or the replica is new.
    NewLeaderEpoch,
    /// The leader epoch stayed, so only the assignment and the ISR were taken over.
    SameLeaderEpoch,
    /// The partition epoch was older, so nothing changed.
    Stale,
    /// The replica was deleted, whatever the epochs.
    Removed,
}

/// What an update did to a replica's fetcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FetcherAction {
    /// One was added, perhaps in place of another.
    Started,
    /// One runs on, untouched.
    Kept,
    /// One ran before, and none does now.
    Stopped,
    /// None ran before, and none does now.
    None,
}

impl Role {
    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Leader => "leader",
            Self::Follower => "follower",
            Self::Removed => "removed",
        }
    }
}

impl FetcherAction {
    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Kept => "kept",
            Self::Stopped => "stopped",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{} ", self.topic.escape_debug(), self.partition.index)?;
        match (self.outcome, self.role, self.leader) {
            (Outcome::Removed, ..) => f.write_str("removed")?,
            (Outcome::Stale, ..) => f.write_str("skipped a stale update")?,
            (Outcome::NewLeaderEpoch, Role::Leader, _) => f.write_str("became leader")?,
            (Outcome::SameLeaderEpoch, Role::Leader, _) => f.write_str("stays leader")?,
            (Outcome::NewLeaderEpoch, _, Some(leader)) => write!(f, "became follower of {leader}")?,
            (Outcome::SameLeaderEpoch, _, Some(leader)) => write!(f, "stays follower of {leader}")?,
            (_, _, None) => f.write_str("has no leader")?,
        }
        write!(f, " leader-epoch={} partition-epoch={}", self.leader_epoch, self.partition_epoch)?;
        if self.epoch_entry_written {
            f.write_str(" epoch-entry-written")?;
        }
        if self.followers_reset {
            f.write_str(" followers-reset")?;
        }
        match self.fetcher {
            FetcherAction::None => Ok(()),
            action => write!(f, " fetcher={}", action.name()),
        }
    }
}
