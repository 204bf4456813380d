//! The requests that change a transaction, from clients and from partition leaders, and their answers.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse,
};
use mootlog_base::{ErrorCode, Mark, NodeId, RarePath, TopicName, TopicPartition};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::{Call, CallId};

use super::markers::look_up;
use super::state::{LAST_EPOCH, Outcome, Producer, Protocol, Status, Transaction};
use super::steps::{fresh_id, tell};
use super::{Enlistment, Entry, Key, PendingReply, Phase, RequestId, TransactionCoordinator, TxnMessage};
use crate::event::TransactionChange;
use crate::host::Host;

/// The most transactional ids that one broker coordinates.
const MAX_IDS: usize = 1_000_000;

/// Who waits for an answer, and in what form.
#[derive(Debug)]
pub(super) enum Requester {
    Init {
        call: CallId,
        version: i16,
    },
    AddOffsets {
        call: CallId,
        version: i16,
    },
    End {
        call: CallId,
        version: i16,
    },
    /// One of the transactions in an AddPartitionsToTxn.
    AddPartitions {
        call: CallId,
        slot: usize,
    },
    Leader {
        node: NodeId,
        request: RequestId,
        partitions: usize,
    },
}

/// The reply to an AddPartitionsToTxn, which from version 4 may wait for several transactions.
#[derive(Debug)]
pub(super) struct AddPartitionsReply {
    version: i16,
    results: Vec<AddPartitionsToTxnResult>,
    outstanding: usize,
}

/// What a request that is not refused leads to.
enum Decision {
    /// It is a repeat, or asks for what already holds.
    Done(Producer),
    Write(Key, Transaction, Result<Producer, ErrorCode>),
}

impl Decision {
    fn new(key: Key, current: &Transaction, next: Option<Transaction>) -> Self {
        match next {
            Some(next) => {
                let producer = next.successor();
                Self::Write(key, next, Ok(producer))
            }
            None => Self::Done(current.producer),
        }
    }
}

impl TransactionCoordinator {
    /// InitProducerId with a transactional id.
    pub fn init_producer_id(&mut self, host: &mut dyn Host, call: &Call, request: &InitProducerIdRequest) {
        let decision = self.decide_init(host, request);
        self.carry_out(host, Requester::Init { call: call.id, version: call.version }, decision);
    }

    fn decide_init(
        &self,
        host: &mut dyn Host,
        request: &InitProducerIdRequest,
    ) -> Result<Decision, ErrorCode> {
        let id = request.transactional_id.as_ref().map_or("", |id| id.as_str());
        let claim = Producer::new(request.producer_id, request.producer_epoch);
        if id.is_empty() || (claim.id == Producer::NONE.id) != (claim.epoch == Producer::NONE.epoch) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let timeout = Duration::from_millis(u64::try_from(request.transaction_timeout_ms).unwrap_or(0));
        if timeout.is_zero() || timeout > self.settings.max_timeout {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        let key = self.locate(host, id, Phase::Ready)?;
        let now = host.now().wall;
        let next = match self.entries.get(&key) {
            Some(entry) => {
                entry.check_no_pending_step()?;
                let claim = (claim != Producer::NONE).then_some(claim);
                entry
                    .transaction()?
                    .init(claim, timeout, self.settings.rules(host), now, &mut || fresh_id(host))?
            }
            None if self.entries.len() >= MAX_IDS => {
                tracing::warn!("refusing the transactional id {id:?}: this broker already has {MAX_IDS}");
                return Err(ErrorCode::POLICY_VIOLATION);
            }
            None => {
                let mut first = Transaction::new(fresh_id(host)?, timeout, now);
                let can_store_ids = host.image().rules().has_flexible_transaction_log;
                if can_store_ids && (0..4).any(|_| host.probes().rare(RarePath::LateEpochs)) {
                    first.producer.epoch.0 = LAST_EPOCH.0 - host.rng().below(4) as i16;
                }
                first
            }
        };
        let answer = if next.status == Status::Empty {
            Ok(next.producer)
        } else {
            host.probes().mark(Mark::TransactionFenced);
            tell(host, &key, TransactionChange::Fenced);
            Err(ErrorCode::CONCURRENT_TRANSACTIONS)
        };
        Ok(Decision::Write(key, next, answer))
    }

    pub fn end_txn(&mut self, host: &mut dyn Host, call: &Call, request: &EndTxnRequest) {
        let decision = self.decide_end(host, call.version, request);
        self.carry_out(host, Requester::End { call: call.id, version: call.version }, decision);
    }

    fn decide_end(
        &self,
        host: &mut dyn Host,
        version: i16,
        request: &EndTxnRequest,
    ) -> Result<Decision, ErrorCode> {
        let (key, entry) = self.known(host, &request.transactional_id)?;
        let producer = Producer::new(request.producer_id, request.producer_epoch);
        let (outcome, now) = (Outcome::new(request.committed), host.now().wall);
        let current = entry.transaction()?;
        let next = if version >= 5 {
            entry.check_no_pending_step()?;
            current.end_v2(producer, outcome, now, &mut || fresh_id(host))?
        } else {
            // A producer with the wrong id or epoch is told so, even while a step is under way.
            if producer == current.producer {
                entry.check_no_pending_step()?;
            }
            current.end_v1(producer, outcome, now)?
        };
        Ok(Decision::new(key, current, next))
    }

    pub fn add_offsets_to_txn(&mut self, host: &mut dyn Host, call: &Call, request: &AddOffsetsToTxnRequest) {
        let producer = Producer::new(request.producer_id, request.producer_epoch);
        // A client may look for the group's coordinator, which creates the topic, only after this request.
        let topic = host.image().topic_named(TopicName::CONSUMER_OFFSETS);
        let count = topic.map_or(self.settings.offsets_partitions, |topic| topic.partition_count());
        let decision = crate::host::partition_among(count, &request.group_id)
            .ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)
            .and_then(|index| {
                let partitions = [TopicPartition::new(TopicName::CONSUMER_OFFSETS, index)];
                self.decide_add(host, &request.transactional_id, producer, &partitions, Protocol::V1)
            });
        self.carry_out(host, Requester::AddOffsets { call: call.id, version: call.version }, decision);
    }

    pub fn add_partitions_to_txn(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: AddPartitionsToTxnRequest,
    ) {
        let mut transactions = if call.version >= 4 {
            request.transactions
        } else {
            vec![
                AddPartitionsToTxnTransaction::default()
                    .with_transactional_id(request.v3_and_below_transactional_id)
                    .with_producer_id(request.v3_and_below_producer_id)
                    .with_producer_epoch(request.v3_and_below_producer_epoch)
                    .with_topics(request.v3_and_below_topics),
            ]
        };
        for transaction in &mut transactions {
            let refused =
                partitions_in(transaction).iter().any(|it| refusal(host.image(), call, it).is_some());
            if refused || transaction.verify_only {
                drop_repeats(transaction);
            }
        }
        let results = transactions.iter().map(blank_result).collect();
        let partial = AddPartitionsReply { version: call.version, results, outstanding: transactions.len() };
        if transactions.is_empty() {
            return host.reply(call.id, partial.into_response().into());
        }
        self.partial_replies.insert(call.id, partial);
        for (slot, transaction) in transactions.iter().enumerate() {
            self.add_partitions(host, call, slot, transaction);
        }
    }

    fn add_partitions(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        slot: usize,
        request: &AddPartitionsToTxnTransaction,
    ) {
        let partitions = partitions_in(request);
        let protocol = if call.version >= 4 { Protocol::V2 } else { Protocol::V1 };
        let refusal = |partition| refusal(host.image(), call, partition);
        let producer = Producer::new(request.producer_id, request.producer_epoch);
        let results = if partitions.iter().any(|partition| refusal(partition).is_some()) {
            partitions
                .iter()
                .map(|each| refusal(each).unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED))
                .collect()
        } else if request.verify_only {
            self.verify(host, &request.transactional_id, producer, &partitions)
        } else {
            let decision = self.decide_add(host, &request.transactional_id, producer, &partitions, protocol);
            return self.carry_out(host, Requester::AddPartitions { call: call.id, slot }, decision);
        };
        self.fill_in_results(host, call.id, slot, results);
    }

    /// Takes a leader's [`TxnMessage::Enlist`].
    pub fn enlist(&mut self, host: &mut dyn Host, node: NodeId, request: RequestId, enlistment: &Enlistment) {
        let Enlistment { id, producer, partitions, protocol } = enlistment;
        if *protocol == Protocol::V1 {
            let results = self.verify(host, id, *producer, partitions);
            return self.outbox.push_back((node, TxnMessage::Enlisted { request, results }));
        }
        // A partition that this broker has yet to hear of would pass for a deleted one, and get no marker.
        let decision = if partitions.iter().all(|partition| look_up(host.image(), partition).is_some()) {
            self.decide_add(host, id, *producer, partitions, Protocol::V2)
        } else {
            Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        self.carry_out(host, Requester::Leader { node, request, partitions: partitions.len() }, decision);
    }

    fn decide_add(
        &self,
        host: &dyn Host,
        id: &str,
        producer: Producer,
        partitions: &[TopicPartition],
        protocol: Protocol,
    ) -> Result<Decision, ErrorCode> {
        let (key, entry) = self.known(host, id)?;
        entry.check_no_pending_step()?;
        let current = entry.transaction()?;
        Ok(Decision::new(key, current, current.add(producer, partitions, protocol, host.now().wall)?))
    }

    /// For each partition, whether it is in the producer's open transaction.
    ///
    /// An EndTxn that has yet to commit is no reason to refuse. Either its marker lands after the write, or it lands
    /// first, and the leader then refuses the write.
    fn verify(
        &self,
        host: &dyn Host,
        id: &str,
        producer: Producer,
        partitions: &[TopicPartition],
    ) -> Vec<ErrorCode> {
        let current = self.known(host, id).and_then(|(_, entry)| entry.transaction());
        let current = current.and_then(|current| current.admit(producer).map(|()| current));
        let result = |partition| match current {
            Ok(current) if current.partitions.contains(partition) => ErrorCode::NONE,
            Ok(_) if self.settings.release.behaviour().has_abortable_error => {
                ErrorCode::TRANSACTION_ABORTABLE
            }
            Ok(_) => ErrorCode::INVALID_TXN_STATE,
            Err(error) => error,
        };
        partitions.iter().map(result).collect()
    }

    fn known(&self, host: &dyn Host, id: &str) -> Result<(Key, &Entry), ErrorCode> {
        let key = self.locate(host, id, Phase::Ready)?;
        let entry = self.entries.get(&key).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?;
        Ok((key, entry))
    }

    fn carry_out(
        &mut self,
        host: &mut dyn Host,
        requester: Requester,
        decision: Result<Decision, ErrorCode>,
    ) {
        match decision {
            Ok(Decision::Write(key, next, answer)) => {
                self.step(host, &key, Some(next), Some(PendingReply { requester, answer }))
            }
            Ok(Decision::Done(producer)) => self.answer(host, requester, Ok(producer)),
            Err(error) => self.answer(host, requester, Err(error)),
        }
    }

    pub(super) fn answer(
        &mut self,
        host: &mut dyn Host,
        requester: Requester,
        answer: Result<Producer, ErrorCode>,
    ) {
        let error = answer.err().unwrap_or(ErrorCode::NONE);
        let producer = answer.unwrap_or(Producer::NONE);
        match requester {
            Requester::Init { call, version } => {
                let response = InitProducerIdResponse::default()
                    .with_error_code(for_client(error, version < 4).0)
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0);
                host.reply(call, response.into());
            }
            Requester::AddOffsets { call, version } => {
                let error = for_client(error, version < 2);
                host.reply(call, AddOffsetsToTxnResponse::default().with_error_code(error.0).into());
            }
            Requester::End { call, version } => {
                let response = EndTxnResponse::default()
                    .with_error_code(for_client(error, version < 2).0)
                    .with_producer_id(producer.id.0.into())
                    .with_producer_epoch(producer.epoch.0);
                host.reply(call, response.into());
            }
            Requester::AddPartitions { call, slot } => {
                self.fill_in_results(host, call, slot, std::iter::repeat(error))
            }
            Requester::Leader { node, request, partitions } => {
                self.outbox
                    .push_back((node, TxnMessage::Enlisted { request, results: vec![error; partitions] }));
            }
        }
    }

    /// Fills in one transaction's results, and replies if it was the last.
    fn fill_in_results(
        &mut self,
        host: &mut dyn Host,
        call: CallId,
        slot: usize,
        errors: impl IntoIterator<Item = ErrorCode>,
    ) {
        let mut partial = self.partial_replies.remove(&call).expect("a call is answered once");
        let topics = partial.results[slot].topic_results.iter_mut();
        for (result, error) in topics.flat_map(|topic| &mut topic.results_by_partition).zip(errors) {
            result.partition_error_code = for_client(error, partial.version < 2).0;
        }
        partial.outstanding -= 1;
        if partial.outstanding == 0 {
            host.reply(call, partial.into_response().into());
        } else {
            self.partial_replies.insert(call, partial);
        }
    }
}

impl AddPartitionsReply {
    fn into_response(self) -> AddPartitionsToTxnResponse {
        let response = AddPartitionsToTxnResponse::default();
        if self.version >= 4 {
            return response.with_results_by_transaction(self.results);
        }
        let topics = self.results.into_iter().flat_map(|result| result.topic_results);
        response.with_results_by_topic_v3_and_below(topics.collect())
    }
}

fn partitions_in(transaction: &AddPartitionsToTxnTransaction) -> Vec<TopicPartition> {
    let partitions = transaction.topics.iter().flat_map(|topic| {
        let name = TopicName::from(topic.name.as_str());
        topic.partitions.iter().map(move |&index| TopicPartition::new(name.clone(), index))
    });
    partitions.collect()
}

/// Why a partition cannot be added. Versions from 4 are for brokers, which may add one of `__consumer_offsets`.
fn refusal(image: &MetadataImage, call: &Call, partition: &TopicPartition) -> Option<ErrorCode> {
    if call.version < 4 && TopicName::is_internal(&partition.topic) {
        Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)
    } else {
        look_up(image, partition).is_none().then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

/// Where Kafka judges each partition by itself, it answers once for one that is named twice.
fn drop_repeats(transaction: &mut AddPartitionsToTxnTransaction) {
    let mut seen = BTreeSet::new();
    transaction.topics.retain_mut(|topic| {
        topic.partitions.retain(|index| seen.insert((topic.name.clone(), *index)));
        !topic.partitions.is_empty()
    });
}

fn blank_result(transaction: &AddPartitionsToTxnTransaction) -> AddPartitionsToTxnResult {
    let partition = |&index| AddPartitionsToTxnPartitionResult::default().with_partition_index(index);
    let topics = transaction.topics.iter().map(|topic| {
        AddPartitionsToTxnTopicResult::default()
            .with_name(topic.name.clone())
            .with_results_by_partition(topic.partitions.iter().map(partition).collect())
    });
    AddPartitionsToTxnResult::default()
        .with_transactional_id(transaction.transactional_id.clone())
        .with_topic_results(topics.collect())
}

/// Clients from before KIP-588 know a fenced producer's error by another code.
fn for_client(error: ErrorCode, old_client: bool) -> ErrorCode {
    if old_client && error == ErrorCode::PRODUCER_FENCED { ErrorCode::INVALID_PRODUCER_EPOCH } else { error }
}
