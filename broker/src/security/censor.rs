//! What a response leaves out for a client with limited rights, and where Kafka's refusals have a shape of their own.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::consumer_group_describe_response::DescribedGroup;
use kafka_protocol::messages::share_group_describe_response::DescribedGroup as DescribedShareGroup;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, PartitionIndex};
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Operation, ResourceType};
use mootlog_protocol::rule::Amendment;
use mootlog_protocol::wire::{Request, Response, text, topic_id, topic_name};

use super::Rights;

const TOPIC_DENIED: i16 = ErrorCode::TOPIC_AUTHORIZATION_FAILED.0;
const GROUP_DENIED: i16 = ErrorCode::GROUP_AUTHORIZATION_FAILED.0;
const CLUSTER_DENIED: i16 = ErrorCode::CLUSTER_AUTHORIZATION_FAILED.0;
const HIDDEN_TOPICS: &str = "The group has described topic(s) that the client is not authorized to describe.";

pub(super) fn of(
    request: &Request,
    rights: &Rights,
    version: i16,
    image: &MetadataImage,
) -> Option<Amendment> {
    if rights.is_unlimited() || matches!(request, Request::Produce(_) | Request::Fetch(_)) {
        return None;
    }
    let rights = rights.clone();
    macro_rules! amend {
        ($api:ident, |$it:ident| $body:expr) => {
            Amendment::new(move |response| {
                if let Response::$api($it) = response {
                    $body;
                }
                explain(response);
            })
        };
    }
    Some(match request {
        Request::OffsetFetch(request) => {
            let wants_all = request.topics.is_none();
            let groups = request.groups.iter().filter(|it| it.topics.is_none());
            let want_all = BTreeSet::from_iter(groups.map(|it| it.group_id.clone()));
            amend!(OffsetFetch, |it| {
                it.topics.retain(|topic| !wants_all || rights.sees_topic(&topic.name));
                for group in it.groups.iter_mut().filter(|group| want_all.contains(&group.group_id)) {
                    group.topics.retain(|topic| rights.sees_topic(&topic.name));
                }
            })
        }
        Request::DescribeShareGroupOffsets(request) => {
            let groups = request.groups.iter().filter(|it| it.topics.is_none());
            let want_all = BTreeSet::from_iter(groups.map(|it| it.group_id.clone()));
            amend!(DescribeShareGroupOffsets, |it| for group in &mut it.groups {
                let wants_all = want_all.contains(&group.group_id);
                group.topics.retain_mut(|topic| {
                    let is_visible = rights.sees_topic(&topic.topic_name);
                    if !is_visible {
                        topic.topic_id = Default::default();
                    }
                    is_visible || !wants_all
                });
            })
        }
        // Only a client that may describe a topic learns the name for its id.
        Request::DeleteTopics(request) => {
            let known = request
                .topics
                .iter()
                .filter_map(|it| Some((it.topic_id, image.topic(topic_id(it.topic_id))?)));
            let visible = known.filter(|(_, topic)| rights.sees_topic(topic.name()));
            let names = BTreeMap::from_iter(visible.map(|(id, topic)| (id, topic_name(topic.name()))));
            amend!(DeleteTopics, |it| for result in
                it.responses.iter_mut().filter(|it| it.error_code == TOPIC_DENIED)
            {
                result.name = result.name.take().or_else(|| names.get(&result.topic_id).cloned());
            })
        }
        // Beside a forbidden partition, one that does not exist keeps its own error.
        Request::AddPartitionsToTxn(request) if version < 4 => {
            let asked = request.v3_and_below_topics.iter();
            let asked = asked.flat_map(|it| it.partitions.iter().map(|index| (it.name.clone(), *index)));
            let missing = BTreeSet::from_iter(asked.filter(|(name, index)| {
                image.topic_named(name).is_none_or(|topic| topic.partition(PartitionIndex(*index)).is_none())
            }));
            amend!(AddPartitionsToTxn, |it| for topic in &mut it.results_by_topic_v3_and_below {
                for it in &mut topic.results_by_partition {
                    if it.partition_error_code == ErrorCode::OPERATION_NOT_ATTEMPTED.0
                        && missing.contains(&(topic.name.clone(), it.partition_index))
                    {
                        it.partition_error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.0;
                    }
                }
            })
        }
        _ => Amendment::new(move |response| {
            censor(response, &rights, version);
            explain(response);
        }),
    })
}

fn censor(response: &mut Response, rights: &Rights, version: i16) {
    let sees = |kind, name: &str| rights.allows(Operation::DESCRIBE, kind, name);
    let narrow = |operations: &mut i32, group: &str| {
        if *operations != i32::MIN {
            *operations &= rights.operations(ResourceType::GROUP, group);
        }
    };
    match response {
        Response::ListGroups(it) if !rights.allows_on_cluster(Operation::DESCRIBE) => {
            it.groups.retain(|group| sees(ResourceType::GROUP, &group.group_id));
        }
        Response::ListTransactions(it) => {
            it.transaction_states.retain(|it| sees(ResourceType::TRANSACTIONAL_ID, &it.transactional_id));
        }
        Response::DescribeTransactions(it) => {
            it.transaction_states
                .iter_mut()
                .for_each(|it| it.topics.retain(|it| rights.sees_topic(&it.topic)));
        }
        Response::DescribeGroups(it) => {
            it.groups.iter_mut().for_each(|group| narrow(&mut group.authorized_operations, &group.group_id));
        }
        Response::ConsumerGroupDescribe(it) => {
            for group in &mut it.groups {
                narrow(&mut group.authorized_operations, &group.group_id);
                let assignments = group.members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
                if !assignments
                    .flat_map(|it| &it.topic_partitions)
                    .all(|it| rights.sees_topic(&it.topic_name))
                {
                    let hidden = DescribedGroup::default().with_group_id(group.group_id.clone());
                    *group =
                        hidden.with_error_code(TOPIC_DENIED).with_error_message(Some(text(HIDDEN_TOPICS)));
                }
            }
        }
        Response::ShareGroupDescribe(it) => {
            for group in &mut it.groups {
                narrow(&mut group.authorized_operations, &group.group_id);
                let mut topics = group.members.iter().flat_map(|it| &it.assignment.topic_partitions);
                if !topics.all(|it| rights.sees_topic(&it.topic_name)) {
                    let hidden = DescribedShareGroup::default().with_group_id(group.group_id.clone());
                    *group =
                        hidden.with_error_code(TOPIC_DENIED).with_error_message(Some(text(HIDDEN_TOPICS)));
                }
            }
        }
        Response::JoinGroup(it) if it.error_code == GROUP_DENIED => it.member_id = StrBytes::default(),
        Response::DescribeLogDirs(it) if !rights.allows_on_cluster(Operation::DESCRIBE) => it.results.clear(),
        Response::ElectLeaders(it) if version >= 1 && !rights.allows_on_cluster(Operation::ALTER) => {
            it.error_code = CLUSTER_DENIED;
        }
        Response::AddPartitionsToTxn(it) if !rights.allows_on_cluster(Operation::CLUSTER_ACTION) => {
            (it.error_code, it.results_by_transaction) = (CLUSTER_DENIED, Vec::new());
        }
        _ => {}
    }
}

/// Java's tools print a refusal's message, and would print an empty one.
fn explain(response: &mut Response) {
    macro_rules! explain {
        ($($api:ident$(.$list:ident)?),*) => {
            match response {
                $(Response::$api(it) => explain!(@ it $($list)?),)*
                _ => {}
            }
        };
        (@ $it:ident $list:ident) => { $it.$list.iter_mut().for_each(|it| explain!(@ it)) };
        (@ $it:ident) => {
            if let Some(words) = words($it.error_code) {
                $it.error_message = Some(StrBytes::from_static_str(words));
            }
        };
    }
    explain!(
        CreateTopics.topics,
        CreatePartitions.results,
        DeleteTopics.responses,
        DescribeConfigs.results,
        AlterConfigs.responses,
        IncrementalAlterConfigs.responses,
        CreateAcls.results,
        DeleteAcls.filter_results,
        AlterUserScramCredentials.results,
        AlterClientQuotas.entries,
        FindCoordinator.coordinators,
        ShareGroupDescribe.groups,
        DescribeShareGroupOffsets.groups,
        DeleteShareGroupOffsets,
        AlterShareGroupOffsets,
        ShareGroupHeartbeat,
        DescribeAcls,
        DescribeUserScramCredentials,
        DescribeClientQuotas,
        AlterPartitionReassignments,
        ListPartitionReassignments,
        UnregisterBroker,
        UpdateFeatures,
        AddRaftVoter,
        RemoveRaftVoter,
        UnregisterController,
        ConsumerGroupHeartbeat
    );
}

fn words(code: i16) -> Option<&'static str> {
    match ErrorCode(code) {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => Some("Topic authorization failed."),
        ErrorCode::GROUP_AUTHORIZATION_FAILED => Some("Group authorization failed."),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Some("Cluster authorization failed."),
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Some("Transactional Id authorization failed."),
        _ => None,
    }
}
