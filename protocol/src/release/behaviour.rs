//! What a node does differently because of the release that it runs.
//!
//! What follows a finalised feature level instead is in [`mootlog_metadata::features::FeatureRules`].

use super::Release::{self, *};

/// The rules of one release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Behaviour {
    /// A leader asks the coordinator before it takes a transaction's first write (KIP-890).
    pub verifies_writes: bool,
    /// So does a group coordinator, before it takes a transaction's offsets.
    pub verifies_offset_commits: bool,
    /// A partition that was not added gives TRANSACTION_ABORTABLE, and not INVALID_TXN_STATE.
    pub has_abortable_error: bool,
    /// A transactional id that is started again forgets when its last transaction began.
    pub init_clears_start_time: bool,
    /// The high watermark stands still below `min.insync.replicas` (KIP-966).
    pub watermark_needs_min_isr: bool,
    /// The controller obeys `unclean.leader.election.enable` (KAFKA-12670).
    pub obeys_unclean_setting: bool,
    /// The group coordinator is the one that came with KIP-848.
    pub has_new_group_coordinator: bool,
    /// Message formats 0 and 1 are converted on the way in and out (KIP-896).
    pub has_old_message_formats: bool,
    /// UpdateFeatures changes every feature that it names, or none.
    pub updates_features_atomically: bool,
    /// It has Streams groups (KIP-1071), which mootlog answers for as if `group.coordinator.rebalance.protocols` lacked them.
    pub has_streams_groups: bool,
    /// It has share groups (KIP-932).
    pub has_share_groups: bool,
    /// A share group gets the records that near its delivery limit in ever smaller portions.
    pub delivers_in_portions: bool,
    /// A group's targets are computed at most once in its assignment interval (KIP-1263).
    pub assigns_at_intervals: bool,
    /// A share group reads a partition that is added to its topic from offset 0, whatever `share.auto.offset.reset` says.
    pub starts_added_share_partitions_at_zero: bool,
    /// A group's target follows its last member's departure at once, so the next member need not wait for one.
    pub empty_group_has_target: bool,
    /// A consumer group whose members come to prefer another assignor starts a new epoch.
    pub follows_assignor: bool,
    /// A full consumer group has room for a static member's successor.
    pub admits_successors: bool,
    /// A consumer group takes a known member's join whatever epoch that member has (KAFKA-19233).
    pub rejoins_in_any_epoch: bool,
    /// A member loses the topics that it has unsubscribed from at once, and keeps its epoch until it has given up all.
    pub revokes_before_assigning: bool,
    /// A member may commit in an older epoch for the partitions that it has held since then (KIP-1251).
    pub has_assignment_epochs: bool,
}

impl Release {
    /// Its rules.
    #[doc(hidden)]
    pub fn behaviour(self) -> Behaviour {
        Behaviour {
            verifies_writes: self >= V3_6,
            verifies_offset_commits: self >= V3_7,
            has_abortable_error: self >= V3_8,
            init_clears_start_time: self >= V4_1,
            watermark_needs_min_isr: self >= V3_7,
            obeys_unclean_setting: self >= V3_9,
            has_new_group_coordinator: self >= V4_0,
            has_old_message_formats: self < V4_0,
            updates_features_atomically: self >= V4_0,
            has_streams_groups: self >= V4_2,
            has_share_groups: self >= V4_1,
            delivers_in_portions: self >= V4_2,
            assigns_at_intervals: self >= V4_3,
            starts_added_share_partitions_at_zero: self >= V4_4,
            empty_group_has_target: self >= V4_4,
            follows_assignor: self >= V4_4,
            admits_successors: self >= V4_4,
            rejoins_in_any_epoch: self >= V4_2,
            revokes_before_assigning: self >= V4_2,
            has_assignment_epochs: self >= V4_3,
        }
    }
}
