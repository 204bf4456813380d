//! The requests of group members.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{millis, text};

use super::code_of;
use crate::codec::fits;
use crate::event::GroupReason;
use crate::group::classic::{Joined, join_refusal, sync_refusal};
use crate::group::consumer::{JOINING, LEAVING, LEAVING_TEMPORARILY};
use crate::group::context::Context;
use crate::group::coordinator::GroupCoordinator;
use crate::group::ids::own;
use crate::group::membership::Membership;
use crate::group::sender::{LeavingMember, Sender};
use crate::group::waits::Outcome;
use crate::host::Host;

/// The most bytes in the protocols of one classic member, which are kept in memory before any is written.
const MAX_PROTOCOL_BYTES: usize = 16 << 20;

impl GroupCoordinator {
    pub fn join_group(&mut self, host: &mut dyn Host, call: &Call, request: JoinGroupRequest) {
        let version = call.version;
        if let Err(error) = self.check_join(&request) {
            return host.reply(call.id, join_refusal(version, error, request.member_id).into());
        }
        let Outcome { shard, result } =
            self.serve_member(host, &request.group_id, |group, cx| group.join(cx, call, &request));
        // Kafka leaves the member id out of all other refusals, except those that a classic group words itself.
        let refusal = move |error: ApiError| join_refusal(version, error.code, StrBytes::new());
        match result {
            Ok(Joined::Parked) => {}
            Ok(Joined::Now(reply)) => host.reply(call.id, reply.into()),
            Ok(Joined::OnceCommitted(reply)) => {
                self.answer(host, call, Outcome { shard, result: Ok(reply) }, move |it| {
                    it.unwrap_or_else(refusal)
                })
            }
            Err(error) => host.reply(call.id, refusal(error).into()),
        }
    }

    fn check_join(&self, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        if request.group_id.is_empty() {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        let session = request.session_timeout_ms;
        if session < 0 || !self.config.classic_session_timeouts.contains(&millis(session)) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let names = request.protocols.iter().map(|protocol| &protocol.name);
        let mut texts =
            names.chain([&request.member_id, &request.protocol_type]).chain(&request.group_instance_id);
        let bytes: usize = request.protocols.iter().map(|it| it.name.len() + it.metadata.len()).sum();
        if bytes <= MAX_PROTOCOL_BYTES && texts.all(|text| fits(text)) {
            Ok(())
        } else {
            Err(ErrorCode::INVALID_REQUEST)
        }
    }

    pub fn sync_group(&mut self, host: &mut dyn Host, call: &Call, request: SyncGroupRequest) {
        let names_protocol = request.protocol_type.is_some() && request.protocol_name.is_some();
        if call.version >= 5 && !names_protocol {
            return host.reply(call.id, sync_refusal(ErrorCode::INCONSISTENT_GROUP_PROTOCOL).into());
        }
        let instance = request.group_instance_id.as_ref();
        let sender = Sender { member: &request.member_id, instance, generation: request.generation_id };
        let Outcome { shard, result } = self.serve_member(host, &request.group_id, |group, cx| {
            Ok(group.sync(cx, call.id, sender, &request)?)
        });
        match result {
            Ok(None) => {}
            Ok(Some(reply)) => self.answer(host, call, Outcome { shard, result: Ok(reply) }, |result| {
                result.unwrap_or_else(|error| sync_refusal(error.code))
            }),
            Err(error) => host.reply(call.id, sync_refusal(error.code).into()),
        }
    }

    /// Answered without waiting for the log. The reply assigns nothing, and a slow follower must not end sessions.
    pub fn heartbeat(&mut self, host: &mut dyn Host, call: &Call, request: HeartbeatRequest) {
        let instance = request.group_instance_id.as_ref();
        let sender = Sender { member: &request.member_id, instance, generation: request.generation_id };
        let outcome =
            self.serve_member(host, &request.group_id, |group, cx| Ok(group.heartbeat(cx, sender)?));
        host.reply(call.id, HeartbeatResponse::default().with_error_code(code_of(&outcome.result).0).into());
    }

    pub fn leave_group(&mut self, host: &mut dyn Host, call: &Call, request: LeaveGroupRequest) {
        let batched = call.version >= 3;
        let said = request.members.first().and_then(|it| it.reason.as_ref()).map(own).unwrap_or_default();
        let leaving: Vec<LeavingMember> = if batched {
            request.members.into_iter().map(|member| (member.member_id, member.group_instance_id)).collect()
        } else {
            vec![(request.member_id, None)]
        };
        let outcome = self.serve_member(host, &request.group_id, |group, cx| {
            let left = |(id, _): &LeavingMember| GroupReason::Left { member: own(id), said: said.clone() };
            cx.reasons.extend(leaving.iter().map(left));
            group.leave(cx, &leaving)
        });
        self.answer(host, call, outcome, move |result| match result {
            Err(error) => LeaveGroupResponse::default().with_error_code(error.code.0),
            Ok(errors) if !batched => LeaveGroupResponse::default().with_error_code(errors[0].0),
            Ok(errors) => {
                let members = leaving.into_iter().zip(errors).map(|((id, instance), error)| {
                    MemberResponse::default()
                        .with_member_id(id)
                        .with_group_instance_id(instance)
                        .with_error_code(error.0)
                });
                LeaveGroupResponse::default().with_members(members.collect())
            }
        });
    }

    /// Runs a request of the classic protocol, unless it has no group id.
    fn serve_member<T>(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        operation: impl FnOnce(&mut Membership, &mut Context) -> Result<T, ApiError>,
    ) -> Outcome<T> {
        if id.is_empty() {
            return Outcome::refused(ErrorCode::INVALID_GROUP_ID);
        }
        self.operate(host, id, |group, cx| operation(&mut group.membership, cx))
    }

    pub fn consumer_group_heartbeat(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: ConsumerGroupHeartbeatRequest,
    ) {
        let outcome = match self.check_consumer_heartbeat(host.image(), call.version, &request) {
            Ok(()) => self.operate(host, &request.group_id, |group, cx| {
                group.membership.consumer_heartbeat(cx, call, &request)
            }),
            Err(error) => Outcome::refused(error),
        };
        self.answer(host, call, outcome, |result| {
            result.unwrap_or_else(|error| {
                ConsumerGroupHeartbeatResponse::default()
                    .with_error_code(error.code.0)
                    .with_error_message(error.message.map(text))
            })
        });
    }

    fn check_consumer_heartbeat(
        &self,
        image: &MetadataImage,
        version: i16,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<(), ApiError> {
        self.check_consumer_protocol_is_on(image)?;
        if let Some(reason) = why_invalid(version, request) {
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        if request.server_assignor.as_ref().is_some_and(|name| self.config.assignor(name).is_none()) {
            let known =
                Vec::from_iter(self.config.assignors.iter().map(|assignor| assignor.name())).join(", ");
            return Err(ErrorCode::UNSUPPORTED_ASSIGNOR.because(format!("the assignors here are {known}")));
        }
        Ok(())
    }

    pub(super) fn check_consumer_protocol_is_on(&self, image: &MetadataImage) -> Result<(), ApiError> {
        let reason = if !image.rules().has_consumer_protocol {
            "the consumer protocol needs group.version 1, which comes with Kafka 4.0"
        } else if !self.config.consumer_protocol_on {
            "group.coordinator.rebalance.protocols does not list consumer"
        } else {
            return Ok(());
        };
        Err(ErrorCode::UNSUPPORTED_VERSION.because(reason))
    }
}

fn why_invalid(version: i16, request: &ConsumerGroupHeartbeatRequest) -> Option<&'static str> {
    let blank = |text: &StrBytes| text.trim().is_empty();
    let (epoch, joining) = (request.member_epoch, request.member_epoch == JOINING);
    let topics = request.subscribed_topic_names.iter().flatten().map(|name| &name.0);
    let mut texts = (topics.chain([&request.member_id])).chain(
        [&request.instance_id, &request.rack_id, &request.subscribed_topic_regex].into_iter().flatten(),
    );
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let checks = [
        (blank(&request.group_id), "the group id is empty"),
        (
            blank(&request.member_id) && (version >= 1 || epoch > JOINING || epoch == LEAVING),
            "the member id is empty",
        ),
        (request.instance_id.as_ref().is_some_and(blank), "the instance id is empty"),
        (request.rack_id.as_ref().is_some_and(blank), "the rack is empty"),
        (!texts.all(|text| fits(text)), "a text is longer than 32767 bytes"),
        (joining && request.rebalance_timeout_ms == -1, "a join needs a rebalance timeout"),
        (joining && !subscribes, "a join needs topic names or a regular expression"),
        (joining && !owns_nothing, "a join needs an empty list of owned partitions"),
        (
            epoch == LEAVING_TEMPORARILY && request.instance_id.is_none(),
            "only a static member can leave for a while",
        ),
        (epoch < LEAVING && epoch != LEAVING_TEMPORARILY, "the member epoch is invalid"),
    ];
    checks.into_iter().find_map(|(found, reason)| found.then_some(reason))
}
