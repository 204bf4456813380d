//! What a log must remember of each producer, what it may take from it (KIP-98, KIP-360), and what is stable.

use std::collections::BTreeMap;

use mootlog_base::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, WallTime};
use mootlog_storage::{Batch, ProducerState};
use smallvec::SmallVec;

use super::Bounds;
use crate::models::{Verdict, must, must_have};

pub(super) const PRODUCERS: &str = "remembered-producers";
const ADMISSION: &str = "produce-answer";
const STABLE: &str = "stable-offset";

/// How many of a producer's batches a retry is recognised among.
const WINDOW: usize = 5;

/// What becomes of a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::models) enum Admission {
    Append,
    /// It is in the log already, at this offset.
    Retry(Offset),
    Refuse(ErrorCode),
}

#[derive(Debug, Default)]
pub(in crate::models) struct Producers {
    pub(super) known: BTreeMap<ProducerId, Producer>,
    /// The first offset and the marker's of each transaction whose marker has not committed.
    ended: Vec<(Offset, Offset)>,
    /// A snapshot does not hold those, so the ones with a marker below this may be forgotten.
    rebuilt_until: Offset,
    /// Whether a command or a fault may have taken a producer that had not expired.
    pub(super) may_have_lost_any: bool,
    /// The lowest timestamp that a producer's batch has had.
    pub(super) oldest: Option<WallTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Producer {
    pub(super) epoch: ProducerEpoch,
    pub(super) last_sequence: i32,
    pub(super) timestamp: WallTime,
    coordinator_epoch: LeaderEpoch,
    pub(super) open: Option<Offset>,
    /// The first and last sequence and the first offset of its newest batches.
    window: SmallVec<[(i32, i32, Offset); WINDOW]>,
    /// Whether a rebuild may have left the log with more of them.
    is_unsure: bool,
}

impl Producer {
    /// Whether only markers have been written in its epoch.
    pub(super) fn has_no_batch(&self) -> bool {
        self.last_sequence < 0 && self.window.is_empty() && !self.is_unsure
    }

    /// Whether this batch has its last sequence. None has if compaction dropped that one in favour of a later one,
    /// which a truncation then took.
    pub(super) fn ends_with(&self, batch: &Batch) -> bool {
        self.last_sequence >= 0 && self.last_sequence == last_sequence(batch)
    }
}

impl Producers {
    pub(super) fn apply(&mut self, batch: &Batch) {
        let Some(id) = batch.producer_id().known() else { return };
        let (epoch, timestamp) = (batch.producer_epoch(), batch.max_timestamp());
        self.oldest = Some(self.oldest.map_or(timestamp, |oldest| oldest.min(timestamp)));
        let old = self.known.get(&id);
        let (coordinator_epoch, open) =
            old.map_or((LeaderEpoch::NONE, None), |old| (old.coordinator_epoch, old.open));
        if old.is_none_or(|old| old.epoch != epoch) {
            let window = SmallVec::new();
            self.known.insert(
                id,
                Producer {
                    epoch,
                    last_sequence: -1,
                    timestamp,
                    coordinator_epoch,
                    open,
                    window,
                    is_unsure: false,
                },
            );
        }
        let producer = self.known.get_mut(&id).expect("it is known by now");
        producer.timestamp = timestamp;
        if !batch.is_control() {
            producer.last_sequence = last_sequence(batch);
            producer.window.insert(0, (batch.base_sequence(), producer.last_sequence, batch.base_offset()));
            producer.window.truncate(WINDOW);
            producer.is_unsure &= producer.window.len() < WINDOW;
            producer.open = producer.open.or(batch.is_transactional().then(|| batch.base_offset()));
        } else if let Some((_, coordinator_epoch)) = batch.marker() {
            producer.coordinator_epoch = coordinator_epoch;
            self.ended.extend(producer.open.take().map(|first| (first, batch.base_offset())));
        }
    }

    /// What a leader must do with a batch or a marker.
    pub(in crate::models) fn admit(&self, batch: &Batch) -> Admission {
        // Retention, expiry or truncation may have taken all that an unknown producer wrote.
        let Some(producer) = self.known.get(&batch.producer_id()) else { return Admission::Append };
        let (first, is_same_epoch) = (batch.base_sequence(), batch.producer_epoch() == producer.epoch);
        // A leader that had forgotten the producer may have written a batch twice. The older one counts.
        let original =
            producer.window.iter().rfind(|it| is_same_epoch && (it.0, it.1) == (first, last_sequence(batch)));
        let next =
            if is_same_epoch && producer.last_sequence < i32::MAX { producer.last_sequence + 1 } else { 0 };
        // Markers and a transaction's offsets have no sequence.
        let has_sequence = first >= 0;
        match (original, batch.marker()) {
            (Some(original), _) if has_sequence => Admission::Retry(original.2),
            _ if batch.producer_epoch() < producer.epoch => {
                Admission::Refuse(ErrorCode::INVALID_PRODUCER_EPOCH)
            }
            (_, Some((_, epoch))) if epoch < producer.coordinator_epoch => {
                Admission::Refuse(ErrorCode::TRANSACTION_COORDINATOR_FENCED)
            }
            _ if has_sequence && first != next => Admission::Refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
            _ if producer.open.is_some() && !batch.is_transactional() => {
                Admission::Refuse(ErrorCode::INVALID_TXN_STATE)
            }
            _ => Admission::Append,
        }
    }

    pub(super) fn check_written(&self, batch: &Batch) -> Verdict {
        let (id, epoch, sequence) = (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        let due = self.admit(batch);
        must!(
            ADMISSION,
            due == Admission::Append,
            "writes sequence {sequence} of producer {id} at epoch {epoch}, and must {due:?}"
        );
        Ok(())
    }

    /// Whether the log may remember the original of `batch`, though the model does not.
    pub(in crate::models) fn may_remember(&self, batch: &Batch) -> bool {
        self.known
            .get(&batch.producer_id())
            .is_some_and(|it| it.is_unsure && it.epoch == batch.producer_epoch())
    }

    /// Whether it may remember `stored` as that original.
    pub(in crate::models) fn may_remember_as(&self, batch: &Batch, stored: &Batch) -> bool {
        let identity =
            |it: &Batch| (it.producer_id(), it.producer_epoch(), it.base_sequence(), last_sequence(it));
        self.may_remember(batch) && identity(stored) == identity(batch)
    }

    /// Whether a rebuild may need `batch` to arrive at its producer's epoch and sequence, given the `later` ones.
    pub(super) fn may_rest_on(&self, batch: &Batch, later: &[Batch]) -> bool {
        self.known.get(&batch.producer_id()).is_some_and(|it| match batch.is_control() {
            true => {
                it.epoch == batch.producer_epoch()
                    && it.last_sequence < 0
                    && (it.window.is_empty() || it.is_unsure)
            }
            false => later.iter().all(|it| it.producer_id() != batch.producer_id() || it.is_control()),
        })
    }

    pub(in crate::models) fn is_fenced(&self, batch: &Batch) -> bool {
        self.known.get(&batch.producer_id()).is_some_and(|it| batch.producer_epoch() < it.epoch)
    }

    /// Whether the log remembers any batch of this batch's producer, if that is known.
    pub(in crate::models) fn has_batches(&self, batch: &Batch) -> Option<bool> {
        self.known
            .get(&batch.producer_id())
            .map_or(Some(false), |it| (!it.is_unsure).then_some(!it.window.is_empty()))
    }

    pub(in crate::models) fn has_open_transaction(&self, batch: &Batch) -> bool {
        self.known
            .get(&batch.producer_id())
            .is_some_and(|it| it.open.is_some() && it.epoch == batch.producer_epoch())
    }

    /// Whether any producer outside a transaction last wrote at or before `cutoff`.
    pub(super) fn has_idle(&self, cutoff: WallTime) -> bool {
        self.known.values().any(|it| it.open.is_none() && it.timestamp <= cutoff)
    }

    pub(super) fn compare(&self, real: &[ProducerState]) -> Verdict {
        let ours = || {
            self.known.iter().map(|(id, it)| {
                (*id, it.epoch, it.last_sequence, it.timestamp, it.coordinator_epoch, it.open)
            })
        };
        let theirs = || {
            real.iter().map(|it| {
                (
                    it.id,
                    it.epoch,
                    it.last_sequence,
                    it.last_timestamp,
                    it.coordinator_epoch,
                    it.transaction_start,
                )
            })
        };
        must!(
            PRODUCERS,
            ours().eq(theirs()),
            "remembers {:?}, and must remember {:?}",
            Vec::from_iter(theirs()),
            Vec::from_iter(ours())
        );
        Ok(())
    }

    /// Takes the producers that a log has rebuilt. After a restart it knows only the last batch of each, as Kafka does.
    pub(super) fn adopt(&mut self, real: &[ProducerState], batches: &[Batch], has_restarted: bool) {
        let producer = |it: &ProducerState| {
            let last = batches.iter().rfind(|batch| batch.producer_id() == it.id && !batch.is_control());
            let last = last
                .filter(|last| (last.producer_epoch(), last_sequence(last)) == (it.epoch, it.last_sequence));
            Producer {
                epoch: it.epoch,
                last_sequence: it.last_sequence,
                timestamp: it.last_timestamp,
                coordinator_epoch: it.coordinator_epoch,
                open: it.transaction_start,
                window: last
                    .iter()
                    .map(|last| (last.base_sequence(), it.last_sequence, last.base_offset()))
                    .collect(),
                is_unsure: !has_restarted || last.is_none(),
            }
        };
        self.known = real.iter().map(|it| (it.id, producer(it))).collect();
        self.ended.clear();
        self.rebuilt_until =
            batches.iter().rfind(|batch| batch.is_control()).map_or(Offset::ZERO, |it| it.next_offset());
    }

    /// The last stable offset is where the first transaction begins whose marker is missing or uncommitted.
    pub(super) fn check_stable(&mut self, real: Offset, bounds: Bounds) -> Verdict {
        self.ended.retain(|(_, marker)| *marker >= bounds.high_watermark);
        let unstable = self.known.values().filter_map(|it| it.open).chain(self.ended.iter().map(|it| it.0));
        let stable = unstable.fold(bounds.high_watermark, Offset::min);
        if stable < bounds.start || bounds.high_watermark < self.rebuilt_until {
            let most = stable.max(bounds.start);
            must!(
                STABLE,
                real <= most,
                "has the last stable offset {real}, past a transaction that is open at {most}"
            );
        } else {
            must_have!(STABLE, "the last stable offset", real, stable);
        }
        Ok(())
    }
}

/// Sequence numbers go on from 0 after the greatest.
fn last_sequence(batch: &Batch) -> i32 {
    let first = i64::from(batch.base_sequence());
    if first < 0 { -1 } else { ((first + i64::from(batch.last_offset_delta())) % (1 << 31)) as i32 }
}

#[cfg(test)]
mod tests {
    use mootlog_storage::BatchBuilder;

    use super::*;

    fn batch(id: i64, epoch: i16, sequence: i32) -> Batch {
        let builder = BatchBuilder::new().producer(ProducerId(id), ProducerEpoch(epoch), sequence);
        Batch::parse(builder.record(WallTime(1), None, None).build()).unwrap()
    }

    #[test]
    fn a_producer_ends_with_the_batch_of_its_last_sequence() {
        let (mut producers, batches) = (Producers::default(), [batch(1, 0, 0), batch(1, 0, 1)]);
        batches.iter().for_each(|it| producers.apply(it));
        assert_eq!(batches.map(|it| producers.known[&ProducerId(1)].ends_with(&it)), [false, true]);
    }

    #[test]
    fn an_emptied_batch_may_stay_only_as_the_last_of_a_known_producer() {
        let (mut producers, emptied) = (Producers::default(), batch(1, 0, 0));
        assert!(!producers.may_rest_on(&emptied, &[]));
        producers.apply(&emptied);
        assert!(producers.may_rest_on(&emptied, &[batch(2, 0, 0)]));
        assert!(!producers.may_rest_on(&emptied, &[batch(1, 0, 1)]));
    }

    #[test]
    fn only_a_rebuilt_log_may_remember_more_and_only_the_same_batch() {
        let (mut producers, sent) = (Producers::default(), batch(1, 0, 1));
        producers.apply(&batch(1, 0, 0));
        assert!(!producers.may_remember_as(&sent, &sent));
        producers.known.values_mut().for_each(|it| it.is_unsure = true);
        let stored = [batch(1, 0, 1), batch(1, 0, 2), batch(1, 1, 1), batch(2, 0, 1)];
        assert_eq!(stored.map(|it| producers.may_remember_as(&sent, &it)), [true, false, false, false]);
    }
}
