//! Client quotas, and which of them applies to a client (KIP-546).

use std::collections::BTreeMap;
use std::fmt;

use imbl::OrdMap;

/// Whom quotas are for: each type of part with its name, or with none for the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QuotaEntity(pub BTreeMap<String, Option<String>>);

impl QuotaEntity {
    /// The type of the part that names a user.
    pub const USER: &str = "user";
    /// The type of the part that names a `client.id`.
    pub const CLIENT_ID: &str = "client-id";
    /// The type of the part that names an address.
    pub const IP: &str = "ip";

    /// The entity with these parts.
    pub fn of<'a>(parts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        Self(parts.into_iter().map(|(kind, name)| (kind.into(), name.map(String::from))).collect())
    }
}

/// Such as `client-id=app, user=<default>`. Names are as clients sent them, so escape the text.
impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts =
            self.0.iter().map(|(kind, name)| format!("{kind}={}", name.as_deref().unwrap_or("<default>")));
        f.write_str(&Vec::from_iter(parts).join(", "))
    }
}

/// What a quota limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QuotaKey {
    /// Bytes of Produce requests a second.
    ProducerByteRate,
    /// Bytes of Fetch responses a second.
    ConsumerByteRate,
    /// A share of a thread's time.
    RequestPercentage,
    /// Partitions created or deleted a second.
    ControllerMutationRate,
    /// An address's new connections a second.
    ConnectionCreationRate,
}

impl QuotaKey {
    /// Every key.
    pub const ALL: [Self; 5] = [
        Self::ProducerByteRate,
        Self::ConsumerByteRate,
        Self::RequestPercentage,
        Self::ControllerMutationRate,
        Self::ConnectionCreationRate,
    ];

    /// Kafka's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ProducerByteRate => "producer_byte_rate",
            Self::ConsumerByteRate => "consumer_byte_rate",
            Self::RequestPercentage => "request_percentage",
            Self::ControllerMutationRate => "controller_mutation_rate",
            Self::ConnectionCreationRate => "connection_creation_rate",
        }
    }
}

/// A client, as quotas tell them apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requester {
    /// Its principal's name, without `User:`.
    pub user: String,
    /// Its `client.id`.
    pub client_id: String,
}

/// A cluster's quotas.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quotas(OrdMap<QuotaEntity, BTreeMap<String, f64>>);

impl Quotas {
    /// How many entities have quotas.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Each entity with its quotas.
    pub fn iter(&self) -> impl Iterator<Item = (&QuotaEntity, &BTreeMap<String, f64>)> {
        self.0.iter()
    }

    /// One quota of exactly this entity.
    pub fn get(&self, entity: &QuotaEntity, key: &str) -> Option<f64> {
        self.0.get(entity)?.get(key).copied()
    }

    /// The quota in force for a client, and the entity under which its usage is counted.
    ///
    /// That has the client's own names where the quota's entity has defaults, so each client gets its own allowance.
    pub fn of_client(&self, key: QuotaKey, client: &Requester) -> Option<(f64, QuotaEntity)> {
        let choices = |kind, name| [Some((kind, Some(name))), Some((kind, None)), None];
        let users = choices(QuotaEntity::USER, client.user.as_str());
        let ids = choices(QuotaEntity::CLIENT_ID, client.client_id.as_str());
        users.into_iter().flat_map(|user| ids.map(|id| (user, id))).find_map(|(user, id)| {
            let limit = self.get(&QuotaEntity::of(user.into_iter().chain(id)), key.name())?;
            Some((limit, QuotaEntity::of(user.and(users[0]).into_iter().chain(id.and(ids[0])))))
        })
    }

    /// How many connections a second an address may make.
    pub fn of_address(&self, address: &str) -> Option<f64> {
        let key = QuotaKey::ConnectionCreationRate.name();
        [Some(address), None]
            .into_iter()
            .find_map(|it| self.get(&QuotaEntity::of([(QuotaEntity::IP, it)]), key))
    }

    pub(crate) fn set(&mut self, entity: QuotaEntity, key: &str, value: Option<f64>) {
        let mut values = self.0.remove(&entity).unwrap_or_default();
        match value {
            Some(value) => values.insert(key.into(), value),
            None => values.remove(key),
        };
        if !values.is_empty() {
            self.0.insert(entity, values);
        }
    }
}
