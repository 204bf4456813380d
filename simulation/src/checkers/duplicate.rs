//! A write is committed at most as often as it was sent, and an idempotent one at most once.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};
use smallvec::SmallVec;

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Ledger, ReplicaChange, WriteId};

#[derive(Debug, Default)]
pub(super) struct Duplicate {
    /// Where each write has been committed.
    copies: BTreeMap<(WriteId, PartitionId), SmallVec<[Offset; 2]>>,
}

impl Checker for Duplicate {
    fn name(&self) -> &'static str {
        "duplicate"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let id = change.after.partition;
        let Some(partition) = ledger.partition(id).filter(|_| !change.committed.is_empty()) else {
            return Ok(());
        };
        for written in &partition.committed()[change.committed.clone()] {
            let (offset, Some(write_id)) = (written.batch.base_offset(), written.write) else { continue };
            let (write, copies) =
                (ledger.history().write(write_id), self.copies.entry((write_id, id)).or_default());
            // An unclean election may have taken an earlier copy away.
            copies.retain(|at| {
                *at < offset && partition.committed_at(*at).is_some_and(|it| it.write == written.write)
            });
            if let Some(earlier) = copies.last().and_then(|at| partition.committed_at(*at)) {
                let unprotected = write.producer.is_none() || written.may_have_forgotten(earlier);
                require!(
                    copies.len() < write.attempts as usize && unprotected,
                    id,
                    "{} is committed at offsets {} and {offset}",
                    quoted(write.values.first()),
                    earlier.batch.base_offset()
                );
            }
            copies.push(offset);
        }
        Ok(())
    }
}
