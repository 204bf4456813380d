//! The world, and the sockets and callers that wait on it. One lock guards them all.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::BytesMut;
use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::ConnectionId;
use mootlog_world::recording::Recorder;
use mootlog_world::{Access, AppAction, Injection, On};
use mootlog_world::{Command, CommandId, CommandReply, Event, Input, NodeStatus, Output, World};
use tokio::sync::{Notify, oneshot, watch};

use super::link::Link;
use super::spare_buffers::SpareBuffers;
use super::{HostClock, Hosts, Recording};
use crate::join::Journal;
use crate::tls::Tls;
use crate::{Error, ErrorKind};

type Outcome = Result<CommandReply, Error>;

/// Does to the application what a command says.
pub(crate) struct AppHandler(pub(crate) Box<dyn Fn(AppAction) + Send>);

impl std::fmt::Debug for AppHandler {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("AppHandler")
    }
}

/// The thread that holds the hub's lock steps the world until nothing is due, and writes the replies to their sockets.
///
/// So the task that reads an acks=all write also replicates it and answers it, without waking another task.
#[derive(Debug)]
pub(crate) struct Hub {
    /// The world or, once it has panicked, the error that every later call gets.
    world: Result<World, Error>,
    pub(crate) recording: Recording,
    /// For the run that the cluster has joined, in case this process dies.
    pub(crate) journal: Option<Recorder<Journal>>,
    /// Carries out the commands for `run --app`.
    pub(crate) app: Option<AppHandler>,
    pub(crate) tls: Tls,
    clock: HostClock,
    /// The seed that the user chose or was given.
    seed: u64,
    links: BTreeMap<ConnectionId, Link>,
    /// None with a data directory, where each request's buffer is freed and soon used again.
    spare_buffers: Option<SpareBuffers>,
    pub(crate) hosts: Hosts,
    commands: BTreeMap<CommandId, oneshot::Sender<Outcome>>,
    last_id: u64,
    /// When the timer task will next wake.
    alarm: Option<MonoTime>,
    pub(super) alarm_moved: Arc<Notify>,
    pub(crate) failure: watch::Sender<Option<Error>>,
}

impl Hub {
    pub(crate) fn new(world: World, hosts: Hosts, clock: HostClock, seed: u64) -> Self {
        Self {
            spare_buffers: world.config().memory_limit.map(|_| SpareBuffers::default()),
            world: Ok(world),
            recording: Recording::default(),
            journal: None,
            app: None,
            tls: Tls::default(),
            clock,
            seed,
            links: BTreeMap::new(),
            hosts,
            commands: BTreeMap::new(),
            last_id: 0,
            alarm: None,
            alarm_moved: Arc::default(),
            failure: watch::Sender::new(None),
        }
    }

    pub(crate) fn world(&self) -> Result<&World, Error> {
        self.world.as_ref().map_err(Error::clone)
    }

    pub(crate) fn command(&mut self, command: Command) -> oneshot::Receiver<Outcome> {
        let (sender, receiver) = oneshot::channel();
        match self.world().and_then(|_| self.check(&command)) {
            Ok(()) => {
                self.last_id += 1;
                self.commands.insert(CommandId(self.last_id), sender);
                self.feed(Input::Command(CommandId(self.last_id), command));
            }
            Err(error) => _ = sender.send(Err(error)),
        }
        receiver
    }

    fn check(&self, command: &Command) -> Result<(), Error> {
        let refusal = match command {
            Command::App(_) if self.app.is_none() => "there is no application: only `run --app` has one",
            Command::App(AppAction::Pause(_))
            | Command::On(On { injection: Injection::PauseApp(..), .. })
                if !cfg!(unix) =>
            {
                "this system cannot pause a process"
            }
            _ => return self.recording.check(command),
        };
        Err(Error::new(ErrorKind::Refused, refusal))
    }

    pub(super) fn connect(
        &mut self,
        link: Link,
        broker: NodeId,
        listener: usize,
        host: String,
    ) -> ConnectionId {
        self.last_id += 1;
        let connection = ConnectionId(self.last_id);
        if self.world.is_ok() {
            self.links.insert(connection, link);
            self.feed(Input::Connect { connection, broker, listener, host });
        }
        connection
    }

    pub(super) fn disconnect(&mut self, connection: ConnectionId) {
        if self.links.remove(&connection).is_some() {
            self.feed(Input::Close(connection));
        }
    }

    /// Whether a connection should be read, and whether it waits to be written. None once it is closed.
    pub(super) fn interest(&self, connection: ConnectionId) -> Option<(bool, bool)> {
        Some((self.world.as_ref().ok()?.wants_bytes(connection), self.links.get(&connection)?.is_blocked()))
    }

    /// An empty buffer for a large request.
    pub(super) fn buffer(&mut self, size: usize) -> BytesMut {
        self.spare_buffers.as_mut().map_or_else(|| BytesMut::with_capacity(size), |spares| spares.take(size))
    }

    /// Takes one or more whole requests.
    pub(super) fn receive(&mut self, connection: ConnectionId, requests: BytesMut) {
        self.spare_buffers.iter_mut().for_each(|spares| spares.note_request(requests.len()));
        self.feed(Input::Bytes(connection, requests));
    }

    pub(super) fn writable(&mut self, connection: ConnectionId) {
        if let Some(input) = self.flush(connection) {
            self.feed(input);
        }
    }

    /// Fires what is due, and returns when to call again.
    pub(super) fn tick(&mut self) -> Option<std::time::Instant> {
        self.guarded(|hub| hub.run(Input::Clock(hub.clock.read())));
        self.alarm = self.world.as_ref().ok()?.next_deadline();
        self.alarm.map(|alarm| self.clock.instant(alarm))
    }

    pub(super) fn feed(&mut self, input: Input) {
        self.guarded(|hub| {
            hub.run(Input::Clock(hub.clock.read()));
            hub.run(input);
        });
        // The timer task is woken only for an earlier deadline. For a later one it wakes in vain once, which is cheaper.
        let deadline = self.world.as_ref().ok().and_then(World::next_deadline);
        if MonoTime::earliest(deadline, self.alarm) != self.alarm {
            self.alarm = deadline;
            self.alarm_moved.notify_one();
        }
    }

    /// If the world has panicked, the recording gets no end marker. Its last input is the one that caused the panic.
    pub(crate) fn end_recording(&mut self) -> Result<(), Error> {
        let recording = std::mem::take(&mut self.recording);
        self.world().and_then(|_| recording.finish())
    }

    /// Stops every node cleanly.
    pub(crate) fn close(&mut self) {
        // A write that failed has been logged, and there is nobody left to tell.
        _ = self.end_recording();
        self.guarded(|hub| hub.world.iter_mut().for_each(World::close));
        self.links.clear();
        self.hosts.release_data_dir();
    }

    /// The lock does not poison and tokio swallows panics, so a broken invariant must fail the cluster here.
    fn guarded(&mut self, work: impl FnOnce(&mut Self)) {
        let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self))) else { return };
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let message = format!("the cluster with seed {} failed: {}", self.seed, cause.unwrap_or("a panic"));
        let error = Error::new(ErrorKind::Failed, message);
        self.links.clear();
        std::mem::take(&mut self.commands)
            .into_values()
            .for_each(|caller| _ = caller.send(Err(error.clone())));
        self.failure.send_replace(Some(error.clone()));
        self.world = Err(error);
    }

    fn run(&mut self, first: Input) {
        let mut inputs = smallvec::SmallVec::<[Input; 2]>::from_iter([first]);
        while let (Some(input), Ok(world)) = (inputs.pop(), &mut self.world) {
            self.recording.input(&input);
            self.journal.iter_mut().for_each(|journal| journal.input(&input));
            world.input(input);
            // A reply leaves at once, and the followers hear of the new high watermark while it travels.
            while let Some(output) = self.next_output() {
                self.recording.output(&output);
                self.journal.iter_mut().for_each(|journal| journal.output(&output));
                inputs.extend(self.carry_out(output));
            }
        }
        self.recording.flush();
    }

    /// Steps the world until it has an output, or nothing more is due.
    fn next_output(&mut self) -> Option<Output> {
        let world = self.world.as_mut().ok()?;
        loop {
            let output = world.poll_output();
            if output.is_some() || world.step().is_none() {
                return output;
            }
        }
    }

    fn carry_out(&mut self, output: Output) -> Option<Input> {
        match output {
            Output::Send { connection, frame, confirm } => {
                self.links.get_mut(&connection)?.queue(frame, confirm);
                return self.flush(connection);
            }
            Output::Close(connection) => drop(self.links.remove(&connection)),
            Output::Readable(connection) => self.links.get(&connection)?.changed.notify_one(),
            Output::Done(id, outcome) => _ = self.commands.remove(&id)?.send(outcome.map_err(Error::from)),
            Output::Event(Event::Command(Command::App(action))) => self.app.as_ref()?.0(action),
            Output::Event(Event::Command(Command::Access(Access::ServeCertificate(flaw)))) => {
                self.tls.show(Some(flaw))
            }
            Output::Event(Event::Command(Command::Access(Access::Restore))) => self.tls.show(None),
            Output::Place { broker, is_new } => {
                let placed = self.hosts.place(self.world.as_mut().ok()?, broker, is_new);
                return Some(Input::Placed(broker, placed.map_err(|error| error.to_string())));
            }
            Output::Event(Event::Node(node, status)) => self.hosts.set_open(node, status != NodeStatus::Down),
            Output::Event(Event::Removed(broker)) => self.hosts.remove(broker),
            Output::Event(
                Event::Command(_)
                | Event::Fault(_)
                | Event::Rule(_)
                | Event::Login(..)
                | Event::Committed(..)
                | Event::Applied { .. }
                | Event::Replica { .. }
                | Event::CoordinatorLoaded(..)
                | Event::Message { .. },
            ) => {}
        }
        None
    }

    fn flush(&mut self, connection: ConnectionId) -> Option<Input> {
        match self.links.get_mut(&connection)?.flush() {
            Ok(drained) => drained.then_some(Input::Drained(connection)),
            Err(_) => self.links.remove(&connection).map(|_| Input::Close(connection)),
        }
    }
}
