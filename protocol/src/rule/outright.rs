//! The answer to a request that no handler may see.

use kafka_protocol::messages::describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponsePartition, OffsetFetchResponseTopic,
};
use kafka_protocol::messages::{DescribeTopicPartitionsResponse, MetadataResponse, OffsetFetchResponse};
use mootlog_base::ErrorCode;

use super::{Refusal, Refused, Scope};
use crate::wire::{FetchResponse, FetchedPartition, Request, Response};

impl Request {
    /// Kafka's response when the whole request fails with `code`, made of nothing but the request.
    pub fn error_response(mut self, version: i16, code: ErrorCode) -> Option<Response> {
        Some(match self {
            _ if !self.expects_response() => return None,
            Self::Metadata(request) => {
                let topics = request.topics.into_iter().flatten().map(|it| {
                    let topic = MetadataResponseTopic::default().with_name(Some(it.name.unwrap_or_default()));
                    topic.with_topic_id(it.topic_id).with_error_code(code.0)
                });
                let overall = if version >= 13 { code.0 } else { 0 };
                MetadataResponse::default().with_topics(topics.collect()).with_error_code(overall).into()
            }
            Self::DescribeTopicPartitions(request) => {
                let topics = request.topics.into_iter().map(|it| {
                    DescribeTopicPartitionsResponseTopic::default()
                        .with_name(Some(it.name))
                        .with_error_code(code.0)
                });
                DescribeTopicPartitionsResponse::default().with_topics(topics.collect()).into()
            }
            Self::OffsetFetch(request) if version < 2 => {
                let failed =
                    OffsetFetchResponsePartition::default().with_committed_offset(-1).with_error_code(code.0);
                let topics = request.topics.into_iter().flatten().map(|it| {
                    let partitions =
                        it.partition_indexes.iter().map(|at| failed.clone().with_partition_index(*at));
                    OffsetFetchResponseTopic::default()
                        .with_partitions(partitions.collect())
                        .with_name(it.name)
                });
                OffsetFetchResponse::default().with_topics(topics.collect()).into()
            }
            Self::Fetch(ref request) => {
                let named = self.resources(version).topics.into_iter().filter(|_| version < 13);
                let partitions = named.flat_map(|(topic, indexes)| {
                    indexes.into_iter().map(move |index| FetchedPartition::new(topic.clone(), index, code))
                });
                let (partitions, session_id) = (partitions.collect(), request.session_id);
                FetchResponse { error: code, session_id, partitions, ..FetchResponse::default() }.into()
            }
            _ => match self.refuse(&Refusal { scope: Scope::default(), code, version }) {
                Refused::Wholly(response) => response,
                Refused::Partly(_) | Refused::InFetch(_) | Refused::InShareSession(_) => return None,
            },
        })
    }
}
