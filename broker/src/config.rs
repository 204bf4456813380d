//! What a broker starts with.

use mootlog_base::{NodeId, Uuid};
use mootlog_metadata::record::Endpoint;
use mootlog_protocol::Release;
use mootlog_protocol::settings::Settings;
use mootlog_storage::AddedTime;

/// All that a broker is told before it has read the metadata log.
#[derive(Clone, Debug)]
pub struct BrokerConfig {
    /// Its node id.
    pub id: NodeId,
    /// The cluster that it belongs to.
    pub cluster_id: Uuid,
    /// The voters of the metadata quorum.
    pub controllers: Vec<NodeId>,
    /// What it tells clients, for each listener.
    pub endpoints: Vec<Endpoint>,
    /// How much of its release it lists.
    pub listing: Listing,
    /// Kafka's broker settings, and the release that it behaves as.
    pub settings: Settings,
    /// The time that a test has added to the cluster's.
    pub added_time: AddedTime,
}

impl BrokerConfig {
    /// The release of Kafka that it behaves as.
    pub fn release(&self) -> Release {
        self.settings.release()
    }
}

/// What ApiVersions and DescribeConfigs list. A recording must get the replies that it was made with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// As [`Listing::Implemented`], without the APIs of logins, tokens and quotas.
    WithoutSecurity,
    /// Neither the APIs nor the settings of features that are off, and only the feature levels in force.
    Implemented,
    /// All that the release has.
    Whole,
}
