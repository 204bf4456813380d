//! Finds the partitions that an event concerns, without looking at the others.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{NodeId, PartitionId, TopicName};

use super::partition_set::PartitionSet;
use crate::{MetadataDelta, MetadataImage, PartitionDelta, PartitionState};

/// Views of the controller's image, kept in step with it.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Index {
    /// For each broker, the partitions whose ISR or ELR holds it.
    candidacies: BTreeMap<NodeId, PartitionSet>,
    pub(super) leaderless: PartitionSet,
    /// The partitions that their first replica does not lead.
    pub(super) imbalanced: PartitionSet,
    pub(super) reassigning: PartitionSet,
    /// Each topic's name, after the form that it takes in Kafka's metrics.
    metric_names: BTreeSet<(String, TopicName)>,
}

impl Index {
    pub(super) fn of(image: &MetadataImage) -> Self {
        let mut index = Self::default();
        index.update(&MetadataDelta::between(&MetadataImage::default(), image), image);
        index
    }

    /// Follows `delta`, which led to `image`.
    pub(super) fn update(&mut self, delta: &MetadataDelta, image: &MetadataImage) {
        for name in delta.topics() {
            match image.topic_named(name) {
                Some(_) => self.metric_names.insert((metric_name(name), name.clone())),
                None => self.metric_names.remove(&(metric_name(name), name.clone())),
            };
        }
        delta.partitions().iter().for_each(|partition| self.update_partition(partition));
    }

    /// The partitions whose ISR or ELR holds `broker`.
    pub(super) fn candidacies(&self, broker: NodeId) -> impl Iterator<Item = PartitionId> {
        self.candidacies.get(&broker).into_iter().flat_map(PartitionSet::iter)
    }

    /// A topic whose name differs from `name` at most in having dots for underscores, or the reverse.
    pub(super) fn lookalike(&self, name: &str) -> Option<&TopicName> {
        let least = (metric_name(name), TopicName::from(""));
        let next = self.metric_names.range(&least..).next();
        next.filter(|(form, _)| *form == least.0).map(|(_, topic)| topic)
    }

    fn update_partition(&mut self, delta: &PartitionDelta) {
        let (before, after) = (delta.before.as_deref(), delta.after.as_deref());
        let update = |set: &mut PartitionSet, belongs: &dyn Fn(&PartitionState) -> bool| match (
            before.is_some_and(belongs),
            after.is_some_and(belongs),
        ) {
            (false, true) => set.insert(delta.id),
            (true, false) => set.remove(delta.id),
            _ => {}
        };
        update(&mut self.leaderless, &|state| state.leader.is_none());
        update(&mut self.imbalanced, &|state| !state.has_preferred_leader());
        update(&mut self.reassigning, &PartitionState::is_reassigning);
        for broker in before.into_iter().chain(after).flat_map(|state| state.isr.iter().chain(&state.elr)) {
            let partitions = self.candidacies.entry(*broker).or_default();
            update(partitions, &|state| state.isr.contains(broker) || state.elr.contains(broker));
            if partitions.is_empty() {
                self.candidacies.remove(broker);
            }
        }
    }
}

fn metric_name(topic: &str) -> String {
    topic.replace('.', "_")
}
