//! What a test can wait for.

use std::fmt;
use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicName, TopicPartition};

use super::rule::{RuleId, spell_api};
use crate::line::{Argument, Named, Syntax, Word, Words};

/// A condition to wait for, with a deadline.
///
/// Waiting moves no clock. A topic or group need not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing waits until a cluster is given this"]
pub struct Wait {
    /// What must hold.
    pub condition: Condition,
    /// How long it has, on the clock of whoever drives the cluster; `advance` does not use it up.
    pub within: Duration,
}

/// What a [`Wait`] waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The topic holds at least this many records below its high watermarks.
    Records(TopicName, u64),
    /// The group has committed this offset, or a later one. A share group has finished every record before it.
    Committed(String, TopicPartition, Offset),
    /// The group has committed past every record of the topic. A share group has acknowledged or archived them all.
    CaughtUp(String, TopicName),
    /// The group has exactly this many members, and is not rebalancing.
    Members(String, usize),
    /// Exactly these replicas are in sync.
    Isr(TopicPartition, Vec<NodeId>),
    /// The partition has this leader or, with none, any that is running.
    Leader(TopicPartition, Option<NodeId>),
    /// The rule has acted at least this often.
    Hits(RuleId, u64),
    /// The brokers have received at least this many requests of the API since the cluster started.
    Requests(String, u64),
    /// Some broker serves, and none is still starting.
    Ready,
}

impl Wait {
    /// The deadline unless another is given.
    pub const USUAL_DEADLINE: Duration = Duration::from_secs(30);

    /// Until `topic` holds at least `count` records.
    pub fn records(topic: &str, count: u64) -> Self {
        Condition::Records(topic.into(), count).into()
    }

    /// Until `group` has committed `offset`, or a later one.
    pub fn committed(group: &str, topic: &str, partition: i32, offset: i64) -> Self {
        Condition::Committed(group.into(), TopicPartition::new(topic, partition), Offset(offset)).into()
    }

    /// Until `group` has no lag on `topic`.
    pub fn caught_up(group: &str, topic: &str) -> Self {
        Condition::CaughtUp(group.into(), topic.into()).into()
    }

    /// Until `group` has exactly `count` members and is not rebalancing.
    pub fn members(group: &str, count: usize) -> Self {
        Condition::Members(group.into(), count).into()
    }

    /// Until exactly these replicas are in sync.
    pub fn isr(topic: &str, partition: i32, replicas: impl IntoIterator<Item = impl Into<NodeId>>) -> Self {
        Condition::Isr(TopicPartition::new(topic, partition), replicas.into_iter().map(Into::into).collect())
            .into()
    }

    /// Until `broker` leads the partition.
    pub fn leader(topic: &str, partition: i32, broker: impl Into<NodeId>) -> Self {
        Condition::Leader(TopicPartition::new(topic, partition), Some(broker.into())).into()
    }

    /// Until a running broker leads the partition.
    pub fn any_leader(topic: &str, partition: i32) -> Self {
        Condition::Leader(TopicPartition::new(topic, partition), None).into()
    }

    /// Until a rule has acted `count` times.
    pub fn hits(rule: RuleId, count: u64) -> Self {
        Condition::Hits(rule, count).into()
    }

    /// Until the brokers have received `count` requests of an API, such as `Fetch`, in all.
    pub fn requests(api: &str, count: u64) -> Self {
        Condition::Requests(api.into(), count).into()
    }

    /// Until some broker serves, and none is still starting.
    pub fn ready() -> Self {
        Condition::Ready.into()
    }

    /// Gives up after this long.
    pub fn within(self, within: Duration) -> Self {
        Self { within, ..self }
    }
}

impl From<Condition> for Wait {
    fn from(condition: Condition) -> Self {
        Self { condition, within: Self::USUAL_DEADLINE }
    }
}

crate::syntax! {
    Condition;
    "records" "TOPIC N" "The topic has at least N records below its high watermarks, aborted ones included":
        topic, count => Records(topic, count);
    "committed" "GROUP TOPIC-P OFFSET" "The group has committed that offset or a later one":
        group, partition, offset => Committed(group, partition, offset);
    "caught-up" "GROUP TOPIC" "The group has committed past every record of the topic":
        group, topic => CaughtUp(group, topic);
    "members" "GROUP N" "The group has exactly N members and is not rebalancing": group, count => Members(group, count);
    "isr" "TOPIC-P 1,2" "Exactly those replicas are in sync": partition, replicas => Isr(partition, replicas);
    "leader" "TOPIC-P ID|any" "That broker leads the partition and is running":
        partition, leader => Leader(partition, leader);
    "hits" "RULE N" "The rule has acted at least N times": rule, count => Hits(rule, count);
    "requests" "API N" "The brokers have received at least N such requests since the cluster started":
        api, count => Requests(api, count);
    "ready" "" "Some broker serves, and none is still starting": => Ready;
}

/// One broker, or `any`.
impl Word for Option<NodeId> {
    fn read(word: &str) -> Result<Self, String> {
        (word != "any").then(|| Word::read(word)).transpose()
    }

    fn write(&self) -> String {
        self.as_ref().map_or("any".into(), Word::write)
    }
}

impl Argument for Wait {
    fn take(words: &mut Words) -> Result<Self, String> {
        let mut condition = Condition::take_verb(words)?;
        if let Condition::Requests(api, _) = &mut condition {
            spell_api(api)?;
        }
        Ok(Self { condition, within: words.named::<Option<_>>("within")?.unwrap_or(Self::USUAL_DEADLINE) })
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.condition.words());
        Some(self.within).filter(|within| *within != Self::USUAL_DEADLINE).put("within", line);
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line())
    }
}
