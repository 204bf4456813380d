//! What a record did to brokers and settings. A delta only names them, so this remembers how they were.

use std::collections::BTreeMap;
use std::fmt;

use mootlog_base::{BrokerEpoch, NodeId};
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{BrokerRegistration, ConfigResource, Configs, MetadataDelta, MetadataImage};

use super::secret::masked;
use super::text::escaped;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Broker(NodeId, BrokerEvent),
    /// A key was set to this value, masked if need be, or removed.
    Setting(ConfigResource, String, Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BrokerEvent {
    /// A new process has registered under this id.
    Started(BrokerEpoch),
    /// The same process has registered again, as it does after an upgrade of the metadata version.
    Reregistered,
    Unregistered,
    Fenced,
    Unfenced,
    ShuttingDown,
    LostLogDirectory,
}

impl BrokerEvent {
    /// What `record` says of a broker, taken alone. Any registration then counts as a start.
    pub(super) fn of(record: &MetadataRecord) -> Option<(NodeId, Self)> {
        if let MetadataRecord::RegisterBroker(broker) = record {
            return Some((broker.id, Self::Started(broker.epoch)));
        } else if let MetadataRecord::UnregisterBroker(broker) = record {
            return Some((broker.id, Self::Unregistered));
        }
        let MetadataRecord::BrokerChange(change) = record else { return None };
        let event = match change.fenced {
            Some(true) => Self::Fenced,
            Some(false) => Self::Unfenced,
            None if change.enters_controlled_shutdown => Self::ShuttingDown,
            None if change.lost_log_directory => Self::LostLogDirectory,
            None => return None,
        };
        Some((change.id, event))
    }
}

/// The brokers and settings as of the last delta.
#[derive(Debug)]
pub(super) struct Events {
    brokers: BTreeMap<NodeId, BrokerRegistration>,
    configs: BTreeMap<ConfigResource, Configs>,
}

impl Events {
    pub(super) fn new(image: &MetadataImage) -> Self {
        Self {
            brokers: image.brokers().map(|broker| (broker.id, broker.clone())).collect(),
            configs: image.all_configs().map(|(resource, set)| (resource.clone(), set.clone())).collect(),
        }
    }

    /// What `record` did, given the delta and the image that it led to.
    pub(super) fn of(
        &mut self,
        record: &MetadataRecord,
        delta: &MetadataDelta,
        image: &MetadataImage,
    ) -> Vec<Event> {
        // An image has no log directories, so only the record shows that one has failed.
        let failure = BrokerEvent::of(record).filter(|(_, event)| *event == BrokerEvent::LostLogDirectory);
        let mut events = Vec::from_iter(failure.map(|(id, event)| Event::Broker(id, event)));
        for id in delta.brokers() {
            let (before, after) = (self.brokers.remove(&id), image.broker(id));
            events.extend(broker_event(before.as_ref(), after).map(|event| Event::Broker(id, event)));
            self.brokers.extend(after.map(|broker| (id, broker.clone())));
        }
        for resource in delta.configs() {
            let (before, after) =
                (self.configs.remove(resource).unwrap_or_default(), image.configs(resource));
            if !matches!(resource, ConfigResource::Topic(name) if image.topic_named(name).is_none()) {
                events.extend(setting_events(resource, &before, after));
            }
            if !after.is_empty() {
                self.configs.insert(resource.clone(), after.clone());
            }
        }
        events
    }
}

fn broker_event(
    before: Option<&BrokerRegistration>,
    after: Option<&BrokerRegistration>,
) -> Option<BrokerEvent> {
    let Some(after) = after else { return Some(BrokerEvent::Unregistered) };
    let Some(before) = before.filter(|before| before.incarnation == after.incarnation) else {
        return Some(BrokerEvent::Started(after.epoch));
    };
    if before.fenced != after.fenced {
        Some(if after.fenced { BrokerEvent::Fenced } else { BrokerEvent::Unfenced })
    } else if after.in_controlled_shutdown && !before.in_controlled_shutdown {
        Some(BrokerEvent::ShuttingDown)
    } else {
        (before != after).then_some(BrokerEvent::Reregistered)
    }
}

fn setting_events(resource: &ConfigResource, before: &Configs, after: &Configs) -> Vec<Event> {
    let removed = before.keys().filter(|key| !after.contains_key(*key));
    let set = after.keys().filter(|key| before.get(*key) != after.get(*key));
    let event = |key: &String| {
        let value = after.get(key).map(|value| masked(resource, key, value).into());
        Event::Setting(resource.clone(), key.clone(), value)
    };
    removed.chain(set).map(event).collect()
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broker(id, BrokerEvent::Started(epoch)) => {
                write!(f, "broker {id} started and registered, with broker epoch {epoch}")
            }
            Self::Broker(id, BrokerEvent::Reregistered) => write!(f, "broker {id} renewed its registration"),
            Self::Broker(id, BrokerEvent::Unregistered) => write!(f, "broker {id} was unregistered"),
            Self::Broker(id, BrokerEvent::Fenced) => write!(f, "broker {id} was fenced"),
            Self::Broker(id, BrokerEvent::Unfenced) => write!(f, "broker {id} was unfenced"),
            Self::Broker(id, BrokerEvent::ShuttingDown) => {
                write!(f, "broker {id} began a controlled shutdown")
            }
            Self::Broker(id, BrokerEvent::LostLogDirectory) => {
                write!(f, "a log directory of broker {id} failed")
            }
            Self::Setting(resource, key, Some(value)) => {
                f.write_str(&escaped(format_args!("{resource}: set {key}={value}")))
            }
            Self::Setting(resource, key, None) => {
                f.write_str(&escaped(format_args!("{resource}: unset {key}")))
            }
        }
    }
}
