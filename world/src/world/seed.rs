//! The commands that write and delete records through a partition's leader.

use std::collections::BTreeMap;
use std::fmt::Display;

use mootlog_base::{NodeId, Offset, PartitionId, PartitionIndex, TopicName, TopicPartition};
use mootlog_broker::Broker;
use mootlog_replica::Acks;
use mootlog_storage::{Record, RecordHeader};

use super::commands::Pending;
use super::{NodeStatus, World};
use crate::command::{CommandError, Data, SeedRecord, SeedRecords};

impl World {
    pub(super) fn seed(&mut self, seed: &SeedRecords) -> Result<Pending, CommandError> {
        let count = self.topic_named(&seed.topic)?.partition_count();
        let mut by_partition = BTreeMap::from_iter(seed.partition.map(|index| (index, Vec::new())));
        for record in &seed.records {
            let index = seed.partition.unwrap_or_else(|| partition_of(record.key.as_deref(), count));
            by_partition.entry(index).or_default().push(to_record(record));
        }
        // All are checked before any is appended, so that a refusal leaves nothing written.
        let (acks, mut checked) = (if seed.leader_only { Acks::Leader } else { Acks::All }, Vec::new());
        for (index, records) in by_partition {
            let name = TopicPartition::new(seed.topic.clone(), index);
            checked
                .push((self.as_leader("write to", &name, |it, id| it.check_seed(id, &records, acks))?, name));
        }
        let size = checked.iter().flat_map(|(batches, _)| batches).map(|it| it.header().size() as u64).sum();
        if size > self.memory_room(size) {
            return Err(CommandError::Refused(format!(
                "cannot write to {}: the memory limit has been reached",
                seed.topic
            )));
        }
        let mut ends = Vec::new();
        for (batches, name) in checked {
            let (epoch, end) = self.as_leader("write to", &name, |it, id| it.seed(id, batches, acks))?;
            ends.extend((acks == Acks::All).then_some((name, epoch, end)));
        }
        Ok(self.await_replication(ends))
    }

    pub(super) fn delete_records(
        &mut self,
        name: TopicPartition,
        before: Option<Offset>,
    ) -> Result<Pending, CommandError> {
        // As in the request, -1 stands for the high watermark.
        let before = before.filter(|offset| *offset != Offset::NONE);
        let start = self.as_leader("delete records of", &name, |it, id| it.delete_before(id, before))?;
        Ok(self.await_deletion(name, start))
    }

    /// Has the leader of a client's partition do something. `doing` completes "cannot ... the partition".
    fn as_leader<T, E: Display>(
        &mut self,
        doing: &str,
        name: &TopicPartition,
        act: impl FnOnce(&mut Broker, PartitionId) -> Result<T, E>,
    ) -> Result<T, CommandError> {
        let (leader, id): (NodeId, _) =
            self.leader_replica(name).map(|(leader, replica)| (leader, replica.id()))?;
        let refused = |why: &dyn Display| CommandError::Refused(format!("cannot {doing} {name}: {why}"));
        let (status, mut outcome) = (self.machines[leader].status(), None);
        if TopicName::is_internal(&name.topic) {
            return Err(refused(&"only a coordinator may"));
        } else if status == NodeStatus::Running {
            self.with_broker(leader, |broker| outcome = Some(act(broker, id)));
        }
        let outcome = outcome.ok_or_else(|| refused(&format!("its leader, broker {leader}, is {status}")))?;
        outcome.map_err(|error| refused(&error))
    }
}

fn to_record(SeedRecord { key, value, headers }: &SeedRecord) -> Record {
    let bytes = |data: &Option<Data>| data.as_ref().map(|data| data.0.clone());
    let headers =
        headers.iter().map(|(name, value)| RecordHeader { key: name.0.clone(), value: bytes(value) });
    Record { key: bytes(key), value: bytes(value), headers: headers.collect(), ..Record::default() }
}

/// Where Kafka's Java producer sends a key. It keeps to one partition for the records of a batch that have none.
fn partition_of(key: Option<&[u8]>, partitions: usize) -> PartitionIndex {
    PartitionIndex(key.map_or(0, |key| (murmur2(key) & 0x7fff_ffff) as usize % partitions) as i32)
}

/// The 32-bit MurmurHash2, with Kafka's seed.
fn murmur2(key: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (word ^ word >> 24).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        hash ^= tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = hash.wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MULTIPLIER);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    /// The hashes are what `Utils.murmur2` of Kafka 4.1 returns.
    #[test]
    fn a_key_hashes_as_in_kafka() {
        for (key, hash) in [
            ("21", -973932308),
            ("abc", 479470107),
            ("foobar", -790332482),
            ("a-little-bit-long-string", -985981536),
        ] {
            assert_eq!(super::murmur2(key.as_bytes()) as i32, hash, "{key}");
        }
    }
}
