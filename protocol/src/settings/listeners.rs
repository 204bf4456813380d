//! The listeners that `listeners` and `advertised.listeners` ask for.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use super::keys::{self, Key};
use super::{SecurityProtocol, SettingError, Settings};

/// One listener of broker 1. Each further broker takes the next port, unless the port is 0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listener {
    /// Its name, in capitals.
    pub name: String,
    /// What its clients speak.
    pub protocol: SecurityProtocol,
    /// Where it listens, if `listeners` is set.
    pub bind: Option<Address>,
    /// What it tells clients, if `advertised.listeners` names it.
    pub advertised: Option<Address>,
}

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Address {
    /// A name or an address, without brackets. It may be empty.
    pub host: String,
    /// 0 stands for any free one.
    pub port: u16,
}

impl Settings {
    /// The listeners for clients, in the order given. Without `listeners` there is one, named `PLAINTEXT`.
    pub fn listeners(&self) -> Result<Vec<Listener>, SettingError> {
        let new = |name: String, bind| {
            Ok(Listener { protocol: self.protocol_of(&name)?, name, bind, advertised: None })
        };
        let bound = self.client_addresses(keys::LISTENERS)?.into_iter();
        let mut listeners: Vec<Listener> =
            bound.map(|(name, address)| new(name, Some(address))).collect::<Result<_, SettingError>>()?;
        if listeners.is_empty() {
            listeners.push(new("PLAINTEXT".into(), None)?);
        }
        for (name, address) in self.client_addresses(keys::ADVERTISED_LISTENERS)? {
            let listener = listeners.iter_mut().find(|listener| listener.name == name).ok_or_else(|| {
                SettingError::Conflict(format!("advertised.listeners names {name}, which listeners does not"))
            })?;
            if address.host == "0.0.0.0" {
                return Err(SettingError::invalid(
                    "advertised.listeners",
                    "0.0.0.0",
                    "a host that clients reach",
                ));
            }
            listener.advertised = Some(address);
        }
        self.check_ports(&listeners)?;
        Ok(listeners)
    }

    /// The entries of a list of listeners, without those that are for controllers.
    fn client_addresses(&self, key: &Key<String>) -> Result<Vec<(String, Address)>, SettingError> {
        const MAX_LISTENERS: usize = 64;
        let controllers = self.get(keys::CONTROLLER_LISTENER_NAMES).to_ascii_uppercase();
        let text = self.get(key);
        if items(&text).count() > MAX_LISTENERS {
            return Err(SettingError::invalid(
                key.name(),
                &text,
                format!("at most {MAX_LISTENERS} listeners"),
            ));
        }
        let mut entries: Vec<(String, Address)> = Vec::new();
        for item in items(&text) {
            let (name, address) = parse_entry(item)
                .ok_or_else(|| SettingError::invalid(key.name(), item, "like NAME://HOST:PORT"))?;
            if entries.iter().any(|(earlier, _)| *earlier == name) {
                return Err(SettingError::Conflict(format!("{} names {name} twice", key.name())));
            }
            if name != "CONTROLLER" && !items(&controllers).any(|controller| controller == name) {
                entries.push((name, address));
            }
        }
        Ok(entries)
    }

    fn protocol_of(&self, listener: &str) -> Result<SecurityProtocol, SettingError> {
        let map = self.get(keys::LISTENER_PROTOCOLS).to_ascii_uppercase();
        let protocols: BTreeMap<&str, &str> =
            items(&map).filter_map(|item| item.split_once(':')).map(|(a, b)| (a.trim(), b.trim())).collect();
        let Some(word) = protocols.get(listener) else {
            return Ok(SecurityProtocol::named(listener).unwrap_or_default());
        };
        let expected = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";
        SecurityProtocol::named(word)
            .ok_or_else(|| SettingError::invalid(keys::LISTENER_PROTOCOLS.name(), word, expected))
    }

    fn check_ports(&self, listeners: &[Listener]) -> Result<(), SettingError> {
        let brokers = self.brokers;
        let conflict = |what: String| {
            Err(SettingError::Conflict(format!(
                "{what}: each listener takes {brokers} ports, one for each broker"
            )))
        };
        for (position, listener) in listeners.iter().enumerate() {
            let mut addresses = listener.bind.iter().chain(&listener.advertised);
            if addresses.any(|address| usize::from(address.port).saturating_add(brokers) > 1 << 16) {
                return conflict(format!("the ports of listener {} run past 65535", listener.name));
            }
            let overlaps = |other: &&Listener| match (&listener.bind, &other.bind) {
                (Some(a), Some(b)) => {
                    a.port != 0 && b.port != 0 && usize::from(a.port.abs_diff(b.port)) < brokers
                }
                _ => false,
            };
            if let Some(other) = listeners[..position].iter().find(overlaps) {
                return conflict(format!(
                    "the ports of listeners {} and {} overlap",
                    other.name, listener.name
                ));
            }
        }
        Ok(())
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn parse_entry(entry: &str) -> Option<(String, Address)> {
    let (name, address) = entry.split_once("://")?;
    let (host, port) = address.rsplit_once(':')?;
    let address = Address::new(host, port)?;
    (!name.is_empty() && is_plain(name, "_-.")).then(|| (name.to_ascii_uppercase(), address))
}

impl Address {
    /// Reads `HOST` or `HOST:PORT`. An IPv6 address needs brackets only before a port. Without a port it gets 0.
    pub fn parse(text: &str) -> Option<Self> {
        let has_port = text.contains("]:") || text.matches(':').count() == 1;
        let (host, port) = text.rsplit_once(':').filter(|_| has_port).unwrap_or((text, "0"));
        Self::new(host, port).filter(|address| !address.host.is_empty())
    }

    fn new(host: &str, port: &str) -> Option<Self> {
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_host = match host.split('%').next() {
            Some(ip) if host.contains(':') => ip.parse::<Ipv6Addr>().is_ok() && is_plain(host, "_-.:%"),
            _ => is_plain(host, "_-."),
        };
        is_host.then_some(Self { host: host.into(), port: port.parse().ok()? })
    }
}

fn is_plain(text: &str, extra: &str) -> bool {
    text.len() < 256 && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

#[test]
fn an_address_may_have_a_port_and_brackets() {
    let read = |text| Address::parse(text).map(|it| format!("{} {}", it.host, it.port));
    for (text, expected) in [
        ("host", "host 0"),
        ("host:1234", "host 1234"),
        ("::1", "::1 0"),
        ("[::1]", "::1 0"),
        ("[::1]:9", "::1 9"),
    ] {
        assert_eq!(read(text).as_deref(), Some(expected));
    }
    for text in ["", ":9", "host:", "host:65536", "a:1:2", "[::1", "a b", "a,b", "PLAINTEXT://host:9092"] {
        assert_eq!(read(text), None, "{text}");
    }
}
