//! Records to write to a topic, and which of a topic's to show.

use std::fmt;

use mootlog_base::{Offset, PartitionIndex, TopicName, TopicPartition};

use super::parse::{Words, number};
use super::{Command, Data, Target, quote};

/// Records for one partition, which its leader checks, appends and replicates as it does a producer's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is written until a cluster is given this"]
pub struct SeedRecords {
    /// Where they go.
    pub partition: TopicPartition,
    /// Each key and value.
    pub records: Vec<(Option<Data>, Option<Data>)>,
    /// Whether to write as with acks=1 instead of acks=all.
    pub leader_only: bool,
}

impl SeedRecords {
    /// No records yet.
    pub fn to(topic: &str, partition: i32) -> Self {
        Self { partition: TopicPartition::new(topic, partition), records: Vec::new(), leader_only: false }
    }

    /// Adds records without keys.
    pub fn values(mut self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.records.extend(values.into_iter().map(|value| (None, Some(Data::copy(value)))));
        self
    }

    /// Adds a record with a key.
    pub fn keyed(mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.records.push((Some(Data::copy(key)), Some(Data::copy(value))));
        self
    }

    /// Adds a record with a key and a null value.
    pub fn tombstone(mut self, key: impl AsRef<[u8]>) -> Self {
        self.records.push((Some(Data::copy(key)), None));
        self
    }

    /// Writes as with acks=1, and so does not wait for the followers.
    pub fn leader_only(self) -> Self {
        Self { leader_only: true, ..self }
    }
}

pub(super) fn read_seed(words: &mut Words<'_>) -> Result<Command, String> {
    let mut seed = SeedRecords { partition: words.next()?, records: Vec::new(), leader_only: false };
    let mut key = None;
    for word in &mut words.0 {
        match word.split_once('=') {
            Some(("acks", acks @ ("1" | "all"))) => seed.leader_only = acks == "1",
            Some(("acks", _)) => return Err("acks is 1 or all".into()),
            Some(("key" | "key-hex", _)) if key.is_some() => return Err("a key has no value".into()),
            Some(("key", text)) => key = Some(Data::copy(text)),
            Some(("key-hex", hex)) => key = Some(Data::from_hex(hex)?),
            Some(("value", text)) => seed.records.push((key.take(), Some(Data::copy(text)))),
            Some(("value-hex", hex)) => seed.records.push((key.take(), Some(Data::from_hex(hex)?))),
            _ => seed.records.push((key.take(), (word != "null").then(|| Data::copy(word)))),
        }
    }
    match key {
        Some(_) => Err("a key has no value".into()),
        None => Ok(Command::Seed(seed)),
    }
}

impl fmt::Display for SeedRecords {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labelled = |label: &str, data: &Data| match data.text() {
            Some(text) if label == "value" && text != "null" && !text.contains('=') => quote(text).into(),
            Some(text) => format!("{label}={}", quote(text)),
            None => format!("{label}-hex={}", data.hex()),
        };
        write!(f, "{}{}", self.partition, if self.leader_only { " acks=1" } else { "" })?;
        self.records.iter().try_for_each(|(key, value)| {
            key.iter().try_for_each(|key| write!(f, " {}", labelled("key", key)))?;
            write!(f, " {}", value.as_ref().map_or("null".into(), |value| labelled("value", value)))
        })
    }
}

/// Which records to show. A topic's name converts into a query for its first thousand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is read until a cluster is given this"]
pub struct RecordQuery {
    /// The topic.
    pub topic: TopicName,
    /// Only this partition.
    pub partition: Option<PartitionIndex>,
    /// In each partition, only from this offset.
    pub from: Option<Offset>,
    /// At most this many.
    pub limit: Option<usize>,
    /// This broker's logs to their ends, instead of the leaders' to their high watermarks.
    pub broker: Option<Target>,
}

impl RecordQuery {
    /// The records of a topic, partition by partition.
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.into(), partition: None, from: None, limit: None, broker: None }
    }

    /// Only this partition.
    pub fn partition(self, index: i32) -> Self {
        Self { partition: Some(index.into()), ..self }
    }

    /// In each partition, only from this offset.
    pub fn from_offset(self, offset: i64) -> Self {
        Self { from: Some(Offset(offset)), ..self }
    }

    /// At most this many, which may be up to 100,000.
    pub fn limit(self, count: usize) -> Self {
        Self { limit: Some(count), ..self }
    }

    /// All that this broker's replicas hold, committed or not.
    pub fn broker(self, broker: impl Into<Target>) -> Self {
        Self { broker: Some(broker.into()), ..self }
    }
}

impl From<&str> for RecordQuery {
    fn from(topic: &str) -> Self {
        Self::new(topic)
    }
}

pub(super) fn read_query(words: &mut Words<'_>) -> Result<Command, String> {
    let mut query = RecordQuery::new(&words.topic()?);
    for (key, value) in words.options(&["partition", "from", "limit", "broker"])? {
        query = match key.as_str() {
            "partition" => query.partition(number(&value)?),
            "from" => query.from_offset(number(&value)?),
            "limit" => query.limit(number(&value)?),
            _ => query.broker(value.parse::<Target>()?),
        };
    }
    Ok(Command::Records(query))
}

impl fmt::Display for RecordQuery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.topic.fmt(f)?;
        self.partition.iter().try_for_each(|index| write!(f, " partition={index}"))?;
        self.from.iter().try_for_each(|offset| write!(f, " from={offset}"))?;
        self.limit.iter().try_for_each(|count| write!(f, " limit={count}"))?;
        self.broker.iter().try_for_each(|broker| write!(f, " broker={broker}"))
    }
}
