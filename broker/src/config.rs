//! What a broker starts with.

use mootlog_base::{NodeId, Uuid};
use mootlog_metadata::record::Endpoint;
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::Release;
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
    /// The release of Kafka that it behaves as.
    pub release: Release,
    /// Whether ApiVersions lists the APIs of logins, tokens and quotas, as it did not in older recordings.
    pub lists_security_apis: bool,
    /// Kafka's broker settings.
    pub settings: Settings,
    /// The time that a test has added to the cluster's.
    pub added_time: AddedTime,
}
