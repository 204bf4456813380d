//! Neither the records nor the offsets of a transaction are read unless it may have committed (Jepsen's G1a).

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, FirstRead, Ledger};

#[derive(Debug, Default)]
pub(super) struct AbortedRead;

impl Checker for AbortedRead {
    fn name(&self) -> &'static str {
        "aborted-transaction-read"
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        for (tag, transaction) in ledger.history().transactions.told_of(fact).filter(|(_, it)| !it.may_commit)
        {
            let (id, what) = match transaction.seen {
                Some(FirstRead::Records(id, offset)) => (id, format!("records were read at offset {offset}")),
                Some(FirstRead::Offsets(id)) => (id, "offsets were fetched".into()),
                None => continue,
            };
            require!(
                losses::of_transaction(ledger, &transaction.intent),
                id,
                "{} has not committed transaction {tag}, but its {what}",
                transaction.intent.id
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::Offset;

    use super::super::fixture::{Entry, began, copier, judge, member, partition};
    use super::*;
    use crate::TransactionFact::{Committing, Refused, Shown};
    use crate::{GroupFact, Tag};

    fn shown() -> Entry {
        copier(Shown(Tag(1), partition(0), Offset(4)))
    }

    #[test]
    fn rejects_reads_of_what_was_not_or_could_not_be_committed() {
        let read =
            Err("copier has not committed transaction <1>, but its records were read at offset 4".into());
        assert_eq!(judge(AbortedRead, [began(1, 0..5), shown()]), read);
        let refused = [began(1, 0..5), copier(Committing(Tag(1))), shown(), copier(Refused(Tag(1)))];
        assert_eq!(judge(AbortedRead, refused), read);
        let fetched = member("b", GroupFact::Fetched(vec![(partition(0), Some(Tag(1)))]));
        assert!(judge(AbortedRead, [began(1, 0..5), fetched]).unwrap_err().ends_with("offsets were fetched"));
    }

    #[test]
    fn accepts_a_read_before_the_commit_is_acknowledged() {
        assert_eq!(judge(AbortedRead, [began(1, 0..5), copier(Committing(Tag(1))), shown()]), Ok(()));
    }
}
