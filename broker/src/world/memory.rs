//! The limit on what a cluster in memory stores, past which it refuses writes instead of being killed.

use std::collections::BTreeMap;

use mootlog_base::PartitionId;

use super::World;
use crate::wire::Request;

/// Counting what is stored visits every written log, so it is done only when the limit may have been reached.
#[derive(Debug, Default)]
pub(super) struct MemoryUse {
    /// What was stored at the last count, and every byte that has been produced since.
    at_most: u64,
    full: bool,
}

impl World {
    /// Tells the broker that is about to take `request` whether it may store more records.
    pub(super) fn check_memory(&mut self, slot: usize, request: &Request) {
        let (Some(limit), Request::Produce(request)) = (self.config.memory_limit, request) else { return };
        let partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
        let incoming: u64 = partitions.map(|(_, records)| records.len() as u64).sum();
        // A topic that decompresses its batches stores more than was sent, which the disk shows.
        self.memory.at_most = self.memory.at_most.max(self.machines[slot].disk.used_bytes());
        if self.memory.at_most + incoming > limit {
            self.memory.at_most = self.stored_bytes();
        }
        let full = self.memory.at_most + incoming > limit;
        if std::mem::replace(&mut self.memory.full, full) != full {
            let news = if full {
                "refusing writes until retention or deletion frees room"
            } else {
                "taking writes again"
            };
            tracing::warn!(
                "{} bytes are stored and the memory limit is {limit}: {news}",
                self.memory.at_most
            );
        }
        self.memory.at_most += if full { 0 } else { incoming };
        if let Some(broker) = self.machines[slot].broker_mut() {
            broker.services.out_of_memory = full;
        }
    }

    /// Replicas share their bytes, so each partition counts once, at its longest log.
    fn stored_bytes(&self) -> u64 {
        let (mut longest, mut on_a_stopped_broker) = (BTreeMap::<PartitionId, u64>::new(), 0);
        for machine in self.machines.iter().filter(|machine| !machine.is_controller()) {
            match machine.broker().filter(|broker| broker.is_serving()) {
                Some(broker) => broker.replicas().written_partitions().for_each(|replica| {
                    let size = longest.entry(replica.id()).or_default();
                    *size = replica.log().size_bytes().max(*size);
                }),
                None => on_a_stopped_broker = machine.disk.used_bytes().max(on_a_stopped_broker),
            }
        }
        longest.values().sum::<u64>().max(on_a_stopped_broker)
    }
}
