//! Records to write to a topic, and which of a topic's to show.

use mootlog_base::{Offset, PartitionIndex, TopicName, TopicPartition};

use super::data::Data;
use crate::line::{Argument, Target, Token, Word, Words, quote};

/// Records for a topic, which its leaders check, append and replicate as they do a producer's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is written until a cluster is given this"]
pub struct SeedRecords {
    /// The topic.
    pub topic: TopicName,
    /// The partition or, with none, for each record the one that its key belongs to.
    pub partition: Option<PartitionIndex>,
    /// The records, in order.
    pub records: Vec<SeedRecord>,
    /// Whether to write as with acks=1 instead of acks=all.
    pub leader_only: bool,
}

/// One record of [`SeedRecords`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SeedRecord {
    /// Its key.
    pub key: Option<Data>,
    /// Its value.
    pub value: Option<Data>,
    /// Each header's name and value.
    pub headers: Vec<(Data, Option<Data>)>,
}

impl SeedRecords {
    /// No records yet, for one partition.
    pub fn to(topic: &str, partition: i32) -> Self {
        Self { partition: Some(partition.into()), ..Self::by_key(topic) }
    }

    /// No records yet. Each will go where Kafka's Java producer sends its key, and those without one to partition 0.
    pub fn by_key(topic: &str) -> Self {
        Self { topic: topic.into(), partition: None, records: Vec::new(), leader_only: false }
    }

    /// Adds records without keys.
    pub fn values(self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        values.into_iter().fold(self, |seed, value| seed.record(None, Some(Data::copy(value))))
    }

    /// Adds a record with a key.
    pub fn keyed(self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.record(Some(Data::copy(key)), Some(Data::copy(value)))
    }

    /// Adds a record with a key and a null value.
    pub fn tombstone(self, key: impl AsRef<[u8]>) -> Self {
        self.record(Some(Data::copy(key)), None)
    }

    /// Adds a header to the record that was added last.
    ///
    /// # Panics
    ///
    /// If no record has been added.
    #[track_caller]
    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let record = self.records.last_mut().expect("a header is added after its record");
        record.headers.push((Data::copy(name), Some(Data::copy(value))));
        self
    }

    /// Writes as with acks=1, and so does not wait for the followers.
    pub fn leader_only(self) -> Self {
        Self { leader_only: true, ..self }
    }

    fn record(mut self, key: Option<Data>, value: Option<Data>) -> Self {
        self.records.push(SeedRecord { key, value, headers: Vec::new() });
        self
    }
}

impl Argument for SeedRecords {
    fn take(words: &mut Words) -> Result<Self, String> {
        let name: String = words.take()?;
        let mut seed = match (words.named::<Option<String>>("partition")?.as_deref(), name.parse()) {
            (None, Ok(TopicPartition { topic, index })) => Self::to(&topic, index.0),
            (None | Some("key"), _) => Self::by_key(&TopicName::read(&name)?),
            (Some(index), _) => Self::to(&TopicName::read(&name)?, i32::read(index)?),
        };
        for (_, acks) in words.pairs(|key| key == "acks") {
            seed.leader_only = acks == "1";
            if !seed.leader_only && acks != "all" {
                return Err("acks is 1 or all".into());
            }
        }
        let mut record = SeedRecord::default();
        for token in words.rest() {
            if record.take_word(&token)? {
                seed.records.push(std::mem::take(&mut record));
            }
        }
        if record == SeedRecord::default() {
            Ok(seed)
        } else {
            Err("a key or header has no value after it".into())
        }
    }

    fn put(&self, line: &mut Vec<String>) {
        match self.partition {
            Some(index) => line.push(format!("{}-{index}", self.topic)),
            // A name such as `events-2024` would otherwise be read as a partition.
            None if self.topic.parse::<TopicPartition>().is_ok() => {
                line.extend([self.topic.write(), "partition=key".into()]);
            }
            None => line.push(self.topic.write()),
        }
        line.extend(self.leader_only.then(|| "acks=1".into()));
        self.records.iter().for_each(|record| record.put(line));
    }
}

impl SeedRecord {
    /// Takes in a key, a header or the value, and returns whether it was the value, which ends a record.
    fn take_word(&mut self, Token { text, quoted_from }: &Token) -> Result<bool, String> {
        const LABELS: [&str; 6] = ["key", "key-hex", "header", "header-hex", "value", "value-hex"];
        let (label, data) =
            text.split_once('=').filter(|(label, _)| LABELS.contains(label)).unwrap_or(("", text));
        // Quotes inside the data were probably meant to be stored, and splitting the line has removed them.
        let before_quotes =
            text[..quoted_from.unwrap_or(0)].get(text.len() - data.len()..).unwrap_or_default();
        if !before_quotes.is_empty() && (label != "header" || data.find(':') != Some(before_quotes.len() - 1))
        {
            return Err(format!(
                "the quotes after {before_quotes:?} would be lost; put the word in single quotes"
            ));
        }
        match label {
            "key" | "key-hex" if self.key.is_some() => return Err("a key has no value after it".into()),
            "key" => self.key = Some(Data::copy(data)),
            "key-hex" => self.key = Some(Data::from_hex(data)?),
            "header" => {
                let (name, value) =
                    data.split_once(':').ok_or_else(|| format!("{data:?} is not NAME:TEXT"))?;
                self.headers.push((Data::copy(name), Some(Data::copy(value))));
            }
            "header-hex" => {
                let (name, value) =
                    data.split_once(':').map_or((data, None), |(name, value)| (name, Some(value)));
                self.headers.push((Data::from_hex(name)?, value.map(Data::from_hex).transpose()?));
            }
            "value-hex" => self.value = Some(Data::from_hex(data)?),
            _ => self.value = (text != "null" || quoted_from.is_some()).then(|| Data::copy(data)),
        }
        Ok(!label.starts_with("key") && !label.starts_with("header"))
    }

    fn put(&self, line: &mut Vec<String>) {
        let labelled = |label: &str, data: &Data| match data.text() {
            Some(text) if label == "value" && text != "null" && !text.contains('=') => quote(text).into(),
            Some(text) => format!("{label}={}", quote(text)),
            None => format!("{label}-hex={}", data.hex()),
        };
        line.extend(self.key.iter().map(|key| labelled("key", key)));
        line.extend(self.headers.iter().map(|(name, value)| {
            match (name.text(), value.as_ref().map(Data::text)) {
                (Some(name), Some(Some(text))) if !name.contains(':') => {
                    format!("header={}", quote(&[name, text].join(":")))
                }
                _ => value
                    .iter()
                    .fold(format!("header-hex={}", name.hex()), |word, value| word + ":" + &value.hex()),
            }
        }));
        line.push(self.value.as_ref().map_or("null".into(), |value| labelled("value", value)));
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

crate::arguments!(RecordQuery: topic, partition = "partition", from = "from", limit = "limit", broker = "broker");
