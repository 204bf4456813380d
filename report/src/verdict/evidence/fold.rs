//! From inputs to events. What a request did counts as told to its client only once the reply is sent.

use mootlog_base::{NodeId, PartitionId, ProducerId};
use mootlog_broker::{Cause, LogAccess};
use mootlog_protocol::wire::{Request, Response};
use mootlog_protocol::{Call, ConnectionId};
use mootlog_replica::{Change, Outcome, Role, Transition};

use super::context::Context;
use super::event::Event;
use super::exchange::{Ask, Client, Exchange, Reply};
use super::offsets::{ENTRY_BYTES, length};
use super::records::Position;
use super::{Evidence, PendingCommit};
use crate::verdict::input::{ClusterView, Input, RuleEffect};

/// The evidence while it takes in one input.
pub(super) struct Fold<'a> {
    pub(super) evidence: &'a mut Evidence,
    pub(super) cluster: &'a dyn ClusterView,
    sink: &'a mut dyn FnMut(Context<'_>, Event<'_>),
}

impl Evidence {
    /// Takes in an input, and gives `sink` the events that it amounts to.
    pub(in crate::verdict) fn fold(
        &mut self,
        cluster: &dyn ClusterView,
        input: Input<'_>,
        sink: &mut dyn FnMut(Context<'_>, Event<'_>),
    ) {
        Fold { evidence: self, cluster, sink }.take(input);
    }
}

impl Fold<'_> {
    pub(super) fn cx(&self) -> Context<'_> {
        Context::new(self.cluster, self.evidence)
    }

    pub(super) fn emit(&mut self, event: Event<'_>) {
        (self.sink)(Context::new(self.cluster, self.evidence), event);
    }

    fn take(&mut self, input: Input<'_>) {
        match input {
            Input::Request { broker, call, api, request, is_abandoned } => {
                self.request(broker, call, api, request, is_abandoned)
            }
            Input::Rule(connection, request, effect) => self.rule(connection, request, effect),
            Input::Denied(denial) => self.emit(Event::Denied(&denial)),
            Input::Throttled(connection, span) => {
                let now = self.cluster.client_now().mono;
                self.evidence.disturbances.rule_acted(connection, span, now);
                self.evidence.disturbances.wait_ended(connection, now);
            }
            Input::Log(broker, LogAccess::Stored(connection, write)) => {
                self.stored(broker, connection, write)
            }
            Input::Log(_, LogAccess::Fetched(connection, partition, spans)) => {
                if let Some(exchange) = self.evidence.connections.exchange(connection) {
                    exchange.reads.extend(spans.into_iter().map(|span| (partition, span)));
                }
            }
            Input::Log(_, LogAccess::Marker { partition, epoch, offset, producer, committed }) => {
                self.marker(partition, producer, committed, Position { epoch, offset })
            }
            Input::Log(_, LogAccess::Delivered(connection, more)) => {
                if let Some(Exchange { delivered, .. }) = self.evidence.connections.exchange(connection) {
                    delivered.records += more.records;
                    delivered.again += more.again;
                }
            }
            Input::Log(_, LogAccess::Unlocked(unlocked)) => {
                if unlocked.cause == Cause::Accepted {
                    self.evidence.seen.records_accepted += length(&unlocked.offsets);
                }
                self.evidence.grew(ENTRY_BYTES + unlocked.key.group.len());
                self.emit(Event::Unlocked(&unlocked));
            }
            Input::Reply(connection, response) => self.reply(connection, response),
            Input::Resetting { connection, pipelines } => {
                self.doubt_acknowledgements(connection, pipelines);
                self.reply(connection, None);
            }
            Input::Closed { connection, by_client } => self.closed(connection, by_client),
            Input::Applied(broker, transitions) => self.applied(broker, transitions),
            Input::Replica(id, Change::LogStart(start)) => {
                self.evidence.partitions.log_start_moved(id, start)
            }
            Input::Replica(id, Change::HighWatermark(offset)) => {
                if self.evidence.partitions.high_watermark_moved(id, offset) {
                    self.emit(Event::HighWatermark(id, offset));
                }
            }
            Input::Replica(..) => {}
            Input::Fault(change) => {
                let Evidence { faults, seen, .. } = &mut *self.evidence;
                let before = faults.total();
                faults.observe(change, self.cluster.now());
                seen.faults = (seen.faults + faults.total()).saturating_sub(before);
                self.evidence.disturbances.fault_changed(change, self.cluster.client_now().mono);
            }
            Input::Application => {
                self.evidence.seen.faults += 1;
                self.disturb();
            }
            Input::Stop(stop) => self.emit(Event::Stopped(stop)),
        }
    }

    fn disturb(&mut self) {
        self.evidence.disturbances.note(self.cluster.client_now().mono);
    }

    fn request(
        &mut self,
        broker: NodeId,
        call: &Call,
        api: &'static str,
        request: &Request,
        is_abandoned: bool,
    ) {
        let Some(image) = self.cluster.broker(broker).map(|it| it.image()) else { return };
        let now = self.cluster.now();
        self.evidence.disturbances.compare_clocks(now, self.cluster.client_now().mono);
        let client = Client { name: call.client_id.clone(), connection: call.id.connection, producer: None };
        let mut exchange = Exchange::new(client, (broker, image), api, request, now);
        exchange.is_abandoned = is_abandoned;
        let names = call.client_id.len() + self.evidence.reads.asked(&call.client_id, &exchange.ask);
        self.evidence.grew(names + ENTRY_BYTES * (1 + exchange.parts.len()));
        match exchange.ask {
            Ask::Produce { .. } => self.read_doubtful_batches(&mut exchange, request),
            Ask::InitProducer { .. } | Ask::EndTransaction { .. } => self.emit(Event::Asked(&exchange)),
            _ => {}
        }
        self.evidence.connections.begin(exchange);
    }

    fn rule(&mut self, id: ConnectionId, request: &Request, effect: RuleEffect) {
        self.evidence.seen.faults += 1;
        self.evidence.disturbances.rule_acted(id, effect.throttle, self.cluster.client_now().mono);
        let Some(mut exchange) = self.evidence.connections.get_mut(id).and_then(|it| it.exchange.take())
        else {
            return;
        };
        // A write with acks=0 waits for nothing.
        if matches!(exchange.ask, Ask::Produce { acks: 0, .. }) {
            self.evidence.disturbances.wait_ended(id, self.cluster.client_now().mono);
        }
        exchange.rule = Some(effect);
        self.read_doubtful_batches(&mut exchange, request);
        self.evidence.connections.begin(exchange);
    }

    fn reply(&mut self, id: ConnectionId, response: Option<&Response>) {
        if response.is_some() {
            self.evidence.disturbances.wait_ended(id, self.cluster.client_now().mono);
        }
        let Some(connection) = self.evidence.connections.get_mut(id) else { return };
        let Some(mut exchange) = connection.exchange.take() else { return };
        exchange.answer(response.zip(self.cluster.broker(exchange.broker).map(|it| it.image())));
        let client_time = self.cluster.client_now().mono;
        for (write, _) in exchange.acknowledged().filter(|(it, _)| !it.header.is_transactional()) {
            connection.acknowledge(write, client_time);
        }
        match &exchange.ask {
            Ask::Produce { acks, .. } if *acks != 0 && exchange.failure().is_some() => {
                self.writes_failed(&exchange)
            }
            Ask::Fetch { committed_only, .. } if exchange.reply == Reply::Ok => {
                self.fetched(&exchange, *committed_only)
            }
            Ask::Share { accepts, .. } => {
                let seen = &mut self.evidence.seen;
                if exchange.reply == Reply::Ok {
                    seen.records_read += exchange.delivered.records;
                    seen.redeliveries += exchange.delivered.again;
                }
                seen.failed_acknowledgements += u64::from(accepts.iter().any(|it| it.reply != Reply::Ok));
                self.evidence.grew(accepts.len() * super::RANGE_BYTES);
            }
            Ask::Commit { .. } => self.commit(&exchange),
            _ => {}
        }
        self.emit(Event::Answered(&exchange));
    }

    fn fetched(&mut self, exchange: &Exchange, committed_only: bool) {
        for (id, span) in exchange.reads.iter().filter(|(_, span)| !span.offsets.is_empty()) {
            let Evidence { partitions, reads, faults, seen, .. } = &mut *self.evidence;
            partitions.read((self.cluster, faults), *id, span);
            let again = reads.sent(&exchange.client, committed_only, (*id, span), self.cluster.now());
            seen.records_read += length(&span.offsets);
            seen.records_read_again += again;
            self.evidence.grew(super::RANGE_BYTES);
            self.emit(Event::Fetched { exchange, partition: *id, span, again });
        }
    }

    fn commit(&mut self, exchange: &Exchange) {
        let Ask::Commit { group, transactional_id, .. } = &exchange.ask else { return };
        let client = &exchange.client;
        let transaction =
            transactional_id.as_ref().and_then(|_| self.cx().coordinator(&exchange.ask).zip(client.producer));
        for part in exchange.parts.iter().filter(|part| exchange.is_carried_out(part.reply)) {
            let (partition, Some(offset)) = (part.partition, part.offset) else { continue };
            let commit =
                PendingCommit { client: client.clone(), group: self.cx().keep(group), partition, offset };
            match transaction {
                Some(key) => self.evidence.pending_commits.entry(key).or_default().push(commit),
                None => self.committed(commit),
            }
        }
    }

    fn committed(&mut self, PendingCommit { client, group, partition, offset }: PendingCommit) {
        if self.evidence.partitions.open((self.cluster, &self.evidence.faults), partition).is_some() {
            self.evidence.seen.commits += 1;
            self.emit(Event::Committed { client: &client, group: &group, partition, offset });
        }
    }

    fn marker(&mut self, partition: PartitionId, producer: ProducerId, committed: bool, at: Position) {
        let key = (partition, producer);
        let Some(records) = self.evidence.producers.marker(key, at.epoch, committed) else { return };
        self.emit(Event::Marker { partition, producer, committed, at, records: &records });
        let commits = self.evidence.pending_commits.remove(&key).filter(|_| committed);
        commits.into_iter().flatten().for_each(|commit| self.committed(commit));
    }

    fn closed(&mut self, id: ConnectionId, by_client: bool) {
        self.evidence.connections.exchange(id).into_iter().for_each(|it| it.is_abandoned |= by_client);
        self.evidence.disturbances.wait_ended(id, self.cluster.client_now().mono);
        self.reply(id, None);
        if let Some(connection) = self.evidence.connections.close(id) {
            self.emit(Event::Closed { id, connection: &connection, by_client });
        }
    }

    fn applied(&mut self, broker: NodeId, transitions: &[Transition]) {
        let (cluster, is_first) = (self.cluster, self.evidence.loaded.insert(broker));
        for Transition { partition: id, role, outcome, .. } in transitions {
            let Some(replica) = cluster.replica(broker, *id) else { continue };
            if is_first {
                self.evidence.partitions.watch_from_end(replica);
            }
            if (*role, *outcome) != (Role::Leader, Outcome::NewLeaderEpoch) {
                continue;
            }
            if replica.leader_epoch().0 > 0 {
                self.disturb();
            }
            if self.evidence.partitions.elected((cluster, &self.evidence.faults), replica) {
                self.evidence.grew(ENTRY_BYTES);
                if cluster.leader(*id).is_some_and(|newest| newest.leader_epoch() == replica.leader_epoch()) {
                    self.emit(Event::Elected(replica));
                }
            }
        }
    }
}
