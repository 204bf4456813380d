//! A poll leaves out no committed record, unless compaction could have removed it.

use std::rc::Rc;

use mootlog_storage::{Marker, Record};

use super::{CheckResult, Checker, quoted, require};
use crate::ledger::{Fact, Ledger, PartitionLedger, Written};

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
                    || partition
                        .committed_at(record.offset)
                        .is_some_and(|it| may_be_left_out(partition, it, record)),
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

/// Whether a reader may miss `record` of the batch `written`: it is a marker, or compaction may have removed it.
pub(super) fn may_be_left_out(partition: &PartitionLedger, written: &Written, record: &Record) -> bool {
    let batch = &written.batch;
    let first = partition.committed().partition_point(|it| it.batch.last_offset() <= record.offset);
    let committed = || partition.committed()[first..].iter().map(Rc::as_ref);
    // An unclean election can take away what the cleaner went by.
    let forfeited = || partition.forfeited().filter(|it| it.batch.last_offset() > record.offset);
    let replaces =
        |it: &Written| it.records.iter().any(|later| later.offset > record.offset && later.key == record.key);
    let marker =
        |it: &Written| Some(it.batch.marker().filter(|_| it.batch.producer_id() == batch.producer_id())?.0);
    let is_aborted = || {
        committed()
            .find_map(marker)
            .into_iter()
            .chain(forfeited().filter_map(marker))
            .any(|it| it == Marker::Abort)
    };
    batch.is_control()
        || partition.is_compacted()
            && (record.value.is_none()
                || committed().chain(forfeited()).any(replaces)
                || batch.is_transactional() && is_aborted())
}
