//! The records of one batch.

use std::io::Write;

use bytes::Bytes;
use mootlog_storage::BatchBuilder;

use crate::actor::Context;
use crate::plan::Payload;

impl Payload {
    /// Adds the records to `batch`, and returns their values.
    pub(super) fn fill(&self, batch: &mut BatchBuilder, cx: &mut Context<'_>) -> Vec<Bytes> {
        let values = if self.given.is_empty() {
            self.make_up(cx)
        } else {
            self.given.iter().cloned().map(Bytes::from).collect()
        };
        let keys = self.keys.unwrap_or(0);
        for value in &values {
            // Without `keys` each record has a key of its own, which a compacted topic demands and keeps.
            let key = cx.rng().below(keys).to_be_bytes();
            batch.push(
                cx.now().wall,
                Some(if keys == 0 { &value[..value.len().min(32)] } else { &key }),
                Some(value),
            );
        }
        values
    }

    /// `w7.0`, `w7.1` and so on for the run's seventh write.
    fn make_up(&self, cx: &Context<'_>) -> Vec<Bytes> {
        let prefix = format!("w{}.", cx.env.ledger.history().writes().len());
        let (records, size) =
            (self.records.map_or(1, |it| it.0 as usize), self.size.map_or(0, |it| it.0 as usize));
        let (mut all, mut ends) = (Vec::new(), Vec::with_capacity(records));
        for index in 0..records {
            let start = all.len();
            all.extend_from_slice(prefix.as_bytes());
            _ = write!(all, "{index}");
            all.resize(all.len().max(start + size), b'_');
            ends.push(all.len() - start);
        }
        let mut all = Bytes::from(all);
        ends.into_iter().map(|length| all.split_to(length)).collect()
    }
}
