//! A group of the consumer protocol (KIP-848), for which the broker assigns.
//!
//! Three epochs follow one another. The *group epoch* rises when members, subscriptions or topics change. The
//! *target* assignment is then computed again and takes that epoch. Each *member's epoch* follows in its own
//! heartbeats, once it has given up the partitions that its target lacks. All of this is in the log: a group changes only by
//! applying its records, whether they are new or being loaded.

mod classic_members;
mod convert;
mod draft;
mod heartbeat;
mod reconcile;
mod removal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{Bug, ErrorCode, Mark, PartitionId, TopicName, TopicPartition};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::millis;

pub(super) use self::draft::{Draft, hash_of_topics};
pub(super) use self::heartbeat::{JOINING, LEAVING, LEAVING_TEMPORARILY};
use super::assignor::Assignor;
use super::config::GroupConfig;
use super::context::{Context, Timer};
use super::ids::{MemberId, Partitions};
use super::records::{
    ConsumerRecord, CurrentAssignment, GroupEpoch, Member, MemberState, ResolvedRegex, TargetEpoch,
};
use super::sender::{CommitKind, Sender, check_instance};

/// A consumer group. Copying one is cheap, as the maps share structure, so each request works on a [`Draft`].
#[derive(Clone, Debug, Default)]
pub(super) struct ConsumerGroup {
    epoch: Option<GroupEpoch>,
    target_epoch: TargetEpoch,
    members: OrdMap<MemberId, Arc<Member>>,
    targets: OrdMap<MemberId, Arc<Partitions>>,
    /// What each member has been told to own so far.
    current: OrdMap<MemberId, Arc<CurrentAssignment>>,
    regexes: OrdMap<StrBytes, Arc<ResolvedRegex>>,
    instances: OrdMap<StrBytes, MemberId>,
    /// How many members have each partition, or have yet to give it up. It can be two while records are applied.
    holders: OrdMap<PartitionId, u32>,
    /// The coordinator's count of topic changes when this group last looked at its topics.
    topics_version: u64,
}

impl ConsumerGroup {
    pub(super) fn apply(&mut self, record: ConsumerRecord) {
        match record {
            ConsumerRecord::Epoch(epoch) => self.epoch = epoch,
            ConsumerRecord::TargetEpoch(epoch) => self.target_epoch = epoch.unwrap_or_default(),
            ConsumerRecord::Target(id, target) => _ = replace(&mut self.targets, id, target),
            ConsumerRecord::Regex(regex, found) => _ = replace(&mut self.regexes, regex, found),
            ConsumerRecord::Member(id, member) => {
                let old = replace(&mut self.members, id.clone(), member.clone());
                let released = old.and_then(|old| old.instance.clone());
                if let Some(instance) = released.filter(|instance| self.instances.get(instance) == Some(&id))
                {
                    self.instances.remove(&instance);
                }
                self.instances
                    .extend(member.and_then(|new| new.instance.clone()).map(|instance| (instance, id)));
            }
            ConsumerRecord::CurrentAssignment(id, current) => {
                for partition in current.iter().flat_map(|new| new.held()) {
                    *self.holders.entry(*partition).or_default() += 1;
                }
                for partition in replace(&mut self.current, id, current).iter().flat_map(|old| old.held()) {
                    let left = self.holders[partition] - 1;
                    replace(&mut self.holders, *partition, (left > 0).then_some(left));
                }
            }
        }
    }

    /// Whether the records applied so far make a group.
    pub(super) fn exists(&self) -> bool {
        self.epoch.is_some()
    }

    /// Starts the timers of a group that has just been loaded.
    pub(super) fn resume(self, cx: &mut Context) -> Self {
        for (id, member) in &self.members {
            cx.start_timer(Timer::Session(id.clone()), member.session_timeout(cx));
            let current = self.current(id);
            if current.state == MemberState::UnrevokedPartitions && !current.revoking.is_empty() {
                cx.mark(Mark::RevocationOutlivedCoordinator);
                cx.start_timer(Timer::Rebalance(id.clone()), millis(member.rebalance_timeout_ms));
            }
        }
        self
    }

    pub(super) fn tombstones(&self) -> impl Iterator<Item = ConsumerRecord> {
        (self.current.keys().map(|id| ConsumerRecord::CurrentAssignment(id.clone(), None)))
            .chain(self.targets.keys().map(|id| ConsumerRecord::Target(id.clone(), None)))
            .chain([ConsumerRecord::TargetEpoch(None)])
            .chain(self.members.keys().map(|id| ConsumerRecord::Member(id.clone(), None)))
            .chain(self.regexes.keys().map(|regex| ConsumerRecord::Regex(regex.clone(), None)))
            .chain([ConsumerRecord::Epoch(None)])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn epoch(&self) -> i32 {
        self.epoch.unwrap_or_default().epoch
    }

    pub(super) fn target_epoch(&self) -> i32 {
        self.target_epoch.epoch
    }

    pub(super) fn members(&self) -> impl Iterator<Item = (&MemberId, &Member)> {
        self.members.iter().map(|(id, member)| (id, member.as_ref()))
    }

    pub(super) fn current(&self, id: &MemberId) -> &CurrentAssignment {
        static NEW: CurrentAssignment = CurrentAssignment::NEW;
        self.current.get(id).map_or(&NEW, Arc::as_ref)
    }

    pub(super) fn target(&self, id: &MemberId) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.targets.get(id).map_or(&NONE, Arc::as_ref)
    }

    pub(super) fn state_name(&self) -> &'static str {
        if self.is_empty() {
            "Empty"
        } else if self.target_epoch() < self.epoch() {
            "Assigning"
        } else if self.members.keys().all(|id| self.current(id).is_stable_at(self.target_epoch())) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// The assignor that most members name.
    pub(super) fn assignor(&self, config: &GroupConfig) -> Assignor {
        let mut votes = BTreeMap::<_, usize>::new();
        for named in self.members.values().filter_map(|member| config.assignor(member.assignor.as_ref()?)) {
            *votes.entry(named).or_default() += 1;
        }
        // A tie goes to the one that the broker's setting lists first. `max_by_key` takes the last, hence `rev`.
        let winner = config.assignors.iter().rev().max_by_key(|assignor| votes.get(*assignor));
        winner.copied().unwrap_or(Assignor::Uniform)
    }

    /// The topics that a member subscribes to, by name or by its regular expression.
    fn topics_of<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a TopicName> {
        member
            .topics
            .iter()
            .chain(self.regexes.get(&member.regex).into_iter().flat_map(|found| &found.topics))
    }

    pub(super) fn subscribed_topics(&self) -> BTreeSet<TopicName> {
        let mut topics = BTreeSet::new();
        topics.extend(self.members.values().flat_map(|member| self.topics_of(member)));
        topics.into_iter().cloned().collect()
    }

    pub(super) fn admit_commit(
        &self,
        cx: &Context,
        sender: Sender,
        kind: CommitKind,
        partitions: &[PartitionId],
    ) -> Result<(), ErrorCode> {
        if kind.is_transactional() && sender.is_anonymous() && sender.generation == -1 {
            return Ok(());
        }
        let current = self.current(sender.member);
        let has_held = |it| current.holds(it) && current.held_since(it) <= sender.generation;
        let is_excused = || {
            cx.config.behaviour.has_assignment_epochs
                && sender.generation < current.epoch
                && partitions.iter().all(has_held)
        };
        let checked = self.check_member(sender.member, None).and_then(|member| match kind {
            CommitKind::Plain { version: ..9 } if member.classic.is_none() => {
                Err(ErrorCode::UNSUPPORTED_VERSION)
            }
            _ if is_excused() => Ok(()),
            // These producers know only the classic protocol's error.
            CommitKind::Transactional { version: ..6 } => {
                self.check_epoch(sender).map_err(|_| ErrorCode::ILLEGAL_GENERATION)
            }
            CommitKind::Plain { .. } | CommitKind::Transactional { .. } => self.check_epoch(sender),
        });
        if cx.host.probes().planted(Bug::StaleGenerationCommits) {
            return Ok(());
        }
        checked.inspect_err(|_| cx.mark(Mark::StaleCommitRefused))
    }

    /// Checks that the sender of a commit or a fetch of offsets is a member in its present epoch.
    pub(super) fn check_epoch(&self, sender: Sender) -> Result<(), ErrorCode> {
        match self.check_member(sender.member, None)?.classic {
            _ if sender.generation == self.current(sender.member).epoch => Ok(()),
            Some(_) => Err(ErrorCode::ILLEGAL_GENERATION),
            None => Err(ErrorCode::STALE_MEMBER_EPOCH),
        }
    }

    fn check_member(&self, id: &MemberId, instance: Option<&StrBytes>) -> Result<&Member, ErrorCode> {
        check_instance(instance.map(|instance| self.instances.get(instance)), id)?;
        self.members.get(id).map(Arc::as_ref).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Checks that there is room for a member. Before Kafka 4.4, a static member's successor counts as one more.
    fn check_size(&self, cx: &Context, id: &MemberId, instance: Option<&StrBytes>) -> Result<(), ErrorCode> {
        let is_successor = cx.config.behaviour.admits_successors
            && instance.is_some_and(|it| self.instances.contains_key(it));
        let fits =
            is_successor || self.members.contains_key(id) || self.members.len() < cx.config.consumer_max_size;
        if fits { Ok(()) } else { Err(ErrorCode::GROUP_MAX_SIZE_REACHED) }
    }
}

impl Member {
    fn session_timeout(&self, cx: &Context) -> std::time::Duration {
        match &self.classic {
            Some(classic) => millis(classic.session_timeout_ms),
            None => cx.config.of_group(cx.host.image(), cx.id).session_timeout(),
        }
    }
}

pub(super) fn replace<K: Ord + Clone, V: Clone>(
    map: &mut OrdMap<K, V>,
    key: K,
    value: Option<V>,
) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

/// Those of `partitions` whose topics still exist, by name.
pub(super) fn by_name(image: &MetadataImage, partitions: &Partitions) -> BTreeSet<TopicPartition> {
    let named = |id: &PartitionId| Some(TopicPartition::new(image.topic(id.topic)?.name().clone(), id.index));
    partitions.iter().filter_map(named).collect()
}

/// Those of `partitions` whose topics exist, by id.
fn by_id(image: &MetadataImage, partitions: &BTreeSet<TopicPartition>) -> Partitions {
    let id =
        |named: &TopicPartition| Some(PartitionId::new(image.topic_named(&named.topic)?.id(), named.index));
    partitions.iter().filter_map(id).collect()
}

/// Groups `partitions` as the messages of this protocol do.
pub(super) fn by_topic(partitions: &Partitions) -> BTreeMap<mootlog_base::TopicId, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for partition in partitions {
        topics.entry(partition.topic).or_default().push(partition.index.0);
    }
    topics
}
