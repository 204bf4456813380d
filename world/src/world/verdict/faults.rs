//! The recent faults, among which a finding's causes are looked for.

use std::collections::VecDeque;

use mootlog_base::{MonoTime, NodeId, TopicPartition};
use serde::{Deserialize, Serialize};

use crate::{Command, NodeAction, Target};

const MAX_REMEMBERED: usize = 64;
const MAX_CAUSES: usize = 6;

/// Something that was done to the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// When, in microseconds since the cluster started.
    #[serde(rename = "at_us")]
    pub at: MonoTime,
    /// The command that does it, such as `kill 1`.
    pub command: String,
}

#[derive(Debug, Default)]
pub(super) struct Faults(VecDeque<Entry>);

#[derive(Debug)]
struct Entry {
    command: Command,
    began: MonoTime,
    ended: Option<MonoTime>,
}

impl Faults {
    pub(super) fn observe(&mut self, command: &Command, now: MonoTime) {
        for entry in self.0.iter_mut().filter(|it| it.ended.is_none() && ends(command, &it.command)) {
            entry.ended = Some(now);
        }
        let ended = match command {
            Command::Elect { .. } | Command::Reassign(..) => Some(now),
            _ if command.is_fault() => None,
            _ => return,
        };
        if self.0.len() == MAX_REMEMBERED {
            self.0.remove(self.0.iter().position(|it| it.ended.is_some()).unwrap_or(0));
        }
        self.0.push_back(Entry { command: command.clone(), began: now, ended });
    }

    /// The faults of a partition and its replicas that have been in force at any time from `since` on.
    pub(super) fn around(&self, name: &TopicPartition, replicas: &[NodeId], since: MonoTime) -> Vec<Fault> {
        let is_replica = |target: &Target| matches!(target, Target::Node(id) if replicas.contains(id));
        let concerns = |command: &Command| match command {
            Command::Node(_, node) => is_replica(node),
            Command::Cut(a, b) | Command::CutOneWay(a, b) | Command::Delay(a, b, _) => {
                is_replica(a) || is_replica(b)
            }
            Command::Elect { partition, .. } | Command::Reassign(partition, _) => partition == name,
            _ => false,
        };
        let found = self.0.iter().filter(|it| it.ended.is_none_or(|at| at >= since) && concerns(&it.command));
        let latest = found.rev().take(MAX_CAUSES);
        let mut causes: Vec<_> =
            latest.map(|it| Fault { at: it.began, command: it.command.to_string() }).collect();
        causes.reverse();
        causes
    }
}

impl Command {
    /// Whether it harms a node or a link, or moves a partition.
    pub(crate) fn is_fault(&self) -> bool {
        use NodeAction::*;
        match self {
            Self::Node(action, _) => !matches!(action, Start | Resume | Release | MendDisk),
            Self::Cut(..) | Self::CutOneWay(..) | Self::Delay(..) => true,
            Self::Elect { .. } | Self::Reassign(..) => true,
            _ => false,
        }
    }
}

fn ends(command: &Command, fault: &Command) -> bool {
    use NodeAction::*;
    match (command, fault) {
        (Command::Heal, Command::Node(action, _)) => *action == Isolate,
        (Command::Heal, _) => true,
        (Command::Node(cure, a), Command::Node(harm, b)) if a == b => matches!(
            (cure, harm),
            (Start, Stop | Kill | PowerCut | Wipe)
                | (Resume | Stop | Kill | PowerCut | Wipe, Pause)
                | (Release | Stop | Kill | PowerCut | Wipe, HoldReplication | HoldMetadata)
                | (MendDisk | Wipe, FillDisk | FailDisk)
        ),
        _ => false,
    }
}
