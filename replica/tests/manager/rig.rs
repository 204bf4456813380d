//! Three managers, one metadata log, and a network that moves only when told to.

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{BrokerEpoch, ErrorCode, NodeId, Now, Offset, PartitionId, PartitionIndex, TopicId, Uuid};
use mootlog_metadata::record::{
    MetadataRecord, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord, TopicRecord,
};
use mootlog_metadata::{IsrProposal, Loader, MetadataBatch, MetadataDelta, MetadataImage};
use mootlog_replica::{
    Acks, Effect, Leadership, Partition, ReplicaConfig, ReplicaManager, ReplicaMessage, Transition,
};
use mootlog_storage::{BatchBuilder, MemoryDisk, Origin};

pub(crate) const ORDERS: PartitionId =
    PartitionId { topic: TopicId(Uuid::from_u128(7)), index: PartitionIndex(0) };

/// A delta with the image that it led to.
pub(crate) type Update = (MetadataDelta, MetadataImage);

pub(crate) struct Rig {
    pub(crate) now: Now,
    pub(crate) managers: [ReplicaManager; 3],
    pub(crate) disks: [Arc<MemoryDisk>; 3],
    pub(crate) proposals: Vec<IsrProposal>,
    pub(crate) completed: Vec<Result<(), ErrorCode>>,
    /// Messages to or from this broker are kept in `held`.
    pub(crate) cut_off: Option<usize>,
    pub(crate) held: Vec<(usize, usize, ReplicaMessage)>,
    pub(crate) created: Update,
    loader: Loader,
}

pub(crate) fn nodes(ids: &[i32]) -> Vec<NodeId> {
    ids.iter().copied().map(NodeId).collect()
}

pub(crate) fn isr(ids: &[i32]) -> PartitionChangeRecord {
    PartitionChangeRecord::new(ORDERS).with_isr(nodes(ids))
}

pub(crate) fn elect(id: i32) -> PartitionChangeRecord {
    PartitionChangeRecord::new(ORDERS).with_leader(NodeId(id))
}

impl Rig {
    /// Brokers 0, 1 and 2, of which `replicas` hold the partition and the first of those leads.
    pub(crate) fn new(replicas: &[i32]) -> Self {
        let disks = [0; 3].map(|_| Arc::new(MemoryDisk::new()));
        let managers =
            [0, 1, 2].map(|id| ReplicaManager::new(ReplicaConfig::new(NodeId(id as i32)), disks[id].clone()));
        let mut rig = Self {
            now: Now::default(),
            managers,
            disks,
            proposals: Vec::new(),
            completed: Vec::new(),
            cut_off: None,
            held: Vec::new(),
            created: Update::default(),
            loader: Loader::new(),
        };
        let mut records: Vec<MetadataRecord> =
            (0..3).map(|id| RegisterBrokerRecord::new(NodeId(id), BrokerEpoch(id.into())).into()).collect();
        records.extend([
            TopicRecord::new("orders", ORDERS.topic).into(),
            PartitionRecord::new(ORDERS, nodes(replicas)).into(),
        ]);
        rig.created = rig.commit(records);
        rig.apply_everywhere(&rig.created.clone());
        rig
    }

    /// Adds to the metadata log, and tells nobody.
    pub(crate) fn commit(&mut self, records: Vec<MetadataRecord>) -> Update {
        let delta = self.loader.load([&MetadataBatch::new(self.loader.next_offset(), records)]).unwrap();
        (delta, self.loader.image().clone())
    }

    pub(crate) fn apply(&mut self, broker: usize, (delta, image): &Update) -> Option<Transition> {
        self.managers[broker].apply(delta, image, self.now).pop()
    }

    pub(crate) fn apply_everywhere(&mut self, update: &Update) -> [Option<Transition>; 3] {
        let transitions = [0, 1, 2].map(|broker| self.apply(broker, update));
        self.deliver();
        transitions
    }

    pub(crate) fn change(&mut self, record: impl Into<MetadataRecord>) -> [Option<Transition>; 3] {
        let update = self.commit(vec![record.into()]);
        self.apply_everywhere(&update)
    }

    /// Writes one record with acks=all, whose outcome lands in `completed`.
    pub(crate) fn produce(&mut self, broker: usize) {
        let batch = BatchBuilder::new().record(self.now.wall, None, Some(b"tea")).build_checked();
        let manager = &mut self.managers[broker];
        let appended = manager.append(ORDERS, batch, Origin::Coordinator, Acks::All, self.now).unwrap();
        manager.await_commit(ORDERS, appended.last_offset.next(), Duration::from_secs(600), self.now);
        self.deliver();
    }

    /// Moves messages until there are none, and returns how many effects there were.
    pub(crate) fn deliver(&mut self) -> usize {
        let mut count = 0;
        while let Some((from, effect)) =
            (0..3).find_map(|id| Some((id, self.managers[id].poll_effect(self.now)?)))
        {
            count += 1;
            assert!(count < 10_000, "the managers spin");
            match effect {
                Effect::Send { to, message } if [Some(from), Some(to.0 as usize)].contains(&self.cut_off) => {
                    self.held.push((from, to.0 as usize, message));
                }
                Effect::Send { to, message } => {
                    self.managers[to.0 as usize].receive(NodeId(from as i32), message, self.now)
                }
                Effect::AlterPartition(proposals) => self.proposals.extend(proposals),
                Effect::Completed { result, .. } => self.completed.push(result),
                _ => {}
            }
        }
        count
    }

    /// Ends the cut, and delivers what it held back.
    pub(crate) fn heal(&mut self) {
        self.cut_off = None;
        for (from, to, message) in std::mem::take(&mut self.held) {
            self.managers[to].receive(NodeId(from as i32), message, self.now);
        }
        self.deliver();
    }

    pub(crate) fn advance(&mut self, seconds: u64) {
        let end = self.now.mono + Duration::from_secs(seconds);
        while let Some(due) =
            self.managers.iter().filter_map(ReplicaManager::next_deadline).min().filter(|due| *due <= end)
        {
            self.now = self.now + (due - self.now.mono);
            self.managers.iter_mut().for_each(|manager| manager.fire_timers(self.now));
            self.deliver();
        }
        self.now = self.now + (end - self.now.mono);
    }

    pub(crate) fn replica(&self, broker: usize) -> &Partition {
        self.managers[broker].partition(ORDERS).unwrap()
    }

    pub(crate) fn leadership(&self, broker: usize) -> &Leadership {
        self.replica(broker).leadership().unwrap()
    }

    pub(crate) fn epochs(&self, broker: usize) -> Vec<(i32, i64)> {
        self.replica(broker)
            .log()
            .epoch_entries()
            .iter()
            .map(|entry| (entry.epoch.0, entry.start_offset.0))
            .collect()
    }

    pub(crate) fn high_watermark(&self, broker: usize) -> Offset {
        self.replica(broker).log().high_watermark()
    }
}
