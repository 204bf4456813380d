//! What the controller writes about a partition is consistent, and admits only active brokers (KAFKA-13916).

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, MetadataChange};

#[derive(Debug, Default)]
pub(super) struct PartitionStates;

impl Checker for PartitionStates {
    fn name(&self) -> &'static str {
        "partition-state"
    }

    fn metadata(&mut self, ledger: &Ledger, change: &MetadataChange<'_>) -> CheckResult {
        for partition in change.delta.partitions() {
            let (id, Some(state)) = (partition.id, &partition.after) else { continue };
            let (isr, elr, replicas) = (&state.isr, &state.elr, &state.replicas);
            let assigned = isr.iter().chain(elr).all(|broker| replicas.contains(broker));
            require!(assigned, id, "ISR {isr:?} or ELR {elr:?} goes beyond the replicas {replicas:?}");
            require!(
                elr.iter().all(|broker| !isr.contains(broker)),
                id,
                "ISR {isr:?} and ELR {elr:?} overlap"
            );
            if let Some(leader) = state.leader {
                require!(isr.contains(&leader), id, "leader {leader} is not in the ISR {isr:?}");
            }
            let was_in_isr =
                |broker| partition.before.as_ref().is_some_and(|before| before.isr.contains(broker));
            for &added in isr.iter().filter(|broker| !was_in_isr(*broker)) {
                let active = change.before.is_active(added) || ledger.image().is_active(added);
                require!(active, id, "broker {added} joined the ISR while it was fenced or shutting down");
            }
        }
        Ok(())
    }
}
