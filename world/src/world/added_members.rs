//! The consumers of `add-member`, which join a group, take their share of its partitions and read nothing.
//!
//! Each is a small client that hands its requests straight to the group's coordinator. The coordinator treats it as
//! any other member, so it outlives a fail-over, while rules and the verdict never see it.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, NodeId, Timers};
use mootlog_coordinator::group::Joining;
use mootlog_protocol::wire::{Request, Response, text, topic_name};
use mootlog_protocol::{Call, CallId, ConnectionId};

use super::World;
use crate::CommandError;

/// It sorts before the ids of the usual clients, so the range assignor gives it even a topic's only partition.
const CLIENT_ID: &str = "added-member";
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(200);
/// How long it tries to leave a group that has no coordinator. After that its session has to run out.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MEMBERS: usize = 1000;
/// The member epoch that leaves a consumer or share group.
const LEAVING: i32 = -1;

#[derive(Debug, Default)]
pub(super) struct AddedMembers {
    /// How many there have been. Their connections count down from the highest number, which no driver reaches.
    count: u64,
    members: BTreeMap<ConnectionId, Member>,
    wakeups: Timers<ConnectionId>,
}

#[derive(Debug)]
struct Member {
    group: GroupId,
    joining: Joining,
    until: MonoTime,
    phase: Phase,
    /// Empty until the coordinator has named it.
    id: StrBytes,
    /// Its generation, or its member epoch.
    generation: i32,
    /// The id that it picks itself in a share group.
    own_id: StrBytes,
    owned: Vec<TopicPartitions>,
    calls: u64,
    /// The broker, and its run, that has yet to answer the last call.
    awaited: Option<(NodeId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Not in the group, which it joins as soon as that has a member of its own.
    Outside,
    Join,
    Sync,
    Heartbeat,
    Leave,
}

impl AddedMembers {
    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.wakeups.next_deadline()
    }

    /// Whether a call on this connection is that of an added member, which may have left by now.
    pub(super) fn owns(&self, connection: ConnectionId) -> bool {
        u64::MAX - connection.0 < self.count
    }

    pub(super) fn take_reply(&mut self, call: CallId, response: &Response, now: MonoTime) {
        let member = self.members.get_mut(&call.connection).filter(|it| it.calls == call.sequence);
        if let Some(member) = member
            && member.take_reply(response)
        {
            self.wakeups.set(call.connection, now);
        }
    }
}

impl World {
    pub(super) fn add_member(&mut self, group: &str, span: Duration) -> Result<(), CommandError> {
        if span.is_zero() {
            return Err(CommandError::Malformed("an added member stays for more than no time".into()));
        }
        if self.added_members.members.len() == MAX_MEMBERS {
            return Err(CommandError::Refused(format!("at most {MAX_MEMBERS} members are added at once")));
        }
        let member = Member {
            group: GroupId(text(group)),
            joining: self.at_group(group, |broker| broker.joining(group, CLIENT_ID))?,
            until: self.now.mono + span,
            phase: Phase::Join,
            id: StrBytes::new(),
            generation: 0,
            own_id: text(format!("{CLIENT_ID}-{}", self.added_members.count)),
            owned: Vec::new(),
            calls: 0,
            awaited: None,
        };
        let connection = ConnectionId(u64::MAX - self.added_members.count);
        self.added_members.count += 1;
        self.added_members.members.insert(connection, member);
        self.added_members.wakeups.set(connection, self.now.mono);
        Ok(())
    }

    /// Lets the member that is due send its next request, if it has one.
    pub(super) fn wake_added_member(&mut self) -> Option<ConnectionId> {
        let now = self.now.mono;
        let connection = self.added_members.wakeups.pop_due(now)?;
        let mut member = self.added_members.members.remove(&connection)?;
        let group = member.group.clone();
        if member.until <= now {
            if member.id.is_empty() || member.until + LEAVE_TIMEOUT <= now {
                return Some(connection);
            }
            // A JoinGroup that is parked must not keep it from leaving.
            if std::mem::replace(&mut member.phase, Phase::Leave) != Phase::Leave {
                member.awaited = None;
            }
        } else if member.phase == Phase::Outside
            && let Ok(joining) = self.at_group(&group, |broker| broker.joining(&group, CLIENT_ID))
        {
            (member.joining, member.phase) = (joining, Phase::Join);
        }
        let coordinator = self.coordinator_of(&group).ok().filter(|id| self.machines[*id].is_awake());
        let coordinator =
            coordinator.map(|id| (id, self.machines[id].run)).filter(|it| member.awaited != Some(*it));
        let next = coordinator.zip(member.request());
        if next.is_some() {
            (member.calls, member.awaited) = (member.calls + 1, coordinator);
        }
        let wakeup = now + HEARTBEAT_INTERVAL;
        self.added_members
            .wakeups
            .set(connection, if member.until > now { wakeup.min(member.until) } else { wakeup });
        let id = CallId { connection, sequence: member.calls };
        self.added_members.members.insert(connection, member);
        if let Some(((node, _), (version, request))) = next {
            let (client_id, client_host) = (CLIENT_ID.into(), "/127.0.0.1".into());
            let call = Call {
                id,
                version,
                client_id,
                client_host,
                listener: "".into(),
                principal: mootlog_protocol::Principal::cluster(),
            };
            self.with_broker(node, |broker| broker.handle(call, request));
        }
        Some(connection)
    }
}

impl Member {
    /// Its next request, with the version.
    fn request(&self) -> Option<(i16, Request)> {
        let (group, id) = (self.group.clone(), self.id.clone());
        Some(match (&self.joining, self.phase) {
            (_, Phase::Outside) => return None,
            (
                Joining::Classic { protocol, subscription, session_timeout_ms, rebalance_timeout_ms },
                Phase::Join,
            ) => {
                let offer = JoinGroupRequestProtocol::default().with_name(protocol.clone());
                let request = (JoinGroupRequest::default().with_group_id(group).with_member_id(id))
                    .with_session_timeout_ms(*session_timeout_ms)
                    .with_rebalance_timeout_ms(*rebalance_timeout_ms)
                    .with_protocol_type("consumer".into())
                    .with_protocols(vec![offer.with_metadata(subscription.clone())]);
                (4, Request::JoinGroup(request))
            }
            (Joining::Classic { .. }, Phase::Sync) => {
                let request = SyncGroupRequest::default().with_group_id(group).with_member_id(id);
                (2, Request::SyncGroup(request.with_generation_id(self.generation)))
            }
            (Joining::Classic { .. }, Phase::Heartbeat) => {
                let request = HeartbeatRequest::default().with_group_id(group).with_member_id(id);
                (2, Request::Heartbeat(request.with_generation_id(self.generation)))
            }
            (Joining::Classic { .. }, Phase::Leave) => {
                (2, Request::LeaveGroup(LeaveGroupRequest::default().with_group_id(group).with_member_id(id)))
            }
            // In version 0 the coordinator picks the member's id.
            (Joining::Consumer { topics }, phase) => {
                let request =
                    (ConsumerGroupHeartbeatRequest::default().with_group_id(group).with_member_id(id))
                        .with_member_epoch(if phase == Phase::Leave { LEAVING } else { self.generation })
                        .with_rebalance_timeout_ms(LEAVE_TIMEOUT.as_millis() as i32)
                        .with_subscribed_topic_names(Some(topics.iter().map(|it| topic_name(it)).collect()))
                        .with_topic_partitions(Some(self.owned.clone()));
                (0, Request::ConsumerGroupHeartbeat(request))
            }
            (Joining::Share { topics }, phase) => {
                let request = (ShareGroupHeartbeatRequest::default()
                    .with_group_id(group)
                    .with_member_id(self.own_id.clone()))
                .with_member_epoch(if phase == Phase::Leave { LEAVING } else { self.generation })
                .with_subscribed_topic_names(Some(topics.iter().map(|it| topic_name(it)).collect()));
                (1, Request::ShareGroupHeartbeat(request))
            }
        })
    }

    /// Returns whether its next request follows at once.
    fn take_reply(&mut self, response: &Response) -> bool {
        self.awaited = None;
        let before = self.phase;
        self.phase = match (response, response.first_error()) {
            (_, Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::GROUP_ID_NOT_FOUND)) => {
                self.forget_membership()
            }
            (_, None) if before == Phase::Leave => self.forget_membership(),
            (_, Some(_)) if before == Phase::Leave => Phase::Leave,
            (Response::JoinGroup(joined), Some(ErrorCode::MEMBER_ID_REQUIRED)) => {
                self.id = joined.member_id.clone();
                return true;
            }
            // It has no assignor to run. By leaving, it has the group choose another leader.
            (Response::JoinGroup(joined), None) if joined.leader == joined.member_id => Phase::Leave,
            (Response::JoinGroup(joined), None) => {
                self.generation = joined.generation_id;
                Phase::Sync
            }
            (Response::ConsumerGroupHeartbeat(reply), None) => {
                (self.id, self.generation) =
                    (reply.member_id.clone().unwrap_or_default(), reply.member_epoch);
                if let Some(assignment) = &reply.assignment {
                    self.owned = Vec::from_iter(assignment.topic_partitions.iter().map(|it| {
                        TopicPartitions::default()
                            .with_topic_id(it.topic_id)
                            .with_partitions(it.partitions.clone())
                    }));
                }
                Phase::Heartbeat
            }
            (Response::ShareGroupHeartbeat(reply), None) => {
                (self.id, self.generation) = (self.own_id.clone(), reply.member_epoch);
                Phase::Heartbeat
            }
            (_, None) => Phase::Heartbeat,
            (_, Some(ErrorCode::FENCED_MEMBER_EPOCH)) => Phase::Leave,
            (Response::Heartbeat(_), Some(ErrorCode::NOT_COORDINATOR)) => Phase::Heartbeat,
            (_, Some(_)) => Phase::Join,
        };
        self.phase != before && matches!(self.phase, Phase::Join | Phase::Sync | Phase::Leave)
    }

    fn forget_membership(&mut self) -> Phase {
        (self.id, self.generation, self.owned) = Default::default();
        Phase::Outside
    }
}
