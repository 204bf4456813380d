//! A topic to create, as people write it.

use std::fmt;
use std::str::FromStr;

use mootlog_base::{NodeId, TopicName};
use mootlog_metadata::quorum::NewTopic;

use crate::line::{Argument, Word, Words};

/// A topic to create: `NAME[:PARTITIONS[:REPLICAS]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicSpec {
    /// Its name.
    pub name: TopicName,
    /// How many partitions; by default `num.partitions`.
    pub partitions: Option<i32>,
    /// How many replicas of each; by default three, or as many as there are brokers.
    pub replication_factor: Option<i16>,
    /// Each partition's replicas, the leader first; empty to leave that to the controller.
    pub assignment: Vec<Vec<NodeId>>,
    /// Its settings.
    pub configs: Vec<(String, String)>,
}

impl TopicSpec {
    /// A topic with the defaults.
    pub fn new(name: impl Into<TopicName>) -> Self {
        Self {
            name: name.into(),
            partitions: None,
            replication_factor: None,
            assignment: Vec::new(),
            configs: Vec::new(),
        }
    }

    /// Gives it this many partitions.
    #[must_use]
    pub fn partitions(self, count: i32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// Gives each partition this many replicas.
    #[must_use]
    pub fn replication_factor(self, count: i16) -> Self {
        Self { replication_factor: Some(count), ..self }
    }

    /// Adds a partition on exactly these brokers, of which the first leads.
    #[must_use]
    pub fn partition_on(mut self, replicas: impl IntoIterator<Item = impl Into<NodeId>>) -> Self {
        self.assignment.push(replicas.into_iter().map(Into::into).collect());
        self
    }

    /// Sets one of Kafka's topic settings.
    #[must_use]
    pub fn config(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.configs.push((key.into(), value.to_string()));
        self
    }

    pub(crate) fn to_request(&self, brokers: usize) -> NewTopic {
        let mut topic = NewTopic::assigned(self.name.clone(), self.assignment.clone());
        let usual_replicas = if self.assignment.is_empty() { brokers.min(3) as i16 } else { -1 };
        topic.partitions = self.partitions.unwrap_or(-1);
        topic.replication_factor = self.replication_factor.unwrap_or(usual_replicas);
        self.configs.iter().fold(topic, |topic, (key, value)| topic.with_config(key, value))
    }
}

impl FromStr for TopicSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        fn count<T: FromStr + PartialOrd + From<i8>>(
            part: Option<&str>,
            what: &str,
        ) -> Result<Option<T>, String> {
            let read = |part: &str| part.parse().ok().filter(|count| *count >= T::from(1));
            let part = part.filter(|part| !part.is_empty());
            part.map(|part| read(part).ok_or_else(|| format!("{part:?} is not a number of {what}")))
                .transpose()
        }
        let mut parts = text.trim().splitn(3, ':');
        let name = parts.next().unwrap_or_default();
        TopicName::check(name)?;
        let (partitions, replication_factor) =
            (count(parts.next(), "partitions")?, count(parts.next(), "replicas")?);
        Ok(Self { partitions, replication_factor, ..Self::new(name) })
    }
}

impl Argument for TopicSpec {
    fn take(words: &mut Words) -> Result<Self, String> {
        let topic: Self = words.take::<String>()?.parse()?;
        let replicas = words.pairs(|key| key == "replicas");
        let assignment = replicas.iter().map(|(_, ids)| Word::read(ids)).collect::<Result<_, _>>()?;
        let configs = if words.peek().is_some() { words.take()? } else { Vec::new() };
        Ok(Self { assignment, configs, ..topic })
    }

    fn put(&self, line: &mut Vec<String>) {
        let name = &self.name;
        line.push(match (self.partitions, self.replication_factor) {
            (Some(partitions), Some(replicas)) => format!("{name}:{partitions}:{replicas}"),
            (Some(partitions), None) => format!("{name}:{partitions}"),
            (None, Some(replicas)) => format!("{name}::{replicas}"),
            (None, None) => name.to_string(),
        });
        line.extend(self.assignment.iter().map(|replicas| format!("replicas={}", replicas.write())));
        self.configs.put(line);
    }
}

impl fmt::Display for TopicSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line())
    }
}
