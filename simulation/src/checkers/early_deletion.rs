//! A log's start passes only records that retention or a client gave up.

use super::poll_skip::may_be_left_out;
use super::{CheckResult, Checker, require};
use crate::ledger::{Ledger, ReplicaChange};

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
        // After an unclean election, the offsets may once have held other records.
        if partition.unclean_epoch().is_some() {
            return Ok(());
        }
        let end = partition.committed_end();
        require!(start <= end, id, "broker {broker}'s log starts at {start}, past the committed end {end}");
        // A segment is as old as what compaction has left of it.
        let last_gone = partition.committed_at(start - 1);
        let last_gone =
            last_gone.filter(|it| !it.records.iter().all(|record| may_be_left_out(partition, record)));
        let allowed = last_gone.is_none_or(|it| partition.may_have_expired(it.batch.max_timestamp()))
            || ledger.history().was_trimmed(partition.name());
        require!(
            allowed,
            id,
            "broker {broker}'s log starts at {start}, though retention keeps the record before"
        );
        Ok(())
    }
}
