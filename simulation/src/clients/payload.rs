//! The records of one batch.

use std::io::Write;

use bytes::Bytes;
use mootlog_storage::BatchBuilder;

use crate::Context;
use crate::plan::Words;

/// Given values, or a number of made-up ones that no other record has.
#[derive(Clone, Debug)]
pub(super) struct Payload {
    given: Vec<Bytes>,
    records: usize,
    /// The least length of a made-up value.
    size: usize,
    /// How many keys the records are spread over.
    keys: u64,
}

impl Default for Payload {
    fn default() -> Self {
        Self { given: Vec::new(), records: 1, size: 0, keys: 0 }
    }
}

impl Payload {
    pub(super) fn read(words: &mut Words<'_>) -> Result<Self, String> {
        let given: Vec<Bytes> = words.quoted().into_iter().map(|value| value.to_owned().into()).collect();
        let records = if given.is_empty() { words.count("records", 1..=10_000)?.unwrap_or(1) } else { 0 };
        let (size, keys) =
            (words.count("size", 0..=2 << 20)?.unwrap_or(0), words.option("keys")?.unwrap_or(0));
        if records * size > 4 << 20 {
            return Err(format!("\"size={size}\" makes a batch of over 4 MiB"));
        }
        Ok(Self { given, records: records as usize, size: size as usize, keys })
    }

    /// Adds the records to `batch`, and returns their values.
    pub(super) fn fill(&self, batch: &mut BatchBuilder, cx: &mut Context<'_>) -> Vec<Bytes> {
        let values = if self.given.is_empty() { self.make_up(cx) } else { self.given.clone() };
        for value in &values {
            // Without `keys` each record has a key of its own, which a compacted topic demands and keeps.
            let key = cx.rng().below(self.keys).to_be_bytes();
            batch.push(
                cx.now().wall,
                Some(if self.keys == 0 { &value[..value.len().min(32)] } else { &key }),
                Some(value),
            );
        }
        values
    }

    /// `w7.0`, `w7.1` and so on for the run's seventh write.
    fn make_up(&self, cx: &Context<'_>) -> Vec<Bytes> {
        let prefix = format!("w{}.", cx.around.ledger.history().writes().len());
        let (mut all, mut ends) = (Vec::new(), Vec::with_capacity(self.records));
        for index in 0..self.records {
            let start = all.len();
            all.extend_from_slice(prefix.as_bytes());
            _ = write!(all, "{index}");
            all.resize(all.len().max(start + self.size), b'_');
            ends.push(all.len() - start);
        }
        let mut all = Bytes::from(all);
        ends.into_iter().map(|length| all.split_to(length)).collect()
    }
}
