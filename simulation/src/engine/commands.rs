//! Giving the world commands, and waiting for what they do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mootlog_world::{Command, CommandError, CommandId, CommandReply, Input};

use super::Simulation;
use crate::outcome::SimulationError;

/// How long a command may take to be carried out.
const COMMAND_LIMIT: Duration = Duration::from_secs(180);

/// Far beyond every timeout that recovery depends on.
pub(crate) const DEADLINE: Duration = Duration::from_secs(180);
/// How often the awaited condition is looked at.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Simulation {
    pub(crate) fn attempt(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<(), SimulationError>,
    ) -> Result<(), SimulationError> {
        let mut result = Ok(());
        self.guard(|simulation| result = act(simulation));
        self.failure().map_or(result, |failure| Err(SimulationError::Failed(Box::new(failure.clone()))))
    }

    /// Turns a panic of a broker or an actor into the run's failure.
    pub(crate) fn guard(&mut self, act: impl FnOnce(&mut Self)) {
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

    /// Runs until nothing is `unmet`. If the deadline comes first, the run fails and names what still is.
    ///
    /// A throttle may make a recovery take any time, so the deadline is renewed for as long as its backlog shrinks.
    pub(crate) fn expect(&mut self, complaint: &str, unmet: impl Fn(&Self) -> Option<String>) {
        let (mut deadline, mut backlog) = (self.now() + DEADLINE, self.ledger().throttled_backlog());
        self.advance(Duration::ZERO);
        while let Some(why) = self.failure().is_none().then(|| unmet(self)).flatten() {
            if self.now() >= deadline {
                let left = self.ledger().throttled_backlog();
                if left >= backlog {
                    return self.fail("liveness", format!("{complaint}: {why}"));
                }
                (deadline, backlog) = (self.now() + DEADLINE, left);
            }
            self.advance(POLL_INTERVAL);
        }
    }

    pub(crate) fn advance(&mut self, span: Duration) {
        self.run_until(self.now() + span, |_| false);
    }

    pub(crate) fn settle(&mut self) -> Result<(), SimulationError> {
        let limit = self.now() + COMMAND_LIMIT.max(self.world.settle_limit());
        self.run_until(limit, |it| it.world.settle_outcome(false).is_some());
        Ok(self.world.settle_outcome(true).unwrap_or(Ok(()))?)
    }

    /// Gives the world a command, and does not wait for it.
    pub(crate) fn command(&mut self, command: Command) {
        self.commands += 1;
        self.input(Input::Command(CommandId(self.commands), command));
    }

    pub(crate) fn send_to_controller(
        &mut self,
        broker: mootlog_base::NodeId,
        request: mootlog_metadata::quorum::ControllerRequest,
    ) {
        self.world.send_controller_request(broker, request);
        self.take_outputs();
    }

    pub(crate) fn command_and_wait(&mut self, command: Command) -> Result<(), SimulationError> {
        self.awaited = Some((CommandId(self.commands + 1), None));
        self.command(command);
        self.run_until(self.now() + COMMAND_LIMIT, |it| matches!(it.awaited, Some((_, Some(_)))));
        let outcome = self.awaited.take().and_then(|(_, outcome)| outcome);
        let reply = outcome.ok_or_else(|| SimulationError::Refused("the command has not ended".into()))??;
        self.tell_reply(&reply);
        self.reply = Some(reply);
        Ok(())
    }

    pub(super) fn command_ended(&mut self, id: CommandId, outcome: Result<CommandReply, CommandError>) {
        match (&mut self.awaited, outcome) {
            (Some((awaited, slot)), outcome) if *awaited == id => *slot = Some(outcome),
            (_, Ok(reply)) => self.tell_reply(&reply),
            (_, Err(error)) => self.env.journal.trace(format_args!("refused: {error}")),
        }
    }

    fn tell_reply(&mut self, reply: &CommandReply) {
        reply.to_string().lines().for_each(|line| self.env.journal.tell(format_args!("{line}")));
    }
}
