//! The APIs of transactions.

use super::*;

const OF_TRANSACTION: Profile = Profile {
    names: &[Transaction],
    retriable: errors![
        NOT_COORDINATOR,
        COORDINATOR_LOAD_IN_PROGRESS,
        COORDINATOR_NOT_AVAILABLE,
        CONCURRENT_TRANSACTIONS
    ],
    refusals: errors![TRANSACTIONAL_ID_AUTHORIZATION_FAILED],
};

impl Api for InitProducerIdRequest {
    type Response = InitProducerIdResponse;
    const PROFILE: Profile = Profile {
        refusals: errors![
            TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            CLUSTER_AUTHORIZATION_FAILED,
            INVALID_TRANSACTION_TIMEOUT
        ],
        ..OF_TRANSACTION
    };
    codes_at!(error_code);
    refuse_whole!(producer_epoch: -1);

    fn resources(&self, _: i16) -> Resources {
        Resources::default().in_transactions(&self.transactional_id)
    }
}

impl Api for AddPartitionsToTxnRequest {
    type Response = AddPartitionsToTxnResponse;
    const PROFILE: Profile = Profile {
        names: &[Topic, Partition, Transaction],
        refusals: errors![TRANSACTIONAL_ID_AUTHORIZATION_FAILED, TOPIC_AUTHORIZATION_FAILED],
        ..OF_TRANSACTION
    };
    codes_at!(
        error_code,
        results_by_topic_v3_and_below.results_by_partition.partition_error_code,
        results_by_transaction.topic_results.results_by_partition.partition_error_code
    );

    fn resources(&self, version: i16) -> Resources {
        if version < 4 {
            return Resources::of_partitions(partitions!(self.v3_and_below_topics, name, partitions))
                .in_transactions([&self.v3_and_below_transactional_id]);
        }
        let topics = self.transactions.iter().flat_map(|it| partitions!(it.topics, name, partitions));
        Resources::of_partitions(topics.collect())
            .in_transactions(self.transactions.iter().map(|it| &it.transactional_id))
    }

    /// As in Kafka, one refused partition keeps the others from being added.
    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        use add_partitions_to_txn_request::AddPartitionsToTxnTopic as Asked;
        use add_partitions_to_txn_response::AddPartitionsToTxnTopicResult as Answered;
        let (request, Refusal { scope, code, .. }) = (std::mem::take(self), refusal.clone());
        let answer = move |topic: Asked| {
            let (key, mut result) = (named(&topic.name), Answered::default().with_name(topic.name));
            for index in topic.partitions {
                let is_refused = scope.has_partition(&key, PartitionIndex(index));
                let code = if is_refused { code } else { ErrorCode::OPERATION_NOT_ATTEMPTED };
                push!(result.results_by_partition, partition_index: index, partition_error_code: code.0);
            }
            result
        };
        Split::whole(move |response: &mut Self::Response| {
            response
                .results_by_topic_v3_and_below
                .extend(request.v3_and_below_topics.into_iter().map(&answer));
            for it in request.transactions {
                let topics = it.topics.into_iter().map(&answer).collect();
                push!(response.results_by_transaction, transactional_id: it.transactional_id, topic_results: topics);
            }
        })
    }
}

impl Api for AddOffsetsToTxnRequest {
    type Response = AddOffsetsToTxnResponse;
    const PROFILE: Profile = Profile {
        names: &[Group, Transaction],
        refusals: errors![TRANSACTIONAL_ID_AUTHORIZATION_FAILED, GROUP_AUTHORIZATION_FAILED],
        ..OF_TRANSACTION
    };
    codes_at!(error_code);
    refuse_whole!();

    fn resources(&self, _: i16) -> Resources {
        Resources::of_groups([&self.group_id]).in_transactions([&self.transactional_id])
    }
}

impl Api for EndTxnRequest {
    type Response = EndTxnResponse;
    const PROFILE: Profile = OF_TRANSACTION;
    codes_at!(error_code);
    refuse_whole!();

    fn resources(&self, _: i16) -> Resources {
        Resources::default().in_transactions([&self.transactional_id])
    }
}

impl Api for DescribeTransactionsRequest {
    type Response = DescribeTransactionsResponse;
    const PROFILE: Profile =
        Profile { retriable: errors![NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS], ..OF_TRANSACTION };
    codes_at!(transaction_states.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default().in_transactions(&self.transactional_ids)
    }

    fn refuse(&mut self, refusal: &Refusal) -> Split<Self::Response> {
        split_entries!(refusal, self.transactional_ids, |id| refusal.scope.has_transactional_id(id) =>
            transaction_states, transactional_id: id)
    }
}

/// It is authorised for the cluster as a whole, whichever partitions it writes to.
impl Api for WriteTxnMarkersRequest {
    type Response = WriteTxnMarkersResponse;
    const PROFILE: Profile = Profile {
        names: &[],
        retriable: errors![NOT_LEADER_OR_FOLLOWER, NOT_ENOUGH_REPLICAS],
        refusals: CLUSTER_DENIED,
    };
    codes_at!(markers.topics.partitions.error_code);

    fn resources(&self, _: i16) -> Resources {
        Resources::default()
    }

    fn refuse(&mut self, &Refusal { code, .. }: &Refusal) -> Split<Self::Response> {
        let markers = std::mem::take(&mut self.markers);
        Split::whole(move |response: &mut Self::Response| {
            for marker in markers {
                let of_marker = push!(response.markers, producer_id: marker.producer_id);
                for topic in marker.topics {
                    let of_topic = push!(of_marker.topics, name: topic.name);
                    for index in topic.partition_indexes {
                        push!(of_topic.partitions, partition_index: index, error_code: code.0);
                    }
                }
            }
        })
    }
}
