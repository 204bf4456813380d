//! The settings that the group coordinator obeys, and its limits.

use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::NodeId;
use mootlog_metadata::MetadataImage;
use mootlog_protocol::settings::{GroupView, Settings, keys};
use mootlog_protocol::{Behaviour, Quirks};

use super::assignor::Assignor;

const MAX_GROUPS_PER_BROKER: usize = 1_000_000;
const MAX_MEMBERS_PER_GROUP: usize = 100_000;

#[derive(Clone, Debug)]
pub(super) struct GroupConfig {
    /// Whether it is the coordinator that Kafka has from 4.0.
    pub(super) is_new: bool,
    pub(super) behaviour: Behaviour,
    pub(super) quirks: Quirks,
    pub(super) max_groups: usize,
    /// The most pending members that a classic group remembers.
    pub(super) max_pending_members: usize,
    pub(super) classic_max_size: usize,
    pub(super) classic_session_timeouts: RangeInclusive<Duration>,
    pub(super) initial_rebalance_delay: Duration,
    pub(super) consumer_protocol_on: bool,
    pub(super) consumer_max_size: usize,
    /// The first is the default.
    pub(super) assignors: Vec<Assignor>,
    pub(super) may_upgrade: bool,
    pub(super) may_downgrade: bool,
    pub(super) share_max_size: usize,
    /// The epoch of a share group before its first change.
    pub(super) first_share_epoch: i32,
    pub(super) starts_added_share_partitions_at_zero: bool,
    pub(super) offset_metadata_max_bytes: usize,
    pub(super) commit_timeout: Duration,
    pub(super) offsets_retention: Duration,
    pub(super) retention_check_interval: Duration,
    /// The broker whose own dynamic settings count.
    pub(super) broker: NodeId,
    settings: Settings,
}

impl GroupConfig {
    pub(super) fn new(settings: &Settings) -> Self {
        let policy = settings.get(keys::CONSUMER_MIGRATION_POLICY);
        Self {
            is_new: settings.release().behaviour().has_new_group_coordinator,
            behaviour: settings.release().behaviour(),
            quirks: settings.release().quirks(),
            max_groups: MAX_GROUPS_PER_BROKER,
            max_pending_members: MAX_MEMBERS_PER_GROUP,
            classic_max_size: settings.get(keys::GROUP_MAX_SIZE).min(MAX_MEMBERS_PER_GROUP),
            classic_session_timeouts: settings.get(keys::GROUP_MIN_SESSION_TIMEOUT)
                ..=settings.get(keys::GROUP_MAX_SESSION_TIMEOUT),
            initial_rebalance_delay: settings.get(keys::GROUP_INITIAL_REBALANCE_DELAY),
            consumer_protocol_on: settings.get(keys::GROUP_PROTOCOLS).iter().any(|name| name == "consumer"),
            consumer_max_size: settings.get(keys::CONSUMER_MAX_SIZE).min(MAX_MEMBERS_PER_GROUP),
            assignors: settings
                .get(keys::CONSUMER_ASSIGNORS)
                .iter()
                .filter_map(|it| Assignor::named(it))
                .collect(),
            may_upgrade: matches!(policy.as_str(), "bidirectional" | "upgrade"),
            may_downgrade: matches!(policy.as_str(), "bidirectional" | "downgrade"),
            share_max_size: settings.get(keys::SHARE_MAX_SIZE),
            // A member that joins between two assignments needs an epoch above that of joining (KIP-1263).
            first_share_epoch: settings.release().behaviour().assigns_at_intervals.into(),
            starts_added_share_partitions_at_zero: settings
                .release()
                .behaviour()
                .starts_added_share_partitions_at_zero,
            offset_metadata_max_bytes: settings.get(keys::OFFSET_METADATA_MAX_BYTES),
            commit_timeout: settings.get(keys::OFFSETS_COMMIT_TIMEOUT),
            offsets_retention: settings.get(keys::OFFSETS_RETENTION),
            retention_check_interval: settings.get(keys::OFFSETS_RETENTION_CHECK_INTERVAL),
            broker: NodeId::NONE,
            settings: settings.clone(),
        }
    }

    /// The settings that an administrator can change for a single group.
    pub(super) fn of_group<'a>(&'a self, image: &'a MetadataImage, id: &str) -> GroupView<'a> {
        self.settings.view(self.broker, image).group(id)
    }

    /// The assignor of this name, if groups may use it.
    pub(super) fn assignor(&self, name: &str) -> Option<Assignor> {
        Assignor::named(name).filter(|assignor| self.assignors.contains(assignor))
    }
}
