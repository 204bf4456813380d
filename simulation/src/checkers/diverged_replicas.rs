//! Below its high watermark, every replica is the committed log.

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct DivergedReplicas;

impl Checker for DivergedReplicas {
    fn name(&self) -> &'static str {
        "diverged-replicas"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker, high_watermark) =
            (change.after.partition, change.after.broker, change.after.high_watermark);
        let Some(partition) = ledger.partition(id) else { return Ok(()) };
        // After an unclean election, a replica keeps the old history until it has compared logs with a new leader.
        if partition.unclean_epoch() > partition.last_epoch_of(broker) {
            return Ok(());
        }
        let held = partition.held_by(broker).unwrap_or_default();
        require!(
            high_watermark <= held,
            id,
            "broker {broker} has high watermark {high_watermark}, but holds the committed log only up to {held}"
        );
        Ok(())
    }

    fn end(&mut self, ledger: &Ledger) -> CheckResult {
        for partition in ledger.partitions() {
            let end = partition.committed_end();
            for &broker in &partition.state().replicas {
                let held = partition.held_by(broker).unwrap_or_default();
                require!(
                    held == end,
                    partition.id(),
                    "at rest, broker {broker} holds the committed log up to {held} of {end}"
                );
            }
        }
        Ok(())
    }
}
