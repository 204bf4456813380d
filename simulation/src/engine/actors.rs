//! Starting, calling and crashing actors.

use std::any::Any;
use std::time::Duration;

use mootlog_base::{NodeId, Rng, nearest};

use super::Simulation;
use crate::actor::{Actor, ActorId, ActorState, Context, Task, Unanswered};
use crate::outcome::SimulationError;

pub(crate) struct ActorEntry {
    id: ActorId,
    pub(super) state: ActorState,
    make: Box<dyn Fn() -> Box<dyn Actor>>,
    actor: Option<Box<dyn Actor>>,
    /// How long it stays down after the crash that is coming.
    downtime: Duration,
}

impl Simulation {
    /// Starts an actor. `make` is called now, and again after each crash.
    pub fn spawn<A: Actor>(
        &mut self,
        name: &str,
        make: impl Fn() -> A + 'static,
    ) -> Result<(), SimulationError> {
        if self.actors.contains_key(name) {
            return Err(SimulationError::Refused(format!("there already is a client called {name:?}")));
        }
        let mut rng = Rng::new(self.world.config().seed, name);
        let id = ActorId { slot: self.actors.len(), life: 0, stream: rng.next_u64() };
        let state = ActorState { name: name.into(), rng, stored: Default::default(), steps_left: None };
        let make = Box::new(move || Box::new(make()) as Box<dyn Actor>);
        self.actors
            .insert(name.into(), ActorEntry { id, state, make, actor: None, downtime: Duration::ZERO });
        self.restart(id);
        Ok(())
    }

    /// The actor of this name, if it is an `A` and is up.
    pub fn actor<A: Actor>(&self, name: &str) -> Option<&A> {
        (self.actors.get(name)?.actor.as_deref()? as &dyn Any).downcast_ref()
    }

    /// What an actor last [stored](Context::store) under `key`.
    pub fn stored(&self, actor: &str, key: &str) -> Option<&bytes::Bytes> {
        self.actors.get(actor)?.state.stored.get(key)
    }

    /// Calls into the actor of this name, which must be an `A` and be up.
    pub fn tell<A: Actor>(
        &mut self,
        name: &str,
        act: impl FnOnce(&mut A, &mut Context<'_>),
    ) -> Result<(), SimulationError> {
        let id = self.entry_named(name)?.id;
        let mut told = false;
        self.call(id, |actor, cx| {
            if let Some(actor) = (actor as &mut dyn Any).downcast_mut() {
                told = true;
                act(actor, cx);
            }
        });
        told.then_some(())
            .ok_or_else(|| SimulationError::Refused(format!("{name} is down, or cannot do that")))
    }

    /// Crashes an actor once it has taken `steps` more steps, and starts it again `downtime` later.
    pub fn crash(&mut self, name: &str, steps: u64, downtime: Duration) -> Result<(), SimulationError> {
        let entry = self.entry_named(name)?;
        let id = entry.id;
        if entry.actor.is_some() {
            (entry.state.steps_left, entry.downtime) = (Some(steps), downtime);
            self.call(id, |_, _| {});
        }
        Ok(())
    }

    /// Resets every client's connections to a broker. What they have sent still arrives.
    pub(crate) fn reset_clients(&mut self, broker: NodeId) {
        for id in self.env.connections.matching(|_, to| to == broker) {
            self.disconnect(id, Unanswered::Disconnected);
        }
    }

    /// Calls off the crashes that are still to come, and starts every actor that is down.
    pub(crate) fn revive_actors(&mut self) {
        for slot in 0..self.actors.len() {
            self.actors[slot].state.steps_left = None;
            self.restart(self.actors[slot].id);
        }
    }

    pub(crate) fn wind_down_actors(&mut self) {
        (0..self.actors.len())
            .for_each(|slot| self.call(self.actors[slot].id, |actor, cx| actor.wind_down(cx)));
    }

    /// The first thing that some actor has yet to finish.
    pub(crate) fn pending_work(&self) -> Option<String> {
        self.actors
            .iter()
            .find_map(|(name, entry)| Some(format!("{name} {}", entry.actor.as_ref()?.pending()?)))
    }

    pub(super) fn restart(&mut self, id: ActorId) {
        let entry = &mut self.actors[id.slot];
        if entry.id == id && entry.actor.is_none() {
            entry.actor = Some((entry.make)());
            self.call(id, |actor, cx| actor.start(cx));
        }
    }

    pub(super) fn call(&mut self, id: ActorId, act: impl FnOnce(&mut dyn Actor, &mut Context<'_>)) {
        let entry = &mut self.actors[id.slot];
        let Some(actor) = entry.actor.as_deref_mut().filter(|_| entry.id == id) else { return };
        let (now, brokers) = (self.world.now(), self.world.config().settings.brokers());
        act(actor, &mut Context { id, state: &mut entry.state, env: &mut self.env, now, brokers });
        if entry.state.steps_left.take_if(|steps| *steps == 0).is_some() {
            entry.actor = None;
            entry.id.life += 1;
            self.env.journal.tell(format_args!("{} crashed", entry.state.name));
            self.env.tasks.add(entry.downtime, Task::Restart(entry.id));
            for link in self.env.connections.matching(|owner, _| owner == id) {
                self.disconnect(link, Unanswered::Disconnected);
            }
        }
        self.judge_facts();
    }

    fn entry_named(&mut self, name: &str) -> Result<&mut ActorEntry, SimulationError> {
        let Some(slot) = self.actors.get_index_of(name) else {
            let nearest = nearest(name, self.actors.keys().map(String::as_str));
            let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
            return Err(SimulationError::Unknown(format!("there is no client {name:?}{hint}")));
        };
        Ok(&mut self.actors[slot])
    }
}
