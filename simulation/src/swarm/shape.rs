//! The cluster and the topics of a seed.

use mootlog_base::Rng;

use super::one_of;

#[derive(Debug)]
pub(super) struct Shape {
    /// The `cluster` line.
    pub(super) cluster: String,
    pub(super) brokers: u64,
    pub(super) topics: Vec<Topic>,
    /// When the workload and the faults start and end, in milliseconds.
    pub(super) start: u64,
    pub(super) end: u64,
}

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) name: &'static str,
    pub(super) partitions: u64,
    /// The `create-topic` line.
    pub(super) creation: String,
}

impl Shape {
    pub(super) fn draw(seed: u64) -> Self {
        let rng = &mut Rng::new(seed, "shape");
        let brokers = one_of(rng, &[3, 3, 4, 5]);
        let cluster = format!(
            "cluster seed={seed} brokers={brokers} latency=100us..2ms client-latency=100us..2ms split-frames \
             replica.lag.time.max.ms=1000"
        );
        let partitions = rng.range(1..=2);
        let creation = format!("create-topic orders:{partitions}:3 min.insync.replicas=2");
        Self {
            cluster,
            brokers,
            topics: vec![Topic { name: "orders", partitions, creation }],
            start: 500,
            end: 12_000,
        }
    }

    pub(super) fn any_time(&self, rng: &mut Rng) -> u64 {
        rng.range(self.start..=self.end)
    }

    pub(super) fn any_broker(&self, rng: &mut Rng) -> u64 {
        rng.range(1..=self.brokers)
    }

    pub(super) fn any_partition(&self, rng: &mut Rng) -> String {
        let topic = &self.topics[rng.index(self.topics.len())];
        format!("{}-{}", topic.name, rng.below(topic.partitions))
    }
}
