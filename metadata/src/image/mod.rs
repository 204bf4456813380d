//! The cluster as the metadata log describes it at one offset.

mod delta;
mod partition;
mod partitions;
mod replay;
mod sharing;

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use mootlog_base::{
    BrokerEpoch, NodeId, Offset, PartitionId, PartitionIndex, ProducerId, TopicId, TopicName,
};

pub(crate) use delta::DeltaBuilder;
pub use delta::{LocalChange, LocalRole, MetadataDelta, PartitionDelta};
pub use partition::{Nodes, PartitionState};
use partitions::Partitions;
pub use replay::ReplayError;
use sharing::RecentStates;

use crate::access::AccessImage;
use crate::record::{
    ConfigRecord, FeatureLevelRecord, MetadataRecord, ProducerIdsRecord, RegisterBrokerRecord, TopicRecord,
};
use crate::{ConfigResource, MetadataSnapshot};

/// The settings that the metadata log holds for one resource.
pub type Configs = BTreeMap<String, String>;

/// A broker's registration: the record that would register it as it is now.
pub type BrokerRegistration = RegisterBrokerRecord;

/// An immutable view of the cluster. Only a [`Loader`](crate::Loader) makes new ones.
///
/// Images share structure: a clone costs a few pointers, and stays as it is while the loader moves on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetadataImage {
    pub(crate) end_offset: Offset,
    features: OrdMap<String, i32>,
    brokers: OrdMap<NodeId, Arc<BrokerRegistration>>,
    topics: OrdMap<TopicId, TopicImage>,
    topic_ids: OrdMap<TopicName, TopicId>,
    configs: OrdMap<ConfigResource, Arc<Configs>>,
    access: Arc<AccessImage>,
    next_producer_id: ProducerId,
    partition_count: usize,
}

/// One topic of a [`MetadataImage`].
#[derive(Clone, Debug, PartialEq)]
pub struct TopicImage {
    name: TopicName,
    id: TopicId,
    partitions: Partitions,
}

impl MetadataImage {
    /// The first offset whose record this image does not reflect.
    pub fn end_offset(&self) -> Offset {
        self.end_offset
    }

    /// Each finalised feature with its level, by name.
    pub fn features(&self) -> impl Iterator<Item = (&str, i32)> {
        self.features.iter().map(|(name, level)| (name.as_str(), *level))
    }

    /// A feature's level; 0 if it is off.
    pub fn feature_level(&self, name: &str) -> i32 {
        self.features.get(name).copied().unwrap_or(0)
    }

    /// Every registered broker, fenced or not, by id.
    pub fn brokers(&self) -> impl Iterator<Item = &BrokerRegistration> {
        self.brokers.values().map(Arc::as_ref)
    }

    /// One broker's registration.
    pub fn broker(&self, id: NodeId) -> Option<&BrokerRegistration> {
        self.brokers.get(&id).map(Arc::as_ref)
    }

    /// Whether this broker is registered, unfenced and not shutting down.
    pub fn is_active(&self, id: NodeId) -> bool {
        self.broker(id).is_some_and(BrokerRegistration::is_active)
    }

    /// Every topic, by name.
    pub fn topics(&self) -> impl Iterator<Item = &TopicImage> {
        self.topic_ids.values().map(|id| &self.topics[id])
    }

    /// The topic with this id.
    pub fn topic(&self, id: TopicId) -> Option<&TopicImage> {
        self.topics.get(&id)
    }

    /// The topic with this name.
    pub fn topic_named(&self, name: &str) -> Option<&TopicImage> {
        self.topic(*self.topic_ids.get(name)?)
    }

    /// One partition's state.
    pub fn partition(&self, id: PartitionId) -> Option<&Arc<PartitionState>> {
        self.topic(id.topic)?.partition(id.index)
    }

    /// How many partitions all the topics have together.
    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// Every resource that has settings, with them.
    pub fn all_configs(&self) -> impl Iterator<Item = (&ConfigResource, &Configs)> {
        self.configs.iter().map(|(resource, configs)| (resource, configs.as_ref()))
    }

    /// The settings of one resource, without defaults.
    pub fn configs(&self, resource: &ConfigResource) -> &Configs {
        static NONE: Configs = Configs::new();
        self.configs.get(resource).map_or(&NONE, Arc::as_ref)
    }

    /// The ACLs, credentials and quotas.
    pub fn access(&self) -> &Arc<AccessImage> {
        &self.access
    }

    /// The first producer id that no broker has been given.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// The records from which a loader rebuilds this image.
    pub fn snapshot(&self) -> MetadataSnapshot {
        let mut records: Vec<MetadataRecord> = Vec::with_capacity(self.partition_count);
        records.extend(
            self.features().map(|(name, level)| FeatureLevelRecord { name: name.into(), level }.into()),
        );
        records.extend(self.brokers().map(|broker| broker.clone().into()));
        for topic in self.topics() {
            records.push(TopicRecord::new(topic.name.as_str(), topic.id).into());
            records.extend(topic.partitions().map(|(id, state)| state.to_record(id).into()));
        }
        for (resource, configs) in self.all_configs() {
            records.extend(
                configs
                    .iter()
                    .map(|(key, value)| ConfigRecord::new(resource, key, Some(value.clone())).into()),
            );
        }
        records.extend(self.access.records());
        let next_producer_id = self.next_producer_id;
        records.push(
            ProducerIdsRecord { broker: NodeId::NONE, broker_epoch: BrokerEpoch::NONE, next_producer_id }
                .into(),
        );
        MetadataSnapshot::new(self.end_offset, records)
    }
}

impl TopicImage {
    /// Its name.
    pub fn name(&self) -> &TopicName {
        &self.name
    }

    /// Its id.
    pub fn id(&self) -> TopicId {
        self.id
    }

    /// Its partitions, in order.
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Arc<PartitionState>)> {
        self.partitions.iter().map(|(index, state)| (PartitionId::new(self.id, index), state))
    }

    /// One of its partitions.
    pub fn partition(&self, index: PartitionIndex) -> Option<&Arc<PartitionState>> {
        self.partitions.get(index)
    }

    /// How many partitions it has.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }
}
