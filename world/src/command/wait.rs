//! What a test can wait for.

use std::fmt;
use std::time::Duration;

use mootlog_base::{NodeId, Offset, TopicName, TopicPartition};

use super::parse::{Words, node_ids, number};
use super::{Command, RuleId, api_named, commas, compact, quote};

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
    /// The group has committed this offset, or a later one.
    Committed(String, TopicPartition, Offset),
    /// The group has committed past every record of the topic.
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

/// How each condition is written.
pub const CONDITIONS: &[&str] = &[
    "records TOPIC N",
    "committed GROUP TOPIC-P OFFSET",
    "caught-up GROUP TOPIC",
    "members GROUP N",
    "isr TOPIC-P 1,2",
    "leader TOPIC-P ID|any",
    "hits RULE N",
    "requests API N",
    "ready",
];

pub(super) fn read_wait(words: &mut Words<'_>) -> Result<Command, String> {
    let condition =
        read_condition(words).map_err(|why| format!("{why}; a CONDITION is {}", CONDITIONS.join(" | ")));
    let mut wait = Wait::from(condition?);
    for (_, span) in words.options(&["within"])? {
        wait.within = Words(vec![span.as_str()].into_iter()).span()?;
    }
    Ok(Command::Wait(wait))
}

fn read_condition(words: &mut Words<'_>) -> Result<Condition, String> {
    Ok(match words.word()? {
        "records" => Condition::Records(words.topic()?, number(words.word()?)?),
        "committed" => {
            Condition::Committed(words.word()?.into(), words.next()?, Offset(number(words.word()?)?))
        }
        "caught-up" => Condition::CaughtUp(words.word()?.into(), words.topic()?),
        "members" => Condition::Members(words.word()?.into(), number(words.word()?)?),
        "isr" => Condition::Isr(words.next()?, node_ids(words.word()?)?),
        "leader" => match (words.next()?, words.word()?) {
            (partition, "any") => Condition::Leader(partition, None),
            (partition, id) => {
                Condition::Leader(partition, Some(NodeId(number(id.trim_start_matches('b'))?)))
            }
        },
        "hits" => Condition::Hits(RuleId(number(words.word()?)?), number(words.word()?)?),
        "requests" => Condition::Requests(api_named(words.word()?)?.name.into(), number(words.word()?)?),
        "ready" => Condition::Ready,
        word => return Err(format!("{word:?} is not a condition")),
    })
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Records(topic, count) => write!(f, "records {topic} {count}"),
            Self::Committed(group, partition, offset) => {
                write!(f, "committed {} {partition} {offset}", quote(group))
            }
            Self::CaughtUp(group, topic) => write!(f, "caught-up {} {topic}", quote(group)),
            Self::Members(group, count) => write!(f, "members {} {count}", quote(group)),
            Self::Isr(partition, replicas) => write!(f, "isr {partition} {}", commas(replicas)),
            Self::Leader(partition, Some(leader)) => write!(f, "leader {partition} {leader}"),
            Self::Leader(partition, None) => write!(f, "leader {partition} any"),
            Self::Hits(rule, count) => write!(f, "hits {rule} {count}"),
            Self::Requests(api, count) => write!(f, "requests {} {count}", quote(api)),
            Self::Ready => f.write_str("ready"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.condition.fmt(f)?;
        if self.within == Self::USUAL_DEADLINE {
            Ok(())
        } else {
            write!(f, " within={}", compact(self.within))
        }
    }
}
