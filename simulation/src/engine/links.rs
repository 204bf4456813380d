//! The connections between actors and brokers. Like TCP, each keeps its bytes in order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId, Rng};
use mootlog_protocol::ConnectionId;

use super::ActorId;
use super::agenda::{Agenda, Task};
use crate::plan::Direction;
use crate::{Address, Reply, RequestId, Unanswered};

#[derive(Debug)]
pub(crate) struct Links {
    latency: RangeInclusive<Duration>,
    split_frames: bool,
    /// The connections that their clients believe to be open.
    links: BTreeMap<ConnectionId, Link>,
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

impl Links {
    pub(super) fn new(latency: RangeInclusive<Duration>, split_frames: bool, seed: u64) -> Self {
        let (links, by_address, stalls) = Default::default();
        Self { latency, split_frames, links, by_address, stalls, seed, opened: 0, requests: 0 }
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
        agenda: &mut Agenda,
    ) {
        let id = self.by_address.get(&(owner, to)).copied().unwrap_or_else(|| self.open(owner, to, agenda));
        let link = self.links.get_mut(&id).expect("an address leads to a link");
        if let Some(timeout) = timeout {
            let version = frame.get(6..8).map_or(0, |field| i16::from_be_bytes([field[0], field[1]]));
            link.awaited.push_back(Awaited { request, version, deadline: agenda.now + timeout });
            link.watch(id, agenda);
        }
        if self.split_frames && link.rng.one_in(4) {
            let head = frame.split_to(link.rng.index(frame.len()));
            self.carry(id, Direction::Requests, Task::ToBroker(id, head), agenda);
        }
        self.carry(id, Direction::Requests, Task::ToBroker(id, frame), agenda);
    }

    fn open(&mut self, owner: ActorId, address: Address, agenda: &mut Agenda) -> ConnectionId {
        self.opened += 1;
        let id = ConnectionId(self.opened);
        // A stream for each address, so that taking one client out of a plan leaves the others' timing alone.
        let rng = Rng::new(self.seed ^ owner.stream ^ (address.broker.0 as u64) << 32, "link");
        let (busy_until, awaited) = Default::default();
        self.links.insert(id, Link { owner, address, rng, busy_until, awaited, watched: None });
        self.by_address.insert((owner, address), id);
        self.carry(id, Direction::Requests, Task::Connect(id, address.broker), agenda);
        id
    }

    /// Schedules `task` behind whatever is already on its way in that direction.
    pub(super) fn carry(&mut self, id: ConnectionId, direction: Direction, task: Task, agenda: &mut Agenda) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let stalled = self.stalls.get(&(link.address.broker, direction)).copied().unwrap_or_default();
        let arrives = stalled.max(agenda.now) + link.rng.duration(self.latency.clone());
        let busy_until = &mut link.busy_until[direction as usize];
        *busy_until = arrives.max(*busy_until);
        agenda.add_at(*busy_until, task);
    }

    /// Pairs a response with its request, unless the client has gone. The error is a breach of the protocol.
    pub(super) fn receive(
        &mut self,
        id: ConnectionId,
        frame: Bytes,
    ) -> Result<Option<(ActorId, Reply)>, String> {
        let Some(link) = self.links.get_mut(&id) else { return Ok(None) };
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
    pub(super) fn has_timed_out(&mut self, id: ConnectionId, agenda: &mut Agenda) -> bool {
        let Some(link) = self.links.get_mut(&id) else { return false };
        link.watched.take_if(|at| *at <= agenda.now);
        let late = link.awaited.iter().any(|awaited| awaited.deadline <= agenda.now);
        if !late {
            link.watch(id, agenda);
        }
        late
    }

    /// Ends the client's side. What it has sent still arrives, however late, and then the broker sees it go.
    pub(super) fn close(
        &mut self,
        id: ConnectionId,
        why: Unanswered,
        agenda: &mut Agenda,
    ) -> Vec<(ActorId, Reply)> {
        self.carry(id, Direction::Requests, Task::Hangup(id), agenda);
        let Some(link) = self.links.remove(&id) else { return Vec::new() };
        self.by_address.remove(&(link.owner, link.address));
        let unanswered =
            |it: Awaited| (link.owner, Reply { request: it.request, version: it.version, frame: Err(why) });
        link.awaited.into_iter().map(unanswered).collect()
    }

    pub(super) fn matching(&self, wanted: impl Fn(ActorId, NodeId) -> bool) -> Vec<ConnectionId> {
        self.links
            .iter()
            .filter(|(_, link)| wanted(link.owner, link.address.broker))
            .map(|(id, _)| *id)
            .collect()
    }

    pub(crate) fn stall(&mut self, broker: NodeId, direction: Direction, until: MonoTime) {
        self.stalls.insert((broker, direction), until);
    }

    pub(super) fn end_stalls(&mut self) {
        self.stalls.clear();
    }
}

impl Link {
    fn watch(&mut self, id: ConnectionId, agenda: &mut Agenda) {
        let deadline = self.awaited.iter().map(|awaited| awaited.deadline).min();
        if let Some(deadline) = deadline.filter(|deadline| self.watched.is_none_or(|at| *deadline < at)) {
            self.watched = Some(deadline);
            agenda.add_at(deadline, Task::Timeout(id));
        }
    }
}
