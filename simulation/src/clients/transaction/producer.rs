//! A transactional producer, in either version of the protocol (KIP-890).

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse, ProduceRequest,
    TransactionalId, TxnOffsetCommitResponse,
};
use mootlog_base::{ErrorCode, Offset, PartitionId, ProducerEpoch, ProducerId};
use mootlog_storage::BatchBuilder;

use crate::actor::millis;
use crate::actor::{Context, Reply, Router};
use crate::clients::BACKOFF;
use crate::clients::group::asking::{Asking, Coordinator, Lane, TIMEOUT, is_gone, succeeded, text};
use crate::clients::group::{Session, Topic};
use crate::ledger::{Exchange, Fact, Fate, GroupFact, Tag, TransactionFact, Write, WriteId};
use crate::plan::Acks;

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub(super) id: Arc<str>,
    pub(super) output: Topic,
    /// Whether it adds partitions itself, and keeps its epoch from one transaction to the next.
    pub(super) is_old: bool,
    pub(super) timeout: Duration,
}

/// One transaction, as the requests that it still needs.
#[derive(Debug)]
pub(super) struct Work {
    pub(super) tag: Tag,
    pub(super) copies: BTreeMap<PartitionId, Vec<Bytes>>,
    pub(super) offsets: Vec<(PartitionId, Offset)>,
    /// The number of the assignment under which the input was read.
    pub(super) assignment_number: u64,
    /// How long it waits before it ends.
    pub(super) linger: Duration,
    pub(super) commit: bool,
}

#[derive(Debug)]
enum Step {
    Init,
    AddPartitions,
    Produce(PartitionId, WriteId, Bytes),
    AddOffsets,
    CommitOffsets,
    End,
}

#[derive(Debug)]
pub(super) struct Producer {
    pub(super) options: Options,
    coordinator: Coordinator,
    router: Router,
    asking: Asking<()>,
    identity: (ProducerId, ProducerEpoch),
    sequences: BTreeMap<PartitionId, i32>,
    steps: VecDeque<Step>,
    work: Option<Work>,
    /// Whether a request of this epoch may still be on its way, and whether the present step may have been done.
    has_strays: bool,
    in_doubt: bool,
    /// How often it has had to start over since it last ended a transaction.
    setbacks: u32,
    /// Whether a transaction has failed since this was last taken.
    pub(super) has_failed: bool,
}

const NOBODY: (ProducerId, ProducerEpoch) = (ProducerId(-1), ProducerEpoch(-1));

impl Producer {
    pub(super) fn new(options: Options) -> Self {
        Self {
            coordinator: Coordinator::of_transactions(&options.id),
            options,
            router: Router::default(),
            asking: Asking::default(),
            identity: NOBODY,
            sequences: BTreeMap::new(),
            steps: [Step::Init].into(),
            work: None,
            has_strays: false,
            in_doubt: false,
            setbacks: 0,
            has_failed: false,
        }
    }

    /// Its producer id, if it is ready for a transaction.
    pub(super) fn ready(&self) -> Option<ProducerId> {
        self.steps.is_empty().then_some(self.identity.0)
    }

    pub(super) fn begin(&mut self, cx: &mut Context<'_>, mut work: Work) {
        let ((id, epoch), is_old, key) = (self.identity, self.options.is_old, work.tag.to_string());
        self.steps.extend((is_old && !work.copies.is_empty()).then_some(Step::AddPartitions));
        for (partition, values) in &mut work.copies {
            let sequence = self.sequences.entry(*partition).or_default();
            let mut batch = BatchBuilder::new().producer(id, epoch, *sequence).transactional();
            values.iter().for_each(|value| batch.push(cx.now().wall, Some(key.as_bytes()), Some(value)));
            *sequence += values.len() as i32;
            let write = cx.begin_write(Write::new(std::mem::take(values), Acks::All, Some(id)));
            self.steps.push_back(Step::Produce(*partition, write, batch.build()));
        }
        self.steps
            .extend(is_old.then_some(Step::AddOffsets).into_iter().chain([Step::CommitOffsets, Step::End]));
        self.work = Some(work);
    }

    pub(super) fn pump(&mut self, cx: &mut Context<'_>, session: &mut Session) {
        match self.steps.front().filter(|_| self.asking.is_free(cx)) {
            None => {}
            Some(Step::Produce(partition, write, batch)) => {
                self.produce(cx, *partition, *write, batch.clone())
            }
            Some(Step::CommitOffsets) => self.commit_offsets(cx, session),
            Some(_) => self.ask_coordinator(cx, &session.subscription.group),
        }
    }

    fn produce(&mut self, cx: &mut Context<'_>, partition: PartitionId, write: WriteId, batch: Bytes) {
        let Some(route) = self.router.route(cx, &self.options.output.name_of(partition)) else {
            return self.asking.back_off(cx);
        };
        let data = PartitionProduceData::default().with_index(partition.index.0).with_records(Some(batch));
        let topic = TopicProduceData::default()
            .with_name(self.options.output.wire_name())
            .with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.id()))
            .with_acks(Acks::All as i16)
            .with_timeout_ms(millis(TIMEOUT / 2))
            .with_topic_data(vec![topic]);
        cx.record(Fact::Sent(write));
        let request =
            cx.request_up_to(route.address(), &request, if self.options.is_old { 11 } else { 12 }, TIMEOUT);
        self.asking.expect(cx, route.broker, request, ());
    }

    fn commit_offsets(&mut self, cx: &mut Context<'_>, session: &mut Session) {
        if self.work().assignment_number != session.assignment_number() {
            self.abort();
            return self.pump(cx, session);
        }
        let Some(broker) = session.coordinator(cx) else { return };
        let request = session
            .transactional_commit(cx, self.work().tag, &self.work().offsets)
            .with_transactional_id(self.id())
            .with_producer_id(self.identity.0.0.into())
            .with_producer_epoch(self.identity.1.0);
        self.asking.ask(cx, (broker, Lane::Offsets), (&request, if self.options.is_old { 3 } else { 5 }), ());
    }

    fn ask_coordinator(&mut self, cx: &mut Context<'_>, group: &str) {
        let Some(broker) = self.coordinator.find(cx) else { return };
        let (to, id, producer, epoch) =
            ((broker, Lane::Transaction), self.id(), self.identity.0.0, self.identity.1.0);
        match self.steps[0] {
            Step::Init => {
                let request = InitProducerIdRequest::default()
                    .with_transactional_id(Some(id))
                    .with_transaction_timeout_ms(millis(self.options.timeout))
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch);
                self.asking.ask(cx, to, (&request, 4), ());
            }
            Step::AddPartitions => {
                let topic = AddPartitionsToTxnTopic::default()
                    .with_name(self.options.output.wire_name())
                    .with_partitions(self.work().copies.keys().map(|id| id.index.0).collect());
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(id)
                    .with_v3_and_below_producer_id(producer.into())
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(vec![topic]);
                self.asking.ask(cx, to, (&request, 3), ());
            }
            Step::AddOffsets => {
                let request = AddOffsetsToTxnRequest::default()
                    .with_transactional_id(id)
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(text(group).into());
                self.asking.ask(cx, to, (&request, 3), ());
            }
            _ => {
                let Work { tag, commit, .. } = *self.work();
                if commit {
                    cx.record(Fact::Transaction(TransactionFact::Committing(tag)));
                }
                let request = EndTxnRequest::default()
                    .with_transactional_id(id)
                    .with_producer_id(producer.into())
                    .with_producer_epoch(epoch)
                    .with_committed(commit);
                self.asking.ask(cx, to, (&request, if self.options.is_old { 3 } else { 5 }), ());
            }
        }
    }

    pub(super) fn take(&mut self, cx: &mut Context<'_>, session: &mut Session, reply: &Reply) {
        self.coordinator.take(cx, reply);
        self.router.take(reply);
        let Some(((), exchange)) = self.asking.take(cx, reply) else { return };
        match self.take_answer(cx, session, reply, exchange) {
            Ok(()) => {
                self.steps.pop_front();
                self.in_doubt = false;
            }
            Err(code) => self.recover(cx, session, code),
        }
    }

    fn take_answer(
        &mut self,
        cx: &mut Context<'_>,
        session: &Session,
        reply: &Reply,
        exchange: Exchange,
    ) -> Result<(), ErrorCode> {
        match self.steps[0] {
            Step::Init => {
                let response = reply.decode::<InitProducerIdResponse>()?;
                succeeded([response.error_code])?;
                self.adopt_epoch(response.producer_id.0, response.producer_epoch);
            }
            Step::AddPartitions => {
                let topics = reply.decode::<AddPartitionsToTxnResponse>()?.results_by_topic_v3_and_below;
                succeeded(
                    topics.iter().flat_map(|it| &it.results_by_partition).map(|it| it.partition_error_code),
                )?;
            }
            Step::Produce(partition, write, _) => {
                cx.record(Fact::Ended(write, Fate::Acked(partition, reply.produced()?)))
            }
            Step::AddOffsets => succeeded([reply.decode::<AddOffsetsToTxnResponse>()?.error_code])?,
            Step::CommitOffsets => {
                let topics = reply.decode::<TxnOffsetCommitResponse>()?.topics;
                succeeded(topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code))?;
                session.record(cx, GroupFact::Accepted(exchange, Vec::new()));
                let linger = self.work().linger;
                self.asking.pause(cx, linger);
            }
            Step::End => {
                let response = reply.decode::<EndTxnResponse>()?;
                succeeded([response.error_code])?;
                self.ended(cx, session, &response);
            }
        }
        Ok(())
    }

    fn ended(&mut self, cx: &mut Context<'_>, session: &Session, response: &EndTxnResponse) {
        let Work { tag, commit, .. } = *self.work();
        if commit {
            cx.record(Fact::Transaction(TransactionFact::Committed(tag)));
            session.record(cx, GroupFact::Committed(tag));
        }
        self.has_failed |= !commit;
        self.setbacks = 0;
        if !self.options.is_old {
            self.adopt_epoch(response.producer_id.0, response.producer_epoch);
        } else if self.has_strays {
            // The old protocol would take a late request for part of the next transaction (KAFKA-17754).
            self.steps.push_back(Step::Init);
        }
    }

    fn recover(&mut self, cx: &mut Context<'_>, session: &mut Session, code: ErrorCode) {
        match self.steps[0] {
            Step::Produce(partition, ..) => self.router.forget(&self.options.output.name_of(partition)),
            Step::CommitOffsets => session.heed(code),
            _ => self.coordinator.heed(code),
        }
        match code {
            ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID
                if matches!(self.steps[0], Step::CommitOffsets) =>
            {
                self.abort()
            }
            ErrorCode::CONCURRENT_TRANSACTIONS => {}
            _ if is_retriable(code) => (self.in_doubt, self.has_strays) = (true, true),
            _ => return self.start_over(cx),
        }
        self.asking.back_off(cx);
    }

    fn abort(&mut self) {
        let work = self.work.as_mut().expect("a transaction is open");
        work.commit = false;
        // With nothing written there may be no transaction to end.
        let next = if work.copies.is_empty() { Step::Init } else { Step::End };
        (self.steps, self.has_failed) = ([next].into(), true);
    }

    /// Asks for a new epoch, which aborts whatever is open.
    fn start_over(&mut self, cx: &mut Context<'_>) {
        match self.steps[0] {
            Step::Init => self.identity = NOBODY,
            Step::End if !self.in_doubt => {
                cx.record(Fact::Transaction(TransactionFact::Refused(self.work().tag)))
            }
            _ => {}
        }
        (self.steps, self.has_failed) = ([Step::Init].into(), true);
        // Two producers with one id would otherwise fence each other in step for ever.
        self.setbacks += 1;
        let pause = cx.rng().duration(BACKOFF..=BACKOFF * (1 << self.setbacks.min(7)));
        self.asking.pause(cx, pause);
    }

    fn adopt_epoch(&mut self, id: i64, epoch: i16) {
        (self.identity, self.has_strays) = ((ProducerId(id), ProducerEpoch(epoch)), false);
        self.sequences.clear();
    }

    fn work(&self) -> &Work {
        self.work.as_ref().expect("a transaction is open")
    }

    fn id(&self) -> TransactionalId {
        text(&self.options.id).into()
    }
}

fn is_retriable(code: ErrorCode) -> bool {
    is_gone(code)
        || matches!(
            code,
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
                | ErrorCode::REQUEST_TIMED_OUT
                | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::OPERATION_NOT_ATTEMPTED
                | ErrorCode::LEADER_NOT_AVAILABLE
                | ErrorCode::NOT_LEADER_OR_FOLLOWER
                | ErrorCode::NOT_ENOUGH_REPLICAS
                | ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
                | ErrorCode::KAFKA_STORAGE_ERROR
        )
}
