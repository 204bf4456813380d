//! Members of groups, in the classic protocol and in that of KIP-848.

pub(super) mod asking;
mod classic;
mod consumer;
pub(crate) mod member;
mod offsets;
mod session;

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{PartitionId, TopicId, TopicName, TopicPartition};
use mootlog_protocol::settings::keys;

pub(super) use session::Session;

use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::plan::{Membership, Protocol};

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
        asking::text(&self.name).into()
    }

    pub(super) fn name_of(&self, id: PartitionId) -> TopicPartition {
        TopicPartition::new(self.name.clone(), id.index)
    }
}

/// All that a [`Session`] is given.
#[derive(Clone, Debug)]
pub(super) struct Subscription {
    pub(super) group: Arc<str>,
    pub(super) topic: Topic,
    membership: Membership,
    /// Its session and rebalance timeouts: the shortest that the brokers allow, within reason.
    timeout: Duration,
}

impl Subscription {
    pub(super) fn new(simulation: &Simulation, group: String, topic: Topic, membership: Membership) -> Self {
        let shortest = simulation.world().config().settings.get(keys::GROUP_MIN_SESSION_TIMEOUT);
        Self { group: group.into(), topic, membership, timeout: shortest.max(Duration::from_millis(500)) }
    }
}
