//! A recovered log knows every producer that a rebuild from its batches would.

use std::collections::BTreeMap;

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct ProducerStates;

impl Checker for ProducerStates {
    fn name(&self) -> &'static str {
        "producer-state"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker) = (change.after.partition, change.after.broker);
        let Some(partition) = ledger.partition(id).filter(|_| change.before.is_none()) else { return Ok(()) };
        let whole = change.added.iter().filter(|batch| batch.base_offset() >= partition.deleted_by(broker));
        let last_batches: BTreeMap<_, _> =
            whole.filter_map(|it| Some((it.producer_id().known()?, it))).collect();
        for (producer, batch) in last_batches {
            require!(
                change.producers.contains(&producer) || partition.may_have_forgotten(batch.max_timestamp()),
                id,
                "broker {broker} recovered without producer {producer}, whose batch is at offset {}",
                batch.base_offset()
            );
        }
        Ok(())
    }
}
