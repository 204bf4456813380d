//! Turns the committed log into images and deltas.

use mootlog_base::{Bug, Mark, Offset, Probes};

use crate::delta::DeltaBuilder;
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
    transaction: Option<Vec<(Offset, MetadataRecord)>>,
    probes: Probes,
}

/// Why a log cannot be replayed further. The image holds the records before the one at fault.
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
    /// Offsets that were seen before are passed over, since a partition change must not count twice.
    pub fn load<'a>(
        &mut self,
        batches: impl IntoIterator<Item = &'a MetadataBatch>,
    ) -> Result<MetadataDelta, LoadError> {
        let mut delta = DeltaBuilder::default();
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
                self.accept(offset, record, &mut delta)?;
                self.next_offset = batch.end_offset();
            } else if offset == self.next_offset {
                self.accept(offset, record, &mut delta)?;
                self.next_offset = offset.next();
            }
        }
        if self.in_transaction() {
            self.probes.mark(Mark::MetadataTransactionWithheld);
        }
        Ok(delta.finish())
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

    fn accept(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), LoadError> {
        match (record, &mut self.transaction) {
            (MetadataRecord::BeginTransaction(_), Some(_)) => {
                return Err(LoadError::NestedTransaction(offset));
            }
            (MetadataRecord::BeginTransaction(_), None) => self.transaction = Some(Vec::new()),
            (MetadataRecord::EndTransaction(_) | MetadataRecord::AbortTransaction(_), None) => {
                return Err(LoadError::NoTransaction(offset));
            }
            (MetadataRecord::EndTransaction(_), Some(_)) => {
                for (offset, record) in self.transaction.take().into_iter().flatten() {
                    self.apply(offset, &record, delta)?;
                }
                self.image.end_offset = offset.next();
            }
            // Kafka discards only at the end of a delivery, and publishes the records if another follows.
            (MetadataRecord::AbortTransaction(_), Some(_)) => {
                self.probes.mark(Mark::MetadataTransactionAborted);
                self.transaction = None;
                self.image.end_offset = offset.next();
            }
            (_, Some(held)) if !self.probes.planted(Bug::ResumeInsideTransaction) => {
                held.push((offset, record.clone()))
            }
            _ => self.apply(offset, record, delta)?,
        }
        Ok(())
    }

    fn apply(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), LoadError> {
        self.image.replay(record, delta).map_err(|error| LoadError::Record(offset, error))?;
        self.image.end_offset = offset.next();
        Ok(())
    }
}
