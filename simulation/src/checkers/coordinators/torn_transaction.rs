//! A transaction that was acknowledged, or of which any part has been read, is aborted nowhere.

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, FirstRead, Ledger};

#[derive(Debug, Default)]
pub(super) struct TornTransaction;

impl Checker for TornTransaction {
    fn name(&self) -> &'static str {
        "torn-transaction"
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        for (tag, transaction) in
            ledger.history().transactions.told_of(fact).filter(|(_, it)| it.took_effect())
        {
            let Some((id, offset)) = transaction.skipped else { continue };
            require!(
                losses::of_transaction(ledger, &transaction.intent),
                id,
                "transaction {tag} of {} is aborted at offset {offset}, although {}",
                transaction.intent.id,
                match transaction.seen {
                    Some(FirstRead::Records(id, at)) =>
                        format!("it was read at offset {at} of {}", ledger.name_of(id)),
                    Some(FirstRead::Offsets(_)) => "its offsets were fetched".into(),
                    None => "its commit was acknowledged".into(),
                }
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::Offset;

    use super::super::fixture::{began, copier, judge, partition};
    use super::*;
    use crate::TransactionFact::{Committed, Committing, Shown, Skipped};
    use crate::{Tag, TransactionFact};

    fn verdict(fact: TransactionFact) -> Result<(), String> {
        let skipped = copier(Skipped(Tag(1), partition(1), Offset(9)));
        judge(
            TornTransaction,
            [began(1, 0..5), began(2, 0..5), copier(Committing(Tag(1))), skipped, copier(fact)],
        )
    }

    #[test]
    fn rejects_an_abort_of_what_was_read_or_acknowledged() {
        assert!(
            verdict(Shown(Tag(1), partition(0), Offset(4))).unwrap_err().contains("it was read at offset 4")
        );
        assert!(verdict(Committed(Tag(1))).unwrap_err().ends_with("its commit was acknowledged"));
    }

    #[test]
    fn accepts_an_unanswered_commit_that_aborted_and_was_done_again() {
        assert_eq!(verdict(Shown(Tag(2), partition(0), Offset(4))), Ok(()));
    }
}
