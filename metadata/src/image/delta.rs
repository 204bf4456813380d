//! The difference between two images, and what it asks of one broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use mootlog_base::{NodeId, PartitionId, TopicName};

use super::RecentStates;
use crate::{ConfigResource, MetadataImage, PartitionState, TopicImage};

/// The net effect of some records.
///
/// Whatever happened in between is lost: an epoch can rise by more than one, and a broker can miss a whole epoch
/// under another leader.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetadataDelta {
    partitions: Vec<PartitionDelta>,
    topics: BTreeSet<TopicName>,
    brokers: BTreeSet<NodeId>,
    configs: BTreeSet<ConfigResource>,
    changes_acls: bool,
}

/// One partition before and after a [`MetadataDelta`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PartitionDelta {
    /// The partition.
    pub id: PartitionId,
    /// Its topic's name.
    pub topic: TopicName,
    /// Its earlier state; none if the delta creates it.
    pub before: Option<Arc<PartitionState>>,
    /// Its new state; none if the delta deletes it.
    pub after: Option<Arc<PartitionState>>,
}

/// What a broker is to be for a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalRole {
    /// No longer a replica: the partition was deleted or moved away.
    Removed,
    /// The leader.
    Leader {
        /// Whether the leader epoch is new. Only then does a coordinator load its state (KAFKA-15468).
        elected: bool,
    },
    /// A replica that does not lead. There may be no leader at all.
    Follower,
}

/// One thing that a delta asks of one broker.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LocalChange<'a> {
    /// The partition.
    pub id: PartitionId,
    /// Its topic's name.
    pub topic: &'a TopicName,
    /// What the broker is to be.
    pub role: LocalRole,
    /// The new state or, for a removal, the last in which the broker was a replica.
    pub state: &'a Arc<PartitionState>,
}

impl MetadataDelta {
    /// What turns `old` into `new`. Unlike replaying records, this looks at every partition of both.
    pub fn between(old: &MetadataImage, new: &MetadataImage) -> Self {
        let mut delta = DeltaBuilder::default();
        for topic in old.topics().chain(new.topics()) {
            let size = |image: &MetadataImage| image.topic(topic.id()).map(TopicImage::partition_count);
            if size(old) != size(new) {
                delta.topic(topic.name());
            }
            for (id, _) in topic.partitions().filter(|(id, _)| old.partition(*id) != new.partition(*id)) {
                delta.partition(id, topic.name(), old.partition(id).cloned(), new.partition(id).cloned());
            }
        }
        let brokers = old.brokers().chain(new.brokers()).map(|broker| broker.id);
        brokers.filter(|id| old.broker(*id) != new.broker(*id)).for_each(|id| delta.broker(id));
        for (resource, _) in old.all_configs().chain(new.all_configs()) {
            if old.configs(resource) != new.configs(resource) {
                delta.config(resource.clone());
            }
        }
        if old.access().acls() != new.access().acls() {
            delta.acls();
        }
        delta.finish()
    }

    /// Each partition that was created, changed or deleted, once, in order of id.
    pub fn partitions(&self) -> &[PartitionDelta] {
        &self.partitions
    }

    /// The topics that were created, deleted or given more partitions.
    pub fn topics(&self) -> impl Iterator<Item = &TopicName> {
        self.topics.iter()
    }

    /// The brokers whose registration changed.
    pub fn brokers(&self) -> impl Iterator<Item = NodeId> {
        self.brokers.iter().copied()
    }

    /// The resources whose settings changed.
    pub fn configs(&self) -> impl Iterator<Item = &ConfigResource> {
        self.configs.iter()
    }

    /// Whether any ACL was added or removed.
    pub fn changes_acls(&self) -> bool {
        self.changes_acls
    }

    /// What this asks of `broker`.
    ///
    /// Removals come first, because one delta can delete a topic and create another under the same name.
    pub fn local_changes(&self, broker: NodeId) -> impl Iterator<Item = LocalChange<'_>> {
        let removals = self.partitions.iter().filter_map(move |partition| partition.removal_from(broker));
        removals.chain(self.partitions.iter().filter_map(move |partition| partition.update_for(broker)))
    }
}

impl PartitionDelta {
    fn removal_from(&self, broker: NodeId) -> Option<LocalChange<'_>> {
        if self.after.as_ref().is_some_and(|state| state.replicas.contains(&broker)) {
            return None;
        }
        let state = self.before.as_ref().filter(|state| state.replicas.contains(&broker))?;
        Some(LocalChange { id: self.id, topic: &self.topic, role: LocalRole::Removed, state })
    }

    fn update_for(&self, broker: NodeId) -> Option<LocalChange<'_>> {
        let state = self.after.as_ref().filter(|state| state.replicas.contains(&broker))?;
        let role = if state.leader == Some(broker) {
            let elected = self.before.as_ref().is_none_or(|before| before.leader_epoch != state.leader_epoch);
            LocalRole::Leader { elected }
        } else {
            LocalRole::Follower
        };
        Some(LocalChange { id: self.id, topic: &self.topic, role, state })
    }
}

/// Collects changes as records are replayed, a partition once for each of its records.
#[derive(Debug, Default)]
pub(crate) struct DeltaBuilder {
    delta: MetadataDelta,
    pub(super) states: RecentStates,
}

impl DeltaBuilder {
    pub(crate) fn partition(
        &mut self,
        id: PartitionId,
        topic: &TopicName,
        before: Option<Arc<PartitionState>>,
        after: Option<Arc<PartitionState>>,
    ) {
        self.delta.partitions.push(PartitionDelta { id, topic: topic.clone(), before, after });
    }

    pub(crate) fn topic(&mut self, name: &TopicName) {
        self.delta.topics.insert(name.clone());
    }

    pub(crate) fn broker(&mut self, id: NodeId) {
        self.delta.brokers.insert(id);
    }

    pub(crate) fn config(&mut self, resource: ConfigResource) {
        self.delta.configs.insert(resource);
    }

    pub(crate) fn acls(&mut self) {
        self.delta.changes_acls = true;
    }

    /// The changes so far, in log order.
    pub(crate) fn partitions(&self) -> &[PartitionDelta] {
        &self.delta.partitions
    }

    /// Folds each partition's changes into one, from its first state to its last.
    pub(crate) fn finish(mut self) -> MetadataDelta {
        let partitions = &mut self.delta.partitions;
        // The sort is stable, so each partition's changes stay in log order.
        partitions.sort_by_key(|partition| partition.id);
        partitions.dedup_by(|later, first| {
            let same = later.id == first.id;
            if same {
                first.after = later.after.take();
            }
            same
        });
        partitions.retain(|partition| partition.before.is_some() || partition.after.is_some());
        self.delta
    }
}
