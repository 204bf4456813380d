//! The limit on what a cluster in memory stores, past which it refuses writes instead of being killed.

use std::collections::BTreeMap;

use mootlog_base::{NodeId, PartitionId};
use mootlog_protocol::wire::Request;

use super::{Event, World};

/// Counting what is stored visits every written log, so it is done only when the limit may have been reached.
#[derive(Debug, Default)]
pub(super) struct MemoryUse {
    /// The broker that holds the room that is left: that of the last count, less all that was stored since.
    lent_to: Option<NodeId>,
    full: bool,
    /// Whether no log has changed since the last count, so that another would find the same.
    counted: bool,
}

impl MemoryUse {
    pub(super) fn observe(&mut self, event: &Event) {
        self.counted &= !matches!(event, Event::Replica { .. } | Event::Applied { .. } | Event::Node(..));
    }
}

impl World {
    /// Tells the broker that is about to take `request` how many more bytes it may store.
    pub(super) fn check_memory(&mut self, node: NodeId, request: &Request) {
        let (Some(limit), Request::Produce(request)) = (self.config.memory_limit, request) else { return };
        let partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
        let sent: u64 = partitions.map(|(_, records)| records.len() as u64).sum();
        // A batch that its topic decompresses needs more room than it seems to, which only a refusal shows.
        let wanted = self.machines[node].broker_mut().map(|it| it.take_memory_wanted());
        let incoming = sent.max(wanted.unwrap_or(0));
        let holder = self.memory.lent_to.replace(node).and_then(|holder| self.machines[holder].broker());
        // A broker that has restarted since knows of no limit, which calls for a count as well.
        let stays_full = self.memory.full && self.memory.counted;
        let left = holder.map(|broker| broker.memory_room());
        let left = left.filter(|room| *room <= limit && (*room >= incoming || stays_full));
        self.memory.counted |= left.is_none();
        let room = left.unwrap_or_else(|| limit.saturating_sub(self.stored_bytes()));
        let full = room < incoming;
        if std::mem::replace(&mut self.memory.full, full) != full {
            let news = if full {
                "refusing writes until retention or deletion frees room"
            } else {
                "taking writes again"
            };
            tracing::warn!("{room} bytes are left of the memory limit of {limit}: {news}");
        }
        if let Some(broker) = self.machines[node].broker_mut() {
            broker.set_memory_room(room);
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
