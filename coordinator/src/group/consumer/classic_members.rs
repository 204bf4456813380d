//! Members of a consumer group that speak the classic protocol.
//!
//! Such a member's generation is its member epoch. Its JoinGroup stands for a full heartbeat and is answered at
//! once, its SyncGroup fetches the resulting assignment, and its Heartbeat tells it when to do both again.

use bytes::Bytes;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse};
use mootlog_base::ErrorCode;
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::{millis, text};

use super::draft::Draft;
use super::{ConsumerGroup, by_id, by_name};
use crate::group::classic::{self, Joined};
use crate::group::context::{Context, Timer};
use crate::group::embedded::{Assignment, PROTOCOL_TYPE, Subscription};
use crate::group::ids::{MemberId, Partitions, own};
use crate::group::protocols::{Protocol, SupportedProtocols};
use crate::group::records::{ClassicMetadata, Member, MemberState};
use crate::group::sender::Sender;

impl Draft {
    pub(crate) fn classic_join(
        &mut self,
        cx: &mut Context,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<Joined, ErrorCode> {
        let joiner = classic::Member::joining(call, request);
        let is_new = request.member_id.is_empty();
        let id = if is_new { text(cx.host.rng().uuid().to_string()) } else { own(&request.member_id) };
        self.group.check_size(cx, &id, joiner.instance.as_ref())?;
        self.group.check_protocols(request, &joiner.protocols)?;
        // This kind of group keeps no list of the ids that it has given out, so a dynamic member may join with any.
        if classic::needs_member_id(call, request) {
            return Ok(Joined::Now(classic::join_refusal(call.version, ErrorCode::MEMBER_ID_REQUIRED, id)));
        }
        let instance = joiner.instance.as_ref();
        if !is_new && instance.is_some() {
            self.group.check_member(&id, instance)?;
        }
        let holder = instance.and_then(|instance| self.group.instances.get(instance)).cloned();
        let replaces_consumer = holder.as_ref().is_some_and(|it| self.group.members[it].classic.is_none());
        if let Some(holder) = holder.filter(|_| is_new) {
            self.replace_member(cx, &holder, &id);
        }

        let favourite = &joiner.protocols[0];
        let subscription =
            Subscription::decode(&favourite.metadata).ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
        let owned = by_id(cx.host.image(), &subscription.owned);
        let mut member = Member::upgraded(&joiner, subscription);
        if let Some(known) = self.group.members.get(&id) {
            member.instance = member.instance.or_else(|| known.instance.clone());
            member.rack = member.rack.or_else(|| known.rack.clone());
            member.assignor = known.assignor.clone();
        }
        self.put_member(cx, &id, member);
        if replaces_consumer && self.group.can_downgrade(cx.config) {
            self.subscriptions_changed |=
                cx.config.behaviour.assigns_at_intervals && self.group.target_epoch() < self.group.epoch();
            if !self.subscriptions_changed {
                self.reconcile(cx, &id, Some(&owned));
            }
            self.downgrade(cx, Some(&id))?;
        } else {
            self.advance(cx, &id, Some(&owned));
            self.set_timer(Timer::Rebalance(id.clone()), None);
            self.set_timer(Timer::Sync(id.clone()), Some(millis(joiner.rebalance_timeout_ms)));
        }
        let reply = JoinGroupResponse::default()
            .with_generation_id(self.group.current(&id).epoch)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(favourite.name.clone()))
            .with_member_id(id);
        Ok(Joined::OnceCommitted(reply))
    }
}

impl ConsumerGroup {
    /// The classic members must have a protocol in common, as the group may yet become theirs alone.
    fn check_protocols(&self, request: &JoinGroupRequest, offered: &[Protocol]) -> Result<(), ErrorCode> {
        let mut supported = SupportedProtocols::default();
        self.members
            .values()
            .filter_map(|member| member.classic.as_ref())
            .for_each(|it| supported.add(&it.protocols));
        let fits = request.protocol_type == *PROTOCOL_TYPE && supported.first_common(offered).is_some();
        if fits { Ok(()) } else { Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) }
    }

    pub(crate) fn classic_sync(
        &self,
        cx: &mut Context,
        sender: Sender,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let (member, classic) = self.check_classic_sender(sender)?;
        let protocol = classic.protocols.first().map(|protocol| &protocol.name);
        classic::check_protocol(request, PROTOCOL_TYPE, protocol)?;
        let (id, current) = (own(sender.member), self.current(sender.member));
        // A revoking member stays behind the target, and needs its assignment to know what to give up.
        if current.epoch < self.epoch_to_reach(cx) && current.state != MemberState::UnrevokedPartitions {
            return Err(ask_to_rejoin(cx, id, member));
        }
        let assignment = classic.encode_assignment(cx.host.image(), &current.assigned);
        cx.cancel_timer(Timer::Sync(id.clone()));
        cx.start_timer(Timer::Session(id), millis(classic.session_timeout_ms));
        Ok(SyncGroupResponse::default()
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(protocol.cloned())
            .with_assignment(assignment))
    }

    pub(crate) fn classic_heartbeat(&self, cx: &mut Context, sender: Sender) -> Result<(), ErrorCode> {
        let (member, classic) = self.check_classic_sender(sender)?;
        let (id, current) = (own(sender.member), self.current(sender.member));
        cx.start_timer(Timer::Session(id.clone()), millis(classic.session_timeout_ms));
        let can_step = match current.state {
            MemberState::Stable => false,
            MemberState::UnrevokedPartitions => true,
            // Kafka lets it rejoin only once all that it waits for is free.
            MemberState::UnreleasedPartitions => self
                .target(&id)
                .difference(&current.assigned)
                .all(|awaited| !self.holders.contains_key(awaited)),
        };
        if can_step || current.epoch < self.epoch_to_reach(cx) {
            Err(ask_to_rejoin(cx, id, member))
        } else {
            Ok(())
        }
    }

    /// The epoch that a classic member must rejoin for. Where targets are late, there is no use in it before the next.
    fn epoch_to_reach(&self, cx: &Context) -> i32 {
        if cx.config.behaviour.assigns_at_intervals { self.target_epoch() } else { self.epoch() }
    }

    fn check_classic_sender(&self, sender: Sender) -> Result<(&Member, &ClassicMetadata), ErrorCode> {
        let member = self.check_member(sender.member, sender.instance)?;
        let classic = member.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        self.check_epoch(sender).map(|()| (member, classic))
    }
}

impl ClassicMetadata {
    /// `partitions` as a classic leader would send them, in the version of this member's subscription.
    pub(super) fn encode_assignment(&self, image: &MetadataImage, partitions: &Partitions) -> Bytes {
        let subscription =
            self.protocols.first().and_then(|protocol| Subscription::decode(&protocol.metadata));
        Assignment::encode(subscription.unwrap_or_default().version, &by_name(image, partitions))
    }
}

fn ask_to_rejoin(cx: &mut Context, id: MemberId, member: &Member) -> ErrorCode {
    cx.timers.set_at_latest(Timer::Rebalance(id), cx.host.now().mono + millis(member.rebalance_timeout_ms));
    ErrorCode::REBALANCE_IN_PROGRESS
}
