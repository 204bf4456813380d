//! Disk latency. A node writes on its only thread, so after each write to a slow disk it stands still.

use std::time::Duration;

use mootlog_base::NodeId;
use mootlog_broker::{Command, NodeAction, NodeStatus};

use super::{Simulation, SimulationError, Task};

#[derive(Debug)]
pub(super) struct SlowDisk {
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
            self.waiting_for_disk.insert(node);
            self.command(Command::Node(NodeAction::Pause, node.into()));
            self.around.agenda.add(latency, Task::DiskDone(node));
        }
    }

    pub(super) fn disk_done(&mut self, node: NodeId) {
        if self.waiting_for_disk.remove(&node) {
            self.command(Command::Node(NodeAction::Resume, node.into()));
        }
    }

    /// A write that is still under way then resumes nobody, so a node that is paused next stays paused.
    pub(super) fn end_slow_disks(&mut self) {
        self.slow_disks.clear();
        self.waiting_for_disk.clear();
    }
}
