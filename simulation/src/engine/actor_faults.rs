//! Crashing, freezing and doubling actors.

use std::time::Duration;

use mootlog_world::{AppAction, Command, Step};

use super::Simulation;
use super::actors::SecondCopy;
use crate::actor::{ActorId, Task, Unanswered};
use crate::outcome::SimulationError;

/// How long an actor stays down, unless the crash says.
pub(crate) const DOWNTIME: Duration = Duration::from_millis(100);
/// How long the copy of `double-app` runs. Two that share a transactional id fence each other for as long as both do.
const OVERLAP: Duration = Duration::from_secs(5);

impl Simulation {
    /// Crashes an actor once it has taken `steps` more steps, and starts it again `downtime` later.
    pub fn crash(&mut self, name: &str, steps: u64, downtime: Duration) -> Result<(), SimulationError> {
        self.crash_slot(self.entry_named(name)?.id.slot, steps, downtime);
        Ok(())
    }

    pub(crate) fn freeze(&mut self, name: &str, span: Duration) -> Result<(), SimulationError> {
        self.freeze_slot(self.entry_named(name)?.id.slot, span);
        self.tell_verdict(AppAction::Pause(span));
        Ok(())
    }

    pub(crate) fn double(&mut self, name: &str, span: Duration) -> Result<(), SimulationError> {
        self.double_slot(self.entry_named(name)?.id.slot, span);
        self.tell_verdict(AppAction::Double);
        Ok(())
    }

    /// Calls off the crashes that are still to come, thaws and starts every actor, and retires the second copies.
    pub(crate) fn revive_actors(&mut self) {
        for slot in 0..self.actors.len() {
            self.actors[slot].state.steps_left = None;
            self.thaw(slot);
            self.retire(slot);
            self.restart(self.actors[slot].id);
        }
    }

    /// Finds whom a command such as `kill-app` strikes: the sender of the request that set it off or, without a
    /// request, the first service or else the first actor.
    pub(super) fn aim_at_actor(&mut self, action: AppAction) {
        let first = self.user_code.services.iter().chain(&self.user_code.actors).next();
        let slot = match self.user.step {
            _ if self.user.is_telling_verdict || first.is_none() => None,
            Some(Step::Request(connection)) => {
                self.env.connections.ends_of(connection).map(|(owner, _)| owner.slot)
            }
            Some(_) | None => first.and_then(|name| self.actors.get_index_of(name)),
        };
        self.user.strikes.extend(slot.map(|slot| (slot, action)));
    }

    pub(super) fn strike(&mut self, slot: usize, action: AppAction) {
        match action {
            AppAction::Kill => self.crash_slot(slot, 0, DOWNTIME),
            AppAction::Pause(span) => self.freeze_slot(slot, span),
            AppAction::Double => self.double_slot(slot, OVERLAP),
        }
    }

    fn crash_slot(&mut self, slot: usize, steps: u64, downtime: Duration) {
        let entry = &mut self.actors[slot];
        if entry.is_running() {
            (entry.state.steps_left, entry.downtime) = (Some(steps), downtime);
            self.call(self.actors[slot].id, |_, _| {});
        }
    }

    pub(super) fn go_down(&mut self, id: ActorId) {
        let entry = &mut self.actors[id.slot];
        (entry.actor, entry.frozen) = (None, None);
        entry.id.life += 1;
        let how = if entry.is_retired() { "was stopped" } else { "crashed" };
        self.env.journal.tell(format_args!("{} {how}", entry.state.name));
        self.env.tasks.add(entry.downtime, Task::Restart(entry.id));
        self.tell_verdict(AppAction::Kill);
        self.excuse(id, AppAction::Kill);
        for link in self.env.connections.matching(|owner, _| owner == id) {
            self.disconnect(link, Unanswered::Disconnected);
        }
    }

    fn freeze_slot(&mut self, slot: usize, span: Duration) {
        let (until, entry) = (self.now() + span, &mut self.actors[slot]);
        if entry.is_running() {
            let (end, _) = entry.frozen.get_or_insert((until, Vec::new()));
            *end = until.max(*end);
            self.env.journal.tell(format_args!("{} is frozen until {end}", entry.state.name));
            let id = entry.id;
            self.env.tasks.add_at(*end, Task::Thaw(id));
            self.excuse(id, AppAction::Pause(span));
        }
    }

    pub(super) fn thaw_if_due(&mut self, id: ActorId) {
        let entry = &self.actors[id.slot];
        if entry.id == id && entry.frozen.as_ref().is_some_and(|(until, _)| *until <= self.now()) {
            self.thaw(id.slot);
        }
    }

    fn thaw(&mut self, slot: usize) {
        let id = self.actors[slot].id;
        let Some((until, held)) = self.actors[slot].frozen.take() else { return };
        self.env.tasks.hasten_timers(id, until);
        held.into_iter().for_each(|delivery| self.deliver(id, delivery));
    }

    fn double_slot(&mut self, original: usize, span: Duration) {
        let entry = &self.actors[original];
        if entry.copy.is_some() || !entry.is_running() {
            return;
        }
        let (name, until) = (format!("{}#2", entry.state.name), self.now() + span);
        let copy = Some(SecondCopy { original, until: Some(until) });
        let id = match self.actors.get_mut(&name) {
            Some(earlier) => {
                earlier.copy = copy;
                earlier.id
            }
            None => self.add_actor(&name, self.actors[original].make.clone(), copy),
        };
        self.env.journal.tell(format_args!("{name} runs beside it until {until}"));
        self.env.tasks.add_at(until, Task::Retire(id.slot));
        self.restart(id);
    }

    pub(super) fn retire_if_due(&mut self, slot: usize) {
        if self.actors[slot].copy.and_then(|copy| copy.until).is_some_and(|until| until <= self.now()) {
            self.retire(slot);
        }
    }

    /// A copy whose original has exited may hold the rest of its work, and so runs to its own end.
    fn retire(&mut self, slot: usize) {
        let Some(SecondCopy { original, until: Some(_) }) = self.actors[slot].copy else { return };
        if self.actors[original].actor.is_some() && !self.actors[original].is_running() {
            return;
        }
        self.actors[slot].copy = Some(SecondCopy { original, until: None });
        self.crash_slot(slot, 0, Duration::ZERO);
        self.actors[slot].actor = None;
    }

    /// The verdict excuses what this actor could not finish, and nothing of any other.
    fn excuse(&mut self, id: ActorId, action: AppAction) {
        if !self.user_code.is_empty() {
            self.world.note_stop(action, self.env.connections.opened_by(id).collect());
        }
    }

    /// The verdict counts the fault, and gives every client time to recover from it.
    fn tell_verdict(&mut self, action: AppAction) {
        if !self.user_code.is_empty() {
            self.user.is_telling_verdict = true;
            self.command(Command::App(action));
            self.user.is_telling_verdict = false;
        }
    }
}
