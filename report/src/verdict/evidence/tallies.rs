//! The records that each client did one thing with, which is the evidence of most findings.

use std::collections::BTreeMap;

use mootlog_base::{LeaderEpoch, MonoTime, PartitionId};
use mootlog_broker::Span;

use super::exchange::{Client, ClientKey};
use super::offsets::{ENTRY_BYTES, Offsets};

/// Each client's records by partition and leader epoch, and further by a `Case` of the finding's choosing.
#[derive(Debug)]
pub(crate) struct Tallies<Case>(BTreeMap<(PartitionId, LeaderEpoch, Case, ClientKey), Tally>);

#[derive(Debug)]
pub(crate) struct Tally {
    pub(crate) client: Client,
    pub(crate) partition: PartitionId,
    pub(crate) epoch: LeaderEpoch,
    pub(crate) records: Offsets,
    /// When the first of them was added.
    pub(crate) began: MonoTime,
}

impl<Case> Default for Tallies<Case> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Case: Ord> Tallies<Case> {
    pub(crate) fn add(
        &mut self,
        client: &Client,
        case: Case,
        partition: PartitionId,
        span: &Span,
        now: MonoTime,
    ) {
        let epoch = span.epoch;
        let new =
            || Tally { client: client.clone(), partition, epoch, records: Offsets::default(), began: now };
        let tally = self.0.entry((partition, epoch, case, client.key())).or_insert_with(new);
        tally.records.insert(span.offsets.clone());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Case, &Tally)> {
        self.0.iter().map(|((_, _, case, _), tally)| (case, tally))
    }

    /// Lets `trim` take records out of each tally, and drops those that it empties.
    pub(crate) fn trim(&mut self, trim: impl Fn(&mut Tally)) {
        self.0.retain(|_, tally| {
            trim(tally);
            !tally.records.is_empty()
        });
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.values().map(|it| ENTRY_BYTES + it.client.name.len() + it.records.bytes()).sum()
    }
}
