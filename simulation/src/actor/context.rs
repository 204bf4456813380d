//! All that an actor can do.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId, Now, Rng};
use mootlog_world::World;

use super::connections::Connections;
use super::steps::{Act, ActorStep};
use super::tasks::{ActorId, Task, Tasks};
use super::{Address, RequestId};
use crate::journal::Journal;
use crate::ledger::{Fact, Ledger, Write, WriteId};
use crate::outcome::Failure;

/// What an actor keeps across crashes.
#[derive(Debug)]
pub(crate) struct ActorState {
    pub(crate) name: String,
    pub(crate) rng: Rng,
    pub(crate) stored: BTreeMap<String, Bytes>,
    /// How many more effects it has before it crashes, if a crash is coming.
    pub(crate) steps_left: Option<u64>,
}

/// The part of a simulation that actors reach.
#[derive(Debug)]
pub(crate) struct Environment {
    pub(crate) tasks: Tasks,
    pub(crate) connections: Connections,
    pub(crate) journal: Journal,
    pub(crate) ledger: Ledger,
    pub(crate) facts: Vec<(ActorId, Fact)>,
    pub(crate) failure: Option<Failure>,
    /// Kept only for users' actors.
    pub(crate) steps: Option<Vec<ActorStep>>,
    /// When a value was last stored, a record committed or an aimed fault set off.
    pub(crate) last_progress: MonoTime,
}

/// An actor's view of the simulation, for the length of one call.
///
/// Each request sent and each value stored is one step. A crash can fall between any two, even within one call:
/// the later ones then have no effect.
pub struct Context<'a> {
    pub(crate) id: ActorId,
    pub(crate) state: &'a mut ActorState,
    pub(crate) env: &'a mut Environment,
    pub(crate) now: Now,
    pub(crate) world: &'a World,
}

impl Context<'_> {
    /// The actor's name.
    pub fn name(&self) -> &str {
        &self.state.name
    }

    /// The simulated clocks.
    pub fn now(&self) -> Now {
        self.now
    }

    /// The actor's own stream of randomness.
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.state.rng
    }

    /// One of the present brokers, at random, as from a bootstrap name that follows the cluster.
    pub fn any_broker(&mut self) -> NodeId {
        let brokers = || self.world.config().broker_ids();
        let place = self.state.rng.range(1..=brokers().count() as u64) as usize - 1;
        brokers().nth(place).expect("the place is below their count")
    }

    /// Has [`Actor::timer`](super::Actor::timer) called with `token` after this long, and at least a microsecond.
    pub fn set_timer(&mut self, after: Duration, token: u64) {
        self.env.tasks.add(after.max(Duration::from_micros(1)), Task::Timer(self.id, token));
    }

    /// Cancels every timer that was set with `token` and has not fired.
    pub fn cancel_timer(&mut self, token: u64) {
        self.env.tasks.cancel_timers(self.id, token);
    }

    /// Sends one whole request, with its length and header. Its correlation id is overwritten.
    ///
    /// Without a reply within `timeout` the connection is closed. With no timeout, no reply is expected.
    pub fn send_frame(
        &mut self,
        to: impl Into<Address>,
        mut frame: BytesMut,
        timeout: Option<Duration>,
    ) -> RequestId {
        let request = self.env.connections.next_request();
        if let Some(field) = frame.get_mut(8..12) {
            field.copy_from_slice(&request.0.to_be_bytes());
        }
        if self.take_step() {
            let to = to.into();
            self.note_step(Act::sends(to.broker, &frame), &frame);
            let Environment { connections, tasks, .. } = self.env;
            connections.send(self.id, to, (request, frame), timeout, tasks);
        }
        request
    }

    /// Writes a value to the actor's disk, atomically and durably.
    pub fn store(&mut self, key: &str, value: impl Into<Bytes>) {
        if self.take_step() {
            let value = value.into();
            self.note_step(Act::Stores(key.into()), &value);
            if self.state.stored.insert(key.into(), value.clone()) != Some(value) {
                self.env.last_progress = self.now.mono;
            }
        }
    }

    /// What was last stored under `key`, in this life or an earlier one.
    pub fn stored(&self, key: &str) -> Option<&Bytes> {
        self.state.stored.get(key)
    }

    /// Whether a crash has fallen within this call, so that nothing more has any effect.
    pub fn has_crashed(&self) -> bool {
        self.state.steps_left == Some(0)
    }

    /// Tells the checkers of a batch that is about to be sent. [`Fact`]s then tell what became of it.
    #[doc(hidden)]
    pub fn begin_write(&mut self, write: Write) -> WriteId {
        self.env.ledger.history.begin(write)
    }

    /// Tells the checkers what the actor did or saw.
    #[doc(hidden)]
    pub fn record(&mut self, fact: Fact) {
        self.env.facts.push((self.id, fact));
    }

    /// Adds a line to a scenario's output and to the trace.
    pub fn say(&mut self, line: fmt::Arguments<'_>) {
        self.env.journal.tell(format_args!("{}: {line}", self.state.name));
    }

    /// Fails the run, as a checker of this name would.
    pub fn fail(&mut self, checker: &str, evidence: impl Into<String>) {
        self.env.failure.get_or_insert(Failure::new(checker, evidence, self.now.mono));
    }

    pub(super) fn take_step(&mut self) -> bool {
        let alive = !self.has_crashed();
        self.state.steps_left = self.state.steps_left.map(|steps| steps.saturating_sub(1));
        alive
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({} at {})", self.state.name, self.now.mono)
    }
}
