//! The limit on what a cluster in memory stores, past which it refuses writes instead of being killed.
//!
//! The world estimates the use from the sizes of logs and tables, and never asks the allocator, so that a recorded
//! run meets the limit at the same request again. A write carries the room that is left with it.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ErrorCode, MonoTime, PartitionId};
use mootlog_protocol::wire::Request;

use super::World;

/// This much overhead is part of an idle program's size, so that even a small limit leaves room for records.
const FREE_OVERHEAD_BYTES: u64 = 256 << 10;
/// Groups and transactions may exceed the limit by an eighth, or by this much, so that consumers can go on.
const MIN_COORDINATOR_BYTES: u64 = 1 << 20;
/// New replicas take memory and no room on a disk, so a request for them counts as this much drift.
const TOPIC_DRIFT_BYTES: u64 = 256 << 10;
/// Some state expires without a change on any disk, so near the limit a count is trusted for no longer than this.
const MAX_COUNT_AGE: Duration = Duration::from_secs(1);

/// The last count. Counting visits every written log, so it is repeated only when the result could matter.
#[derive(Debug, Default)]
pub(super) struct MemoryUse {
    bytes: u64,
    counted_at: Option<MonoTime>,
    /// The size of all disks together at the last request. Unlike a count it is cheap to read.
    disk_bytes: u64,
    /// How far that size has moved, up or down, since the count.
    drift: u64,
    is_full: bool,
}

impl World {
    /// Applies the limit to a request. A write is told the room that is left, and other growth may get an error.
    pub(super) fn limit_memory(&mut self, request: &mut Request) -> Result<(), ErrorCode> {
        let Some(limit) = self.config.memory_limit else { return Ok(()) };
        let error = match request {
            Request::Produce(produce) => {
                let batches = produce.topics.iter().flat_map(|topic| &topic.partitions);
                produce.room = self
                    .memory_room(batches.flat_map(|(_, records)| records).map(|it| it.len() as u64).sum());
                return Ok(());
            }
            Request::OffsetCommit(_)
            | Request::TxnOffsetCommit(_)
            | Request::JoinGroup(_)
            | Request::AddPartitionsToTxn(_)
            | Request::AddOffsetsToTxn(_) => ErrorCode::COORDINATOR_NOT_AVAILABLE,
            Request::ConsumerGroupHeartbeat(it) if it.member_epoch == 0 => {
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            }
            Request::InitProducerId(it) if it.transactional_id.is_some() => {
                ErrorCode::COORDINATOR_NOT_AVAILABLE
            }
            Request::CreateTopics(_) | Request::CreatePartitions(_) => {
                self.memory.drift += TOPIC_DRIFT_BYTES;
                ErrorCode::POLICY_VIOLATION
            }
            _ => return Ok(()),
        };
        if self.room_below(limit.saturating_add((limit / 8).max(MIN_COORDINATOR_BYTES))) > 0 {
            return Ok(());
        }
        self.note_fullness(true, limit);
        Err(error)
    }

    /// How many more bytes of records may be stored, for a write that brings `incoming`.
    pub(super) fn memory_room(&mut self, incoming: u64) -> u64 {
        let Some(limit) = self.config.memory_limit else { return u64::MAX };
        let room = self.room_below(limit);
        self.note_fullness(room < incoming, limit);
        room
    }

    fn note_fullness(&mut self, is_full: bool, limit: u64) {
        if std::mem::replace(&mut self.memory.is_full, is_full) != is_full {
            let news = if is_full {
                "refusing writes until retention or deletion frees room"
            } else {
                "taking writes again"
            };
            let room = limit.saturating_sub(self.memory.bytes);
            tracing::warn!("{room} bytes are left of the memory limit of {limit}: {news}");
        }
    }

    fn room_below(&mut self, limit: u64) -> u64 {
        let disk_bytes = self.machines.iter().map(|it| it.disk.used_bytes() + it.disk.overhead_bytes()).sum();
        let (now, memory) = (self.now.mono, &mut self.memory);
        memory.drift += std::mem::replace(&mut memory.disk_bytes, disk_bytes).abs_diff(disk_bytes);
        // The use grows at most a few times as fast as the disks, so a smaller drift cannot have filled the room.
        let could_matter = memory.drift > limit.saturating_sub(memory.bytes) / 16;
        let is_stale = |at| memory.bytes > limit / 2 && now - at > MAX_COUNT_AGE;
        if could_matter || memory.counted_at.is_none_or(is_stale) {
            self.memory =
                MemoryUse { bytes: self.count_memory(), counted_at: Some(now), drift: 0, ..self.memory };
        }
        limit.saturating_sub(self.memory.bytes)
    }

    /// The records, and all that it takes to keep them.
    fn count_memory(&self) -> u64 {
        // Replicas share the bytes of their records, so each partition counts once, at its longest log.
        let mut longest = BTreeMap::<PartitionId, u64>::new();
        let (mut on_a_stopped_broker, mut overhead) = (0, 0);
        for machine in self.machines.iter() {
            let mut other_files = machine.disk.used_bytes();
            if let Some(broker) = machine.broker().filter(|broker| broker.is_serving()) {
                for replica in broker.replicas().written_partitions() {
                    let (size, longest) =
                        (replica.log().size_bytes(), longest.entry(replica.id()).or_default());
                    *longest = size.max(*longest);
                    other_files = other_files.saturating_sub(size);
                }
                overhead += broker.state_bytes();
            } else if !machine.is_controller() {
                on_a_stopped_broker = std::mem::take(&mut other_files).max(on_a_stopped_broker);
            }
            overhead += other_files + machine.disk.overhead_bytes();
        }
        let records = longest.values().sum::<u64>().max(on_a_stopped_broker);
        // An allocator rounds each batch up to its next size class.
        records + (overhead + records / 8).saturating_sub(FREE_OVERHEAD_BYTES)
    }
}
