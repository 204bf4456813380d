//! What a request names, and which of that a rule selects.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionIndex, TopicId, TopicName};

use crate::wire::TopicKey;

/// The type by which the APIs of settings name a topic.
pub const TOPIC_RESOURCE: i8 = 2;
/// And a group.
pub const GROUP_RESOURCE: i8 = 32;
/// And a broker, its loggers and a subscription to clients' metrics.
pub const CLUSTER_RESOURCES: [i8; 3] = [4, 8, 16];

/// A kind of resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Topic,
    Partition,
    Group,
    Transaction,
}

/// What one request names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Each with the partitions that are named, if any are. An incremental Fetch lists only those that changed.
    pub topics: Vec<(TopicKey, Vec<PartitionIndex>)>,
    /// Whether it asks for every topic without naming any.
    pub all_topics: bool,
    pub groups: Vec<StrBytes>,
    pub transactional_ids: Vec<StrBytes>,
    /// The group member that sent it, if it says so.
    pub member_id: Option<StrBytes>,
}

/// A selection of resources. What it leaves out selects everything.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub topic: Option<TopicName>,
    /// The id that the topic has at present, if it exists.
    pub topic_id: Option<TopicId>,
    pub partition: Option<PartitionIndex>,
    pub group: Option<String>,
    pub transactional_id: Option<String>,
    /// What an authorizer has picked out of one request.
    pub only: Option<Arc<Only>>,
}

/// Some of the resources of one request.
#[derive(Debug)]
pub enum Only {
    Topics(BTreeSet<TopicKey>),
    /// Groups or transactional ids, whichever the request lists.
    Ids(BTreeSet<StrBytes>),
    /// Of the things that have settings, those that belong to the cluster.
    Cluster,
}

impl From<Only> for Scope {
    fn from(only: Only) -> Self {
        Self { only: Some(only.into()), ..Self::default() }
    }
}

impl Scope {
    /// The kinds of resource by which it selects.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        let kinds = [
            self.topic.is_some().then_some(Kind::Topic),
            self.partition.is_some().then_some(Kind::Partition),
            self.group.is_some().then_some(Kind::Group),
            self.transactional_id.is_some().then_some(Kind::Transaction),
        ];
        kinds.into_iter().flatten()
    }

    /// Whether a request that names these resources matches every filter.
    pub fn selects(&self, named: &Resources) -> bool {
        let has_entry = |(topic, partitions): &(TopicKey, Vec<PartitionIndex>)| {
            self.has_topic(topic) && self.partition.is_none_or(|index| partitions.contains(&index))
        };
        self.kinds().all(|kind| match kind {
            Kind::Topic | Kind::Partition => named.all_topics || named.topics.iter().any(has_entry),
            Kind::Group => named.groups.iter().any(|id| self.has_group(id)),
            Kind::Transaction => named.transactional_ids.iter().any(|id| self.has_transactional_id(id)),
        })
    }

    pub fn has_partition(&self, topic: &TopicKey, index: PartitionIndex) -> bool {
        self.has_topic(topic) && self.partition.is_none_or(|wanted| wanted == index)
    }

    pub(super) fn has_every_partition(&self) -> bool {
        self.topic.is_none()
            && self.partition.is_none()
            && !matches!(self.only.as_deref(), Some(Only::Topics(_)))
    }

    pub(super) fn has_topic(&self, topic: &TopicKey) -> bool {
        if let Some(Only::Topics(topics)) = self.only.as_deref() {
            return topics.contains(topic);
        }
        self.topic.as_ref().is_none_or(|wanted| match topic {
            TopicKey::Name(name) => wanted.as_str() == name.as_str(),
            TopicKey::Id(id) => self.topic_id == Some(*id),
        })
    }

    pub(super) fn has_group(&self, id: &StrBytes) -> bool {
        self.has_id(self.group.as_deref(), id)
    }

    pub(super) fn has_transactional_id(&self, id: &StrBytes) -> bool {
        self.has_id(self.transactional_id.as_deref(), id)
    }

    fn has_id(&self, wanted: Option<&str>, id: &StrBytes) -> bool {
        match self.only.as_deref() {
            Some(Only::Ids(ids)) => ids.contains(id),
            _ => wanted.is_none_or(|wanted| wanted == id.as_str()),
        }
    }

    /// Whether it has the thing with settings that a request names by this type and name.
    pub(super) fn has_configured(&self, kind: i8, name: &StrBytes) -> bool {
        match (self.only.as_deref(), &self.topic) {
            (Some(Only::Topics(_)), _) | (None, Some(_)) => {
                kind == TOPIC_RESOURCE && self.has_topic(&TopicKey::Name(name.clone()))
            }
            (Some(Only::Ids(ids)), _) => kind == GROUP_RESOURCE && ids.contains(name),
            (Some(Only::Cluster), _) => CLUSTER_RESOURCES.contains(&kind),
            (None, None) => true,
        }
    }
}
