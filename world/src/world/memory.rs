//! The limit on what a cluster in memory stores, past which it refuses writes instead of being killed.
//!
//! The world estimates the use from the sizes of logs and tables, and never asks the allocator, so that a recorded
//! run meets the limit at the same request again. A write carries the room that is left with it.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ErrorCode, MonoTime, NodeId, PartitionId, TopicName};
use mootlog_broker::Broker;
use mootlog_metadata::quorum::NewTopic;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::Request;

use super::World;
use crate::CommandError;

/// This much overhead is part of an idle program's size, so that even a small limit leaves room for records.
const FREE_OVERHEAD_BYTES: u64 = 256 << 10;
/// Groups and transactions may exceed the limit by an eighth, or by this much, so that consumers can go on.
const MIN_COORDINATOR_BYTES: u64 = 1 << 20;
/// New replicas take memory and no room on a disk, so a request for them counts as at least this much drift.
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
    pub(super) fn limit_memory(&mut self, broker: NodeId, request: &mut Request) -> Result<(), ErrorCode> {
        if self.config.memory_limit.is_none() {
            return Ok(());
        }
        let (error, replicas) = match request {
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
            | Request::AddOffsetsToTxn(_) => (ErrorCode::COORDINATOR_NOT_AVAILABLE, 0),
            Request::ConsumerGroupHeartbeat(it) if it.member_epoch == 0 => {
                (ErrorCode::COORDINATOR_NOT_AVAILABLE, 0)
            }
            Request::InitProducerId(it) if it.transactional_id.is_some() => {
                (ErrorCode::COORDINATOR_NOT_AVAILABLE, 0)
            }
            Request::CreateTopics(it) => {
                let replicas = it.topics.iter().map(|topic| {
                    let assigned = topic.assignments.iter().map(|it| it.broker_ids.len()).sum();
                    self.new_replicas(&topic.name, topic.num_partitions, topic.replication_factor, assigned)
                });
                (ErrorCode::POLICY_VIOLATION, replicas.sum())
            }
            Request::CreatePartitions(it) => {
                let replicas = it.topics.iter().filter_map(|wanted| {
                    let topic = self.image().topic_named(&wanted.name)?;
                    let added =
                        u64::try_from(wanted.count).ok()?.checked_sub(topic.partitions().count() as u64)?;
                    Some(added * topic.partitions().next()?.1.replicas.len() as u64)
                });
                (ErrorCode::POLICY_VIOLATION, replicas.sum())
            }
            Request::Metadata(it) if it.allow_auto_topic_creation => {
                let names = it.topics.iter().flatten().filter_map(|topic| topic.name.as_ref());
                let names = names.filter(|name| !TopicName::is_internal(name));
                let replicas = names.map(|name| self.new_replicas(name, -1, -1, 0)).sum::<u64>();
                // The topics that exist are still described, and the others stay unknown.
                if replicas > 0
                    && self.config.settings.view(broker, self.image()).get(keys::AUTO_CREATE_TOPICS)
                {
                    it.allow_auto_topic_creation = self.may_grow(replicas);
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        if self.may_grow(replicas) { Ok(()) } else { Err(error) }
    }

    /// Applies the limit to the command that creates a topic.
    pub(super) fn admit_topic(&mut self, topic: &NewTopic) -> Result<(), CommandError> {
        let assigned = topic.assignment.iter().map(|(_, replicas)| replicas.len()).sum();
        let replicas = self.new_replicas(&topic.name, topic.partitions, topic.replication_factor, assigned);
        if replicas == 0 || self.may_grow(replicas) {
            return Ok(());
        }
        Err(CommandError::Refused(format!(
            "cannot create {}: its {replicas} replicas would exceed the memory limit",
            topic.name
        )))
    }

    /// How many replicas the creation of a topic would add. A negative count stands for the default.
    fn new_replicas(&self, name: &str, partitions: i32, replication_factor: i16, assigned: usize) -> u64 {
        if self.image().topic_named(name).is_some() {
            return 0;
        } else if assigned > 0 {
            return assigned as u64;
        }
        let defaults = self.config.settings.at_start();
        let partitions = if partitions < 0 { defaults.get(keys::NUM_PARTITIONS) } else { partitions };
        let copies = if replication_factor < 0 {
            defaults.get(keys::DEFAULT_REPLICATION_FACTOR)
        } else {
            replication_factor
        };
        // The controller refuses more copies than there are brokers, with an error that says so.
        if copies as usize > self.config.broker_ids().count() { 0 } else { partitions as u64 * copies as u64 }
    }

    /// Whether state other than records may grow, by this many new replicas or by a little.
    fn may_grow(&mut self, replicas: u64) -> bool {
        let Some(limit) = self.config.memory_limit else { return true };
        let incoming = replicas.saturating_mul(Broker::REPLICA_BYTES as u64);
        if replicas > 0 {
            self.memory.drift += incoming.clamp(TOPIC_DRIFT_BYTES, u64::from(u32::MAX));
        }
        let (ceiling, needed) =
            (limit.saturating_add((limit / 8).max(MIN_COORDINATOR_BYTES)), incoming.max(1));
        let fits = self.make_room(ceiling, needed) >= needed;
        if !fits {
            self.note_fullness(true, limit);
        } else if replicas > 0 {
            // The last count lacks the replicas that are about to be created.
            self.memory.counted_at = None;
        }
        fits
    }

    /// The room below `limit`. If it is less than `needed`, what DeleteRecords has deleted is freed first.
    fn make_room(&mut self, limit: u64, needed: u64) -> u64 {
        if self.room_below(limit) < needed {
            self.with_awake_brokers(Broker::remove_deleted);
        }
        self.room_below(limit)
    }

    /// How many more bytes of records may be stored, for a write that brings `incoming`.
    pub(super) fn memory_room(&mut self, incoming: u64) -> u64 {
        let Some(limit) = self.config.memory_limit else { return u64::MAX };
        let room = self.make_room(limit, incoming);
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
