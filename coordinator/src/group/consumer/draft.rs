//! A change to a consumer group, worked out on a copy and adopted only once its records are in the log.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{Bug, Mark, PartitionId, TopicName};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::Call;
use mootlog_protocol::wire::millis;

use super::ConsumerGroup;
use crate::group::assignor::Subscriber;
use crate::group::classic::ClassicGroup;
use crate::group::context::{Context, Timer};
use crate::group::ids::{MemberId, Partitions};
use crate::group::records::{
    self, ConsumerRecord, CurrentAssignment, GroupEpoch, Member, MemberState, ResolvedRegex, TargetEpoch,
};
use crate::host::StateRecord;
use crate::pattern::{Pattern, PatternError};

#[derive(Default)]
pub(crate) struct Draft {
    pub(super) group: ConsumerGroup,
    records: Vec<ConsumerRecord>,
    /// The timers to start or, without a delay, to cancel.
    timers: Vec<(Timer, Option<Duration>)>,
    /// Whether members or their subscriptions have changed, which calls for a new group epoch.
    pub(super) subscriptions_changed: bool,
    /// Whether the request's own member has changed its subscription.
    has_resubscribed: bool,
    /// Set if the change turns the group into a classic one. Nothing else of the draft then counts.
    pub(crate) downgrade: Option<Downgrade>,
    /// Under an authorizer, the heartbeat whose sender's rights decide which topics a pattern finds.
    pub(super) caller: Option<Call>,
}

pub(crate) struct Downgrade {
    pub(crate) group: ClassicGroup,
    /// Whether the members' assignments no longer fit the group.
    pub(crate) needs_rebalance: bool,
}

impl Downgrade {
    /// A record without a leader makes a coordinator that loads it start the rebalance too.
    fn record(&self, group: &str) -> StateRecord {
        let mut value = self.group.to_value();
        value.leader.take_if(|_| self.needs_rebalance);
        records::classic(group, Some(&value))
    }
}

impl Draft {
    /// A new group. Where its first target may be late, it starts in epoch 1, since a member's epoch 0 means a join.
    pub(crate) fn new(cx: &Context) -> Self {
        let mut draft = Self::default();
        if cx.config.behaviour.assigns_at_intervals {
            let topics_hash = draft.topics_hash(cx.host.image());
            draft.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch: 1, topics_hash })));
            draft.write(ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch: 1, computed_at: None })));
        }
        draft
    }

    pub(crate) fn of(group: &ConsumerGroup) -> Self {
        Self { group: group.clone(), ..Self::default() }
    }

    /// What has to be in the log before the draft may become the group.
    pub(crate) fn records(&self, group: &str) -> Vec<StateRecord> {
        match &self.downgrade {
            Some(downgrade) => vec![downgrade.record(group)],
            None => self.records.iter().map(|record| record.encode(group)).collect(),
        }
    }

    /// Sets the timers of a draft whose records have been appended, and returns the changed group.
    pub(crate) fn finish(self, cx: &mut Context) -> ConsumerGroup {
        for (timer, delay) in self.timers {
            match delay {
                Some(delay) => cx.start_timer(timer, delay),
                None => cx.cancel_timer(timer),
            }
        }
        self.group
    }

    pub(super) fn write(&mut self, record: ConsumerRecord) {
        self.group.apply(record.clone());
        self.records.push(record);
    }

    pub(super) fn set_timer(&mut self, timer: Timer, delay: Option<Duration>) {
        self.timers.push((timer, delay));
    }

    /// Adds or updates a member that has just been heard from.
    pub(super) fn put_member(&mut self, cx: &Context, id: &MemberId, member: Member) {
        self.set_timer(Timer::Session(id.clone()), Some(member.session_timeout(cx)));
        let old = self.group.members.get(id).cloned();
        if old.as_deref() == Some(&member) {
            return;
        }
        // A newcomer that subscribes to nothing changes no target, so Kafka starts no epoch for it.
        let old = old.unwrap_or_default();
        self.has_resubscribed = old.topics != member.topics || old.regex != member.regex;
        self.subscriptions_changed |= old.topics != member.topics;
        if old.regex != member.regex {
            let resolved = &self.group.regexes;
            let had_topics = resolved.get(&old.regex).is_some_and(|found| !found.topics.is_empty());
            self.subscriptions_changed |=
                had_topics || member.regex.is_empty() || resolved.contains_key(&member.regex);
            // This has `update_epoch` resolve the new expression.
            self.group.topics_version = 0;
        }
        let may_shift = cx.config.behaviour.follows_assignor && old.assignor != member.assignor;
        let preferred = may_shift.then(|| self.group.assignor(cx.config));
        self.write(ConsumerRecord::Member(id.clone(), Some(Arc::new(member))));
        self.subscriptions_changed |=
            preferred.is_some_and(|before| before != self.group.assignor(cx.config));
    }

    pub(super) fn remove_member(&mut self, id: &MemberId) {
        self.erase(id);
        self.subscriptions_changed = true;
    }

    /// Hands all that a static member has to its successor, which the other members never notice.
    pub(super) fn replace_member(&mut self, cx: &Context, old: &MemberId, new: &MemberId) {
        cx.mark(Mark::StaticMemberReplaced);
        let (member, target) = (self.group.members.get(old).cloned(), self.group.targets.get(old).cloned());
        let current = CurrentAssignment {
            epoch: 0,
            previous_epoch: 0,
            older: BTreeMap::new(),
            ..self.group.current(old).clone()
        };
        self.erase(old);
        self.write(ConsumerRecord::Member(new.clone(), member));
        self.write(ConsumerRecord::Target(new.clone(), target));
        self.write(ConsumerRecord::CurrentAssignment(new.clone(), Some(Arc::new(current))));
    }

    fn erase(&mut self, id: &MemberId) {
        self.write(ConsumerRecord::CurrentAssignment(id.clone(), None));
        self.write(ConsumerRecord::Target(id.clone(), None));
        self.write(ConsumerRecord::Member(id.clone(), None));
        for timer in [Timer::Session, Timer::Rebalance, Timer::Sync] {
            self.set_timer(timer(id.clone()), None);
        }
    }

    pub(crate) fn raise_epoch(&mut self, cx: &Context) {
        self.subscriptions_changed = true;
        self.update_epoch(cx);
    }

    /// Raises the group epoch if the subscriptions, or the topics that they name, have changed.
    pub(super) fn update_epoch(&mut self, cx: &Context) {
        let topics_changed = self.group.topics_version != cx.topics_version;
        if !topics_changed && !self.subscriptions_changed {
            return;
        }
        // Without a client to ask for, the patterns keep their topics until the next heartbeat.
        let must_wait = cx.host.hides_topics()
            && self.caller.is_none()
            && self.group.members.values().any(|member| !member.regex.is_empty());
        if must_wait {
            self.group.topics_version = 0;
        } else {
            self.resolve_regexes(cx, topics_changed);
            self.group.topics_version = cx.topics_version;
        }
        let topics_hash = self.topics_hash(cx.host.image());
        if self.subscriptions_changed
            || self.group.epoch.is_none_or(|it| it.epoch == 0 || it.topics_hash != topics_hash)
        {
            let epoch = self.group.epoch().saturating_add(1);
            tracing::debug!(group = ?cx.id, epoch, members = self.group.members.len(), "new group epoch");
            self.write(ConsumerRecord::Epoch(Some(GroupEpoch { epoch, topics_hash })));
        }
    }

    /// Kafka does this in the background, so that a member gets its topics one heartbeat later than here.
    fn resolve_regexes(&mut self, cx: &Context, topics_changed: bool) {
        let image = cx.host.image();
        let in_use = self.group.members.values().map(|member| member.regex.clone());
        let in_use: BTreeSet<_> = in_use.filter(|regex| !regex.is_empty()).collect();
        let known = self.group.regexes.clone();
        for unused in known.keys().filter(|regex| !in_use.contains(*regex)) {
            self.write(ConsumerRecord::Regex(unused.clone(), None));
        }
        for regex in in_use.into_iter().filter(|regex| topics_changed || !known.contains_key(regex)) {
            let mut topics = match topics_matching(&regex, image) {
                Ok(topics) => topics,
                Err(error) => {
                    tracing::warn!(group = ?cx.id, %error, "a subscription's pattern keeps the topics that it had");
                    continue;
                }
            };
            self.caller.iter().for_each(|call| cx.host.retain_visible(call, &mut topics));
            let before = known.get(&regex).map(|found| &found.topics);
            if before != Some(&topics) {
                self.subscriptions_changed |= before.is_some() || !topics.is_empty();
                let found =
                    ResolvedRegex { topics, metadata_offset: image.end_offset(), resolved_at: cx.wall() };
                self.write(ConsumerRecord::Regex(regex, Some(Arc::new(found))));
            }
        }
    }

    pub(super) fn topics_hash(&self, image: &MetadataImage) -> i64 {
        hash_of_topics(image, &self.group.subscribed_topics())
    }

    /// Brings the group epoch and the target up to date, and lets one member take its next step towards it.
    pub(super) fn advance(&mut self, cx: &Context, id: &MemberId, owned: Option<&Partitions>) {
        self.update_epoch(cx);
        if self.group.target_epoch() < self.group.epoch() && self.may_assign(cx) {
            self.assign(cx);
        }
        self.reconcile(cx, id, owned);
    }

    /// Kafka would also wait for a clock that has been set back to catch up.
    fn may_assign(&self, cx: &Context) -> bool {
        let last = self.group.target_epoch.computed_at.filter(|_| cx.config.behaviour.assigns_at_intervals);
        let interval = || cx.config.of_group(cx.host.image(), cx.id).assignment_interval();
        last.is_none_or(|last| !(last..last + interval()).contains(&cx.wall()))
    }

    /// Lets one member take its next step towards the present target.
    pub(super) fn reconcile(&mut self, cx: &Context, id: &MemberId, owned: Option<&Partitions>) {
        let (group, eager) = (&self.group, cx.host.probes().planted(Bug::AssignBeforeRevoked));
        let is_free = |partition: &_| eager || !group.holders.contains_key(partition);
        let (current, behaviour) = (group.current(id), cx.config.behaviour);
        let subscribed = LazyCell::new(|| {
            let topics =
                group.topics_of(&group.members[id]).filter_map(|name| cx.host.image().topic_named(name));
            BTreeSet::from_iter(topics.map(|topic| topic.id()))
        });
        let is_subscribed =
            |it: &PartitionId| !behaviour.revokes_before_assigning || subscribed.contains(&it.topic);
        let next = if current.can_step(group.target_epoch(), owned) {
            let target = group.target(id).iter().copied().filter(is_subscribed).collect();
            current.step((group.target_epoch(), &target), owned, is_free, behaviour)
        } else if self.has_resubscribed {
            current.without_unsubscribed(is_subscribed, owned)
        } else {
            return;
        };
        let next = if behaviour.has_assignment_epochs { next.following(current) } else { next };
        if next == *current {
            return;
        }
        if next.state == MemberState::UnreleasedPartitions {
            cx.mark(Mark::MemberAwaitedPartitions);
        }
        let deadline = (next.state == MemberState::UnrevokedPartitions)
            .then(|| millis(group.members[id].rebalance_timeout_ms));
        self.set_timer(Timer::Rebalance(id.clone()), deadline);
        self.write(ConsumerRecord::CurrentAssignment(id.clone(), Some(Arc::new(next))));
    }

    fn assign(&mut self, cx: &Context) {
        let (group, image) = (self.group.clone(), cx.host.image());
        let subscribers = group.members().map(|(id, member)| Subscriber {
            id,
            instance: member.instance.as_ref(),
            topics: (group.topics_of(member).filter_map(|name| image.topic_named(name)))
                .map(|topic| (topic.id(), topic.partition_count()))
                .collect(),
            target: group.target(id),
        });
        let targets = group.assignor(cx.config).assign(&Vec::from_iter(subscribers));
        for (id, target) in group.members.keys().zip(targets) {
            if group.targets.get(id).is_none_or(|old| **old != target) {
                self.write(ConsumerRecord::Target(id.clone(), Some(Arc::new(target))));
            }
        }
        let computed_at = cx.config.behaviour.assigns_at_intervals.then(|| cx.wall());
        self.write(ConsumerRecord::TargetEpoch(Some(TargetEpoch { epoch: group.epoch(), computed_at })));
    }
}

/// FNV-1a, which is stored and so must not depend on the platform or the release.
pub(crate) fn hash_of_topics<'a>(
    image: &MetadataImage,
    names: impl IntoIterator<Item = &'a TopicName>,
) -> i64 {
    let bytes = names.into_iter().filter_map(|name| image.topic_named(name)).flat_map(|topic| {
        topic.id().0.to_bytes().into_iter().chain((topic.partition_count() as u64).to_be_bytes())
    });
    bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        as i64
}

pub(super) fn topics_matching(
    regex: &str,
    image: &MetadataImage,
) -> Result<BTreeSet<TopicName>, PatternError> {
    let (mut pattern, mut topics) = (Pattern::new(regex)?, BTreeSet::new());
    for topic in image.topics() {
        if pattern.matches(topic.name())? {
            topics.insert(topic.name().clone());
        }
    }
    Ok(topics)
}
