//! Writing and deleting records for a command, where no client is involved.

use mootlog_base::{ApiError, ErrorCode, LeaderEpoch, Offset, PartitionId};
use mootlog_replica::Acks;
use mootlog_storage::{BatchBuilder, CheckedBatch, Origin, Record};

use super::Broker;

/// A producer's usual `batch.size`.
const SEED_BATCH_BYTES: usize = 16 << 10;
/// The lengths and deltas of a record, or of a header, take less than this.
const OVERHEAD_BYTES: usize = 32;

impl Broker {
    /// Makes batches of records, and puts them through a leader's usual checks. Nothing is written yet.
    pub fn check_seed(
        &mut self,
        id: PartitionId,
        records: &[Record],
        acks: Acks,
    ) -> Result<Vec<CheckedBatch>, ApiError> {
        let services = &mut self.services;
        let config = services.replicas.writable(id, acks)?.log().config();
        let room = SEED_BATCH_BYTES.min(config.max_message_bytes as usize);
        let (mut builders, now) = (Vec::<BatchBuilder>::new(), services.now.wall);
        for record in records {
            let headers = record.headers.iter().flat_map(|header| header.value.iter().chain([&header.key]));
            let bytes: usize = record.key.iter().chain(&record.value).chain(headers).map(|it| it.len()).sum();
            let size = bytes + OVERHEAD_BYTES * (1 + record.headers.len());
            if builders.last().is_none_or(|batch| batch.size() + size > room) {
                builders.push(BatchBuilder::new());
            }
            let batch = builders.last_mut().expect("one was just added");
            batch.push_record(&Record {
                offset: Offset(batch.record_count() as i64),
                timestamp: now,
                ..record.clone()
            });
        }
        let check = |batch: BatchBuilder| {
            let checked = CheckedBatch::from_client(batch.build_mut(), config, now, &services.probes);
            checked.map_err(|error| error.code.because(error.reason))
        };
        builders.into_iter().map(check).collect()
    }

    /// Appends batches as a partition's leader. Returns its epoch and where its log now ends.
    pub fn seed(
        &mut self,
        id: PartitionId,
        batches: Vec<CheckedBatch>,
        acks: Acks,
    ) -> Result<(LeaderEpoch, Offset), ApiError> {
        let services = &mut self.services;
        for batch in batches {
            services.replicas.append(id, batch, Origin::CLIENT, acks, services.now)?;
        }
        let replica = services.replica(id)?;
        Ok((replica.leader_epoch(), replica.log().end_offset()))
    }

    /// Raises a partition's log start as its leader, by default to the high watermark, and returns that offset.
    pub fn delete_before(&mut self, id: PartitionId, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        self.services.replicas.delete_records(id, offset)
    }
}
