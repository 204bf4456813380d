//! ConsumerGroupHeartbeat, by which a member joins, stays, learns its partitions and leaves.

use std::sync::Arc;

use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, Mark, PartitionId};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{text, topic_id, wire_uuid};

use super::by_topic;
use super::draft::{Draft, topics_matching};
use crate::group::context::{Context, Timer};
use crate::group::ids::{MemberId, Partitions, own};
use crate::group::records::{ConsumerRecord, CurrentAssignment, Member};

/// The member epochs that have a meaning of their own.
pub(crate) const JOINING: i32 = 0;
pub(crate) const LEAVING: i32 = -1;
/// A static member that is restarting, and keeps its partitions meanwhile.
pub(crate) const LEAVING_TEMPORARILY: i32 = -2;

type Request = ConsumerGroupHeartbeatRequest;
type Response = ConsumerGroupHeartbeatResponse;

impl Draft {
    pub(crate) fn heartbeat(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &Request,
    ) -> Result<Response, ApiError> {
        // In version 0 it is the broker that picks a new member's id.
        let id = if request.member_id.is_empty() {
            text(cx.host.rng().uuid().to_string())
        } else {
            own(&request.member_id)
        };
        let reply = Response::default().with_member_id(Some(id.clone()));
        self.caller = cx.host.hides_topics().then(|| call.clone());
        if request.member_epoch < JOINING {
            self.depart(cx, &id, request)?;
            return Ok(reply.with_member_epoch(request.member_epoch));
        }

        let owned = owned_partitions(request);
        self.admit(cx, &id, request, owned.as_ref())?;
        let before = self.group.current.get(&id).cloned();
        let member = self.group.members.get(&id).map(|member| Member::clone(member)).unwrap_or_default();
        self.put_member(cx, &id, member.updated(cx, call, request)?);
        self.advance(cx, &id, owned.as_ref());

        let current = self.group.current(&id);
        // A client sends every field again after any error, as it may have missed an assignment.
        let is_full_request = request.rebalance_timeout_ms != -1
            && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some())
            && owned.is_some();
        let tell = is_full_request
            || request.member_epoch == JOINING
            || before.is_none_or(|before| before.assigned != current.assigned);
        let interval = cx.config.of_group(cx.host.image(), cx.id).heartbeat_interval();
        Ok(reply
            .with_member_epoch(current.epoch)
            .with_heartbeat_interval_ms(interval.as_millis().try_into().unwrap_or(i32::MAX))
            .with_assignment(tell.then(|| assignment(&current.assigned))))
    }

    fn depart(&mut self, cx: &Context, id: &MemberId, request: &Request) -> Result<(), ErrorCode> {
        self.group.check_member(id, request.instance_id.as_ref())?;
        if request.member_epoch == LEAVING {
            return self.fence(cx, [id]);
        }
        // It has stopped reading, so whatever it was giving up is free. Its session runs on.
        let away = CurrentAssignment {
            epoch: LEAVING_TEMPORARILY,
            revoking: Partitions::new(),
            older: Default::default(),
            ..self.group.current(id).clone()
        };
        self.write(ConsumerRecord::CurrentAssignment(id.clone(), Some(Arc::new(away))));
        self.set_timer(Timer::Rebalance(id.clone()), None);
        Ok(())
    }

    /// Checks that the sender is a member at a valid epoch, or may become one.
    fn admit(
        &mut self,
        cx: &Context,
        id: &MemberId,
        request: &Request,
        owned: Option<&Partitions>,
    ) -> Result<(), ErrorCode> {
        let instance = request.instance_id.as_ref();
        self.group.check_size(cx, id, instance)?;
        let joining = request.member_epoch == JOINING;
        if let Some(instance) = instance.filter(|_| joining) {
            return self.claim_instance(cx, id, instance);
        }
        if !joining {
            self.group.check_member(id, instance)?;
        } else if cx.config.behaviour.rejoins_in_any_epoch {
            return Ok(());
        }
        // Kafka 4.1 checks even a join against the epoch that it knows for that member id.
        let current = self.group.current(id);
        current.check_heartbeat(request.member_epoch, owned)?;
        if request.member_epoch != current.epoch {
            cx.mark(Mark::PreviousMemberEpochForgiven);
        }
        Ok(())
    }

    /// A static member joins only once the holder of its instance id has left, even if it is that holder itself.
    fn claim_instance(&mut self, cx: &Context, id: &MemberId, instance: &StrBytes) -> Result<(), ErrorCode> {
        let Some(holder) = self.group.instances.get(instance).cloned() else { return Ok(()) };
        // A classic member has no way to release its instance id.
        if self.group.current(&holder).epoch != LEAVING_TEMPORARILY
            && self.group.members[&holder].classic.is_none()
        {
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
        }
        if holder != *id && self.group.members.contains_key(id) {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.replace_member(cx, &holder, id);
        Ok(())
    }
}

impl Member {
    /// Takes the fields that a heartbeat sends. Those that it leaves out have not changed.
    fn updated(mut self, cx: &Context, call: &Call, request: &Request) -> Result<Self, ApiError> {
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
            topics_matching(regex, cx.host.image()).map_err(|error| {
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
