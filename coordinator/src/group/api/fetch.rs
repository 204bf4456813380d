//! OffsetFetch, which from version 8 asks about several groups at once.

use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};
use mootlog_base::{
    ApiError, Bug, ErrorCode, Mark, TopicName, TopicPartition, last_mentions, merge_mentions,
};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{topic_id, topic_name, wire_uuid};

use super::{ENTRY_BYTES, FIRST_WITH_TOPIC_IDS, ReplyBudget, ZOOKEEPER_VERSION, code_of};
use crate::group::context::Context;
use crate::group::coordinator::{Group, GroupCoordinator};
use crate::group::membership::Membership;
use crate::group::sender::Sender;
use crate::group::waits::Outcome;
use crate::host::Host;

type Topics = Vec<OffsetFetchResponseTopics>;

impl GroupCoordinator {
    pub fn offset_fetch(&mut self, host: &mut dyn Host, call: &Call, request: OffsetFetchRequest) {
        let (version, stable) = (call.version, request.require_stable);
        let mut asked = if version >= 8 { request.groups } else { vec![batched(request)] };
        if !self.config.is_new {
            asked.iter_mut().for_each(|group| group.topics = group.topics.take().map(without_repeats));
        }
        let mut budget = ReplyBudget::new();
        let outcomes = asked.iter().map(|asked| {
            if version == ZOOKEEPER_VERSION {
                return Outcome::refused(ErrorCode::UNSUPPORTED_VERSION);
            }
            self.operate(host, &asked.group_id, |group, cx| {
                budget.spend(|| group.fetch(cx, asked, stable, version >= FIRST_WITH_TOPIC_IDS), size)
            })
        });
        let (outcomes, hides_error) = (outcomes.collect(), self.config.quirks.hides_offset_fetch_error);
        self.answer_each(host, call, outcomes, move |results| {
            // Only a fetch of stable offsets waits for the log in Kafka, and this is its error if that times out.
            let results = results.into_iter().map(|result| match code_of(&result) {
                ErrorCode::COORDINATOR_NOT_AVAILABLE if stable => Err(ErrorCode::NOT_COORDINATOR.into()),
                _ => result,
            });
            let mut answers = asked.into_iter().zip(results);
            if version < 8 {
                let (asked, result) = answers.next().expect("an old request is about one group");
                let is_hidden = hides_error && version == 1;
                return unbatched(
                    version,
                    asked,
                    result.or_else(|error| if is_hidden { Ok(Vec::new()) } else { Err(error) }),
                );
            }
            let groups = answers.map(|(asked, result)| {
                OffsetFetchResponseGroup::default()
                    .with_group_id(asked.group_id)
                    .with_error_code(code_of(&result).0)
                    .with_topics(result.unwrap_or_default())
            });
            OffsetFetchResponse::default().with_groups(groups.collect())
        });
    }
}

impl Group {
    fn fetch(
        &self,
        cx: &Context,
        asked: &OffsetFetchRequestGroup,
        stable: bool,
        is_by_id: bool,
    ) -> Result<Topics, ApiError> {
        if let Membership::Consumer(group) = &self.membership
            && (asked.member_id.is_some() || asked.member_epoch >= 0)
        {
            let member = &asked.member_id.clone().unwrap_or_default();
            group.check_epoch(Sender { member, instance: None, generation: asked.member_epoch })?;
        }
        let image = cx.host.image();
        let Some(topics) = &asked.topics else {
            let all = Vec::from_iter(self.offsets.iter().map(|(partition, _)| partition));
            let topics = all.chunk_by(|a, b| a.topic == b.topic).filter_map(|topic| {
                let id = image.topic_named(&topic[0].topic).map(|it| wire_uuid(it.id()));
                let partitions = topic.iter().map(|partition| self.offset(cx, partition, stable));
                let answer = OffsetFetchResponseTopics::default().with_name(topic_name(&topic[0].topic));
                let id = if is_by_id { id? } else { Default::default() };
                Some(answer.with_topic_id(id).with_partitions(partitions.collect()))
            });
            return Ok(topics.collect());
        };
        let topics = topics.iter().map(|topic| {
            let name = match is_by_id {
                true => image.topic(topic_id(topic.topic_id)).map(|it| it.name().clone()),
                false => Some(TopicName::from(topic.name.as_str())),
            };
            let partitions = topic.partition_indexes.iter().map(|index| match &name {
                Some(name) => self.offset(cx, &TopicPartition::new(name.clone(), *index), stable),
                None => no_offset(*index).with_error_code(ErrorCode::UNKNOWN_TOPIC_ID.0),
            });
            OffsetFetchResponseTopics::default()
                .with_name(topic.name.clone())
                .with_topic_id(topic.topic_id)
                .with_partitions(partitions.collect())
        });
        Ok(topics.collect())
    }

    fn offset(
        &self,
        cx: &Context,
        partition: &TopicPartition,
        stable: bool,
    ) -> OffsetFetchResponsePartitions {
        let none = no_offset(partition.index.0);
        // A new owner that started from the old offset would process the open transaction's input again (KIP-447).
        if stable
            && self.offsets.is_pending(partition)
            && !cx.host.probes().planted(Bug::FetchUnstableOffsets)
        {
            cx.mark(Mark::UnstableOffsetWithheld);
            return none.with_error_code(ErrorCode::UNSTABLE_OFFSET_COMMIT.0);
        }
        // The offset of a deleted topic is still here if its tombstone could not be written.
        let value = self.offsets.get(partition).filter(|value| !value.is_orphan(cx.host.image(), partition));
        let Some(value) = value else { return none };
        none.with_committed_offset(value.offset.0)
            .with_committed_leader_epoch(value.leader_epoch.0)
            .with_metadata(Some(value.metadata.clone()))
    }
}

/// The older coordinator answers from a map, and so once for each partition.
fn without_repeats(topics: Vec<OffsetFetchRequestTopics>) -> Vec<OffsetFetchRequestTopics> {
    let mut topics = merge_mentions(
        topics,
        |it| it.name.clone(),
        |kept, later| kept.partition_indexes.extend(later.partition_indexes),
    );
    topics.retain_mut(|topic| {
        topic.partition_indexes = last_mentions(std::mem::take(&mut topic.partition_indexes), |index| *index);
        !topic.partition_indexes.is_empty()
    });
    topics
}

fn no_offset(index: i32) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default().with_partition_index(index).with_committed_offset(-1)
}

fn size(topics: &Topics) -> usize {
    let partitions = topics.iter().flat_map(|topic| &topic.partitions);
    let offsets: usize =
        partitions.map(|it| ENTRY_BYTES + it.metadata.as_ref().map_or(0, |text| text.len())).sum();
    offsets + topics.iter().map(|topic| topic.name.len()).sum::<usize>()
}

fn batched(request: OffsetFetchRequest) -> OffsetFetchRequestGroup {
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter().map(|topic| {
            OffsetFetchRequestTopics::default()
                .with_name(topic.name)
                .with_partition_indexes(topic.partition_indexes)
        });
        topics.collect()
    });
    OffsetFetchRequestGroup::default().with_group_id(request.group_id).with_topics(topics)
}

fn unbatched(
    version: i16,
    asked: OffsetFetchRequestGroup,
    result: Result<Topics, ApiError>,
) -> OffsetFetchResponse {
    let error = code_of(&result).0;
    let topics = match result {
        Ok(topics) => topics,
        Err(_) if version >= 2 => Vec::new(),
        // Version 1 has no error of its own, so each partition carries it.
        Err(_) => Vec::from_iter(asked.topics.into_iter().flatten().map(|topic| {
            let partitions =
                topic.partition_indexes.iter().map(|index| no_offset(*index).with_error_code(error));
            OffsetFetchResponseTopics::default().with_partitions(partitions.collect()).with_name(topic.name)
        })),
    };
    let topics = topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|it| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(it.partition_index)
                .with_committed_offset(it.committed_offset)
                .with_committed_leader_epoch(it.committed_leader_epoch)
                .with_metadata(it.metadata)
                .with_error_code(it.error_code)
        });
        OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default().with_topics(topics.collect()).with_error_code(if version >= 2 {
        error
    } else {
        0
    })
}
