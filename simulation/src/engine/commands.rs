//! Carrying out a plan's instructions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_world::line::Syntax;
use mootlog_world::plan::Trigger;
use mootlog_world::{Command, CommandError, CommandId, CommandReply, Input};

use super::{Simulation, SimulationError};
use crate::clients::group::member;
use crate::clients::transaction::{copier, reader};
use crate::clients::{consumer, producer, single, trim};
use crate::plan::{Action, Instruction, SimulatorAction};

/// How long a command may take to be carried out.
const COMMAND_LIMIT: Duration = Duration::from_secs(180);

impl Simulation {
    /// Carries out one line of a scenario, such as `kill 1` or `at 2s produce orders-0 records=5`.
    pub fn run(&mut self, line: &str) -> Result<(), SimulationError> {
        self.execute(&line.parse().map_err(SimulationError::Malformed)?)
    }

    /// Carries out one instruction. One with a time waits for that time and not for its own effects.
    #[doc(hidden)]
    pub fn execute(&mut self, instruction: &Instruction) -> Result<(), SimulationError> {
        self.attempt(|simulation| simulation.obey(instruction))
    }

    pub(crate) fn attempt(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<(), SimulationError>,
    ) -> Result<(), SimulationError> {
        let mut result = Ok(());
        self.guard(|simulation| result = act(simulation));
        self.failure().map_or(result, |failure| Err(SimulationError::Failed(Box::new(failure.clone()))))
    }

    /// Turns a panic of a broker or an actor into the run's failure.
    pub(super) fn guard(&mut self, act: impl FnOnce(&mut Self)) {
        if self.failure().is_none()
            && let Err(panic) = catch_unwind(AssertUnwindSafe(|| act(self)))
        {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            self.fail(
                "panic",
                format!("{} (seed {})", text.unwrap_or("no message"), self.world.config().seed),
            );
        }
    }

    fn obey(&mut self, Instruction { trigger, action }: &Instruction) -> Result<(), SimulationError> {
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
        self.around.journal.trace(format_args!("> {action}"));
        match action {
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
            SlowDisk(node, latency) => self.slow_disk(*node, latency.0),
            Member { name, topic, membership } => member::spawn(self, name, topic, *membership),
            Leave(name) => member::leave(self, name),
            Copier(new) => copier::spawn(self, new),
            Reader { name, topic, max_bytes } => reader::spawn(self, name, topic, *max_bytes),
            Silence(name, span) => member::silence(self, name, span.0),
            Crash { client, after, down } => {
                self.crash(client, after.unwrap_or(0), down.map_or(Duration::from_millis(100), |it| it.0))
            }
            ResetClients(broker) => self.known_broker(*broker).map(|broker| self.reset_clients(broker)),
            Stall(direction, broker, span) => {
                let until = self.now() + span.0;
                self.known_broker(*broker).map(|broker| self.around.links.stall(broker, *direction, until))
            }
            Replica(broker, partition) => self.show_replica(*broker, partition),
            Logs(partition) => self.show_logs(partition),
            WatchUpdates(broker) => self.watch_updates(*broker),
            WatchMessages(a, b) => self.watch_messages(*a, *b),
            Unwatch => self.unwatch(),
            Finish { without } => self.finish(*without),
        }
    }

    pub(super) fn advance(&mut self, span: Duration) {
        self.run_until(self.now() + span, |_| false);
    }

    fn settle(&mut self) -> Result<(), SimulationError> {
        let limit = self.now() + COMMAND_LIMIT.max(self.world.settle_limit());
        self.run_until(limit, |it| it.world.settle_outcome(false).is_some());
        Ok(self.world.settle_outcome(true).unwrap_or(Ok(()))?)
    }

    /// Gives the world a command, and does not wait for it.
    pub(crate) fn command(&mut self, command: Command) {
        self.commands += 1;
        self.input(Input::Command(CommandId(self.commands), command));
    }

    fn command_and_wait(&mut self, command: Command) -> Result<(), SimulationError> {
        self.awaited = Some((CommandId(self.commands + 1), None));
        self.command(command);
        self.run_until(self.now() + COMMAND_LIMIT, |it| matches!(it.awaited, Some((_, Some(_)))));
        let outcome = self.awaited.take().and_then(|(_, outcome)| outcome);
        let reply = outcome.ok_or_else(|| SimulationError::Refused("the command has not ended".into()))??;
        self.tell_reply(&reply);
        Ok(())
    }

    pub(super) fn command_ended(&mut self, id: CommandId, outcome: Result<CommandReply, CommandError>) {
        match (&mut self.awaited, outcome) {
            (Some((awaited, slot)), outcome) if *awaited == id => *slot = Some(outcome),
            (_, Ok(reply)) => self.tell_reply(&reply),
            (_, Err(error)) => self.around.journal.trace(format_args!("refused: {error}")),
        }
    }

    fn tell_reply(&mut self, reply: &CommandReply) {
        reply.to_string().lines().for_each(|line| self.around.journal.tell(format_args!("{line}")));
    }
}
