//! ElectLeaders, AlterPartitionReassignments and ListPartitionReassignments.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    self, AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse, ElectLeadersRequest,
    ElectLeadersResponse, ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use mootlog_base::{ApiError, ErrorCode, TopicName, TopicPartition};
use mootlog_metadata::quorum::{ControllerRequest, ElectionType, Outcomes};
use mootlog_protocol::wire::topic_name;

use super::forward::{Step, or_each_failed, payload, status, with_status};
use super::{Context, broker_ids, node_ids};

pub(crate) fn elect(request: ElectLeadersRequest, context: &Context<'_>) -> Step {
    let partitions: Option<Vec<_>> = request
        .topic_partitions
        .map(|topics| topics.iter().flat_map(|it| partitions_of(&it.topic, &it.partitions)).collect());
    let asked = partitions.clone().unwrap_or_default();
    let election = match request.election_type {
        0 => ElectionType::Preferred,
        1 => ElectionType::Unclean,
        other => {
            let error = ErrorCode::INVALID_REQUEST.because(format!("there is no election type {other}"));
            return Step::reply(elected(Err(error), asked, context));
        }
    };
    let ask = ControllerRequest::ElectLeaders { election, partitions };
    Step::ask(ask, Some(request.timeout_ms), |answer, context| {
        elected(payload!(answer, ElectLeaders), asked, context)
    })
}

fn elected(
    outcomes: Result<Outcomes<TopicPartition>, ApiError>,
    asked: Vec<TopicPartition>,
    context: &Context<'_>,
) -> ElectLeadersResponse {
    let code = if context.version >= 1 { status(&outcomes).0 } else { 0 };
    let results = by_topic(or_each_failed(outcomes, asked), |index, outcome| {
        with_status!(PartitionResult, &outcome).with_partition_id(index)
    })
    .map(|(topic, partitions)| {
        ReplicaElectionResult::default().with_topic(topic).with_partition_result(partitions)
    });
    ElectLeadersResponse::default().with_error_code(code).with_replica_election_results(results.collect())
}

pub(crate) fn reassign(request: AlterPartitionReassignmentsRequest) -> Step {
    if request.topics.is_empty() {
        // Kafka answers this with a blank response, which does not repeat the request's flag.
        return Step::reply(AlterPartitionReassignmentsResponse::default());
    }
    let targets = Vec::from_iter(request.topics.iter().flat_map(|topic| {
        let name = TopicName::from(topic.name.as_str());
        topic.partitions.iter().map(move |it| {
            (TopicPartition::new(name.clone(), it.partition_index), it.replicas.as_deref().map(node_ids))
        })
    }));
    let asked = targets.iter().map(|(partition, _)| partition.clone()).collect();
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let ask = ControllerRequest::AlterPartitionReassignments { targets, allow_replication_factor_change };
    Step::ask(ask, Some(request.timeout_ms), move |answer, _| {
        let outcomes = payload!(answer, AlterPartitionReassignments);
        let response = with_status!(AlterPartitionReassignmentsResponse, &outcomes);
        let topics = by_topic(or_each_failed(outcomes, asked), |index, outcome| {
            with_status!(ReassignablePartitionResponse, &outcome).with_partition_index(index)
        })
        .map(|(name, partitions)| {
            ReassignableTopicResponse::default().with_name(name).with_partitions(partitions)
        });
        response
            .with_allow_replication_factor_change(allow_replication_factor_change)
            .with_responses(topics.collect())
    })
}

pub(crate) fn list_reassignments(request: ListPartitionReassignmentsRequest) -> Step {
    let partitions = request
        .topics
        .map(|topics| topics.iter().flat_map(|it| partitions_of(&it.name, &it.partition_indexes)).collect());
    Step::ask(
        ControllerRequest::ListPartitionReassignments(partitions),
        Some(request.timeout_ms),
        |answer, _| {
            let ongoing = payload!(answer, ListPartitionReassignments);
            let response = with_status!(ListPartitionReassignmentsResponse, &ongoing);
            let topics = by_topic(ongoing.unwrap_or_default(), |index, state| {
                OngoingPartitionReassignment::default()
                    .with_partition_index(index)
                    .with_replicas(broker_ids(&state.replicas))
                    .with_adding_replicas(broker_ids(&state.adding))
                    .with_removing_replicas(broker_ids(&state.removing))
            })
            .map(|(name, partitions)| {
                OngoingTopicReassignment::default().with_name(name).with_partitions(partitions)
            });
            response.with_topics(topics.collect())
        },
    )
}

fn partitions_of<'a>(topic: &str, indexes: &'a [i32]) -> impl Iterator<Item = TopicPartition> + use<'a> {
    let name = TopicName::from(topic);
    indexes.iter().map(move |index| TopicPartition::new(name.clone(), *index))
}

/// Renders each partition's item, and gathers them by topic as responses do.
fn by_topic<T, P>(
    items: Vec<(TopicPartition, T)>,
    render: impl Fn(i32, T) -> P,
) -> impl Iterator<Item = (messages::TopicName, Vec<P>)> {
    let mut topics = BTreeMap::<TopicName, Vec<P>>::new();
    for (partition, item) in items {
        topics.entry(partition.topic).or_default().push(render(partition.index.0, item));
    }
    topics.into_iter().map(|(name, partitions)| (topic_name(&name), partitions))
}
