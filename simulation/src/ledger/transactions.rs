//! What transactional clients did, and what readers saw of it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use mootlog_base::{Offset, PartitionId, ProducerId};

use super::{Fact, GroupFact, Tag};

/// What a copier means to do in one transaction.
#[derive(Clone, Debug)]
pub struct Intent {
    /// Its transactional id.
    pub(crate) id: Arc<str>,
    pub(crate) producer: ProducerId,
    pub(crate) group: Arc<str>,
    /// The input that it copies, and whose end it commits for the group.
    pub(crate) inputs: Vec<(PartitionId, Range<Offset>)>,
}

/// Something that a copier or a `read_committed` reader did or saw.
#[derive(Clone, Debug)]
pub enum TransactionFact {
    /// It began a transaction.
    Began(Tag, Intent),
    /// It asked to commit.
    Committing(Tag),
    /// It was told that the transaction has committed.
    Committed(Tag),
    /// Every request to commit was refused.
    Refused(Tag),
    /// It knows that this group has copied the partition up to this offset.
    Reached(Arc<str>, PartitionId, Offset),
    /// It was to copy these offsets for this group, and was told that the log starts after them.
    FoundDeleted(Arc<str>, PartitionId, Range<Offset>),
    /// It read a batch of this transaction.
    Shown(Tag, PartitionId, Offset),
    /// It passed a batch of this transaction over, as aborted.
    Skipped(Tag, PartitionId, Offset),
    /// A fetch gave this last stable offset and this high watermark.
    Stable(PartitionId, Offset, Offset),
}

/// All that the clients know of one transaction.
#[derive(Debug)]
pub(crate) struct Transaction {
    pub(crate) intent: Intent,
    /// Whether a request to commit has been sent that was not refused.
    pub(crate) may_commit: bool,
    pub(crate) acknowledged: bool,
    /// Where a reader was first shown its records or its offsets.
    pub(crate) seen: Option<FirstRead>,
    /// Where a reader first passed its records over.
    pub(crate) skipped: Option<(PartitionId, Offset)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum FirstRead {
    Records(PartitionId, Offset),
    Offsets(PartitionId),
}

impl Transaction {
    pub(crate) fn took_effect(&self) -> bool {
        self.acknowledged || self.seen.is_some()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    tags: u64,
    all: BTreeMap<Tag, Transaction>,
}

impl Transactions {
    pub(crate) fn next_tag(&mut self) -> Tag {
        self.tags += 1;
        Tag(self.tags)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Transaction> {
        self.all.values()
    }

    /// The transactions of which `fact` says something new.
    pub(crate) fn told_of(&self, fact: &Fact) -> impl Iterator<Item = (Tag, &Transaction)> {
        use TransactionFact::{Committed, Refused, Shown, Skipped};
        let (one, offsets) = match fact {
            Fact::Transaction(Committed(tag) | Refused(tag) | Shown(tag, ..) | Skipped(tag, ..)) => {
                (Some(*tag), &[][..])
            }
            Fact::Group(_, GroupFact::Fetched(offsets)) => (None, &offsets[..]),
            _ => (None, &[][..]),
        };
        let tags = one.into_iter().chain(offsets.iter().filter_map(|(_, tag)| *tag));
        tags.filter_map(|tag| Some((tag, self.all.get(&tag)?)))
    }

    pub(super) fn take(&mut self, fact: &Fact) {
        match fact {
            Fact::Transaction(fact) => self.take_own(fact),
            Fact::Group(_, GroupFact::Fetched(offsets)) => {
                for (partition, tag) in offsets.iter().filter_map(|(id, tag)| Some((*id, (*tag)?))) {
                    self.change(tag, |it| _ = it.seen.get_or_insert(FirstRead::Offsets(partition)));
                }
            }
            _ => {}
        }
    }

    fn take_own(&mut self, fact: &TransactionFact) {
        match *fact {
            TransactionFact::Began(tag, ref intent) => {
                let (intent, seen, skipped) = (intent.clone(), None, None);
                self.all.insert(
                    tag,
                    Transaction { intent, may_commit: false, acknowledged: false, seen, skipped },
                );
            }
            TransactionFact::Committing(tag) => self.change(tag, |it| it.may_commit = true),
            TransactionFact::Committed(tag) => self.change(tag, |it| it.acknowledged = true),
            TransactionFact::Refused(tag) => self.change(tag, |it| it.may_commit = false),
            TransactionFact::Shown(tag, id, offset) => {
                self.change(tag, |it| _ = it.seen.get_or_insert(FirstRead::Records(id, offset)))
            }
            TransactionFact::Skipped(tag, id, offset) => {
                self.change(tag, |it| _ = it.skipped.get_or_insert((id, offset)))
            }
            TransactionFact::Reached(..)
            | TransactionFact::FoundDeleted(..)
            | TransactionFact::Stable(..) => {}
        }
    }

    fn change(&mut self, tag: Tag, change: impl FnOnce(&mut Transaction)) {
        if let Some(transaction) = self.all.get_mut(&tag) {
            change(transaction);
        }
    }
}

impl fmt::Display for TransactionFact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Began(tag, intent) => {
                write!(f, "begins {tag} as producer {}, for input", intent.producer)?;
                intent
                    .inputs
                    .iter()
                    .try_for_each(|(id, it)| write!(f, " {}={}..{}", id.index, it.start, it.end))
            }
            Self::Committing(tag) => write!(f, "asks to commit {tag}"),
            Self::Committed(tag) => write!(f, "is told that {tag} has committed"),
            Self::Refused(tag) => write!(f, "may not commit {tag}"),
            Self::Reached(_, id, offset) => write!(f, "has copied partition {} up to {offset}", id.index),
            Self::FoundDeleted(_, id, it) => {
                write!(f, "finds {}..{} of partition {} deleted", it.start, it.end, id.index)
            }
            Self::Shown(tag, id, offset) => write!(f, "reads {tag} at {offset} of partition {}", id.index),
            Self::Skipped(tag, id, offset) => write!(f, "skips {tag} at {offset} of partition {}", id.index),
            Self::Stable(id, stable, end) => {
                write!(f, "finds partition {} stable up to {stable} of {end}", id.index)
            }
        }
    }
}
