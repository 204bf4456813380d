//! DescribeLogDirs. A broker has one log directory.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use mootlog_base::PartitionId;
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
    let topics = match &request.topics {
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
    // Tools insist on an absolute path. The real one, if there is one, is unknown to the deterministic core.
    let directory = text(format!("/mootlog/broker-{}", context.broker));
    let result = DescribeLogDirsResult::default().with_log_dir(directory).with_topics(topics);
    DescribeLogDirsResponse::default().with_results(vec![result])
}
