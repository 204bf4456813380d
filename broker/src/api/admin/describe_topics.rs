//! DescribeTopicPartitions, which lists partitions in pages (KIP-966).

use std::collections::BTreeSet;

use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use mootlog_base::{ErrorCode, NodeId, PartitionIndex, TopicName};
use mootlog_metadata::PartitionState;
use mootlog_metadata::access::ResourceType;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{topic_name, wire_uuid};

use super::{Context, broker_ids};

pub(crate) fn describe(
    request: &DescribeTopicPartitionsRequest,
    context: &Context<'_>,
) -> DescribeTopicPartitionsResponse {
    let asked: BTreeSet<&str> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    let cursor = request.cursor.as_ref().map(|cursor| (cursor.topic_name.as_str(), cursor.partition_index));
    if cursor.is_some_and(|(topic, index)| index < 0 || !(asked.is_empty() || asked.contains(topic))) {
        // As in Kafka, the refusal repeats the request's list as it came, and says nothing else about its topics.
        let refused = request.topics.iter().map(|topic| {
            entry(&topic.name).with_is_internal(false).with_error_code(ErrorCode::INVALID_REQUEST.0)
        });
        return DescribeTopicPartitionsResponse::default().with_topics(refused.collect());
    }
    let limit = usize::try_from(request.response_partition_limit).unwrap_or(0);
    let limit = limit.clamp(1, context.view().get(keys::MAX_REQUEST_PARTITIONS));
    let start = cursor.unwrap_or(("", 0));
    let is_visible = |name: &&str| context.rights.sees_topic(name);
    if asked.is_empty() {
        let all = context.image.topics().map(|topic| topic.name().as_str());
        return page(all.filter(is_visible), start, limit, context);
    }
    let (visible, hidden): (Vec<_>, Vec<_>) = asked.into_iter().partition(is_visible);
    let mut response = page(visible.into_iter(), start, limit, context);
    response.topics.extend(hidden.into_iter().filter(|name| *name >= start.0).map(|name| {
        entry(name).with_is_internal(false).with_error_code(ErrorCode::TOPIC_AUTHORIZATION_FAILED.0)
    }));
    response
}

/// Up to `room` partitions of the topics with these names, which are in order, from `start` on.
fn page<'a>(
    names: impl Iterator<Item = &'a str>,
    start: (&str, i32),
    mut room: usize,
    context: &Context<'_>,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    let cursor =
        |name, index| Some(Cursor::default().with_topic_name(topic_name(name)).with_partition_index(index));
    for name in names.skip_while(|name| *name < start.0) {
        if room == 0 {
            return response.with_next_cursor(cursor(name, 0));
        }
        let operations = context.rights.operations(ResourceType::TOPIC, name);
        let mut listed = entry(name).with_topic_authorized_operations(operations);
        let Some(topic) = context.image.topic_named(name) else {
            let code = match TopicName::check(name) {
                Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            };
            response.topics.push(listed.with_error_code(code.0));
            continue;
        };
        let first = if name == start.0 { start.1 } else { 0 };
        let mut partitions =
            (first..i32::MAX).map_while(|index| Some((index, topic.partition(PartitionIndex(index))?)));
        listed.partitions =
            partitions.by_ref().take(room).map(|(index, state)| partition(index, state, context)).collect();
        room -= listed.partitions.len();
        response.topics.push(listed.with_topic_id(wire_uuid(topic.id())));
        if let Some((index, _)) = partitions.next() {
            return response.with_next_cursor(cursor(name, index));
        }
    }
    response
}

fn entry(name: &str) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(topic_name(name)))
        .with_is_internal(TopicName::is_internal(name))
}

fn partition(
    index: i32,
    state: &PartitionState,
    context: &Context<'_>,
) -> DescribeTopicPartitionsResponsePartition {
    let is_online = |id: &NodeId| {
        context
            .image
            .broker(*id)
            .is_some_and(|broker| !broker.fenced && broker.endpoint(context.listener).is_some())
    };
    let offline = state.replicas.iter().filter(|id| !is_online(id)).map(|id| BrokerId(id.0));
    DescribeTopicPartitionsResponsePartition::default()
        .with_partition_index(index)
        .with_leader_id(BrokerId(state.leader.filter(is_online).unwrap_or(NodeId::NONE).0))
        .with_leader_epoch(state.leader_epoch.0)
        .with_replica_nodes(broker_ids(&state.replicas))
        .with_isr_nodes(broker_ids(&state.isr))
        .with_eligible_leader_replicas(Some(broker_ids(&state.elr)))
        .with_last_known_elr(Some(broker_ids(&state.last_known_elr)))
        .with_offline_replicas(offline.collect())
}
