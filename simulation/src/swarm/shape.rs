//! The cluster and the topics of a seed.

use kafka_protocol::messages::ApiKey;
use mootlog_base::{RarePath, Rng};
use mootlog_protocol::Release;
use mootlog_storage::Codec;

use super::one_of;

#[derive(Debug)]
pub(super) struct Shape {
    /// The `cluster` line.
    pub(super) cluster: String,
    /// The release that it begins as.
    pub(super) release: Release,
    pub(super) has_share_group: bool,
    pub(super) brokers: u64,
    pub(super) controllers: u64,
    pub(super) topics: Vec<Topic>,
    /// Whether the run may do what costs Kafka committed records: unclean elections, and hurting several disks.
    pub(super) lossy: bool,
    /// `replica.lag.time.max.ms`.
    pub(super) lag: u64,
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

/// Broker settings, each with its odds of being drawn and its values.
const BROKER_SETTINGS: &[(&str, u64, &[&str])] = &[
    ("replica.fetch.max.bytes", 4, &["1", "1000"]),
    ("replica.fetch.response.max.bytes", 8, &["1", "2000"]),
    ("replica.fetch.wait.max.ms", 4, &["100"]),
    ("replica.high.watermark.checkpoint.interval.ms", 2, &["200", "1000"]),
    ("leader.imbalance.check.interval.seconds", 3, &["1", "3"]),
    ("metadata.log.max.record.bytes.between.snapshots", 6, &["300", "2000"]),
    ("replica.socket.timeout.ms", 4, &["500", "2000"]),
    ("replica.fetch.backoff.ms", 4, &["100"]),
    ("unclean.leader.election.interval.ms", 4, &["700"]),
    ("controlled.shutdown.enable", 12, &["false"]),
    ("producer.id.expiration.check.interval.ms=500 producer.id.expiration.ms", 10, &["300", "2000"]),
];
const UPKEEP: &str =
    "log.initial.task.delay.ms=100 log.retention.check.interval.ms=400 log.cleaner.backoff.ms=700";

impl Shape {
    pub(super) fn draw(seed: u64) -> Self {
        let rng = &mut Rng::new(seed, "shape");
        let (brokers, controllers) =
            (one_of(rng, &[1, 2, 3, 3, 3, 3, 3, 3, 4, 4, 5, 7]), one_of(rng, &[1, 1, 3]));
        let (lossy, lag) = (rng.one_in(3), one_of(rng, &[500, 500, 1000, 3000]));
        let names = &["orders", "events"][..1 + usize::from(rng.one_in(3))];
        let topics = names.iter().map(|name| Topic::draw(name, brokers, lossy, rng)).collect();
        let up_to_default = &Release::ALL[..=Release::default() as usize];
        let older = rng.one_in(5).then(|| one_of(rng, up_to_default));
        let with_shares = super::shares::release(seed).filter(|_| older.is_none());
        let release = older.or(with_shares).unwrap_or_default();
        let cluster = format!(
            "cluster seed={seed} brokers={brokers} controllers={controllers} kafka-version={release} replica.lag.time.max.ms={lag} {}",
            conditions(rng)
        );
        let start = if controllers == 1 { 200 } else { 1000 };
        Self {
            cluster,
            release,
            has_share_group: with_shares.is_some(),
            brokers,
            controllers,
            topics,
            lossy,
            lag,
            start,
            end: start + rng.range(6_000..=20_000),
        }
    }

    /// Whether a write can name its topic by id, so that it is never taken by a later topic of that name.
    pub(super) fn has_topic_ids(&self) -> bool {
        self.release.api(ApiKey::Produce).is_some_and(|api| api.versions.contains(&13))
    }

    pub(super) fn any_time(&self, rng: &mut Rng) -> u64 {
        rng.range(self.start..=self.end)
    }

    pub(super) fn any_broker(&self, rng: &mut Rng) -> u64 {
        rng.range(1..=self.brokers)
    }

    pub(super) fn any_controller(&self, rng: &mut Rng) -> u64 {
        mootlog_world::FIRST_CONTROLLER.0 as u64 + rng.below(self.controllers)
    }

    pub(super) fn any_topic(&self, rng: &mut Rng) -> &Topic {
        &self.topics[rng.index(self.topics.len())]
    }

    pub(super) fn any_partition(&self, rng: &mut Rng) -> String {
        let topic = self.any_topic(rng);
        format!("{}-{}", topic.name, rng.below(topic.partitions))
    }
}

fn conditions(rng: &mut Rng) -> String {
    let latencies = ["50us..300us", "100us..2ms", "100us..2ms", "1ms..15ms"];
    let mut words =
        vec![format!("latency={} client-latency={}", one_of(rng, &latencies), one_of(rng, &latencies))];
    words.extend(["split-frames", "torn-writes"].into_iter().filter(|_| rng.one_in(2)).map(String::from));
    let rare = Vec::from_iter(RarePath::ALL.iter().filter(|_| rng.one_in(4)).map(|path| path.name()));
    words.extend((!rare.is_empty()).then(|| format!("rare={}", rare.join(","))));
    for (key, odds, values) in BROKER_SETTINGS {
        words.extend(rng.one_in(*odds).then(|| format!("{key}={}", one_of(rng, values))));
    }
    // Frequent checks find verifications under way, of which none may expire so soon.
    if rng.one_in(20) && !words.iter().any(|it| it.starts_with("producer.id.expiration")) {
        words.push("producer.id.expiration.check.interval.ms=30".into());
    }
    words.push(UPKEEP.into());
    words.join(" ")
}

impl Topic {
    fn draw(name: &'static str, brokers: u64, lossy: bool, rng: &mut Rng) -> Self {
        let (partitions, replicas) =
            (one_of(rng, &[1, 1, 2, 3]), one_of(rng, &[1, 2, 3, 3, 3, 3, 3, 5]).min(brokers));
        let min_isr = one_of(rng, &[1, 2, 2, 3]).min(replicas);
        let mut words =
            vec![format!("create-topic {name}:{partitions}:{replicas} min.insync.replicas={min_isr}")];
        let mut sometimes = |rng: &mut Rng, odds: u64, key: &str, values: &[&str]| {
            words.extend(rng.one_in(odds).then(|| format!("{key}={}", one_of(rng, values))));
        };
        if rng.one_in(2) {
            sometimes(rng, 1, "internal.segment.bytes", &["3000", "5000", "12000"]);
            sometimes(rng, 4, "retention.ms", &["300", "2000"]);
            sometimes(rng, 4, "retention.bytes", &["1", "8000"]);
            sometimes(rng, 4, "segment.ms", &["400", "3000"]);
            if rng.one_in(2) {
                sometimes(rng, 1, "cleanup.policy", &["compact", "compact,delete"]);
                sometimes(rng, 1, "min.cleanable.dirty.ratio", &["0.1", "0.1", "0.1", "0.6"]);
                sometimes(rng, 2, "delete.retention.ms", &["0", "1000"]);
                sometimes(rng, 4, "min.compaction.lag.ms", &["1000"]);
                sometimes(rng, 4, "max.compaction.lag.ms", &["1500"]);
            }
        }
        sometimes(rng, 4, "max.message.bytes", &["2500"]);
        sometimes(rng, 4, "index.interval.bytes", &["1", "500"]);
        sometimes(rng, 8, "flush.messages", &["1", "50"]);
        sometimes(rng, 8, "flush.ms", &["0", "200"]);
        sometimes(rng, 8, "message.timestamp.type", &["LogAppendTime"]);
        sometimes(rng, 8, "compression.type", &Codec::ALL.map(Codec::name));
        if lossy {
            sometimes(rng, 2, "unclean.leader.election.enable", &["true"]);
        }
        Self { name, partitions, creation: words.join(" ") }
    }
}
