//! A log's start passes only records that retention or a client gave up.

use super::poll_skip::may_be_left_out;
use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange, Written};

#[derive(Debug, Default)]
pub(super) struct EarlyDeletion;

impl Checker for EarlyDeletion {
    fn name(&self) -> &'static str {
        "early-deletion"
    }

    fn replica(&mut self, ledger: &Ledger, change: &ReplicaChange) -> CheckResult {
        let (id, broker, start) = (change.after.partition, change.after.broker, change.after.log_start);
        let old_start = change.before.as_ref().map(|before| before.log_start).unwrap_or_default();
        let Some(partition) = ledger.partition(id).filter(|_| start > old_start) else { return Ok(()) };
        // Before an unclean election, that offset may have held another record, which this replica went by.
        let is_last_gone =
            |it: &&Written| (it.batch.base_offset()..it.batch.next_offset()).contains(&(start - 1));
        let forfeited = || partition.forfeited().filter(is_last_gone);
        let end = partition.committed_end();
        require!(
            start <= end || forfeited().next().is_some(),
            id,
            "broker {broker}'s log starts at {start}, past the committed end {end}"
        );
        // A segment, and a batch too, is as old as what compaction has left of it.
        let may_go = |it: &Written| {
            partition.may_have_expired(it.batch.max_timestamp())
                || it.records.iter().all(|record| {
                    partition.may_have_expired(record.timestamp) || may_be_left_out(partition, it, record)
                })
        };
        let allowed = (start <= end && partition.committed_at(start - 1).is_none_or(may_go))
            || forfeited().any(may_go)
            || ledger.history().was_trimmed(partition.name());
        require!(
            allowed,
            id,
            "broker {broker}'s log starts at {start}, though retention keeps the record before"
        );
        Ok(())
    }
}
