//! Idempotent producers' sequence numbers, and which records belong to a transaction that is open or was aborted.

use std::collections::BTreeMap;
use std::ops::Range;

use mootlog_base::{LeaderEpoch, Offset, PartitionId, ProducerEpoch, ProducerId};
use mootlog_broker::{Spans, Write};
use mootlog_storage::BatchHeader;

use super::offsets::{ENTRY_BYTES, Offsets, RANGE_BYTES};
use super::partitions::Partitions;
use super::records::Position;

#[derive(Debug, Default)]
pub(crate) struct Producers {
    producers: BTreeMap<(PartitionId, ProducerId), Producer>,
    /// The records of each transaction, until its marker.
    open: BTreeMap<(PartitionId, ProducerId), Spans>,
    aborted: BTreeMap<(PartitionId, LeaderEpoch), Offsets>,
}

/// One producer on one partition.
#[derive(Debug)]
struct Producer {
    /// How many requests the cluster had taken at its first write.
    first_write: u64,
    epoch: ProducerEpoch,
    last_sequence: i32,
}

impl Producers {
    /// The records of a producer's transaction whose marker has not been written.
    pub(crate) fn open(&self, id: PartitionId, producer: ProducerId) -> Option<&Spans> {
        self.open.get(&(id, producer))
    }

    pub(crate) fn aborted(&self, id: PartitionId, epoch: LeaderEpoch) -> Option<&Offsets> {
        self.aborted.get(&(id, epoch))
    }

    /// An epoch's records whose transaction was aborted or has not ended.
    pub(crate) fn uncommitted(
        &self,
        id: PartitionId,
        epoch: LeaderEpoch,
    ) -> impl Iterator<Item = Range<Offset>> {
        self.aborted(id, epoch).into_iter().flat_map(Offsets::iter).chain(self.undecided(id, epoch))
    }

    pub(crate) fn is_uncommitted(&self, id: PartitionId, Position { epoch, offset }: Position) -> bool {
        self.aborted(id, epoch).is_some_and(|aborted| aborted.contains(offset))
            || self.undecided(id, epoch).any(|range| range.contains(&offset))
    }

    fn undecided(&self, id: PartitionId, epoch: LeaderEpoch) -> impl Iterator<Item = Range<Offset>> {
        let spans = self.open.range((id, ProducerId::ZERO)..=(id, ProducerId(i64::MAX))).flat_map(|it| it.1);
        spans.filter(move |span| span.epoch == epoch).map(|span| span.offsets.clone())
    }

    /// Whether a batch is other than the one that its producer is expected to send next.
    pub(super) fn is_out_of_turn(&self, id: PartitionId, header: &BatchHeader) -> bool {
        let producer = header.producer_id().known().and_then(|producer| self.producers.get(&(id, producer)));
        producer.is_some_and(|it| {
            it.epoch == header.producer_epoch() && it.last_sequence.wrapping_add(1) != header.base_sequence()
        })
    }

    /// Whether this producer was writing to the partition by the time of that request.
    pub(super) fn was_writing(&self, id: PartitionId, producer: ProducerId, request: u64) -> bool {
        self.producers.get(&(id, producer)).is_some_and(|it| it.first_write <= request)
    }

    /// Notes a batch that was stored, and returns whether its producer has used its sequence numbers before.
    pub(super) fn stored(&mut self, Write { partition, span, header, .. }: &Write, request: u64) -> bool {
        let Some(id) = header.producer_id().known() else { return false };
        if header.is_transactional() {
            span.clone().append_to(self.open.entry((*partition, id)).or_default());
        }
        let epoch = header.producer_epoch();
        let new = Producer { first_write: request, epoch, last_sequence: -1 };
        let producer = self.producers.entry((*partition, id)).or_insert(new);
        let is_reused = producer.epoch == epoch && header.base_sequence() <= producer.last_sequence;
        (producer.epoch, producer.last_sequence) = (epoch, header.last_sequence());
        is_reused
    }

    /// Ends a transaction and returns its records. None if the marker is a deposed leader's, for an earlier one.
    pub(super) fn marker(
        &mut self,
        key: (PartitionId, ProducerId),
        epoch: LeaderEpoch,
        committed: bool,
    ) -> Option<Spans> {
        if self.open.get(&key).is_some_and(|spans| spans.iter().any(|span| span.epoch > epoch)) {
            return None;
        }
        let spans = self.open.remove(&key).unwrap_or_default();
        for span in spans.iter().filter(|_| !committed) {
            self.aborted.entry((key.0, span.epoch)).or_default().insert(span.offsets.clone());
        }
        Some(spans)
    }

    pub(super) fn prune(&mut self, partitions: &Partitions) {
        self.aborted.retain(|(id, epoch), aborted| {
            aborted.remove(Offset::ZERO..partitions.deleted_until(*id, *epoch));
            !aborted.is_empty()
        });
    }

    pub(super) fn bytes(&self) -> usize {
        let open = self.open.values().map(|spans| ENTRY_BYTES + spans.len() * RANGE_BYTES);
        let aborted = self.aborted.values().map(|it| ENTRY_BYTES + it.bytes());
        self.producers.len() * 2 * RANGE_BYTES + open.chain(aborted).sum::<usize>()
    }
}
