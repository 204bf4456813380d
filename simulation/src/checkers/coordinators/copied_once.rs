//! Each record of a copier's input is in exactly one transaction that commits, unless it was deleted before its turn.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use mootlog_base::{Offset, PartitionId};

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, Ledger, Tag, TransactionFact};

#[derive(Debug, Default)]
pub(in crate::checkers) struct CopiedOnce {
    inputs: BTreeMap<(Arc<str>, PartitionId), Input>,
}

#[derive(Debug, Default)]
struct Input {
    /// What the transactions that took effect have copied: by its start, its end and the transaction.
    copied: BTreeMap<Offset, (Offset, Tag)>,
    /// How far the copiers believe that they have come.
    reached: Offset,
    /// What had been deleted when a copier came to it. `early-deletion` judges whether it might be.
    deleted: Vec<Range<Offset>>,
}

fn is_excused(ledger: &Ledger, group: &str, id: PartitionId) -> bool {
    losses::of_partition(ledger, id) || losses::of_group(ledger, group) || losses::of_copiers(ledger, group)
}

impl Checker for CopiedOnce {
    fn name(&self) -> &'static str {
        "copied-once"
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        if let Fact::Transaction(TransactionFact::Reached(group, id, offset)) = fact {
            let input = self.inputs.entry((group.clone(), *id)).or_default();
            input.reached = input.reached.max(*offset);
        }
        if let Fact::Transaction(TransactionFact::FoundDeleted(group, id, range)) = fact {
            let really_deleted = ledger.partition(*id).map_or(Offset::ZERO, |it| it.deleted_end());
            let input = self.inputs.entry((group.clone(), *id)).or_default();
            input.deleted.push(range.start..range.end.min(really_deleted));
        }
        for (tag, transaction) in
            ledger.history().transactions.told_of(fact).filter(|(_, it)| it.took_effect())
        {
            let group = &transaction.intent.group;
            for (id, range) in &transaction.intent.inputs {
                let copied = &mut self.inputs.entry((group.clone(), *id)).or_default().copied;
                match copied.range(..range.end).next_back().filter(|(_, (end, _))| *end > range.start) {
                    None => _ = copied.insert(range.start, (range.end, tag)),
                    Some((start, (_, other))) => {
                        require!(
                            *other == tag || is_excused(ledger, group, *id),
                            *id,
                            "offset {} was copied by both transaction {other} and transaction {tag}",
                            range.start.max(*start)
                        );
                    }
                }
            }
        }
        Ok(())
    }

    fn awaited(&self, ledger: &Ledger) -> Option<String> {
        self.inputs.iter().find_map(|((group, id), Input { reached, .. })| {
            let end = ledger.partition(*id)?.committed_end();
            (*reached < end && !is_excused(ledger, group, *id))
                .then(|| format!("{group} has copied {} only up to {reached} of {end}", ledger.name_of(*id)))
        })
    }

    fn end(&mut self, ledger: &Ledger) -> CheckResult {
        for ((group, id), input) in &self.inputs {
            let gap = first_gap(ledger, group, *id, &input.deleted);
            require!(
                gap >= input.reached || is_excused(ledger, group, *id),
                *id,
                "{group} has come to offset {}, but no transaction that committed has copied offset {gap}",
                input.reached
            );
        }
        Ok(())
    }
}

/// The first offset that is neither `deleted` nor in a transaction that may have committed.
fn first_gap(ledger: &Ledger, group: &str, id: PartitionId, deleted: &[Range<Offset>]) -> Offset {
    let all = ledger.history().transactions.iter();
    let possible = all.filter(|it| &*it.intent.group == group && it.may_commit && it.skipped.is_none());
    let inputs = possible.flat_map(|it| &it.intent.inputs).filter(|(partition, _)| *partition == id);
    let mut ranges: Vec<&Range<Offset>> = inputs.map(|(_, range)| range).chain(deleted).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.iter().fold(Offset::ZERO, |end, range| if range.start <= end { end.max(range.end) } else { end })
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Entry, began, copier, judge, partition};
    use super::*;
    use crate::TransactionFact::{Committed, Committing, Reached};

    fn unanswered(tag: u64, input: Range<i64>) -> Vec<Entry> {
        vec![began(tag, input), copier(Committing(Tag(tag)))]
    }

    fn committed(tag: u64, input: Range<i64>) -> Vec<Entry> {
        [unanswered(tag, input), vec![copier(Committed(Tag(tag)))]].concat()
    }

    fn verdict(transactions: &[Vec<Entry>]) -> Result<(), String> {
        let reached = copier(Reached("group".into(), partition(0), Offset(9)));
        judge(CopiedOnce::default(), transactions.concat().into_iter().chain([reached]))
    }

    #[test]
    fn rejects_input_that_is_copied_twice_or_never() {
        let twice = verdict(&[committed(1, 0..5), committed(2, 4..9)]);
        assert_eq!(twice, Err("offset 4 was copied by both transaction <1> and transaction <2>".into()));
        let never = verdict(&[committed(1, 0..4), vec![began(2, 4..5)], committed(3, 5..9)]);
        assert!(never.unwrap_err().ends_with("has copied offset 4"));
    }

    #[test]
    fn accepts_unanswered_commits_that_went_either_way() {
        assert_eq!(verdict(&[unanswered(1, 0..5), committed(2, 0..9)]), Ok(()));
        assert_eq!(verdict(&[unanswered(1, 0..5), committed(2, 5..9)]), Ok(()));
    }
}
