//! Listing, describing and deleting groups.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::messages::consumer_group_describe_response as consumer_reply;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::describe_groups_response::{DescribedGroup, DescribedGroupMember};
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, DeleteGroupsRequest, DeleteGroupsResponse,
    DescribeGroupsRequest, DescribeGroupsResponse, GroupId, ListGroupsRequest, ListGroupsResponse,
};
use kafka_protocol::protocol::{Encodable, StrBytes};
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, topic_name, wire_uuid};

use super::{ReplyBudget, code_of};
use crate::group::classic::ClassicGroup;
use crate::group::consumer::{ConsumerGroup, by_topic};
use crate::group::context::Context;
use crate::group::coordinator::GroupCoordinator;
use crate::group::ids::Partitions;
use crate::group::membership::Membership;
use crate::group::waits::Outcome;
use crate::host::Host;

/// With no authoriser anyone may read, delete and describe a group,
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;
/// and describe and alter its settings, in a release where it has any.
const SETTINGS_OPERATIONS: i32 = 1 << 10 | 1 << 11;
const OPERATIONS_NOT_ASKED_FOR: i32 = i32::MIN;

pub(super) fn operations(asked_for: bool, has_settings: bool) -> i32 {
    match (asked_for, has_settings) {
        (false, _) => OPERATIONS_NOT_ASKED_FOR,
        (true, false) => GROUP_OPERATIONS,
        (true, true) => GROUP_OPERATIONS | SETTINGS_OPERATIONS,
    }
}

pub(super) fn encoded_size(version: i16, message: &impl Encodable) -> usize {
    message.compute_size(version).unwrap_or(usize::MAX)
}

impl GroupCoordinator {
    pub fn list_groups(&mut self, host: &mut dyn Host, call: &Call, request: ListGroupsRequest) {
        let by_case = self.config.quirks.matches_states_by_case;
        let plain =
            move |name: &str| if by_case { name.to_owned() } else { name.trim().to_ascii_lowercase() };
        let filter = |names: &[StrBytes]| {
            let names: BTreeSet<_> = names.iter().map(|name| plain(name)).collect();
            move |name: &str| names.is_empty() || names.contains(&plain(name))
        };
        let (state_wanted, kind_wanted) = (filter(&request.states_filter), filter(&request.types_filter));
        let outcomes = self.shards.iter().map(|(partition, shard)| {
            let groups = shard.entries.iter().filter_map(|(id, entry)| {
                let group = &entry.group.membership;
                let (state, kind) = (group.state_name(), group.kind_name());
                (state_wanted(state) && kind_wanted(kind)).then(|| {
                    ListedGroup::default()
                        .with_group_id(id.clone().into())
                        .with_protocol_type(group.protocol_type())
                        .with_group_state(state.into())
                        .with_group_type(kind.into())
                })
            });
            Outcome { shard: Some(*partition), result: Ok(Vec::from_iter(groups)) }
        });
        self.answer_each(host, call, outcomes.collect(), |results| {
            // A shard that has moved away meanwhile is now another broker's to list.
            let results = results.into_iter().filter(|result| code_of(result) != ErrorCode::NOT_COORDINATOR);
            match results.collect::<Result<Vec<_>, _>>() {
                Ok(groups) => {
                    ListGroupsResponse::default().with_groups(groups.into_iter().flatten().collect())
                }
                Err(error) => ListGroupsResponse::default().with_error_code(error.code.0),
            }
        });
    }

    pub fn describe_groups(&mut self, host: &mut dyn Host, call: &Call, request: DescribeGroupsRequest) {
        let (version, mut budget) = (call.version, ReplyBudget::new());
        let has_settings = !self.config.quirks.lacks_group_settings;
        let outcomes = request.groups.iter().map(|id| {
            self.operate(host, id, |group, cx| match &group.membership {
                Membership::Classic(group) => {
                    budget.spend(|| Ok(describe(group, cx.config.is_new)), |it| encoded_size(version, it))
                }
                other => Err(other.not_found(cx)),
            })
        });
        let outcomes = outcomes.collect();
        self.answer_each(host, call, outcomes, move |results| {
            let groups = request.groups.into_iter().zip(results).map(|(id, result)| {
                let group = result.unwrap_or_else(|error| undescribed(version, error));
                let asked_for = request.include_authorized_operations && group.error_code == 0;
                group.with_group_id(id).with_authorized_operations(operations(asked_for, has_settings))
            });
            DescribeGroupsResponse::default().with_groups(groups.collect())
        });
    }

    pub fn consumer_group_describe(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: ConsumerGroupDescribeRequest,
    ) {
        let mut budget = ReplyBudget::new();
        let outcomes =
            request.group_ids.iter().map(|id| match self.check_consumer_protocol_is_on(host.image()) {
                Err(error) => Outcome::refused(error),
                Ok(()) if id.is_empty() => Outcome::refused(ErrorCode::INVALID_GROUP_ID),
                Ok(()) => self.operate(host, id, |group, cx| match &group.membership {
                    Membership::Consumer(group) => budget
                        .spend(|| Ok(describe_consumers(cx, group)), |it| encoded_size(call.version, it)),
                    other => Err(other.not_found(cx)),
                }),
            });
        let outcomes = outcomes.collect();
        self.answer_each(host, call, outcomes, move |results| {
            let groups = request.group_ids.into_iter().zip(results).map(|(id, result)| match result {
                Ok(group) => group
                    .with_group_id(id)
                    .with_authorized_operations(operations(request.include_authorized_operations, true)),
                Err(error) => consumer_reply::DescribedGroup::default()
                    .with_group_id(id)
                    .with_error_code(error.code.0)
                    .with_error_message(error.message.map(text)),
            });
            ConsumerGroupDescribeResponse::default().with_groups(groups.collect())
        });
    }

    pub fn delete_groups(&mut self, host: &mut dyn Host, call: &Call, request: DeleteGroupsRequest) {
        // Naming a group twice must not make its deletion look like a failure.
        let (mut ids, mut seen) = (request.groups_names, BTreeSet::new());
        ids.retain(|id| seen.insert(id.clone()));
        let call = call.clone();
        self.delete_share_states(host, &ids.clone(), move |groups, host, failures| {
            groups.delete_stateless(host, &call, ids, &failures);
        });
    }

    /// Deletes groups, but for the share groups whose states could not be deleted.
    fn delete_stateless(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        ids: Vec<GroupId>,
        failures: &BTreeMap<StrBytes, ErrorCode>,
    ) {
        let outcomes = ids.iter().map(|id| {
            if let Some(code) = failures.get(&id.0) {
                return Outcome::refused(*code);
            }
            self.operate(host, id, |group, cx| match &group.membership {
                Membership::Absent => Err(ErrorCode::GROUP_ID_NOT_FOUND.into()),
                live if !live.is_empty() => Err(ErrorCode::NON_EMPTY_GROUP.into()),
                // It has been used again while its states were deleted, so the client must try once more.
                Membership::Share(group) if !group.topics_with_state().is_empty() => {
                    Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS.into())
                }
                Membership::Classic(_) | Membership::Consumer(_) | Membership::Share(_) => {
                    Ok(group.delete(cx)?)
                }
            })
            .of_deletion(&self.config)
        });
        let outcomes = outcomes.collect();
        self.answer_each(host, call, outcomes, |results| {
            let results = ids.into_iter().zip(results).map(|(id, result)| {
                DeletableGroupResult::default().with_group_id(id).with_error_code(code_of(&result).0)
            });
            DeleteGroupsResponse::default().with_results(results.collect())
        });
    }
}

/// Kafka shows the protocol and the members' metadata only for a stable group, and the new coordinator always their
/// last assignments.
fn describe(group: &ClassicGroup, is_new: bool) -> DescribedGroup {
    let members = group.members().iter().map(|(id, member)| {
        DescribedGroupMember::default()
            .with_member_id(id.clone())
            .with_group_instance_id(member.instance.clone())
            .with_client_id(member.client_id.clone())
            .with_client_host(member.client_host.clone())
            .with_member_metadata(if group.is_stable() {
                member.metadata(group.protocol())
            } else {
                Bytes::new()
            })
            .with_member_assignment(if is_new || group.is_stable() {
                member.assignment.clone()
            } else {
                Bytes::new()
            })
    });
    DescribedGroup::default()
        .with_group_state(group.state_name().into())
        .with_protocol_type(group.protocol_type().clone())
        .with_protocol_data(group.protocol().filter(|_| group.is_stable()).cloned().unwrap_or_default())
        .with_members(members.collect())
}

fn undescribed(version: i16, error: ApiError) -> DescribedGroup {
    let unknown = error.code == ErrorCode::GROUP_ID_NOT_FOUND;
    let group = DescribedGroup::default().with_group_state(if unknown { "Dead" } else { "" }.into());
    match version {
        6.. => group.with_error_code(error.code.0).with_error_message(error.message.map(text)),
        // Before KIP-1043 an unknown group was no error.
        _ if unknown => group,
        _ => group.with_error_code(error.code.0),
    }
}

fn describe_consumers(cx: &Context, group: &ConsumerGroup) -> consumer_reply::DescribedGroup {
    let members = group.members().map(|(id, member)| {
        // A member may commit for what it is still giving up, and so that is shown as its own.
        let (current, shows_held) = (group.current(id), cx.config.behaviour.has_assignment_epochs);
        let shown = current.held().filter(|it| shows_held || current.assigned.contains(it));
        consumer_reply::Member::default()
            .with_member_id(id.clone())
            .with_instance_id(member.instance.clone())
            .with_rack_id(member.rack.clone())
            .with_member_epoch(group.current(id).epoch)
            .with_client_id(member.client_id.clone())
            .with_client_host(member.client_host.clone())
            .with_subscribed_topic_names(member.topics.iter().map(|name| topic_name(name)).collect())
            .with_subscribed_topic_regex(Some(member.regex.clone()))
            .with_assignment(assignment(cx.host.image(), &shown.copied().collect()))
            .with_target_assignment(assignment(cx.host.image(), group.target(id)))
            .with_member_type(member.classic.is_none().into())
    });
    consumer_reply::DescribedGroup::default()
        .with_group_state(group.state_name().into())
        .with_group_epoch(group.epoch())
        .with_assignment_epoch(group.target_epoch())
        .with_assignor_name(group.assignor(cx.config).name().into())
        .with_members(members.collect())
}

fn assignment(image: &MetadataImage, partitions: &Partitions) -> consumer_reply::Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic =
            consumer_reply::TopicPartitions::default().with_topic_name(topic_name(image.topic(id)?.name()));
        Some(topic.with_topic_id(wire_uuid(id)).with_partitions(indexes))
    });
    consumer_reply::Assignment::default().with_topic_partitions(topics.collect())
}
