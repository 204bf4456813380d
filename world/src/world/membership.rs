//! Brokers that are added, and brokers that restart at a new address.
//!
//! Only the driver knows where a broker can listen, so the world asks it with [`Output::Place`].

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{MonoTime, NodeId};
use mootlog_storage::{Disk, MemoryDisk};

use super::commands::{Pending, look};
use super::injections::INJECTED;
use super::machine::Machine;
use super::removal::Removal;
use super::{Advertised, FIRST_CONTROLLER, NodeStatus, Output, World};
use crate::command::effect::name;
use crate::{Command, CommandError, CommandReply, NodeAction};

/// The changes that are under way, at most one for each broker.
#[derive(Debug, Default)]
pub(super) struct Membership {
    arrivals: BTreeMap<NodeId, Arrival>,
    pub(super) removal: Option<Removal>,
    /// Whether an address that clients were given has ceased to be a broker's.
    pub(super) has_lost_address: bool,
}

/// A broker on its way to a new address.
#[derive(Debug)]
enum Arrival {
    /// It waits for its first address, and may have been given its disk.
    New(Option<Arc<dyn Disk>>),
    /// It has yet to stop at its old address.
    Stopping,
    /// It waits for another address.
    Moving,
}

impl Membership {
    /// The first change that has yet to end, in words.
    pub(super) fn under_way(&self) -> Option<String> {
        let leaving = self.removal.as_ref().map(|it| it.broker);
        self.arrivals.keys().copied().chain(leaving).find_map(|broker| self.change_of(broker))
    }

    fn change_of(&self, broker: NodeId) -> Option<String> {
        let what = match self.arrivals.get(&broker) {
            Some(Arrival::New(_)) => "being added",
            Some(Arrival::Stopping | Arrival::Moving) => "moving to a new address",
            None => self.removal.as_ref().filter(|it| it.broker == broker).map(|_| "being removed")?,
        };
        Some(format!("broker {broker} is still {what}"))
    }

    /// Whether an [`Output::Place`] is unanswered. The answer takes no time, so no command moves the clock meanwhile.
    pub(super) fn awaits_driver(&self) -> bool {
        self.arrivals.values().any(|arrival| matches!(arrival, Arrival::New(_) | Arrival::Moving))
    }

    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.removal.as_ref().map(|it| it.deadline)
    }
}

impl World {
    /// The ids that new brokers take, in order: those above the highest, and then the gaps.
    pub(super) fn free_broker_ids(&self) -> impl Iterator<Item = NodeId> {
        let taken = Vec::from_iter(self.config.broker_ids().chain(self.membership.arrivals.keys().copied()));
        let highest = taken.iter().max().map_or(0, |id| id.0);
        (highest + 1..FIRST_CONTROLLER.0).chain(1..highest).map(NodeId).filter(move |id| !taken.contains(id))
    }

    /// The id of a broker that is to be added, or why there can be no such broker.
    pub(super) fn id_to_add(&self, wanted: Option<NodeId>) -> Result<NodeId, CommandError> {
        let most = FIRST_CONTROLLER.0 - 1;
        self.free_broker_ids().find(|id| wanted.is_none_or(|wanted| wanted == *id)).ok_or_else(|| {
            CommandError::Refused(match wanted {
                Some(id) if (1..=most).contains(&id.0) => format!("there is a broker {id} already"),
                Some(id) => format!("a broker's id is from 1 to {most}, not {id}"),
                None => format!("a cluster has at most {most} brokers"),
            })
        })
    }

    /// Refuses a node that is no broker, or that is in the middle of a change.
    pub(super) fn check_can_change(&self, node: NodeId) -> Result<(), CommandError> {
        let controller = (node >= FIRST_CONTROLLER).then(|| format!("{} is not a broker", name(node)));
        controller.or_else(|| self.membership.change_of(node)).map(CommandError::Refused).map_or(Ok(()), Err)
    }

    pub(super) fn add_broker(&mut self, broker: NodeId) -> Pending {
        self.membership.arrivals.insert(broker, Arrival::New(None));
        self.outputs.push_back(Output::Place { broker, is_new: true });
        Pending::Changing(broker)
    }

    pub(super) fn move_broker(&mut self, broker: NodeId) -> Pending {
        self.membership.arrivals.insert(broker, Arrival::Stopping);
        Pending::Changing(broker)
    }

    /// Gives a new broker its disk, between [`Output::Place`] and the answer. It otherwise gets one in memory.
    pub fn provide_disk(&mut self, broker: NodeId, disk: Arc<dyn Disk>) {
        if let Some(Arrival::New(slot)) = self.membership.arrivals.get_mut(&broker) {
            *slot = Some(disk);
        }
    }

    /// Takes one step of one change, and returns whether there was any to take.
    pub(super) fn progress_membership(&mut self) -> bool {
        let next = self.membership.arrivals.iter().find_map(|(broker, arrival)| {
            let status = matches!(arrival, Arrival::Stopping).then(|| self.machines[*broker].status())?;
            (status != NodeStatus::Stopping).then_some((*broker, status))
        });
        match next {
            Some((broker, NodeStatus::Down)) => {
                self.membership.arrivals.insert(broker, Arrival::Moving);
                self.outputs.push_back(Output::Place { broker, is_new: false });
            }
            Some((broker, _)) => self.act_unasked(NodeAction::Stop, broker),
            None => return self.progress_removal(),
        }
        true
    }

    pub(super) fn placed(&mut self, broker: NodeId, endpoints: Result<Vec<Advertised>, String>) {
        let Some(arrival) = self.membership.arrivals.remove(&broker) else { return };
        let placed = endpoints.and_then(|endpoints| self.advertise(broker, endpoints));
        let started = match arrival {
            Arrival::New(disk) => placed.and_then(|()| self.start_new(broker, disk)),
            // If it has no new address, it comes back at the old one.
            Arrival::Stopping | Arrival::Moving => {
                self.membership.has_lost_address |= placed.is_ok();
                self.restart_unasked(broker);
                placed
            }
        };
        let describe = look(move |world| {
            let machine = &world.machines[broker];
            match machine.status() {
                NodeStatus::Down => Err(CommandError::Refused(format!(
                    "broker {broker} {}",
                    machine.halted.as_deref().unwrap_or("is down at its new address")
                ))),
                _ => Ok(CommandReply::Broker(Box::new(world.describe_node(machine, world.image())))),
            }
        });
        self.end_change(broker, started.map_err(CommandError::Refused).and(describe));
    }

    fn advertise(&mut self, broker: NodeId, endpoints: Vec<Advertised>) -> Result<(), String> {
        if endpoints.is_empty() || endpoints.iter().any(|it| it.broker != broker) {
            return Err(format!("broker {broker} has no endpoint"));
        }
        Arc::make_mut(&mut self.config).place_broker(broker, endpoints);
        Ok(())
    }

    fn start_new(&mut self, broker: NodeId, disk: Option<Arc<dyn Disk>>) -> Result<(), String> {
        let disk = disk.unwrap_or_else(|| Arc::new(MemoryDisk::new()));
        // The controllers run the oldest release of any broker.
        self.machines.add(Machine::new(broker, self.machines[FIRST_CONTROLLER].release, disk));
        self.releases_changed();
        self.network.add(broker);
        self.timeline.iter_mut().for_each(|observer| observer.add_broker(broker));
        self.start(broker).inspect_err(|_| self.begin_halt(broker))
    }

    /// Carries out a command that nobody waits for.
    pub(super) fn act_unasked(&mut self, action: NodeAction, broker: NodeId) {
        self.command(INJECTED, Command::Node(action, broker.into()));
    }

    /// Starts a broker that should be down. If it is not, it is killed first.
    pub(super) fn restart_unasked(&mut self, broker: NodeId) {
        if self.machines[broker].process.is_some() {
            self.act_unasked(NodeAction::Kill, broker);
        }
        self.act_unasked(NodeAction::Start, broker);
    }

    /// Has the command that changes this broker end in this way.
    pub(super) fn end_change(&mut self, broker: NodeId, end: Result<Pending, CommandError>) {
        let waiting =
            self.pending.iter_mut().find(|(_, it)| matches!(it, Pending::Changing(id) if *id == broker));
        if let Some((_, pending)) = waiting {
            *pending = end.unwrap_or_else(|error| Pending::Nothing(Err(error)));
        }
    }
}
