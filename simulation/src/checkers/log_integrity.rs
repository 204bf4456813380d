//! A log holds only sound batches that its partition's leaders wrote, unchanged and without gaps.

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct LogIntegrity;

impl Checker for LogIntegrity {
    fn name(&self) -> &'static str {
        "log-integrity"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker) = (change.after.partition, change.after.broker);
        let Some(partition) = ledger.partition(id).filter(|_| !change.added.is_empty()) else {
            return Ok(());
        };
        let mut next = None;
        for batch in &change.added {
            let (offset, epoch) = (batch.base_offset(), batch.leader_epoch());
            let original = partition.original_of(batch).map(|original| &original.batch);
            require!(
                original.is_some(),
                id,
                "broker {broker} has a batch at {offset} that no leader wrote in epoch {epoch}"
            );
            let unchanged = original == Some(batch);
            require!(
                unchanged || partition.is_compacted(),
                id,
                "broker {broker}'s batch at {offset} is not what its leader wrote"
            );
            // Copies that equal the leader's are as sound as that was.
            let sound = (unchanged && change.after.leading.is_none()) || batch.verify_checksum().is_ok();
            require!(sound, id, "broker {broker}'s batch at {offset} has a bad checksum");
            let follows = next.replace(batch.next_offset()).is_none_or(|next| next == offset);
            require!(
                follows || partition.is_compacted(),
                id,
                "broker {broker}'s log has a gap before {offset}"
            );
        }
        Ok(())
    }
}
