//! The admin APIs. A handler is a function of the request and of what the broker knows; one that changes the
//! cluster yields a request for the controller, and the way to turn its answer into the client's.

pub(super) mod acls;
pub(super) mod alter_configs;
pub(super) mod cluster;
pub(super) mod credentials;
pub(super) mod describe_configs;
pub(super) mod describe_topics;
pub(super) mod features;
mod forward;
pub(super) mod log_dirs;
pub(super) mod partitions;
pub(super) mod quotas;
pub(super) mod resource;
pub(super) mod share;
pub(super) mod streams;
#[cfg(test)]
mod tests;
pub(super) mod tokens;
pub(super) mod topics;
pub(super) mod voters;

use kafka_protocol::messages::BrokerId;
use mootlog_base::{NodeId, Uuid};
use mootlog_metadata::record::Endpoint;
use mootlog_metadata::{BrokerRegistration, MetadataImage};
use mootlog_protocol::Quirks;
use mootlog_protocol::settings::{Settings, SettingsView};
use mootlog_replica::ReplicaManager;

pub(crate) use forward::{Finish, Step};

use crate::Listing;
use crate::security::Rights;

/// What the broker knows while it handles one request.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub(crate) broker: NodeId,
    pub(crate) cluster_id: Uuid,
    /// The broker that clients are told is the controller.
    pub(crate) stand_in_controller: NodeId,
    pub(crate) image: &'a MetadataImage,
    pub(crate) replicas: &'a ReplicaManager,
    pub(crate) settings: &'a Settings,
    pub(crate) listing: Listing,
    pub(crate) listener: &'a str,
    pub(crate) version: i16,
    pub(crate) rights: Rights,
}

impl Context<'_> {
    fn view(&self) -> SettingsView<'_> {
        self.settings.view(self.broker, self.image)
    }

    fn quirks(&self) -> Quirks {
        self.settings.release().quirks()
    }

    /// The brokers that have the request's listener, each with its endpoint for it.
    fn listed_brokers(&self, with_fenced: bool) -> impl Iterator<Item = (&BrokerRegistration, &Endpoint)> {
        let brokers = self.image.brokers().filter(move |broker| with_fenced || !broker.fenced);
        brokers.filter_map(|broker| Some((broker, broker.endpoint(self.listener)?)))
    }
}

fn node_ids(ids: &[BrokerId]) -> Vec<NodeId> {
    ids.iter().map(|id| NodeId(id.0)).collect()
}

fn broker_ids(ids: &[NodeId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}
