//! A change to a consumer group, worked out on a copy and adopted only once its records are in the log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{Bug, ErrorCode, Mark};
use mootlog_metadata::MetadataImage;

use super::assignor::Subscriber;
use super::{ConsumerGroup, GroupEpoch, Member, MemberState, Partitions, Progress, Resolution};
use crate::group::context::{Context, Timer};
use crate::group::membership::Membership;
use crate::group::records::ConsumerRecord;
use crate::group::{MemberId, millis};
use crate::pattern::whole_match;

#[derive(Default)]
pub(super) struct Draft {
    pub(super) group: ConsumerGroup,
    records: Vec<ConsumerRecord>,
    /// The timers to start or, without a delay, to cancel.
    timers: Vec<(Timer, Option<Duration>)>,
    /// Whether members or their subscriptions have changed, which calls for a new group epoch.
    subscriptions_changed: bool,
}

impl Draft {
    pub(super) fn of(group: &ConsumerGroup) -> Self {
        Self { group: group.clone(), ..Self::default() }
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
        let old = self.group.members.get(id);
        if old.is_none_or(|old| **old != member) {
            self.subscriptions_changed |=
                old.is_none_or(|old| old.topics != member.topics || old.regex != member.regex);
            self.write(ConsumerRecord::Member(id.clone(), Some(Arc::new(member))));
        }
    }

    pub(super) fn remove_member(&mut self, id: &MemberId) {
        self.erase(id);
        self.subscriptions_changed = true;
    }

    /// Hands all that a static member has to its successor, which the other members never notice.
    pub(super) fn replace_member(&mut self, cx: &Context, old: &MemberId, new: &MemberId) {
        cx.mark(Mark::StaticMemberReplaced);
        let (member, target) = (self.group.members.get(old).cloned(), self.group.targets.get(old).cloned());
        let progress = Progress { epoch: 0, previous_epoch: 0, ..self.group.progress(old).clone() };
        self.erase(old);
        self.write(ConsumerRecord::Member(new.clone(), member));
        self.write(ConsumerRecord::Target(new.clone(), target));
        self.write(ConsumerRecord::Progress(new.clone(), Some(Arc::new(progress))));
    }

    fn erase(&mut self, id: &MemberId) {
        self.write(ConsumerRecord::Progress(id.clone(), None));
        self.write(ConsumerRecord::Target(id.clone(), None));
        self.write(ConsumerRecord::Member(id.clone(), None));
        for timer in [Timer::Session, Timer::Rebalance, Timer::Sync] {
            self.set_timer(timer(id.clone()), None);
        }
    }

    /// Raises the group epoch if the subscriptions, or the topics that they name, have changed.
    pub(super) fn update_epoch(&mut self, cx: &Context) {
        let topics_changed = self.group.topics_version != cx.topics_version;
        if !topics_changed && !self.subscriptions_changed {
            return;
        }
        self.resolve_regexes(cx, topics_changed);
        self.group.topics_version = cx.topics_version;
        let topics_hash = self.topics_hash(cx.host.image());
        if self.subscriptions_changed || self.group.epoch.is_none_or(|it| it.topics_hash != topics_hash) {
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
            let Ok(pattern) = whole_match(&regex) else { continue };
            let names = image.topics().map(|topic| topic.name());
            let topics = names.filter(|name| pattern.is_match(name)).cloned().collect();
            if known.get(&regex).is_none_or(|found| found.topics != topics) {
                let found =
                    Resolution { topics, metadata_offset: image.end_offset(), resolved_at: cx.wall() };
                self.subscriptions_changed = true;
                self.write(ConsumerRecord::Regex(regex, Some(Arc::new(found))));
            }
        }
    }

    /// FNV-1a, which is stored and so must not depend on the platform or the release.
    fn topics_hash(&self, image: &MetadataImage) -> i64 {
        let subscribed = self.group.subscribed_topics();
        let bytes = subscribed.iter().filter_map(|name| image.topic_named(name)).flat_map(|topic| {
            topic.id().0.to_bytes().into_iter().chain((topic.partition_count() as u64).to_be_bytes())
        });
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        }) as i64
    }

    /// Brings the group epoch and the target up to date, and lets one member take its next step towards it.
    pub(super) fn advance(&mut self, cx: &Context, id: &MemberId, owned: Option<&Partitions>) {
        self.update_epoch(cx);
        if self.group.target_epoch < self.group.epoch() {
            self.assign(cx);
        }
        let (group, eager) = (&self.group, cx.host.probes().planted(Bug::AssignBeforeRevoked));
        let is_free = |partition: &_| eager || !group.holders.contains_key(partition);
        let Some(next) = group.progress(id).step((group.target_epoch, group.target(id)), owned, is_free)
        else {
            return;
        };
        if next.state == MemberState::Waiting {
            cx.mark(Mark::MemberAwaitedPartitions);
        }
        let deadline =
            (next.state == MemberState::Revoking).then(|| millis(group.members[id].rebalance_timeout_ms));
        self.set_timer(Timer::Rebalance(id.clone()), deadline);
        self.write(ConsumerRecord::Progress(id.clone(), Some(Arc::new(next))));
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
        self.write(ConsumerRecord::TargetEpoch(Some(group.epoch())));
    }
}

impl Membership {
    /// Appends the draft's records and makes it the group, in place of a classic one if need be.
    pub(super) fn adopt(&mut self, cx: &mut Context, draft: Draft) -> Result<(), ErrorCode> {
        let mut records = if matches!(self, Self::Classic(_)) { self.tombstones(cx.id) } else { Vec::new() };
        records.extend(draft.records.iter().map(|record| record.encode(cx.id)));
        if !records.is_empty() {
            cx.append(records)?;
        }
        if let Self::Classic(mut old) = std::mem::replace(self, Self::Consumer(draft.group)) {
            if !old.is_empty() {
                cx.mark(Mark::GroupUpgraded);
            }
            old.refuse_parked(cx.host, ErrorCode::REBALANCE_IN_PROGRESS);
            cx.cancel_all_timers();
        }
        for (timer, delay) in draft.timers {
            match delay {
                Some(delay) => cx.start_timer(timer, delay),
                None => cx.cancel_timer(timer),
            }
        }
        Ok(())
    }
}
