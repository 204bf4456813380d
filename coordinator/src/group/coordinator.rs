//! The groups that one broker coordinates, and the one way to reach a group that keeps their indexes right.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{ApiError, ErrorCode, NodeId, Now, PartitionId, ProducerId, Timers, TopicName, WallTime};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::text;

use super::config::GroupConfig;
use super::context::{Context, Timer};
use super::ids::GroupId;
use super::inquiries::Inquiries;
use super::membership::Membership;
use super::offsets::Offsets;
use super::share::ShareGroup;
use super::waits::{Outcome, ShardLog, Waits};
use crate::codec::fits;
use crate::event::CoordinatorEvent;
use crate::host::{Host, partition_for};

/// All the groups that one broker coordinates.
#[derive(Debug)]
pub struct GroupCoordinator {
    pub(super) config: GroupConfig,
    pub(super) shards: BTreeMap<PartitionId, Shard>,
    pub(super) group_count: usize,
    pub(super) waits: Waits,
    pub(super) inquiries: Inquiries,
    /// The earliest timer of each group.
    pub(super) wakeups: Timers<(PartitionId, GroupId)>,
    /// When to try again the partitions that this broker leads, but could not read.
    pub(super) reloads: Timers<PartitionId>,
    /// When offsets are next checked for expiry: as soon as either clock gets there.
    pub(super) next_sweep: Option<Now>,
    /// Counts changes to the topics, so that a group can tell cheaply whether its view of them is current.
    pub(super) topics_version: u64,
}

/// The groups of one partition of the offsets topic.
#[derive(Debug)]
pub(super) struct Shard {
    pub(super) log: ShardLog,
    pub(super) entries: BTreeMap<GroupId, GroupEntry>,
    /// The groups in which each producer's open transaction has offsets.
    pub(super) transactions: BTreeMap<ProducerId, BTreeSet<GroupId>>,
    /// The groups by the earliest time at which anything of theirs can expire.
    pub(super) reviews: BTreeSet<(WallTime, GroupId)>,
}

/// A group with its deadlines.
#[derive(Debug, Default)]
pub(super) struct GroupEntry {
    pub(super) group: Group,
    pub(super) timers: Timers<Timer>,
    pub(super) review_at: Option<WallTime>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) membership: Membership,
    pub(super) offsets: Offsets,
}

impl GroupCoordinator {
    pub fn new(settings: &Settings) -> Self {
        Self {
            config: GroupConfig::new(settings),
            shards: BTreeMap::new(),
            group_count: 0,
            waits: Waits::default(),
            inquiries: Inquiries::default(),
            wakeups: Timers::default(),
            reloads: Timers::default(),
            next_sweep: None,
            topics_version: 1,
        }
    }

    /// Has it obey the settings that are changed for this one broker too.
    #[must_use]
    pub fn on_broker(mut self, id: NodeId) -> Self {
        self.config.broker = id;
        self
    }

    /// How many groups it holds.
    pub fn group_count(&self) -> usize {
        self.group_count
    }

    /// The partition that holds `group`, if this broker coordinates it.
    pub(super) fn shard_of(&self, image: &MetadataImage, group: &str) -> Result<PartitionId, ErrorCode> {
        if !fits(group) {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        partition_for(image, TopicName::CONSUMER_OFFSETS, group)
            .filter(|partition| self.shards.contains_key(partition))
            .ok_or(ErrorCode::NOT_COORDINATOR)
    }

    /// The group of this id, if it is a share group that this broker coordinates.
    pub(super) fn share_group(&self, image: &MetadataImage, id: &str) -> Option<&ShareGroup> {
        self.shards[&self.shard_of(image, id).ok()?].entries.get(&text(id))?.group.membership.as_share()
    }

    /// Runs a request's `operation` on the group named `id`, unless another broker coordinates it.
    pub(super) fn operate<T>(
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
    pub(super) fn visit<T>(
        &mut self,
        host: &mut dyn Host,
        partition: PartitionId,
        id: &GroupId,
        operation: impl FnOnce(&mut Group, &mut Context) -> T,
    ) -> T {
        let shard = self.shards.get_mut(&partition).expect("only a loaded shard is visited");
        let mut vacant = None;
        let entry = shard.entries.get_mut(id).unwrap_or_else(|| vacant.insert(GroupEntry::default()));
        let (reviewed_at, existed) = (entry.review_at, !matches!(entry.group.membership, Membership::Absent));
        let mut cx = Context {
            host,
            config: &self.config,
            id,
            group_count: self.group_count,
            topics_version: self.topics_version,
            log: &mut shard.log,
            waits: &mut self.waits,
            timers: &mut entry.timers,
            review_at: &mut entry.review_at,
            has_changed: false,
            reasons: Vec::new(),
        };
        let result = operation(&mut entry.group, &mut cx);
        let Context { has_changed, reasons, .. } = cx;

        let exists = !matches!(entry.group.membership, Membership::Absent);
        if has_changed || exists != existed {
            host.tell(CoordinatorEvent::Group { id: id.clone(), reasons });
        }
        if exists && !existed {
            // A group can begin without a write, as when a member is given its id and never returns.
            entry.review_at = Some(WallTime(i64::MIN));
        }
        let review_at = entry.review_at.filter(|_| exists);
        let key = (partition, id.clone());
        match entry.timers.next_deadline().filter(|_| exists) {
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
            Some(entry) if exists => {
                shard.entries.insert(id.clone(), entry);
                self.group_count += 1;
                self.next_sweep.get_or_insert(host.now() + self.config.retention_check_interval);
            }
            None if !exists => {
                shard.entries.remove(id);
                self.group_count -= 1;
            }
            _ => {}
        }
        result
    }
}
