//! The settings of single groups.

use super::definition::Kind::{Int, Text};
use super::definition::Rule::{AtLeast, Between, Custom, OneOf};
use super::definition::{Definition, Value};

pub(super) const HEARTBEAT_INTERVAL: Definition = Definition::new(
    "consumer.heartbeat.interval.ms",
    Int,
    "5000",
    AtLeast(1),
    "How often the group's members are told to send a heartbeat.",
);

pub(super) const SESSION_TIMEOUT: Definition = Definition::new(
    "consumer.session.timeout.ms",
    Int,
    "45000",
    AtLeast(1),
    "How long after its last heartbeat a member is removed.",
);

const SHARE: &str = "For share groups, which are off.";
const STREAMS: &str = "For streams groups, which are off.";

/// Every group setting, by name. Those of share and streams groups have the bounds of Kafka's defaults.
pub(super) const ALL: &[Definition] = &[
    HEARTBEAT_INTERVAL,
    SESSION_TIMEOUT,
    Definition::new("share.auto.offset.reset", Text, "latest", Custom(offset_reset), SHARE),
    Definition::new("share.heartbeat.interval.ms", Int, "5000", Between(5000, 15_000), SHARE),
    Definition::new("share.isolation.level", Text, "read_uncommitted", OneOf(ISOLATION_LEVELS), SHARE),
    Definition::new("share.record.lock.duration.ms", Int, "30000", Between(15_000, 60_000), SHARE),
    Definition::new("share.session.timeout.ms", Int, "45000", Between(45_000, 60_000), SHARE),
    Definition::new("streams.heartbeat.interval.ms", Int, "5000", Between(5000, 15_000), STREAMS),
    Definition::new("streams.num.standby.replicas", Int, "0", Between(0, 2), STREAMS),
    Definition::new("streams.session.timeout.ms", Int, "45000", Between(45_000, 60_000), STREAMS),
];

const ISOLATION_LEVELS: &[&str] = &["read_committed", "read_uncommitted"];

fn offset_reset(value: Value<'_>) -> Result<(), String> {
    match value {
        Value::Text(text) if matches!(text, "latest" | "earliest") || text.starts_with("by_duration:P") => {
            Ok(())
        }
        _ => Err("latest, earliest or by_duration:DURATION".into()),
    }
}
