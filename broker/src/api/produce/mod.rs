//! Produce, with Kafka's checks in Kafka's order.

mod admission;

use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{self, ProduceResponse};
use mootlog_base::{ApiError, ErrorCode, PartitionId, ProducerId, RarePath, TopicName};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{BrokerAddress, Response, TopicKey, text, wire_uuid};
use mootlog_replica::Acks;
use mootlog_storage::{Appended, BatchHeader, CheckedBatch, Log, Origin, VerificationGuard, is_message_set};

pub(super) use admission::Admitted;
use admission::Refusal;

use super::{Clearances, Slot};
use crate::Outgoing;
use crate::api::{MAX_PARKED, Services, Waiter};
use crate::log_access::{LogAccess, Span, Write};

/// The client id with which Kafka lets its own tools write to internal topics.
const ADMIN_CLIENT: &str = "__admin_client";

/// The versions before it may also carry messages of format 0 or 1.
const FIRST_VERSION_OF_BATCHES: i16 = 3;

/// The most producer ids that one partition remembers before it refuses new ones.
const MAX_PRODUCERS: usize = 1_000_000;

/// The refusals of an append with which Kafka does not give the log's start.
const WITHOUT_LOG_START: [ErrorCode; 5] = [
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode::MESSAGE_TOO_LARGE,
    ErrorCode::RECORD_LIST_TOO_LARGE,
    ErrorCode::CORRUPT_MESSAGE,
    ErrorCode::KAFKA_STORAGE_ERROR,
];

/// What the partitions of one request share.
struct Produce<'a> {
    call: &'a Call,
    acks: i16,
    timeout: Duration,
    clearances: &'a Clearances,
    waiting: usize,
    /// How many more refusals are logged, and how many more bad records listed.
    warnings_left: usize,
    record_errors_left: usize,
    /// How many more bytes its batches may inflate to.
    inflation_budget: usize,
    /// How many more bytes may be stored.
    room: u64,
    leaders: Vec<BrokerAddress>,
}

impl Services {
    pub(super) fn produce(&mut self, call: &Call, request: Admitted, clearances: &Clearances) {
        let mut produce = Produce {
            call,
            acks: request.acks,
            timeout: request.timeout,
            clearances,
            waiting: 0,
            warnings_left: 10,
            record_errors_left: 100_000,
            inflation_budget: mootlog_storage::MAX_INFLATED_REQUEST_BYTES,
            room: request.room,
            leaders: Vec::new(),
        };
        let (mut response, mut parts) = (ProduceResponse::default(), request.parts);
        for (topic, parts) in parts.chunk_by_mut(|a, b| a.topic == b.topic).enumerate() {
            let partitions = parts.iter_mut().enumerate().map(|(partition, part)| {
                let blank =
                    || PartitionProduceResponse::default().with_index(part.index.0).with_base_offset(-1);
                let mut reply = blank();
                if let Some((id, records)) = part.batch.take() {
                    let slot = Slot { call: call.id, topic, partition };
                    reply = self.produce_to(&mut produce, id, records, slot, reply);
                }
                part.refusal.take().map_or(reply, |refusal| self.refuse(&mut produce, blank(), refusal))
            });
            let reply = TopicProduceResponse::default().with_partition_responses(partitions.collect());
            response.responses.push(match &parts[0].topic {
                TopicKey::Name(name) => reply.with_name(messages::TopicName(name.clone())),
                TopicKey::Id(id) => reply.with_topic_id(wire_uuid(*id)),
            });
        }
        if request.acks == 0 {
            // Closing is the only way to tell such a producer that its metadata may be stale.
            let mut codes =
                response.responses.iter().flat_map(|it| &it.partition_responses).map(|it| it.error_code);
            return self.outbox.push_back(match codes.find(|code| *code != 0) {
                Some(code) => {
                    Outgoing::Hangup(call.id, format!("a write with acks=0 got {}", ErrorCode(code)))
                }
                None => Outgoing::Reply(call.id, None),
            });
        }
        response.node_endpoints.extend(produce.leaders.into_iter().map(endpoint));
        self.reply_when_filled(call.id, Response::Produce(response), produce.waiting);
    }

    fn produce_to(
        &mut self,
        produce: &mut Produce<'_>,
        id: PartitionId,
        records: BytesMut,
        slot: Slot,
        reply: PartitionProduceResponse,
    ) -> PartitionProduceResponse {
        let (appended, reached_log) = match self.clear(produce, id) {
            Ok(guard) => (self.append_produced(produce, id, records, guard), true),
            Err(error) => (Err(error.into()), false),
        };
        let log_start = self.replicas.partition(id).map_or(-1, |replica| replica.log().start_offset().0);
        let refusal = match appended {
            Ok(None) => return reply.with_log_start_offset(log_start),
            Ok(Some(appended)) => {
                if produce.acks == -1 {
                    let end = appended.last_offset.next();
                    let wait = self.replicas.await_commit(id, end, produce.timeout, self.now);
                    self.waiters.insert(wait, Waiter::Produce(slot, id, produce.call.clone()));
                    produce.waiting += 1;
                }
                let reply = reply.with_base_offset(appended.base_offset.0).with_log_start_offset(log_start);
                return reply.with_log_append_time_ms(appended.log_append_time.0);
            }
            Err(refusal) => refusal,
        };
        let code = refusal.error.code;
        let mut reply = self.refuse(produce, reply, refusal);
        if code == ErrorCode::NOT_LEADER_OR_FOLLOWER {
            self.name_leader(produce.call, id, &mut reply, &mut produce.leaders);
        } else if reached_log && !WITHOUT_LOG_START.contains(&code) {
            // The log start lets a producer tell a gap in its sequence from records that retention took.
            reply.log_start_offset = log_start;
        }
        reply
    }

    /// The checks between the transaction coordinator's answer and the log. Returns the guard for the append.
    fn clear(&self, produce: &Produce<'_>, id: PartitionId) -> Result<Option<VerificationGuard>, ApiError> {
        let clearance = produce.clearances.get(&id).cloned().unwrap_or(Ok(None));
        if !(-1..=1).contains(&produce.acks) && (clearance.is_ok() || self.quirks().checks_acks_first) {
            return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
        }
        let guard = clearance?;
        let topic = self.controller.image().topic(id.topic).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if TopicName::is_internal(topic.name()) && produce.call.client_id.as_str() != ADMIN_CLIENT {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because("only a coordinator writes to this topic"));
        }
        Ok(guard)
    }

    /// An empty set of messages appends nothing.
    fn append_produced(
        &mut self,
        produce: &mut Produce<'_>,
        id: PartitionId,
        records: BytesMut,
        guard: Option<VerificationGuard>,
    ) -> Result<Option<Appended>, Refusal> {
        let acks = if produce.acks == -1 { Acks::All } else { Acks::Leader };
        let log = self.replicas.writable(id, acks)?.log();
        if acks == Acks::All && self.probes.rare(RarePath::RetriableProduceError) {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS.into());
        }
        let (now, budget) = (self.now.wall, &mut produce.inflation_budget);
        let (header, batch) = if produce.call.version < FIRST_VERSION_OF_BATCHES && is_message_set(&records) {
            let converted =
                CheckedBatch::from_message_set(&records, log.config(), now, &self.probes, budget)?;
            let Some((header, batch)) = converted else { return Ok(None) };
            (Some(header), batch)
        } else {
            let header = BatchHeader::parse(&records).ok();
            (header, CheckedBatch::from_client_within(records, log.config(), now, &self.probes, budget)?)
        };
        self.check_limits(log, batch.header().producer_id(), acks)?;
        // A batch counts against the memory limit by its stored size, since the topic may have decompressed it.
        produce.room =
            produce.room.checked_sub(batch.header().size() as u64).ok_or(ErrorCode::KAFKA_STORAGE_ERROR)?;
        let hazard = batch.hazard();
        let appended = self.replicas.append(id, batch, Origin::Client { guard }, acks, self.now)?;
        let epoch = self.replica(id)?.log().epoch_at(appended.base_offset);
        if let Some((header, epoch)) = header.zip(epoch) {
            let span = Span { epoch, offsets: appended.base_offset..appended.last_offset.next() };
            let (client, acks, deduplicated) =
                (produce.call.client_id.clone(), produce.acks, appended.duplicate);
            let write = Write { client, partition: id, span, acks, header, deduplicated, hazard };
            self.outbox.push_back(Outgoing::Accessed(LogAccess::Stored(produce.call.id.connection, write)));
        }
        Ok(Some(appended))
    }

    fn check_limits(&self, log: &Log, producer: ProducerId, acks: Acks) -> Result<(), ApiError> {
        if acks == Acks::All && self.replicas.parked_count() >= MAX_PARKED {
            return Err(
                ErrorCode::NOT_ENOUGH_REPLICAS.because(format!("{MAX_PARKED} requests are parked already"))
            );
        }
        if log.producer_count() >= MAX_PRODUCERS && producer.known().is_some_and(|id| !log.knows_producer(id))
        {
            return Err(ErrorCode::POLICY_VIOLATION
                .because(format!("a partition has at most {MAX_PRODUCERS} producers")));
        }
        Ok(())
    }

    fn refuse(
        &self,
        produce: &mut Produce<'_>,
        reply: PartitionProduceResponse,
        refusal: Refusal,
    ) -> PartitionProduceResponse {
        let (call, Refusal { error, mut records }) = (produce.call, refusal);
        records.truncate(produce.record_errors_left);
        produce.record_errors_left -= records.len();
        if error.message.is_some() && produce.warnings_left > 0 {
            produce.warnings_left -= 1;
            tracing::warn!(broker = %self.id, client = ?call.client_id.as_str(), "refused a batch: {error}");
        }
        let records = records.into_iter().map(|record| {
            let entry = BatchIndexAndErrorMessage::default().with_batch_index(record.index);
            entry.with_batch_index_error_message(Some(text(record.reason)))
        });
        let reply = reply.with_error_code(code_for_version(error.code, call.version).0);
        reply.with_error_message(error.message.map(text)).with_record_errors(records.collect())
    }

    fn name_leader(
        &self,
        call: &Call,
        id: PartitionId,
        reply: &mut PartitionProduceResponse,
        leaders: &mut Vec<BrokerAddress>,
    ) {
        if call.version >= 10
            && let Some((leader, epoch)) = self.leader_hint(id, &call.listener, leaders)
        {
            reply.current_leader =
                LeaderIdAndEpoch::default().with_leader_id(leader.0.into()).with_leader_epoch(epoch.0);
        }
    }

    /// Ends one partition's wait for its followers.
    pub(crate) fn produce_committed(
        &mut self,
        slot: Slot,
        id: PartitionId,
        call: &Call,
        result: Result<(), ErrorCode>,
    ) {
        self.fill(slot, |services, response| {
            let (Response::Produce(response), Err(code)) = (response, result) else { return };
            let reply = &mut response.responses[slot.topic].partition_responses[slot.partition];
            reply.error_code = code.0;
            if code == ErrorCode::NOT_LEADER_OR_FOLLOWER {
                let mut leaders = Vec::new();
                services.name_leader(call, id, reply, &mut leaders);
                leaders.retain(|leader| {
                    response.node_endpoints.iter().all(|known| known.node_id != leader.id.0)
                });
                response.node_endpoints.extend(leaders.into_iter().map(endpoint));
            }
        });
    }
}

/// Clients older than version 4 do not know KAFKA_STORAGE_ERROR, so they get a code that they will retry.
fn code_for_version(code: ErrorCode, version: i16) -> ErrorCode {
    if code == ErrorCode::KAFKA_STORAGE_ERROR && version < 4 {
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    } else {
        code
    }
}

fn endpoint(broker: BrokerAddress) -> NodeEndpoint {
    let endpoint = NodeEndpoint::default().with_node_id(broker.id.0.into()).with_host(text(broker.host));
    endpoint.with_port(broker.port).with_rack(broker.rack.map(text))
}
