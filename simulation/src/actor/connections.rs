//! The actors' connections to brokers. Like TCP, each is a stream of bytes that keeps their order and not their frames.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId, Rng};
use mootlog_protocol::ConnectionId;

use super::tasks::{Packet, Stream, Task, Tasks};
use super::{ActorId, Address, Delivery, Reply, RequestId, Unanswered};
use crate::plan::Direction;

#[derive(Debug)]
pub(crate) struct Connections {
    latency: RangeInclusive<Duration>,
    split_frames: bool,
    /// The connections that their clients believe to be open.
    open: BTreeMap<ConnectionId, Connection>,
    by_address: BTreeMap<(ActorId, Address), ConnectionId>,
    /// Until when nothing sent this way to or from this broker arrives.
    stalls: BTreeMap<(NodeId, Direction), MonoTime>,
    seed: u64,
    /// Who has opened each connection, from the first on.
    openers: Vec<ActorId>,
    requests: i32,
}

#[derive(Debug)]
struct Connection {
    owner: ActorId,
    address: Address,
    /// Whether its owner takes the bytes as they come, and pairs replies with requests itself.
    is_stream: bool,
    /// Decides its timing, and where requests are split.
    rng: Rng,
    /// Decides where replies are split, which changes no timing.
    reply_rng: Rng,
    /// The bytes from the broker that are not yet handed over as a reply.
    received: BytesMut,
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
        let (open, by_address, stalls) = Default::default();
        Self { latency, split_frames, open, by_address, stalls, seed, openers: Vec::new(), requests: 0 }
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
        let id = self.by_address.get(&(owner, to)).copied().unwrap_or_else(|| {
            let id = self.connect(owner, to, false, tasks);
            self.by_address.insert((owner, to), id);
            id
        });
        let connection = self.open.get_mut(&id).expect("an address leads to a connection");
        if let Some(timeout) = timeout {
            let version = frame.get(6..8).map_or(0, |field| i16::from_be_bytes([field[0], field[1]]));
            connection.awaited.push_back(Awaited { request, version, deadline: tasks.now + timeout });
            connection.watch(id, tasks);
        }
        if self.split_frames && connection.rng.one_in(4) {
            let head = frame.split_to(connection.rng.index(frame.len()));
            self.carry(id, Direction::Requests, Packet::Bytes { bytes: head, confirm: false }, tasks);
        }
        self.carry(id, Direction::Requests, Packet::Bytes { bytes: frame, confirm: false }, tasks);
    }

    /// Sends a broker's reply on its way. A first piece of it may arrive at once, ahead of the rest.
    pub(crate) fn reply(&mut self, id: ConnectionId, frame: Bytes, confirm: bool, tasks: &mut Tasks) {
        let mut bytes = BytesMut::from(frame);
        if let Some(connection) = self.open.get_mut(&id).filter(|_| self.split_frames)
            && connection.reply_rng.one_in(4)
        {
            let head = Packet::Bytes {
                bytes: bytes.split_to(connection.reply_rng.index(bytes.len())),
                confirm: false,
            };
            self.carry_after(Duration::ZERO, id, Direction::Replies, head, tasks);
        }
        self.carry(id, Direction::Replies, Packet::Bytes { bytes, confirm }, tasks);
    }

    pub(super) fn open_stream(&mut self, owner: ActorId, broker: NodeId, tasks: &mut Tasks) -> ConnectionId {
        self.connect(owner, broker.into(), true, tasks)
    }

    fn connect(
        &mut self,
        owner: ActorId,
        address: Address,
        is_stream: bool,
        tasks: &mut Tasks,
    ) -> ConnectionId {
        self.openers.push(owner);
        let id = ConnectionId(self.openers.len() as u64);
        // Each address has its own randomness, so that taking one client out of a plan leaves the others' timing alone.
        let seed = self.seed ^ owner.stream ^ (address.broker.0 as u64) << 32;
        let (rng, reply_rng) = (Rng::new(seed, "link"), Rng::new(seed, "replies"));
        let (busy_until, awaited, received, watched) = Default::default();
        self.open.insert(
            id,
            Connection { owner, address, is_stream, rng, reply_rng, received, busy_until, awaited, watched },
        );
        self.carry(id, Direction::Requests, Packet::Open(address.listener), tasks);
        id
    }

    /// Sends a packet, which arrives behind whatever is already on its way in that direction.
    pub(crate) fn carry(
        &mut self,
        id: ConnectionId,
        direction: Direction,
        packet: Packet,
        tasks: &mut Tasks,
    ) {
        let Some(connection) = self.open.get_mut(&id) else { return };
        let latency = connection.rng.duration(self.latency.clone());
        self.carry_after(latency, id, direction, packet, tasks);
    }

    fn carry_after(
        &mut self,
        latency: Duration,
        id: ConnectionId,
        direction: Direction,
        packet: Packet,
        tasks: &mut Tasks,
    ) {
        let Some(connection) = self.open.get_mut(&id) else { return };
        let stream = Stream { id, broker: connection.address.broker, direction };
        let stalled = self.stalls.get(&(stream.broker, direction)).copied().unwrap_or_default();
        let busy_until = &mut connection.busy_until[direction as usize];
        *busy_until = (stalled.max(tasks.now) + latency).max(*busy_until);
        // Bytes that catch up with those before them are read together with them.
        match (self.split_frames.then(|| tasks.arriving(*busy_until, stream)).flatten(), packet) {
            (Some(Packet::Bytes { bytes, confirm }), Packet::Bytes { bytes: more, confirm: also }) => {
                bytes.unsplit(more);
                *confirm |= also;
            }
            (_, packet) => tasks.add_at(*busy_until, Task::Arrive(stream, packet)),
        }
    }

    pub(crate) fn is_open(&self, id: ConnectionId) -> bool {
        self.open.contains_key(&id)
    }

    pub(crate) fn ends_of(&self, id: ConnectionId) -> Option<(ActorId, NodeId)> {
        self.open.get(&id).map(|connection| (connection.owner, connection.address.broker))
    }

    /// Takes bytes that have reached a client, unless it has gone.
    pub(crate) fn receive(&mut self, id: ConnectionId, bytes: BytesMut) {
        if let Some(connection) = self.open.get_mut(&id) {
            connection.received.unsplit(bytes);
        }
    }

    /// The next reply that has arrived whole, paired with its request. The error is a breach of the protocol.
    pub(crate) fn next_reply(&mut self, id: ConnectionId) -> Option<Result<(ActorId, Delivery), String>> {
        let connection = self.open.get_mut(&id).filter(|it| !it.received.is_empty())?;
        if connection.is_stream {
            return Some(Ok((connection.owner, Delivery::Bytes(id, connection.received.split().freeze()))));
        }
        let size = 4 + u32::from_be_bytes(*connection.received.first_chunk()?) as usize;
        let frame =
            (size <= connection.received.len()).then(|| connection.received.split_to(size).freeze())?;
        Some(match connection.awaited.pop_front() {
            Some(Awaited { request, version, .. }) if frame.get(4..8) == Some(&request.0.to_be_bytes()) => {
                Ok((connection.owner, Delivery::Reply(Reply { request, version, frame: Ok(frame) })))
            }
            _ => Err(format!(
                "broker {} answered a request twice, out of order or unasked",
                connection.address.broker
            )),
        })
    }

    /// Whether a request on the connection has now timed out.
    pub(crate) fn has_timed_out(&mut self, id: ConnectionId, tasks: &mut Tasks) -> bool {
        let Some(connection) = self.open.get_mut(&id) else { return false };
        connection.watched.take_if(|at| *at <= tasks.now);
        let late = connection.awaited.iter().any(|awaited| awaited.deadline <= tasks.now);
        if !late {
            connection.watch(id, tasks);
        }
        late
    }

    /// Ends the client's side. What it has sent still arrives, however late, and then the broker sees it go.
    pub(crate) fn close(
        &mut self,
        id: ConnectionId,
        why: Unanswered,
        tasks: &mut Tasks,
    ) -> Vec<(ActorId, Delivery)> {
        self.carry(id, Direction::Requests, Packet::Close, tasks);
        let Some(connection) = self.open.remove(&id) else { return Vec::new() };
        if connection.is_stream {
            return vec![(connection.owner, Delivery::Closed(id))];
        }
        self.by_address.remove(&(connection.owner, connection.address));
        let unanswered = |it: Awaited| {
            (
                connection.owner,
                Delivery::Reply(Reply { request: it.request, version: it.version, frame: Err(why) }),
            )
        };
        connection.awaited.into_iter().map(unanswered).collect()
    }

    pub(crate) fn matching(&self, wanted: impl Fn(ActorId, NodeId) -> bool) -> Vec<ConnectionId> {
        self.open
            .iter()
            .filter(|(_, connection)| wanted(connection.owner, connection.address.broker))
            .map(|(id, _)| *id)
            .collect()
    }

    /// Those that one life of an actor has opened, closed ones too.
    pub(crate) fn opened_by(&self, owner: ActorId) -> impl Iterator<Item = ConnectionId> {
        (1..).zip(&self.openers).filter(move |(_, it)| **it == owner).map(|(id, _)| ConnectionId(id))
    }

    /// Lets nothing arrive this way before `until`. What a longer stall was holding arrives then too.
    pub(crate) fn stall(&mut self, broker: NodeId, direction: Direction, until: MonoTime, tasks: &mut Tasks) {
        self.stalls.insert((broker, direction), until);
        let latest = until + *self.latency.end();
        tasks.hasten(latest, |stream| (stream.broker, stream.direction) == (broker, direction));
        for connection in self.open.values_mut().filter(|connection| connection.address.broker == broker) {
            connection.busy_until[direction as usize] = connection.busy_until[direction as usize].min(latest);
        }
    }

    pub(crate) fn end_stalls(&mut self, tasks: &mut Tasks) {
        for (broker, direction) in self.stalls.clone().into_keys() {
            self.stall(broker, direction, tasks.now, tasks);
        }
    }
}

impl Connection {
    fn watch(&mut self, id: ConnectionId, tasks: &mut Tasks) {
        let deadline = self.awaited.iter().map(|awaited| awaited.deadline).min();
        if let Some(deadline) = deadline.filter(|deadline| self.watched.is_none_or(|at| *deadline < at)) {
            self.watched = Some(deadline);
            tasks.add_at(deadline, Task::Timeout(id));
        }
    }
}
