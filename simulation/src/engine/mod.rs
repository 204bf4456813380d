//! The one event loop, over a world, its clients and their connections.

mod actor_faults;
mod actors;
mod aftermath;
mod aim;
mod commands;
mod membership;
mod observe;
mod slow_disk;
mod sockets;
mod user;
mod views;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{Mark, MonoTime, NodeId, Now, Probes, Rng, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::{SettingEffect, Settings};
use mootlog_storage::MemoryDisk;
use mootlog_world::WorldConfig;
use mootlog_world::plan::{Latency, Setup};
use mootlog_world::{Advertised, CommandError, CommandId, CommandReply, Input, Output, Step, World};

use actors::ActorEntry;

pub(crate) use actor_faults::DOWNTIME;
pub use aftermath::Aftermath;
pub(crate) use commands::{DEADLINE, POLL_INTERVAL};
pub(crate) use user::UserCode;

use crate::Map;
use crate::actor::{Connections, Environment, Packet, Task, Unanswered};
use crate::checkers::{Checker, Checkers};
use crate::journal::Detail;
use crate::ledger::Ledger;
use crate::models::Models;
use crate::outcome::{Failure, Outcome, SimulationError};
use crate::plan::Direction;

/// The wall clock at the start of every run: 2025-01-01.
const START_TIME: WallTime = WallTime(1_735_689_600_000);
/// More events than this without the clock moving are a loop that no timer paces.
const MAX_EVENTS_AT_ONCE: u64 = 1_000_000;

/// A cluster, its clients and the checkers, in simulated time. [`Simulation::builder`] makes them.
pub struct Simulation {
    pub(crate) world: World,
    pub(crate) probes: Probes,
    pub(crate) disks: BTreeMap<NodeId, Arc<MemoryDisk>>,
    pub(crate) slow_disks: BTreeMap<NodeId, slow_disk::SlowDisk>,
    /// The nodes that are paused until a slow disk has finished a write, each with when that will be.
    waiting_for_disk: BTreeMap<NodeId, MonoTime>,
    /// How many addresses each broker has been given since the start.
    placements: BTreeMap<NodeId, u16>,
    pub(crate) env: Environment,
    /// The brokers' ends of the actors' connections.
    sockets: BTreeMap<ConnectionId, sockets::Socket>,
    pub(crate) actors: Map<String, ActorEntry>,
    pub(crate) checkers: Box<Checkers>,
    /// None once they are switched off.
    pub(crate) models: Option<Box<Models>>,
    /// Each bit that `rot` has flipped, by its broker.
    pub(crate) rot: BTreeMap<NodeId, Vec<crate::steps::Flip>>,
    pub(crate) user_code: UserCode,
    pub(crate) user: user::UserState,
    /// What the world's current step has reported of each replica.
    touches: Vec<observe::Touch>,
    watched: views::Watched,
    commands: u64,
    /// How often each verb has been carried out.
    pub(crate) verbs: Map<&'static str, u64>,
    /// The command that is being waited for, and its outcome once it has one.
    awaited: Option<(CommandId, Option<Result<CommandReply, CommandError>>)>,
    /// What the last command that was waited for has answered.
    pub(crate) reply: Option<CommandReply>,
    /// The longest that a healthy request takes.
    pub(crate) round_trips: Duration,
    events: u64,
    /// The count of events when the clock last moved.
    events_before_now: u64,
}

impl Simulation {
    /// Starts a cluster, and runs it until every broker answers.
    pub(crate) fn with_probes(
        setup: &Setup,
        endpoints: &[Advertised],
        probes: Probes,
    ) -> Result<Self, SimulationError> {
        let config = world_config(setup, endpoints).map_err(SimulationError::Malformed)?;
        let client_latency = or_none(&setup.client_latency);
        for path in setup.rare_paths.iter().flatten() {
            probes.enable(*path, &mut Rng::new(config.seed, path.name()));
        }
        let nodes = config.broker_ids().chain(config.controller_ids());
        let disks: BTreeMap<NodeId, Arc<MemoryDisk>> = nodes.map(|id| (id, Arc::default())).collect();
        let round_trips = (*config.latency.end() + *client_latency.end()) * 8;
        let connections = Connections::new(client_latency, setup.split_frames, config.seed);
        let world = World::new(
            config,
            |id| disks[&id].clone(),
            probes.clone(),
            Now { mono: MonoTime::ZERO, wall: START_TIME },
        );
        let (tasks, journal, ledger, facts, last_progress) = Default::default();
        let mut simulation = Self {
            world: world.map_err(|error| SimulationError::Refused(error.to_string()))?,
            probes,
            disks,
            slow_disks: BTreeMap::new(),
            waiting_for_disk: BTreeMap::new(),
            placements: BTreeMap::new(),
            env: Environment {
                tasks,
                connections,
                journal,
                ledger,
                facts,
                failure: None,
                steps: None,
                last_progress,
            },
            actors: Map::default(),
            sockets: BTreeMap::new(),
            checkers: Box::default(),
            models: Some(Box::new(Models::new(setup.rare_paths.iter().flatten().copied().collect()))),
            rot: BTreeMap::new(),
            user_code: Default::default(),
            user: Default::default(),
            touches: Vec::new(),
            watched: Default::default(),
            commands: 0,
            verbs: Map::default(),
            awaited: None,
            reply: None,
            round_trips,
            events: 0,
            events_before_now: 0,
        };
        simulation.world.set_tapped(true);
        // The models must see the nodes before their first step.
        simulation.take_outputs();
        simulation
            .guard(|simulation| simulation.expect("the cluster has not started", |it| it.world.unsettled()));
        Ok(simulation)
    }

    /// Adds a checker to the built-in ones.
    #[doc(hidden)]
    pub fn check(&mut self, checker: impl Checker + 'static) {
        self.checkers.add(Box::new(checker));
    }

    /// Sets how much is put into words from now on.
    #[doc(hidden)]
    pub fn set_detail(&mut self, detail: Detail) {
        self.env.journal.detail = detail;
        self.world.trace_messages(detail >= Detail::Messages || self.watched.wants_messages());
    }

    /// Has the [world](Self::world) keep a timeline from now on.
    #[doc(hidden)]
    pub fn keep_timeline(&mut self) {
        self.world.keep_timeline();
    }

    /// What has been put into words since the last call.
    #[doc(hidden)]
    pub fn take_lines(&mut self) -> Vec<String> {
        std::mem::take(&mut self.env.journal.lines)
    }

    /// The brokers and controllers.
    #[doc(hidden)]
    pub fn world(&self) -> &World {
        &self.world
    }

    /// What the checkers know.
    #[doc(hidden)]
    pub fn ledger(&self) -> &Ledger {
        &self.env.ledger
    }

    /// The simulated time since the start.
    pub fn now(&self) -> MonoTime {
        self.env.tasks.now
    }

    /// The first promise that was broken. The simulation stands still from then on.
    pub fn failure(&self) -> Option<&Failure> {
        self.env.failure.as_ref()
    }

    /// The run so far.
    pub fn outcome(&self) -> Outcome {
        let with_disk = |digest: u64, disk: &Arc<MemoryDisk>| digest.rotate_left(7) ^ disk.digest();
        Outcome {
            failure: self.env.failure.clone(),
            findings: self.user_findings(),
            digest: self.disks.values().fold(self.env.journal.digest, with_disk),
            events: self.events,
            simulated: self.now() - MonoTime::ZERO,
            acked: self.ledger().history.acked_records(),
            commands: self.verbs.iter().map(|(verb, count)| (verb.to_string(), *count)).collect(),
            marks: Mark::ALL.iter().copied().filter(|mark| self.probes.hits(*mark) > 0).collect(),
            lines: self.env.journal.lines.clone(),
        }
    }

    /// Runs until `done`, which is asked whenever nothing more is due, or until `limit`. Says whether it is done.
    pub(crate) fn run_until(&mut self, limit: MonoTime, mut done: impl FnMut(&Self) -> bool) -> bool {
        loop {
            self.run_due();
            self.run_invariants();
            if self.failure().is_some() {
                return false;
            } else if done(self) {
                return true;
            } else if self.now() >= limit {
                return false;
            }
            let next = MonoTime::earliest(self.world.next_deadline(), self.env.tasks.next_deadline());
            self.set_clock(next.map_or(limit, |next| next.clamp(self.now(), limit)));
        }
    }

    fn set_clock(&mut self, mono: MonoTime) {
        (self.env.tasks.now, self.env.journal.now, self.events_before_now) = (mono, mono, self.events);
        self.world.input(Input::Clock(Now { mono, wall: START_TIME + (mono - MonoTime::ZERO) }));
    }

    fn run_due(&mut self) {
        while self.failure().is_none() {
            if let Some((slot, action)) = self.user.strikes.pop_front() {
                self.strike(slot, action);
            } else if let Some(step) = self.world.step() {
                self.note_step(step);
                self.take_outputs_of(step);
                self.wait_for_slow_disks();
            } else if let Some(task) = self.env.tasks.pop_due() {
                self.carry_out(task);
            } else {
                return;
            }
            if self.events - self.events_before_now > MAX_EVENTS_AT_ONCE {
                self.fail("liveness", "events follow each other without end, and no time passes");
            }
        }
    }

    fn note_step(&mut self, step: Step) {
        let code = match step {
            Step::Delivered(from, to, _) => (from.0 as u64) << 8 | to.0 as u64,
            Step::Timer(node) => node.0 as u64,
            // The bytes were counted when they arrived.
            Step::Request(connection) => return self.env.journal.note(connection.0),
            Step::Undelivered | Step::Command => return,
        };
        self.events += 1;
        self.env.journal.note(self.now().as_micros() << 16 ^ code);
    }

    fn take_outputs_of(&mut self, step: Step) {
        if matches!(step, Step::Request(_)) && !self.user_code.is_empty() {
            self.note_firings();
        }
        self.user.step = Some(step);
        self.take_outputs();
        self.user.step = None;
    }

    fn input(&mut self, input: Input) {
        self.world.input(input);
        self.take_outputs();
    }

    fn take_outputs(&mut self) {
        while let Some(output) = self.world.poll_output() {
            let Environment { connections, tasks, .. } = &mut self.env;
            match output {
                // A write to a client that has gone never blocks.
                Output::Send { connection, confirm: true, .. } if !connections.is_open(connection) => {
                    self.world.input(Input::Drained(connection));
                }
                Output::Send { connection, frame, confirm } => {
                    connections.reply(connection, frame.to_bytes(), confirm, tasks)
                }
                Output::Close(connection) => {
                    self.sockets.remove(&connection);
                    connections.carry(connection, Direction::Replies, Packet::Close, tasks);
                }
                Output::Readable(connection) => tasks.add(Duration::ZERO, Task::Read(connection)),
                Output::Done(id, outcome) => self.command_ended(id, outcome),
                Output::Place { broker, is_new } => self.place(broker, is_new),
                Output::Event(event) => self.observe(&event),
            }
        }
        self.judge_replicas();
        self.judge_decisions();
    }

    fn carry_out(&mut self, task: Task) {
        self.events += 1;
        match task {
            Task::Arrive(stream, packet) => self.arrive(stream, packet),
            Task::Read(connection) => self.read_socket(connection),
            Task::Timeout(connection) => {
                if self.env.connections.has_timed_out(connection, &mut self.env.tasks) {
                    self.disconnect(connection, Unanswered::TimedOut);
                }
            }
            Task::Timer(id, token) => self.fire_timer(id, token),
            Task::Restart(id) => self.restart(id),
            Task::Thaw(id) => self.thaw_if_due(id),
            Task::Retire(slot) => self.retire_if_due(slot),
            Task::DiskDone(node) => self.disk_done(node),
        }
    }

    pub(crate) fn fail(&mut self, checker: &str, evidence: impl Into<String>) {
        let failure = Failure::new(checker, evidence, self.now());
        self.env.failure.get_or_insert(failure);
    }
}

fn world_config(setup: &Setup, endpoints: &[Advertised]) -> Result<WorldConfig, String> {
    setup.check()?;
    let mut settings = Settings::new(setup.kafka_version.unwrap_or_default(), setup.brokers.unwrap_or(3));
    for (key, value) in &setup.settings {
        if settings.set(key, value).map_err(|error| error.to_string())? != SettingEffect::Applied {
            return Err(format!("{key:?} has no effect in a simulation"));
        }
    }
    let mut config = WorldConfig::new(settings, setup.seed.unwrap_or(0));
    config.controllers = setup.controllers.unwrap_or(1);
    (config.latency, config.torn_writes) = (or_none(&setup.latency), setup.torn_writes);
    let listeners = config.settings.listeners().map_err(|error| error.to_string())?;
    let of_broker = |id| {
        listeners
            .iter()
            .zip(9092..)
            .map(move |(it, port)| Advertised::new(id, &it.name, format!("broker-{id}"), port))
    };
    config.endpoints = config.broker_ids().flat_map(of_broker).collect();
    if !endpoints.is_empty() {
        if endpoints.len() != config.endpoints.len() {
            return Err(format!(
                "{} brokers cannot have {} addresses",
                config.endpoints.len(),
                endpoints.len()
            ));
        }
        config.endpoints = endpoints.into();
    }
    if setup.replicated {
        config.replicate_by_default();
    }
    config.check().map(|()| config).map_err(|error| error.to_string())
}

fn or_none(latency: &Option<Latency>) -> RangeInclusive<Duration> {
    latency.clone().map_or(Duration::ZERO..=Duration::ZERO, |latency| latency.0)
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Simulation(seed {} at {})", self.world.config().seed, self.now())
    }
}
