//! The group coordinator: who is in each group, what they are assigned, and how far they have read.
//!
//! A group belongs to one partition of `__consumer_offsets`, and that partition's leader keeps a *shard* of its
//! groups in memory. A *classic* group rebalances through JoinGroup and SyncGroup, and a *consumer* group through
//! ConsumerGroupHeartbeat (KIP-848). A request appends first and changes memory only if that worked, and its reply
//! is held until everything in the shard's log has committed, so no client learns of a state that a fail-over can
//! undo. The exception is Kafka's own: between two assignments, a classic group's membership is only in memory.

mod api;
mod classic;
mod config;
mod consumer;
mod context;
mod embedded;
mod expiry;
mod load;
mod membership;
mod offsets;
mod records;
mod summary;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{
    ApiError, Bug, ErrorCode, Mark, MonoTime, Now, PartitionId, ProducerId, Timers, TopicName, WallTime,
};
use mootlog_metadata::{MetadataDelta, MetadataImage};
use mootlog_protocol::wire::{millis, text};

pub use self::config::GroupConfig;
use self::context::{Context, ShardLog, Timer};
use self::membership::Membership;
use self::offsets::Offsets;

pub use self::summary::{GroupSummary, MemberSummary, OffsetSummary};

use self::waits::{Outcome, Waits};
use super::host::{Host, partition_for};

type GroupId = StrBytes;
type MemberId = StrBytes;

/// All the groups that one broker coordinates.
#[derive(Debug)]
pub struct GroupCoordinator {
    config: GroupConfig,
    shards: BTreeMap<PartitionId, Shard>,
    group_count: usize,
    waits: Waits,
    /// The earliest timer of each group.
    wakeups: Timers<(PartitionId, GroupId)>,
    /// When to try again the partitions that this broker leads, but could not read.
    reloads: Timers<PartitionId>,
    /// When offsets are next checked for expiry: as soon as either clock gets there.
    next_sweep: Option<Now>,
    /// Counts changes to the topics, so that a group can tell cheaply whether its view of them is current.
    topics_version: u64,
}

/// The groups of one partition of the offsets topic.
#[derive(Debug)]
struct Shard {
    log: ShardLog,
    slots: BTreeMap<GroupId, Slot>,
    /// The groups in which each producer's open transaction has offsets.
    transactions: BTreeMap<ProducerId, BTreeSet<GroupId>>,
    /// The groups by the earliest time at which anything of theirs can expire.
    reviews: BTreeSet<(WallTime, GroupId)>,
}

/// A group with its deadlines.
#[derive(Debug, Default)]
struct Slot {
    group: Group,
    timers: Timers<Timer>,
    review_at: Option<WallTime>,
}

#[derive(Debug, Default)]
struct Group {
    membership: Membership,
    offsets: Offsets,
}

impl GroupCoordinator {
    /// How many groups it holds.
    pub fn group_count(&self) -> usize {
        self.group_count
    }

    pub fn new(config: GroupConfig) -> Self {
        Self {
            config,
            shards: BTreeMap::new(),
            group_count: 0,
            waits: Waits::default(),
            wakeups: Timers::default(),
            reloads: Timers::default(),
            next_sweep: None,
            topics_version: 1,
        }
    }

    /// The partition that holds `group`, if this broker coordinates it.
    pub fn shard_of(&self, image: &MetadataImage, group: &str) -> Result<PartitionId, ErrorCode> {
        if !records::fits(group) {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        partition_for(image, TopicName::CONSUMER_OFFSETS, group)
            .filter(|partition| self.shards.contains_key(partition))
            .ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// Forgets a partition that this broker no longer leads, and sends whoever waits on it elsewhere.
    pub fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId) {
        self.reloads.cancel(&partition);
        let Some(shard) = self.shards.remove(&partition) else { return };
        self.group_count -= shard.slots.len();
        for (id, slot) in shard.slots {
            self.wakeups.cancel(&(partition, id));
            if let Membership::Classic(mut group) = slot.group.membership {
                group.refuse_parked(host, ErrorCode::NOT_COORDINATOR);
            }
        }
        self.waits.abandon(host, partition);
    }

    /// Takes note of created, grown and deleted topics. The host's image already includes `delta`.
    pub fn metadata_changed(&mut self, host: &mut dyn Host, delta: &MetadataDelta) {
        if delta.topics().next().is_none() {
            return;
        }
        self.topics_version += 1;
        let deleted = delta.partitions().iter().filter(|partition| partition.after.is_none());
        let deleted: BTreeSet<&TopicName> = deleted.map(|partition| &partition.topic).collect();
        if !deleted.is_empty() {
            self.forget_topics(host, &deleted);
        }
    }

    /// Applies or drops the offsets of a transaction whose marker has just been appended to `partition`.
    pub fn complete_transaction(
        &mut self,
        host: &mut dyn Host,
        partition: PartitionId,
        producer: ProducerId,
        committed: bool,
    ) {
        let Some(shard) = self.shards.get_mut(&partition) else { return };
        let Some(groups) = shard.transactions.remove(&producer) else { return };
        shard.log.note_write();
        if !committed {
            host.probes().mark(Mark::TransactionalOffsetsAborted);
        }
        let apply = committed || host.probes().planted(Bug::ApplyAbortedOffsets);
        for id in groups {
            self.visit(host, partition, &id, |group, cx| {
                group.offsets.end_transaction(producer, apply);
                cx.review_soon();
            });
        }
    }

    /// When [`Self::fire_timers`] next has something to do.
    pub fn next_deadline(&self) -> Option<MonoTime> {
        let timers = MonoTime::earliest(self.wakeups.next_deadline(), self.reloads.next_deadline());
        MonoTime::earliest(timers, self.next_sweep.map(|at| at.mono))
    }

    /// Does whatever is due. It is also the way to tell the coordinator that the wall clock has jumped.
    pub fn fire_timers(&mut self, host: &mut dyn Host) {
        let now = host.now();
        while let Some(partition) = self.reloads.pop_due(now.mono) {
            self.elected(host, partition);
        }
        while let Some((partition, id)) = self.wakeups.pop_due(now.mono) {
            self.visit(host, partition, &id, |group, cx| {
                if let Some(timer) = cx.pop_due_timer() {
                    group.membership.timer_fired(cx, timer);
                }
            });
        }
        if self.next_sweep.is_some_and(|at| at.mono <= now.mono || at.wall <= now.wall) {
            self.sweep(host);
        }
    }

    /// Runs a request's `operation` on the group named `id`, unless another broker coordinates it.
    fn operate<T>(
        &mut self,
        host: &mut dyn Host,
        id: &str,
        operation: impl FnOnce(&mut Group, &mut Context) -> Result<T, ApiError>,
    ) -> Outcome<T> {
        match self.shard_of(host.image(), id) {
            Ok(partition) => {
                Outcome { shard: Some(partition), result: self.visit(host, partition, &text(id), operation) }
            }
            Err(code) => Outcome::refused(code),
        }
    }

    /// Runs `operation` on a group of a loaded shard, and brings the indexes up to date with what it did.
    ///
    /// A group that does not exist is [`Membership::Absent`], and is not kept if it is left that way.
    fn visit<T>(
        &mut self,
        host: &mut dyn Host,
        partition: PartitionId,
        id: &GroupId,
        operation: impl FnOnce(&mut Group, &mut Context) -> T,
    ) -> T {
        let shard = self.shards.get_mut(&partition).expect("only a loaded shard is visited");
        let mut vacant = None;
        let slot = shard.slots.get_mut(id).unwrap_or_else(|| vacant.insert(Slot::default()));
        let reviewed_at = slot.review_at;
        let mut cx = Context {
            host,
            config: &self.config,
            id,
            group_count: self.group_count,
            topics_version: self.topics_version,
            log: &mut shard.log,
            waits: &mut self.waits,
            timers: &mut slot.timers,
            review_at: &mut slot.review_at,
        };
        let result = operation(&mut slot.group, &mut cx);

        let exists = !matches!(slot.group.membership, Membership::Absent);
        let review_at = slot.review_at.filter(|_| exists);
        let key = (partition, id.clone());
        match slot.timers.next_deadline().filter(|_| exists) {
            Some(deadline) => self.wakeups.set(key, deadline),
            None => _ = self.wakeups.cancel(&key),
        }
        if review_at != reviewed_at {
            if let Some(at) = reviewed_at {
                shard.reviews.remove(&(at, id.clone()));
            }
            shard.reviews.extend(review_at.map(|at| (at, id.clone())));
        }
        match vacant {
            Some(slot) if exists => {
                shard.slots.insert(id.clone(), slot);
                self.group_count += 1;
                self.next_sweep.get_or_insert(host.now() + self.config.retention_check_interval);
            }
            None if !exists => {
                shard.slots.remove(id);
                self.group_count -= 1;
            }
            _ => {}
        }
        result
    }
}

/// A copy of a request's text, which unlike a clone does not keep the connection's buffer alive.
fn own(borrowed: &StrBytes) -> StrBytes {
    text(borrowed.as_str())
}
