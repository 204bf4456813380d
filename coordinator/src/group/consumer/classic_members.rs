//! Members of a consumer group that speak the classic protocol.
//!
//! Such a member's generation is its member epoch. Its JoinGroup stands for a full heartbeat and is answered at
//! once, its SyncGroup fetches the resulting assignment, and its Heartbeat tells it when to do both again.

use bytes::Bytes;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};
use mootlog_base::{ApiError, ErrorCode};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;

use super::{ClassicTraits, ConsumerGroup, Member, MemberState, by_id, by_name};
use crate::group::classic::{self, Offers, Protocol};
use crate::group::context::{Context, Timer};
use crate::group::embedded::{Assignment, PROTOCOL_TYPE, Subscription};
use crate::group::membership::{Joined, Membership, Sender};
use crate::group::{MemberId, millis, own};

impl Membership {
    pub(crate) fn join_consumer_group(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<Joined, ApiError> {
        let mut draft = self.draft();
        let joiner = classic::Member::joining(call, request);
        let instance = joiner.instance.as_ref();
        draft.group.check_size(cx, &request.member_id, instance)?;
        let subscription = draft.group.check_protocols(request, &joiner.protocols)?;
        let id = if request.member_id.is_empty() {
            let id = classic::new_member_id(cx, call, request);
            if classic::needs_member_id(call, request) {
                return Ok(Joined::Now(classic::join_refusal(
                    call.version,
                    ErrorCode::MEMBER_ID_REQUIRED,
                    id,
                )));
            }
            if let Some(holder) = instance.and_then(|instance| draft.group.instances.get(instance)).cloned() {
                draft.replace_member(cx, &holder, &id);
            }
            id
        } else {
            // This kind of group keeps no list of the ids that it has given out, so any dynamic member may join.
            if instance.is_some() {
                draft.group.check_member(&request.member_id, instance)?;
            }
            own(&request.member_id)
        };

        let owned = by_id(cx.host.image(), &subscription.owned);
        let mut member = Member::upgraded(&joiner, subscription);
        member.instance = member.instance.or_else(|| draft.group.members.get(&id)?.instance.clone());
        draft.put_member(cx, &id, member);
        draft.advance(cx, &id, Some(&owned));
        draft.set_timer(Timer::Rebalance(id.clone()), None);
        draft.set_timer(Timer::Sync(id.clone()), Some(millis(joiner.rebalance_timeout_ms)));
        let reply = JoinGroupResponse::default()
            .with_generation_id(draft.group.progress(&id).epoch)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(joiner.protocols.first().map(|protocol| protocol.name.clone()))
            .with_member_id(id);
        if draft.group.should_downgrade(cx.config) {
            self.downgrade(cx, &draft.group)?;
        } else {
            self.adopt(cx, draft)?;
        }
        Ok(Joined::OnceCommitted(reply))
    }
}

impl ConsumerGroup {
    /// The classic members must have a protocol in common, as the group may yet become theirs alone.
    fn check_protocols(
        &self,
        request: &JoinGroupRequest,
        offered: &[Protocol],
    ) -> Result<Subscription, ErrorCode> {
        let mut offers = Offers::default();
        self.members
            .values()
            .filter_map(|member| member.classic.as_ref())
            .for_each(|it| offers.add(&it.protocols));
        let fits = request.protocol_type == *PROTOCOL_TYPE && offers.first_common(offered).is_some();
        let subscription = offered.first().filter(|_| fits).and_then(|it| Subscription::decode(&it.metadata));
        subscription.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)
    }

    pub(crate) fn classic_sync(
        &self,
        cx: &mut Context,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let (member, traits) = self.check_classic_sender(sender)?;
        let protocol = traits.protocols.first().map(|protocol| &protocol.name);
        classic::check_protocol(request, PROTOCOL_TYPE, protocol)?;
        let (id, progress) = (own(sender.member), self.progress(sender.member));
        // A revoking member stays behind the target, and needs its assignment to know what to give up.
        if progress.epoch < self.target_epoch && progress.state != MemberState::Revoking {
            return Err(ask_to_rejoin(cx, id, member));
        }
        let assignment = self.classic_assignment(cx.host.image(), &id, traits);
        cx.cancel_timer(Timer::Sync(id.clone()));
        cx.start_timer(Timer::Session(id), millis(traits.session_timeout_ms));
        Ok(SyncGroupResponse::default()
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(protocol.cloned())
            .with_assignment(assignment))
    }

    pub(crate) fn classic_heartbeat(&self, cx: &mut Context, sender: Sender) -> Result<(), ErrorCode> {
        let (member, traits) = self.check_classic_sender(sender)?;
        let (id, progress) = (own(sender.member), self.progress(sender.member));
        cx.start_timer(Timer::Session(id.clone()), millis(traits.session_timeout_ms));
        let can_step = match progress.state {
            MemberState::Stable => false,
            MemberState::Revoking => true,
            MemberState::Waiting => self
                .target(&id)
                .difference(&progress.assigned)
                .any(|awaited| !self.holders.contains_key(awaited)),
        };
        if can_step || progress.epoch < self.epoch() { Err(ask_to_rejoin(cx, id, member)) } else { Ok(()) }
    }

    fn check_classic_sender(&self, sender: Sender) -> Result<(&Member, &ClassicTraits), ErrorCode> {
        let member = self.check_member(sender.member, sender.instance)?;
        let traits = member.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        self.check_epoch(sender).map(|()| (member, traits))
    }

    /// A member's partitions as a classic leader would have sent them.
    pub(super) fn classic_assignment(
        &self,
        image: &MetadataImage,
        id: &MemberId,
        traits: &ClassicTraits,
    ) -> Bytes {
        let subscription =
            traits.protocols.first().and_then(|protocol| Subscription::decode(&protocol.metadata));
        Assignment::encode(
            subscription.unwrap_or_default().version,
            &by_name(image, &self.progress(id).assigned),
        )
    }
}

fn ask_to_rejoin(cx: &mut Context, id: MemberId, member: &Member) -> ErrorCode {
    cx.timers.set_at_latest(Timer::Rebalance(id), cx.host.now().mono + millis(member.rebalance_timeout_ms));
    ErrorCode::REBALANCE_IN_PROGRESS
}
