//! A poll leaves out no committed record, unless compaction could have removed it.

use mootlog_storage::Record;

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Ledger, PartitionLedger};

#[derive(Debug, Default)]
pub(super) struct PollSkip;

impl Checker for PollSkip {
    fn name(&self) -> &'static str {
        "poll-skip"
    }

    fn fact(&mut self, ledger: &Ledger, client: &str, fact: &Fact) -> CheckResult {
        let Fact::Polled(poll) = fact else { return Ok(()) };
        let Some(partition) = ledger.partition(poll.partition).filter(|it| it.is_current(poll)) else {
            return Ok(());
        };
        let mut shown = poll.records.iter().peekable();
        for record in partition.committed_from(poll.from).take_while(|record| record.offset < poll.next) {
            require!(
                shown.next_if(|shown| shown.offset == record.offset).is_some()
                    || may_be_left_out(partition, record),
                poll.partition,
                "{client} read {}..{} without {} at offset {}",
                poll.from,
                poll.next,
                quoted(record.value.as_ref()),
                record.offset
            );
        }
        Ok(())
    }
}

pub(super) fn may_be_left_out(partition: &PartitionLedger, record: &Record) -> bool {
    let batch = partition.committed_at(record.offset).map(|written| &written.batch);
    if batch.is_some_and(|batch| batch.is_control()) {
        return true;
    }
    // After an unclean election, the record that replaced it may itself be gone.
    partition.is_compacted()
        && (record.value.is_none()
            || batch.is_some_and(|batch| batch.is_transactional())
            || partition.unclean_epoch().is_some()
            || partition.committed_from(record.offset.next()).any(|later| later.key == record.key))
}
