//! JoinGroup: how members enter a classic group, return to it, or replace a static member.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, Mark};
use mootlog_protocol::Call;
use mootlog_protocol::wire::{millis, text};

use super::sync::sync_refusal;
use super::{ClassicGroup, Member, State};
use crate::event::GroupReason;
use crate::group::context::{Context, Timer};
use crate::group::ids::{MemberId, own};
use crate::group::protocols::Protocol;
use crate::group::records;

/// How long a new member may wait for its first generation. A client that gives up on that join comes back under
/// another id, and without this limit its old id would stay in the group.
const FIRST_JOIN_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// The first version that can tell a leader to keep the present assignment (KIP-814).
const SKIP_ASSIGNMENT_VERSION: i16 = 9;

/// When a JoinGroup is answered.
pub(crate) enum Joined {
    /// The group has taken the call, and answers it at the end of the join phase.
    Parked,
    Now(JoinGroupResponse),
    OnceCommitted(JoinGroupResponse),
}

pub(crate) fn join_refusal(version: i16, error: ErrorCode, member: MemberId) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(error.0)
        .with_protocol_name((version < 7).then(StrBytes::new))
        .with_member_id(member)
}

/// Whether the client is to be sent back for a second join, with the id that it is given (KIP-394).
pub(crate) fn needs_member_id(call: &Call, request: &JoinGroupRequest) -> bool {
    call.version >= 4 && request.member_id.is_empty() && request.group_instance_id.is_none()
}

fn new_member_id(cx: &mut Context, call: &Call, request: &JoinGroupRequest) -> MemberId {
    // Cutting an absurd prefix short keeps the id within what a string on the wire can hold.
    let prefix: String =
        request.group_instance_id.as_ref().unwrap_or(&call.client_id).chars().take(4096).collect();
    let unique = uuid::Uuid::from_u128(cx.host.rng().uuid().as_u128());
    text(format!("{prefix}-{unique}"))
}

fn rebalance_timeout_ms(call: &Call, request: &JoinGroupRequest) -> i32 {
    if call.version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms }
}

impl Member {
    pub(crate) fn joining(call: &Call, request: &JoinGroupRequest) -> Self {
        Self {
            instance: request.group_instance_id.as_ref().map(own),
            client_id: own(&call.client_id),
            client_host: text(&*call.client_host),
            rebalance_timeout_ms: rebalance_timeout_ms(call, request),
            session_timeout_ms: request.session_timeout_ms,
            protocols: Protocol::offered_in(request),
            assignment: Bytes::new(),
            is_new: true,
        }
    }

    /// This member with the protocols and timeouts of a later join. As in Kafka, its client id stays.
    fn updated(&self, Self { rebalance_timeout_ms, session_timeout_ms, protocols, .. }: Self) -> Self {
        Self { rebalance_timeout_ms, session_timeout_ms, protocols, ..self.clone() }
    }
}

impl ClassicGroup {
    pub(crate) fn join(&mut self, cx: &mut Context, call: &Call, request: &JoinGroupRequest) -> Joined {
        let id = own(&request.member_id);
        if !self.has_room_for(cx, &id) {
            self.remove(cx, &id);
            return Joined::Now(join_refusal(
                call.version,
                ErrorCode::GROUP_MAX_SIZE_REACHED,
                MemberId::new(),
            ));
        }
        self.admit(cx, call, id.clone(), request).unwrap_or_else(|error| {
            // Kafka names the member in a refusal, but not when it has failed itself.
            let named = if error == ErrorCode::UNKNOWN_SERVER_ERROR { MemberId::new() } else { id };
            Joined::Now(join_refusal(call.version, error, named))
        })
    }

    fn admit(
        &mut self,
        cx: &mut Context,
        call: &Call,
        id: MemberId,
        request: &JoinGroupRequest,
    ) -> Result<Joined, ErrorCode> {
        let joiner = Member::joining(call, request);
        let holder = joiner.instance.as_ref().and_then(|instance| self.instances.get(instance)).cloned();
        self.check_protocols(&request.protocol_type, &joiner.protocols)?;
        let id = if id.is_empty() {
            let id = new_member_id(cx, call, request);
            if let Some(old) = holder {
                return self.replace(cx, call, old, id, joiner);
            }
            if needs_member_id(call, request) {
                return self.add_pending(cx, call, id, &joiner);
            }
            id
        } else if self.pending.contains(&id) {
            // Only a dynamic member is ever sent back for an id.
            if joiner.instance.is_some() {
                return Err(ErrorCode::UNKNOWN_SERVER_ERROR);
            }
            self.pending.remove(&id);
            id
        } else {
            cx.reasons.push(GroupReason::Rejoined {
                member: id.clone(),
                has_resubscribed: self.members.get(&id).is_some_and(|it| it.protocols != joiner.protocols),
                said: request.reason.as_ref().map(own).unwrap_or_default(),
            });
            return self.rejoin(cx, call, id, joiner);
        };
        cx.has_changed = true;
        if self.members.is_empty() {
            self.protocol_type = own(&request.protocol_type);
        }
        if let State::PreparingRebalance(Some(delay)) = &mut self.state {
            // The older coordinator waits for more newcomers only before a group's very first generation.
            delay.extended |= cx.config.is_new || self.generation == 0;
        }
        self.leader.get_or_insert_with(|| id.clone());
        cx.start_timer(Timer::Session(id.clone()), FIRST_JOIN_TIMEOUT);
        Ok(self.park_join(cx, call, id, joiner))
    }

    /// As in Kafka, a static member's successor counts as one more member.
    fn has_room_for(&self, cx: &Context, id: &MemberId) -> bool {
        let limit = cx.config.classic_max_size;
        match self.state {
            State::Empty => true,
            // While members are joining, only those that have count, as the rest may never come back.
            State::PreparingRebalance(_) => self.joins.contains_key(id) || self.joins.len() < limit,
            State::CompletingRebalance(_) | State::Stable => {
                self.members.contains_key(id) || self.members.len() < limit
            }
        }
    }

    fn check_protocols(&self, protocol_type: &StrBytes, protocols: &[Protocol]) -> Result<(), ErrorCode> {
        let type_fits =
            if self.is_empty() { !protocol_type.is_empty() } else { *protocol_type == self.protocol_type };
        match self.supported.first_common(protocols) {
            Some(_) if type_fits => Ok(()),
            _ => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        }
    }

    fn add_pending(
        &mut self,
        cx: &mut Context,
        call: &Call,
        id: MemberId,
        joiner: &Member,
    ) -> Result<Joined, ErrorCode> {
        if self.pending.len() >= cx.config.max_pending_members {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        self.pending.insert(id.clone());
        cx.start_timer(Timer::Session(id.clone()), millis(joiner.session_timeout_ms));
        Ok(Joined::Now(join_refusal(call.version, ErrorCode::MEMBER_ID_REQUIRED, id)))
    }

    fn rejoin(
        &mut self,
        cx: &mut Context,
        call: &Call,
        id: MemberId,
        joiner: Member,
    ) -> Result<Joined, ErrorCode> {
        let member = self.check_member(&id, joiner.instance.as_ref())?;
        let only_missed_its_reply = member.protocols == joiner.protocols
            && match self.state {
                State::CompletingRebalance(_) => true,
                // A leader rejoins when it has seen the topics change, which its own metadata need not show.
                State::Stable => !self.is_leader(&id),
                State::Empty | State::PreparingRebalance(_) => false,
            };
        if only_missed_its_reply {
            cx.mark(Mark::JoinAnsweredAgain);
            return Ok(Joined::Now(self.join_reply(&id)));
        }
        let member = member.updated(joiner);
        Ok(self.park_join(cx, call, id, member))
    }

    /// Gives a static member's place, with its assignment and leadership, to its successor (KIP-345).
    fn replace(
        &mut self,
        cx: &mut Context,
        call: &Call,
        old_id: MemberId,
        id: MemberId,
        joiner: Member,
    ) -> Result<Joined, ErrorCode> {
        cx.mark(Mark::StaticMemberReplaced);
        let (led, unsynced) = (self.is_leader(&old_id), self.unsynced.contains(&old_id));
        let old = self.take(&old_id).expect("an instance id is held by a member");
        let member = Member { is_new: false, ..old.updated(joiner) };
        self.insert(id.clone(), member.clone());
        let keeps_generation = self.is_stable() && self.vote() == self.protocol;
        if keeps_generation {
            let mut value = self.to_value();
            value.leader = if led { Some(id.clone()) } else { value.leader };
            if let Err(error) = cx.append(vec![records::classic(cx.id, Some(&value))]) {
                self.take(&id);
                self.insert(old_id, old);
                return Err(error);
            }
        }
        if let Some((call, version)) = self.joins.remove(&old_id) {
            cx.host.reply(call, join_refusal(version, ErrorCode::FENCED_INSTANCE_ID, old_id.clone()).into());
        }
        if let Some(call) = self.syncs.remove(&old_id) {
            cx.host.reply(call, sync_refusal(ErrorCode::FENCED_INSTANCE_ID).into());
        }
        self.remove(cx, &old_id);
        cx.has_changed = true;
        self.leader = if led { Some(id.clone()) } else { self.leader.take() };
        self.unsynced.extend(unsynced.then(|| id.clone()));
        cx.start_timer(Timer::Session(id.clone()), millis(old.session_timeout_ms));
        if !keeps_generation {
            return Ok(self.park_join(cx, call, id, member));
        }
        // A stable group would ignore a new assignment, so an old client is not told that it leads.
        let reply = match self.join_reply(&id) {
            reply if call.version >= SKIP_ASSIGNMENT_VERSION => reply.with_skip_assignment(led),
            reply if led => reply.with_leader(old_id).with_members(Vec::new()),
            reply => reply,
        };
        Ok(Joined::OnceCommitted(reply))
    }

    fn park_join(&mut self, cx: &mut Context, call: &Call, id: MemberId, member: Member) -> Joined {
        self.insert(id.clone(), member);
        // A member that joins twice has given up on its first call, and Kafka never answers that one.
        if let Some((earlier, _)) = self.joins.insert(id, (call.id, call.version)) {
            cx.host.leave_unanswered(earlier);
        }
        self.rebalance(cx);
        Joined::Parked
    }

    pub(super) fn join_reply(&self, id: &MemberId) -> JoinGroupResponse {
        let members = self.members.iter().map(|(id, member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_metadata(member.metadata(self.protocol()))
        });
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(Some(self.protocol.clone().unwrap_or_default()))
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_member_id(id.clone())
            .with_members(if self.is_leader(id) { members.collect() } else { Vec::new() })
    }
}
