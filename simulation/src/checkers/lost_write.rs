//! No consumer passes a record that was acknowledged under acks=all without being shown it.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::coordinators::losses;
use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Fate, Ledger, Poll, WriteId};
use crate::plan::Acks;

#[derive(Debug, Default)]
pub(super) struct LostWrite {
    /// The acknowledged writes, by their last offset.
    acked: BTreeMap<(PartitionId, Offset), WriteId>,
}

impl Checker for LostWrite {
    fn name(&self) -> &'static str {
        "lost-write"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        match fact {
            Fact::Ended(id, Fate::Acked(partition, offset)) => {
                let write = ledger.history().write(*id);
                if write.acks == Acks::All {
                    self.acked.insert((*partition, *offset + (write.values.len() as i64 - 1)), *id);
                }
                Ok(())
            }
            Fact::Polled(poll) => self.check(ledger, client, poll),
            _ => Ok(()),
        }
    }
}

impl LostWrite {
    fn check(&self, ledger: &Ledger, client: &str, poll: &Poll) -> CheckResult {
        let (id, from, next) = (poll.partition, poll.from, poll.next.max(poll.from));
        let Some(partition) = ledger.partition(id).filter(|it| it.is_current(poll)) else { return Ok(()) };
        for ((_, last), write) in self.acked.range((id, from)..(id, next)) {
            let values = &ledger.history().write(*write).values;
            let first = Offset(last.0 + 1 - values.len() as i64);
            let offsets = (first.0..).map(Offset);
            for (offset, value) in offsets.zip(values).filter(|(offset, _)| *offset >= from) {
                let shown = poll.records.binary_search_by_key(&offset, |record| record.offset);
                // Which gaps compaction may leave is for `poll-skip` to say.
                let kept = shown.map_or(partition.is_compacted(), |place| {
                    poll.records[place].value.as_ref() == Some(value)
                });
                require!(
                    kept || partition.was_forfeited(offset, Some(value))
                        || losses::of_epoch(ledger, *write, id, first),
                    id,
                    "{} was acknowledged at offset {offset}, but {client} read {from}..{next} without it",
                    quoted(Some(value))
                );
            }
        }
        Ok(())
    }
}
