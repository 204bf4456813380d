//! The consumer protocol: the group epoch, the target, and each member's steps towards it (KIP-848).

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::messages::ConsumerGroupHeartbeatRequest;
use mootlog_base::{ErrorCode, PartitionId, TopicId, WallTime};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::millis;

use super::answers::{Answer, Sender, ids};
use super::classic::{Offer, check_instance};
use super::step::{Step, Timer};
use super::{Id, Partitions};

/// The epoch of a static member that has left for a while.
const AWAY: i32 = -2;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Consumers {
    pub(super) epoch: i32,
    pub(super) target_epoch: i32,
    /// When the target was computed, in a release that notes it.
    pub(super) target_at: Option<WallTime>,
    /// The subscribed topics when the epoch began, each with its number of partitions.
    pub(super) topics: Vec<(TopicId, usize)>,
    patterns: BTreeMap<Id, BTreeSet<String>>,
    pub(super) members: BTreeMap<Id, Member>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Member {
    pub(super) said: Said,
    pub(super) target: Partitions,
    pub(super) epoch: i32,
    pub(super) previous_epoch: i32,
    pub(super) state: State,
    pub(super) assigned: Partitions,
    pub(super) revoking: Partitions,
    /// The epochs in which it got those that it has held since before its own (KIP-1251).
    pub(super) got_in: BTreeMap<PartitionId, i32>,
}

/// What a member has told of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Said {
    pub(super) instance: Option<Id>,
    pub(super) rack: Option<Id>,
    pub(super) assignor: Option<Id>,
    pub(super) client: Id,
    pub(super) topics: BTreeSet<String>,
    pub(super) pattern: Id,
    pub(super) rebalance: Duration,
    /// The session timeout and the protocols of one that speaks the classic protocol.
    pub(super) classic: Option<(Duration, Offer)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Stable,
    Revoking,
    /// Another member still holds some of its target.
    Waiting,
}

/// A change of a group, which counts only if it can be stored.
#[derive(Debug, Default)]
pub(super) struct Change {
    pub(super) group: Consumers,
    pub(super) has_new_subscriptions: bool,
    /// Whether it is stored even if it changes nothing.
    pub(super) must_store: bool,
    /// Whether a heartbeat brings it about.
    pub(super) has_caller: bool,
    /// Whether the member that asks has changed what it subscribes to.
    pub(super) has_resubscribed: bool,
}

/// The simulator's clients send only a name, a prefix before `.*`, or a bracket that is never closed.
fn matching(pattern: &str, image: &MetadataImage) -> Option<BTreeSet<String>> {
    let matches =
        |name: &String| pattern.strip_suffix(".*").map_or(name == pattern, |it| name.starts_with(it));
    (!pattern.contains('(')).then(|| image.topics().map(|it| it.name().to_string()).filter(matches).collect())
}

impl Consumers {
    pub(super) fn resume(&self, step: &mut Step<'_>) {
        for (id, member) in &self.members {
            step.start(Timer::Session(id.clone()), member.said.session(step));
            if member.state == State::Revoking && !member.revoking.is_empty() {
                step.start(Timer::Rebalance(id.clone()), member.said.rebalance);
            }
        }
    }

    pub(super) fn holder(&self, instance: &Id) -> Option<&Id> {
        self.members.iter().find(|(_, it)| it.said.instance.as_ref() == Some(instance)).map(|it| it.0)
    }

    pub(super) fn check_member(&self, id: &Id, instance: Option<&Id>) -> Result<&Member, ErrorCode> {
        check_instance(id, instance, |instance| self.holder(instance))?;
        self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    pub(super) fn check_epoch(&self, sender: Sender<'_>) -> Result<(), ErrorCode> {
        match self.check_member(sender.id, None)? {
            member if member.epoch == sender.generation => Ok(()),
            member if member.said.classic.is_some() => Err(ErrorCode::ILLEGAL_GENERATION),
            _ => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    pub(super) fn check_room(
        &self,
        step: &Step<'_>,
        id: &Id,
        instance: Option<&Id>,
    ) -> Result<(), ErrorCode> {
        let succeeds =
            step.rules.behaviour.admits_successors && instance.is_some_and(|it| self.holder(it).is_some());
        let is_full =
            self.members.len() >= step.rules.consumer_size && !self.members.contains_key(id) && !succeeds;
        if is_full { Err(ErrorCode::GROUP_MAX_SIZE_REACHED) } else { Ok(()) }
    }

    /// Of the two assignors, `uniform` is listed first and so wins a tie.
    fn prefers_range(&self) -> bool {
        let votes =
            |name: &str| self.members.values().filter(|it| it.said.assignor.as_deref() == Some(name)).count();
        votes("range") > votes("uniform")
    }

    pub(super) fn is_held(&self, partition: &PartitionId) -> bool {
        self.members.values().any(|it| it.assigned.contains(partition) || it.revoking.contains(partition))
    }

    fn topics_of<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a String> {
        member.said.topics.iter().chain(self.patterns.get(&member.said.pattern).into_iter().flatten())
    }

    pub(super) fn subscribed_topics(&self) -> BTreeSet<String> {
        self.members.values().flat_map(|member| self.topics_of(member)).cloned().collect()
    }

    pub(super) fn topics_now(&self, image: &MetadataImage) -> Vec<(TopicId, usize)> {
        let names = self.subscribed_topics();
        names
            .iter()
            .filter_map(|name| image.topic_named(name))
            .map(|it| (it.id(), it.partition_count()))
            .collect()
    }

    pub(super) fn state_name(&self) -> &'static str {
        let is_there = |member: &Member| member.state == State::Stable && member.epoch == self.target_epoch;
        match self.members.len() {
            0 => "Empty",
            _ if self.target_epoch < self.epoch => "Assigning",
            _ if self.members.values().all(is_there) => "Stable",
            _ => "Reconciling",
        }
    }

    /// Each subscribed partition must be the target of exactly one member, which subscribes to it.
    fn has_right_targets(&self, image: &MetadataImage) -> bool {
        let reads = |member, id: &PartitionId| {
            self.topics_of(member).any(|name| image.topic_named(name).is_some_and(|it| it.id() == id.topic))
                && image.partition(*id).is_some()
        };
        let given = Vec::from_iter(self.members.values().flat_map(|member| &member.target));
        let count: usize = self.topics_now(image).iter().map(|it| it.1).sum();
        self.members.values().all(|member| member.target.iter().all(|id| reads(member, id)))
            && [given.len(), BTreeSet::from_iter(&given).len()] == [count; 2]
    }
}

impl Member {
    fn got(&self, partition: &PartitionId) -> Option<i32> {
        let holds = self.assigned.contains(partition) || self.revoking.contains(partition);
        holds.then(|| self.got_in.get(partition).copied().unwrap_or(self.epoch.max(0)))
    }

    /// Whether `epoch` is an older one of its own, since which it has held each of `partitions`.
    pub(super) fn has_held_since(&self, epoch: i32, partitions: &Partitions) -> bool {
        epoch < self.epoch && partitions.iter().all(|it| self.got(it).is_some_and(|got| got <= epoch))
    }
}

impl Said {
    pub(super) fn session(&self, step: &Step<'_>) -> Duration {
        self.classic.as_ref().map_or(step.consumer_session, |classic| classic.0)
    }

    /// A heartbeat leaves out what has not changed.
    fn updated(self, call: &Call, request: &ConsumerGroupHeartbeatRequest) -> Self {
        let names = request.subscribed_topic_names.as_ref();
        Self {
            instance: request.instance_id.clone().or(self.instance),
            rack: request.rack_id.clone().or(self.rack),
            assignor: request.server_assignor.clone().or(self.assignor),
            client: call.client_id.clone(),
            topics: names.map_or(self.topics, |names| names.iter().map(|it| it.to_string()).collect()),
            pattern: request.subscribed_topic_regex.clone().unwrap_or(self.pattern),
            rebalance: Some(request.rebalance_timeout_ms)
                .filter(|it| *it != -1)
                .map_or(self.rebalance, millis),
            classic: None,
        }
    }
}

impl Change {
    /// A group that is about to get its first member.
    pub(super) fn new(step: &Step<'_>) -> Self {
        let epoch = step.rules.behaviour.assigns_at_intervals.into();
        Self::of(&Consumers { epoch, target_epoch: epoch, ..Consumers::default() })
    }

    pub(super) fn of(group: &Consumers) -> Self {
        Self { group: group.clone(), ..Self::default() }
    }

    /// A heartbeat of a member that joins or stays.
    pub(super) fn heartbeat(
        &mut self,
        step: &mut Step<'_>,
        call: &Call,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<Answer, ErrorCode> {
        let id = if request.member_id.is_empty() { step.new_id.clone() } else { request.member_id.clone() };
        let topics = request.topic_partitions.as_ref().map(|topics| topics.iter());
        let owned: Option<Partitions> =
            topics.map(|it| it.flat_map(|it| ids(it.topic_id, &it.partitions)).collect());
        let (epoch, instance) = (request.member_epoch, request.instance_id.as_ref());
        self.group.check_room(step, &id, instance)?;
        if let Some(instance) = instance.filter(|_| epoch == 0) {
            self.claim(step, &id, instance)?;
        } else if epoch != 0
            || (self.group.members.contains_key(&id) && !step.rules.behaviour.rejoins_in_any_epoch)
        {
            let member = self.group.check_member(&id, instance)?;
            let has_missed_an_answer = epoch == member.previous_epoch
                && epoch < member.epoch
                && owned.as_ref().is_some_and(|owned| owned.is_subset(&member.assigned));
            if epoch != member.epoch && !has_missed_an_answer {
                return Err(ErrorCode::FENCED_MEMBER_EPOCH);
            }
        }
        let before = self.group.members.get(&id).cloned();
        let said = before.clone().unwrap_or_default().said.updated(call, request);
        matching(&said.pattern, step.image).ok_or(ErrorCode::INVALID_REGULAR_EXPRESSION)?;
        self.put(step, &id, said);
        self.advance(step, &id, owned.as_ref());

        let member = &self.group.members[&id];
        let subscribes = request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
        let is_full = request.rebalance_timeout_ms != -1 && subscribes && owned.is_some();
        let is_told = is_full || epoch == 0 || before.is_none_or(|before| before.assigned != member.assigned);
        Ok(Answer::Heard(member.epoch, is_told.then(|| member.assigned.clone())))
    }

    /// A static member keeps its partitions while it is away, but not those that it was giving up.
    pub(super) fn step_away(&mut self, step: &mut Step<'_>, id: &Id) {
        self.group
            .members
            .entry(id.clone())
            .and_modify(|it| (it.epoch, it.revoking, it.got_in) = (AWAY, Partitions::new(), BTreeMap::new()));
        step.cancel(Timer::Rebalance(id.clone()));
        self.must_store = true;
    }

    fn claim(&mut self, step: &mut Step<'_>, id: &Id, instance: &Id) -> Result<(), ErrorCode> {
        let Some(holder) = self.group.holder(instance).cloned() else { return Ok(()) };
        let member = &self.group.members[&holder];
        if member.epoch != AWAY && member.said.classic.is_none() {
            return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
        } else if holder != *id && self.group.members.contains_key(id) {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.replace(step, &holder, id);
        Ok(())
    }

    pub(super) fn replace(&mut self, step: &mut Step<'_>, old: &Id, new: &Id) {
        let member = self.take(step, old).unwrap_or_default();
        self.group
            .members
            .insert(new.clone(), Member { epoch: 0, previous_epoch: 0, got_in: BTreeMap::new(), ..member });
        self.must_store = true;
    }

    pub(super) fn take(&mut self, step: &mut Step<'_>, id: &Id) -> Option<Member> {
        [Timer::Session, Timer::Rebalance, Timer::Sync]
            .into_iter()
            .for_each(|timer| step.cancel(timer(id.clone())));
        self.group.members.remove(id)
    }

    pub(super) fn put(&mut self, step: &mut Step<'_>, id: &Id, said: Said) {
        step.start(Timer::Session(id.clone()), said.session(step));
        let preferred_range = self.group.prefers_range();
        let Consumers { members, patterns, .. } = &mut self.group;
        let member = members.entry(id.clone()).or_insert(Member { previous_epoch: -1, ..Member::default() });
        // A pattern that is new to the group counts only once it has found a topic.
        let had_topics = patterns.get(&member.said.pattern).is_some_and(|topics| !topics.is_empty());
        let is_known = said.pattern.is_empty() || patterns.contains_key(&said.pattern);
        self.has_new_subscriptions |= member.said.topics != said.topics
            || (member.said.pattern != said.pattern && (had_topics || is_known));
        self.has_resubscribed = member.said.topics != said.topics || member.said.pattern != said.pattern;
        member.said = said;
        self.has_new_subscriptions |=
            step.rules.behaviour.follows_assignor && preferred_range != self.group.prefers_range();
    }

    /// The group epoch rises when the subscriptions do, or the topics that they find.
    pub(super) fn update_epoch(&mut self, step: &Step<'_>) {
        let group = &mut self.group;
        let in_use = group.members.values().map(|it| &it.said.pattern).filter(|pattern| !pattern.is_empty());
        let mut found =
            BTreeMap::from_iter(in_use.filter_map(|it| Some((it.clone(), matching(it, step.image)?))));
        // Under an authorizer, a pattern finds only what the sender of a heartbeat may see.
        if step.rules.has_authorizer && !self.has_caller && !found.is_empty() {
            found.clone_from(&group.patterns);
        }
        self.has_new_subscriptions |= found.iter().any(|(pattern, topics)| {
            group.patterns.get(pattern).map_or(!topics.is_empty(), |old| old != topics)
        });
        group.patterns = found;
        let topics = group.topics_now(step.image);
        if self.has_new_subscriptions || group.epoch == 0 || group.topics != topics {
            (group.epoch, group.topics) = (group.epoch + 1, topics);
        }
    }

    pub(super) fn advance(&mut self, step: &mut Step<'_>, id: &Id, owned: Option<&Partitions>) {
        self.update_epoch(step);
        let group = &mut self.group;
        let is_recent = |at: WallTime| at <= step.now.wall && step.now.wall < at + step.assignment_interval;
        if group.target_epoch < group.epoch && !group.target_at.is_some_and(is_recent) {
            group.target_epoch = group.epoch;
            group.target_at = step.rules.behaviour.assigns_at_intervals.then_some(step.now.wall);
            for (id, target) in step.new_targets() {
                group.members.entry(id.clone()).and_modify(|member| member.target.clone_from(target));
            }
            if step.can_write && !group.has_right_targets(step.image) {
                let targets = Vec::from_iter(group.members.iter().map(|(id, member)| (id, &member.target)));
                step.flaw = Some(format!("has the targets {targets:?} for the topics {:?}", group.topics));
            }
        }
        self.reconcile(step, id, owned);
    }

    /// A member first gives up what its target lacks. Then it takes the target's epoch, and what no other holds.
    pub(super) fn reconcile(&mut self, step: &mut Step<'_>, id: &Id, owned: Option<&Partitions>) {
        let (group, old) = (&self.group, &self.group.members[id]);
        let may_own = |some: &Partitions| some.iter().any(|it| owned.is_none_or(|owned| owned.contains(it)));
        let is_done = old.state == State::Stable && old.epoch == group.target_epoch;
        let stands = is_done || (old.state == State::Revoking && (owned.is_none() || may_own(&old.revoking)));
        // From 4.2 a member neither keeps nor gets a topic that it does not subscribe to, whatever its target says.
        let behaviour = step.rules.behaviour;
        let reads = |it: &&PartitionId| {
            let is_it =
                |name: &String| step.image.topic_named(name).is_some_and(|topic| topic.id() == it.topic);
            !behaviour.revokes_before_assigning || group.topics_of(old).any(is_it)
        };
        let target: Partitions =
            if stands { &old.assigned } else { &old.target }.iter().filter(reads).copied().collect();
        let excess = &old.assigned - &target;
        if stands && (excess.is_empty() || !self.has_resubscribed) {
            return;
        }
        let mut new = Member { previous_epoch: old.epoch, got_in: BTreeMap::new(), ..old.clone() };
        let given_up = if stands { &excess | &old.revoking } else { excess };
        if may_own(&given_up) {
            new.epoch += i32::from(old.state == State::Revoking && !behaviour.revokes_before_assigning);
            (new.state, new.assigned, new.revoking) = (State::Revoking, &old.assigned & &target, given_up);
        } else if stands {
            new.assigned = target;
        } else {
            let is_own = |it| old.assigned.contains(it) || old.revoking.contains(it);
            new.assigned = target.iter().filter(|it| is_own(it) || !group.is_held(it)).copied().collect();
            new.state = if new.assigned == target { State::Stable } else { State::Waiting };
            (new.epoch, new.revoking) = (group.target_epoch, Partitions::new());
        }
        if behaviour.has_assignment_epochs {
            let kept = new.assigned.intersection(&old.assigned).chain(&new.revoking);
            new.got_in =
                kept.filter_map(|it| Some((*it, old.got(it).filter(|got| *got < new.epoch)?))).collect();
        }
        match new.state {
            _ if new == *old => {}
            State::Revoking => step.start(Timer::Rebalance(id.clone()), old.said.rebalance),
            State::Stable | State::Waiting => step.cancel(Timer::Rebalance(id.clone())),
        }
        self.group.members.insert(id.clone(), new);
    }
}
