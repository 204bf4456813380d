//! No follower cuts off a committed record, or one that it took for committed, without an unclean election.

use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

#[derive(Debug, Default)]
pub(super) struct CommittedTruncated;

impl Checker for CommittedTruncated {
    fn name(&self) -> &'static str {
        "committed-truncated"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker) = (change.after.partition, change.after.broker);
        let Some((cut, partition)) = change.truncated.zip(ledger.partition(id)) else { return Ok(()) };
        if partition.unclean_epoch() > cut.last_epoch {
            return Ok(());
        }
        let (to, held, high_watermark) = (cut.to, cut.held, cut.high_watermark);
        // Retention can empty a log that an unclean election then leaves behind. With no epoch to compare, it
        // follows on from its old end, as in Kafka, and its high watermark stands over records that it does not hold.
        let start = change.before.as_ref().map(|before| before.log_start);
        if partition.unclean_epoch().is_some() && start >= Some(held.max(high_watermark)) {
            return Ok(());
        }
        // A follower that is behind with its metadata obeys a deposed leader, while a later one may commit the same
        // records without it. `isr-incomplete` sees to it that such a follower cannot be elected.
        let epoch = change.after.leader_epoch;
        let is_behind = epoch < partition.state().leader_epoch;
        let held = if is_behind { held.min(partition.committed_before(epoch.next())) } else { held };
        require!(
            to >= held,
            id,
            "broker {broker} truncated to {to}, though it held the committed log up to {held}"
        );
        require!(
            to >= high_watermark,
            id,
            "broker {broker} truncated to {to}, below its high watermark {high_watermark}"
        );
        Ok(())
    }
}
