//! Turns the committed log into images and deltas.

use mootlog_base::{Bug, Mark, Offset, Probes};

use crate::image::DeltaBuilder;
use crate::record::MetadataRecord;
use crate::{MetadataBatch, MetadataDelta, MetadataImage, MetadataSnapshot, ReplayError};

/// Replays a metadata log, each offset exactly once.
///
/// Its [image](Loader::image) never shows part of a batch or part of a transaction, and does not depend on how
/// the log was split into deliveries. The image's end offset is the resume point: after a crash, a snapshot of
/// the image and the log from that offset lead to the same state.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    image: MetadataImage,
    next_offset: Offset,
    /// The open transaction's records. They touch nothing until it ends, so an abort has nothing to undo.
    transaction: Option<Transaction>,
    probes: Probes,
}

type Transaction = Vec<(Offset, MetadataRecord)>;

/// What one call of [`Loader::load`] has done so far, and what undoes it.
///
/// Keeping a clone of the image would be simpler, but every change must then copy the nodes that it shares with
/// the clone. Most deliveries only change partitions, and the delta is enough to undo that.
#[derive(Default)]
struct Delivery {
    delta: DeltaBuilder,
    /// The image before the first record of another kind, and how many partition changes came before that.
    saved: Option<(MetadataImage, usize)>,
    /// The first transaction that it closed.
    closed: Option<Transaction>,
    /// What [`Bug::AbortedMetadata`] applies with the next record.
    aborted: Transaction,
}

/// Why a log cannot be replayed further. The loader is as it was before the call that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// Offsets are missing.
    #[error("the log jumps from offset {expected} to {found}")]
    #[non_exhaustive]
    Gap {
        /// The offset that was due.
        expected: Offset,
        /// The offset that came.
        found: Offset,
    },
    /// A transaction begins inside another.
    #[error("the record at offset {0} begins a transaction inside another")]
    NestedTransaction(Offset),
    /// An end or an abort has no transaction.
    #[error("the record at offset {0} closes a transaction, but none is open")]
    NoTransaction(Offset),
    /// A record contradicts the image.
    #[error("the record at offset {0} cannot be applied: {1}")]
    Record(Offset, ReplayError),
    /// A snapshot contradicts itself.
    #[error("a record of the snapshot that ends at offset {0} cannot be applied: {1}")]
    Snapshot(Offset, ReplayError),
}

impl Loader {
    /// A loader at the start of an empty log.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reports to a simulator's probes.
    #[must_use]
    pub fn with_probes(self, probes: Probes) -> Self {
        Self { probes, ..self }
    }

    /// The cluster as of the last delivery.
    pub fn image(&self) -> &MetadataImage {
        &self.image
    }

    /// The offset to deliver next. It is ahead of the image while a transaction is open.
    pub fn next_offset(&self) -> Offset {
        self.next_offset
    }

    /// Whether a transaction has begun and not ended.
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Replays one delivery, and returns how the image changed.
    ///
    /// Offsets that were seen before are passed over, since a partition change must not count twice. After an
    /// error nothing of the delivery has been applied, so the image still matches the deltas returned so far.
    pub fn load<'a>(
        &mut self,
        batches: impl IntoIterator<Item = &'a MetadataBatch>,
    ) -> Result<MetadataDelta, LoadError> {
        let (next_offset, end_offset) = (self.next_offset, self.image.end_offset);
        let (held, mut delivery) = (self.transaction.as_ref().map(Vec::len), Delivery::default());
        let Err(error) = self.replay(batches, &mut delivery) else { return Ok(delivery.delta.finish()) };

        let mut changes = delivery.delta.partitions();
        if let Some((image, earlier_changes)) = delivery.saved {
            (self.image, changes) = (image, &changes[..earlier_changes]);
        }
        changes.iter().rev().for_each(|change| self.image.undo_partition_change(change));
        (self.next_offset, self.image.end_offset) = (next_offset, end_offset);
        self.transaction =
            delivery.closed.or(self.transaction.take()).zip(held).map(|(mut records, held)| {
                records.truncate(held);
                records
            });
        Err(error)
    }

    fn replay<'a>(
        &mut self,
        batches: impl IntoIterator<Item = &'a MetadataBatch>,
        delivery: &mut Delivery,
    ) -> Result<(), LoadError> {
        for (batch, (offset, record)) in
            batches.into_iter().flat_map(|it| std::iter::repeat(it).zip(it.iter()))
        {
            if offset > self.next_offset {
                return Err(LoadError::Gap { expected: self.next_offset, found: offset });
            }
            if self.probes.planted(Bug::ResumeBeforeBatchEnd)
                && offset.next().next() == batch.end_offset()
                && !self.in_transaction()
            {
                self.accept(offset, record, delivery)?;
                self.next_offset = batch.end_offset();
            } else if offset == self.next_offset {
                self.accept(offset, record, delivery)?;
                self.next_offset = offset.next();
            }
        }
        if self.in_transaction() {
            self.probes.mark(Mark::MetadataTransactionWithheld);
        }
        Ok(())
    }

    /// Replaces the image with the snapshot's, drops any open transaction, and returns how the image changed.
    ///
    /// The delta is taken against the real old image. Kafka compares each topic with an empty one, and so
    /// misses a replica that was moved away meanwhile.
    pub fn load_snapshot(&mut self, snapshot: &MetadataSnapshot) -> Result<MetadataDelta, LoadError> {
        let (mut image, mut unused) = (MetadataImage::default(), DeltaBuilder::default());
        for record in &snapshot.records {
            image
                .replay(record, &mut unused)
                .map_err(|error| LoadError::Snapshot(snapshot.end_offset, error))?;
        }
        image.end_offset = snapshot.end_offset;
        let delta = MetadataDelta::between(&self.image, &image);
        (self.image, self.next_offset, self.transaction) = (image, snapshot.end_offset, None);
        self.probes.mark(Mark::SnapshotLoaded);
        Ok(delta)
    }

    /// Applies the record that is due, outside a transaction. If it is refused, the image is as it was.
    pub(crate) fn apply_alone(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        unused: &mut DeltaBuilder,
    ) -> Result<(), LoadError> {
        self.image.replay(record, unused).map_err(|error| LoadError::Record(offset, error))?;
        self.move_past(offset);
        Ok(())
    }

    /// Counts the record that is due as applied.
    pub(crate) fn move_past(&mut self, offset: Offset) {
        (self.next_offset, self.image.end_offset) = (offset.next(), offset.next());
    }

    pub(crate) fn image_mut(&mut self) -> &mut MetadataImage {
        &mut self.image
    }

    fn accept(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        delivery: &mut Delivery,
    ) -> Result<(), LoadError> {
        if self.probes.planted(Bug::AbortedMetadata) {
            for (offset, record) in std::mem::take(&mut delivery.aborted) {
                self.apply(offset, &record, delivery)?;
            }
            if matches!(record, MetadataRecord::AbortTransaction(_)) {
                delivery.aborted = self.transaction.clone().unwrap_or_default();
            }
        }
        match (record, &mut self.transaction) {
            (MetadataRecord::BeginTransaction(_), Some(_)) => {
                return Err(LoadError::NestedTransaction(offset));
            }
            (MetadataRecord::BeginTransaction(_), None) => self.transaction = Some(Vec::new()),
            (MetadataRecord::EndTransaction(_) | MetadataRecord::AbortTransaction(_), None) => {
                return Err(LoadError::NoTransaction(offset));
            }
            (MetadataRecord::EndTransaction(_), Some(_)) => {
                let records = self.transaction.take().unwrap_or_default();
                let applied =
                    records.iter().try_for_each(|(offset, record)| self.apply(*offset, record, delivery));
                delivery.closed.get_or_insert(records);
                applied?;
                self.image.end_offset = offset.next();
            }
            // Kafka discards only at the end of a delivery, and publishes the records if another follows.
            (MetadataRecord::AbortTransaction(_), Some(_)) => {
                self.probes.mark(Mark::MetadataTransactionAborted);
                delivery.closed.get_or_insert(self.transaction.take().unwrap_or_default());
                self.image.end_offset = offset.next();
            }
            (_, Some(held)) if !self.probes.planted(Bug::ResumeInsideTransaction) => {
                held.push((offset, record.clone()))
            }
            _ => self.apply(offset, record, delivery)?,
        }
        Ok(())
    }

    fn apply(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        delivery: &mut Delivery,
    ) -> Result<(), LoadError> {
        if delivery.saved.is_none()
            && !matches!(record, MetadataRecord::PartitionChange(_) | MetadataRecord::NoOp(_))
        {
            delivery.saved = Some((self.image.clone(), delivery.delta.partitions().len()));
        }
        self.image.replay(record, &mut delivery.delta).map_err(|error| LoadError::Record(offset, error))?;
        self.image.end_offset = offset.next();
        Ok(())
    }
}
