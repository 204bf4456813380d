//! What a world is made of.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::{NodeId, Rng, Uuid};
use mootlog_broker::{BrokerConfig, Listing};
use mootlog_metadata::record::Endpoint;
use mootlog_protocol::Release;
use mootlog_protocol::settings::Settings;
use mootlog_storage::AddedTime;
use serde::{Deserialize, Serialize};

use super::{ChaosConfig, WorldError};
use crate::command::FIRST_CONTROLLER;

const MAX_CONTROLLERS: usize = 9;

/// Everything that a world's behaviour depends on, besides its inputs and what its disks hold.
///
/// Recordings store it, so a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WorldConfig {
    /// Kafka's broker settings, the number of brokers, and the release that they begin as.
    pub settings: Settings,
    /// How many controllers vote on the metadata log.
    pub controllers: usize,
    /// The source of all randomness. Two worlds on the same disks must not share it, or their ids collide.
    pub seed: u64,
    /// The cluster's id.
    pub cluster_id: Uuid,
    /// What each broker tells clients, for each listener.
    pub endpoints: Vec<Advertised>,
    /// How long a message between two nodes takes; each is drawn from this range.
    pub latency: RangeInclusive<Duration>,
    /// Whether a power cut may leave part of an unsynced write, as opposed to none of it.
    pub torn_writes: bool,
    /// The most memory that records, counted once for each partition, and the state kept about them may take.
    #[serde(default)]
    pub memory_limit: Option<u64>,
    /// The faults that the world inflicts on itself. See [`WorldConfig::set_chaos`].
    pub chaos: Option<ChaosConfig>,
    /// Whether the driver makes the brokers' certificates, and so can carry out `serve-certificate`.
    #[serde(default)]
    pub has_own_authority: bool,
    /// Whether clients reach the brokers through ports that somebody forwards, and so may not reach a new address.
    #[serde(default)]
    pub is_behind_proxy: bool,
    /// The brokers, once they are no longer those that the settings count.
    #[serde(default)]
    members: Option<BTreeSet<NodeId>>,
    /// False only in older recordings, whose brokers did not list these APIs.
    #[serde(default)]
    lists_security_apis: bool,
    /// False only in older recordings, whose brokers did not list what belongs to features that are off.
    #[serde(default)]
    lists_whole_release: bool,
}

/// Where clients of one listener reach one broker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Advertised {
    /// The broker.
    pub broker: NodeId,
    /// The listener's name.
    pub listener: String,
    /// The host.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl Advertised {
    /// `broker`, as its `listener` advertises it.
    pub fn new(broker: NodeId, listener: impl Into<String>, host: impl Into<String>, port: u16) -> Self {
        Self { broker, listener: listener.into(), host: host.into(), port }
    }
}

/// `host:port`, as a client's bootstrap list has it.
impl fmt::Display for Advertised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl WorldConfig {
    /// One controller and links without latency. Broker 1 advertises `broker-1:9092`, and so on.
    pub fn new(settings: Settings, seed: u64) -> Self {
        let mut config = Self {
            settings,
            controllers: 1,
            seed,
            cluster_id: Rng::new(seed, "cluster id").uuid(),
            endpoints: Vec::new(),
            latency: Duration::ZERO..=Duration::ZERO,
            torn_writes: false,
            memory_limit: None,
            chaos: None,
            has_own_authority: false,
            is_behind_proxy: false,
            members: None,
            lists_security_apis: true,
            lists_whole_release: true,
        };
        config.endpoints = config
            .broker_ids()
            .map(|id| Advertised::new(id, "PLAINTEXT", format!("broker-{id}"), 9092))
            .collect();
        config
    }

    /// The brokers' ids.
    pub fn broker_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        let counted = if self.members.is_some() { 0 } else { self.settings.brokers() };
        (1..FIRST_CONTROLLER.0).map(NodeId).take(counted).chain(self.members.clone().into_iter().flatten())
    }

    /// Has these brokers in place of those that the settings count. Each needs an endpoint before the world starts.
    pub fn set_brokers(&mut self, ids: impl IntoIterator<Item = NodeId>) {
        self.members = Some(ids.into_iter().collect());
    }

    pub(super) fn place_broker(&mut self, broker: NodeId, endpoints: Vec<Advertised>) {
        self.remove_broker(broker);
        self.set_brokers(self.broker_ids().chain([broker]));
        self.endpoints.extend(endpoints);
        self.endpoints.sort_by_key(|endpoint| endpoint.broker);
    }

    pub(super) fn remove_broker(&mut self, broker: NodeId) {
        self.set_brokers(self.broker_ids().filter(|id| *id != broker));
        self.endpoints.retain(|endpoint| endpoint.broker != broker);
    }

    /// The controllers' ids.
    pub fn controller_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (FIRST_CONTROLLER.0..).map(NodeId).take(self.controllers)
    }

    /// One broker's endpoints, in the order of the listeners.
    pub fn endpoints_of(&self, broker: NodeId) -> impl Iterator<Item = &Advertised> {
        self.endpoints.iter().filter(move |endpoint| endpoint.broker == broker)
    }

    pub(super) fn broker_config(&self, id: NodeId, release: Release, added_time: AddedTime) -> BrokerConfig {
        BrokerConfig {
            id,
            cluster_id: self.cluster_id,
            controllers: self.controller_ids().collect(),
            endpoints: self
                .endpoints_of(id)
                .map(|it| Endpoint::new(&it.listener, &it.host, it.port))
                .collect(),
            listing: match (self.lists_security_apis, self.lists_whole_release) {
                (false, _) => Listing::WithoutSecurity,
                (true, false) => Listing::Implemented,
                (true, true) => Listing::Whole,
            },
            settings: self.settings.read_by(release),
            added_time,
        }
    }

    /// Says what would keep a world from starting.
    pub fn check(&self) -> Result<(), WorldError> {
        let (brokers, most) = (self.settings.brokers(), FIRST_CONTROLLER.0 as usize - 1);
        if !(1..=most).contains(&brokers) {
            return Err(WorldError(format!("a cluster has 1 to {most} brokers, not {brokers}")));
        }
        let is_broker = |id: &NodeId| (1..FIRST_CONTROLLER.0).contains(&id.0);
        if self.members.as_ref().is_some_and(|ids| ids.is_empty() || !ids.iter().all(is_broker)) {
            return Err(WorldError(format!("a cluster needs a broker, and their ids are from 1 to {most}")));
        }
        if !(1..=MAX_CONTROLLERS).contains(&self.controllers) {
            return Err(WorldError(format!(
                "a cluster has 1 to {MAX_CONTROLLERS} controllers, not {}",
                self.controllers
            )));
        }
        if self.latency.is_empty() {
            return Err(WorldError(format!(
                "{:?} is no range of latencies: the least latency comes first",
                self.latency
            )));
        }
        if let Some(id) = self.broker_ids().find(|id| self.endpoints_of(*id).next().is_none()) {
            return Err(WorldError(format!("broker {id} has no endpoint")));
        }
        self.settings.check().map_err(|error| WorldError(error.to_string()))
    }
}
