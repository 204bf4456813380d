//! The nodes, the links between them, their disks and the clocks.

mod access;
mod added_members;
mod added_time;
mod administration;
mod clients;
mod clock;
mod commands;
mod config;
mod connection;
mod coordinators;
mod faults;
mod groups;
mod idle;
mod injections;
mod io;
mod login;
mod machine;
mod membership;
mod memory;
mod needed;
mod network;
mod node_actions;
mod pipeline;
mod processes;
mod records;
mod removal;
mod reply;
mod requests;
mod rules;
mod seed;
mod sequence_gaps;
mod session;
mod settle;
mod state;
mod tap;
mod targets;
mod timeline;
mod upgrades;
mod verdict;
mod waits;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{MonoTime, NodeId, Now, Probes, Rng, Timers};
use mootlog_broker::Broker;
use mootlog_metadata::MetadataImage;
use mootlog_metadata::quorum::ControllerNode;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::keys;
use mootlog_report::verdict::{Expectation, Finding, Report, Verdict};
use mootlog_storage::{Disk, MemoryDisk};

pub use config::{Advertised, WorldConfig};
pub use groups::{GroupInfo, PartitionLag};
pub use injections::ChaosConfig;
pub use io::{Event, Input, Output, Step};
pub use login::LoginStep;
pub use needed::{AclInfo, Acls};
pub use records::{RecordInfo, Records};
pub use reply::CommandReply;
pub use requests::RequestInfo;
pub use rules::RuleHit;
pub use state::{ClusterState, NodeState, NodeStatus, PartitionInfo, ReplicaInfo};
pub use tap::Tapped;
pub use upgrades::StoredReleases;

use commands::Pending;
use connection::Connection;
use injections::Injections;
use machine::{Machine, Machines};
use network::Network;
use requests::RequestLog;
use rules::Rules;

use crate::command::{CommandId, FIRST_CONTROLLER};

/// A whole cluster as one state machine.
///
/// Give it an [`Input`], call [`step`](Self::step) until that returns nothing, and drain
/// [`poll_output`](Self::poll_output). Give it the time again at [`next_deadline`](Self::next_deadline).
///
/// # Panics
///
/// Its methods panic if an invariant of a broker or a controller breaks. The world is then unusable.
#[derive(Debug)]
pub struct World {
    config: Arc<WorldConfig>,
    probes: Probes,
    rng: Rng,
    /// The driver's last reading.
    reading: Now,
    /// How far commands have put the world's monotonic clock ahead of the driver's.
    ahead: Duration,
    /// It catches up with the reading one event at a time, so a long gap fences nobody.
    now: Now,
    machines: Machines,
    membership: membership::Membership,
    /// The newest committed image when a process last ended, since the nodes that are left may know less.
    last_image: MetadataImage,
    network: Network,
    connections: BTreeMap<ConnectionId, Connection>,
    /// The connections that have a request to take.
    ready: VecDeque<ConnectionId>,
    idle: idle::IdleCheck,
    pending: Vec<(CommandId, Pending)>,
    faults: faults::Faults,
    rules: Rules,
    /// When each throttled connection is read again.
    muted: Timers<ConnectionId>,
    logins: login::Logins,
    access: access::Changes,
    needed: needed::Needed,
    added_members: added_members::AddedMembers,
    requests: RequestLog,
    added: added_time::Added,
    injections: Injections,
    /// None only while it is being told something.
    verdict: Option<Box<Verdict>>,
    expectations: Vec<Expectation>,
    /// Whether the driver says whose connections a kill or a pause strikes.
    is_told_of_stops: bool,
    /// What the verdict held at each reset.
    before_reset: Report,
    /// The findings of the last `report` since then.
    shown_findings: RefCell<Vec<Finding>>,
    outputs: VecDeque<Output>,
    memory: memory::MemoryUse,
    max_request_bytes: usize,
    timeline: Option<Box<mootlog_report::timeline::Observer>>,
    trace_messages: bool,
    tapped: Option<Vec<(NodeId, Tapped)>>,
}

/// Why a world cannot start, in one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct WorldError(String);

impl World {
    /// Starts every node, each on the disk that `disk_of` gives it. They find each other as the world is stepped.
    pub fn new(
        config: WorldConfig,
        mut disk_of: impl FnMut(NodeId) -> Arc<dyn Disk>,
        probes: Probes,
        now: Now,
    ) -> Result<Self, WorldError> {
        config.check()?;
        let nodes = config.broker_ids().chain(config.controller_ids());
        let machines: Machines =
            nodes.map(|id| Machine::new(id, config.settings.release(), disk_of(id))).collect();
        let mut world = Self {
            probes,
            rng: Rng::new(config.seed, "world"),
            reading: now,
            ahead: Duration::ZERO,
            now,
            last_image: MetadataImage::default(),
            network: Network::new(config.latency.clone(), Rng::new(config.seed, "network")),
            connections: BTreeMap::new(),
            ready: VecDeque::new(),
            idle: idle::IdleCheck::new(&config.settings),
            pending: Vec::new(),
            faults: faults::Faults::default(),
            rules: Rules::default(),
            muted: Timers::default(),
            logins: login::Logins::new(&config).map_err(WorldError)?,
            access: Default::default(),
            needed: Default::default(),
            added_members: Default::default(),
            requests: RequestLog::new(),
            added: added_time::Added::load(&*machines[FIRST_CONTROLLER].disk).map_err(WorldError)?,
            machines,
            membership: Default::default(),
            injections: Injections::new(config.chaos),
            verdict: Some(Box::default()),
            expectations: Vec::new(),
            is_told_of_stops: false,
            before_reset: Report::default(),
            shown_findings: RefCell::default(),
            outputs: VecDeque::new(),
            memory: memory::MemoryUse::default(),
            max_request_bytes: config.settings.get(keys::SOCKET_REQUEST_MAX_BYTES),
            timeline: None,
            trace_messages: false,
            tapped: None,
            config: Arc::new(config),
        };
        world.load_releases().map_err(WorldError)?;
        world.boot().map_err(WorldError)?;
        Ok(world)
    }

    /// Starts every node on an empty disk in memory.
    pub fn in_memory(config: WorldConfig, now: Now) -> Result<Self, WorldError> {
        Self::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), now)
    }

    /// Takes one input. What it sets in motion happens in the steps that follow.
    pub fn input(&mut self, input: Input) {
        match input {
            Input::Clock(reading) => {
                self.reading = Now { mono: reading.mono.max(self.reading.mono), ..reading }
            }
            Input::Connect { connection, broker, listener, host } => {
                self.connect(connection, broker, listener, &host)
            }
            Input::Bytes(connection, bytes) => self.take_bytes(connection, bytes),
            Input::Certified(connection, subject) => self.certify(connection, &subject),
            Input::Close(connection) => self.client_left(connection),
            Input::Drained(connection) => self.drained(connection),
            Input::Command(id, command) => self.command(id, command),
            Input::Placed(broker, endpoints) => self.placed(broker, endpoints),
        }
    }

    /// Does the one thing that is due first, if anything is.
    pub fn step(&mut self) -> Option<Step> {
        let target = self.reading + self.ahead;
        let (arrival, timer) = (self.network.next_arrival(), self.next_timer());
        let (release, episode) = (self.next_release(), self.injections.next_deadline());
        let due = MonoTime::earliest_of([arrival, timer, release, episode]).filter(|due| *due <= target.mono);
        // Requests wait until what is already under way has run its course, so that a client sees its effects.
        if due.is_none_or(|due| due > self.now.mono)
            && let Some(connection) = self.ready.pop_front()
        {
            self.serve(connection);
            return Some(Step::Request(connection));
        }
        self.move_clocks(due.map_or(target.mono, |due| due.max(self.now.mono)));
        match due {
            None => (self.close_idle_connections()
                || self.close_slow_logins()
                || self.progress_membership()
                || self.progress_episode()
                || self.progress_commands())
            .then_some(Step::Command),
            _ if due == episode => {
                self.progress_episode();
                Some(Step::Command)
            }
            _ if due == release => self.release().map(Step::Request),
            _ if due != arrival => {
                let node = self.machines.iter().find(|it| it.deadline == due)?.id;
                Some(self.fire_timers(node))
            }
            _ => self.network.take_next().map(|envelope| self.deliver(envelope)),
        }
    }

    /// The next thing that the world has done.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// When the next message arrives, timer fires or wait gives up, on the driver's clock.
    pub fn next_deadline(&self) -> Option<MonoTime> {
        let ahead = MonoTime::ZERO + self.ahead;
        let event = self.next_event().map(|at| MonoTime::ZERO + (at - ahead));
        MonoTime::earliest_of([
            event,
            self.next_wait_deadline(),
            self.next_idle_check(),
            self.logins.deadlines.next_deadline(),
        ])
    }

    fn next_event(&self) -> Option<MonoTime> {
        let (episode, removal) = (self.injections.next_deadline(), self.membership.next_deadline());
        MonoTime::earliest_of([
            self.network.next_arrival(),
            self.next_timer(),
            self.next_release(),
            episode,
            removal,
        ])
    }

    fn next_timer(&self) -> Option<MonoTime> {
        MonoTime::earliest_of(self.machines.iter().map(|machine| machine.deadline))
    }

    /// The world's clocks.
    pub fn now(&self) -> Now {
        self.now
    }

    /// What one node's clocks show.
    pub fn now_at(&self, id: NodeId) -> Now {
        self.machine(id).map_or(self.now, |machine| machine.clock.read(self.now))
    }

    /// What it was made of, with the brokers and the addresses that it has now.
    pub fn config(&self) -> &WorldConfig {
        &self.config
    }

    /// Whether to report each delivery as an [`Event::Message`].
    #[doc(hidden)]
    pub fn trace_messages(&mut self, on: bool) {
        self.trace_messages = on;
    }

    /// A node's status, if there is such a node.
    pub fn status(&self, id: NodeId) -> Option<NodeStatus> {
        self.machine(id).map(Machine::status)
    }

    /// For each broker that is down because it could not go on, a sentence that says why.
    pub fn halted(&self) -> impl Iterator<Item = String> {
        self.machines
            .iter()
            .filter_map(|machine| Some(format!("{} {}", machine.name(), machine.halted.as_ref()?)))
    }

    /// A broker, unless it is down.
    pub fn broker(&self, id: NodeId) -> Option<&Broker> {
        self.machine(id)?.broker()
    }

    /// A controller, unless it is down.
    pub fn controller(&self, id: NodeId) -> Option<&ControllerNode> {
        self.machine(id)?.controller()
    }

    /// The controller that is active in the highest term.
    pub fn active_controller(&self) -> Option<NodeId> {
        let active = self
            .machines
            .iter()
            .filter_map(|machine| Some((machine.controller()?.active_term()?, machine.id)));
        active.max().map(|(_, id)| id)
    }

    /// The newest committed image that any node has or, before it went down, had.
    pub fn image(&self) -> &MetadataImage {
        let images = self.machines.iter().filter_map(|machine| {
            machine.controller().map(ControllerNode::image).or_else(|| machine.broker().map(Broker::image))
        });
        images.fold(
            &self.last_image,
            |newest, image| if image.end_offset() < newest.end_offset() { newest } else { image },
        )
    }

    fn machine(&self, id: NodeId) -> Option<&Machine> {
        self.machines.get(id)
    }

    fn report(&mut self, event: Event) {
        self.tell_timeline(&event);
        self.tell_verdict_of(&event);
        self.outputs.push_back(Output::Event(event));
    }
}
