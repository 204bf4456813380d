//! The idempotent batches that were in flight behind one that a rule refused.
//!
//! A partition that knows the producer refuses them itself, as out of order. One that does not takes any sequence
//! number, so it would store them and refuse the first batch's retry for good. In Kafka the cause of an error lasts
//! for longer than the moment between two such requests, so here they get the same error.

use mootlog_base::{ErrorCode, NodeId, PartitionId, PartitionIndex};
use mootlog_protocol::Call;
use mootlog_protocol::rule::{Refusal, Scope};
use mootlog_protocol::wire::{ProduceRequest, Request};
use mootlog_storage::{BatchHeader, peek_produced};

use super::World;

/// An idempotent producer has at most five requests in flight.
const MAX_BEHIND: u8 = 4;

/// The errors that are about one batch, and say nothing of the next.
const OF_ONE_BATCH: [ErrorCode; 5] = [
    ErrorCode::MESSAGE_TOO_LARGE,
    ErrorCode::RECORD_LIST_TOO_LARGE,
    ErrorCode::INVALID_RECORD,
    ErrorCode::INVALID_TIMESTAMP,
    ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
];

/// A refused batch that has not been sent again.
#[derive(Debug)]
pub(super) struct Gap {
    batch: BatchHeader,
    code: ErrorCode,
    behind: u8,
}

impl World {
    /// Takes note of the batches of a request that a rule is about to refuse.
    pub(super) fn open_gaps(&mut self, node: NodeId, call: &Call, request: &Request, refusal: &Refusal) {
        let (Request::Produce(request), code) = (request, refusal.code) else { return };
        if request.is_stored_despite(code) || OF_ONE_BATCH.contains(&code) {
            return;
        }
        for (partition, batch) in self.batches_of_unknown_producers(node, request, &refusal.scope) {
            if let Some(connection) = self.connections.get_mut(&call.id.connection) {
                connection.gaps.insert(partition, Gap { batch, code, behind: 0 });
            }
        }
    }

    /// Refuses the batches that would overtake a refused one, and returns what is left of the request.
    pub(super) fn keep_order(
        &mut self,
        node: NodeId,
        call: Call,
        request: Request,
    ) -> Option<(Call, Request)> {
        let id = call.id.connection;
        let Request::Produce(produce) = &request else { return Some((call, request)) };
        if self.connections.get(&id).is_none_or(|connection| connection.gaps.is_empty()) {
            return Some((call, request));
        }
        let batches = self.batches_of_unknown_producers(node, produce, &Scope::default());
        let mut rest = (call, request);
        for (partition, batch) in batches {
            let gaps = &mut self.connections.get_mut(&id)?.gaps;
            let producer = |it: &BatchHeader| (it.producer_id(), it.producer_epoch());
            let Some(gap) = gaps.remove(&partition).filter(|gap| {
                producer(&gap.batch) == producer(&batch)
                    && gap.batch.base_sequence() < batch.base_sequence()
                    && gap.behind < MAX_BEHIND
            }) else {
                continue;
            };
            let code = gap.code;
            gaps.insert(partition, Gap { behind: gap.behind + 1, ..gap });
            let topic = self.broker(node)?.image().topic(partition.topic)?.name().clone();
            let (topic, topic_id, partition) = (Some(topic), Some(partition.topic), Some(partition.index));
            let scope = Scope { topic, topic_id, partition, ..Scope::default() };
            let refusal = Refusal { scope, code, version: rest.0.version };
            rest = self.refuse(node, rest.0, rest.1, refusal)?;
        }
        Some(rest)
    }

    fn batches_of_unknown_producers(
        &self,
        node: NodeId,
        request: &ProduceRequest,
        scope: &Scope,
    ) -> Vec<(PartitionId, BatchHeader)> {
        let batches = request.topics.iter().flat_map(|topic| {
            let selected = |index: PartitionIndex| scope.has_partition(&topic.topic, index);
            topic.partitions.iter().filter(move |(index, _)| selected(*index)).filter_map(
                |(index, records)| {
                    let broker = self.broker(node)?;
                    let partition = PartitionId::new(topic.topic.find(broker.image()).ok()?.id(), *index);
                    let (batch, log) = (
                        peek_produced(records.as_ref()?).ok()??,
                        broker.replicas().partition(partition)?.log(),
                    );
                    (!log.knows_producer(batch.producer_id().known()?)).then_some((partition, batch))
                },
            )
        });
        batches.collect()
    }
}
