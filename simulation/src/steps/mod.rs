//! Carrying out a plan's instructions, with the engine and the model clients.

mod controller;
mod damage;
mod drain;
mod finish;
mod rot;

use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_world::line::Syntax;
use mootlog_world::plan::Trigger;
use mootlog_world::{Command, CommandReply};

pub(crate) use rot::Flip;

use crate::clients::group::member;
use crate::clients::transaction::{copier, reader};
use crate::clients::{admin, consumer, erratic, guest, legacy, producer, share, single, trim, zombie};
use crate::engine::{DOWNTIME, Simulation};
use crate::outcome::SimulationError;
use crate::plan::{Action, Instruction, SimulatorAction};

impl Simulation {
    /// Carries out one line of a scenario, such as `kill 1` or `at 2s produce orders-0 records=5`.
    ///
    /// It returns the answer of a command that has one, such as `report` or `state`, unless the line has a time.
    pub fn run(&mut self, line: &str) -> Result<CommandReply, SimulationError> {
        self.reply = None;
        self.execute(&line.parse().map_err(SimulationError::Malformed)?)?;
        Ok(self.reply.take().unwrap_or(CommandReply::Done {}))
    }

    /// Carries out one instruction. One with a time waits for that time and not for its own effects.
    #[doc(hidden)]
    pub fn execute(&mut self, instruction: &Instruction) -> Result<(), SimulationError> {
        self.attempt(|simulation| simulation.run_instruction(instruction))
    }

    fn run_instruction(
        &mut self,
        Instruction { trigger, action }: &Instruction,
    ) -> Result<(), SimulationError> {
        let patient = match trigger {
            Trigger::Next => true,
            Trigger::At(time) => {
                self.run_until(MonoTime::ZERO + *time, |_| false);
                false
            }
        };
        if self.failure().is_some() {
            return Ok(());
        }
        self.env.journal.trace(format_args!("> {action}"));
        match action {
            // No request may pass between two of them, or the later ones would count from another place.
            Action::Cluster(on @ Command::On(_)) if !self.user_code.is_empty() => {
                self.command(on.clone());
                self.note_firings();
                return Ok(());
            }
            // The simulator owns the clock, and its checkers must hear of deleted records from a client.
            Action::Cluster(Command::Advance(span)) => self.advance(*span),
            Action::Cluster(Command::Settle) => self.settle()?,
            Action::Cluster(Command::DeleteRecords(name, before)) => {
                trim::delete_records(self, name, *before)?
            }
            Action::Cluster(command) if patient => self.command_and_wait(command.clone())?,
            Action::Cluster(command) => self.command(command.clone()),
            Action::Simulator(action) => self.act(action)?,
        }
        *self.verbs.entry(action.verb()).or_default() += 1;
        self.advance(if patient { self.round_trips } else { Duration::ZERO });
        Ok(())
    }

    fn act(&mut self, action: &SimulatorAction) -> Result<(), SimulationError> {
        use SimulatorAction::*;
        match action {
            Produce(request) => single::produce(self, request),
            Fetch(request) => single::fetch(self, request),
            Latest { partition, to, epoch } => single::latest(self, partition, *to, *epoch),
            Producer(new) => producer::spawn(self, new),
            Send { producer, partition, payload } => producer::send(self, producer, partition, payload),
            Consumer(new) => consumer::spawn(self, new),
            Damage(broker, damage) => self.damage(self.known_broker(*broker)?, *damage),
            Rot(broker) => self.rot(self.known_broker(*broker)?),
            MendRot(broker) => self.known_broker(*broker).map(|broker| self.mend_rot(broker)),
            Zombie { name, partition, requests, transactions } => {
                zombie::spawn(self, name, partition, requests.map_or(30, |it| it.0), *transactions)
            }
            Erratic { name, topic, requests, transactions } => {
                erratic::spawn(self, name, topic, requests.map_or(100, |it| it.0), *transactions)
            }
            Guest { name, partition, requests } => {
                guest::spawn(self, name, partition, requests.map_or(30, |it| it.0))
            }
            Admin { name, requests } => admin::spawn(self, name, requests.map_or(30, |it| it.0)),
            ReassignStrictly(partition, replicas) => self.reassign_strictly(partition, replicas.clone()),
            LegacyProducer { name, partition, requests } => {
                legacy::spawn(self, name, partition, requests.map_or(30, |it| it.0))
            }
            BadProposal(partition, flaw) => self.send_bad_proposal(partition, *flaw),
            ElectLeaders(election) => self.elect_leaders(*election),
            SlowDisk(node, latency) => self.slow_disk(*node, latency.0),
            Member { name, topic, membership } => member::spawn(self, name, topic, *membership),
            Leave(name) => member::leave(self, name),
            ShareConsumer { name, topic } => share::spawn(self, name, topic),
            Copier(new) => copier::spawn(self, new),
            Reader { name, topic, max_bytes } => reader::spawn(self, name, topic, *max_bytes),
            Silence(name, span) => member::silence(self, name, span.0),
            Crash { client, after, down } => {
                self.crash(client, after.unwrap_or(0), down.map_or(DOWNTIME, |it| it.0))
            }
            Freeze(client, span) => self.freeze(client, span.0),
            Double(client, span) => self.double(client, span.0),
            ResetClients(broker) => self.known_broker(*broker).map(|broker| self.reset_clients(broker)),
            Stall(direction, broker, span) => {
                let until = self.now() + span.0;
                self.known_broker(*broker)?;
                self.env.connections.stall(*broker, *direction, until, &mut self.env.tasks);
                Ok(())
            }
            Replica(broker, partition) => self.show_replica(*broker, partition),
            Logs(partition) => self.show_logs(partition),
            WatchUpdates(broker) => self.watch_updates(*broker),
            WatchMessages(a, b) => self.watch_messages(*a, *b),
            Unwatch => self.unwatch(),
            Drain => {
                self.drain();
                Ok(())
            }
            Finish { without } => self.finish(*without),
        }
    }
}
