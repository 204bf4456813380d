//! Whether settings that are each valid also hold together.

use std::time::Duration;

use super::keys::{self, Key};
use super::{SettingError, Settings, catalog};

type Span = &'static Key<Duration>;

/// The first may not exceed the second.
const AT_MOST: [(Span, Span); 7] = [
    (keys::REPLICA_FETCH_WAIT_MAX, keys::REPLICA_SOCKET_TIMEOUT),
    (keys::REPLICA_FETCH_WAIT_MAX, keys::REPLICA_LAG_TIME_MAX),
    (keys::GROUP_MIN_SESSION_TIMEOUT, keys::GROUP_MAX_SESSION_TIMEOUT),
    (keys::CONSUMER_MIN_HEARTBEAT_INTERVAL, keys::CONSUMER_HEARTBEAT_INTERVAL),
    (keys::CONSUMER_HEARTBEAT_INTERVAL, keys::CONSUMER_MAX_HEARTBEAT_INTERVAL),
    (keys::CONSUMER_MIN_SESSION_TIMEOUT, keys::CONSUMER_SESSION_TIMEOUT),
    (keys::CONSUMER_SESSION_TIMEOUT, keys::CONSUMER_MAX_SESSION_TIMEOUT),
];

/// The first must be less than the second.
const LESS: [(Span, Span); 2] = [
    (keys::BROKER_HEARTBEAT_INTERVAL, keys::BROKER_SESSION_TIMEOUT),
    (keys::CONSUMER_HEARTBEAT_INTERVAL, keys::CONSUMER_SESSION_TIMEOUT),
];

const REPLICATION_FACTORS: [&Key<i16>; 3] = [
    keys::DEFAULT_REPLICATION_FACTOR,
    keys::OFFSETS_TOPIC_REPLICATION_FACTOR,
    keys::TRANSACTION_TOPIC_REPLICATION_FACTOR,
];

impl Settings {
    /// Checks the settings against one another and against the number of brokers.
    pub fn check(&self) -> Result<(), SettingError> {
        // They were judged as they were set, but perhaps by another release.
        self.given().try_for_each(|(name, value)| catalog::check(name, value, self.release).map(drop))?;
        self.check_order(&AT_MOST, Duration::le, "may not exceed")?;
        self.check_order(&LESS, Duration::lt, "must be less than")?;
        for key in REPLICATION_FACTORS {
            let (name, replicas, brokers) = (key.name(), self.get(key), self.brokers);
            if usize::from(replicas.unsigned_abs()) > brokers {
                let message =
                    format!("{name}={replicas} needs {replicas} brokers, and the cluster has {brokers}");
                return Err(SettingError::Conflict(message));
            }
        }
        if !self.get(keys::GROUP_PROTOCOLS).iter().any(|protocol| protocol == "classic") {
            let name = keys::GROUP_PROTOCOLS.name();
            return Err(SettingError::Conflict(format!("{name} must include classic")));
        }
        if self.get(keys::CONSUMER_ASSIGNORS).is_empty() {
            return Err(SettingError::invalid(keys::CONSUMER_ASSIGNORS.name(), "", "uniform, range or both"));
        }
        self.at_start().topic_defaults().check()?;
        self.listeners()?.iter().try_for_each(|listener| self.sasl(listener).map(drop))
    }

    fn check_order(
        &self,
        pairs: &[(Span, Span)],
        holds: fn(&Duration, &Duration) -> bool,
        must: &str,
    ) -> Result<(), SettingError> {
        let show = |key: Span| format!("{}={}", key.name(), self.get(key).as_millis());
        match pairs.iter().find(|(low, high)| !holds(&self.get(low), &self.get(high))) {
            Some((low, high)) => Err(SettingError::Conflict(format!("{} {must} {}", show(low), show(high)))),
            None => Ok(()),
        }
    }
}
