//! A write is committed at most as often as it was sent, and an idempotent one at most once.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::{Checker, Verdict, quoted, require};
use crate::{Ledger, ReplicaChange, WriteId};

#[derive(Debug, Default)]
pub(super) struct Duplicate {
    /// Where each write has been committed.
    copies: BTreeMap<(PartitionId, WriteId), Vec<Offset>>,
}

impl Checker for Duplicate {
    fn name(&self) -> &'static str {
        "duplicate"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> Verdict {
        let id = change.after.partition;
        let Some(partition) = ledger.partition(id).filter(|_| !change.committed.is_empty()) else {
            return Ok(());
        };
        let write_at = |offset| ledger.history().write_of(partition.committed_at(offset)?.records.first()?);
        for written in &partition.committed()[change.committed.clone()] {
            let offset = written.batch.base_offset();
            let Some(write_id) = write_at(offset) else { continue };
            let (write, copies) =
                (ledger.history().write(write_id), self.copies.entry((id, write_id)).or_default());
            // An unclean election may have taken an earlier copy away.
            copies.retain(|earlier| *earlier < offset && write_at(*earlier) == Some(write_id));
            if let Some(&earlier) = copies.last() {
                // A broker that has no state for a producer accepts any sequence.
                let forgotten = partition.has_expired_producers() || earlier < written.log_start;
                require!(
                    copies.len() < write.attempts as usize && (write.producer.is_none() || forgotten),
                    id,
                    "{} is committed at offsets {earlier} and {offset}",
                    quoted(write.values.first())
                );
            }
            copies.push(offset);
        }
        Ok(())
    }
}
