//! Classic members in a consumer group, and the conversions between the two kinds of group (KIP-848).

use bytes::Bytes;
use kafka_protocol::messages::{ConsumerProtocolSubscription, JoinGroupRequest, SyncGroupRequest};
use mootlog_base::ErrorCode;
use mootlog_protocol::{Call, CallId};

use super::answers::{Answer, Joined, Sender};
use super::classic::{self, Classic, Offer, check_named_protocol, first_common};
use super::consumer::{Change, Consumers, Member, Said, State};
use super::step::{Step, Timer};
use super::{CONSUMER, Id, records};

fn said_by(member: &classic::Member, subscription: &ConsumerProtocolSubscription) -> Said {
    Said {
        instance: member.instance.clone(),
        rack: subscription.rack_id.clone().filter(|rack| !rack.is_empty()),
        client: member.client.clone(),
        topics: records::topics(subscription),
        rebalance: member.rebalance,
        classic: Some((member.session, member.offer.clone())),
        ..Said::default()
    }
}

impl Change {
    /// The consumer group that a classic one amounts to, with its generation for each epoch.
    pub(super) fn upgrading(step: &mut Step<'_>, old: &mut Classic) -> Result<Self, ErrorCode> {
        let refusal = ErrorCode::GROUP_ID_NOT_FOUND;
        if !step.rules.may_upgrade
            || old.protocol_type != *CONSUMER
            || old.members.len() > step.rules.consumer_size
        {
            return Err(refusal);
        }
        let rejoin = |_: &Classic, _: &Id| ErrorCode::REBALANCE_IN_PROGRESS.into();
        old.answer_parked(step, |member| member.join.take(), rejoin);
        old.answer_parked(step, |member| member.sync.take(), rejoin);
        let (mut group, epoch) = (Consumers::default(), old.generation);
        for (id, member) in &old.members {
            if old.protocol.as_ref().is_some_and(|name| member.offer.iter().all(|it| it.0 != *name)) {
                return Err(ErrorCode::UNKNOWN_SERVER_ERROR);
            }
            let said = said_by(
                member,
                &records::subscription(&member.metadata(old.protocol.as_ref())).ok_or(refusal)?,
            );
            let assigned = records::assigned(step.image, &member.assignment).ok_or(refusal)?;
            let member = Member {
                said,
                target: assigned.clone(),
                assigned,
                epoch,
                previous_epoch: epoch,
                ..Member::default()
            };
            group.members.insert(id.clone(), member);
        }
        (group.epoch, group.target_epoch, group.topics) = (epoch, epoch, group.topics_now(step.image));
        Ok(Self {
            group,
            has_new_subscriptions: false,
            must_store: true,
            has_caller: true,
            has_resubscribed: false,
        })
    }

    /// JoinGroup stands for a full heartbeat. Returns the answer, and the classic group that this one becomes, if any.
    pub(super) fn join(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<(Answer, Option<Classic>), ErrorCode> {
        let (joiner, is_new) = (classic::Member::of(call, request), request.member_id.is_empty());
        let id = if is_new { step.new_id.clone() } else { request.member_id.clone() };
        self.group.check_room(step, &id, joiner.instance.as_ref())?;
        let offers = self.group.members.values().filter_map(|it| it.said.classic.as_ref()).map(|it| &it.1);
        if request.protocol_type != *CONSUMER || first_common(&joiner.offer, offers).is_none() {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match (is_new, joiner.instance.as_ref()) {
            (true, None) if call.version >= 4 => return Ok((Answer::NeedsId(id), None)),
            (false, Some(instance)) => _ = self.group.check_member(&id, Some(instance))?,
            _ => {}
        }
        let holder = joiner.instance.as_ref().and_then(|instance| self.group.holder(instance)).cloned();
        let was_consumer = holder.as_ref().is_some_and(|it| self.group.members[it].said.classic.is_none());
        holder.iter().filter(|_| is_new).for_each(|holder| self.replace(step, holder, &id));

        let (protocol, metadata) = joiner.offer[0].clone();
        let subscription = records::subscription(&metadata).ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
        let (said, owned) = (said_by(&joiner, &subscription), records::owned(step.image, &subscription));
        let known = self.group.members.get(&id).map(|member| member.said.clone()).unwrap_or_default();
        let (instance, rack) = (said.instance.clone().or(known.instance), said.rack.clone().or(known.rack));
        self.put(step, &id, Said { instance, rack, assignor: known.assignor, ..said });
        let mut classic = None;
        if was_consumer && self.group.must_downgrade(step) {
            self.has_new_subscriptions |=
                step.rules.behaviour.assigns_at_intervals && self.group.target_epoch < self.group.epoch;
            if !self.has_new_subscriptions {
                self.reconcile(step, &id, Some(&owned));
            }
            classic = Some(self.group.downgraded(step, Some(&id))?);
        } else {
            self.advance(step, &id, Some(&owned));
            step.cancel(Timer::Rebalance(id.clone()));
            step.start(Timer::Sync(id.clone()), joiner.rebalance);
        }
        let generation = self.group.members[&id].epoch;
        Ok((Answer::Joined(Joined { member: id, generation, protocol, ..Joined::default() }), classic))
    }
}

impl Consumers {
    pub(super) fn must_downgrade(&self, step: &Step<'_>) -> bool {
        step.rules.may_downgrade
            && (1..=step.rules.classic_size).contains(&self.members.len())
            && self.members.values().all(|member| member.said.classic.is_some())
    }

    /// Each member has its target for an assignment. The one that has just joined leads only if it is alone.
    pub(super) fn downgraded(&self, step: &Step<'_>, joiner: Option<&Id>) -> Result<Classic, ErrorCode> {
        let mut group =
            Classic { generation: self.epoch, protocol_type: CONSUMER.into(), ..Classic::new(step.now.wall) };
        for (id, Member { said, target, .. }) in &self.members {
            let (session, offer) = said.classic.clone().unwrap_or_default();
            let member = classic::Member {
                instance: said.instance.clone(),
                client: said.client.clone(),
                session,
                rebalance: said.rebalance,
                assignment: records::assignment(step.image, &favourite(&offer), target),
                offer,
                ..classic::Member::default()
            };
            group.members.insert(id.clone(), member);
        }
        group.leader = self.members.keys().find(|id| Some(*id) != joiner).or(joiner).cloned();
        group.protocol = group.vote();
        let has_version = |member: &classic::Member| member.metadata(group.protocol.as_ref()).len() >= 2;
        if group.members.values().all(has_version) { Ok(group) } else { Err(ErrorCode::GROUP_ID_NOT_FOUND) }
    }

    fn is_behind(&self, step: &Step<'_>, member: &Member) -> bool {
        member.epoch < if step.rules.behaviour.assigns_at_intervals { self.target_epoch } else { self.epoch }
    }

    fn check_classic(&self, sender: Sender<'_>) -> Result<(&Member, &Offer), ErrorCode> {
        let member = self.check_member(sender.id, sender.instance)?;
        let (_, offer) = member.said.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        self.check_epoch(sender).map(|()| (member, offer))
    }

    pub(super) fn sync(
        &self,
        step: &mut Step<'_>,
        call: CallId,
        sender: Sender<'_>,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        let (member, offer) = self.check_classic(sender)?;
        check_named_protocol(request, CONSUMER, offer.first().map(|it| &it.0))?;
        if self.is_behind(step, member) && member.state != State::Revoking {
            return Err(ask_to_rejoin(step, sender.id, member));
        }
        step.cancel(Timer::Sync(sender.id.clone()));
        step.start(Timer::Session(sender.id.clone()), member.said.session(step));
        let assignment = records::assignment(step.image, &favourite(offer), &member.assigned);
        step.answer_once_committed(call, Answer::Synced(assignment));
        Ok(())
    }

    /// Heartbeat sends the member back to join whenever it has a step to take.
    pub(super) fn heartbeat(&self, step: &mut Step<'_>, sender: Sender<'_>) -> Result<(), ErrorCode> {
        let (member, _) = self.check_classic(sender)?;
        step.start(Timer::Session(sender.id.clone()), member.said.session(step));
        let has_step = match member.state {
            State::Stable => false,
            State::Revoking => true,
            State::Waiting => !member.target.difference(&member.assigned).any(|it| self.is_held(it)),
        };
        if has_step || self.is_behind(step, member) {
            Err(ask_to_rejoin(step, sender.id, member))
        } else {
            Ok(())
        }
    }
}

fn favourite(offer: &Offer) -> Bytes {
    offer.first().map(|it| it.1.clone()).unwrap_or_default()
}

fn ask_to_rejoin(step: &mut Step<'_>, id: &Id, member: &Member) -> ErrorCode {
    step.timers.set_at_latest(Timer::Rebalance(id.clone()), step.now.mono + member.said.rebalance);
    ErrorCode::REBALANCE_IN_PROGRESS
}
