//! The requests of group members.

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, HeartbeatResponse,
    JoinGroupRequest, LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode};
use mootlog_protocol::Call;
use mootlog_protocol::wire::text;

use super::code_of;
use crate::group::classic::{join_refusal, sync_refusal};
use crate::group::consumer::{JOINING, LEAVING, LEAVING_FOR_A_WHILE};
use crate::group::context::Context;
use crate::group::membership::{Joined, Leaver, Membership, Sender};
use crate::group::records::fits;
use crate::group::waits::Outcome;
use crate::group::{GroupCoordinator, millis};
use crate::host::Host;

/// The most bytes in the protocols of one classic member, which are kept in memory before any is written.
const MAX_PROTOCOL_BYTES: usize = 16 << 20;

impl GroupCoordinator {
    pub fn join_group(&mut self, host: &mut dyn Host, call: &Call, request: JoinGroupRequest) {
        let Outcome { shard, result } =
            self.serve_member(host, &request.group_id, self.check_join(&request), |group, cx| {
                group.join(cx, call, &request)
            });
        let version = call.version;
        match result {
            Ok(Joined::Parked) => {}
            Ok(Joined::Now(reply)) => host.reply(call.id, reply.into()),
            Ok(Joined::OnceCommitted(reply)) => {
                self.answer(host, call, Outcome { shard, result: Ok(reply) }, move |result| {
                    result.unwrap_or_else(|error| join_refusal(version, error.code, request.member_id))
                })
            }
            Err(error) => host.reply(call.id, join_refusal(version, error.code, request.member_id).into()),
        }
    }

    fn check_join(&self, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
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
        let checked = if call.version < 5 || names_protocol {
            Ok(())
        } else {
            Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)
        };
        let instance = request.group_instance_id.as_ref();
        let sender = Sender { member: &request.member_id, instance, generation: request.generation_id };
        let Outcome { shard, result } = self.serve_member(host, &request.group_id, checked, |group, cx| {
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

    /// The answer grants nothing, so it does not wait for the log: a slow follower must not end sessions.
    pub fn heartbeat(&mut self, host: &mut dyn Host, call: &Call, request: HeartbeatRequest) {
        let instance = request.group_instance_id.as_ref();
        let sender = Sender { member: &request.member_id, instance, generation: request.generation_id };
        let outcome =
            self.serve_member(host, &request.group_id, Ok(()), |group, cx| Ok(group.heartbeat(cx, sender)?));
        host.reply(call.id, HeartbeatResponse::default().with_error_code(code_of(&outcome.result).0).into());
    }

    pub fn leave_group(&mut self, host: &mut dyn Host, call: &Call, request: LeaveGroupRequest) {
        let batched = call.version >= 3;
        let leavers: Vec<Leaver> = if batched {
            request.members.into_iter().map(|member| (member.member_id, member.group_instance_id)).collect()
        } else {
            vec![(request.member_id, None)]
        };
        let outcome =
            self.serve_member(host, &request.group_id, Ok(()), |group, cx| group.leave(cx, &leavers));
        self.answer(host, call, outcome, move |result| match result {
            Err(error) => LeaveGroupResponse::default().with_error_code(error.code.0),
            Ok(errors) if !batched => LeaveGroupResponse::default().with_error_code(errors[0].0),
            Ok(errors) => {
                let members = leavers.into_iter().zip(errors).map(|((id, instance), error)| {
                    MemberResponse::default()
                        .with_member_id(id)
                        .with_group_instance_id(instance)
                        .with_error_code(error.0)
                });
                LeaveGroupResponse::default().with_members(members.collect())
            }
        });
    }

    /// Runs a request of the classic protocol, unless it has no group id or has failed its own checks.
    fn serve_member<T>(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        checked: Result<(), ErrorCode>,
        operation: impl FnOnce(&mut Membership, &mut Context) -> Result<T, ApiError>,
    ) -> Outcome<T> {
        match checked {
            _ if id.is_empty() => Outcome::refused(ErrorCode::INVALID_GROUP_ID),
            Err(error) => Outcome::refused(error),
            Ok(()) => self.operate(host, id, |group, cx| operation(&mut group.membership, cx)),
        }
    }

    pub fn consumer_group_heartbeat(
        &mut self,
        host: &mut dyn Host,
        call: &Call,
        request: ConsumerGroupHeartbeatRequest,
    ) {
        let outcome = match self.check_consumer_heartbeat(call.version, &request) {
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
        version: i16,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<(), ApiError> {
        self.check_consumer_protocol_is_on()?;
        if let Some(flaw) = flaw_in(version, request) {
            return Err(ErrorCode::INVALID_REQUEST.because(flaw));
        }
        if request.server_assignor.as_ref().is_some_and(|name| self.config.assignor(name).is_none()) {
            let known =
                Vec::from_iter(self.config.assignors.iter().map(|assignor| assignor.name())).join(", ");
            return Err(ErrorCode::UNSUPPORTED_ASSIGNOR.because(format!("the assignors here are {known}")));
        }
        Ok(())
    }

    pub(super) fn check_consumer_protocol_is_on(&self) -> Result<(), ApiError> {
        if self.config.consumer_protocol_on {
            return Ok(());
        }
        Err(ErrorCode::UNSUPPORTED_VERSION
            .because("group.coordinator.rebalance.protocols does not list consumer"))
    }
}

fn flaw_in(version: i16, request: &ConsumerGroupHeartbeatRequest) -> Option<&'static str> {
    let blank = |text: &StrBytes| text.trim().is_empty();
    let (epoch, joining) = (request.member_epoch, request.member_epoch == JOINING);
    let topics = request.subscribed_topic_names.iter().flatten().map(|name| &name.0);
    let mut texts = (topics.chain([&request.member_id])).chain(
        [&request.instance_id, &request.rack_id, &request.subscribed_topic_regex].into_iter().flatten(),
    );
    let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let flaws = [
        (blank(&request.group_id), "the group id is empty"),
        (blank(&request.member_id) && (version >= 1 || !joining), "the member id is empty"),
        (request.instance_id.as_ref().is_some_and(blank), "the instance id is empty"),
        (request.rack_id.as_ref().is_some_and(blank), "the rack is empty"),
        (!texts.all(|text| fits(text)), "a text is longer than 32767 bytes"),
        (joining && request.rebalance_timeout_ms == -1, "a join needs a rebalance timeout"),
        (joining && !subscribes, "a join needs topic names or a regular expression"),
        (joining && !owns_nothing, "a join needs an empty list of owned partitions"),
        (
            epoch == LEAVING_FOR_A_WHILE && request.instance_id.is_none(),
            "only a static member can leave for a while",
        ),
        (epoch < LEAVING && epoch != LEAVING_FOR_A_WHILE, "the member epoch is invalid"),
    ];
    flaws.into_iter().find_map(|(found, flaw)| found.then_some(flaw))
}
