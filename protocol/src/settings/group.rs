//! The settings of single groups.

use super::definition::Kind::{Boolean, Int, List, Text};
use super::definition::Rule::{Any, AtLeast, Between, Custom, OneOf};
use super::definition::{Definition, Value};
use super::{OffsetReset, keys};

pub(super) const ASSIGNMENT_INTERVAL: Definition = Definition::new(
    "consumer.assignment.interval.ms",
    Int,
    "1000",
    AtLeast(0),
    "From Kafka 4.3, the least time between two target assignments.",
);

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

pub(super) const DEAD_LETTER_COPY: Definition = Definition::new(
    "errors.deadletterqueue.copy.record.enable",
    Boolean,
    "false",
    Any,
    "Whether a share group's dead letters have their records' keys and values.",
);

pub(super) const DEAD_LETTER_TOPIC: Definition = Definition::new(
    "errors.deadletterqueue.topic.name",
    Text,
    "",
    Custom(dead_letter_topic),
    "The topic that gets a record for each that a share group rejects or delivers too often.",
)
.empty_default();

pub(super) const SHARE_ASSIGNMENT_INTERVAL: Definition = Definition::new(
    "share.assignment.interval.ms",
    Int,
    "1000",
    AtLeast(0),
    "The least time between two of a share group's assignments.",
);

pub(super) const SHARE_OFFSET_RESET: Definition = Definition::new(
    "share.auto.offset.reset",
    Text,
    "latest",
    Custom(offset_reset),
    "Where a share group begins: `latest`, `earliest` or, for the last hour, `by_duration:PT1H`.",
);

pub(super) const SHARE_DELIVERY_LIMIT: Definition = Definition::new(
    "share.delivery.count.limit",
    Int,
    "5",
    Between(2, 25),
    "How often a share group delivers a record before it archives it.",
);

pub(super) const SHARE_HEARTBEAT_INTERVAL: Definition = Definition::new(
    "share.heartbeat.interval.ms",
    Int,
    "5000",
    AtLeast(1),
    "How often a share group's members are told to send a heartbeat.",
);

pub(super) const SHARE_ISOLATION_LEVEL: Definition = Definition::new(
    "share.isolation.level",
    Text,
    "read_uncommitted",
    OneOf(&["read_committed", "read_uncommitted"]),
    "With `read_committed`, a share group gets no record of an open or aborted transaction.",
);

pub(super) const SHARE_MAX_LOCKS: Definition = Definition::new(
    "share.partition.max.record.locks",
    Int,
    "2000",
    AtLeast(100),
    "How far a share group reads beyond a partition's oldest unfinished record.",
);

pub(super) const SHARE_LOCK_DURATION: Definition = Definition::new(
    "share.record.lock.duration.ms",
    Int,
    "30000",
    AtLeast(1000),
    "How long a share group's member holds a record before it is delivered again.",
);

pub(super) const SHARE_RENEW: Definition = Definition::new(
    "share.renew.acknowledge.enable",
    Boolean,
    "true",
    Any,
    "Whether a share group's members may renew their locks.",
);

pub(super) const SHARE_SESSION_TIMEOUT: Definition = Definition::new(
    "share.session.timeout.ms",
    Int,
    "45000",
    AtLeast(1),
    "How long after its last heartbeat a share group's member is removed.",
);

const STREAMS: &str = "For streams groups, which are off.";

/// Every group setting, by name. Those of streams groups have the bounds of Kafka's defaults.
pub(super) const ALL: &[Definition] = &[
    ASSIGNMENT_INTERVAL,
    HEARTBEAT_INTERVAL,
    SESSION_TIMEOUT,
    DEAD_LETTER_COPY,
    DEAD_LETTER_TOPIC,
    SHARE_ASSIGNMENT_INTERVAL,
    SHARE_OFFSET_RESET,
    SHARE_DELIVERY_LIMIT,
    SHARE_HEARTBEAT_INTERVAL,
    SHARE_ISOLATION_LEVEL,
    SHARE_MAX_LOCKS,
    SHARE_LOCK_DURATION,
    SHARE_RENEW,
    SHARE_SESSION_TIMEOUT,
    Definition::new("streams.assignment.interval.ms", Int, "1000", Between(0, 15_000), STREAMS),
    Definition::new("streams.assignor.name", Text, "", OneOf(&["sticky"]), STREAMS),
    Definition::new("streams.heartbeat.interval.ms", Int, "5000", Between(5000, 15_000), STREAMS),
    Definition::new("streams.initial.rebalance.delay.ms", Int, "3000", AtLeast(0), STREAMS),
    Definition::new("streams.num.standby.replicas", Int, "0", Between(0, 2), STREAMS),
    Definition::new("streams.rack.aware.assignment.tags", List, "", Any, STREAMS),
    Definition::new("streams.session.timeout.ms", Int, "45000", Between(45_000, 60_000), STREAMS),
];

/// A group's setting with those of the broker: its default, its least value and its greatest.
pub(super) struct Bounded {
    pub(super) own: &'static Definition,
    pub(super) default: &'static Definition,
    pub(super) min: &'static Definition,
    pub(super) max: &'static Definition,
}

macro_rules! bounded {
    ($($own:ident: $default:expr, $min:expr, $max:expr;)*) => {
        &[$(Bounded { own: &$own, default: &$default.definition, min: &$min.definition, max: &$max.definition }),*]
    };
}

pub(super) const BOUNDED: &[Bounded] = bounded! {
    ASSIGNMENT_INTERVAL: keys::CONSUMER_ASSIGNMENT_INTERVAL, keys::CONSUMER_MIN_ASSIGNMENT_INTERVAL, keys::CONSUMER_MAX_ASSIGNMENT_INTERVAL;
    HEARTBEAT_INTERVAL: keys::CONSUMER_HEARTBEAT_INTERVAL, keys::CONSUMER_MIN_HEARTBEAT_INTERVAL, keys::CONSUMER_MAX_HEARTBEAT_INTERVAL;
    SESSION_TIMEOUT: keys::CONSUMER_SESSION_TIMEOUT, keys::CONSUMER_MIN_SESSION_TIMEOUT, keys::CONSUMER_MAX_SESSION_TIMEOUT;
    SHARE_HEARTBEAT_INTERVAL: keys::SHARE_HEARTBEAT_INTERVAL, keys::SHARE_MIN_HEARTBEAT_INTERVAL, keys::SHARE_MAX_HEARTBEAT_INTERVAL;
    SHARE_SESSION_TIMEOUT: keys::SHARE_SESSION_TIMEOUT, keys::SHARE_MIN_SESSION_TIMEOUT, keys::SHARE_MAX_SESSION_TIMEOUT;
    SHARE_ASSIGNMENT_INTERVAL: keys::SHARE_ASSIGNMENT_INTERVAL, keys::SHARE_MIN_ASSIGNMENT_INTERVAL, keys::SHARE_MAX_ASSIGNMENT_INTERVAL;
    SHARE_LOCK_DURATION: keys::SHARE_LOCK_DURATION, keys::SHARE_MIN_LOCK_DURATION, keys::SHARE_MAX_LOCK_DURATION;
    SHARE_DELIVERY_LIMIT: keys::SHARE_DELIVERY_LIMIT, keys::SHARE_MIN_DELIVERY_LIMIT, keys::SHARE_MAX_DELIVERY_LIMIT;
    SHARE_MAX_LOCKS: keys::SHARE_WINDOW, keys::SHARE_MIN_WINDOW, keys::SHARE_MAX_WINDOW;
};

/// In each pair, the heartbeat interval must be less than the session timeout.
pub(super) const SESSIONS: [[Definition; 2]; 2] =
    [[HEARTBEAT_INTERVAL, SESSION_TIMEOUT], [SHARE_HEARTBEAT_INTERVAL, SHARE_SESSION_TIMEOUT]];

fn offset_reset(value: Value<'_>) -> Result<(), String> {
    OffsetReset::of(value).map(drop)
}

fn dead_letter_topic(value: Value<'_>) -> Result<(), String> {
    if value.to_string().starts_with("__") {
        Err("a name that does not begin with __".into())
    } else {
        Ok(())
    }
}
