//! What a broker starts with.

use mootlog_base::{NodeId, Uuid};
use mootlog_metadata::record::Endpoint;
use mootlog_protocol::settings::Settings;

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
    /// Kafka's broker settings.
    pub settings: Settings,
}
