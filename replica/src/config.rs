//! A manager's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{NodeId, Probes, TopicName};
use mootlog_metadata::{ConfigResource, MetadataImage};
use mootlog_storage::{AddedTime, LogConfig};

use crate::ThrottledReplicas;

/// The broker settings that replication uses. [`ReplicaConfig::new`] gives Kafka's defaults.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// The broker whose replicas these are.
    pub broker: NodeId,
    /// `replica.lag.time.max.ms`
    pub max_lag: Duration,
    /// `replica.fetch.wait.max.ms`
    pub fetch_wait: Duration,
    /// `replica.fetch.max.bytes`
    pub fetch_partition_bytes: usize,
    /// `replica.fetch.response.max.bytes`
    pub fetch_response_bytes: usize,
    /// `replica.fetch.backoff.ms`
    pub fetch_backoff: Duration,
    /// `replica.socket.timeout.ms`: how long past its wait a fetch may go unanswered.
    pub fetch_timeout: Duration,
    /// `replica.high.watermark.checkpoint.interval.ms`
    pub checkpoint_interval: Duration,
    /// `log.initial.task.delay.ms`
    pub initial_task_delay: Duration,
    /// `log.retention.check.interval.ms`
    pub retention_interval: Duration,
    /// `log.cleaner.backoff.ms`; none if `log.cleaner.enable` is false.
    pub cleaner_interval: Option<Duration>,
    /// `producer.id.expiration.check.interval.ms`
    pub producer_expiry_interval: Duration,
    /// Whether the high watermark stands still below `min.insync.replicas`, as it does from Kafka 3.7 (KIP-966).
    pub watermark_needs_min_isr: bool,
    /// Where a simulator sees marks and plants bugs.
    pub probes: Probes,
    /// The time that a test has added to the cluster's.
    pub added_time: AddedTime,
    pub(crate) topics: TopicConfigSource,
}

/// The settings of one topic that its replicas use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TopicConfig {
    /// What storage acts on.
    pub log: Arc<LogConfig>,
    /// `min.insync.replicas`
    pub min_isr: usize,
    /// `leader.replication.throttled.replicas`
    pub throttled_leaders: ThrottledReplicas,
    /// `follower.replication.throttled.replicas`
    pub throttled_followers: ThrottledReplicas,
}

type Resolve = dyn Fn(&MetadataImage, &TopicName) -> TopicConfig + Send + Sync;

#[derive(Clone)]
pub(crate) struct TopicConfigSource(pub(crate) Arc<Resolve>);

impl ReplicaConfig {
    /// Kafka's defaults. Of a topic's settings, only `min.insync.replicas` is read from the image.
    pub fn new(broker: NodeId) -> Self {
        let log = Arc::new(LogConfig::default());
        let topics = move |image: &MetadataImage, topic: &TopicName| {
            let min_isr = [ConfigResource::Topic(topic.clone()), ConfigResource::Cluster]
                .iter()
                .find_map(|resource| image.configs(resource).get("min.insync.replicas")?.parse().ok());
            TopicConfig::new(log.clone(), min_isr.unwrap_or(1))
        };
        Self {
            broker,
            max_lag: Duration::from_secs(30),
            fetch_wait: Duration::from_millis(500),
            fetch_partition_bytes: 1 << 20,
            fetch_response_bytes: 10 << 20,
            fetch_backoff: Duration::from_secs(1),
            fetch_timeout: Duration::from_secs(30),
            checkpoint_interval: Duration::from_secs(5),
            initial_task_delay: Duration::from_secs(30),
            retention_interval: Duration::from_secs(300),
            cleaner_interval: Some(Duration::from_secs(15)),
            producer_expiry_interval: Duration::from_secs(600),
            watermark_needs_min_isr: true,
            probes: Probes::default(),
            added_time: AddedTime::default(),
            topics: TopicConfigSource(Arc::new(topics)),
        }
    }

    /// Says how to find a topic's settings. It is asked for a new replica, and when a setting changes.
    #[must_use]
    pub fn with_topic_configs(
        self,
        resolve: impl Fn(&MetadataImage, &TopicName) -> TopicConfig + Send + Sync + 'static,
    ) -> Self {
        Self { topics: TopicConfigSource(Arc::new(resolve)), ..self }
    }
}

impl TopicConfig {
    /// A topic's settings.
    pub fn new(log: Arc<LogConfig>, min_isr: usize) -> Self {
        Self {
            log,
            min_isr,
            throttled_leaders: ThrottledReplicas::None,
            throttled_followers: ThrottledReplicas::None,
        }
    }
}

impl fmt::Debug for TopicConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TopicConfigSource")
    }
}
