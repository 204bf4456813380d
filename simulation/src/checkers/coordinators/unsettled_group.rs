//! Once the faults have ended, every member gets into its group, and each partition has exactly one of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::PartitionId;

use super::losses;
use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Fact, GroupFact, Ledger};

#[derive(Debug, Default)]
pub(super) struct UnsettledGroup {
    groups: BTreeMap<Arc<str>, Group>,
}

#[derive(Debug, Default)]
struct Group {
    partitions: Vec<PartitionId>,
    /// What each member holds, unless it is joining.
    members: BTreeMap<String, Option<Vec<PartitionId>>>,
}

impl Checker for UnsettledGroup {
    fn name(&self) -> &'static str {
        "unsettled-group"
    }

    fn fact(&mut self, _: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Group(group, fact) = fact else { return Ok(()) };
        let group = self.groups.entry(group.clone()).or_default();
        match fact {
            GroupFact::Joining(partitions) => {
                group.partitions.clone_from(partitions);
                group.members.insert(client.into(), None);
            }
            GroupFact::Holds(held) => _ = group.members.insert(client.into(), Some(held.clone())),
            GroupFact::Left => _ = group.members.remove(client),
            _ => {}
        }
        Ok(())
    }

    fn awaited(&self, ledger: &Ledger) -> Option<String> {
        self.groups.iter().filter(|(_, group)| !group.members.is_empty()).find_map(|(name, group)| {
            if let Some((client, _)) = group.members.iter().find(|(_, held)| held.is_none()) {
                return Some(format!("{client} cannot join {name}"));
            }
            group.partitions.iter().filter(|id| !losses::is_deleted(ledger, **id)).find_map(|id| {
                let holders = group.members.values().flatten().filter(|held| held.contains(id)).count();
                (holders != 1).then(|| format!("{holders} members of {name} hold {}", ledger.name_of(*id)))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::fixture::{judge, member, partition};
    use super::*;

    /// `a` and `b` join a group of two partitions, `a` gets these, and `b` does this.
    fn verdict(last: Option<GroupFact>, held_by_a: &[i32]) -> Result<(), String> {
        let joining = |client| member(client, GroupFact::Joining(vec![partition(0), partition(1)]));
        let held = member("a", GroupFact::Holds(held_by_a.iter().copied().map(partition).collect()));
        let history =
            [joining("a"), joining("b"), held].into_iter().chain(last.map(|fact| member("b", fact)));
        judge(UnsettledGroup::default(), history)
    }

    #[test]
    fn rejects_a_member_left_out_and_a_partition_with_no_holder_or_two() {
        assert_eq!(verdict(None, &[0, 1]), Err("b cannot join group".into()));
        assert!(verdict(Some(GroupFact::Left), &[0]).unwrap_err().starts_with("0 members of group hold"));
        let shared = verdict(Some(GroupFact::Holds(vec![partition(1)])), &[0, 1]);
        assert!(shared.unwrap_err().starts_with("2 members of group hold"));
    }

    #[test]
    fn accepts_an_idle_member_and_one_that_has_left() {
        assert_eq!(verdict(Some(GroupFact::Holds(Vec::new())), &[0, 1]), Ok(()));
        assert_eq!(verdict(Some(GroupFact::Left), &[0, 1]), Ok(()));
    }
}
