//! One generation of a classic group gives a partition to one member.

use std::collections::BTreeMap;

use mootlog_base::PartitionId;

use super::losses;
use crate::checkers::require;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, GroupFact, Ledger};

#[derive(Debug, Default)]
pub(super) struct DoubleAssignment {
    /// A group that has been empty may count from 1 again, so a generation is known by its leader too.
    holders: BTreeMap<(String, i32, PartitionId), String>,
}

impl Checker for DoubleAssignment {
    fn name(&self) -> &'static str {
        "double-assignment"
    }

    fn fact(&mut self, ledger: &Ledger, _: &str, fact: &Fact) -> CheckResult {
        let Fact::Group(group, GroupFact::Synced { generation, leader, holder, partitions }) = fact else {
            return Ok(());
        };
        for &id in partitions {
            let first =
                self.holders.entry((leader.clone(), *generation, id)).or_insert_with(|| holder.clone());
            require!(
                first == holder || losses::of_group(ledger, group),
                id,
                "generation {generation} of {group} gave it to both {first} and {holder}"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{Entry, judge, member, partition};
    use super::*;

    fn synced(holder: &'static str, generation: i32) -> Entry {
        let (leader, partitions) = ("a".into(), vec![partition(0)]);
        member(holder, GroupFact::Synced { generation, leader, holder: holder.into(), partitions })
    }

    #[test]
    fn rejects_two_holders_in_one_generation() {
        let verdict = judge(DoubleAssignment::default(), [synced("a", 1), synced("b", 1)]);
        assert_eq!(verdict, Err("generation 1 of group gave it to both a and b".into()));
    }

    #[test]
    fn accepts_a_repeated_sync_and_a_new_generation() {
        assert_eq!(
            judge(DoubleAssignment::default(), [synced("a", 1), synced("a", 1), synced("b", 2)]),
            Ok(())
        );
    }
}
