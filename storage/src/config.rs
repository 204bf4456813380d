//! The topic settings that a log acts on.

use std::time::Duration;

use crate::{Codec, CompressionLevels};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A topic's settings, with Kafka's defaults. Start from [`LogConfig::default`] and set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogConfig {
    /// `segment.bytes`
    pub segment_bytes: u32,
    /// `segment.ms`
    pub segment_age: Duration,
    /// `segment.jitter.ms`
    pub segment_jitter: Duration,
    /// `segment.index.bytes`
    pub segment_index_bytes: u32,
    /// `index.interval.bytes`
    pub index_interval_bytes: u32,
    /// `retention.ms`; `None` for -1.
    pub retention: Option<Duration>,
    /// `retention.bytes`; `None` for -1.
    pub retention_bytes: Option<u64>,
    /// Whether `cleanup.policy` includes `delete`.
    pub delete: bool,
    /// Whether `cleanup.policy` includes `compact`.
    pub compact: bool,
    /// `delete.retention.ms`
    pub delete_retention: Duration,
    /// `min.compaction.lag.ms`
    pub min_compaction_lag: Duration,
    /// `max.compaction.lag.ms`
    pub max_compaction_lag: Duration,
    /// `min.cleanable.dirty.ratio`
    pub min_cleanable_dirty_ratio: f64,
    /// `compression.type`; `None` for `producer`.
    pub compression: Option<Codec>,
    /// `compression.gzip.level` and `compression.zstd.level`
    pub compression_levels: CompressionLevels,
    /// `max.message.bytes`
    pub max_message_bytes: u32,
    /// `message.timestamp.type`
    pub timestamp_type: TimestampType,
    /// `message.timestamp.before.max.ms`
    pub timestamp_before_max: Duration,
    /// `message.timestamp.after.max.ms`
    pub timestamp_after_max: Duration,
    /// `flush.messages`
    pub flush_messages: u64,
    /// `flush.ms`
    pub flush_interval: Duration,
    /// The broker's `producer.id.expiration.ms`.
    pub producer_id_expiration: Duration,
    /// Whether the last stable offset stops at the log's start even inside a batch, as before Kafka 4.0.
    pub stable_offset_is_log_start: bool,
}

/// Whose clock a record's timestamp comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer's.
    #[default]
    CreateTime,
    /// The leader's.
    LogAppendTime,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self {
            segment_bytes: 1 << 30,
            segment_age: 7 * DAY,
            segment_jitter: Duration::ZERO,
            segment_index_bytes: 10 << 20,
            index_interval_bytes: 4096,
            retention: Some(7 * DAY),
            retention_bytes: None,
            delete: true,
            compact: false,
            delete_retention: DAY,
            min_compaction_lag: Duration::ZERO,
            max_compaction_lag: Duration::MAX,
            min_cleanable_dirty_ratio: 0.5,
            compression: None,
            compression_levels: CompressionLevels::default(),
            max_message_bytes: (1 << 20) + 12,
            timestamp_type: TimestampType::CreateTime,
            timestamp_before_max: Duration::MAX,
            timestamp_after_max: HOUR,
            flush_messages: u64::MAX,
            flush_interval: Duration::MAX,
            producer_id_expiration: DAY,
            stable_offset_is_log_start: false,
        }
    }
}
