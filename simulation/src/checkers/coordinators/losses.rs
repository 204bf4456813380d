//! What unclean elections have taken from a group or a transaction, which no coordinator can make up for.

use mootlog_base::{Offset, PartitionId};

use crate::ledger::{Intent, Ledger, Tag, WriteId, Written};

pub(super) const OFFSETS_TOPIC: &str = "__consumer_offsets";
const TRANSACTIONS_TOPIC: &str = "__transaction_state";

fn lost_from<'a>(ledger: &'a Ledger, topic: &'a str) -> impl Iterator<Item = &'a Written> {
    ledger.partitions().filter(move |it| &*it.name().topic == topic).flat_map(|it| it.forfeited())
}

/// Whether a record was lost whose key, after its kind, begins with this group or transactional id.
pub(super) fn lost_state_of(ledger: &Ledger, topic: &str, id: &str) -> bool {
    let mut keys = lost_from(ledger, topic).flat_map(|it| &it.records).filter_map(|it| it.key.as_ref());
    let name = [&(id.len() as u16).to_be_bytes(), id.as_bytes()].concat();
    keys.any(|key| key.get(2..).is_some_and(|rest| rest.starts_with(&name)))
}

pub(in crate::checkers) fn of_group(ledger: &Ledger, group: &str) -> bool {
    lost_state_of(ledger, OFFSETS_TOPIC, group)
}

/// Whether the offsets of this one commit were lost.
pub(in crate::checkers) fn of_commit(ledger: &Ledger, tag: Tag) -> bool {
    let tag = tag.to_string();
    let mut values =
        lost_from(ledger, OFFSETS_TOPIC).flat_map(|it| &it.records).filter_map(|it| it.value.as_ref());
    values.any(|value| value.windows(tag.len()).any(|part| part == tag.as_bytes()))
}

/// Like [`of_commit`], where the cleaner had run before, and may have kept this commit in place of older ones.
pub(in crate::checkers) fn of_commit_after_compaction(ledger: &Ledger, tag: Tag) -> bool {
    ledger.partitions().any(|it| &*it.name().topic == OFFSETS_TOPIC && it.is_compacted())
        && of_commit(ledger, tag)
}

/// Whether the producer has lost its state, records or markers. A lost marker joins two transactions into one, so
/// all of that producer's are in doubt.
pub(in crate::checkers) fn of_transaction(ledger: &Ledger, intent: &Intent) -> bool {
    ledger.partitions().flat_map(|it| it.forfeited()).any(|it| it.batch.producer_id() == intent.producer)
        || lost_state_of(ledger, TRANSACTIONS_TOPIC, &intent.id)
}

/// Whether a write was acknowledged as the retry of another client's batch, because the coordinator had lost the
/// epoch that it gave one of them and gave it to the other as well.
pub(in crate::checkers) fn of_epoch(
    ledger: &Ledger,
    write: WriteId,
    id: PartitionId,
    offset: Offset,
) -> bool {
    let Some(producer) = ledger.history().write(write).producer else { return false };
    let mut intents = ledger.history().transactions.iter().map(|it| &it.intent);
    let is_twin = |it: &Written| {
        (it.batch.base_offset(), it.batch.producer_id()) == (offset, producer) && it.write != Some(write)
    };
    intents.any(|intent| intent.producer == producer && lost_state_of(ledger, TRANSACTIONS_TOPIC, &intent.id))
        && ledger.partition(id).is_some_and(|partition| partition.written_from(offset).any(is_twin))
}

/// Whether any transaction that copied for this group has lost something.
pub(in crate::checkers) fn of_copiers(ledger: &Ledger, group: &str) -> bool {
    let mut intents = ledger.history().transactions.iter().map(|it| &it.intent);
    intents.any(|intent| &*intent.group == group && of_transaction(ledger, intent))
}

pub(in crate::checkers) fn of_partition(ledger: &Ledger, id: PartitionId) -> bool {
    is_deleted(ledger, id) || ledger.partition(id).is_some_and(|it| it.forfeited().next().is_some())
}

/// Deleting a topic also deletes its committed offsets and its assignments.
pub(in crate::checkers) fn is_deleted(ledger: &Ledger, id: PartitionId) -> bool {
    ledger.partition(id).is_some_and(|it| it.is_deleted())
}
