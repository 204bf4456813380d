//! What commands do to one node.

use mootlog_base::NodeId;
use mootlog_storage::DiskHealth;

use super::commands::Pending;
use super::{NodeStatus, World};
use crate::{CommandError, NodeAction};

impl World {
    /// Whether an action would change anything, or why the node cannot take it.
    pub(super) fn would_act(&self, action: NodeAction, node: NodeId) -> Result<bool, CommandError> {
        use NodeAction::*;
        let machine = &self.machines[node];
        let (is_down, refuse) = (machine.process.is_none(), |why| {
            Err(CommandError::Refused(format!("{} {why}", machine.name())))
        });
        match action {
            // A voter that forgot what it promised would break Raft.
            Wipe | HoldReplication | HoldMetadata | Release | FillDisk | FailDisk | MendDisk
                if machine.is_controller() =>
            {
                refuse("is not a broker")
            }
            Pause | HoldReplication | HoldMetadata if is_down => refuse("is down"),
            Stop | Kill => Ok(!is_down),
            Start => Ok(is_down),
            PowerCut | Wipe | Pause | Resume | Isolate | HoldReplication | HoldMetadata | Release
            | FillDisk | FailDisk | MendDisk => Ok(true),
        }
    }

    pub(super) fn act(&mut self, action: NodeAction, node: NodeId) -> Result<Pending, CommandError> {
        use NodeAction::*;
        let machine = &self.machines[node];
        let (name, status, run) = (machine.name(), machine.status(), machine.run);
        match action {
            Stop if machine.broker().is_some() => {
                self.resume(node);
                self.with_broker(node, |broker| broker.begin_shutdown());
                if self.machines[node].status() == NodeStatus::Stopping {
                    self.report_status(node);
                }
                return Ok(Pending::Stopped(node, run));
            }
            Stop | Kill => drop(self.terminate(node)),
            PowerCut | Wipe => {
                self.terminate(node);
                let (disk, tear) =
                    (&self.machines[node].disk, self.config.torn_writes.then_some(&mut self.rng));
                // A wipe and a power cut must work on a failing disk, so mark it healthy first.
                disk.set_health(DiskHealth::Healthy);
                let done = if action == Wipe { disk.wipe() } else { disk.power_cut(tear) };
                let health =
                    if action == Wipe { DiskHealth::Healthy } else { self.machines[node].disk_health };
                self.machines[node].set_disk_health(health);
                done.map_err(|error| {
                    CommandError::Refused(format!("{name} has a disk that refused: {error}"))
                })?;
            }
            Start if status == NodeStatus::Down => {
                self.start(node).map_err(CommandError::Refused)?;
                return Ok(Pending::Started(node));
            }
            Start => {}
            FillDisk => self.machines[node].set_disk_health(DiskHealth::Full),
            FailDisk => self.machines[node].set_disk_health(DiskHealth::Failing),
            MendDisk => self.machines[node].set_disk_health(DiskHealth::Healthy),
            Pause => self.pause(node),
            Resume => self.resume(node),
            Isolate => self.network.isolate(node, self.machines.ids()),
            HoldReplication => _ = self.network.replication_held.insert(node),
            HoldMetadata => self.hold_metadata(node, true),
            Release => {
                self.hold_metadata(node, false);
                if self.network.replication_held.remove(&node) {
                    self.config
                        .broker_ids()
                        .filter(|other| *other != node)
                        .for_each(|other| self.reset(other, node));
                }
            }
        }
        Ok(Pending::DONE)
    }

    fn pause(&mut self, node: NodeId) {
        let machine = &mut self.machines[node];
        machine.paused.get_or_insert_default();
        machine.deadline = None;
        self.report_status(node);
    }

    fn resume(&mut self, node: NodeId) {
        let Some(inbox) = self.machines[node].paused.take() else { return };
        self.report_status(node);
        self.network.hand_over(inbox, node, self.machines[node].run);
        self.hold_metadata(node, self.machines[node].metadata_held);
        self.drain(node);
        self.wake_connections(node);
    }

    /// A paused broker is told when it resumes.
    fn hold_metadata(&mut self, node: NodeId, held: bool) {
        self.machines[node].metadata_held = held;
        if self.machines[node].is_awake() {
            self.with_broker(node, |broker| broker.hold_metadata(held));
        }
    }
}
