//! Kafka's settings: which exist, what values they take, and which value is in force.
//!
//! [`Settings`] holds what a cluster starts with. A [`SettingsView`] lays over it what the metadata log has
//! changed since. Both are read through the typed constants in [`keys`].
//!
//! ```
//! use std::time::Duration;
//! use mootlog_protocol::settings::{SettingEffect, Settings, keys};
//!
//! let mut settings = Settings::for_brokers(3);
//! assert_eq!(settings.set("replica.lag.time.max.ms", "4000")?, SettingEffect::Applied);
//! settings.check()?;
//! assert_eq!(settings.get(keys::REPLICA_LAG_TIME_MAX), Duration::from_secs(4));
//! # Ok::<(), mootlog_protocol::settings::SettingError>(())
//! ```

mod absent;
mod catalog;
mod check;
mod defaults;
mod definition;
mod describe;
mod dormant;
mod error;
mod group;
mod jaas;
pub mod keys;
mod limits;
mod listeners;
#[cfg(test)]
mod manual;
mod principals;
mod properties;
mod releases;
mod schema;
mod security;
mod share;
#[cfg(test)]
mod tests;
mod topic;
mod view;

use mootlog_base::{NodeId, last_mentions};
use mootlog_metadata::{Configs, MetadataImage};
use serde::{Deserialize, Serialize};

use catalog::Support;

use crate::Release;

pub use catalog::is_secret;
pub use describe::Described;
pub use error::SettingError;
pub use jaas::Jaas;
use keys::Key;
pub use principals::PrincipalRules;
pub use security::{HIDDEN, ListenerView, Mechanism, Offer, Sasl, SecurityProtocol};

pub use listeners::{Address, Listener};
pub use properties::{MAX_PROPERTIES_BYTES, Property, parse_properties};
pub use schema::{check_name, has_effect};
pub use share::{OffsetReset, ShareSettings};
pub use view::{GroupView, SettingsView, TopicView};

/// The broker settings that a cluster starts with. All its nodes share them, and each reads them as its release does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Settings {
    release: Release,
    brokers: usize,
    given: Configs,
    /// Where our defaults differ from Kafka's. They are stored so that a recording keeps those it was made with.
    defaults: Configs,
    /// The passwords and keys, in whose place `given` has [`HIDDEN`].
    #[serde(skip)]
    secrets: security::Secrets,
}

/// What came of a setting that was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the user must be told of a setting that has no effect"]
pub enum SettingEffect {
    /// It does what it does in Kafka.
    Applied,
    /// It means nothing here, for this reason.
    Ignored(&'static str),
}

impl Settings {
    /// The defaults for a cluster of this many brokers.
    pub fn for_brokers(brokers: usize) -> Self {
        Self::new(Release::default(), brokers)
    }

    /// The same, for a cluster that begins as this release.
    pub fn new(release: Release, brokers: usize) -> Self {
        let (given, defaults) = (Configs::new(), Configs::new());
        let mut settings = Self { release, brokers, given, defaults, secrets: Default::default() };
        settings.defaults = defaults::ours(&settings);
        settings
    }

    /// Sets one of Kafka's broker settings. Once all are set, [`Settings::check`] judges them together.
    pub fn set(&mut self, name: &str, value: &str) -> Result<SettingEffect, SettingError> {
        let (name, value) = (name.trim(), value.trim());
        let support = catalog::check(name, value, self.release)?;
        // What Kafka does not define is never read again, and may be a secret that a recording must not hold.
        if catalog::find(catalog::unprefixed(name)).is_some() {
            // Kafka looks for a listener's name in small letters.
            let name = name.to_ascii_lowercase();
            let shown = if is_secret(&name) { self.secrets.keep(&name, value)? } else { value };
            self.given.insert(name, shown.into());
            self.defaults = defaults::ours(self);
        }
        Ok(match support {
            Support::Implemented => SettingEffect::Applied,
            Support::Inert(reason) => SettingEffect::Ignored(reason),
            Support::Missing(_) => SettingEffect::Ignored("it asks for the default"),
        })
    }

    /// Sets all that a `server.properties` file holds, and returns the names of those that have no effect.
    ///
    /// A file that was written for a real broker may hold any plug-in's settings, so an unknown name is an error only
    /// if it is a near miss of a known one. After an error, which names the line, nothing has changed.
    pub fn set_properties(&mut self, file: &[u8]) -> Result<Vec<String>, SettingError> {
        let mut changed = self.clone();
        let mut ignored = Vec::new();
        for Property { line, name, value } in last_mentions(parse_properties(file)?, |it| it.name.clone()) {
            match changed.set(&name, &value) {
                Ok(SettingEffect::Applied) => {}
                Ok(SettingEffect::Ignored(_)) => ignored.push(name),
                Err(SettingError::Unknown { .. }) if is_for_a_plug_in(&name) => ignored.push(name),
                Err(error) => return Err(error.at_line(line)),
            }
        }
        *self = changed;
        Ok(ignored)
    }

    /// The release that reads them.
    pub fn release(&self) -> Release {
        self.release
    }

    /// The same settings, on a node that runs another release.
    #[must_use]
    pub fn read_by(&self, release: Release) -> Self {
        Self { release, ..self.clone() }
    }

    /// How many brokers the cluster has.
    pub fn brokers(&self) -> usize {
        self.brokers
    }

    /// The settings that were given, by name. A secret's value is [`HIDDEN`].
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        self.given.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// A setting's value at the start. For one that can change later, ask a [`SettingsView`].
    pub fn get<T>(&self, key: &Key<T>) -> T {
        self.at_start().get(key)
    }

    /// A broker's rack. Broker 1 takes the first of those in `broker.rack`, broker 2 the next, and so on around.
    pub fn rack(&self, broker: NodeId) -> Option<String> {
        let list = self.get(keys::BROKER_RACK);
        let racks: Vec<&str> = list.split(',').map(str::trim).filter(|rack| !rack.is_empty()).collect();
        let turn = usize::try_from(broker.0).ok()?.checked_sub(1)?.checked_rem(racks.len())?;
        Some(racks[turn].into())
    }

    /// The settings in force on `node`, which has replayed the metadata log up to `image`.
    pub fn view<'a>(&'a self, node: NodeId, image: &'a MetadataImage) -> SettingsView<'a> {
        SettingsView::new(self, node, Some(image))
    }

    /// The settings in force before the metadata log has changed any.
    pub fn at_start(&self) -> SettingsView<'_> {
        SettingsView::new(self, NodeId::NONE, None)
    }
}

/// A plug-in's setting has a name of words between dots. Anything else means that this is no settings file.
fn is_for_a_plug_in(name: &str) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    is_plain && name.contains('.') && !catalog::is_near_miss(name)
}

/// Settings as a file holds them.
#[derive(Deserialize)]
struct Unchecked {
    #[serde(default)]
    release: Release,
    brokers: usize,
    given: Configs,
    defaults: Configs,
}

impl TryFrom<Unchecked> for Settings {
    type Error = SettingError;

    fn try_from(Unchecked { release, brokers, given, defaults }: Unchecked) -> Result<Self, SettingError> {
        for (name, value) in given.iter().chain(&defaults) {
            catalog::check(name, value, release)?;
        }
        Ok(Self { release, brokers, given, defaults, secrets: Default::default() })
    }
}
