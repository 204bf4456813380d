//! The settings that limit connections and rates.

use std::net::IpAddr;
use std::time::Duration;

use mootlog_base::RateWindow;

use super::definition::Value;
use super::keys::{self, Key};
use super::{Settings, SettingsView};

impl Settings {
    /// The window that these two settings describe.
    pub fn window(&self, samples: &Key<usize>, sample: &Key<Duration>) -> RateWindow {
        RateWindow { samples: self.get(samples).try_into().unwrap_or(u32::MAX), sample: self.get(sample) }
    }
}

impl SettingsView<'_> {
    /// How many connections a broker holds from this address.
    pub fn max_connections_from(&self, host: &str) -> usize {
        let list = self.get(keys::MAX_CONNECTIONS_PER_IP_OVERRIDES);
        let own = overrides(&list).flatten().filter(|(address, _)| host.parse() == Ok(*address)).last();
        own.map_or_else(|| self.get(keys::MAX_CONNECTIONS_PER_IP), |(_, limit)| limit)
    }
}

/// Kafka asks the DNS about any name, which a deterministic cluster cannot.
fn overrides(list: &str) -> impl Iterator<Item = Option<(IpAddr, usize)>> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).map(|item| {
        let (host, limit) = item.rsplit_once(':')?;
        let host =
            if host.trim() == "localhost" { "127.0.0.1" } else { host.trim().trim_matches(['[', ']']) };
        Some((host.parse().ok()?, limit.trim().parse().ok()?))
    })
}

pub(super) fn check_overrides(value: Value<'_>) -> Result<(), String> {
    let is_readable = overrides(&value.to_string()).all(|item| item.is_some());
    is_readable.then_some(()).ok_or_else(|| "a list of ADDRESS:COUNT, with no host name but localhost".into())
}
