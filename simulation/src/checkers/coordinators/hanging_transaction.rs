//! Once the faults have ended, no transaction holds a `read_committed` reader back for good.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId};

use super::losses;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, Ledger, TransactionFact};

#[derive(Debug, Default)]
pub(super) struct HangingTransaction {
    /// The highest last stable offset and high watermark that any reader has heard of.
    partitions: BTreeMap<PartitionId, (Offset, Offset)>,
}

impl Checker for HangingTransaction {
    fn name(&self) -> &'static str {
        "hanging-transaction"
    }

    fn fact(&mut self, _: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        if let Fact::Transaction(TransactionFact::Stable(id, stable, end)) = *fact {
            let known = self.partitions.entry(id).or_default();
            *known = (stable.max(known.0), end.max(known.1));
        }
        Ok(())
    }

    fn awaited(&self, ledger: &Ledger) -> Option<String> {
        self.partitions.iter().find_map(|(id, (stable, end))| {
            (stable < end && !is_excused(ledger, *id, *stable))
                .then(|| format!("{} is stable only up to offset {stable} of {end}", ledger.name_of(*id)))
        })
    }
}

/// Whether the partition, or the producer whose transaction begins at `first`, has lost something.
fn is_excused(ledger: &Ledger, id: PartitionId, first: Offset) -> bool {
    let producer =
        ledger.partition(id).and_then(|it| it.committed_at(first)).map(|it| it.batch.producer_id());
    let intent =
        ledger.history().transactions.iter().map(|it| &it.intent).find(|it| Some(it.producer) == producer);
    losses::of_partition(ledger, id) || intent.is_some_and(|intent| losses::of_transaction(ledger, intent))
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{copier, judge, partition};
    use super::*;

    fn verdict(heard: &[(i64, i64)]) -> Result<(), String> {
        let facts = heard
            .iter()
            .map(|(stable, end)| TransactionFact::Stable(partition(0), Offset(*stable), Offset(*end)));
        judge(HangingTransaction::default(), facts.map(copier))
    }

    #[test]
    fn rejects_a_transaction_that_stays_open() {
        assert!(verdict(&[(3, 5), (3, 8)]).unwrap_err().ends_with("is stable only up to offset 3 of 8"));
    }

    #[test]
    fn accepts_one_that_ends_although_an_old_leader_has_not_heard() {
        assert_eq!(verdict(&[(3, 5), (6, 6), (3, 5)]), Ok(()));
    }
}
