//! What Kafka does not promise a share group, once a log has lost records.

use mootlog_base::{Offset, TopicName};

use super::losses::{lost_state_of, of_group};
use crate::checkers::poll_skip::may_be_left_out;
use crate::ledger::{Ledger, PartitionLedger};

/// Whether an unclean election has lost outcomes of the group. If it has lost the group's own records, the
/// coordinator sets all outcomes back.
pub(crate) fn has_lost_state(ledger: &Ledger, group: &str) -> bool {
    lost_state_of(ledger, TopicName::SHARE_GROUP_STATE, group) || of_group(ledger, group)
}

/// The records that a group must be given: those that neither retention nor compaction may have removed.
///
/// Outcomes are kept by offset, so a record that took the offset of a lost one may count as finished.
pub(crate) fn owed(partition: &PartitionLedger) -> impl Iterator<Item = Offset> {
    let reused_end = partition.forfeited().map(|it| it.batch.next_offset()).max().unwrap_or_default();
    let first = partition.deleted_end().max(reused_end);
    partition.committed().iter().flat_map(move |written| {
        let records = written.records.iter().filter(move |it| it.offset >= first);
        records.filter(move |it| !may_be_left_out(partition, written, it)).map(|record| record.offset)
    })
}
