//! The classic protocol: members join, the leader assigns, and all sync (KIP-62, KIP-134, KIP-345, KIP-394).

mod join;
mod rebalance;
mod sync;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{JoinGroupRequest, SyncGroupRequest};
use mootlog_base::{ErrorCode, MonoTime, Offset, WallTime};
use mootlog_protocol::wire::millis;
use mootlog_protocol::{Call, CallId};

use super::answers::{Answer, Sender};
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
}
