//! Records that come from no client.

use mootlog_base::{ApiError, LeaderEpoch, Offset, PartitionId};
use mootlog_replica::Acks;
use mootlog_storage::{BatchBuilder, CheckedBatch, Origin};

use super::Broker;

/// A producer's usual `batch.size`.
const SEED_BATCH_BYTES: usize = 16 << 10;

impl Broker {
    /// Appends keys and values through a leader's usual checks. Returns its epoch and the offset after the last
    /// record, if there was one.
    pub fn seed<'a>(
        &mut self,
        id: PartitionId,
        records: impl Iterator<Item = (Option<&'a [u8]>, Option<&'a [u8]>)>,
        acks: Acks,
    ) -> Result<Option<(LeaderEpoch, Offset)>, ApiError> {
        let services = &mut self.services;
        let now = services.now;
        let replica = services.replicas.writable(id, acks)?;
        let (epoch, config) = (replica.leader_epoch(), replica.log().config());
        let room = SEED_BATCH_BYTES.min(config.max_message_bytes as usize);
        let mut builders: Vec<BatchBuilder> = Vec::new();
        for (key, value) in records {
            // Its lengths and deltas take less than this.
            let size = 32 + [key, value].into_iter().flatten().map(|data| data.len()).sum::<usize>();
            if builders.last().is_none_or(|batch| batch.size() + size > room) {
                builders.push(BatchBuilder::new());
            }
            builders.last_mut().expect("one was just added").push(now.wall, key, value);
        }
        // All are checked first, so that a bad record leaves none written.
        let check = |batch: BatchBuilder| {
            CheckedBatch::from_client(batch.build_mut(), config, now.wall, &services.probes)
        };
        let batches: Result<Vec<_>, _> = builders.into_iter().map(check).collect();
        let mut end = None;
        for batch in batches.map_err(|error| error.code.because(error.reason))? {
            end = Some((
                epoch,
                services.replicas.append(id, batch, Origin::CLIENT, acks, now)?.last_offset.next(),
            ));
        }
        Ok(end)
    }
}
