//! The final read of each partition reaches every write that was acknowledged under acks=all before it.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Fate, Ledger};
use crate::plan::Acks;

#[derive(Debug, Default)]
pub(super) struct Unseen {
    read_up_to: BTreeMap<PartitionId, Offset>,
    /// The writes that were acknowledged after the read began, to a client that is still at work.
    late: BTreeMap<PartitionId, Vec<Offset>>,
}

impl Checker for Unseen {
    fn name(&self) -> &'static str {
        "unseen"
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        match fact {
            Fact::Auditing(name) => {
                self.late.extend(ledger.partition_named(name).map(|it| (it.id(), Vec::new())))
            }
            Fact::Ended(_, Fate::Acked(id, offset)) => {
                _ = self.late.entry(*id).and_modify(|it| it.push(*offset))
            }
            Fact::Audited(partition, _, end) => _ = self.read_up_to.insert(*partition, *end),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, ledger: &Ledger) -> CheckResult {
        for write in ledger.history().writes().filter(|write| write.acks == Acks::All) {
            let Fate::Acked(id, offset) = write.fate else { continue };
            let Some(partition) = ledger.partition(id).filter(|it| !it.is_deleted()) else { continue };
            let (end, value) = (self.read_up_to.get(&id).copied().unwrap_or_default(), write.values.first());
            require!(
                offset + write.values.len() as i64 <= end
                    || self.late.get(&id).is_some_and(|late| late.contains(&offset))
                    || partition.was_forfeited(offset, value.map(|it| &it[..])),
                id,
                "{} was acknowledged at offset {offset}, and the final read ended at {end}",
                quoted(value)
            );
        }
        Ok(())
    }
}
