//! DescribeProducers.

use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use mootlog_base::{ErrorCode, Offset, TopicName};

use crate::api::Services;

/// The most producers in one response. Naming a busy partition a million times must not multiply its producers.
const MAX_DESCRIBED_PRODUCERS: usize = 1_000_000;

impl Services {
    pub(super) fn describe_producers(&self, request: DescribeProducersRequest) -> DescribeProducersResponse {
        let mut described = 0;
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|&index| {
                let reply = PartitionResponse::default().with_partition_index(index).with_error_message(None);
                let legal = TopicName::check(&topic.name).map_err(|_| ErrorCode::INVALID_TOPIC_EXCEPTION);
                match legal.and_then(|()| self.replica_named(&topic.name, index)) {
                    Ok(_) if described >= MAX_DESCRIBED_PRODUCERS => {
                        reply.with_error_code(ErrorCode::POLICY_VIOLATION.0)
                    }
                    Ok(replica) => {
                        described += replica.log().producer_count();
                        reply.with_active_producers(replica.log().producers().iter().map(describe).collect())
                    }
                    Err(code) => reply.with_error_code(code.0),
                }
            });
            TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
        });
        DescribeProducersResponse::default().with_topics(topics.collect())
    }
}

fn describe(producer: &mootlog_storage::ProducerState) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.epoch.0.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.last_timestamp.0)
        .with_coordinator_epoch(producer.coordinator_epoch.0)
        .with_current_txn_start_offset(producer.transaction_start.unwrap_or(Offset::NONE).0)
}
