//! Whether settings that are each valid also hold together.

use std::time::Duration;

use mootlog_metadata::features::SHARE_VERSION;

use super::keys::{self, Key};
use super::{SettingError, Settings, catalog, group};

type Span = &'static Key<Duration>;

/// The first may not exceed the second.
const AT_MOST: [(Span, Span); 3] = [
    (keys::REPLICA_FETCH_WAIT_MAX, keys::REPLICA_SOCKET_TIMEOUT),
    (keys::REPLICA_FETCH_WAIT_MAX, keys::REPLICA_LAG_TIME_MAX),
    (keys::GROUP_MIN_SESSION_TIMEOUT, keys::GROUP_MAX_SESSION_TIMEOUT),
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
        // A cluster that begins without share groups need not be fit for them.
        let shares =
            self.release.initial_features().iter().any(|(name, level)| *name == SHARE_VERSION && *level > 0);
        let view = self.at_start();
        for it in group::BOUNDED.iter().filter(|it| shares || !it.own.name.starts_with("share.")) {
            for pair in [[it.min, it.default], [it.default, it.max]] {
                let [(low, least), (high, most)] = pair.map(|it| (it.name, view.value(it).long()));
                if least > most {
                    return Err(SettingError::Conflict(format!(
                        "{low}={least} may not exceed {high}={most}"
                    )));
                }
            }
        }
        let less = LESS
            .into_iter()
            .chain(shares.then_some((keys::SHARE_HEARTBEAT_INTERVAL, keys::SHARE_SESSION_TIMEOUT)));
        self.check_order(&Vec::from_iter(less), Duration::lt, "must be less than")?;
        for key in
            REPLICATION_FACTORS.into_iter().chain(shares.then_some(keys::SHARE_TOPIC_REPLICATION_FACTOR))
        {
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
