//! Which sequence a producer must begin with while its first write of a transaction is verified (KAFKA-14884, KIP-890).

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mootlog_base::{PartitionId, ProducerEpoch, ProducerId};
use mootlog_storage::Batch;

use super::{Replica, Replicas};

/// No skewed clock lets an entry expire under a setting of this length.
const NEVER: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Verifications {
    begun: BTreeMap<(PartitionId, ProducerId), Verification>,
    /// The logs that may hold other entries than these.
    in_doubt: BTreeSet<PartitionId>,
}

#[derive(Debug)]
struct Verification {
    epoch: ProducerEpoch,
    lowest: i32,
    starts_at_zero: bool,
}

impl Verifications {
    /// Takes a transaction's write. `is_plain` says that it is sound, so that nothing refuses it beforehand.
    pub(super) fn take(
        &mut self,
        (id, replica): (PartitionId, &Replica),
        batch: &Batch,
        starts_at_zero: bool,
        (is_plain, expiration): (bool, Duration),
    ) {
        let (epoch, lowest, producers) =
            (batch.producer_epoch(), batch.base_sequence(), &replica.log.producers);
        if !is_plain || expiration < NEVER {
            self.in_doubt.insert(id);
        } else if replica.leader().is_some()
            && !producers.has_open_transaction(batch)
            && !producers.is_fenced(batch)
        {
            let entry = self.begun.entry((id, batch.producer_id())).or_insert(Verification {
                epoch,
                lowest,
                starts_at_zero,
            });
            if epoch > entry.epoch || (epoch == entry.epoch && lowest < entry.lowest) {
                (entry.epoch, entry.lowest) = (epoch, lowest);
            }
        }
    }

    /// Whether a verification bars this batch, if that is known.
    pub(super) fn bars(&self, id: PartitionId, replica: &Replica, batch: &Batch) -> Option<bool> {
        let Some(entry) = self.begun.get(&(id, batch.producer_id())) else {
            return (!self.in_doubt.contains(&id)).then_some(false);
        };
        let must_be_first = entry.starts_at_zero && !replica.log.producers.has_batches(batch)?;
        let first = batch.base_sequence();
        (!self.in_doubt.contains(&id)).then_some(first > entry.lowest || (must_be_first && first != 0))
    }

    /// Any batch of the transaction ends its verification, on a follower too.
    pub(super) fn take_written(&mut self, replicas: &Replicas) {
        self.begun.retain(|(id, producer), _| {
            let Some(replica) = replicas.get(id) else { return false };
            if replica.log.is_unknown || replica.log.bounds.end < replica.before.end {
                self.in_doubt.insert(*id);
            }
            !replica.added().iter().any(|batch| batch.is_transactional() && batch.producer_id() == *producer)
        });
    }
}
