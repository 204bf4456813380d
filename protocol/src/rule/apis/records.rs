//! The APIs that a partition's leader answers.

use super::*;
use crate::wire::{FetchResponse, ProduceRequest, wire_uuid};

impl Api for ProduceRequest {
    type Response = ProduceResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition, Transaction],
        retriable: errors![
            NOT_LEADER_OR_FOLLOWER,
            REQUEST_TIMED_OUT,
            NOT_ENOUGH_REPLICAS,
            NOT_ENOUGH_REPLICAS_AFTER_APPEND,
            KAFKA_STORAGE_ERROR,
            CONCURRENT_TRANSACTIONS
        ],
        refusals: errors![
            MESSAGE_TOO_LARGE,
            TOPIC_AUTHORIZATION_FAILED,
            INVALID_RECORD,
            RECORD_LIST_TOO_LARGE,
            INVALID_TIMESTAMP,
            TRANSACTIONAL_ID_AUTHORIZATION_FAILED
        ],
    };
    codes_at!(responses.partition_responses.error_code);

    fn resources(&self, _: i16) -> Resources {
        let topics = self.topics.iter();
        let topics = topics.map(|it| (it.topic.clone(), it.partitions.iter().map(|it| it.0).collect()));
        let transactional_ids = self.transactional_id.iter().cloned().collect();
        Resources { transactional_ids, ..Resources::of_partitions(topics.collect()) }
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<ProduceResponse> {
        let Refusal { scope, code, .. } = refusal.clone();
        let key_of =
            |topic: &produce_response::TopicProduceResponse| either(Some(&topic.name), topic.topic_id);
        if self.is_stored_despite(code) {
            return Split::part(move |response: &mut ProduceResponse| {
                for topic in &mut response.responses {
                    let key = key_of(topic);
                    for it in &mut topic.partition_responses {
                        if it.error_code == 0 && scope.has_partition(&key, PartitionIndex(it.index)) {
                            it.error_code = code.0;
                        }
                    }
                }
            });
        }
        let mut taken = Vec::new();
        self.topics.retain_mut(|it| {
            let indexes = it.partitions.extract_if(.., |(index, _)| scope.has_partition(&it.topic, *index));
            let indexes = Vec::from_iter(indexes.map(|(index, _)| index));
            taken.extend((!indexes.is_empty()).then(|| (it.topic.clone(), indexes)));
            !it.partitions.is_empty()
        });
        Split::leaving(&self.topics, move |response: &mut ProduceResponse| {
            let places = response.responses.iter().enumerate().map(|(place, it)| (key_of(it), place));
            let places = std::collections::BTreeMap::from_iter(places);
            for (key, indexes) in taken {
                let topic = match (places.get(&key), key) {
                    (Some(place), _) => &mut response.responses[*place],
                    (None, TopicKey::Name(name)) => push!(response.responses, name: TopicName(name)),
                    (None, TopicKey::Id(id)) => push!(response.responses, topic_id: wire_uuid(id)),
                };
                for index in indexes {
                    push!(topic.partition_responses, index: index.0, error_code: code.0, base_offset: -1);
                }
            }
        })
    }
}

impl ProduceRequest {
    /// Whether Kafka gives this request that error only when its records are in the leader's log.
    pub fn is_stored_despite(&self, code: ErrorCode) -> bool {
        matches!(code, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND | ErrorCode::DUPLICATE_SEQUENCE_NUMBER)
            || (code == ErrorCode::REQUEST_TIMED_OUT && self.acks == -1)
    }
}

impl Api for FetchRequest {
    type Response = FetchResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition],
        retriable: errors![
            NOT_LEADER_OR_FOLLOWER,
            FENCED_LEADER_EPOCH,
            UNKNOWN_LEADER_EPOCH,
            FETCH_SESSION_ID_NOT_FOUND,
            INVALID_FETCH_SESSION_EPOCH,
            KAFKA_STORAGE_ERROR
        ],
        refusals: TOPIC_DENIED,
    };

    fn codes(response: &FetchResponse) -> impl Iterator<Item = i16> {
        [response.error.0].into_iter().chain(response.partitions.iter().map(|it| it.error.0))
    }

    fn resources(&self, _: i16) -> Resources {
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|it| PartitionIndex(it.partition));
            (either(Some(&topic.topic), topic.topic_id), partitions.collect())
        });
        Resources::of_partitions(topics.collect())
    }

    fn refuse(&mut self, &Refusal { code, version, .. }: &Refusal) -> Split<FetchResponse> {
        const OF_SESSION: &[ErrorCode] =
            errors![FETCH_SESSION_ID_NOT_FOUND, INVALID_FETCH_SESSION_EPOCH, FETCH_SESSION_TOPIC_ID_ERROR];
        if version >= 7 && OF_SESSION.contains(&code) {
            return Split::whole(move |response: &mut FetchResponse| response.error = code);
        }
        Split::InFetch(std::mem::take(self))
    }
}

impl Api for ListOffsetsRequest {
    type Response = ListOffsetsResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition],
        retriable: errors![
            NOT_LEADER_OR_FOLLOWER,
            OFFSET_NOT_AVAILABLE,
            LEADER_NOT_AVAILABLE,
            FENCED_LEADER_EPOCH,
            UNKNOWN_LEADER_EPOCH,
            KAFKA_STORAGE_ERROR
        ],
        refusals: TOPIC_DENIED,
    };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(self.topics, name, partitions.partition_index))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, name, partitions.partition_index => topics, partitions.partition_index)
    }
}

impl Api for OffsetForLeaderEpochRequest {
    type Response = OffsetForLeaderEpochResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition],
        retriable: errors![
            NOT_LEADER_OR_FOLLOWER,
            FENCED_LEADER_EPOCH,
            UNKNOWN_LEADER_EPOCH,
            KAFKA_STORAGE_ERROR
        ],
        refusals: TOPIC_DENIED,
    };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(self.topics, topic, partitions.partition))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, topic, partitions.partition => topics, partitions.partition)
    }
}

impl Api for DeleteRecordsRequest {
    type Response = DeleteRecordsResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition],
        retriable: errors![NOT_LEADER_OR_FOLLOWER, KAFKA_STORAGE_ERROR],
        refusals: errors![TOPIC_AUTHORIZATION_FAILED, POLICY_VIOLATION],
    };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(self.topics, name, partitions.partition_index))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, name, partitions.partition_index =>
            topics, partitions.partition_index, low_watermark: -1)
    }
}

impl Api for DescribeProducersRequest {
    type Response = DescribeProducersResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition],
        retriable: errors![NOT_LEADER_OR_FOLLOWER],
        refusals: TOPIC_DENIED,
    };
    codes_at!(topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::of_partitions(partitions!(self.topics, name, partition_indexes))
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_partitions!(refusal, self.topics, name, partition_indexes => topics, partitions.partition_index)
    }
}
