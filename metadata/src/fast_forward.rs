//! Replays a stretch of the log of which only the last image is wanted.

use std::collections::hash_map::Entry;

use mootlog_base::{Offset, PartitionId};
use rustc_hash::FxBuildHasher;

use crate::image::DeltaBuilder;
use crate::record::MetadataRecord;
use crate::{LoadError, Loader, MetadataBatch, PartitionState};

const LOOK_AHEAD: usize = 64;

#[allow(clippy::disallowed_types, reason = "the image does not depend on the order in which it gets them")]
type States = std::collections::HashMap<PartitionId, Box<PartitionState>, FxBuildHasher>;

/// A [`Loader`] that can pass over batches without working out their deltas, which is several times as fast.
///
/// Nearly all of a long log is changes to partitions. Each one that a loader applies makes a new state and finds its
/// way through the image. Here a state is changed in place, and enters the image when somebody is about to look.
#[derive(Debug, Default)]
pub struct FastForward {
    loader: Loader,
    /// The states that are newer than the image's.
    changed: States,
}

impl FastForward {
    /// Goes on from where `loader` stands.
    pub fn new(loader: Loader) -> Self {
        Self { loader, changed: States::default() }
    }

    /// The loader, with all that has been passed over in its image.
    pub fn loader(&mut self) -> &mut Loader {
        if !self.changed.is_empty() {
            for (id, state) in std::mem::take(&mut self.changed) {
                self.loader.image_mut().replace_partition(id, state.into());
            }
        }
        &mut self.loader
    }

    /// See [`Loader::next_offset`].
    pub fn next_offset(&self) -> Offset {
        self.loader.next_offset()
    }

    /// How many records of an open transaction are held back.
    pub fn held_records(&self) -> i64 {
        self.loader.next_offset() - self.loader.image().end_offset()
    }

    /// Does what [`Loader::load`] does for each record in turn. After an error, the records before it stand.
    pub fn pass(&mut self, batch: &MetadataBatch) -> Result<(), LoadError> {
        let mut unused = DeltaBuilder::default();
        for (position, (offset, record)) in batch.iter().enumerate() {
            if position % LOOK_AHEAD == 0 {
                self.bring_into_cache(&batch.records[position..]);
            }
            self.pass_record(offset, record, &mut unused)?;
        }
        Ok(())
    }

    /// Reads the states that the next records change. In a loop this short, the processor waits for many at once.
    fn bring_into_cache(&self, records: &[MetadataRecord]) {
        for record in records.iter().take(LOOK_AHEAD) {
            if let MetadataRecord::PartitionChange(change) = record {
                std::hint::black_box(
                    self.changed.get(&change.id).map(|it| (it.isr.spilled(), it.partition_epoch)),
                );
            }
        }
    }

    fn pass_record(
        &mut self,
        offset: Offset,
        record: &MetadataRecord,
        unused: &mut DeltaBuilder,
    ) -> Result<(), LoadError> {
        if offset != self.loader.next_offset() || self.loader.in_transaction() {
            return self.load(offset, record);
        }
        match record {
            MetadataRecord::PartitionChange(change) => {
                let Some(state) = self.state_mut(change.id) else { return self.load(offset, record) };
                state.apply(change);
                self.loader.move_past(offset);
                Ok(())
            }
            MetadataRecord::BeginTransaction(_)
            | MetadataRecord::EndTransaction(_)
            | MetadataRecord::AbortTransaction(_)
            | MetadataRecord::RemoveTopic(_)
            | MetadataRecord::ClearElr(_) => self.load(offset, record),
            MetadataRecord::Partition(partition) => {
                self.changed.remove(&partition.id);
                self.loader.apply_alone(offset, record, unused)
            }
            // None of these reads or writes a partition's state.
            MetadataRecord::RegisterBroker(_)
            | MetadataRecord::UnregisterBroker(_)
            | MetadataRecord::BrokerChange(_)
            | MetadataRecord::Topic(_)
            | MetadataRecord::Config(_)
            | MetadataRecord::FeatureLevel(_)
            | MetadataRecord::ProducerIds(_)
            | MetadataRecord::Acl(_)
            | MetadataRecord::RemoveAcl(_)
            | MetadataRecord::ScramCredential(_)
            | MetadataRecord::RemoveScramCredential(_)
            | MetadataRecord::ClientQuota(_)
            | MetadataRecord::NoOp(_) => self.loader.apply_alone(offset, record, unused),
        }
    }

    fn state_mut(&mut self, id: PartitionId) -> Option<&mut PartitionState> {
        Some(match self.changed.entry(id) {
            Entry::Occupied(changed) => changed.into_mut(),
            Entry::Vacant(unchanged) => {
                unchanged.insert(Box::new(PartitionState::clone(self.loader.image().partition(id)?)))
            }
        })
    }

    #[cold]
    fn load(&mut self, offset: Offset, record: &MetadataRecord) -> Result<(), LoadError> {
        self.loader().load([&MetadataBatch::new(offset, vec![record.clone()])]).map(drop)
    }
}
