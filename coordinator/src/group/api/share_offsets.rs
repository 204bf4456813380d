//! AlterShareGroupOffsets, DeleteShareGroupOffsets, and the deletion of whole share groups' states.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::{
    AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse, DeleteShareGroupOffsetsRequest,
    DeleteShareGroupOffsetsResponse, GroupId,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, PartitionId, TopicId};
use mootlog_metadata::TopicImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, wire_uuid};

use super::share_members::keyed;
use crate::group::coordinator::GroupCoordinator;
use crate::group::inquiries::Answers;
use crate::group::share::ShareGroup;
use crate::group::waits::Outcome;
use crate::host::Host;
use crate::share::start_offset;

const UNKNOWN: ErrorCode = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;

impl GroupCoordinator {
    pub fn alter_share_group_offsets(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: AlterShareGroupOffsetsRequest,
    ) {
        let ids = topic_ids(host, request.topics.iter().map(|it| &it.topic_name.0));
        let mut offsets = BTreeMap::new();
        for (topic, id) in request.topics.iter().zip(&ids).filter_map(|(topic, id)| Some((topic, (*id)?))) {
            let named =
                topic.partitions.iter().map(|it| (PartitionId::new(id, it.partition_index), it.start_offset));
            let named = named.filter(|(id, _)| host.image().partition(*id).is_some());
            offsets.extend(named.map(|(id, offset)| (id, start_offset(offset))));
        }
        let begun = self.at_share_group(host, &request.group_id, true, |group, cx| {
            check_empty(group)?;
            Ok(group.begin_reset(cx, &offsets, ids.iter().any(Option::is_some))?)
        });
        let shard = begun.shard;
        let refusal = |error: ApiError| {
            let response = AlterShareGroupOffsetsResponse::default().with_error_code(error.code.0);
            response.with_error_message(error.message.map(text))
        };
        let Some(ops) = self.take_or_refuse(host, call, begun, refusal) else { return };
        let ops = keyed(&request.group_id, ops);
        let call = call.clone();
        self.change_states(host, ops, move |groups, host, answers| {
            // With nothing to change there may be no group. That is known at once, so the shard is still here.
            let outcome = match answers.is_empty() {
                true => Outcome { shard, result: Ok(()) },
                false => groups.end_initializing(host, &request.group_id, &answers),
            };
            let codes = answers
                .iter()
                .map(|(key, it)| (key.partition, it.as_ref().err().copied().unwrap_or_default()));
            let codes = BTreeMap::from_iter(codes);
            let topics = request.topics.into_iter().zip(ids).map(|(topic, id)| {
                let partitions = topic.partitions.iter().map(|it| {
                    let code = id.and_then(|id| codes.get(&PartitionId::new(id, it.partition_index)));
                    let code = code.copied().unwrap_or(UNKNOWN);
                    AlterShareGroupOffsetsResponsePartition::default()
                        .with_partition_index(it.partition_index)
                        .with_error_code(code.0)
                        .with_error_message(explanation(code, "there is no such partition"))
                });
                AlterShareGroupOffsetsResponseTopic::default()
                    .with_partitions(partitions.collect())
                    .with_topic_name(topic.topic_name)
                    .with_topic_id(id.map(wire_uuid).unwrap_or_default())
            });
            let response = AlterShareGroupOffsetsResponse::default().with_responses(topics.collect());
            groups.answer(host, &call, outcome, move |result| result.map_or_else(refusal, |()| response));
        });
    }

    pub fn delete_share_group_offsets(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: DeleteShareGroupOffsetsRequest,
    ) {
        let mut ids = topic_ids(host, request.topics.iter().map(|it| &it.topic_name.0));
        let begun = self.at_share_group(host, &request.group_id, false, |group, cx| {
            check_empty(group)?;
            // Kafka answers for no topic if the group has never had a state.
            if !group.has_had_states() {
                ids.clear();
            }
            let known = group.topics_with_state();
            ids.iter_mut().for_each(|id| _ = id.take_if(|id| !known.contains(id)));
            Ok(group.begin_deletion(cx, &ids.iter().flatten().copied().collect())?)
        });
        let refusal = |error: ApiError| {
            let response = DeleteShareGroupOffsetsResponse::default().with_error_code(error.code.0);
            response.with_error_message(error.message.map(text))
        };
        let Some(ops) = self.take_or_refuse(host, call, begun, refusal) else { return };
        let ops = keyed(&request.group_id, ops);
        let call = call.clone();
        self.change_states(host, ops, move |groups, host, answers| {
            let (outcome, failures) = groups.end_deletion(host, &request.group_id, &answers);
            let topics = request.topics.into_iter().zip(ids).map(|(topic, id)| {
                let code = id.map_or(UNKNOWN, |id| failures.get(&id).copied().unwrap_or_default());
                DeleteShareGroupOffsetsResponseTopic::default()
                    .with_topic_name(topic.topic_name)
                    .with_topic_id(id.map(wire_uuid).unwrap_or_default())
                    .with_error_code(code.0)
                    .with_error_message(explanation(code, "there is no offset information to delete"))
            });
            let response = DeleteShareGroupOffsetsResponse::default().with_responses(topics.collect());
            groups.answer(host, &call, outcome, move |result| result.map_or_else(refusal, |()| response));
        });
    }

    /// Deletes the states of those of `ids` that are empty share groups, and then calls `then` with each group for
    /// which that failed.
    pub(super) fn delete_share_states(
        &mut self,
        host: &mut dyn Host,
        ids: &[GroupId],
        then: impl FnOnce(&mut Self, &mut dyn Host, BTreeMap<StrBytes, ErrorCode>) + Send + Sync + 'static,
    ) {
        let (mut ops, mut failures) = (BTreeMap::new(), BTreeMap::new());
        for id in ids {
            if self.share_group(host.image(), id).is_some_and(ShareGroup::is_empty) {
                let begun = self.at_share_group(host, id, false, |group, cx| {
                    Ok(group.begin_deletion(cx, &group.topics_with_state())?)
                });
                match begun.result {
                    Ok(begun) => ops.extend(keyed(id, begun)),
                    Err(error) => _ = failures.insert(id.0.clone(), error.code),
                }
            }
        }
        self.change_states(host, ops, move |groups, host, answers| {
            let mut by_group = BTreeMap::<_, Answers>::new();
            for (key, answer) in answers {
                by_group.entry(text(&*key.group)).or_default().insert(key, answer);
            }
            for (id, answers) in by_group {
                let (outcome, failed) = groups.end_deletion(host, &id, &answers);
                let failure = failed.into_values().next().or(outcome.result.err().map(|error| error.code));
                failures.extend(failure.map(|code| (id, code)));
            }
            then(groups, host, failures);
        });
    }

    /// Takes one group's answers, and also returns an error for each topic that may have a state left.
    fn end_deletion(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        answers: &Answers,
    ) -> (Outcome<()>, BTreeMap<TopicId, ErrorCode>) {
        let failures =
            answers.iter().filter_map(|(key, it)| Some((key.partition.topic, *it.as_ref().err()?)));
        // The states of a topic that has been deleted meanwhile go with it.
        let failures = BTreeMap::from_iter(failures.filter(|(_, code)| *code != UNKNOWN));
        let done =
            answers.keys().map(|key| key.partition.topic).filter(|topic| !failures.contains_key(topic));
        let done = BTreeSet::from_iter(done);
        (self.at_share_group(host, id, false, |group, cx| Ok(group.end_deletion(cx, &done)?)), failures)
    }
}

fn topic_ids<'a>(host: &dyn Host, names: impl Iterator<Item = &'a StrBytes>) -> Vec<Option<TopicId>> {
    names.map(|name| host.image().topic_named(name).map(TopicImage::id)).collect()
}

fn check_empty(group: &ShareGroup) -> Result<(), ApiError> {
    if group.is_empty() { Ok(()) } else { Err(ErrorCode::NON_EMPTY_GROUP.because("the group is not empty")) }
}

/// Java's tools print an error's message, and would print `null`.
fn explanation(code: ErrorCode, if_unknown: &'static str) -> Option<StrBytes> {
    code.is_error().then(|| if code == UNKNOWN { if_unknown.into() } else { text(code.to_string()) })
}
