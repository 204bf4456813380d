//! How fast a broker takes new connections (KIP-612).

use std::time::Duration;

use mootlog_metadata::access::{QuotaEntity, QuotaKey};
use mootlog_protocol::settings::keys;

use super::rights::java_address;
use crate::Broker;

/// What becomes of a new connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Admission {
    /// How long it is left unread.
    pub delay: Duration,
    /// Whether it is then closed, since its address is over its quota.
    pub is_refused: bool,
}

impl Broker {
    /// Counts a new connection against the rates of this broker, of its listener and of its address.
    pub fn admit(&mut self, listener: &str, host: &str) -> Admission {
        let services = &mut self.services;
        let quotas = services.controller.image().access().quotas();
        let of_address =
            (quotas.count() > 0).then(|| quotas.of_address(host).or(quotas.of_address(&java_address(host))));
        let of_listener =
            services.config.settings.of_listener(listener).own(keys::MAX_CONNECTION_CREATION_RATE);
        let of_broker = services.view().get(keys::MAX_CONNECTION_CREATION_RATE);
        let (meters, now) = (&mut services.security.meters, services.now.mono);
        let mut count = |limit: Option<f64>, kind, name| {
            let quota = (limit?, QuotaEntity::of([(kind, Some(name))]));
            let excess =
                meters.count(QuotaKey::ConnectionCreationRate, quota, 1.0, kind == QuotaEntity::IP, now);
            // Kafka waits for at most one sample, so that a burst cannot shut a listener for long.
            Some(excess.min(meters.window.sample)).filter(|delay| !delay.is_zero())
        };
        if let Some(delay) = count(of_address.flatten(), QuotaEntity::IP, host) {
            return Admission { delay, is_refused: true };
        }
        let delay = count(of_broker, "broker", "").max(count(of_listener.flatten(), "listener", listener));
        Admission { delay: delay.unwrap_or_default(), is_refused: false }
    }
}
