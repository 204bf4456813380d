//! Starting, calling and crashing actors.

use std::any::Any;
use std::time::Duration;

use mootlog_base::{NodeId, Rng, nearest};

use super::agenda::Task;
use super::{Simulation, SimulationError};
use crate::actor::Home;
use crate::{Actor, Context, Unanswered};

/// One life of one actor. What was meant for an earlier life reaches no later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActorId {
    pub(super) slot: usize,
    life: u32,
    /// Drawn from its name, for the randomness of its links.
    pub(super) stream: u64,
}

pub(super) struct Seat {
    id: ActorId,
    pub(super) home: Home,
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
        if self.seats.contains_key(name) {
            return Err(SimulationError::Refused(format!("there already is a client called {name:?}")));
        }
        let mut rng = Rng::new(self.world.config().seed, name);
        let id = ActorId { slot: self.seats.len(), life: 0, stream: rng.next_u64() };
        let home = Home { name: name.into(), rng, stored: Default::default(), fuse: None };
        let make = Box::new(move || Box::new(make()) as Box<dyn Actor>);
        self.seats.insert(name.into(), Seat { id, home, make, actor: None, downtime: Duration::ZERO });
        self.restart(id);
        Ok(())
    }

    /// The actor of this name, if it is an `A` and is up.
    pub fn actor<A: Actor>(&self, name: &str) -> Option<&A> {
        (self.seats.get(name)?.actor.as_deref()? as &dyn Any).downcast_ref()
    }

    /// What an actor last [stored](Context::store) under `key`.
    pub fn stored(&self, actor: &str, key: &str) -> Option<&bytes::Bytes> {
        self.seats.get(actor)?.home.stored.get(key)
    }

    /// Calls into the actor of this name, which must be an `A` and be up.
    pub fn tell<A: Actor>(
        &mut self,
        name: &str,
        act: impl FnOnce(&mut A, &mut Context<'_>),
    ) -> Result<(), SimulationError> {
        let id = self.seat_named(name)?.id;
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
        let seat = self.seat_named(name)?;
        let id = seat.id;
        if seat.actor.is_some() {
            (seat.home.fuse, seat.downtime) = (Some(steps), downtime);
            self.call(id, |_, _| {});
        }
        Ok(())
    }

    /// Resets every client's connections to a broker. What they have sent still arrives.
    pub(crate) fn reset_clients(&mut self, broker: NodeId) {
        for id in self.around.links.matching(|_, to| to == broker) {
            self.disconnect(id, Unanswered::Disconnected);
        }
    }

    /// Calls off the crashes that are still to come, and starts every actor that is down.
    pub(super) fn revive_actors(&mut self) {
        for slot in 0..self.seats.len() {
            self.seats[slot].home.fuse = None;
            self.restart(self.seats[slot].id);
        }
    }

    pub(super) fn wind_down_actors(&mut self) {
        (0..self.seats.len())
            .for_each(|slot| self.call(self.seats[slot].id, |actor, cx| actor.wind_down(cx)));
    }

    /// The first thing that some actor has yet to finish.
    pub(super) fn pending_work(&self) -> Option<String> {
        self.seats.iter().find_map(|(name, seat)| Some(format!("{name} {}", seat.actor.as_ref()?.pending()?)))
    }

    pub(super) fn restart(&mut self, id: ActorId) {
        let seat = &mut self.seats[id.slot];
        if seat.id == id && seat.actor.is_none() {
            seat.actor = Some((seat.make)());
            self.call(id, |actor, cx| actor.start(cx));
        }
    }

    pub(super) fn call(&mut self, id: ActorId, act: impl FnOnce(&mut dyn Actor, &mut Context<'_>)) {
        let seat = &mut self.seats[id.slot];
        let Some(actor) = seat.actor.as_deref_mut().filter(|_| seat.id == id) else { return };
        let (now, brokers) = (self.world.now(), self.world.config().settings.brokers());
        act(actor, &mut Context { id, home: &mut seat.home, around: &mut self.around, now, brokers });
        if seat.home.fuse.take_if(|steps| *steps == 0).is_some() {
            seat.actor = None;
            seat.id.life += 1;
            self.around.journal.tell(format_args!("{} crashed", seat.home.name));
            self.around.agenda.add(seat.downtime, Task::Restart(seat.id));
            for link in self.around.links.matching(|owner, _| owner == id) {
                self.disconnect(link, Unanswered::Disconnected);
            }
        }
        self.judge_facts();
    }

    fn seat_named(&mut self, name: &str) -> Result<&mut Seat, SimulationError> {
        let Some(slot) = self.seats.get_index_of(name) else {
            let nearest = nearest(name, self.seats.keys().map(String::as_str));
            let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
            return Err(SimulationError::Unknown(format!("there is no client {name:?}{hint}")));
        };
        Ok(&mut self.seats[slot])
    }
}
