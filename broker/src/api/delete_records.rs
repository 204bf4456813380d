//! DeleteRecords, which answers once every live replica has moved its log start.

use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use mootlog_base::{ErrorCode, Offset, PartitionId, TopicName, last_mentions};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{Response, millis};

use super::Slot;
use crate::api::{Services, Waiter};

impl Services {
    pub(super) fn delete_records(&mut self, call: &Call, request: DeleteRecordsRequest) {
        let (mut response, mut waiting) = (DeleteRecordsResponse::default(), 0);
        let mentions =
            request.topics.iter().flat_map(|topic| topic.partitions.iter().map(|it| (&topic.name, it)));
        let named = last_mentions(mentions.collect(), |(topic, it)| (*topic, it.partition_index));
        for (topic_slot, named) in named.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let mut results = Vec::new();
            for (partition, (topic, wanted)) in named.iter().enumerate() {
                let mut result =
                    DeleteRecordsPartitionResult::default().with_partition_index(wanted.partition_index);
                match self.delete_below(topic, wanted.partition_index, Offset(wanted.offset)) {
                    Ok((id, offset)) => {
                        let wait =
                            self.replicas.await_deletion(id, offset, millis(request.timeout_ms), self.now);
                        self.waiters.insert(
                            wait,
                            Waiter::Deletion(Slot { call: call.id, topic: topic_slot, partition }, id),
                        );
                        waiting += 1;
                    }
                    Err(code) => result.error_code = code.0,
                }
                results.push(result.with_low_watermark(-1));
            }
            response.topics.push(
                DeleteRecordsTopicResult::default().with_name(named[0].0.clone()).with_partitions(results),
            );
        }
        self.reply_when_filled(call.id, response.into(), waiting);
    }

    fn delete_below(
        &mut self,
        topic: &str,
        index: i32,
        offset: Offset,
    ) -> Result<(PartitionId, Offset), ErrorCode> {
        if TopicName::is_internal(topic) && self.controller.image().topic_named(topic).is_some() {
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
        }
        let id = self.replica_named(topic, index)?.id();
        // -1 stands for the high watermark.
        Ok((id, self.replicas.delete_records(id, Some(offset).filter(|offset| *offset != Offset::NONE))?))
    }

    pub(crate) fn deletion_ended(&mut self, slot: Slot, id: PartitionId, result: Result<(), ErrorCode>) {
        self.fill(slot, |services, response| {
            let Response::DeleteRecords(response) = response else { return };
            let reply = &mut response.topics[slot.topic].partitions[slot.partition];
            match result {
                Ok(()) => reply.low_watermark = services.replicas.low_watermark(id).unwrap_or(Offset::NONE).0,
                Err(code) => reply.error_code = code.0,
            }
        });
    }
}
