//! ConsumerGroupHeartbeat, by which a member joins, stays, learns its partitions and leaves.

use std::sync::Arc;

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, Mark, PartitionId};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, topic_id, wire_uuid};

use super::draft::Draft;
use super::{Member, Partitions, Progress, by_topic};
use crate::group::context::{Context, Timer};
use crate::group::membership::Membership;
use crate::group::records::ConsumerRecord;
use crate::group::{MemberId, own};
use crate::pattern::whole_match;

/// The member epochs that have a meaning of their own.
pub(crate) const JOINING: i32 = 0;
pub(crate) const LEAVING: i32 = -1;
/// That of a static member which is restarting, and keeps its partitions meanwhile.
pub(crate) const LEAVING_FOR_A_WHILE: i32 = -2;

type Request = ConsumerGroupHeartbeatRequest;
type Response = ConsumerGroupHeartbeatResponse;

impl Membership {
    pub(crate) fn consumer_heartbeat(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &Request,
    ) -> Result<Response, ApiError> {
        let mut draft = self.draft_for(cx, request)?;
        // In version 0 it is the broker that picks a new member's id.
        let id = if request.member_id.is_empty() {
            text(cx.host.rng().uuid().to_string())
        } else {
            own(&request.member_id)
        };
        let reply = Response::default().with_member_id(Some(id.clone()));
        if request.member_epoch < JOINING {
            self.depart(cx, draft, &id, request)?;
            return Ok(reply.with_member_epoch(request.member_epoch));
        }

        let owned = owned_partitions(request);
        draft.admit(cx, &id, request, owned.as_ref())?;
        let before = draft.group.progress.get(&id).cloned();
        let member = draft.group.members.get(&id).map(|member| Member::clone(member)).unwrap_or_default();
        draft.put_member(cx, &id, member.updated(call, request)?);
        draft.advance(cx, &id, owned.as_ref());

        let progress = draft.group.progress(&id);
        // A client sends every field again after any error, as it may have missed an assignment.
        let starts_afresh = request.rebalance_timeout_ms != -1
            && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
            && owned.is_some();
        let tell = starts_afresh || before.is_none_or(|before| before.assigned != progress.assigned);
        let interval = cx.config.of_group(cx.host.image(), cx.id).heartbeat_interval();
        let reply = reply
            .with_member_epoch(progress.epoch)
            .with_heartbeat_interval_ms(interval.as_millis().try_into().unwrap_or(i32::MAX))
            .with_assignment(tell.then(|| assignment(&progress.assigned)));
        self.adopt(cx, draft)?;
        Ok(reply)
    }

    fn draft_for(&self, cx: &Context, request: &Request) -> Result<Draft, ApiError> {
        let not_found = |why: &str| ErrorCode::GROUP_ID_NOT_FOUND.because(format!("group {} {why}", cx.id));
        match (self, request.member_epoch) {
            (Self::Consumer(group), _) => Ok(Draft::of(group)),
            (Self::Absent, JOINING) => cx.check_room_for_group().map(|()| Draft::default()),
            (Self::Absent, _) => Err(not_found("does not exist")),
            (Self::Classic(group), JOINING) if group.is_empty() => Ok(Draft::default()),
            (Self::Classic(group), JOINING) => Draft::upgrading(cx, group)
                .map_err(|why| not_found(&format!("is a classic group that cannot be converted, as {why}"))),
            (Self::Classic(_), _) => Err(not_found("is not a consumer group")),
        }
    }

    fn depart(
        &mut self,
        cx: &mut Context,
        mut draft: Draft,
        id: &MemberId,
        request: &Request,
    ) -> Result<(), ErrorCode> {
        draft.group.check_member(id, request.instance_id.as_ref())?;
        if request.member_epoch == LEAVING {
            draft.remove_member(id);
            return self.adopt_removal(cx, draft);
        }
        // It has stopped reading, so whatever it was giving up is free. Its session runs on.
        let progress = draft.group.progress(id).clone();
        let away = Progress { epoch: LEAVING_FOR_A_WHILE, revoking: Partitions::new(), ..progress };
        draft.write(ConsumerRecord::Progress(id.clone(), Some(Arc::new(away))));
        draft.set_timer(Timer::Rebalance(id.clone()), None);
        self.adopt(cx, draft)
    }
}

impl Draft {
    /// Checks that the sender is a member in good standing, or may become one.
    fn admit(
        &mut self,
        cx: &Context,
        id: &MemberId,
        request: &Request,
        owned: Option<&Partitions>,
    ) -> Result<(), ErrorCode> {
        let instance = request.instance_id.as_ref();
        self.group.check_size(cx, id, instance)?;
        if request.member_epoch != JOINING {
            self.group.check_member(id, instance)?;
            let progress = self.group.progress(id);
            progress.check_heartbeat(request.member_epoch, owned)?;
            if request.member_epoch != progress.epoch {
                cx.mark(Mark::PreviousMemberEpochForgiven);
            }
            return Ok(());
        }
        let holder = instance.and_then(|instance| self.group.instances.get(instance));
        let Some(holder) = holder.filter(|holder| *holder != id).cloned() else { return Ok(()) };
        // A classic member has no way to release its instance id.
        if self.group.progress(&holder).epoch != LEAVING_FOR_A_WHILE
            && self.group.members[&holder].classic.is_none()
        {
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
        }
        if self.group.members.contains_key(id) {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.replace_member(cx, &holder, id);
        Ok(())
    }
}

impl Member {
    /// Takes the fields that a heartbeat sends. Those that it leaves out have not changed.
    fn updated(mut self, call: &Call, request: &Request) -> Result<Self, ApiError> {
        let latest = |sent: &Option<StrBytes>, known| sent.as_ref().map(own).or(known);
        self.instance = latest(&request.instance_id, self.instance);
        self.rack = latest(&request.rack_id, self.rack);
        self.assignor = latest(&request.server_assignor, self.assignor);
        if request.rebalance_timeout_ms != -1 {
            self.rebalance_timeout_ms = request.rebalance_timeout_ms;
        }
        if let Some(names) = &request.subscribed_topic_names {
            self.topics = names.iter().map(|name| name.as_str().into()).collect();
        }
        if let Some(regex) = request.subscribed_topic_regex.as_ref().filter(|regex| **regex != self.regex) {
            whole_match(regex).map_err(|error| {
                ErrorCode::INVALID_REGULAR_EXPRESSION
                    .because(format!("the subscription's pattern is invalid: {error}"))
            })?;
            self.regex = own(regex);
        }
        Ok(Self {
            client_id: own(&call.client_id),
            client_host: text(&*call.client_host),
            classic: None,
            ..self
        })
    }
}

fn owned_partitions(request: &Request) -> Option<Partitions> {
    let topics = request.topic_partitions.as_ref()?.iter();
    let partitions = topics.flat_map(|topic| {
        topic.partitions.iter().map(|index| PartitionId::new(topic_id(topic.topic_id), *index))
    });
    Some(partitions.collect())
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics = by_topic(partitions).into_iter().map(|(topic, indexes)| {
        TopicPartitions::default().with_topic_id(wire_uuid(topic)).with_partitions(indexes)
    });
    Assignment::default().with_topic_partitions(topics.collect())
}
