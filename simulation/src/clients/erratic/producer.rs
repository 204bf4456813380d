//! The erratic client's transactional producer, in both versions of the protocol (KIP-890).

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, InitProducerIdRequest, InitProducerIdResponse, ProduceRequest,
    TransactionalId,
};
use mootlog_base::{ErrorCode, ProducerEpoch, ProducerId};
use mootlog_storage::BatchBuilder;

use super::Sending;
use super::members::Member;
use super::offsets::Group;
use crate::actor::{Context, Reply, Router};
use crate::clients::group::asking::{Coordinator, succeeded, text};

/// A producer id and an epoch.
type Identity = (i64, i16);
const NOBODY: Identity = (-1, -1);

#[derive(Clone, Copy, Debug)]
pub(super) enum Question {
    Init,
    AddPartitions,
    AddOffsets,
    /// With its partition, and the sequence that follows it.
    Produce(i32, i32),
    CommitOffsets,
    End,
}

#[derive(Debug)]
pub(super) struct Producer {
    id: TransactionalId,
    coordinator: Coordinator,
    router: Router,
    identity: Identity,
    previous: Identity,
    is_fenced: bool,
    is_old: bool,
    sequences: BTreeMap<i32, i32>,
    /// Whether it has just asked to end a transaction, which it is then likely to repeat or contradict.
    has_ended: bool,
}

impl Producer {
    pub(super) fn new(id: &Arc<str>) -> Self {
        Self {
            id: text(id).into(),
            coordinator: Coordinator::of_transactions(id),
            router: Router::default(),
            identity: NOBODY,
            previous: NOBODY,
            is_fenced: true,
            is_old: false,
            sequences: BTreeMap::new(),
            has_ended: false,
        }
    }

    pub(super) fn ask(
        &mut self,
        out: &mut Sending<'_, '_>,
        group: &Group<'_>,
        member: &Member,
    ) -> Option<Question> {
        let broker = self.coordinator.find(out.cx)?;
        self.is_old ^= out.rng().one_in(25);
        self.is_old |= !out.cx.env.ledger.image().rules().has_transactions_v2;
        let repeats = std::mem::take(&mut self.has_ended) && out.rng().one_in(2);
        let (id, epoch) = match out.rng().below(if repeats { 6 } else { 30 }) {
            0..=2 => self.previous,
            3 => (self.identity.0, self.identity.1.saturating_add(out.pick(&[-2, -1, 1]))),
            4 => out.pick(&[
                (self.previous.0, self.identity.1),
                (self.previous.0, 0),
                (self.identity.0 + 7, 0),
            ]),
            _ => self.identity,
        };
        let choice = out.rng().below(20);
        if choice < 2 || (self.is_fenced && choice < 14) {
            let (id, epoch) =
                out.pick(&[(id, epoch), (id, epoch), (id, epoch), NOBODY, NOBODY, self.previous]);
            let timeout = [0, 900_000, 900_001].get(out.rng().index(50)).copied();
            let request = InitProducerIdRequest::default()
                .with_transactional_id(Some(self.id.clone()))
                .with_transaction_timeout_ms(timeout.unwrap_or(out.pick(&[150, 400, 2000])))
                .with_producer_id(id.into())
                .with_producer_epoch(if out.rng().one_in(40) { -1 } else { epoch });
            let version = out.pick(&[3, 4, 5]);
            out.send(broker, &request, version);
            return Some(Question::Init);
        }
        Some(match choice {
            _ if repeats || choice < 7 => {
                let request = EndTxnRequest::default()
                    .with_transactional_id(self.id.clone())
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_committed(!out.rng().one_in(3));
                let version = if self.is_old { out.pick(&[1, 2, 4]) } else { 5 };
                out.send(broker, &request, version);
                self.has_ended = true;
                Question::End
            }
            7..=9 => {
                let (name, indexes) = match out.rng().below(20) {
                    0 => (text("__consumer_offsets").into(), vec![0]),
                    1 => (group.topic.wire_name(), vec![0, 99]),
                    _ => (group.topic.wire_name(), out.pick(&[vec![0], vec![0], vec![1], vec![0, 1]])),
                };
                let request = AddPartitionsToTxnRequest::default()
                    .with_v3_and_below_transactional_id(self.id.clone())
                    .with_v3_and_below_producer_id(id.into())
                    .with_v3_and_below_producer_epoch(epoch)
                    .with_v3_and_below_topics(vec![
                        AddPartitionsToTxnTopic::default().with_name(name).with_partitions(indexes),
                    ]);
                let version = out.pick(&[1, 2, 3]);
                out.send(broker, &request, version);
                Question::AddPartitions
            }
            10 | 11 => {
                let request = AddOffsetsToTxnRequest::default()
                    .with_transactional_id(self.id.clone())
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch)
                    .with_group_id(group.id.clone().into());
                let version = out.pick(&[1, 2, 3]);
                out.send(broker, &request, version);
                Question::AddOffsets
            }
            12..=15 => {
                let request = group
                    .transactional_commit(out, member)
                    .with_transactional_id(self.id.clone())
                    .with_producer_id(id.into())
                    .with_producer_epoch(epoch);
                out.send(group.broker, &request, if self.is_old { 3 } else { 5 });
                Question::CommitOffsets
            }
            _ => return self.produce(out, group, (id, epoch)),
        })
    }

    fn produce(
        &mut self,
        out: &mut Sending<'_, '_>,
        group: &Group<'_>,
        (id, epoch): Identity,
    ) -> Option<Question> {
        let partition = out.pick(&group.topic.partitions[..group.topic.partitions.len().min(2)]);
        let (name, index) = (group.topic.name_of(partition), partition.index.0);
        let route = self.router.route(out.cx, &name).filter(|_| id >= 0 && epoch >= 0)?;
        let sequence = self.sequences.get(&index).unwrap_or(&0) + out.pick(&[0, 0, 0, 0, 0, 0, 1, -1]);
        let mut batch = BatchBuilder::new()
            .producer(ProducerId(id), ProducerEpoch(epoch), sequence.max(0))
            .transactional();
        let number = out.rng().next_u64();
        let value = format!("{}.{number}", out.cx.name());
        batch.push(out.cx.now().wall, None, Some(value.as_bytes()));
        let data = PartitionProduceData::default().with_index(index).with_records(Some(batch.build()));
        let request = ProduceRequest::default()
            .with_transactional_id(Some(self.id.clone()))
            .with_acks(-1)
            .with_timeout_ms(300)
            .with_topic_data(vec![
                TopicProduceData::default()
                    .with_name(group.topic.wire_name())
                    .with_partition_data(vec![data]),
            ]);
        out.send(route.broker, &request, if self.is_old { 11 } else { 12 });
        Some(Question::Produce(index, sequence.max(0) + 1))
    }

    pub(super) fn take_lookup(&mut self, cx: &mut Context<'_>, reply: &Reply) {
        self.coordinator.take(cx, reply);
        self.router.take(reply);
    }

    pub(super) fn take(&mut self, reply: &Reply, question: Question) {
        let Err(code) = self.take_answer(reply, question) else { return };
        match (question, code) {
            (
                _,
                ErrorCode::PRODUCER_FENCED
                | ErrorCode::INVALID_PRODUCER_EPOCH
                | ErrorCode::INVALID_PRODUCER_ID_MAPPING,
            ) => {
                self.is_fenced = true;
            }
            (Question::Produce(..), ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::NETWORK_EXCEPTION) => {
                self.router = Router::default();
            }
            _ => self.coordinator.heed(code),
        }
    }

    fn take_answer(&mut self, reply: &Reply, question: Question) -> Result<(), ErrorCode> {
        let given = match question {
            Question::Init => {
                let it = reply.decode::<InitProducerIdResponse>()?;
                succeeded([it.error_code]).map(|()| (it.producer_id.0, it.producer_epoch))?
            }
            Question::End => {
                let it = reply.decode::<EndTxnResponse>()?;
                succeeded([it.error_code]).map(|()| (it.producer_id.0, it.producer_epoch))?
            }
            Question::AddPartitions => {
                let topics = reply.decode::<AddPartitionsToTxnResponse>()?.results_by_topic_v3_and_below;
                let results = topics.iter().flat_map(|topic| &topic.results_by_partition);
                succeeded(results.map(|it| it.partition_error_code)).map(|()| NOBODY)?
            }
            Question::AddOffsets => {
                succeeded([reply.decode::<AddOffsetsToTxnResponse>()?.error_code]).map(|()| NOBODY)?
            }
            Question::Produce(index, next) => {
                reply.produced()?;
                self.sequences.insert(index, next);
                NOBODY
            }
            Question::CommitOffsets => return Ok(()),
        };
        self.is_fenced = false;
        if given != NOBODY && given != self.identity {
            (self.previous, self.identity) = (self.identity, given);
            self.sequences.clear();
        }
        Ok(())
    }
}
