//! The settings of topics, and the broker settings from which they take their defaults.

use super::definition::Kind::{Boolean, Double, Int, List, Long, Text};
use super::definition::Rule::{Any, AtLeast, Between, Custom, Fraction, OneOf};
use super::definition::{Definition, Kind, Rule, Value};

#[derive(Debug)]
pub(super) struct TopicSetting {
    pub(super) definition: Definition,
    /// The broker settings that stand in for it, the one that wins first.
    pub(super) synonyms: &'static [Synonym],
    /// False if it only tunes something that mootlog does not have.
    pub(super) has_effect: bool,
}

#[derive(Debug)]
pub(super) struct Synonym {
    pub(super) definition: Definition,
    /// What one of its units is worth in those of the topic setting.
    pub(super) scale: i64,
}

const MAX: &str = "9223372036854775807";
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

const fn synonym(name: &'static str, kind: Kind, default: &'static str, rule: Rule, scale: i64) -> Synonym {
    Synonym { definition: Definition::new(name, kind, default, rule, ""), scale }
}

/// A synonym without a default, ahead of others in coarser units. Only it can change while the cluster runs.
const fn in_millis(name: &'static str, rule: Rule) -> Synonym {
    Synonym { definition: Definition::new(name, Long, "", rule, "").dynamic(), scale: 1 }
}

/// `= "name"` gives a setting one synonym that differs from it only in name; `from [...]` lists others.
macro_rules! topic_settings {
    ($(
        #[doc = $doc:literal]
        $key:ident: $effect:ident($name:literal, $kind:ident, $default:expr, $rule:expr)$(.$flag:ident())*
            $(= $twin:literal)? $(from [$($synonym:expr),*])?;
    )*) => {
        $(pub(super) const $key: &TopicSetting = &TopicSetting {
            definition: Definition::new($name, $kind, $default, $rule, $doc.trim_ascii())$(.$flag())*,
            synonyms: &[
                $(Synonym { definition: Definition::new($twin, $kind, $default, $rule, "").dynamic(), scale: 1 })?
                $($($synonym),*)?
            ],
            has_effect: $effect,
        };)*

        /// Every topic setting, by name.
        pub(super) const ALL: &[&TopicSetting] = &[$($key),*];

        #[cfg(test)]
        pub(super) const IDENTIFIERS: &[(&str, bool)] = &[$((stringify!($key), $effect)),*];
    };
}

const WORKS: bool = true;
const STORED: bool = false;

topic_settings! {
    /// Whether old records are deleted, compacted by key, or both.
    CLEANUP_POLICY: WORKS("cleanup.policy", List, "delete", OneOf(&["compact", "delete"])) = "log.cleanup.policy";
    /// The level at which the broker writes gzip.
    GZIP_LEVEL: WORKS("compression.gzip.level", Int, "-1", Custom(gzip_level)) = "compression.gzip.level";
    /// The level at which the broker writes LZ4.
    LZ4_LEVEL: STORED("compression.lz4.level", Int, "9", Between(1, 17)) = "compression.lz4.level";
    /// The codec in which batches are stored; `producer` keeps the one that they came in.
    COMPRESSION_TYPE: WORKS(
        "compression.type", Text, "producer", OneOf(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
    ) = "compression.type";
    /// The level at which the broker writes zstd.
    ZSTD_LEVEL: WORKS("compression.zstd.level", Int, "3", Between(-131_072, 22)) = "compression.zstd.level";
    /// How long compaction keeps a tombstone.
    DELETE_RETENTION: WORKS("delete.retention.ms", Long, "86400000", AtLeast(0)) = "log.cleaner.delete.retention.ms";
    /// Whether share groups may write their dead letters to it.
    DEAD_LETTERS: WORKS("errors.deadletterqueue.group.enable", Boolean, "false", Any);
    /// How long a deleted segment's files stay on disk.
    FILE_DELETE_DELAY: STORED("file.delete.delay.ms", Long, "60000", AtLeast(0)) = "log.segment.delete.delay.ms";
    /// After how many records the log is synced to disk.
    FLUSH_MESSAGES: WORKS("flush.messages", Long, MAX, AtLeast(1)) = "log.flush.interval.messages";
    /// After how long the log is synced to disk.
    FLUSH_INTERVAL: WORKS("flush.ms", Long, MAX, AtLeast(0)) from [
        in_millis("log.flush.interval.ms", AtLeast(0)),
        synonym("log.flush.scheduler.interval.ms", Long, MAX, AtLeast(0), 1)
    ];
    /// The followers whose replication is throttled.
    THROTTLED_FOLLOWERS: WORKS("follower.replication.throttled.replicas", List, "", Custom(replica_list));
    /// How many bytes of log lie between two index entries.
    INDEX_INTERVAL_BYTES: WORKS("index.interval.bytes", Int, "4096", AtLeast(0)) = "log.index.interval.bytes";
    /// Overrides `segment.bytes`, and may be smaller than that allows.
    INTERNAL_SEGMENT_BYTES: WORKS("internal.segment.bytes", Int, "", Any).hidden();
    /// The leaders whose replication is throttled.
    THROTTLED_LEADERS: WORKS("leader.replication.throttled.replicas", List, "", Custom(replica_list));
    /// With tiered storage, how many bytes stay on the broker.
    LOCAL_RETENTION_BYTES: STORED("local.retention.bytes", Long, "-2", AtLeast(-2)) = "log.local.retention.bytes";
    /// With tiered storage, how long records stay on the broker.
    LOCAL_RETENTION: STORED("local.retention.ms", Long, "-2", AtLeast(-2)) = "log.local.retention.ms";
    /// How long a record may wait to be compacted.
    MAX_COMPACTION_LAG: WORKS("max.compaction.lag.ms", Long, MAX, AtLeast(1)) = "log.cleaner.max.compaction.lag.ms";
    /// From Kafka 4.2, the largest record once it is decompressed.
    MAX_DECOMPRESSED_BYTES: STORED("max.decompressed.message.bytes", Int, "2147483639", Between(1, 2_147_483_639))
        = "max.decompressed.message.bytes";
    /// The largest batch, after compression.
    MAX_MESSAGE_BYTES: WORKS("max.message.bytes", Int, "1048588", AtLeast(0)) = "message.max.bytes";
    /// Before Kafka 4.0, whether a fetch that is too old for message format 2 is served.
    DOWN_CONVERSION: WORKS("message.downconversion.enable", Boolean, "true", Any) = "log.message.downconversion.enable";
    /// Before Kafka 4.0, the format of stored messages, which Kafka ignores too.
    FORMAT_VERSION: STORED("message.format.version", Text, "3.0-IV1", Custom(format_version))
        from [synonym("log.message.format.version", Text, "3.0-IV1", Custom(format_version), 1)];
    /// How far ahead of the broker's clock a record's timestamp may be.
    TIMESTAMP_AFTER_MAX: WORKS("message.timestamp.after.max.ms", Long, "3600000", AtLeast(0))
        = "log.message.timestamp.after.max.ms";
    /// How far behind the broker's clock a record's timestamp may be.
    TIMESTAMP_BEFORE_MAX: WORKS("message.timestamp.before.max.ms", Long, MAX, AtLeast(0))
        = "log.message.timestamp.before.max.ms";
    /// Before Kafka 4.0, the limit in either direction that has none of its own.
    TIMESTAMP_DIFFERENCE_MAX: WORKS("message.timestamp.difference.max.ms", Long, MAX, AtLeast(0))
        = "log.message.timestamp.difference.max.ms";
    /// Whether records carry the producer's time or the broker's.
    TIMESTAMP_TYPE: WORKS("message.timestamp.type", Text, "CreateTime", OneOf(&["CreateTime", "LogAppendTime"]))
        = "log.message.timestamp.type";
    /// What share of a log must be new before it is compacted.
    MIN_CLEANABLE_RATIO: WORKS("min.cleanable.dirty.ratio", Double, "0.5", Fraction)
        = "log.cleaner.min.cleanable.ratio";
    /// How long a record is safe from compaction.
    MIN_COMPACTION_LAG: WORKS("min.compaction.lag.ms", Long, "0", AtLeast(0)) = "log.cleaner.min.compaction.lag.ms";
    /// How many replicas must be in sync for records to commit.
    MIN_INSYNC_REPLICAS: WORKS("min.insync.replicas", Int, "1", AtLeast(1)) = "min.insync.replicas";
    /// Whether a new segment's file gets its full size at once.
    PREALLOCATE: STORED("preallocate", Boolean, "false", Any) = "log.preallocate";
    /// With tiered storage, how many bytes lie behind a segment before it is uploaded.
    REMOTE_COPY_LAG_BYTES: STORED("remote.copy.lag.bytes", Long, "-1", AtLeast(-1)) = "log.remote.copy.lag.bytes";
    /// With tiered storage, how long a segment waits to be uploaded.
    REMOTE_COPY_LAG: STORED("remote.copy.lag.ms", Long, "0", AtLeast(-1)) = "log.remote.copy.lag.ms";
    /// With tiered storage, whether uploads stop.
    REMOTE_COPY_DISABLE: STORED("remote.log.copy.disable", Boolean, "false", Any);
    /// Whether turning tiered storage off deletes what was uploaded.
    REMOTE_DELETE_ON_DISABLE: STORED("remote.log.delete.on.disable", Boolean, "false", Any);
    /// Whether the topic uses tiered storage. As on a Kafka that has none, it cannot be turned on.
    REMOTE_STORAGE: STORED("remote.storage.enable", Boolean, "false", Any);
    /// How large a partition grows before old segments are deleted; -1 for no limit.
    RETENTION_BYTES: WORKS("retention.bytes", Long, "-1", Any) = "log.retention.bytes";
    /// How long records are kept; -1 for ever.
    RETENTION: WORKS("retention.ms", Long, "604800000", AtLeast(-1)) from [
        in_millis("log.retention.ms", Custom(not_zero)),
        synonym("log.retention.minutes", Int, "", Custom(not_zero), MINUTE),
        synonym("log.retention.hours", Int, "168", Custom(not_zero), HOUR)
    ];
    /// How large a segment grows.
    SEGMENT_BYTES: WORKS("segment.bytes", Int, "1073741824", AtLeast(1 << 20)) = "log.segment.bytes";
    /// How large a segment's index grows before a new segment starts.
    SEGMENT_INDEX_BYTES: WORKS("segment.index.bytes", Int, "10485760", AtLeast(4)) = "log.index.size.max.bytes";
    /// By how much, at most, a segment ends before `segment.ms`.
    SEGMENT_JITTER: WORKS("segment.jitter.ms", Long, "0", AtLeast(0)) from [
        in_millis("log.roll.jitter.ms", AtLeast(0)),
        synonym("log.roll.jitter.hours", Int, "0", AtLeast(0), HOUR)
    ];
    /// How long a segment takes records.
    SEGMENT_AGE: WORKS("segment.ms", Long, "604800000", AtLeast(1)) from [
        in_millis("log.roll.ms", AtLeast(1)),
        synonym("log.roll.hours", Int, "168", AtLeast(1), HOUR)
    ];
    /// Whether a replica that may lack committed records leads when no other can.
    UNCLEAN_ELECTION: WORKS("unclean.leader.election.enable", Boolean, "false", Any)
        = "unclean.leader.election.enable";
}

pub(super) fn find(name: &str) -> Option<&'static TopicSetting> {
    ALL.iter().copied().find(|setting| setting.definition.name == name)
}

impl Synonym {
    /// `value` in the topic setting's units, where every negative time means "no limit".
    pub(super) fn convert<'a>(&self, setting: &TopicSetting, value: Value<'a>) -> Value<'a> {
        match value {
            Value::Whole(time) if setting.synonyms.len() > 1 => {
                Value::Whole(time.saturating_mul(self.scale).max(-1))
            }
            other => other,
        }
    }
}

fn gzip_level(value: Value<'_>) -> Result<(), String> {
    if matches!(value.long(), -1 | 1..=9) { Ok(()) } else { Err("from 1 to 9, or -1".into()) }
}

fn format_version(value: Value<'_>) -> Result<(), String> {
    let text = value.to_string();
    let number = text.split_once("-IV").map_or(text.as_str(), |(number, _)| number);
    let is_version = number.contains('.') && number.split('.').all(|part| part.parse::<u8>().is_ok());
    if is_version { Ok(()) } else { Err("a release, such as 2.8 or 3.0-IV1".into()) }
}

fn not_zero(value: Value<'_>) -> Result<(), String> {
    if value.long() == 0 { Err("at least 1, or -1 for no limit".into()) } else { Ok(()) }
}

fn replica_list(value: Value<'_>) -> Result<(), String> {
    let number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let replica =
        |item: &str| item.is_empty() || item.split_once(':').is_some_and(|(a, b)| number(a) && number(b));
    if value == Value::List("*") || value.items().all(replica) {
        Ok(())
    } else {
        Err("a list of PARTITION:BROKER, or *".into())
    }
}
