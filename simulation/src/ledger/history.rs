//! What the clients did, and what they were told.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{ErrorCode, LeaderEpoch, Offset, PartitionId, ProducerId, TopicPartition};
use mootlog_storage::Record;

use super::transactions::Transactions;
use super::{GroupFact, Ledger, TransactionFact};
use crate::Map;
use crate::plan::Acks;

/// Names a [`Write`]. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteId(usize);

/// One batch that a client means to write, however often it is sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// Its records' values. Checkers follow a value only if no other record has it.
    pub values: Vec<Bytes>,
    /// What the client waits for.
    pub acks: Acks,
    /// The client's producer id, if it is idempotent.
    pub producer: Option<ProducerId>,
    /// How often it has been sent.
    pub attempts: u32,
    /// What the client believes became of it.
    pub fate: Fate,
}

impl Write {
    /// A write that has not been sent yet.
    pub fn new(values: Vec<Bytes>, acks: Acks, producer: Option<ProducerId>) -> Self {
        Self { values, acks, producer, attempts: 0, fate: Fate::Unknown }
    }
}

/// How a write ended, as far as its client can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It may have been written, and may yet be.
    Unknown,
    /// It was acknowledged at this offset.
    Acked(PartitionId, Offset),
    /// Every attempt was refused before the append.
    Failed,
}

/// What one fetch showed a consumer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Poll {
    /// The partition.
    pub partition: PartitionId,
    /// The offset asked for.
    pub from: Offset,
    /// The consumer's position afterwards.
    pub next: Offset,
    /// Every record from `from` on but the control records, whether or not its transaction aborted.
    pub records: Vec<Record>,
    /// The leader epoch that the fetch named. Without one, an unclean election excuses a gap.
    pub leader_epoch: LeaderEpoch,
}

impl Poll {
    /// A fetch at `from` that moved the consumer to `next`.
    pub fn new(partition: PartitionId, from: Offset, next: Offset, records: Vec<Record>) -> Self {
        Self { partition, from, next, records, leader_epoch: LeaderEpoch::NONE }
    }

    /// Says which leader epoch the fetch named.
    #[must_use]
    pub fn in_epoch(self, leader_epoch: LeaderEpoch) -> Self {
        Self { leader_epoch, ..self }
    }
}

/// Something that a client did or saw.
#[derive(Clone, Debug)]
pub enum Fact {
    /// It sent a write, for the first time or again.
    Sent(WriteId),
    /// One attempt at a write to this partition got this error.
    Refused(WriteId, PartitionId, ErrorCode),
    /// It is done with a write.
    Ended(WriteId, Fate),
    /// It read records.
    Polled(Poll),
    /// It was told the latest offset by the leader in this epoch.
    Latest(PartitionId, LeaderEpoch, Offset),
    /// It asked for the records below the high watermark to be deleted.
    Trimming(TopicPartition),
    /// After the faults ended, it began to read all of a partition.
    Auditing(TopicPartition),
    /// After the faults ended, it read all of a partition between these offsets.
    Audited(PartitionId, Offset, Offset),
    /// It did or saw something as a member of this group.
    Group(Arc<str>, GroupFact),
    /// It did or saw something of a transaction.
    Transaction(TransactionFact),
}

impl Fact {
    pub(crate) fn describe(&self, ledger: &Ledger) -> String {
        let name = |id: &PartitionId| ledger.name_of(*id);
        match self {
            Self::Sent(write) => format!("sent write {}", write.0),
            Self::Refused(write, id, code) => format!("{} write {}: {code}", name(id), write.0),
            Self::Ended(write, Fate::Acked(id, at)) => {
                format!("{} write {} acknowledged at {at}", name(id), write.0)
            }
            Self::Ended(write, fate) => format!("write {} ended: {fate:?}", write.0),
            Self::Polled(poll) => format!("{} read {}..{}", name(&poll.partition), poll.from, poll.next),
            Self::Latest(id, epoch, offset) => format!("{} latest is {offset} in epoch {epoch}", name(id)),
            Self::Trimming(partition) => format!("{partition} deleting records"),
            Self::Group(_, fact) => fact.to_string(),
            Self::Transaction(fact) => fact.to_string(),
            Self::Auditing(partition) => format!("{partition} final read begins"),
            Self::Audited(id, from, to) => format!("{} final read of {from}..{to}", name(id)),
        }
    }
}

/// Every write of every client.
#[derive(Debug, Default)]
pub struct History {
    writes: Vec<Write>,
    /// By its first value, the write that has it, unless several do.
    by_value: Map<Bytes, Option<WriteId>>,
    acked_records: u64,
    pub(crate) transactions: Transactions,
    /// DeleteRecords names its topic, so a late one may reach a later topic of that name.
    trimmed: BTreeSet<TopicPartition>,
}

impl History {
    /// One write.
    pub fn write(&self, id: WriteId) -> &Write {
        &self.writes[id.0]
    }

    /// Every write, oldest first.
    pub fn writes(&self) -> impl ExactSizeIterator<Item = &Write> {
        self.writes.iter()
    }

    /// The one write that begins with `record`'s value.
    pub fn write_of(&self, record: &Record) -> Option<WriteId> {
        *self.by_value.get(record.value.as_ref()?)?
    }

    /// Whether a client has asked for records of this partition to be deleted.
    pub fn was_trimmed(&self, partition: &TopicPartition) -> bool {
        self.trimmed.contains(partition)
    }

    /// How many records have been acknowledged.
    pub fn acked_records(&self) -> u64 {
        self.acked_records
    }

    pub(crate) fn begin(&mut self, write: Write) -> WriteId {
        let id = WriteId(self.writes.len());
        if let Some(first) = write.values.first() {
            self.by_value.entry(first.clone()).and_modify(|owner| *owner = None).or_insert(Some(id));
        }
        self.writes.push(write);
        id
    }

    pub(crate) fn take(&mut self, fact: &Fact) {
        self.transactions.take(fact);
        match *fact {
            Fact::Trimming(ref partition) => _ = self.trimmed.insert(partition.clone()),
            Fact::Sent(id) => self.writes[id.0].attempts += 1,
            Fact::Ended(id, fate) => {
                let write = &mut self.writes[id.0];
                write.fate = fate;
                self.acked_records +=
                    if matches!(fate, Fate::Acked(..)) { write.values.len() as u64 } else { 0 };
            }
            _ => {}
        }
    }
}
