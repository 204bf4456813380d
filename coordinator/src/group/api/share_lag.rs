//! DescribeShareGroupOffsets, which asks the share coordinators for start offsets and then the leaders for the lag.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::{
    DescribeShareGroupOffsetsResponseGroup as Group, DescribeShareGroupOffsetsResponsePartition as Partition,
    DescribeShareGroupOffsetsResponseTopic as Topic,
};
use kafka_protocol::messages::{DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsResponse};
use mootlog_base::{ApiError, ErrorCode, Offset, PartitionId, TopicId};
use mootlog_metadata::{MetadataImage, TopicImage};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, topic_id, topic_name, wire_uuid};

use crate::group::consumer::by_topic;
use crate::group::coordinator::GroupCoordinator;
use crate::group::inquiries::Answers;
use crate::host::Host;
use crate::share::{Answer, Question, ShareKey, ShareState, StateOp};

/// The most partitions in one reply. Each takes two questions.
const MAX_PARTITIONS: usize = 200_000;

impl GroupCoordinator {
    pub fn describe_share_group_offsets(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: DescribeShareGroupOffsetsRequest,
    ) {
        let mut room = MAX_PARTITIONS;
        let mut groups = Vec::from_iter(request.groups.into_iter().map(|asked| {
            let group = Group::default().with_group_id(asked.group_id.clone());
            match self.without_offsets(host.image(), asked, &mut room) {
                Ok(topics) => group.with_topics(topics),
                Err(error) => group.with_error_code(error.code.0).with_error_message(error.message.map(text)),
            }
        }));
        let keys = partitions(&mut groups).map(|(key, _)| key);
        let keys = keys.filter(|key| host.image().partition(key.partition).is_some()).collect();
        let (call, tells_lag) = (call.id, call.version >= 1);
        self.inquire(host, keys, &Question::State(StateOp::Summary), move |coordinator, host, states| {
            let has_lag = |key: &&ShareKey| {
                state(&states, key).is_some_and(|it| it.start_offset.is_some() && it.finished_count != -1)
            };
            let keys = BTreeSet::from_iter(states.keys().filter(|key| tells_lag && has_lag(key)).cloned());
            coordinator.inquire(host, keys, &Question::HighWatermark, move |_, host, ends| {
                for (key, entry) in partitions(&mut groups) {
                    fill(entry, state(&states, &key), ends.get(&key));
                }
                host.reply(call, DescribeShareGroupOffsetsResponse::default().with_groups(groups).into());
            });
        });
    }

    /// The entries of one group's reply, each as that of a partition with no state.
    ///
    /// Only its coordinator knows all of a group's partitions. Any broker answers for those that are named.
    fn without_offsets(
        &self,
        image: &MetadataImage,
        asked: DescribeShareGroupOffsetsRequestGroup,
        room: &mut usize,
    ) -> Result<Vec<Topic>, ApiError> {
        let too_many =
            || ErrorCode::INVALID_REQUEST.because(format!("a reply has at most {MAX_PARTITIONS} partitions"));
        let mut spend = |count: usize| room.checked_sub(count).map(|left| *room = left).ok_or_else(too_many);
        let topic = |id: Option<TopicId>, indexes: Vec<i32>| {
            let entry =
                |index| Partition::default().with_partition_index(index).with_start_offset(Offset::NONE.0);
            let topic = Topic::default().with_topic_id(id.map(wire_uuid).unwrap_or_default());
            topic.with_partitions(indexes.into_iter().map(entry).collect())
        };
        if let Some(named) = asked.topics {
            spend(named.iter().map(|it| it.partitions.len()).sum())?;
            let topics = named.into_iter().map(|it| {
                topic(image.topic_named(&it.topic_name).map(TopicImage::id), it.partitions)
                    .with_topic_name(it.topic_name)
            });
            return Ok(topics.collect());
        }
        self.shard_of(image, &asked.group_id)?;
        let Some(group) = self.share_group(image, &asked.group_id) else { return Ok(Vec::new()) };
        spend(group.initialized().len())?;
        let topics = by_topic(group.initialized()).into_iter().filter_map(|(id, indexes)| {
            Some(topic(Some(id), indexes).with_topic_name(topic_name(image.topic(id)?.name())))
        });
        Ok(topics.collect())
    }
}

fn partitions(groups: &mut [Group]) -> impl Iterator<Item = (ShareKey, &mut Partition)> {
    groups.iter_mut().flat_map(|group| {
        let id = Arc::<str>::from(group.group_id.as_str());
        group.topics.iter_mut().flat_map(move |topic| {
            let (group, topic_id) = (id.clone(), topic_id(topic.topic_id));
            topic.partitions.iter_mut().map(move |entry| {
                let partition = PartitionId::new(topic_id, entry.partition_index);
                (ShareKey { group: group.clone(), partition }, entry)
            })
        })
    })
}

/// As in Kafka, a state that could not be read shows as none.
fn state<'a>(states: &'a Answers, key: &ShareKey) -> Option<&'a ShareState> {
    match states.get(key)? {
        Ok(Answer::State(state)) => Some(state),
        Ok(Answer::HighWatermark(_)) | Err(_) => None,
    }
}

fn fill(entry: &mut Partition, state: Option<&ShareState>, end: Option<&Result<Answer, ErrorCode>>) {
    let Some(state) = state else { return };
    let start = state.start_offset.unwrap_or(Offset::NONE).0;
    match end {
        Some(Err(code)) => {
            (entry.error_code, entry.start_offset) = (code.0, 0);
            entry.error_message =
                Some(text(format!("the partition's leader gives no high watermark: {code}")));
            return;
        }
        Some(Ok(Answer::HighWatermark(end))) => {
            entry.lag = end.0.wrapping_sub(start).wrapping_sub(state.finished_count.into());
        }
        Some(Ok(Answer::State(_))) | None => {}
    }
    (entry.start_offset, entry.leader_epoch) = (start, state.leader_epoch.0);
}
