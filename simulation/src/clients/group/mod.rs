//! Members of groups, in the classic protocol and in that of KIP-848.

mod classic;
mod consumer;
pub(super) mod line;
pub(crate) mod member;
mod offsets;
mod session;

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{PartitionId, TopicId, TopicName, TopicPartition};
use mootlog_protocol::settings::keys;

pub(super) use session::Session;

use crate::plan::Words;
use crate::{Simulation, SimulationError};

/// A topic as it was when its client was started.
#[derive(Clone, Debug)]
pub(super) struct Topic {
    pub(super) name: TopicName,
    pub(super) id: TopicId,
    pub(super) partitions: Vec<PartitionId>,
}

impl Topic {
    pub(super) fn named(simulation: &Simulation, name: &str) -> Result<Self, SimulationError> {
        let topic = simulation.ledger().image().topic_named(&TopicName::from(name));
        let topic = topic.ok_or_else(|| SimulationError::Unknown(format!("there is no topic {name:?}")))?;
        let partitions = topic.partitions().map(|(id, _)| id).collect();
        Ok(Self { name: topic.name().clone(), id: topic.id(), partitions })
    }

    pub(super) fn wire_name(&self) -> kafka_protocol::messages::TopicName {
        line::text(&self.name).into()
    }

    pub(super) fn name_of(&self, id: PartitionId) -> TopicPartition {
        TopicPartition::new(self.name.clone(), id.index)
    }
}

/// How a client takes part in its group.
#[derive(Clone, Copy, Debug)]
pub(super) struct Manner {
    protocol: Protocol,
    is_static: bool,
    /// How long it takes to give partitions up.
    revoke: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    /// The classic protocol, in the oldest versions that Kafka serves.
    Oldest,
    Classic,
    Consumer,
}

impl Manner {
    pub(super) fn read(words: &mut Words<'_>) -> Result<Self, String> {
        let protocol = match words.option::<String>("protocol")?.as_deref() {
            Some("oldest") => Protocol::Oldest,
            None | Some("classic") => Protocol::Classic,
            Some("consumer") => Protocol::Consumer,
            Some(other) => return Err(format!("{other:?} is not classic, consumer or oldest")),
        };
        let (is_static, revoke) = (words.flag("static"), words.option("revoke")?.unwrap_or_default());
        if is_static && protocol == Protocol::Oldest {
            return Err("\"static\" needs a newer protocol than oldest".into());
        }
        Ok(Self { protocol, is_static, revoke })
    }

    /// Whether it is recent enough to name its generation in a transaction (KIP-447).
    pub(super) fn can_be_fenced(self) -> bool {
        self.protocol != Protocol::Oldest
    }
}

/// All that a [`Session`] is given.
#[derive(Clone, Debug)]
pub(super) struct Subscription {
    pub(super) group: Arc<str>,
    pub(super) topic: Topic,
    manner: Manner,
    /// Its session and rebalance timeouts: the shortest that the brokers allow, within reason.
    timeout: Duration,
}

impl Subscription {
    pub(super) fn new(simulation: &Simulation, group: String, topic: Topic, manner: Manner) -> Self {
        let shortest = simulation.world().config().settings.get(keys::GROUP_MIN_SESSION_TIMEOUT);
        Self { group: group.into(), topic, manner, timeout: shortest.max(Duration::from_millis(500)) }
    }
}
