//! Starting actors, and calling them.

use std::any::Any;
use std::rc::Rc;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Rng, nearest};

use super::Simulation;
use crate::actor::{Activity, Actor, ActorId, ActorState, Context, Delivery, Task, Unanswered};
use crate::outcome::SimulationError;

type Make = Rc<dyn Fn() -> Box<dyn Actor>>;

pub(crate) struct ActorEntry {
    pub(super) id: ActorId,
    pub(super) state: ActorState,
    pub(super) make: Make,
    pub(super) actor: Option<Box<dyn Actor>>,
    /// How long it stays down after the crash that is coming.
    pub(super) downtime: Duration,
    /// Until when it is frozen, and what has arrived meanwhile.
    pub(super) frozen: Option<(MonoTime, Vec<Delivery>)>,
    pub(super) copy: Option<SecondCopy>,
}

/// What makes an actor the second copy of another.
#[derive(Clone, Copy)]
pub(super) struct SecondCopy {
    /// The slot of that other, whose disk it shares.
    pub(super) original: usize,
    /// None once it has been retired.
    pub(super) until: Option<MonoTime>,
}

impl ActorEntry {
    pub(super) fn is_retired(&self) -> bool {
        self.copy.is_some_and(|copy| copy.until.is_none())
    }

    pub(super) fn is_running(&self) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.activity() != Activity::Exited)
    }

    pub(super) fn pending(&self) -> Option<String> {
        match &self.actor {
            Some(_) if self.frozen.is_some() => Some("is frozen".into()),
            Some(actor) => actor.pending(),
            None => (!self.is_retired()).then(|| "is down".into()),
        }
    }
}

impl Simulation {
    /// Starts an actor. `make` is called now, and again after each crash.
    pub fn spawn<A: Actor>(
        &mut self,
        name: &str,
        make: impl Fn() -> A + 'static,
    ) -> Result<(), SimulationError> {
        // The models know the requests of the simulator's own clients, and a user's actor may send any.
        self.judge_harm_only();
        self.spawn_client(name, make)
    }

    pub(crate) fn spawn_client<A: Actor>(
        &mut self,
        name: &str,
        make: impl Fn() -> A + 'static,
    ) -> Result<(), SimulationError> {
        if self.actors.contains_key(name) {
            return Err(SimulationError::Refused(format!("there already is a client called {name:?}")));
        }
        let id = self.add_actor(name, Rc::new(move || Box::new(make())), None);
        self.restart(id);
        Ok(())
    }

    pub(super) fn add_actor(&mut self, name: &str, make: Make, copy: Option<SecondCopy>) -> ActorId {
        let mut rng = Rng::new(self.world.config().seed, name);
        let id = ActorId { slot: self.actors.len(), life: 0, stream: rng.next_u64() };
        let state = ActorState { name: name.into(), rng, stored: Default::default(), steps_left: None };
        let entry = ActorEntry { id, state, make, actor: None, downtime: Duration::ZERO, frozen: None, copy };
        self.actors.insert(name.into(), entry);
        id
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

    /// Resets every client's connections to a broker. What they have sent still arrives.
    pub(crate) fn reset_clients(&mut self, broker: NodeId) {
        for id in self.env.connections.matching(|_, to| to == broker) {
            self.disconnect(id, Unanswered::Disconnected);
        }
    }

    pub(crate) fn wind_down_actors(&mut self) {
        (0..self.actors.len())
            .for_each(|slot| self.call(self.actors[slot].id, |actor, cx| actor.wind_down(cx)));
    }

    /// The first thing that some actor has yet to finish.
    pub(crate) fn pending_work(&self) -> Option<String> {
        self.actors.iter().find_map(|(name, entry)| Some(format!("{name} {}", entry.pending()?)))
    }

    /// Whether an actor that has work left is asleep.
    pub(crate) fn awaits_sleeper(&self) -> bool {
        let mut actors = self.actors.values().filter_map(|entry| entry.actor.as_ref());
        actors.any(|actor| actor.activity() == Activity::Asleep && actor.pending().is_some())
    }

    pub(super) fn restart(&mut self, id: ActorId) {
        let entry = &mut self.actors[id.slot];
        if entry.id == id && entry.actor.is_none() && !entry.is_retired() {
            entry.actor = Some((entry.make)());
            self.call(id, |actor, cx| actor.start(cx));
            if self.user.is_draining {
                self.call(id, |actor, cx| actor.wind_down(cx));
            }
        }
    }

    pub(super) fn deliver(&mut self, id: ActorId, delivery: Delivery) {
        let entry = &mut self.actors[id.slot];
        match entry.frozen.as_mut().filter(|_| entry.id == id) {
            Some((_, held)) => held.push(delivery),
            None => self.call(id, |actor, cx| delivery.hand_to(actor, cx)),
        }
    }

    pub(super) fn fire_timer(&mut self, id: ActorId, token: u64) {
        match self.actors[id.slot].frozen {
            Some((until, _)) => self.env.tasks.add_at(until, Task::Timer(id, token)),
            None => self.call(id, |actor, cx| actor.timer(cx, token)),
        }
    }

    pub(super) fn call(&mut self, id: ActorId, act: impl FnOnce(&mut dyn Actor, &mut Context<'_>)) {
        let entry = &mut self.actors[id.slot];
        let Some(mut actor) = entry.actor.take_if(|_| entry.id == id) else { return };
        self.swap_disks(id.slot);
        let (entry, world) = (&mut self.actors[id.slot], &self.world);
        act(
            &mut *actor,
            &mut Context { id, state: &mut entry.state, env: &mut self.env, now: world.now(), world },
        );
        entry.actor = Some(actor);
        let has_crashed = entry.state.steps_left.take_if(|steps| *steps == 0).is_some();
        self.swap_disks(id.slot);
        if has_crashed {
            self.go_down(id);
        }
        self.user.has_changed = true;
        self.judge_facts();
    }

    /// Lends a second copy its original's disk, or gives that back.
    fn swap_disks(&mut self, slot: usize) {
        if let Some(SecondCopy { original, .. }) = self.actors[slot].copy
            && let Ok([(_, first), (_, second)]) = self.actors.get_disjoint_indices_mut([original, slot])
        {
            std::mem::swap(&mut first.state.stored, &mut second.state.stored);
        }
    }

    pub(super) fn entry_named(&self, name: &str) -> Result<&ActorEntry, SimulationError> {
        self.actors.get(name).ok_or_else(|| {
            let nearest = nearest(name, self.actors.keys().map(String::as_str));
            let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
            SimulationError::Unknown(format!("there is no client {name:?}{hint}"))
        })
    }
}
