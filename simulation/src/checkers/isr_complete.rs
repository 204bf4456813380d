//! Every replica that could be elected cleanly holds every committed record.

use mootlog_base::PartitionId;

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, MetadataChange, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct IsrComplete;

impl Checker for IsrComplete {
    fn name(&self) -> &'static str {
        "isr-incomplete"
    }

    fn metadata(&mut self, ledger: &Ledger, change: &MetadataChange<'_>) -> CheckResult {
        change.delta.partitions().iter().try_for_each(|partition| check(ledger, partition.id))
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let matters = !change.committed.is_empty() || change.truncated.is_some() || change.before.is_none();
        if matters { check(ledger, change.after.partition) } else { Ok(()) }
    }
}

fn check(ledger: &Ledger, id: PartitionId) -> CheckResult {
    let Some(partition) = ledger.partition(id).filter(|it| !it.is_deleted() && !it.awaits_unclean_leader())
    else {
        return Ok(());
    };
    let (state, end) = (partition.state(), partition.committed_end());
    for (list, &broker) in
        state.isr.iter().map(|id| ("ISR", id)).chain(state.elr.iter().map(|id| ("ELR", id)))
    {
        // Without ELR, the last replica in sync stays listed whatever it has lost.
        let stays_listed = list == "ISR" && state.leader.is_none() && ledger.hurt.contains(&broker);
        let held = partition.held_by(broker).filter(|_| !stays_listed).unwrap_or(end);
        require!(
            held >= end,
            id,
            "broker {broker} is in the {list}, but holds the committed log only up to {held} of {end}"
        );
    }
    Ok(())
}
