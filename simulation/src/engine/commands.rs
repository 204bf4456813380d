//! Carrying out a plan's instructions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_world::{Command, CommandError, CommandId, CommandReply, Input};

use super::{Simulation, SimulationError};
use crate::Instruction;
use crate::plan::Action;

/// How long a command may take to be carried out.
const COMMAND_LIMIT: Duration = Duration::from_secs(180);

impl Simulation {
    /// Carries out one line of a scenario, such as `kill 1` or `at 2s produce orders-0 records=5`.
    pub fn run(&mut self, line: &str) -> Result<(), SimulationError> {
        self.execute(&line.parse()?)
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

    fn obey(&mut self, instruction: &Instruction) -> Result<(), SimulationError> {
        if let Some(at) = instruction.at {
            self.run_until(MonoTime::ZERO + at, |_| false);
        }
        if self.failure().is_some() {
            return Ok(());
        }
        self.around.journal.trace(format_args!("> {}", instruction.command()));
        let patient = instruction.at.is_none();
        match &instruction.action {
            Action::Cluster(Command::Advance(span)) => self.advance(*span),
            Action::Cluster(Command::Settle) => self.settle()?,
            Action::Cluster(command) if patient => self.command_and_wait(command.clone())?,
            Action::Cluster(command) => self.command(command.clone()),
            Action::Simulator(act) => act(self)?,
        }
        match self.verbs.get_mut(instruction.verb()) {
            Some(count) => *count += 1,
            None => _ = self.verbs.insert(instruction.verb().into(), 1),
        }
        self.advance(if patient { self.round_trips } else { Duration::ZERO });
        Ok(())
    }

    pub(super) fn advance(&mut self, span: Duration) {
        self.run_until(self.now() + span, |_| false);
    }

    fn settle(&mut self) -> Result<(), SimulationError> {
        self.run_until(self.now() + COMMAND_LIMIT, |it| it.world.unsettled().is_none());
        let unsettled = self.world.unsettled();
        unsettled.map_or(Ok(()), |why| {
            Err(SimulationError::Refused(format!("the cluster has not settled: {why}")))
        })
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
