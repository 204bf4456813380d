//! What a controller is told at start.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{ApiError, NodeId};

use crate::change::Defaults;
use crate::features::{ELR_VERSION, GROUP_VERSION, METADATA_VERSION, TRANSACTION_VERSION};
use crate::record::SupportedFeature;
use crate::{ConfigResource, Configs};

/// The features of a new Kafka 4.1 cluster.
const FEATURES: [(&str, i32); 4] =
    [(METADATA_VERSION, 27), (ELR_VERSION, 1), (GROUP_VERSION, 1), (TRANSACTION_VERSION, 2)];

/// Knows which settings exist and what they may hold. The controller itself reads only a few of them.
pub trait ConfigSchema: fmt::Debug + Send + Sync {
    /// Judges all the settings that `resource` would have after a change. The error goes to the client.
    fn validate(&self, resource: &ConfigResource, configs: &Configs) -> Result<(), ApiError>;

    /// If `key` holds a list, its default, with commas between the items. Only a list can be appended to.
    fn list_default(&self, resource: &ConfigResource, key: &str) -> Option<String>;
}

/// One controller's static settings. Where the metadata log holds a value for a topic or the cluster, that wins.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ControllerConfig {
    /// This controller.
    pub id: NodeId,
    /// Every controller, this one included.
    pub voters: Vec<NodeId>,
    /// Checks the settings that clients ask for.
    pub schema: Arc<dyn ConfigSchema>,
    /// `broker.session.timeout.ms`: how long a broker may be silent before it is fenced.
    pub session_timeout: Duration,
    /// Raft's unit of time. A leader is heard from every 2 ticks, and replaced after 6 to 11 silent ones.
    pub election_tick: Duration,
    /// `min.insync.replicas`, which a new cluster copies into its log.
    pub min_insync_replicas: usize,
    /// `unclean.leader.election.enable`.
    pub unclean_leader_election: bool,
    /// Whether that setting elects anybody, as it does in KRaft only from Kafka 3.9 (KAFKA-12670).
    pub obeys_unclean_setting: bool,
    /// The levels that a new cluster finalises.
    pub initial_features: Vec<(&'static str, i32)>,
    /// The levels at which this controller can run.
    pub supported_features: Vec<SupportedFeature>,
    /// Whether a feature that it does not know may be set to level 0.
    pub turns_off_unknown_features: bool,
    /// `num.partitions`.
    pub num_partitions: i32,
    /// `default.replication.factor`.
    pub default_replication_factor: i16,
    /// `auto.leader.rebalance.enable`.
    pub auto_leader_rebalance: bool,
    /// `leader.imbalance.check.interval.seconds`.
    pub leader_rebalance_interval: Duration,
    /// `unclean.leader.election.interval.ms`: how often partitions without a leader are looked at again.
    pub unclean_sweep_interval: Duration,
    /// `delete.topic.enable`.
    pub delete_topic_enable: bool,
    /// `controller.quota.window.num` times its `size.seconds`: how long a client may save up its mutation quota.
    pub mutation_window: Duration,
    /// A snapshot replaces the log once that holds this many bytes, and three records for each partition.
    pub snapshot_threshold_bytes: usize,
    /// The most partitions that all topics may have together.
    pub max_partitions: usize,
    /// Whether committed batches are kept until they are [polled](crate::quorum::ControllerNode::poll_committed).
    pub observe_commits: bool,
}

impl ControllerConfig {
    /// Kafka's defaults, except for shorter waits and a shorter log.
    pub fn new(id: NodeId, voters: impl IntoIterator<Item = NodeId>, schema: Arc<dyn ConfigSchema>) -> Self {
        Self {
            id,
            voters: voters.into_iter().collect(),
            schema,
            session_timeout: Duration::from_secs(1),
            election_tick: Duration::from_millis(100),
            min_insync_replicas: 1,
            unclean_leader_election: false,
            obeys_unclean_setting: true,
            initial_features: FEATURES.into(),
            supported_features: FEATURES.map(|(name, level)| SupportedFeature::new(name, 0..=level)).into(),
            turns_off_unknown_features: false,
            num_partitions: 1,
            default_replication_factor: 1,
            auto_leader_rebalance: true,
            leader_rebalance_interval: Duration::from_secs(300),
            unclean_sweep_interval: Duration::from_secs(300),
            delete_topic_enable: true,
            mutation_window: Duration::from_secs(11),
            snapshot_threshold_bytes: 2 << 20,
            max_partitions: 1_000_000,
            observe_commits: false,
        }
    }

    /// It, with what depends on the release taken from `other`.
    pub(crate) fn with_release_of(&self, other: &Self) -> Self {
        Self {
            schema: other.schema.clone(),
            obeys_unclean_setting: other.obeys_unclean_setting,
            supported_features: other.supported_features.clone(),
            turns_off_unknown_features: other.turns_off_unknown_features,
            ..self.clone()
        }
    }

    pub(super) fn defaults(&self) -> Defaults {
        let Self { min_insync_replicas, unclean_leader_election, obeys_unclean_setting, .. } = *self;
        Defaults { min_insync_replicas, unclean_leader_election, obeys_unclean_setting }
    }

    /// Names what would keep a controller from running.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let mut voters = self.voters.clone();
        voters.sort();
        voters.dedup();
        let periods = [self.election_tick, self.leader_rebalance_interval, self.unclean_sweep_interval];
        if !voters.contains(&self.id) {
            Err("a controller must be one of the voters")
        } else if voters.len() < self.voters.len() || voters[0].known().is_none() {
            Err("the voters' ids must be distinct and not negative")
        } else if periods.iter().chain([&self.session_timeout]).any(|period| period.as_millis() == 0) {
            Err("a controller's timeouts and intervals must be at least a millisecond")
        } else {
            Ok(())
        }
    }
}
