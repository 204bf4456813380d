//! A request from its arrival to its reply. What it did counts as told to the client only once that is sent.

use std::collections::BTreeMap;

use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, NodeId, PartitionId};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::wire::{Request, Response, topic_id};
use smallvec::SmallVec;

use super::ledger::{Deed, Ledger};
use super::retries::{Failure, Reply};
use super::transactions::Owner;
use super::{Fault, FindingKind, Scene, Sighting, Span, Stamp, Witness, Write, commits};
use crate::RuleHit;

#[derive(Debug)]
pub(super) struct Exchange {
    client: StrBytes,
    broker: NodeId,
    began: MonoTime,
    /// The rule that acted on it.
    rule: Option<Fault>,
    /// The batches without idempotence that wait for a reply.
    sent: SmallVec<[(PartitionId, Stamp); 1]>,
    stored: SmallVec<[Write; 1]>,
    fetched: SmallVec<[(PartitionId, Deed, Span); 1]>,
    commit: Option<(StrBytes, Vec<PartitionId>)>,
    owner: Option<Owner>,
}

impl Witness {
    pub(in crate::world) fn asked(
        &mut self,
        scene: Scene<'_>,
        broker: NodeId,
        call: &Call,
        request: &Request,
    ) {
        let Some(image) = scene.broker(broker).map(|it| it.image()) else { return };
        let (mut sent, commit) = (SmallVec::new(), commits::named(request, image));
        let mut owner = None;
        self.clients.extend((self.clients.len() < 100).then(|| call.client_id.clone()));
        self.concluded.seen.clients = self.clients.len() as u64;
        self.concluded.seen.connections += u64::from(self.last_connection < Some(call.id.connection));
        self.last_connection = self.last_connection.max(Some(call.id.connection));
        self.evidence_bytes += self.endings.observe(request);
        match request {
            Request::Produce(produce) if produce.acks != 0 => {
                owner = produce.transactional_id.as_ref().map(|id| self.endings.owner(id));
                for topic in &produce.topics {
                    let Ok(found) = topic.topic.find(image) else { continue };
                    sent.extend(topic.partitions.iter().filter_map(|(index, records)| {
                        let stamp = Stamp::of(records).filter(|stamp| stamp.producer.is_none())?;
                        Some((PartitionId::new(found.id(), *index), stamp))
                    }));
                }
            }
            Request::Fetch(_) => {}
            _ if commit.is_some() => {}
            _ => return,
        }
        let (client, began, (stored, fetched)) = (call.client_id.clone(), scene.now, Default::default());
        let exchange = Exchange { client, broker, began, rule: None, sent, stored, fetched, commit, owner };
        self.exchanges.insert(call.id.connection, exchange);
    }

    pub(super) fn rule_hit(&mut self, scene: Scene<'_>, hit: &RuleHit) {
        if let Some(exchange) = self.exchanges.get_mut(&hit.connection) {
            let command = format!("rule {} api={}", hit.action, hit.api);
            exchange.rule = Some(Fault::new(scene.now, command));
        }
    }

    pub(super) fn rule_on(&self, connection: ConnectionId) -> Option<Fault> {
        self.exchanges.get(&connection)?.rule.clone()
    }

    pub(in crate::world) fn saw(&mut self, scene: Scene<'_>, broker: NodeId, sighting: Sighting) {
        match sighting {
            Sighting::Stored(connection, write) => self.stored(scene, broker, connection, write),
            Sighting::Fetched { connection, partition, committed_only, spans } => {
                let reads = spans.into_iter().map(|span| (partition, Deed::Read { committed_only }, span));
                if let Some(exchange) = self.exchanges.get_mut(&connection) {
                    exchange.fetched.extend(reads);
                }
            }
            Sighting::Marker { partition, epoch, producer, committed } => {
                self.transaction_ended(scene, partition, epoch, producer, committed)
            }
        }
    }

    fn stored(&mut self, scene: Scene<'_>, broker: NodeId, connection: ConnectionId, write: Write) {
        let (now, exchange) = (scene.now, self.exchanges.get(&connection));
        let (is_awaited, owner) = (exchange.is_some(), exchange.and_then(|it| it.owner.clone()));
        let Some(ledger) = self.ledger_for(scene, write.partition, &write.span) else { return };
        let (mut bytes, mut written) = (0, 0);
        if !write.deduplicated {
            ledger.written(write.span.epoch, now);
            written = write.stamp.records.unsigned_abs().into();
            bytes += ledger.written_in_transaction(&write, owner, now);
        }
        if let Some(hazard) = write.hazard {
            let deed =
                Deed::Wrong(FindingKind::Unreadable, format!("Kafka stores such a batch, but {hazard}"));
            bytes += ledger.note(deed, &write.client, write.span.clone(), now).1;
        }
        if write.stamp.producer.is_none()
            && write.acks != 0
            && !(is_awaited && ledger.retries.is_empty())
            && let Some(replica) = scene.replica(broker, write.partition)
        {
            bytes += ledger.look_for_retry(&write, is_awaited.then_some(connection), replica.log(), now);
        }
        self.evidence_bytes += bytes;
        self.concluded.seen.records_written += written;
        if let Some(exchange) = self.exchanges.get_mut(&connection) {
            exchange.stored.push(write);
        }
    }

    /// A request is over: `response` is being sent or, with none, the client will get nothing.
    pub(in crate::world) fn ended(
        &mut self,
        scene: Scene<'_>,
        id: ConnectionId,
        response: Option<&Response>,
    ) {
        let Some(mut exchange) = self.exchanges.remove(&id) else { return };
        let image = scene.broker(exchange.broker).map(|it| it.image());
        if let Some((group, partitions)) = exchange.commit.take() {
            let refused =
                response.zip(image).map(|(it, image)| commits::refused(it, image)).unwrap_or_default();
            for partition in partitions.into_iter().filter(|it| !refused.contains(it)) {
                self.concluded.seen.commits += 1;
                self.committed(scene, partition, &group, &exchange.client);
            }
        }
        match response.zip(image) {
            Some((Response::Produce(response), image)) => {
                let errors = errors(response, image);
                self.settle_writes(scene, id, &exchange, |id| errors.get(&id).copied().map(Reply::Error));
            }
            Some(_) => {
                for (partition, deed, span) in exchange.fetched {
                    self.concluded.seen.records_read +=
                        (span.offsets.end - span.offsets.start).unsigned_abs();
                    self.note(scene, partition, deed, &exchange.client, span);
                }
            }
            None => self.settle_writes(scene, id, &exchange, |_| Some(Reply::None)),
        }
    }

    /// `failed` says what a partition's write got instead of an acknowledgement.
    fn settle_writes(
        &mut self,
        scene: Scene<'_>,
        connection: ConnectionId,
        exchange: &Exchange,
        failed: impl Fn(PartitionId) -> Option<Reply>,
    ) {
        let mut unacknowledged = BTreeMap::new();
        for write in &exchange.stored {
            if failed(write.partition).is_some() {
                unacknowledged.insert(write.partition, &write.span);
            } else {
                let deed = Deed::Acknowledged { by_all: write.acks == -1 };
                self.note(scene, write.partition, deed, &write.client, write.span.clone());
                if write.stamp.producer.is_none() {
                    self.acknowledgements.sent(connection, write, scene.now);
                }
            }
        }
        for &(id, stamp) in &exchange.sent {
            let Some(reply) = failed(id).filter(|_| self.ledger(scene, id).is_some()) else { continue };
            let ledger = self.ledgers.get_mut(&id).expect("it was just opened");
            let faults = exchange
                .rule
                .clone()
                .map_or_else(|| ledger.causes(&self.faults, exchange.began), |it| vec![it]);
            let failure = Failure { client: exchange.client.clone(), reply, faults, at: scene.now };
            self.evidence_bytes += match unacknowledged.remove(&id) {
                Some(span) => ledger.retries.doubt(failure, span.clone()),
                None => ledger.retries.refuse(failure, connection, stamp),
            };
        }
    }

    fn note(&mut self, scene: Scene<'_>, id: PartitionId, deed: Deed, client: &StrBytes, span: Span) {
        let noted = self.ledger_for(scene, id, &span).map(|it| it.note(deed, client, span, scene.now).1);
        self.evidence_bytes += noted.unwrap_or(0);
    }

    /// A partition's ledger, with a reign for `span`.
    fn ledger_for(&mut self, scene: Scene<'_>, id: PartitionId, span: &Span) -> Option<&mut Ledger> {
        self.ledger(scene, id)?;
        let ledger = self.ledgers.get_mut(&id)?;
        self.evidence_bytes += ledger.recognise(span.epoch, &self.faults, scene.now);
        Some(ledger)
    }
}

fn errors(response: &ProduceResponse, image: &MetadataImage) -> BTreeMap<PartitionId, ErrorCode> {
    let mut errors = BTreeMap::new();
    for topic in &response.responses {
        for partition in topic.partition_responses.iter().filter(|it| it.error_code != 0) {
            let id = image.topic_named(&topic.name).map_or(topic_id(topic.topic_id), |it| it.id());
            errors.insert(PartitionId::new(id, partition.index), ErrorCode(partition.error_code));
        }
    }
    errors
}
