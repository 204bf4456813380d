//! The two kinds of group behind one face, as any request can reach a group of either kind.

use std::collections::BTreeSet;

use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, TopicName};
use mootlog_protocol::{Call, CallId};

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::context::{Context, Timer};
use super::expiry::Retention;
use super::{GroupId, MemberId, embedded, records};
use crate::host::StateRecord;

#[derive(Debug, Default)]
pub(super) enum Membership {
    /// There is no such group.
    #[default]
    Absent,
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

/// Who a request says that it comes from.
#[derive(Clone, Copy)]
pub(super) struct Sender<'a> {
    pub(super) member: &'a MemberId,
    pub(super) instance: Option<&'a StrBytes>,
    /// Its generation or, in a consumer group, its member epoch.
    pub(super) generation: i32,
}

impl Sender<'_> {
    /// Whether it claims to be no member at all.
    pub(super) fn is_outsider(&self) -> bool {
        self.generation < 0 && self.member.is_empty() && self.instance.is_none()
    }
}

/// The request that commits offsets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CommitKind {
    Plain { version: i16 },
    Transactional,
}

/// When a JoinGroup is answered.
pub(super) enum Joined {
    /// The group has taken the call, and answers it at the end of the join phase.
    Parked,
    Now(JoinGroupResponse),
    OnceCommitted(JoinGroupResponse),
}

/// A member that a LeaveGroup names: its id, which may be empty if it has an instance id.
pub(super) type Leaver = (MemberId, Option<StrBytes>);

impl Membership {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
        }
    }

    pub(super) fn state_name(&self) -> &'static str {
        match self {
            Self::Absent => "Dead",
            Self::Classic(group) => group.state_name(),
            Self::Consumer(group) => group.state_name(),
        }
    }

    pub(super) fn kind_name(&self) -> &'static str {
        if matches!(self, Self::Consumer(_)) { "consumer" } else { "classic" }
    }

    pub(super) fn protocol_type(&self) -> StrBytes {
        match self {
            Self::Absent => StrBytes::new(),
            Self::Classic(group) => group.protocol_type().clone(),
            Self::Consumer(_) => embedded::PROTOCOL_TYPE.into(),
        }
    }

    /// The records that remove the group, but not its offsets.
    pub(super) fn tombstones(&self, id: &GroupId) -> Vec<StateRecord> {
        match self {
            Self::Absent => Vec::new(),
            Self::Classic(_) => vec![records::classic(id, None)],
            Self::Consumer(group) => group.tombstones().map(|record| record.encode(id)).collect(),
        }
    }

    /// The topics that the members read, if that can be told.
    pub(super) fn subscribed_topics(&self) -> Option<BTreeSet<TopicName>> {
        match self {
            Self::Absent => Some(BTreeSet::new()),
            Self::Classic(group) => group.subscribed_topics(),
            Self::Consumer(group) => Some(group.subscribed_topics()),
        }
    }

    pub(super) fn retention(&self) -> Retention {
        match self {
            Self::Absent => Retention::Forever,
            Self::Classic(group) => group.retention(),
            Self::Consumer(group) => Retention::SinceCommit(group.subscribed_topics()),
        }
    }

    pub(super) fn timer_fired(&mut self, cx: &mut Context, timer: Timer) {
        match self {
            Self::Absent => {}
            Self::Classic(group) => group.timer_fired(cx, timer),
            Self::Consumer(_) => self.consumer_timer_fired(cx, timer),
        }
    }

    pub(super) fn join(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<Joined, ApiError> {
        match self {
            Self::Classic(group) => return Ok(group.join(cx, call, request)?),
            Self::Consumer(group) if !group.is_empty() => return self.join_consumer_group(cx, call, request),
            _ if !request.member_id.is_empty() => return Err(ErrorCode::UNKNOWN_MEMBER_ID.into()),
            Self::Absent => cx.check_room_for_group()?,
            Self::Consumer(_) => {}
        }
        let group = ClassicGroup::new(cx.wall());
        let mut records = self.tombstones(cx.id);
        records.push(records::classic(cx.id, Some(&group.to_value())));
        cx.append(records)?;
        *self = Self::Classic(group);
        self.join(cx, call, request)
    }

    /// Returns nothing if the group has taken the call.
    pub(super) fn sync(
        &mut self,
        cx: &mut Context,
        call: CallId,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<Option<SyncGroupResponse>, ErrorCode> {
        match self {
            Self::Absent => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.sync(cx, call, sender, request),
            Self::Consumer(group) => group.classic_sync(cx, sender, request).map(Some),
        }
    }

    pub(super) fn heartbeat(&mut self, cx: &mut Context, sender: Sender) -> Result<(), ErrorCode> {
        match self {
            Self::Absent => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.heartbeat(cx, sender),
            Self::Consumer(group) => group.classic_heartbeat(cx, sender),
        }
    }

    /// Returns each leaver's own error.
    pub(super) fn leave(&mut self, cx: &mut Context, leavers: &[Leaver]) -> Result<Vec<ErrorCode>, ApiError> {
        match self {
            Self::Absent => Ok(vec![ErrorCode::UNKNOWN_MEMBER_ID; leavers.len()]),
            Self::Classic(group) => Ok(group.leave(cx, leavers)),
            Self::Consumer(_) => self.leave_consumer_group(cx, leavers),
        }
    }

    /// Checks that `sender` may commit offsets.
    pub(super) fn admit_commit(
        &self,
        cx: &mut Context,
        sender: Sender,
        kind: CommitKind,
    ) -> Result<(), ApiError> {
        match (self, kind) {
            (Self::Absent, _) if sender.generation < 0 => cx.check_room_for_group(),
            (Self::Absent, CommitKind::Plain { version: 9.. }) => Err(ErrorCode::GROUP_ID_NOT_FOUND.into()),
            (Self::Absent, _) => Err(ErrorCode::ILLEGAL_GENERATION.into()),
            _ if sender.generation < 0 && self.is_empty() => Ok(()),
            // Producers from before KIP-447 cannot say which member they commit for.
            (_, CommitKind::Transactional) if sender.is_outsider() => Ok(()),
            (Self::Classic(group), _) => Ok(group.admit_commit(cx, sender, kind)?),
            (Self::Consumer(group), _) => Ok(group.admit_commit(cx, sender, kind)?),
        }
    }
}

/// The check of a member's identity that opens every request from one.
///
/// `holder` is the member that has the request's instance id, if the request has one.
pub(super) fn check_instance(holder: Option<Option<&MemberId>>, member: &MemberId) -> Result<(), ErrorCode> {
    match holder {
        Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        Some(Some(holder)) if holder != member => Err(ErrorCode::FENCED_INSTANCE_ID),
        _ => Ok(()),
    }
}
