//! What a leader asks of a producer's batch before it appends it.

use std::collections::BTreeMap;

use mootlog_base::{ApiError, Bug, ErrorCode, Mark, Probes, ProducerEpoch, ProducerId, WallTime};

use super::{Producer, Remembered};
use crate::{Batch, BatchHeader};

/// Who wrote a batch, which decides how it is checked against its producer's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A client. Epoch and sequence are checked, and retries are recognised.
    Client {
        /// From [`Log::begin_verification`](crate::Log::begin_verification). A transaction's first write needs it.
        guard: Option<VerificationGuard>,
    },
    /// A coordinator, with its own records or a marker. Only epochs are checked.
    Coordinator,
    /// The group coordinator, with offsets that are part of a transaction. They have no sequence.
    TransactionalOffsets {
        /// As for a client.
        guard: Option<VerificationGuard>,
    },
    /// A transaction coordinator whose every marker raises the epoch, so that one which does not is a late copy
    /// and must not end the next transaction (KIP-1228). Kafka 4.1 treats all markers as [`Origin::Coordinator`].
    EpochRaisingMarker,
}

impl Origin {
    /// A client that has had nothing verified.
    pub const CLIENT: Self = Self::Client { guard: None };
}

/// Shows that no marker was written while the coordinator was being asked about a transaction (KIP-890).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VerificationGuard(pub(crate) u64);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Verification {
    guard: VerificationGuard,
    began: WallTime,
    epoch: ProducerEpoch,
    lowest_sequence: i32,
    /// Under transaction version 2 every transaction has a new epoch, and so starts at sequence 0.
    starts_at_zero: bool,
}

/// The producers whose first write of a transaction is being verified.
#[derive(Debug, Default)]
pub(crate) struct Verifications(BTreeMap<ProducerId, Verification>);

impl Verifications {
    /// Writes that wait side by side share a guard; `fresh` is used if this one is the first.
    pub(crate) fn begin(
        &mut self,
        (id, epoch, sequence): (ProducerId, ProducerEpoch, i32),
        starts_at_zero: bool,
        fresh: VerificationGuard,
        now: WallTime,
    ) -> VerificationGuard {
        let new = Verification { guard: fresh, began: now, epoch, lowest_sequence: sequence, starts_at_zero };
        let entry = self.0.entry(id).or_insert(new);
        if epoch > entry.epoch || (epoch == entry.epoch && sequence < entry.lowest_sequence) {
            (entry.epoch, entry.lowest_sequence) = (epoch, sequence);
        }
        entry.guard
    }

    pub(crate) fn get(&self, id: ProducerId) -> Option<&Verification> {
        self.0.get(&id)
    }

    pub(crate) fn end(&mut self, id: ProducerId) {
        self.0.remove(&id);
    }

    pub(crate) fn expire(&mut self, cutoff: WallTime) {
        self.0.retain(|_, verification| verification.began > cutoff);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// What a log knows of one producer id.
pub(crate) struct Admission<'a> {
    pub(crate) producer: Option<&'a Producer>,
    pub(crate) verification: Option<&'a Verification>,
    pub(crate) probes: &'a Probes,
}

impl Admission<'_> {
    /// Returns the original if the batch is a retry.
    pub(crate) fn check(&self, batch: &Batch, origin: Origin) -> Result<Option<Remembered>, ApiError> {
        let from_client = matches!(origin, Origin::Client { .. });
        if let Some(original) = self.original_of(batch).filter(|_| from_client) {
            self.probes.mark(Mark::DuplicateBatch);
            return Ok(Some(original));
        }
        self.check_epoch(batch.producer_id(), batch.producer_epoch())?;
        if batch.is_control() {
            return self.check_marker(batch, origin).map(|()| None);
        }
        if let Origin::Client { guard } | Origin::TransactionalOffsets { guard } = origin {
            self.check_guard(batch, guard)?;
        }
        if from_client {
            self.check_sequence(batch).inspect_err(|_| self.probes.mark(Mark::OutOfOrderSequence))?;
        }
        match self.producer.and_then(|producer| producer.transaction_start) {
            Some(start) if !batch.is_transactional() => Err(ErrorCode::INVALID_TXN_STATE.because(format!(
                "producer {} wrote outside the transaction that it opened at offset {start}",
                batch.producer_id()
            ))),
            _ => Ok(None),
        }
    }

    pub(crate) fn check_epoch(&self, id: ProducerId, epoch: ProducerEpoch) -> Result<(), ApiError> {
        match self.producer {
            _ if self.probes.planted(Bug::AcceptOlderProducerEpoch) => Ok(()),
            Some(known) if epoch < known.epoch => Err(ErrorCode::INVALID_PRODUCER_EPOCH
                .because(format!("producer {id} has epoch {epoch}, but the log has seen {}", known.epoch))),
            _ => Ok(()),
        }
    }

    fn original_of(&self, batch: &BatchHeader) -> Option<Remembered> {
        let producer = self.producer.filter(|producer| producer.epoch == batch.producer_epoch())?;
        let sequences = (batch.last_sequence(), batch.last_offset_delta());
        producer.batches.iter().find(|old| (old.last_sequence, old.offset_delta) == sequences).copied()
    }

    fn check_marker(&self, batch: &Batch, origin: Origin) -> Result<(), ApiError> {
        let (Some(producer), id) = (self.producer, batch.producer_id()) else { return Ok(()) };
        if origin == Origin::EpochRaisingMarker && producer.has_open_transaction(batch.producer_epoch()) {
            let reason = format!("the marker for producer {id} belongs to an earlier transaction");
            return Err(ErrorCode::INVALID_PRODUCER_EPOCH.because(reason));
        }
        match (batch.marker(), producer.coordinator_epoch) {
            (Some((_, epoch)), seen) if epoch < seen => Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED
                .because(format!(
                    "the marker for producer {id} has coordinator epoch {epoch}, after one of {seen}"
                ))),
            _ => Ok(()),
        }
    }

    fn check_guard(&self, batch: &BatchHeader, guard: Option<VerificationGuard>) -> Result<(), ApiError> {
        let is_open =
            self.producer.is_some_and(|producer| producer.has_open_transaction(batch.producer_epoch()));
        let is_verified = self.verification.is_some_and(|verification| Some(verification.guard) == guard);
        if !batch.is_transactional() || is_open || is_verified {
            return Ok(());
        }
        let reason =
            format!("the batch of producer {} is not part of an open transaction", batch.producer_id());
        Err(ErrorCode::INVALID_TXN_STATE.because(reason))
    }

    fn check_sequence(&self, batch: &BatchHeader) -> Result<(), ApiError> {
        let first = batch.base_sequence();
        let has_batches = self.producer.is_some_and(|producer| !producer.batches.is_empty());
        let expected = match (self.verification, self.producer) {
            (Some(verification), _) if verification.starts_at_zero && !has_batches && first != 0 => 0,
            (Some(verification), _) if first > verification.lowest_sequence => verification.lowest_sequence,
            (_, Some(producer)) if producer.epoch == batch.producer_epoch() => {
                producer.last_sequence().wrapping_add(1) & i32::MAX
            }
            (_, Some(_)) => 0,
            (_, None) if self.probes.planted(Bug::RefuseUnknownProducer) => 0,
            // Retention, expiry or truncation may have taken all that this producer wrote (KIP-360).
            (_, None) => {
                if first != 0 {
                    self.probes.mark(Mark::UnknownProducerAccepted);
                }
                first
            }
        };
        if first == expected {
            return Ok(());
        }
        let (id, epoch) = (batch.producer_id(), batch.producer_epoch());
        Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            .because(format!("producer {id} at epoch {epoch} sent sequence {first}, and {expected} is next")))
    }
}
