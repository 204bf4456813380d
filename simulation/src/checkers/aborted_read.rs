//! No write that definitely failed is in the log for a consumer to read. Jepsen calls this G1a.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Fate, Ledger, ReplicaChange, WriteId};

#[derive(Debug, Default)]
pub(super) struct AbortedRead {
    /// The committed writes whose clients have yet to learn their fate.
    undecided: BTreeMap<WriteId, (PartitionId, Offset)>,
}

impl Checker for AbortedRead {
    fn name(&self) -> &'static str {
        "G1a"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let id = change.after.partition;
        let Some(partition) = ledger.partition(id).filter(|_| !change.committed.is_empty()) else {
            return Ok(());
        };
        for written in &partition.committed()[change.committed.clone()] {
            let (offset, Some(write)) = (written.batch.base_offset(), written.write) else { continue };
            check(ledger, write, (id, offset))?;
            if ledger.history().write(write).fate == Fate::Unknown {
                self.undecided.insert(write, (id, offset));
            }
        }
        Ok(())
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        let Fact::Ended(write, _) = *fact else { return Ok(()) };
        self.undecided.remove(&write).map_or(Ok(()), |place| check(ledger, write, place))
    }
}

fn check(ledger: &Ledger, write: WriteId, (id, offset): (PartitionId, Offset)) -> CheckResult {
    let write = ledger.history().write(write);
    let value = write.values.first();
    require!(
        write.fate != Fate::Failed,
        id,
        "{} had to fail, and is committed at offset {offset}",
        quoted(value)
    );
    Ok(())
}
