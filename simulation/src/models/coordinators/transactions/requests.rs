//! The transaction coordinator's requests and answers, without what differs from version to version.

use mootlog_base::{ErrorCode, NodeId, TopicName, TopicPartition};
use mootlog_broker::Message;
use mootlog_coordinator::transaction::{Protocol, RequestId, TxnMessage};
use mootlog_protocol::CallId;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{Request, Response, millis};
use mootlog_world::Tapped;

use super::state::{Producer, Question};
use crate::models::Turn;
use crate::models::coordinators::held::Refusable;
use crate::models::coordinators::{Shard, place_of};

/// A request about one transactional id.
#[derive(Debug)]
pub(super) struct Asked {
    pub(super) id: String,
    pub(super) by: Asker,
    /// The error of a request that is refused before the id is looked at.
    pub(super) question: Result<Question, ErrorCode>,
    /// Whether it only asks if the partitions have been added.
    pub(super) only_verifies: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Asker {
    /// With whether its version knows PRODUCER_FENCED (KIP-588).
    Client(CallId, bool),
    Leader(NodeId, RequestId),
}

/// The first error, or the producer where the answer names one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Answer(pub(super) Result<Option<Producer>, ErrorCode>);

impl Refusable for Answer {
    fn is_refusal(&self, code: ErrorCode) -> bool {
        self.0 == Err(code)
    }
}

impl Asked {
    pub(super) fn of(shard: &Shard<'_>, tapped: &Tapped) -> Option<Self> {
        let image = shard.broker.image();
        let add = |producer, partitions: Vec<TopicPartition>| {
            let exists = |it: &TopicPartition| {
                image.topic_named(&it.topic).and_then(|topic| topic.partition(it.index)).is_some()
            };
            let are_known = partitions.iter().all(exists);
            are_known
                .then_some(Question::Add(producer, partitions))
                .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        let (call, request) = match tapped {
            Tapped::Request(call, request) => (call, request),
            Tapped::Received(from, Message::Transaction(TxnMessage::Enlist { request, enlistment: it })) => {
                let (producer, partitions) = ((it.producer.id.0, it.producer.epoch.0), it.partitions.clone());
                let only_verifies = it.protocol == Protocol::V1;
                let question = if only_verifies {
                    Ok(Question::Add(producer, partitions))
                } else {
                    add(producer, partitions)
                };
                return Some(Self {
                    id: it.id.to_string(),
                    by: Asker::Leader(*from, *request),
                    question,
                    only_verifies,
                });
            }
            _ => return None,
        };
        let (id, question, knows_fencing_from) = match request {
            Request::InitProducerId(it) => {
                let claim = Some((it.producer_id.0, it.producer_epoch)).filter(|claim| *claim != (-1, -1));
                let timeout = millis(it.transaction_timeout_ms);
                let question = if claim.is_some_and(|claim| claim.0 == -1 || claim.1 == -1) {
                    Err(ErrorCode::INVALID_REQUEST)
                } else if timeout.is_zero() || timeout > shard.settings().get(keys::TRANSACTION_MAX_TIMEOUT) {
                    Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT)
                } else {
                    Ok(Question::Init { claim, timeout })
                };
                (it.transactional_id.as_ref()?, question, 4)
            }
            Request::AddPartitionsToTxn(it) if call.version < 4 => {
                let partitions = it.v3_and_below_topics.iter().flat_map(|topic| {
                    topic.partitions.iter().map(|index| TopicPartition::new(topic.name.as_str(), *index))
                });
                let producer = (it.v3_and_below_producer_id.0, it.v3_and_below_producer_epoch);
                let question = match partitions.clone().any(|it| TopicName::is_internal(&it.topic)) {
                    true => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
                    false => add(producer, partitions.collect()),
                };
                (&it.v3_and_below_transactional_id, question, 2)
            }
            Request::AddOffsetsToTxn(it) => {
                let count = image.topic_named(TopicName::CONSUMER_OFFSETS).map_or_else(
                    || shard.settings().get(keys::OFFSETS_TOPIC_PARTITIONS) as usize,
                    |topic| topic.partition_count(),
                );
                let partition =
                    TopicPartition::new(TopicName::CONSUMER_OFFSETS, place_of(&it.group_id, count));
                (
                    &it.transactional_id,
                    Ok(Question::Add((it.producer_id.0, it.producer_epoch), vec![partition])),
                    2,
                )
            }
            Request::EndTxn(it) => {
                let (producer, commits) = ((it.producer_id.0, it.producer_epoch), it.committed);
                (
                    &it.transactional_id,
                    Ok(Question::End { producer, commits, is_second_protocol: call.version >= 5 }),
                    2,
                )
            }
            _ => return None,
        };
        let by = Asker::Client(call.id, call.version >= knows_fencing_from);
        Some(Self { id: id.to_string(), by, question, only_verifies: false })
    }

    /// An answer as this request is given it.
    pub(super) fn worded(&self, answer: Result<Producer, ErrorCode>) -> Answer {
        Answer(match (answer, self.by) {
            (Err(ErrorCode::PRODUCER_FENCED), Asker::Client(_, false)) => {
                Err(ErrorCode::INVALID_PRODUCER_EPOCH)
            }
            _ => answer.map(|producer| (!matches!(self.question, Ok(Question::Add(..)))).then_some(producer)),
        })
    }
}

impl Asker {
    /// What it has been answered in this turn.
    pub(super) fn answer(self, turn: &Turn<'_>) -> Option<Answer> {
        let (codes, producer) = match self {
            Self::Leader(node, asked) => turn.sent().find_map(|sent| match sent {
                (to, Message::Transaction(TxnMessage::Enlisted { request, results }))
                    if (to, *request) == (node, asked) =>
                {
                    Some((results.iter().map(|code| code.0).collect(), None))
                }
                _ => None,
            })?,
            Self::Client(call, _) => match turn.reply_to(call)?? {
                Response::InitProducerId(it) => {
                    (vec![it.error_code], Some((it.producer_id.0, it.producer_epoch)))
                }
                Response::EndTxn(it) => (vec![it.error_code], Some((it.producer_id.0, it.producer_epoch))),
                Response::AddOffsetsToTxn(it) => (vec![it.error_code], None),
                Response::AddPartitionsToTxn(it) => {
                    let results =
                        it.results_by_topic_v3_and_below.iter().flat_map(|it| &it.results_by_partition);
                    (results.map(|it| it.partition_error_code).collect(), None)
                }
                _ => return None,
            },
        };
        let is_cause = |code: &ErrorCode| code.is_error() && *code != ErrorCode::OPERATION_NOT_ATTEMPTED;
        Some(Answer(codes.into_iter().map(ErrorCode).find(is_cause).map_or(Ok(producer), Err)))
    }
}
