//! Records about the cluster as a whole, and about the log itself.

use mootlog_base::{BrokerEpoch, NodeId, ProducerId};

use crate::ConfigResource;

/// Sets or removes one setting.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct ConfigRecord {
    /// Kafka's number for the kind of resource; see [`ConfigResource`].
    #[prost(int32, tag = 1)]
    pub resource_type: i32,
    /// The resource's name.
    #[prost(string, tag = 2)]
    pub resource_name: String,
    /// The setting.
    #[prost(string, tag = 3)]
    pub key: String,
    /// Its value, or none to remove it.
    #[prost(string, optional, tag = 4)]
    pub value: Option<String>,
}

impl ConfigRecord {
    /// Sets `key` on `resource`, or removes it.
    pub fn new(resource: &ConfigResource, key: impl Into<String>, value: Option<String>) -> Self {
        Self { resource_type: resource.kind(), resource_name: resource.name(), key: key.into(), value }
    }

    /// What the setting belongs to.
    pub fn resource(&self) -> ConfigResource {
        ConfigResource::new(self.resource_type, &self.resource_name)
    }
}

/// Finalises a feature's level (KIP-584).
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct FeatureLevelRecord {
    /// The feature, such as `metadata.version`.
    #[prost(string, tag = 1)]
    pub name: String,
    /// Its level; 0 switches it off.
    #[prost(int32, tag = 2)]
    pub level: i32,
}

/// Gives a broker a block of producer ids.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct ProducerIdsRecord {
    /// The broker that asked; none in a snapshot.
    #[prost(message, required, tag = 1)]
    pub broker: NodeId,
    /// That broker's epoch.
    #[prost(message, required, tag = 2)]
    pub broker_epoch: BrokerEpoch,
    /// The first id of the block after this one.
    #[prost(message, required, tag = 3)]
    pub next_producer_id: ProducerId,
}

/// Takes an offset and changes nothing.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct NoOpRecord {}

/// Opens a transaction: the records up to its end apply together or not at all (KIP-868).
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct BeginTransactionRecord {
    /// What it is for.
    #[prost(string, optional, tag = 1)]
    pub name: Option<String>,
}

/// Commits the open transaction.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct EndTransactionRecord {}

/// Discards the open transaction.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct AbortTransactionRecord {
    /// Why.
    #[prost(string, optional, tag = 1)]
    pub reason: Option<String>,
}
