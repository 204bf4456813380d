//! How fast partition changes go through the loader and a `ReplicaManager`: `cargo bench --bench replay`.
//!
//! The broker holds a replica of every partition. Half of the changes elect another leader, and the others shrink
//! or restore the ISR. Each figure is the best of many short rounds, which keeps a busy machine out of it.
#![allow(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mootlog_base::{BrokerEpoch, NodeId, Now, PartitionId, Rng, TopicId};
use mootlog_metadata::record::{
    MetadataRecord, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord, TopicRecord,
};
use mootlog_metadata::{Loader, MetadataBatch};
use mootlog_replica::{ReplicaConfig, ReplicaManager};
use mootlog_storage::MemoryDisk;

const BROKERS: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
const PARTITIONS_PER_TOPIC: usize = 100;
const CHANGES_PER_ROUND: usize = 5_000;
const ROUNDS: usize = 200;

/// Which partition a change falls on.
#[derive(Clone, Copy)]
enum Order {
    /// The next one, as when a controller takes a broker out of all its partitions.
    ByTopic,
    /// Any, which at 100,000 partitions misses the processor's caches at every step.
    Random,
}

struct Broker {
    loader: Loader,
    manager: ReplicaManager,
    /// Each partition, with the index of its leader and whether its ISR is whole.
    partitions: Vec<(PartitionId, usize, bool)>,
    last_changed: usize,
    rng: Rng,
}

impl Broker {
    fn new(partition_count: usize) -> Self {
        let mut rng = Rng::new(1, "replay");
        let register = |id| RegisterBrokerRecord::new(id, BrokerEpoch(0)).into();
        let (mut records, mut partitions) = (Vec::from(BROKERS.map(register)), Vec::new());
        for topic in 0..partition_count / PARTITIONS_PER_TOPIC {
            let topic_id = TopicId(rng.uuid());
            records.push(TopicRecord::new(format!("topic-{topic}"), topic_id).into());
            for index in 0..PARTITIONS_PER_TOPIC {
                let (id, leader) = (PartitionId::new(topic_id, index as i32), index % BROKERS.len());
                records.push(PartitionRecord::new(id, starting_with(leader)).into());
                partitions.push((id, leader, true));
            }
        }
        let manager = ReplicaManager::new(ReplicaConfig::new(BROKERS[0]), Arc::new(MemoryDisk::new()));
        let mut broker = Self { loader: Loader::new(), manager, partitions, last_changed: 0, rng };
        broker.deliver(&MetadataBatch::new(broker.loader.next_offset(), records));
        broker
    }

    fn change(&mut self, order: Order) -> MetadataRecord {
        self.last_changed = match order {
            Order::ByTopic => (self.last_changed + 1) % self.partitions.len(),
            Order::Random => self.rng.index(self.partitions.len()),
        };
        let (id, leader, is_whole) = &mut self.partitions[self.last_changed];
        let mut change = PartitionChangeRecord::new(*id);
        if self.rng.one_in(2) {
            *leader = (*leader + 1) % BROKERS.len();
            change = change.with_leader(BROKERS[*leader]);
        } else {
            *is_whole = !*is_whole;
        }
        change.with_isr(starting_with(*leader).take(if *is_whole { 3 } else { 2 })).into()
    }

    fn deliver(&mut self, batch: &MetadataBatch) -> usize {
        let delta = self.loader.load([batch]).expect("the log is sound");
        let transitions = self.manager.apply(&delta, self.loader.image(), Now::default());
        while black_box(self.manager.poll_effect(Now::default())).is_some() {}
        black_box(transitions).len()
    }

    fn round(&mut self, batch_size: usize, order: Order) -> Duration {
        let first = self.loader.next_offset();
        let batch = |start| {
            MetadataBatch::new(first + start as i64, (0..batch_size).map(|_| self.change(order)).collect())
        };
        let batches: Vec<_> = (0..CHANGES_PER_ROUND).step_by(batch_size).map(batch).collect();
        let start = Instant::now();
        let transitions: usize = batches.iter().map(|batch| self.deliver(batch)).sum();
        let elapsed = start.elapsed();
        assert!(transitions > CHANGES_PER_ROUND / 2, "the manager acts on the changes");
        elapsed
    }

    fn nanos_per_change(&mut self, batch_size: usize, order: Order) -> f64 {
        let best = (0..ROUNDS).map(|_| self.round(batch_size, order)).min().expect("there are rounds");
        best.as_nanos() as f64 / CHANGES_PER_ROUND as f64
    }
}

fn starting_with(leader: usize) -> impl Iterator<Item = NodeId> {
    BROKERS.into_iter().cycle().skip(leader).take(BROKERS.len())
}

fn main() {
    println!("            changes a second, in batches of 1,000    ns a change, one per delta");
    println!("partitions  {:>18} {:>18} {:>29}", "by topic", "random", "random");
    let [small, _, large] = [1_000, 10_000, 100_000].map(|partitions| {
        let mut broker = Broker::new(partitions);
        let [random, by_topic] =
            [Order::Random, Order::ByTopic].map(|order| 1e9 / broker.nanos_per_change(1_000, order));
        let single = broker.nanos_per_change(1, Order::Random);
        println!("{partitions:>10}  {by_topic:>18.0} {random:>18.0} {single:>29.0}");
        single
    });
    println!("one change at 100,000 partitions costs {:.1} times what it costs at 1,000", large / small);
}
