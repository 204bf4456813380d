//! Disk latency. A node writes on its only thread, so after each write to a slow disk it stands still.

use std::time::Duration;

use mootlog_base::NodeId;
use mootlog_world::{Command, Event, NodeAction, NodeStatus, Target};

use super::Simulation;
use crate::actor::Task;
use crate::outcome::SimulationError;

#[derive(Debug)]
pub(crate) struct SlowDisk {
    latency: Duration,
    /// The disk's digest after the last write that was waited for.
    digest: u64,
}

impl Simulation {
    /// A latency of zero ends the fault.
    pub(crate) fn slow_disk(&mut self, node: NodeId, latency: Duration) -> Result<(), SimulationError> {
        self.known_node(node)?;
        if latency.is_zero() {
            self.slow_disks.remove(&node);
            self.end_disk_wait(node);
        } else {
            self.slow_disks.insert(node, SlowDisk { latency, digest: self.disks[&node].digest() });
        }
        Ok(())
    }

    /// Pauses the node whose last step wrote to a slow disk.
    pub(super) fn wait_for_slow_disks(&mut self) {
        let written = self.slow_disks.iter_mut().find_map(|(node, slow)| {
            let digest = self.disks[node].digest();
            (std::mem::replace(&mut slow.digest, digest) != digest).then_some((*node, slow.latency))
        });
        if let Some((node, latency)) = written
            && !matches!(self.world.status(node), Some(NodeStatus::Down | NodeStatus::Paused))
        {
            self.command(Command::Node(NodeAction::Pause, node.into()));
            self.waiting_for_disk.insert(node, self.now() + latency);
            self.env.tasks.add(latency, Task::DiskDone(node));
        }
    }

    /// A node that is paused, resumed or ended for another reason is no longer the disk's to resume.
    pub(super) fn watch_disk_waits(&mut self, event: &Event) {
        if let Event::Command(Command::Node(NodeAction::Pause | NodeAction::Resume, Target::Node(node)))
        | Event::Node(node, NodeStatus::Down) = event
        {
            self.waiting_for_disk.remove(node);
        }
    }

    pub(super) fn disk_done(&mut self, node: NodeId) {
        if self.waiting_for_disk.get(&node).is_some_and(|until| *until <= self.now()) {
            self.end_disk_wait(node);
        }
    }

    fn end_disk_wait(&mut self, node: NodeId) {
        if self.waiting_for_disk.remove(&node).is_some() {
            self.command(Command::Node(NodeAction::Resume, node.into()));
        }
    }
}
