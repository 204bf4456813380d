//! Handwritten histories for the checkers' tests.

use std::ops::Range;

use mootlog_base::{MonoTime, NodeId, Offset, PartitionId, ProducerId, TopicId, Uuid};

use crate::checkers::{CheckResult, Checker};
use crate::ledger::{Exchange, Fact, GroupFact, Intent, Ledger, Tag, TransactionFact};

pub(super) type Entry = (&'static str, Fact);

pub(super) fn partition(index: i32) -> PartitionId {
    PartitionId::new(TopicId(Uuid::from_u128(7)), index)
}

pub(super) fn member(client: &'static str, fact: GroupFact) -> Entry {
    (client, Fact::Group("group".into(), fact))
}

pub(super) fn copier(fact: TransactionFact) -> Entry {
    ("copier", Fact::Transaction(fact))
}

pub(super) fn exchange(broker: i32, micros: Range<u64>) -> Exchange {
    let (sent, answered) = (MonoTime::from_micros(micros.start), MonoTime::from_micros(micros.end));
    Exchange { broker: NodeId(broker), sent, answered }
}

pub(super) fn began(tag: u64, input: Range<i64>) -> Entry {
    let inputs = vec![(partition(0), Offset(input.start)..Offset(input.end))];
    let intent = Intent { id: "copier".into(), producer: ProducerId(1), group: "group".into(), inputs };
    copier(TransactionFact::Began(Tag(tag), intent))
}

/// The checker's result for a whole history, as a sentence. What it still awaits at the end counts against it.
pub(super) fn judge(
    mut checker: impl Checker,
    history: impl IntoIterator<Item = Entry>,
) -> Result<(), String> {
    let mut ledger = Ledger::default();
    let verdict: CheckResult = history.into_iter().try_for_each(|(client, fact)| {
        ledger.history.take(&fact);
        checker.fact(&ledger, client, &fact)
    });
    verdict.and_then(|()| checker.end(&ledger)).map_err(|violation| violation.evidence)?;
    checker.awaited(&ledger).map_or(Ok(()), Err)
}
