//! From inputs to events, for writes: which batches were stored, which failed, and which are retries.

use std::collections::BTreeMap;

use bytes::Bytes;
use mootlog_base::{NodeId, PartitionId};
use mootlog_broker::Write;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::wire::Request;
use mootlog_storage::{Batch, Log, peek_message_set};

use super::Evidence;
use super::event::Event;
use super::exchange::{Client, Exchange, Failure, Part, Reply};
use super::fold::Fold;
use super::offsets::length;
use super::records::{Fingerprint, fingerprints, fingerprints_of, fingerprints_where};
use super::retries::{Attempt, Retry};

/// How many bytes of one request's keys and values are read before a broker has checked them.
pub(super) const MAX_UNCHECKED_BYTES: usize = 16 << 20;
/// How many records are looked back on: acknowledged ones at a reset, and stored ones for a batch that comes late.
const LOOK_BACK: i64 = 20_000;

impl Fold<'_> {
    /// Reads the records of the batches that may well not be stored, which only the request has.
    pub(super) fn read_doubtful_batches(&self, exchange: &mut Exchange, request: &Request) {
        let (Request::Produce(request), Some(broker)) = (request, self.cluster.broker(exchange.broker))
        else {
            return;
        };
        let has_rule = exchange.rule.is_some();
        let is_doubtful = |Part { partition, batch, .. }: &Part| {
            let replica = broker.replicas().partition(*partition);
            has_rule
                || replica
                    .is_none_or(|it| it.leadership().is_none_or(|leads| leads.isr().len() < it.min_isr()))
                || batch
                    .as_ref()
                    .is_some_and(|header| self.evidence.producers.is_out_of_turn(*partition, header))
        };
        if !exchange.parts.iter().any(is_doubtful) {
            return;
        }
        let known = request.topics.iter().filter(|it| it.topic.find(broker.image()).is_ok());
        let mut budget = MAX_UNCHECKED_BYTES;
        for (part, (_, bytes)) in exchange.parts.iter_mut().zip(known.flat_map(|topic| &topic.partitions)) {
            if budget > 0
                && part.records.is_empty()
                && is_doubtful(part)
                && let Some(bytes) = bytes
                && let Some(batch) = peek_message_set(bytes, &mut budget)
                    .or_else(|| Batch::parse(Bytes::copy_from_slice(bytes)).ok())
            {
                let (records, bytes) = fingerprints(&batch);
                // A batch that cannot be decoded may have been inflated all the same.
                let cost = if records.is_empty() { budget } else { bytes + size_of_val(&records[..]) };
                (part.records, budget) = (records, budget.saturating_sub(cost));
            }
        }
    }

    pub(super) fn stored(&mut self, broker: NodeId, connection: ConnectionId, write: Write) {
        let (cluster, evidence) = (self.cluster, &mut *self.evidence);
        let Some(log) = cluster.replica(broker, write.partition).map(|it| it.log()) else { return };
        let client =
            Client { name: write.client.clone(), connection, producer: write.header.producer_id().known() };
        let mut retries = Vec::new();
        if write.deduplicated {
            evidence.retries.deduplicated(&write);
        } else {
            evidence.partitions.written((cluster, &evidence.faults), write.partition, &write.span);
            evidence.seen.records_written += length(&write.span.offsets);
            let is_reused = evidence.producers.stored(&write, evidence.connections.requests());
            retries = self.find_retries(&client, &write, log, is_reused);
            if retries.is_empty() && write.acks != 0 {
                retries.extend(self.look_back(&client, &write, log, is_reused));
            }
        }
        self.emit(Event::Stored { client: &client, write: &write, log, retries: &retries });
        if let Some(exchange) = self.evidence.connections.exchange(connection) {
            exchange.writes.push(write);
        } else if let Some(failure) = self.evidence.held_back.get(&connection).filter(|_| retries.is_empty())
        {
            self.await_retry(
                write.partition,
                Attempt::new(failure.clone(), write.header, fingerprints_of(log, &write.span)),
            );
        }
    }

    /// Compares a batch with the earlier attempts of its producer.
    fn find_retries(&mut self, client: &Client, write: &Write, log: &Log, is_reused: bool) -> Vec<Retry> {
        let Evidence { retries, connections, producers, .. } = &mut *self.evidence;
        if !retries.awaits(write.partition) {
            return Vec::new();
        }
        let is_own = |Attempt { failure, header, .. }: &Attempt| {
            let is_another = match (failure.client.producer, client.producer) {
                // New sequence numbers in the same epoch are new records, unless the application had cause to resend.
                (Some(old), Some(new)) if old == new => {
                    matches!(failure.reply, Reply::Reset { .. })
                        && header.producer_epoch() == write.header.producer_epoch()
                        && !is_reused
                }
                (Some(_), Some(new)) => producers.was_writing(write.partition, new, failure.request),
                (None, None) => connections.is_anothers(client.connection, failure),
                (Some(_), None) | (None, Some(_)) => true,
            };
            failure.client.name == client.name && !is_another
        };
        retries.find(write, log, self.cluster.client_now().mono, is_own)
    }

    /// Looks in the log for the originals of a batch that no failed attempt explains.
    ///
    /// If its client had hung up before it was stored, the retry may have overtaken it. If its producer has used its
    /// sequence numbers before, the leader may have forgotten that.
    fn look_back(&mut self, client: &Client, write: &Write, log: &Log, is_reused: bool) -> Option<Retry> {
        let exchange = self.evidence.connections.in_flight(client.connection);
        let failure: Failure = match exchange {
            Some(exchange) if is_reused => self.cx().failure(exchange, write.partition, Reply::Ok),
            Some(exchange) if exchange.is_abandoned => {
                self.cx().failure(exchange, write.partition, Reply::None)
            }
            Some(_) => return None,
            None => self.evidence.held_back.get(&client.connection)?.clone(),
        };
        let numbering =
            |it: &mootlog_storage::BatchHeader| (it.producer_id(), it.producer_epoch(), it.base_sequence());
        let is_alike = |batch: &Batch| match client.producer {
            Some(_) => numbering(batch) == numbering(&write.header),
            None => batch.producer_id().known().is_none(),
        };
        let start = write.span.offsets.start;
        let mut earlier = fingerprints_where(log, start - LOOK_BACK..start, is_alike);
        if client.producer.is_none() {
            keep_unique(&mut [&mut earlier]);
        }
        let retry = Attempt::new(failure, write.header, earlier)?.repeated_by(write, log)?;
        self.evidence.retries.note_copies(write.partition, &retry);
        Some(retry)
    }

    pub(super) fn writes_failed(&mut self, exchange: &Exchange) {
        let writes: BTreeMap<_, _> = exchange.writes.iter().map(|write| (write.partition, write)).collect();
        for part in exchange.parts.iter().filter(|part| part.reply != Reply::Ok) {
            let (partition, Some(header)) = (part.partition, &part.batch) else { continue };
            if self.evidence.partitions.open((self.cluster, &self.evidence.faults), partition).is_none() {
                continue;
            }
            let failure = self.cx().failure(exchange, partition, part.reply);
            let (write, replica) = (writes.get(&partition), self.cluster.replica(exchange.broker, partition));
            // A deposed leader may have dropped the batch by now, and then the new leader may be the one to have it.
            let logs = replica.into_iter().chain(self.cluster.leader(partition)).map(|it| it.log());
            let stored = write.map(|write| {
                let mut found = logs.map(|log| fingerprints_of(log, &write.span));
                found.find(|records| !records.is_empty()).unwrap_or_default()
            });
            let (is_stored, records) = (stored.is_some(), stored.as_deref().unwrap_or(&part.records));
            self.evidence.grew(4 * size_of_val(records));
            self.emit(Event::WriteFailed {
                exchange,
                partition,
                failure: &failure,
                header,
                records,
                is_stored,
            });
            match stored {
                Some(records) => self.await_retry(partition, Attempt::new(failure, *header, records)),
                None if exchange.rule.is_some() && exchange.is_carried_out(part.reply) => {
                    self.evidence.held_back.insert(exchange.client.connection, failure);
                }
                None => {}
            }
        }
    }

    /// A reset can destroy replies that are on their way, and then the client sends acknowledged records again.
    pub(super) fn doubt_acknowledgements(&mut self, id: ConnectionId, pipelines: bool) {
        let Some(connection) = self.evidence.connections.get_mut(id) else { return };
        connection.reset_by =
            connection.exchange.as_ref().and_then(|it| Some(it.rule.as_ref()?.fault.clone()));
        connection.drop_read(self.cluster.client_now().mono);
        let (broker, mut budget, mut batches) = (connection.broker, LOOK_BACK, Vec::new());
        for mut it in std::mem::take(&mut connection.acknowledged).into_iter().rev() {
            let Some(replica) = self.cluster.replica(broker, it.partition) else { continue };
            it.span.offsets.start = it.span.offsets.start.max(it.span.offsets.end - budget);
            budget -= it.span.offsets.end - it.span.offsets.start;
            batches.push((fingerprints_of(replica.log(), &it.span), it));
        }
        keep_unique(&mut batches.iter_mut().map(|(records, _)| records).collect::<Vec<_>>());
        for (records, it) in batches.into_iter().rev() {
            let Some(connection) = self.evidence.connections.get(id) else { return };
            let client = Client {
                name: connection.name.clone(),
                connection: id,
                producer: it.header.producer_id().known(),
            };
            let failure = self.cx().reset(&client, connection, pipelines);
            self.await_retry(it.partition, Attempt::new(failure, it.header, records));
        }
    }

    fn await_retry(&mut self, id: PartitionId, attempt: Option<Attempt>) {
        if let Some(attempt) = attempt {
            self.evidence.grew(attempt.bytes());
            self.evidence.retries.add(id, attempt);
        }
    }
}

/// Drops the records that occur twice. A client that makes equal records in one millisecond may simply make more.
fn keep_unique(lists: &mut [&mut Vec<Fingerprint>]) {
    let mut counts = BTreeMap::<_, u32>::new();
    lists
        .iter()
        .flat_map(|list| list.iter())
        .for_each(|record| *counts.entry(record.exact).or_default() += 1);
    lists.iter_mut().for_each(|list| list.retain(|record| counts[&record.exact] == 1));
}
