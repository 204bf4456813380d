//! A group of any kind. Any request can reach any, and some turn a classic group into a consumer group or back.

use std::time::Duration;

use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JoinGroupRequest, SyncGroupRequest,
    SyncGroupResponse,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ApiError, ErrorCode, Mark, PartitionId, TopicName};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::{Call, CallId};

use super::classic::{ClassicGroup, Joined, join_refusal};
use super::consumer::{ConsumerGroup, Draft, JOINING};
use super::context::{Context, Timer};
use super::ids::{GroupId, own};
use super::offsets::Retention;
use super::sender::{CommitKind, LeavingMember, Sender};
use super::share::{self, ShareGroup};
use super::{embedded, records};
use crate::event::GroupReason;
use crate::host::StateRecord;

/// How long a member stays when its removal has failed.
const REMOVAL_BACKOFF: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub(super) enum Membership {
    /// There is no such group.
    #[default]
    Absent,
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Share(ShareGroup),
}

impl Membership {
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Classic(group) => group.is_empty(),
            Self::Consumer(group) => group.is_empty(),
            Self::Share(group) => group.is_empty(),
        }
    }

    pub(super) fn state_name(&self) -> &'static str {
        match self {
            Self::Absent => "Dead",
            Self::Classic(group) => group.state_name(),
            Self::Consumer(group) => group.state_name(),
            Self::Share(group) => group.state_name(),
        }
    }

    pub(super) fn kind_name(&self) -> &'static str {
        match self {
            Self::Absent | Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
            Self::Share(_) => share::KIND,
        }
    }

    pub(super) fn protocol_type(&self) -> StrBytes {
        match self {
            Self::Absent => StrBytes::new(),
            Self::Classic(group) => group.protocol_type().clone(),
            Self::Consumer(_) => embedded::PROTOCOL_TYPE.into(),
            Self::Share(_) => share::KIND.into(),
        }
    }

    /// The records that remove the group, but not its offsets.
    pub(super) fn tombstones(&self, id: &GroupId, image: &MetadataImage) -> Vec<StateRecord> {
        match self {
            Self::Absent => Vec::new(),
            Self::Classic(_) => vec![records::classic(id, None)],
            Self::Consumer(group) => group.tombstones().map(|record| record.encode(id)).collect(),
            Self::Share(_) => ShareGroup::tombstones().map(|record| record.encode(id, image)).into(),
        }
    }

    /// Tells whether the members may be reading a topic.
    pub(super) fn subscription(&self) -> Box<dyn Fn(&TopicName) -> bool + '_> {
        match self {
            Self::Absent | Self::Share(_) => Box::new(|_| false),
            Self::Classic(group) => Box::new(|topic| group.is_subscribed_to(topic)),
            Self::Consumer(group) => {
                let topics = group.subscribed_topics();
                Box::new(move |topic| topics.contains(topic))
            }
        }
    }

    pub(super) fn retention(&self) -> Retention {
        match self {
            Self::Absent | Self::Share(_) => Retention::Forever,
            Self::Classic(group) => group.retention(),
            Self::Consumer(group) => Retention::SinceCommit(group.subscribed_topics()),
        }
    }

    pub(super) fn timer_fired(&mut self, cx: &mut Context, timer: Timer) {
        match self {
            Self::Absent => {}
            Self::Classic(group) => group.timer_fired(cx, timer),
            Self::Share(group) => {
                let Timer::Session(id) = &timer else { panic!("a share group has no {timer:?}") };
                if group.remove(cx, [id]).is_err() {
                    return cx.start_timer(timer, REMOVAL_BACKOFF);
                }
                cx.mark(Mark::GroupSessionExpired);
                cx.reasons.push(GroupReason::SessionExpired(id.clone()));
                tracing::info!(group = ?cx.id, ?timer, "removed a member whose time ran out");
            }
            Self::Consumer(group) => {
                let (id, mark, reason) = match &timer {
                    Timer::Session(id) => {
                        (id, Mark::GroupSessionExpired, GroupReason::SessionExpired(id.clone()))
                    }
                    Timer::Rebalance(id) | Timer::Sync(id) => {
                        (id, Mark::MemberMissedRebalance, GroupReason::MissedRebalance(id.clone()))
                    }
                    Timer::JoinPhase | Timer::SyncPhase => {
                        panic!("{timer:?} outlived the conversion of its group")
                    }
                };
                let mut draft = Draft::of(group);
                if draft.fence(cx, [id]).and_then(|()| self.adopt(cx, draft)).is_err() {
                    return cx.start_timer(timer, REMOVAL_BACKOFF);
                }
                cx.mark(mark);
                cx.reasons.push(reason);
                tracing::info!(group = ?cx.id, ?timer, "removed a member whose time ran out");
            }
        }
    }

    pub(super) fn join(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<Joined, ApiError> {
        match self {
            Self::Classic(group) => return Ok(group.join(cx, call, request)),
            Self::Share(_) => return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into()),
            Self::Consumer(group) if !group.is_empty() => {
                let mut draft = Draft::of(group);
                let joined = draft.classic_join(cx, call, request)?;
                self.adopt(cx, draft)?;
                return Ok(joined);
            }
            Self::Absent | Self::Consumer(_) if !request.member_id.is_empty() => {
                let refusal =
                    join_refusal(call.version, ErrorCode::UNKNOWN_MEMBER_ID, own(&request.member_id));
                return Ok(Joined::Now(refusal));
            }
            Self::Absent => cx.check_room_for_group()?,
            Self::Consumer(_) => {}
        }
        let group = ClassicGroup::new(cx.wall());
        let mut records = self.tombstones(cx.id, cx.host.image());
        // The older coordinator writes nothing of a group before its first generation.
        if cx.config.is_new || !records.is_empty() {
            records.push(records::classic(cx.id, Some(&group.to_value())));
            cx.append(records)?;
        }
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
            Self::Absent | Self::Share(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.sync(cx, call, sender, request),
            Self::Consumer(group) => group.classic_sync(cx, sender, request).map(Some),
        }
    }

    pub(super) fn heartbeat(&mut self, cx: &mut Context, sender: Sender) -> Result<(), ErrorCode> {
        match self {
            Self::Absent | Self::Share(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Self::Classic(group) => group.heartbeat(cx, sender),
            Self::Consumer(group) => group.classic_heartbeat(cx, sender),
        }
    }

    /// Returns each member's own error.
    pub(super) fn leave(
        &mut self,
        cx: &mut Context,
        leaving: &[LeavingMember],
    ) -> Result<Vec<ErrorCode>, ApiError> {
        match self {
            Self::Absent | Self::Share(_) => Ok(vec![ErrorCode::UNKNOWN_MEMBER_ID; leaving.len()]),
            Self::Classic(group) => Ok(group.leave(cx, leaving)),
            Self::Consumer(group) => {
                let mut draft = Draft::of(group);
                let errors = draft.leave(cx, leaving)?;
                self.adopt(cx, draft)?;
                Ok(errors)
            }
        }
    }

    pub(super) fn consumer_heartbeat(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        let mut draft = self.draft_for(cx, request)?;
        let reply = draft.heartbeat(cx, call, request)?;
        if request.member_epoch < JOINING {
            cx.reasons.push(GroupReason::Left { member: own(&request.member_id), said: StrBytes::new() });
        }
        self.adopt(cx, draft)?;
        Ok(reply)
    }

    /// The consumer group that a heartbeat is for, which a join may create or convert from a classic one.
    fn draft_for(
        &mut self,
        cx: &mut Context,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<Draft, ApiError> {
        let id = cx.id;
        let not_found = |why: &str| ErrorCode::GROUP_ID_NOT_FOUND.because(format!("group {id} {why}"));
        match (self, request.member_epoch) {
            (Self::Consumer(group), _) => Ok(Draft::of(group)),
            (Self::Absent, JOINING) => cx.check_room_for_group().map(|()| Draft::new(cx)),
            (Self::Absent, _) => Err(not_found("does not exist")),
            (Self::Classic(group), JOINING) if group.is_empty() => Ok(Draft::new(cx)),
            (Self::Classic(group), JOINING) => Draft::upgrading(cx, group),
            (Self::Classic(_) | Self::Share(_), _) => Err(not_found("is not a consumer group")),
        }
    }

    /// Appends a draft's records, and only if that works makes the draft the group.
    pub(super) fn adopt(&mut self, cx: &mut Context, mut draft: Draft) -> Result<(), ErrorCode> {
        let changes_kind = draft.downgrade.is_some() || matches!(self, Self::Classic(_));
        let mut records = if changes_kind { self.tombstones(cx.id, cx.host.image()) } else { Vec::new() };
        records.extend(draft.records(cx.id));
        let before = (!records.is_empty()).then(|| self.outline());
        if !records.is_empty() {
            cx.append(records)?;
        }
        if changes_kind {
            cx.cancel_all_timers();
        }
        if matches!(self, Self::Classic(old) if !old.is_empty()) {
            cx.mark(Mark::GroupUpgraded);
        }
        *self = match draft.downgrade.take() {
            None => Self::Consumer(draft.finish(cx)),
            Some(mut downgrade) => {
                cx.mark(Mark::GroupDowngraded);
                downgrade.group.start(cx);
                if downgrade.needs_rebalance {
                    downgrade.group.rebalance(cx);
                }
                Self::Classic(downgrade.group)
            }
        };
        cx.has_changed |= before.is_some_and(|before| before != self.outline());
        Ok(())
    }

    pub(super) fn as_share(&self) -> Option<&ShareGroup> {
        if let Self::Share(group) = self { Some(group) } else { None }
    }

    /// Runs `operation` on a share group. A new one is kept only if the operation has written it to the log.
    pub(super) fn with_share<T>(
        &mut self,
        cx: &mut Context,
        may_create: bool,
        operation: impl FnOnce(&mut ShareGroup, &mut Context) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        match self {
            Self::Share(group) => operation(group, cx),
            Self::Absent if may_create => {
                cx.check_room_for_group()?;
                let mut group = ShareGroup::new(cx);
                let result = operation(&mut group, cx);
                if group.exists() {
                    *self = Self::Share(group);
                }
                result
            }
            Self::Absent | Self::Classic(_) | Self::Consumer(_) => Err(self.not_found(cx)),
        }
    }

    /// The refusal of a request that is for another kind of group.
    pub(super) fn not_found(&self, cx: &Context) -> ApiError {
        ErrorCode::GROUP_ID_NOT_FOUND.because(match self {
            Self::Absent => format!("group {} does not exist", cx.id),
            other => format!("group {} is a {} group", cx.id, other.kind_name()),
        })
    }

    /// The state and the generation. Most of a consumer group's records are steps that change neither.
    fn outline(&self) -> (&'static str, i32) {
        let generation = match self {
            Self::Absent => 0,
            Self::Classic(group) => group.generation(),
            Self::Consumer(group) => group.epoch(),
            Self::Share(group) => group.epoch(),
        };
        (self.state_name(), generation)
    }

    /// Checks that `sender` may commit offsets.
    pub(super) fn admit_commit(
        &self,
        cx: &mut Context,
        sender: Sender,
        kind: CommitKind,
        partitions: &[PartitionId],
    ) -> Result<(), ApiError> {
        match (self, kind) {
            (Self::Absent, _) if sender.generation < 0 => cx.check_room_for_group(),
            (
                Self::Absent,
                CommitKind::Plain { version: 9.. } | CommitKind::Transactional { version: 6.. },
            ) if cx.config.is_new => Err(ErrorCode::GROUP_ID_NOT_FOUND.into()),
            (Self::Absent, _) => Err(ErrorCode::ILLEGAL_GENERATION.into()),
            (Self::Share(_), _) => Err(ErrorCode::GROUP_ID_NOT_FOUND.into()),
            _ if sender.generation < 0 && self.is_empty() => Ok(()),
            (Self::Classic(group), _) => Ok(group.admit_commit(cx, sender, kind)?),
            (Self::Consumer(group), _) => Ok(group.admit_commit(cx, sender, kind, partitions)?),
        }
    }
}
