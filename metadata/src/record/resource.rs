//! What a setting belongs to.

use std::fmt;

use mootlog_base::{NodeId, TopicName};

/// What a setting in the metadata log belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ConfigResource {
    /// One topic.
    Topic(TopicName),
    /// One broker.
    Broker(NodeId),
    /// Every broker that has no value of its own.
    Cluster,
    /// One consumer group.
    Group(String),
    /// Anything else, by Kafka's number for its kind and its name.
    Other(i32, String),
}

const TOPIC: i32 = 2;
const BROKER: i32 = 4;
const GROUP: i32 = 32;

impl ConfigResource {
    /// The resource that Kafka's protocol and records name in this way.
    pub fn new(kind: i32, name: &str) -> Self {
        match (kind, name.parse()) {
            (TOPIC, _) => Self::Topic(name.into()),
            (BROKER, Ok(id)) => Self::Broker(NodeId(id)),
            (BROKER, _) if name.is_empty() => Self::Cluster,
            (GROUP, _) => Self::Group(name.into()),
            _ => Self::Other(kind, name.into()),
        }
    }

    /// Kafka's number for this kind of resource.
    pub fn kind(&self) -> i32 {
        match self {
            Self::Topic(_) => TOPIC,
            Self::Broker(_) | Self::Cluster => BROKER,
            Self::Group(_) => GROUP,
            Self::Other(kind, _) => *kind,
        }
    }

    /// The name that goes with [`ConfigResource::kind`].
    pub fn name(&self) -> String {
        match self {
            Self::Topic(name) => name.to_string(),
            Self::Broker(id) => id.to_string(),
            Self::Cluster => String::new(),
            Self::Group(name) | Self::Other(_, name) => name.clone(),
        }
    }
}

impl fmt::Display for ConfigResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "broker {id}"),
            Self::Cluster => write!(f, "cluster"),
            Self::Group(name) => write!(f, "group {name}"),
            Self::Other(kind, name) => write!(f, "resource {name} of kind {kind}"),
        }
    }
}
