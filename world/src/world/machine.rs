//! One node's place in the world: its disk, which lasts, and its process, which comes and goes.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use mootlog_base::{MonoTime, NodeId};
use mootlog_broker::{Broker, Message};
use mootlog_metadata::quorum::ControllerNode;
use mootlog_protocol::Release;
use mootlog_storage::{Disk, DiskHealth, MemoryDisk};

use super::clock::Clock;
use super::{FIRST_CONTROLLER, NodeStatus};

/// Every machine, by node id, so the brokers come before the controllers.
///
/// Every step looks at all of them, which is much faster in a vector than in a tree.
#[derive(Debug)]
pub(super) struct Machines {
    present: Vec<Machine>,
    /// Only indexing finds these, for the messages and commands that still name them.
    removed: Vec<Machine>,
}

impl Machines {
    pub(super) fn get(&self, id: NodeId) -> Option<&Machine> {
        self.iter().find(|machine| machine.id == id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Machine> {
        self.present.iter()
    }

    pub(super) fn ids(&self) -> Vec<NodeId> {
        self.iter().map(|machine| machine.id).collect()
    }

    /// One that takes the id of a removed machine goes on counting its runs, so no old message reaches it.
    pub(super) fn add(&mut self, mut machine: Machine) {
        machine.run = self.removed.extract_if(.., |old| old.id == machine.id).last().map_or(0, |old| old.run);
        self.present.insert(self.present.partition_point(|other| other.id < machine.id), machine);
    }

    /// Lets go of its disk.
    pub(super) fn remove(&mut self, id: NodeId) {
        let removed = self.present.extract_if(.., |machine| machine.id == id);
        self.removed.extend(removed.map(|old| Machine {
            run: old.run,
            ..Machine::new(id, old.release, Arc::new(MemoryDisk::new()))
        }));
    }
}

impl FromIterator<Machine> for Machines {
    fn from_iter<T: IntoIterator<Item = Machine>>(machines: T) -> Self {
        Self { present: machines.into_iter().collect(), removed: Vec::new() }
    }
}

impl Index<NodeId> for Machines {
    type Output = Machine;

    fn index(&self, id: NodeId) -> &Machine {
        let mut machines = self.present.iter().chain(&self.removed);
        machines.find(|machine| machine.id == id).expect("the id is that of a node of this world")
    }
}

impl IndexMut<NodeId> for Machines {
    fn index_mut(&mut self, id: NodeId) -> &mut Machine {
        let mut machines = self.present.iter_mut().chain(&mut self.removed);
        machines.find(|machine| machine.id == id).expect("the id is that of a node of this world")
    }
}

#[derive(Debug)]
pub(super) struct Machine {
    pub(super) id: NodeId,
    pub(super) release: Release,
    /// The release that it is to run from its next start on.
    pub(super) next_release: Option<Release>,
    /// Whether it starts again once its controlled shutdown is over.
    pub(super) restarts: bool,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) disk_health: DiskHealth,
    pub(super) clock: Clock,
    pub(super) process: Option<Process>,
    /// Counts its starts, so that a message meant for one run reaches no other.
    pub(super) run: u64,
    /// While it is paused, the messages that have arrived.
    pub(super) paused: Option<VecDeque<(NodeId, Message)>>,
    pub(super) metadata_held: bool,
    pub(super) connections: usize,
    /// The process's next deadline, as of its last input.
    pub(super) deadline: Option<MonoTime>,
    /// Why the process last ended by itself.
    pub(super) halted: Option<String>,
}

#[derive(Debug)]
pub(super) enum Process {
    Broker(Box<Broker>),
    Controller(Box<ControllerNode>),
}

impl Machine {
    pub(super) fn new(id: NodeId, release: Release, disk: Arc<dyn Disk>) -> Self {
        Self {
            id,
            release,
            next_release: None,
            restarts: false,
            disk,
            disk_health: DiskHealth::Healthy,
            clock: Clock::default(),
            process: None,
            run: 0,
            paused: None,
            metadata_held: false,
            connections: 0,
            deadline: None,
            halted: None,
        }
    }

    pub(super) fn set_disk_health(&mut self, health: DiskHealth) {
        self.disk_health = health;
        self.disk.set_health(health);
    }

    pub(super) fn is_controller(&self) -> bool {
        self.id >= FIRST_CONTROLLER
    }

    /// Whether it is up and not paused.
    pub(super) fn is_awake(&self) -> bool {
        self.process.is_some() && self.paused.is_none()
    }

    pub(super) fn status(&self) -> NodeStatus {
        match &self.process {
            None => NodeStatus::Down,
            Some(_) if self.paused.is_some() => NodeStatus::Paused,
            Some(Process::Broker(broker)) if broker.is_stopping() => NodeStatus::Stopping,
            Some(Process::Broker(broker)) if !broker.is_serving() => NodeStatus::Starting,
            Some(_) => NodeStatus::Running,
        }
    }

    pub(super) fn broker(&self) -> Option<&Broker> {
        match &self.process {
            Some(Process::Broker(broker)) => Some(broker),
            _ => None,
        }
    }

    pub(super) fn broker_mut(&mut self) -> Option<&mut Broker> {
        match &mut self.process {
            Some(Process::Broker(broker)) => Some(broker),
            _ => None,
        }
    }

    pub(super) fn controller(&self) -> Option<&ControllerNode> {
        match &self.process {
            Some(Process::Controller(controller)) => Some(controller),
            _ => None,
        }
    }

    /// `broker 2` or `controller 100`.
    pub(super) fn name(&self) -> String {
        crate::command::effect::name(self.id)
    }
}
