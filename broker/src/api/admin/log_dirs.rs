//! DescribeLogDirs and AlterReplicaLogDirs. A broker has one log directory.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, DescribeLogDirsRequest, DescribeLogDirsResponse,
};
use mootlog_base::{ErrorCode, PartitionId};
use mootlog_metadata::TopicImage;
use mootlog_protocol::wire::{text, topic_name};

use super::Context;

pub(crate) fn describe(request: &DescribeLogDirsRequest, context: &Context<'_>) -> DescribeLogDirsResponse {
    let stored = |topic: &TopicImage, ids: Vec<PartitionId>| {
        let partitions = Vec::from_iter(ids.into_iter().filter_map(|id| {
            let size = i64::try_from(context.replicas.partition(id)?.log().size_bytes()).unwrap_or(i64::MAX);
            Some(
                DescribeLogDirsPartition::default()
                    .with_partition_index(id.index.0)
                    .with_partition_size(size),
            )
        }));
        let listed = DescribeLogDirsTopic::default().with_name(topic_name(topic.name()));
        (!partitions.is_empty()).then(|| listed.with_partitions(partitions))
    };
    let mut topics: Vec<DescribeLogDirsTopic> = match &request.topics {
        None => {
            let whole = |topic: &TopicImage| stored(topic, topic.partitions().map(|(id, _)| id).collect());
            context.image.topics().filter_map(whole).collect()
        }
        Some(asked) => {
            let mut wanted = BTreeMap::<&str, BTreeSet<i32>>::new();
            for topic in asked {
                wanted.entry(topic.topic.as_str()).or_default().extend(&topic.partitions);
            }
            let part = |(name, indexes): (&str, BTreeSet<i32>)| {
                let topic = context.image.topic_named(name)?;
                stored(topic, indexes.into_iter().map(|index| PartitionId::new(topic.id(), index)).collect())
            };
            wanted.into_iter().filter_map(part).collect()
        }
    };
    if context.quirks().lists_unasked_topics {
        let mut unasked = BTreeSet::from_iter(context.replicas.partitions().map(|it| topic_name(it.topic())));
        topics.iter().for_each(|it| _ = unasked.remove(&it.name));
        topics.extend(unasked.into_iter().map(|name| DescribeLogDirsTopic::default().with_name(name)));
    }
    let result = DescribeLogDirsResult::default().with_log_dir(text(directory(context))).with_topics(topics);
    DescribeLogDirsResponse::default().with_results(vec![result])
}

/// A replica is already in the only directory that it could be moved to.
pub(crate) fn alter(
    request: &AlterReplicaLogDirsRequest,
    context: &Context<'_>,
) -> AlterReplicaLogDirsResponse {
    let mut outcomes = BTreeMap::<&str, BTreeMap<i32, ErrorCode>>::new();
    for dir in &request.dirs {
        let is_ours = dir.path.as_str() == directory(context);
        for (name, index) in
            dir.topics.iter().flat_map(|it| it.partitions.iter().map(|index| (&it.name, *index)))
        {
            let id = context.image.topic_named(name).map(|topic| PartitionId::new(topic.id(), index));
            let code = match id.filter(|id| context.image.partition(*id).is_some()) {
                _ if !is_ours => ErrorCode::LOG_DIR_NOT_FOUND,
                None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Some(id) if context.replicas.partition(id).is_none() => ErrorCode::REPLICA_NOT_AVAILABLE,
                Some(_) => ErrorCode::NONE,
            };
            outcomes.entry(name).or_default().insert(index, code);
        }
    }
    let results = outcomes.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, code)| {
            AlterReplicaLogDirPartitionResult::default().with_partition_index(index).with_error_code(code.0)
        });
        AlterReplicaLogDirTopicResult::default()
            .with_topic_name(topic_name(name))
            .with_partitions(partitions.collect())
    });
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}

/// Tools insist on an absolute path. The real one, if there is one, is unknown to the deterministic core.
fn directory(context: &Context<'_>) -> String {
    format!("/mootlog/broker-{}", context.broker)
}
