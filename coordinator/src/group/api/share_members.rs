//! ShareGroupHeartbeat and ShareGroupDescribe.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::share_group_describe_response::{
    Assignment, DescribedGroup, Member, TopicPartitions,
};
use kafka_protocol::messages::{
    ShareGroupDescribeRequest, ShareGroupDescribeResponse, ShareGroupHeartbeatRequest,
    ShareGroupHeartbeatResponse,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, topic_name, wire_uuid};

use super::ReplyBudget;
use super::admin::{encoded_size, operations};
use crate::codec::fits;
use crate::group::consumer::{JOINING, LEAVING, by_topic};
use crate::group::context::Context;
use crate::group::coordinator::GroupCoordinator;
use crate::group::ids::{Partitions, own};
use crate::group::inquiries::Answers;
use crate::group::share::{ASSIGNOR, ShareGroup, StateOps};
use crate::group::waits::Outcome;
use crate::host::Host;
use crate::share::{ShareKey, StateOp};

/// The length of a UUID in its longest spelling.
const MAX_MEMBER_ID_LENGTH: usize = 36;

impl GroupCoordinator {
    pub fn share_group_heartbeat(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: ShareGroupHeartbeatRequest,
    ) {
        let mut creations = StateOps::new();
        let outcome = match why_invalid(&request) {
            Some(reason) => Outcome::refused(ErrorCode::INVALID_REQUEST.because(reason)),
            None => self.operate(host, &request.group_id, |group, cx| {
                group.membership.with_share(cx, request.member_epoch == JOINING, |group, cx| {
                    let reply;
                    (reply, creations) = group.heartbeat(cx, call, &request)?;
                    Ok(reply)
                })
            }),
        };
        self.answer(host, call, outcome, |result| {
            result.unwrap_or_else(|error| {
                ShareGroupHeartbeatResponse::default()
                    .with_error_code(error.code.0)
                    .with_error_message(error.message.map(text))
            })
        });
        if !creations.is_empty() {
            let id = own(&request.group_id);
            // After a failure, the next heartbeat asks again.
            self.change_states(host, keyed(&id, creations), move |groups, host, answers| {
                groups.end_initializing(host, &id, &answers);
            });
        }
    }

    pub(super) fn end_initializing(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        answers: &Answers,
    ) -> Outcome<()> {
        let asked = answers.keys().map(|key| key.partition).collect();
        let done =
            answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(key, _)| key.partition).collect();
        self.operate(host, id, |group, cx| {
            group.membership.with_share(cx, false, |group, cx| Ok(group.end_initializing(cx, &asked, &done)?))
        })
    }

    pub fn share_group_describe(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: ShareGroupDescribeRequest,
    ) {
        let mut budget = ReplyBudget::new();
        let outcomes = request.group_ids.iter().map(|id| {
            self.at_share_group(host, id, false, |group, cx| {
                budget.spend(|| Ok(describe(cx.host.image(), group)), |it| encoded_size(call.version, it))
            })
        });
        let outcomes = outcomes.collect();
        self.answer_each(host, call, outcomes, move |results| {
            let operations = operations(request.include_authorized_operations, true);
            let groups = request.group_ids.into_iter().zip(results).map(|(id, result)| {
                let group = result.map(|group| group.with_authorized_operations(operations));
                let refusal = |error: ApiError| {
                    DescribedGroup::default()
                        .with_error_code(error.code.0)
                        .with_error_message(error.message.map(text))
                };
                group.unwrap_or_else(refusal).with_group_id(id)
            });
            ShareGroupDescribeResponse::default().with_groups(groups.collect())
        });
    }

    /// Runs an administrator's `operation` on a share group.
    pub(super) fn at_share_group<T>(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        may_create: bool,
        operation: impl FnOnce(&mut ShareGroup, &mut Context) -> Result<T, ApiError>,
    ) -> Outcome<T> {
        if id.is_empty() {
            return Outcome::refused(ErrorCode::INVALID_GROUP_ID);
        }
        self.operate(host, id, |group, cx| group.membership.with_share(cx, may_create, operation))
    }
}

pub(super) fn keyed(group: &str, ops: StateOps) -> BTreeMap<ShareKey, StateOp> {
    let group = Arc::<str>::from(group);
    ops.into_iter().map(|(partition, op)| (ShareKey { group: group.clone(), partition }, op)).collect()
}

fn why_invalid(request: &ShareGroupHeartbeatRequest) -> Option<&'static str> {
    let blank = |text: &StrBytes| text.trim().is_empty();
    let topics = request.subscribed_topic_names.as_deref().unwrap_or_default();
    let checks = [
        (blank(&request.member_id), "the member id is empty"),
        (
            request.member_id.encode_utf16().count() > MAX_MEMBER_ID_LENGTH,
            "the member id is longer than 36 characters",
        ),
        (blank(&request.group_id), "the group id is empty"),
        (request.rack_id.as_ref().is_some_and(blank), "the rack is empty"),
        (
            !topics.iter().map(|it| &it.0).chain(&request.rack_id).all(|it| fits(it)),
            "a text is longer than 32767 bytes",
        ),
        (request.member_epoch == JOINING && topics.is_empty(), "a join needs topic names"),
        (request.member_epoch < LEAVING, "the member epoch is invalid"),
    ];
    checks.into_iter().find_map(|(found, reason)| found.then_some(reason))
}

fn describe(image: &MetadataImage, group: &ShareGroup) -> DescribedGroup {
    let members = group.members().map(|(id, member)| {
        Member::default()
            .with_member_id(id.clone())
            .with_rack_id(member.rack.clone())
            .with_member_epoch(group.current(id).epoch)
            .with_client_id(member.client_id.clone())
            .with_client_host(member.client_host.clone())
            .with_subscribed_topic_names(member.topics.iter().map(|name| topic_name(name)).collect())
            .with_assignment(assignment(image, &group.current(id).assigned))
    });
    DescribedGroup::default()
        .with_group_state(group.state_name().into())
        .with_group_epoch(group.epoch())
        .with_assignment_epoch(group.target_epoch())
        .with_assignor_name(ASSIGNOR.into())
        .with_members(members.collect())
}

fn assignment(image: &MetadataImage, partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        let topic = TopicPartitions::default().with_topic_name(topic_name(image.topic(id)?.name()));
        Some(topic.with_topic_id(wire_uuid(id)).with_partitions(indexes))
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
