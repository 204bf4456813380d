//! Finding the nodes, topics and partitions that a command names.

use mootlog_base::{NodeId, TopicName, TopicPartition, nearest};
use mootlog_metadata::{PartitionState, TopicImage};

use super::World;
use crate::line::{Syntax, commas};
use crate::{Command, CommandError, Target};

impl World {
    pub(super) fn resolve_targets(&self, command: &mut Command) -> Result<(), CommandError> {
        command
            .targets_mut()
            .into_iter()
            .try_for_each(|target| self.resolve(target).map(|id| *target = Target::Node(id)))
    }

    pub(super) fn resolve(&self, target: &Target) -> Result<NodeId, CommandError> {
        match target {
            Target::Node(id) => self.machine(*id).map(|machine| machine.id).ok_or_else(|| {
                let (brokers, controllers) = (self.config.broker_ids(), self.config.controller_ids());
                let (brokers, controllers) =
                    (commas(&Vec::from_iter(brokers)), commas(&Vec::from_iter(controllers)));
                CommandError::Unknown(format!(
                    "there is no node {id}: the brokers are {brokers} and the controllers {controllers}"
                ))
            }),
            Target::ActiveController => self
                .active_controller()
                .ok_or_else(|| CommandError::Refused("no controller is active".into())),
            Target::CoordinatorOf(group) => self.coordinator_of(group),
            Target::LeaderOf(partition) => {
                let leader = self.partition_named(partition)?.leader;
                leader.ok_or_else(|| CommandError::Refused(format!("{partition} has no leader")))
            }
        }
    }

    pub(super) fn topic_named(&self, name: &TopicName) -> Result<&TopicImage, CommandError> {
        let image = self.image();
        image.topic_named(name).ok_or_else(|| {
            let nearest = nearest(name, image.topics().take(1000).map(|topic| topic.name().as_str()));
            let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
            CommandError::Unknown(format!("there is no topic {name:?}{hint}"))
        })
    }

    pub(super) fn partition_named(&self, name: &TopicPartition) -> Result<&PartitionState, CommandError> {
        let topic = self.topic_named(&name.topic)?;
        let missing = || format!("there is no partition {name}: the topic has {}", topic.partition_count());
        topic.partition(name.index).map(AsRef::as_ref).ok_or_else(|| CommandError::Unknown(missing()))
    }
}
