//! An idempotent producer's writes are committed in the order in which it made them.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId, ProducerId};

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange, WriteId};

#[derive(Debug, Default)]
pub(super) struct NonmonotonicSend {
    /// Each producer's last committed write.
    last: BTreeMap<(PartitionId, ProducerId), (WriteId, Offset)>,
}

impl Checker for NonmonotonicSend {
    fn name(&self) -> &'static str {
        "nonmonotonic-send"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let id = change.after.partition;
        let Some(partition) = ledger.partition(id).filter(|_| !change.committed.is_empty()) else {
            return Ok(());
        };
        for written in &partition.committed()[change.committed.clone()] {
            let (Some(producer), Some(write)) = (written.batch.producer_id().known(), written.write) else {
                continue;
            };
            let offset = written.batch.base_offset();
            let Some((last, at)) = self.last.insert((id, producer), (write, offset)) else { continue };
            let earlier =
                partition.committed_at(at).filter(|earlier| at < offset && earlier.write == Some(last));
            require!(
                last <= write || earlier.is_none_or(|earlier| written.may_have_forgotten(earlier)),
                id,
                "producer {producer}'s write at offset {offset} was made before the one at {at}"
            );
        }
        Ok(())
    }
}
