//! Records about brokers.

use std::ops::RangeInclusive;

use mootlog_base::{BrokerEpoch, NodeId, Uuid};

/// Where clients reach a broker through one of its listeners.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct Endpoint {
    /// The listener's name.
    #[prost(string, tag = 1)]
    pub listener: String,
    /// The advertised host.
    #[prost(string, tag = 2)]
    pub host: String,
    /// The advertised port.
    #[prost(int32, tag = 3)]
    pub port: i32,
}

impl Endpoint {
    /// `listener`, advertised at `host` and `port`.
    pub fn new(listener: impl Into<String>, host: impl Into<String>, port: u16) -> Self {
        Self { listener: listener.into(), host: host.into(), port: port.into() }
    }
}

/// The levels of one feature at which a node can run.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct SupportedFeature {
    /// The feature.
    #[prost(string, tag = 1)]
    pub name: String,
    /// The lowest level, where 0 is off.
    #[prost(int32, tag = 2)]
    pub min: i32,
    /// The highest.
    #[prost(int32, tag = 3)]
    pub max: i32,
}

impl SupportedFeature {
    /// The feature `name`, at these levels.
    pub fn new(name: impl Into<String>, levels: RangeInclusive<i32>) -> Self {
        Self { name: name.into(), min: *levels.start(), max: *levels.end() }
    }

    /// The levels of `name` among those that a node supports. One that it does not list can only be off.
    pub fn levels_of(supported: &[Self], name: &str) -> RangeInclusive<i32> {
        supported.iter().find(|it| it.name == name).map_or(0..=0, |it| it.min..=it.max)
    }
}

/// Replaces a broker's whole registration.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct RegisterBrokerRecord {
    /// The broker.
    #[prost(message, required, tag = 1)]
    pub id: NodeId,
    /// Drawn afresh each time the broker's process starts.
    #[prost(message, required, tag = 2)]
    pub incarnation: Uuid,
    /// What its later requests must present.
    #[prost(message, required, tag = 3)]
    pub epoch: BrokerEpoch,
    /// Its listeners.
    #[prost(message, repeated, tag = 4)]
    pub endpoints: Vec<Endpoint>,
    /// Its `broker.rack`.
    #[prost(string, optional, tag = 5)]
    pub rack: Option<String>,
    /// A fenced broker is hidden from clients and is in no ISR.
    #[prost(bool, tag = 6)]
    pub fenced: bool,
    /// Whether it has asked to stop, and so may gain no leadership and join no ISR.
    #[prost(bool, tag = 7)]
    pub in_controlled_shutdown: bool,
    /// The feature levels at which it can run. A broker that lists none is taken to run at any.
    #[prost(message, repeated, tag = 8)]
    pub features: Vec<SupportedFeature>,
}

impl RegisterBrokerRecord {
    /// An unfenced broker with no listeners.
    pub fn new(id: NodeId, epoch: BrokerEpoch) -> Self {
        Self { id, epoch, ..Self::default() }
    }

    /// Whether it may lead partitions and join ISRs.
    pub fn is_active(&self) -> bool {
        !self.fenced && !self.in_controlled_shutdown
    }

    /// Its endpoint for this listener.
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

/// Forgets a broker.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct UnregisterBrokerRecord {
    /// The broker.
    #[prost(message, required, tag = 1)]
    pub id: NodeId,
    /// The registration that ends.
    #[prost(message, required, tag = 2)]
    pub epoch: BrokerEpoch,
}

/// Fences or unfences a broker, or starts its controlled shutdown: Kafka's BrokerRegistrationChange.
#[derive(Clone, PartialEq, Eq, prost::Message)]
#[non_exhaustive]
pub struct BrokerChangeRecord {
    /// The broker.
    #[prost(message, required, tag = 1)]
    pub id: NodeId,
    /// The registration that changes.
    #[prost(message, required, tag = 2)]
    pub epoch: BrokerEpoch,
    /// Whether it is now fenced, if that changes.
    #[prost(bool, optional, tag = 3)]
    pub fenced: Option<bool>,
    /// Whether it enters controlled shutdown. Only a new registration leaves it.
    #[prost(bool, tag = 4)]
    pub enters_controlled_shutdown: bool,
    /// Whether one of its log directories has failed (KIP-858). Only Kafka writes this.
    #[prost(bool, tag = 5)]
    pub lost_log_directory: bool,
}

impl BrokerChangeRecord {
    /// Fences the broker, or unfences it.
    pub fn fencing(id: NodeId, epoch: BrokerEpoch, fenced: bool) -> Self {
        Self { id, epoch, fenced: Some(fenced), ..Self::default() }
    }

    /// Starts the broker's controlled shutdown.
    pub fn controlled_shutdown(id: NodeId, epoch: BrokerEpoch) -> Self {
        Self { id, epoch, enters_controlled_shutdown: true, ..Self::default() }
    }
}
