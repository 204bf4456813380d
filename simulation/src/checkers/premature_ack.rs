//! A write is acknowledged only at the offset where it was appended and, under acks=all, committed.

use super::coordinators::losses;
use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Fate, Ledger};
use crate::plan::Acks;

#[derive(Debug, Default)]
pub(super) struct PrematureAck;

impl Checker for PrematureAck {
    fn name(&self) -> &'static str {
        "premature-ack"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Ended(write_id, Fate::Acked(id, offset)) = *fact else { return Ok(()) };
        let write = ledger.history().write(write_id);
        let Some((partition, value)) = ledger.partition(id).zip(write.values.first()) else { return Ok(()) };
        let has_it = |record: &mootlog_storage::Record| {
            record.offset == offset && record.value.as_ref() == Some(value)
        };
        let kept = match write.acks {
            Acks::All => {
                partition.committed_from(offset).next().is_some_and(has_it)
                    || partition.was_forfeited(offset, Some(value))
            }
            _ => partition.written_from(offset).any(|written| written.records.first().is_some_and(has_it)),
        };
        require!(
            kept || losses::of_epoch(ledger, write_id, id, offset),
            id,
            "{client} was told that {} is safe at offset {offset}, and it is not",
            quoted(Some(value))
        );
        Ok(())
    }
}
