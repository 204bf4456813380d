//! What each record does to an image.

use std::sync::Arc;

use mootlog_base::{BrokerEpoch, NodeId, PartitionId, TopicId, TopicName};

use super::delta::{DeltaBuilder, PartitionDelta};
use super::{BrokerRegistration, MetadataImage, PartitionState, TopicImage};
use crate::ConfigResource;
use crate::record::{
    BrokerChangeRecord, ConfigRecord, MetadataRecord, NodeList, PartitionChangeRecord, PartitionRecord,
    TopicRecord,
};

/// A record that makes no sense after those before it. It leaves the image as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The topic does not exist.
    #[error("it names topic id {0}, which does not exist")]
    UnknownTopic(TopicId),
    /// The topic exists, but not the partition.
    #[error("it changes partition {0}, which does not exist")]
    UnknownPartition(PartitionId),
    /// The name or the id is taken.
    #[error("it creates topic {0:?}, whose name or id is taken")]
    DuplicateTopic(TopicName),
    /// The broker is not registered, or has another epoch.
    #[error("it names broker {0} at epoch {1}, which is not registered")]
    UnknownBroker(NodeId, BrokerEpoch),
}

impl MetadataImage {
    /// Applies `record`, copying only what a clone of this image shares, and notes the change in `delta`.
    pub(crate) fn replay(
        &mut self,
        record: &MetadataRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), ReplayError> {
        match record {
            MetadataRecord::RegisterBroker(broker) => {
                self.brokers.insert(broker.id, Arc::new(broker.clone()));
                delta.broker(broker.id);
            }
            MetadataRecord::UnregisterBroker(broker) => {
                self.registration(broker.id, broker.epoch)?;
                self.brokers.remove(&broker.id);
                delta.broker(broker.id);
            }
            MetadataRecord::BrokerChange(change) => self.change_broker(change, delta)?,
            MetadataRecord::Topic(topic) => self.create_topic(topic, delta)?,
            MetadataRecord::RemoveTopic(topic) => self.remove_topic(topic.id, delta)?,
            MetadataRecord::Partition(partition) => self.put_partition(partition, delta)?,
            MetadataRecord::PartitionChange(change) => self.change_partition(change, delta)?,
            MetadataRecord::ClearElr(clear) => self.clear_elr(&clear.topic, delta)?,
            MetadataRecord::Config(config) => self.set_config(config, delta),
            MetadataRecord::FeatureLevel(feature) => {
                match feature.level {
                    0 => self.features.remove(&feature.name),
                    level => self.features.insert(feature.name.clone(), level),
                };
            }
            MetadataRecord::ProducerIds(block) => self.next_producer_id = block.next_producer_id,
            MetadataRecord::Acl(added) => {
                Arc::make_mut(&mut self.access).acls.insert(added.id, added.acl());
                delta.acls();
            }
            MetadataRecord::RemoveAcl(removed) => {
                Arc::make_mut(&mut self.access).acls.remove(removed.id);
                delta.acls();
            }
            MetadataRecord::ScramCredential(set) => {
                let credential = Arc::new(set.credential());
                let key = (set.user.clone(), credential.mechanism);
                Arc::make_mut(&mut self.access).credentials.insert(key, credential);
            }
            MetadataRecord::RemoveScramCredential(removed) => {
                let key = (removed.user.clone(), removed.scram_mechanism());
                Arc::make_mut(&mut self.access).credentials.remove(&key);
            }
            MetadataRecord::ClientQuota(quota) => {
                Arc::make_mut(&mut self.access).quotas.set(quota.entity(), &quota.key, quota.value)
            }
            // The loader handles transactions before any record gets here.
            MetadataRecord::NoOp(_)
            | MetadataRecord::BeginTransaction(_)
            | MetadataRecord::EndTransaction(_)
            | MetadataRecord::AbortTransaction(_) => {}
        }
        Ok(())
    }

    /// Takes back what a partition change record did.
    pub(crate) fn undo_partition_change(&mut self, change: &PartitionDelta) {
        self.replace_partition(change.id, change.before.clone().expect("a changed partition existed"));
    }

    /// Gives a partition that exists another state.
    pub(crate) fn replace_partition(&mut self, id: PartitionId, state: Arc<PartitionState>) {
        let topic = self.topics.get_mut(&id.topic);
        *topic.and_then(|topic| topic.partitions.get_mut(id.index)).expect("the partition exists") = state;
    }

    fn registration(
        &mut self,
        id: NodeId,
        epoch: BrokerEpoch,
    ) -> Result<&mut BrokerRegistration, ReplayError> {
        let current = self.brokers.get_mut(&id).filter(|broker| broker.epoch == epoch);
        current.map(Arc::make_mut).ok_or(ReplayError::UnknownBroker(id, epoch))
    }

    fn change_broker(
        &mut self,
        change: &BrokerChangeRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), ReplayError> {
        let broker = self.registration(change.id, change.epoch)?;
        broker.fenced = change.fenced.unwrap_or(broker.fenced);
        broker.in_controlled_shutdown |= change.enters_controlled_shutdown;
        delta.broker(change.id);
        Ok(())
    }

    fn create_topic(&mut self, record: &TopicRecord, delta: &mut DeltaBuilder) -> Result<(), ReplayError> {
        let name = TopicName::from(record.name.as_str());
        if self.topic_ids.contains_key(&name) || self.topics.contains_key(&record.id) {
            return Err(ReplayError::DuplicateTopic(name));
        }
        delta.topic(&name);
        self.topic_ids.insert(name.clone(), record.id);
        self.topics.insert(record.id, TopicImage { name, id: record.id, partitions: Default::default() });
        Ok(())
    }

    fn remove_topic(&mut self, id: TopicId, delta: &mut DeltaBuilder) -> Result<(), ReplayError> {
        let topic = self.topics.remove(&id).ok_or(ReplayError::UnknownTopic(id))?;
        self.topic_ids.remove(&topic.name);
        self.partition_count -= topic.partition_count();
        delta.topic(&topic.name);
        for (id, state) in topic.partitions() {
            delta.partition(id, &topic.name, Some(state.clone()), None);
        }
        if let Some((resource, _)) = self.configs.remove_with_key(&ConfigResource::Topic(topic.name)) {
            delta.config(resource);
        }
        Ok(())
    }

    fn put_partition(
        &mut self,
        record: &PartitionRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), ReplayError> {
        let id = record.id;
        let topic = self.topics.get_mut(&id.topic).ok_or(ReplayError::UnknownTopic(id.topic))?;
        let after = delta.states.share(PartitionState::from(record));
        let before = topic.partitions.insert(id.index, after.clone());
        if before.is_none() {
            self.partition_count += 1;
            delta.topic(&topic.name);
        }
        delta.partition(id, &topic.name, before, Some(after));
        Ok(())
    }

    fn change_partition(
        &mut self,
        change: &PartitionChangeRecord,
        delta: &mut DeltaBuilder,
    ) -> Result<(), ReplayError> {
        let id = change.id;
        let topic = self.topics.get_mut(&id.topic).ok_or(ReplayError::UnknownTopic(id.topic))?;
        let state = topic.partitions.get_mut(id.index).ok_or(ReplayError::UnknownPartition(id))?;
        let after = state.changed_by(change);
        // Those that share a state tend to change alike, as when a broker is fenced. An image, a delta and a replica
        // may all hold the state of a single partition.
        let after = if Arc::strong_count(state) > 4 { delta.states.share(after) } else { Arc::new(after) };
        let before = std::mem::replace(state, after.clone());
        delta.partition(id, &topic.name, Some(before), Some(after));
        Ok(())
    }

    /// Only the partitions that lose something move to a new partition epoch.
    fn clear_elr(&mut self, topic: &str, delta: &mut DeltaBuilder) -> Result<(), ReplayError> {
        let topics: Vec<&TopicImage> = if topic.is_empty() {
            self.topics().collect()
        } else {
            self.topic_named(topic).into_iter().collect()
        };
        let affected: Vec<PartitionId> = (topics.into_iter().flat_map(TopicImage::partitions))
            .filter(|(_, state)| !state.elr.is_empty() || !state.last_known_elr.is_empty())
            .map(|(id, _)| id)
            .collect();
        affected.into_iter().try_for_each(|id| {
            let mut change = PartitionChangeRecord::new(id);
            (change.elr, change.last_known_elr) = (Some(NodeList::default()), Some(NodeList::default()));
            self.change_partition(&change, delta)
        })
    }

    fn set_config(&mut self, record: &ConfigRecord, delta: &mut DeltaBuilder) {
        let resource = record.resource();
        let configs = Arc::make_mut(self.configs.entry(resource.clone()).or_default());
        match &record.value {
            Some(value) => configs.insert(record.key.clone(), value.clone()),
            None => configs.remove(&record.key),
        };
        // An empty entry would make this image differ from the one that its snapshot rebuilds.
        if configs.is_empty() {
            self.configs.remove(&resource);
        }
        delta.config(resource);
    }
}
