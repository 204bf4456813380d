//! Where an earlier release answers an unusual request differently, mostly by accident. No quirk changes a promise.

use super::Release::{self, *};

/// The quirks of one release. The newest has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quirks {
    /// Produce looks at `acks` before it verifies a transaction.
    pub checks_acks_first: bool,
    /// A producer's first write under transaction version 2 may have any sequence number.
    pub takes_any_first_sequence: bool,
    /// Once a transaction's first records are deleted, the last stable offset is the log's start, even inside a batch.
    pub stable_offset_is_log_start: bool,
    /// ListOffsets answers each mention of a topic or partition by itself.
    pub lists_each_mention: bool,
    /// ListOffsets takes each special timestamp that it knows at any version, and any other as a time.
    pub ignores_timestamp_versions: bool,
    /// ListOffsets does not know the timestamp that asks for the earliest local offset.
    pub lacks_earliest_local: bool,
    /// The greatest timestamp of a compressed batch is said to be at its last offset (KAFKA-16310).
    pub greatest_time_ends_batch: bool,
    /// OffsetFetch v1 answers an error of the group with no partitions, and so with no error.
    pub hides_offset_fetch_error: bool,
    /// ListGroups compares the names of states exactly.
    pub matches_states_by_case: bool,
    /// DescribeLogDirs lists a topic even if none of its partitions was asked for.
    pub lists_unasked_topics: bool,
    /// Creating `__cluster_metadata` is refused as a lack of rights.
    pub denies_metadata_topic: bool,
    /// UpdateFeatures turns off a feature that does not exist.
    pub turns_off_unknown_features: bool,
    /// There is no type of resource for a group's settings.
    pub lacks_group_settings: bool,
    /// There is none for subscriptions to clients' metrics.
    pub lacks_client_metrics: bool,
}

impl Release {
    /// Its quirks.
    #[doc(hidden)]
    pub fn quirks(self) -> Quirks {
        Quirks {
            checks_acks_first: self <= V3_7,
            takes_any_first_sequence: self <= V4_0,
            stable_offset_is_log_start: self <= V3_9,
            lists_each_mention: self <= V3_9,
            ignores_timestamp_versions: self <= V3_8,
            lacks_earliest_local: self <= V3_4,
            greatest_time_ends_batch: self <= V3_7,
            hides_offset_fetch_error: (V3_5..=V3_8).contains(&self),
            matches_states_by_case: self <= V3_7,
            lists_unasked_topics: self <= V3_6,
            denies_metadata_topic: self <= V3_8,
            turns_off_unknown_features: (V3_7..=V3_9).contains(&self),
            lacks_group_settings: self <= V3_9,
            lacks_client_metrics: self <= V3_6,
        }
    }
}
