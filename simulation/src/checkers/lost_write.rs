//! No consumer passes an acknowledged record without being shown it.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::{Checker, Verdict, quoted, require};
use crate::{Acks, Fact, Fate, Ledger, Poll, WriteId};

#[derive(Debug, Default)]
pub(super) struct LostWrite {
    /// The writes acknowledged under acks=all, by their last offset.
    acked: BTreeMap<(PartitionId, Offset), WriteId>,
}

impl Checker for LostWrite {
    fn name(&self) -> &'static str {
        "lost-write"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> Verdict {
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
    fn check(&self, ledger: &Ledger, client: &str, poll: &Poll) -> Verdict {
        let id = poll.partition;
        let Some(partition) = ledger.partition(id) else { return Ok(()) };
        for ((_, last), write) in self.acked.range((id, poll.from)..(id, poll.next.max(poll.from))) {
            let values = &ledger.history().write(*write).values;
            let offsets = (last.0 + 1 - values.len() as i64..).map(Offset);
            for (offset, value) in offsets.zip(values).filter(|(offset, _)| *offset >= poll.from) {
                let shown = poll.records.binary_search_by_key(&offset, |record| record.offset).ok();
                let kept = match shown {
                    Some(place) => poll.records[place].value.as_ref() == Some(value),
                    None => partition.is_compacted(),
                };
                require!(
                    kept || partition.was_forfeited(offset, Some(value))
                        || partition.unclean_epoch().is_some_and(|_| {
                            shown.is_some_and(|place| {
                                partition.was_forfeited(offset, poll.records[place].value.as_deref())
                            })
                        }),
                    id,
                    "{} was acknowledged at offset {offset}, but {client} read {}..{} without it",
                    quoted(Some(value)),
                    poll.from,
                    poll.next
                );
            }
        }
        Ok(())
    }
}
