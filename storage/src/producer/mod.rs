//! What a log remembers of each producer: enough to recognise a retry, fence an older epoch and track a
//! transaction.

mod admission;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use mootlog_base::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, WallTime};
use smallvec::SmallVec;

pub(crate) use admission::{Admission, Verifications};
pub use admission::{Origin, VerificationGuard};

use crate::{AbortedTransaction, BatchHeader, Marker};

/// As many batches as a producer may have in flight.
const WINDOW: usize = 5;

/// One producer, as DescribeProducers shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProducerState {
    /// Its id.
    pub id: ProducerId,
    /// The epoch of its last batch or marker.
    pub epoch: ProducerEpoch,
    /// The last sequence number written in that epoch, or -1.
    pub last_sequence: i32,
    /// The max timestamp of its last batch or marker.
    pub last_timestamp: WallTime,
    /// The epoch of the coordinator that wrote its last marker, or -1.
    pub coordinator_epoch: LeaderEpoch,
    /// The first offset of its open transaction.
    pub transaction_start: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Remembered {
    pub(crate) last_offset: Offset,
    pub(crate) offset_delta: i32,
    last_sequence: i32,
    pub(crate) timestamp: WallTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    epoch: ProducerEpoch,
    coordinator_epoch: LeaderEpoch,
    last_timestamp: WallTime,
    /// That of its last batch or marker.
    last_offset: Offset,
    transaction_start: Option<Offset>,
    /// The newest batches of the present epoch, oldest first.
    batches: SmallVec<[Remembered; WINDOW]>,
}

impl Producer {
    fn last_sequence(&self) -> i32 {
        self.batches.last().map_or(-1, |batch| batch.last_sequence)
    }

    pub(crate) fn has_open_transaction(&self, epoch: ProducerEpoch) -> bool {
        self.transaction_start.is_some() && self.epoch == epoch
    }

    /// Whether a rebuild needs this batch to arrive at the present epoch and sequence.
    pub(crate) fn rests_on(&self, header: &BatchHeader) -> bool {
        match self.batches.last() {
            Some(last) => last.last_offset == header.last_offset(),
            None => header.is_control() && header.producer_epoch() == self.epoch,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<ProducerId, Producer>,
    /// The first offsets of the open transactions.
    open: BTreeSet<Offset>,
    /// The first and marker offsets of transactions that ended at or above the high watermark, by marker.
    unreplicated: VecDeque<(Offset, Offset)>,
}

impl Producers {
    pub(crate) fn get(&self, id: ProducerId) -> Option<&Producer> {
        self.by_id.get(&id)
    }

    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn describe(&self) -> impl Iterator<Item = ProducerState> {
        self.by_id.iter().map(|(id, producer)| ProducerState {
            id: *id,
            epoch: producer.epoch,
            last_sequence: producer.last_sequence(),
            last_timestamp: producer.last_timestamp,
            coordinator_epoch: producer.coordinator_epoch,
            transaction_start: producer.transaction_start,
        })
    }

    /// Takes in a stored batch, without judging it. Returns the transaction that it aborts.
    pub(crate) fn apply(
        &mut self,
        header: &BatchHeader,
        marker: Option<(Marker, LeaderEpoch)>,
    ) -> Option<AbortedTransaction> {
        let (producer_id, epoch) = (header.producer_id().known()?, header.producer_epoch());
        let (last_offset, timestamp) = (header.last_offset(), header.max_timestamp());
        let producer = self.by_id.entry(producer_id).or_insert_with(|| Producer {
            epoch,
            coordinator_epoch: LeaderEpoch::NONE,
            last_timestamp: timestamp,
            last_offset,
            transaction_start: None,
            batches: SmallVec::new(),
        });
        if producer.epoch != epoch {
            producer.epoch = epoch;
            producer.batches.clear();
        }
        (producer.last_timestamp, producer.last_offset) = (timestamp, last_offset);
        if !header.is_control() {
            if producer.batches.len() == WINDOW {
                producer.batches.remove(0);
            }
            let (offset_delta, last_sequence) = (header.last_offset_delta(), header.last_sequence());
            producer.batches.push(Remembered { last_offset, offset_delta, last_sequence, timestamp });
            if header.is_transactional() && producer.transaction_start.is_none() {
                producer.transaction_start = Some(header.base_offset());
                self.open.insert(header.base_offset());
            }
            return None;
        }
        let (marker, coordinator_epoch) = marker?;
        producer.coordinator_epoch = coordinator_epoch;
        let first_offset = producer.transaction_start.take()?;
        self.open.remove(&first_offset);
        self.unreplicated.push_back((first_offset, last_offset));
        let stable_offset = self.open.first().copied().unwrap_or(last_offset.next());
        (marker == Marker::Abort).then_some(AbortedTransaction {
            producer_id,
            first_offset,
            last_offset,
            stable_offset,
        })
    }

    /// Ends a producer's transaction without a marker.
    pub(crate) fn forget_transaction(&mut self, id: ProducerId) {
        if let Some(first) = self.by_id.get_mut(&id).and_then(|producer| producer.transaction_start.take()) {
            self.open.remove(&first);
        }
    }

    pub(crate) fn note_high_watermark(&mut self, high_watermark: Offset) {
        while self.unreplicated.front().is_some_and(|(_, marker)| *marker < high_watermark) {
            self.unreplicated.pop_front();
        }
    }

    /// Where the oldest transaction starts that is open, or whose marker could still be lost.
    pub(crate) fn first_unstable_offset(&self) -> Option<Offset> {
        self.unreplicated.iter().map(|(first, _)| *first).chain(self.open.first().copied()).min()
    }

    /// Forgets those without an open transaction that last wrote at or before the `cutoff` for that
    /// write's offset, and counts them.
    pub(crate) fn expire(&mut self, cutoff: impl Fn(Offset) -> WallTime) -> usize {
        let before = self.by_id.len();
        self.by_id.retain(|_, producer| {
            producer.transaction_start.is_some() || producer.last_timestamp > cutoff(producer.last_offset)
        });
        before - self.by_id.len()
    }

    /// Leaves what a snapshot would hold. Kafka always restarts from one, so older retries are then refused.
    pub(crate) fn keep_newest_batches(&mut self) {
        for producer in self.by_id.values_mut() {
            producer.batches.drain(..producer.batches.len().saturating_sub(1));
        }
    }
}
