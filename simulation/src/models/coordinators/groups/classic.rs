//! The classic protocol: members join, the leader assigns, and all sync (KIP-62, KIP-134, KIP-345, KIP-394).

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{JoinGroupRequest, SyncGroupRequest};
use mootlog_base::{ErrorCode, MonoTime, Offset, WallTime};
use mootlog_protocol::wire::millis;
use mootlog_protocol::{Call, CallId};

use super::answers::{Answer, Joined, Sender};
use super::membership::Membership;
use super::step::{Step, Timer};
use super::{CONSUMER, Id, records};
use crate::models::coordinators::java_hash;

/// The protocols that a member offers, in its order of preference, each with its metadata.
pub(super) type Offer = Vec<(Id, Bytes)>;

#[derive(Clone, Debug, Default)]
pub(super) struct Classic {
    pub(super) phase: Phase,
    pub(super) changed_at: WallTime,
    pub(super) generation: i32,
    pub(super) protocol_type: Id,
    pub(super) protocol: Option<Id>,
    pub(super) leader: Option<Id>,
    pub(super) members: BTreeMap<Id, Member>,
    /// The ids that have been given out, and that nobody has joined with yet.
    pub(super) pending: BTreeSet<Id>,
    /// What this generation subscribes to, if that can be read.
    pub(super) topics: Option<BTreeSet<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Empty,
    /// The first join phase: how much longer it can be put off, and whether a newcomer asks for that.
    Delayed(Duration, bool),
    Joining,
    /// With the end of the assignment's batch and the deadline of its commit, once the leader has synced.
    Syncing(Option<(Offset, MonoTime)>),
    Stable,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    pub(super) instance: Option<Id>,
    pub(super) client: Id,
    pub(super) session: Duration,
    pub(super) rebalance: Duration,
    pub(super) offer: Offer,
    pub(super) assignment: Bytes,
    pub(super) is_new: bool,
    pub(super) must_sync: bool,
    /// Its parked requests.
    pub(super) join: Option<CallId>,
    pub(super) sync: Option<CallId>,
}

impl Member {
    pub(super) fn of(call: &Call, request: &JoinGroupRequest) -> Self {
        let session = millis(request.session_timeout_ms);
        Self {
            instance: request.group_instance_id.clone(),
            client: call.client_id.clone(),
            session,
            rebalance: if call.version == 0 { session } else { millis(request.rebalance_timeout_ms) },
            offer: request.protocols.iter().map(|it| (it.name.clone(), it.metadata.clone())).collect(),
            ..Self::default()
        }
    }

    pub(super) fn metadata(&self, protocol: Option<&Id>) -> Bytes {
        let offered = self.offer.iter().find(|it| Some(&it.0) == protocol).or(self.offer.first());
        offered.map(|it| it.1.clone()).unwrap_or_default()
    }

    fn renewed(&self, Self { session, rebalance, offer, .. }: Self) -> Self {
        Self { session, rebalance, offer, ..self.clone() }
    }
}

/// The first protocol of `offer` that is in all of `offers`.
pub(super) fn first_common<'a, 'b>(
    offer: &'a Offer,
    offers: impl Iterator<Item = &'b Offer> + Clone,
) -> Option<&'a Id> {
    offer
        .iter()
        .map(|it| &it.0)
        .find(|name| offers.clone().all(|other| other.iter().any(|it| it.0 == **name)))
}

/// Checks that an instance id, if one is named, is this member's. `holder` finds whose it is.
pub(super) fn check_instance<'a>(
    id: &Id,
    instance: Option<&Id>,
    holder: impl FnOnce(&Id) -> Option<&'a Id>,
) -> Result<(), ErrorCode> {
    match instance.map(holder) {
        Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        Some(Some(holder)) if holder != id => Err(ErrorCode::FENCED_INSTANCE_ID),
        Some(Some(_)) | None => Ok(()),
    }
}

pub(super) fn check_named_protocol(
    request: &SyncGroupRequest,
    kind: &str,
    name: Option<&Id>,
) -> Result<(), ErrorCode> {
    let is_wrong = request.protocol_type.as_ref().is_some_and(|it| it != kind)
        || request.protocol_name.as_ref().is_some_and(|it| Some(it) != name);
    if is_wrong { Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL) } else { Ok(()) }
}

impl Classic {
    pub(super) fn new(now: WallTime) -> Self {
        Self { changed_at: now, ..Self::default() }
    }

    /// What its record keeps of it.
    pub(super) fn as_stored(&self) -> Membership {
        let members = self.members.iter().map(|(id, member)| {
            let offer =
                vec![(self.protocol.clone().unwrap_or_default(), member.metadata(self.protocol.as_ref()))];
            let member =
                Member { offer, is_new: false, must_sync: false, join: None, sync: None, ..member.clone() };
            (id.clone(), member)
        });
        Membership::Classic(Self { members: members.collect(), pending: BTreeSet::new(), ..self.clone() })
    }

    /// Carries on after a load or a conversion.
    pub(super) fn resume(&mut self, step: &mut Step<'_>) {
        self.topics = self.subscribed_topics();
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
        self.members.keys().for_each(|id| self.restart_session(step, id));
        if !self.members.is_empty() && (self.leader.is_none() || self.members.len() > step.rules.classic_size)
        {
            self.rebalance(step);
        }
    }

    pub(super) fn holder(&self, instance: &Id) -> Option<&Id> {
        self.members.iter().find(|(_, it)| it.instance.as_ref() == Some(instance)).map(|it| it.0)
    }

    fn check_member(&self, id: &Id, instance: Option<&Id>) -> Result<&Member, ErrorCode> {
        check_instance(id, instance, |instance| self.holder(instance))?;
        self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    pub(super) fn check_sender(&self, sender: Sender<'_>) -> Result<(), ErrorCode> {
        self.check_member(sender.id, sender.instance)?;
        if sender.generation == self.generation { Ok(()) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    pub(super) fn restart_session(&self, step: &mut Step<'_>, id: &Id) {
        self.members.get(id).iter().for_each(|it| step.start(Timer::Session(id.clone()), it.session));
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Delayed(..) | Phase::Joining)
    }

    fn leads(&self, id: &Id) -> bool {
        self.leader.as_ref() == Some(id)
    }

    fn enter(&mut self, step: &Step<'_>, phase: Phase) {
        (self.phase, self.changed_at) = (phase, step.now.wall);
    }

    pub(super) fn join(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &JoinGroupRequest,
    ) -> Result<(), ErrorCode> {
        let (id, joiner) = (&request.member_id, Member::of(call, request));
        // During a join phase only those count that have joined.
        let counts = |member: &Member| !self.is_joining() || member.join.is_some();
        let size = self.members.values().filter(|it| counts(it)).count();
        if size >= step.rules.classic_size && !self.members.get(id).is_some_and(counts) {
            self.remove(step, id);
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let is_of_type = match self.phase {
            Phase::Empty => !request.protocol_type.is_empty(),
            _ => request.protocol_type == self.protocol_type,
        };
        if !is_of_type || first_common(&joiner.offer, self.members.values().map(|it| &it.offer)).is_none() {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let id = match (id.is_empty(), &joiner.instance) {
            (true, Some(instance)) => match self.holder(instance).cloned() {
                Some(holder) => return self.replace(step, call, &holder, joiner),
                None => step.new_id.clone(),
            },
            (true, None) if call.version >= 4 => {
                self.pending.insert(step.new_id.clone());
                step.start(Timer::Session(step.new_id.clone()), joiner.session);
                step.answer(call.id, Answer::NeedsId(step.new_id.clone()));
                return Ok(());
            }
            (true, None) => step.new_id.clone(),
            (false, Some(_)) if self.pending.contains(id) => return Err(ErrorCode::UNKNOWN_SERVER_ERROR),
            (false, _) => match self.pending.take(id) {
                Some(id) => id,
                None => return self.rejoin(step, call.id, id, joiner),
            },
        };
        if self.members.is_empty() {
            self.protocol_type = request.protocol_type.clone();
        }
        if let Phase::Delayed(_, is_extended) = &mut self.phase {
            *is_extended = true;
        }
        self.leader.get_or_insert(id.clone());
        step.start(Timer::Session(id.clone()), Duration::from_secs(5 * 60));
        self.members.insert(id, Member { is_new: true, join: Some(call.id), ..joiner });
        self.rebalance(step);
        Ok(())
    }

    fn rejoin(
        &mut self,
        step: &mut Step<'_>,
        call: CallId,
        id: &Id,
        joiner: Member,
    ) -> Result<(), ErrorCode> {
        let member = self.check_member(id, joiner.instance.as_ref())?;
        let can_stay =
            matches!(self.phase, Phase::Syncing(_)) || (self.phase == Phase::Stable && !self.leads(id));
        if can_stay && member.offer == joiner.offer {
            step.answer(call, Answer::Joined(self.joined(id)));
        } else {
            self.members.insert(id.clone(), Member { join: Some(call), ..member.renewed(joiner) });
            self.rebalance(step);
        }
        Ok(())
    }

    /// A static member's successor takes its place, and a stable group keeps its generation if it keeps its protocol.
    fn replace(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        old_id: &Id,
        joiner: Member,
    ) -> Result<(), ErrorCode> {
        let (mut next, id, led) = (self.clone(), step.new_id.clone(), self.leads(old_id));
        let old = next.members.remove(old_id).unwrap_or_default();
        next.members
            .insert(id.clone(), Member { is_new: false, join: None, sync: None, ..old.renewed(joiner) });
        next.leader = if led { Some(id.clone()) } else { next.leader };
        let keeps_generation = next.phase == Phase::Stable && next.vote() == next.protocol;
        if keeps_generation {
            step.store(next.as_stored())?;
        }
        *self = next;
        old.join.iter().chain(&old.sync).for_each(|call| step.answer(*call, ErrorCode::FENCED_INSTANCE_ID));
        step.cancel(Timer::Session(old_id.clone()));
        step.start(Timer::Session(id.clone()), old.session);
        if !keeps_generation {
            self.members.entry(id).and_modify(|member| member.join = Some(call.id));
            self.rebalance(step);
            return Ok(());
        }
        let joined = match (self.joined(&id), led) {
            (joined, _) if call.version >= 9 => Joined { keeps_assignment: led, ..joined },
            // Before KIP-814 the only way to keep it from assigning is to hide that it leads.
            (joined, true) => Joined { leader: old_id.clone(), members: Vec::new(), ..joined },
            (joined, false) => joined,
        };
        step.answer_once_committed(call.id, Answer::Joined(joined));
        Ok(())
    }

    fn joined(&self, id: &Id) -> Joined {
        let members = self.members.iter().filter(|_| self.leads(id));
        Joined {
            member: id.clone(),
            generation: self.generation,
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            members: members
                .map(|(id, it)| (id.clone(), it.instance.clone(), it.metadata(self.protocol.as_ref())))
                .collect(),
            keeps_assignment: false,
        }
    }

    /// The protocol that most members prefer. A tie goes by the order of a Java hash map of 16 buckets.
    pub(super) fn vote(&self) -> Option<Id> {
        let offers = self.members.values().map(|member| &member.offer);
        let votes = Vec::from_iter(offers.clone().filter_map(|offer| first_common(offer, offers.clone())));
        let rank = |name: &&&Id| {
            let hash = java_hash(name).cast_unsigned();
            (
                Reverse(votes.iter().filter(|it| it == name).count()),
                (hash ^ (hash >> 16)) % 16,
                Id::clone(name),
            )
        };
        votes.iter().min_by_key(rank).map(|name| Id::clone(name))
    }

    fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let each =
            self.members.values().map(|it| records::subscription(&it.metadata(self.protocol.as_ref())));
        let each = each.collect::<Option<Vec<_>>>().filter(|_| self.protocol_type == *CONSUMER)?;
        Some(each.iter().flat_map(records::topics).collect())
    }

    pub(super) fn sync(
        &mut self,
        step: &mut Step<'_>,
        call: CallId,
        sender: Sender<'_>,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        self.check_sender(sender)?;
        check_named_protocol(request, &self.protocol_type, self.protocol.as_ref())?;
        if self.is_joining() {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let is_stable = self.phase == Phase::Stable;
        self.members
            .entry(sender.id.clone())
            .and_modify(|it| (it.must_sync, it.sync) = (false, (!is_stable).then_some(call)));
        if self.members.values().all(|member| !member.must_sync) {
            step.cancel(Timer::SyncPhase);
        }
        if is_stable {
            self.restart_session(step, sender.id);
            step.answer_once_committed(call, Answer::Synced(self.members[sender.id].assignment.clone()));
        } else if self.leads(sender.id) && self.phase == Phase::Syncing(None) {
            for (id, member) in &mut self.members {
                let given = request.assignments.iter().rfind(|it| it.member_id == *id);
                member.assignment = given.map(|it| it.assignment.clone()).unwrap_or_default();
            }
            match step.store(self.as_stored()) {
                Ok(end) => {
                    self.phase = Phase::Syncing(Some((end, step.now.mono + step.rules.commit_timeout)))
                }
                Err(code) => self.fail_sync_phase(step, code),
            }
        }
        Ok(())
    }

    /// Hands the assignment out if it has committed, and gives it up if that has taken too long.
    pub(super) fn settle(&mut self, step: &mut Step<'_>, high_watermark: Offset, is_timers: bool) {
        let Phase::Syncing(Some((end, deadline))) = self.phase else { return };
        if high_watermark >= end {
            self.enter(step, Phase::Stable);
            self.answer_parked(
                step,
                |member| member.sync.take(),
                |group, id| Answer::Synced(group.members[id].assignment.clone()),
            );
        } else if is_timers && deadline <= step.now.mono {
            self.fail_sync_phase(step, ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
    }

    fn fail_sync_phase(&mut self, step: &mut Step<'_>, code: ErrorCode) {
        self.answer_parked(step, |member| member.sync.take(), |_, _| code.into());
        self.rebalance(step);
    }

    /// A member cannot heartbeat while it is parked, so its session starts again with the answer.
    pub(super) fn answer_parked(
        &mut self,
        step: &mut Step<'_>,
        take: impl Fn(&mut Member) -> Option<CallId>,
        answer: impl Fn(&Self, &Id) -> Answer,
    ) {
        let parked =
            Vec::from_iter(self.members.iter_mut().filter_map(|(id, it)| Some((id.clone(), take(it)?))));
        for (id, call) in parked {
            step.answer(call, answer(self, &id));
            self.restart_session(step, &id);
        }
    }

    pub(super) fn heartbeat(&self, step: &mut Step<'_>, sender: Sender<'_>) -> Result<(), ErrorCode> {
        self.check_sender(sender)?;
        self.restart_session(step, sender.id);
        if self.is_joining() { Err(ErrorCode::REBALANCE_IN_PROGRESS) } else { Ok(()) }
    }

    pub(super) fn leave(&mut self, step: &mut Step<'_>, leaving: &[(&Id, Option<&Id>)]) -> Vec<ErrorCode> {
        let codes = Vec::from_iter(leaving.iter().map(|&(id, instance)| {
            let id = instance.filter(|_| id.is_empty()).and_then(|it| self.holder(it)).unwrap_or(id).clone();
            let refusal = self.check_member(&id, instance).err().filter(|_| !self.pending.contains(&id));
            refusal.unwrap_or_else(|| {
                self.remove(step, &id);
                ErrorCode::NONE
            })
        }));
        if codes.contains(&ErrorCode::NONE) && self.phase != Phase::Empty {
            self.rebalance(step);
        }
        codes
    }

    /// Its parked JoinGroup is refused, and its parked SyncGroup is never answered.
    fn remove(&mut self, step: &mut Step<'_>, id: &Id) {
        if let Some(call) = self.members.remove(id).and_then(|member| member.join) {
            step.answer(call, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.pending.remove(id);
        step.cancel(Timer::Session(id.clone()));
        if self.leads(id) {
            self.leader = self.members.keys().next().cloned();
        }
    }

    fn remove_all(&mut self, step: &mut Step<'_>, is_such: impl Fn(&Member) -> bool) {
        for id in Vec::from_iter(self.members.iter().filter(|it| is_such(it.1)).map(|it| it.0.clone())) {
            self.remove(step, &id);
        }
    }

    fn longest_rebalance(&self) -> Duration {
        self.members.values().map(|member| member.rebalance).max().unwrap_or_default()
    }

    pub(super) fn rebalance(&mut self, step: &mut Step<'_>) {
        let delay = step.rules.initial_delay;
        match self.phase {
            Phase::Empty if delay.is_zero() => self.end_join_phase(step),
            Phase::Empty => {
                self.enter(step, Phase::Delayed(self.longest_rebalance().saturating_sub(delay), false));
                step.start(Timer::JoinPhase, delay);
            }
            Phase::Delayed(..) => {}
            Phase::Joining => self.end_join_phase_if_all_joined(step),
            Phase::Syncing(_) | Phase::Stable => {
                for member in self.members.values_mut() {
                    member.must_sync = false;
                    member.assignment.truncate(if self.phase == Phase::Stable { usize::MAX } else { 0 });
                }
                self.answer_parked(step, |it| it.sync.take(), |_, _| ErrorCode::REBALANCE_IN_PROGRESS.into());
                step.cancel(Timer::SyncPhase);
                self.enter(step, Phase::Joining);
                step.start(Timer::JoinPhase, self.longest_rebalance());
                self.end_join_phase_if_all_joined(step);
            }
        }
    }

    fn end_join_phase_if_all_joined(&mut self, step: &mut Step<'_>) {
        if self.is_joining() && self.pending.is_empty() && self.members.values().all(|it| it.join.is_some()) {
            self.end_join_phase(step);
        }
    }

    fn end_join_phase(&mut self, step: &mut Step<'_>) {
        step.cancel(Timer::JoinPhase);
        self.remove_all(step, |member| member.instance.is_none() && member.join.is_none());
        let has_joined = |id: &&Id| self.members.get(*id).is_some_and(|member| member.join.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if leader.is_none() && !self.members.is_empty() {
            // Silent static members stay until their sessions end, and none of them can lead.
            self.phase = Phase::Joining;
            return step.start(Timer::JoinPhase, self.longest_rebalance().max(Duration::from_millis(100)));
        }
        (self.leader, self.generation, self.protocol) = (leader, self.generation + 1, self.vote());
        self.topics = self.subscribed_topics();
        if self.members.is_empty() {
            self.enter(step, Phase::Empty);
            _ = step.store(self.as_stored());
            return;
        }
        self.enter(step, Phase::Syncing(None));
        self.members.values_mut().for_each(|member| (member.is_new, member.must_sync) = (false, true));
        self.answer_parked(step, |member| member.join.take(), |group, id| Answer::Joined(group.joined(id)));
        step.start(Timer::SyncPhase, self.longest_rebalance());
    }

    pub(super) fn fire(&mut self, step: &mut Step<'_>, timer: Timer) {
        match (timer, self.phase) {
            (Timer::Session(id), _) => {
                let is_silent = |it: &Member| it.is_new || (it.join.is_none() && it.sync.is_none());
                if self.members.get(&id).is_some_and(is_silent) {
                    self.remove(step, &id);
                    self.rebalance(step);
                } else if !self.pending.remove(&id) {
                    return;
                }
                self.end_join_phase_if_all_joined(step);
            }
            (Timer::JoinPhase, Phase::Delayed(left, true)) if !left.is_zero() => {
                let delay = step.rules.initial_delay.min(left);
                self.phase = Phase::Delayed(left - delay, false);
                step.start(Timer::JoinPhase, delay);
            }
            (Timer::JoinPhase, _) => self.end_join_phase(step),
            (Timer::SyncPhase, _) => {
                self.remove_all(step, |member| member.must_sync);
                self.rebalance(step);
            }
            (Timer::Rebalance(_) | Timer::Sync(_), _) => {}
        }
    }
}
