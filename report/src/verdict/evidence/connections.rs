//! The open connections, each with its request in flight.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, NodeId, PartitionId, ProducerId, TopicId, Uuid};
use mootlog_broker::{Span, Write};
use mootlog_protocol::ConnectionId;
use mootlog_storage::BatchHeader;

use super::exchange::{Ask, Client, Exchange, Failure};
use crate::Fault;

/// How long an acknowledgement may take to be read by its client.
const UNREAD_FOR: Duration = Duration::from_secs(1);
/// The most runs of records that are remembered for that time, on one connection.
const MAX_UNREAD: usize = 1024;
/// The most `client.id`s that are counted.
const MAX_NAMES: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Connections {
    /// A connection is here from its first request on.
    open: BTreeMap<ConnectionId, Connection>,
    /// Hashes of the `client.id`s, and the number of connections, that have sent a request since the counts were reset.
    names: BTreeSet<u64>,
    count: u64,
    requests: u64,
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) name: StrBytes,
    pub(crate) broker: NodeId,
    role: Option<Role>,
    producer: Option<ProducerId>,
    /// The numbers of its first request and of its first Produce request, among those of all connections.
    first_request: u64,
    first_write: Option<u64>,
    is_counted: bool,
    /// The rule that is resetting it.
    pub(super) reset_by: Option<Fault>,
    pub(super) exchange: Option<Exchange>,
    /// The latest acknowledged writes outside transactions, which a reset could keep the client from hearing of.
    pub(super) acknowledged: VecDeque<Acknowledged>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Producer,
    Consumer,
}

/// Batches that follow each other in one log.
#[derive(Debug)]
pub(super) struct Acknowledged {
    /// When the first of them was acknowledged, on the client's clock.
    at: MonoTime,
    pub(super) partition: PartitionId,
    pub(super) span: Span,
    /// That of the first.
    pub(super) header: BatchHeader,
}

/// The keys of one connection, in a map by connection and partition.
pub(crate) fn partitions_of(id: ConnectionId) -> RangeInclusive<(ConnectionId, PartitionId)> {
    (id, PartitionId::new(TopicId::ZERO, i32::MIN))
        ..=(id, PartitionId::new(TopicId(Uuid::from_u128(u128::MAX)), i32::MAX))
}

impl Connection {
    /// Whether it can belong to this client in this role. One that has only asked for metadata can.
    pub(crate) fn may_be(&self, client: &Client, role: Role) -> bool {
        let is_same_producer = self.producer.zip(client.producer).is_none_or(|(own, other)| own == other);
        self.name == client.name && self.role.is_none_or(|own| own == role) && is_same_producer
    }

    /// What its request in flight asks for.
    pub(crate) fn asks(&self) -> Option<&Ask> {
        self.exchange.as_ref().map(|exchange| &exchange.ask)
    }

    pub(super) fn acknowledge(&mut self, write: &Write, now: MonoTime) {
        let Write { partition, span, header, .. } = write;
        if let Some(last) = self.acknowledged.back_mut()
            && (last.partition, last.span.epoch, last.span.offsets.end)
                == (*partition, span.epoch, span.offsets.start)
            && last.header.producer_epoch() == header.producer_epoch()
            && now - last.at < UNREAD_FOR / 4
        {
            last.span.offsets.end = span.offsets.end;
            return;
        }
        self.drop_read(now);
        self.acknowledged.push_back(Acknowledged {
            at: now,
            partition: *partition,
            span: span.clone(),
            header: *header,
        });
    }

    /// Forgets the acknowledgements that the client has had time to read.
    pub(super) fn drop_read(&mut self, now: MonoTime) {
        let recent = &mut self.acknowledged;
        while recent.len() >= MAX_UNREAD || recent.front().is_some_and(|it| now - it.at > UNREAD_FOR) {
            recent.pop_front();
        }
    }
}

impl Connections {
    /// The open connections that can belong to this client in this role.
    pub(crate) fn of(&self, client: &Client, role: Role) -> impl Iterator<Item = &Connection> {
        self.open.values().filter(move |connection| connection.may_be(client, role))
    }

    /// Whether a connection belongs to another producer than the one whose write failed, whatever its `client.id`.
    ///
    /// A client writes to a broker on one connection, so a second one that was writing to it by then is not its own.
    pub(crate) fn is_anothers(&self, id: ConnectionId, failure: &Failure) -> bool {
        let other = self.get(id).filter(|it| id != failure.client.connection && it.broker == failure.broker);
        other.and_then(|it| it.first_write).is_some_and(|first| first <= failure.request)
    }

    /// How many requests all connections have sent.
    pub(crate) fn requests(&self) -> u64 {
        self.requests
    }

    /// Whether this connection was in use by the time of that request.
    pub(crate) fn was_open(&self, id: ConnectionId, request: u64) -> bool {
        self.open.get(&id).is_some_and(|it| it.first_request <= request)
    }

    pub(super) fn get(&self, id: ConnectionId) -> Option<&Connection> {
        self.open.get(&id)
    }

    pub(crate) fn in_flight(&self, id: ConnectionId) -> Option<&Exchange> {
        self.get(id)?.exchange.as_ref()
    }

    pub(super) fn get_mut(&mut self, id: ConnectionId) -> Option<&mut Connection> {
        self.open.get_mut(&id)
    }

    pub(super) fn exchange(&mut self, id: ConnectionId) -> Option<&mut Exchange> {
        self.open.get_mut(&id)?.exchange.as_mut()
    }

    pub(super) fn begin(&mut self, exchange: Exchange) {
        let Exchange { client, broker, ask, .. } = &exchange;
        self.requests += 1;
        let connection = self.open.entry(client.connection).or_insert_with(|| Connection {
            name: client.name.clone(),
            broker: *broker,
            role: None,
            producer: None,
            first_request: self.requests,
            first_write: None,
            is_counted: false,
            reset_by: None,
            exchange: None,
            acknowledged: VecDeque::new(),
        });
        if !connection.is_counted || connection.name != client.name {
            self.count += u64::from(!connection.is_counted);
            (connection.is_counted, connection.name) = (true, client.name.clone());
            let mut hasher = DefaultHasher::new();
            client.name.hash(&mut hasher);
            self.names.extend((self.names.len() < MAX_NAMES).then(|| hasher.finish()));
        }
        if matches!(ask, Ask::Produce { .. }) {
            connection.role = Some(Role::Producer);
            connection.first_write.get_or_insert(self.requests);
        } else if ask.transactional_id().is_some() {
            connection.role = Some(Role::Producer);
        } else if !matches!(ask, Ask::Other) {
            connection.role = Some(Role::Consumer);
        }
        connection.producer = client.producer.or(connection.producer);
        connection.exchange = Some(exchange);
    }

    pub(super) fn close(&mut self, id: ConnectionId) -> Option<Connection> {
        self.open.remove(&id)
    }

    /// How many `client.id`s and how many connections have sent a request.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.names.len() as u64, self.count)
    }

    pub(super) fn reset_counts(&mut self) {
        (self.names, self.count) = Default::default();
        self.open.values_mut().for_each(|connection| connection.is_counted = false);
    }
}
