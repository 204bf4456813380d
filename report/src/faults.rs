//! What observers hear of faults, and the recent ones, among which a finding's causes are looked for.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, TopicPartition};
use serde::{Deserialize, Serialize};

const MAX_REMEMBERED: usize = 256;
const MAX_CAUSES: usize = 6;

/// Something that was done to the cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// When, in microseconds since the cluster started.
    #[serde(rename = "at_us")]
    pub at: MonoTime,
    /// The command that does it, such as `kill 1`.
    pub command: String,
}

impl Fault {
    /// What `command` did at that time.
    #[doc(hidden)]
    pub fn new(at: MonoTime, command: impl Into<String>) -> Self {
        Self { at, command: command.into() }
    }
}

/// Tells a cluster's faults apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FaultId(pub u64);

/// A change to the faults in force.
#[derive(Clone, Debug)]
pub enum FaultChange {
    /// A fault begins. Observers hear of it before any of its consequences.
    Began(FaultId, Arc<Harm>),
    /// It was cured. There is no such change for one that runs out.
    Ended(FaultId),
    /// The cluster refused it after all, so it never was.
    Refused(FaultId),
}

/// What a fault does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Harm {
    /// The command that does it.
    pub command: String,
    /// The same in words, such as `broker 1 is killed`.
    pub words: String,
    /// What it bears on.
    pub reach: Reach,
    /// A word or two on the state that it leaves each of these nodes in, where their status does not show it.
    pub conditions: Vec<(NodeId, String)>,
    /// How long it lasts if nothing cures it. An election takes no time, and a cut never ends.
    pub lasts: Option<Duration>,
}

/// What a fault bears on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// One node.
    Node(NodeId),
    /// The link between two.
    Link(NodeId, NodeId),
    /// Every node.
    Cluster,
    /// One partition.
    Partition(TopicPartition),
}

impl Reach {
    fn includes_any(&self, nodes: &[NodeId]) -> bool {
        match self {
            Self::Node(id) => nodes.contains(id),
            Self::Link(a, b) => nodes.contains(a) || nodes.contains(b),
            Self::Cluster => true,
            Self::Partition(_) => false,
        }
    }
}

/// The latest faults, with when each began and ended.
#[derive(Debug, Default)]
pub struct FaultHistory {
    entries: VecDeque<Entry>,
    total: u64,
}

#[derive(Debug)]
struct Entry {
    id: FaultId,
    harm: Arc<Harm>,
    began: MonoTime,
    ends: Option<MonoTime>,
}

impl FaultHistory {
    /// Takes note of a change.
    pub fn observe(&mut self, change: &FaultChange, now: MonoTime) {
        match change {
            FaultChange::Began(id, harm) => {
                if self.entries.len() == MAX_REMEMBERED {
                    let over = self.entries.iter().position(|it| it.ends.is_some_and(|at| at <= now));
                    self.entries.remove(over.unwrap_or(0));
                }
                let ends = harm.lasts.map(|span| now + span);
                self.entries.push_back(Entry { id: *id, harm: harm.clone(), began: now, ends });
                self.total += 1;
            }
            FaultChange::Ended(id) => {
                self.entries.iter_mut().filter(|it| it.id == *id).for_each(|it| it.ends = Some(now));
            }
            FaultChange::Refused(id) => {
                self.entries.retain(|it| it.id != *id);
                self.total = self.total.saturating_sub(1);
            }
        }
    }

    /// How many faults there have been, remembered or not.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The faults of a partition and its replicas that have been in force at any time from `since` on.
    pub fn around(&self, name: &TopicPartition, replicas: &[NodeId], since: MonoTime) -> Vec<Fault> {
        self.latest(since, |reach| {
            reach.includes_any(replicas) || matches!(reach, Reach::Partition(it) if it == name)
        })
    }

    /// The faults of these nodes that have been in force at any time from `since` on.
    pub fn on(&self, nodes: &[NodeId], since: MonoTime) -> Vec<Fault> {
        self.latest(since, |reach| reach.includes_any(nodes))
    }

    fn latest(&self, since: MonoTime, matters: impl Fn(&Reach) -> bool) -> Vec<Fault> {
        let found =
            self.entries.iter().filter(|it| it.ends.is_none_or(|at| at >= since) && matters(&it.harm.reach));
        let mut causes: Vec<_> =
            found.rev().take(MAX_CAUSES).map(|it| Fault::new(it.began, &it.harm.command)).collect();
        causes.reverse();
        causes
    }
}
