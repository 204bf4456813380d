//! The connections between actors and brokers. Like TCP, each keeps its bytes in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId, Rng};
use mootlog_protocol::ConnectionId;

use super::ActorId;
use super::tasks::{Task, Tasks};
use crate::actor::{Address, Reply, RequestId, Unanswered};
use crate::plan::Direction;

#[derive(Debug)]
pub(crate) struct Connections {
    latency: RangeInclusive<Duration>,
    split_frames: bool,
    /// The connections that their clients believe to be open.
    connections: BTreeMap<ConnectionId, Link>,
    by_address: BTreeMap<(ActorId, Address), ConnectionId>,
    /// Until when nothing sent this way to or from this broker arrives.
    stalls: BTreeMap<(NodeId, Direction), MonoTime>,
    seed: u64,
    opened: u64,
    requests: i32,
}

#[derive(Debug)]
struct Link {
    owner: ActorId,
    address: Address,
    rng: Rng,
    /// When the last thing sent in each direction arrives.
    busy_until: [MonoTime; 2],
    awaited: VecDeque<Awaited>,
    /// When its [`Task::Timeout`] is due.
    watched: Option<MonoTime>,
}

#[derive(Debug)]
struct Awaited {
    request: RequestId,
    version: i16,
    deadline: MonoTime,
}

impl Connections {
    pub(crate) fn new(latency: RangeInclusive<Duration>, split_frames: bool, seed: u64) -> Self {
        let (connections, by_address, stalls) = Default::default();
        Self { latency, split_frames, connections, by_address, stalls, seed, opened: 0, requests: 0 }
    }

    pub(crate) fn next_request(&mut self) -> RequestId {
        self.requests = self.requests.wrapping_add(1);
        RequestId(self.requests)
    }

    pub(crate) fn send(
        &mut self,
        owner: ActorId,
        to: Address,
        (request, mut frame): (RequestId, BytesMut),
        timeout: Option<Duration>,
        tasks: &mut Tasks,
    ) {
        let id = self.by_address.get(&(owner, to)).copied().unwrap_or_else(|| self.open(owner, to, tasks));
        let link = self.connections.get_mut(&id).expect("an address leads to a link");
        if let Some(timeout) = timeout {
            let version = frame.get(6..8).map_or(0, |field| i16::from_be_bytes([field[0], field[1]]));
            link.awaited.push_back(Awaited { request, version, deadline: tasks.now + timeout });
            link.watch(id, tasks);
        }
        if self.split_frames && link.rng.one_in(4) {
            let head = frame.split_to(link.rng.index(frame.len()));
            self.carry(id, Direction::Requests, Task::ToBroker(id, head), tasks);
        }
        self.carry(id, Direction::Requests, Task::ToBroker(id, frame), tasks);
    }

    fn open(&mut self, owner: ActorId, address: Address, tasks: &mut Tasks) -> ConnectionId {
        self.opened += 1;
        let id = ConnectionId(self.opened);
        // A stream for each address, so that taking one client out of a plan leaves the others' timing alone.
        let rng = Rng::new(self.seed ^ owner.stream ^ (address.broker.0 as u64) << 32, "link");
        let (busy_until, awaited) = Default::default();
        self.connections.insert(id, Link { owner, address, rng, busy_until, awaited, watched: None });
        self.by_address.insert((owner, address), id);
        self.carry(id, Direction::Requests, Task::Connect(id, address.broker), tasks);
        id
    }

    /// Schedules `task` behind whatever is already on its way in that direction.
    pub(crate) fn carry(&mut self, id: ConnectionId, direction: Direction, task: Task, tasks: &mut Tasks) {
        let Some(link) = self.connections.get_mut(&id) else { return };
        let stalled = self.stalls.get(&(link.address.broker, direction)).copied().unwrap_or_default();
        let arrives = stalled.max(tasks.now) + link.rng.duration(self.latency.clone());
        let busy_until = &mut link.busy_until[direction as usize];
        *busy_until = arrives.max(*busy_until);
        tasks.add_at(*busy_until, task);
    }

    /// Pairs a response with its request, unless the client has gone. The error is a breach of the protocol.
    pub(crate) fn receive(
        &mut self,
        id: ConnectionId,
        frame: Bytes,
    ) -> Result<Option<(ActorId, Reply)>, String> {
        let Some(link) = self.connections.get_mut(&id) else { return Ok(None) };
        match link.awaited.pop_front() {
            Some(Awaited { request, version, .. }) if frame.get(4..8) == Some(&request.0.to_be_bytes()) => {
                Ok(Some((link.owner, Reply { request, version, frame: Ok(frame) })))
            }
            _ => Err(format!(
                "broker {} answered a request twice, out of order or unasked",
                link.address.broker
            )),
        }
    }

    /// Whether a request on the connection has now timed out.
    pub(crate) fn has_timed_out(&mut self, id: ConnectionId, tasks: &mut Tasks) -> bool {
        let Some(link) = self.connections.get_mut(&id) else { return false };
        link.watched.take_if(|at| *at <= tasks.now);
        let late = link.awaited.iter().any(|awaited| awaited.deadline <= tasks.now);
        if !late {
            link.watch(id, tasks);
        }
        late
    }

    /// Ends the client's side. What it has sent still arrives, however late, and then the broker sees it go.
    pub(crate) fn close(
        &mut self,
        id: ConnectionId,
        why: Unanswered,
        tasks: &mut Tasks,
    ) -> Vec<(ActorId, Reply)> {
        self.carry(id, Direction::Requests, Task::Hangup(id), tasks);
        let Some(link) = self.connections.remove(&id) else { return Vec::new() };
        self.by_address.remove(&(link.owner, link.address));
        let unanswered =
            |it: Awaited| (link.owner, Reply { request: it.request, version: it.version, frame: Err(why) });
        link.awaited.into_iter().map(unanswered).collect()
    }

    pub(crate) fn matching(&self, wanted: impl Fn(ActorId, NodeId) -> bool) -> Vec<ConnectionId> {
        self.connections
            .iter()
            .filter(|(_, link)| wanted(link.owner, link.address.broker))
            .map(|(id, _)| *id)
            .collect()
    }

    pub(crate) fn stall(&mut self, broker: NodeId, direction: Direction, until: MonoTime) {
        self.stalls.insert((broker, direction), until);
    }

    pub(crate) fn end_stalls(&mut self) {
        self.stalls.clear();
    }
}

impl Link {
    fn watch(&mut self, id: ConnectionId, tasks: &mut Tasks) {
        let deadline = self.awaited.iter().map(|awaited| awaited.deadline).min();
        if let Some(deadline) = deadline.filter(|deadline| self.watched.is_none_or(|at| *deadline < at)) {
            self.watched = Some(deadline);
            tasks.add_at(deadline, Task::Timeout(id));
        }
    }
}
