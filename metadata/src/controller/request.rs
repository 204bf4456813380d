//! What a broker can ask of the controller.

use std::fmt;

use mootlog_base::{NodeId, PartitionIndex, TopicId, TopicName, TopicPartition};

use crate::access::{Acl, AclFilter, QuotaEntity, Requester, ScramCredential, ScramMechanism};
use crate::{ConfigResource, IsrProposal};

/// A request to the active controller. Its answer is the [response](super::response::ControllerResponse) of
/// the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum ControllerRequest {
    /// Changes the ISRs of partitions that the broker leads.
    AlterPartition(Vec<IsrProposal>),
    /// Reserves a block of producer ids for the broker.
    AllocateProducerIds,
    /// Creates topics.
    CreateTopics {
        /// The topics.
        topics: Vec<NewTopic>,
        /// Whether to answer as usual but change nothing.
        validate_only: bool,
    },
    /// Deletes topics.
    DeleteTopics(Vec<TopicRef>),
    /// Gives topics more partitions.
    CreatePartitions {
        /// The topics.
        topics: Vec<NewPartitions>,
        /// Whether to answer as usual but change nothing.
        validate_only: bool,
    },
    /// Changes settings, each resource's all together or not at all.
    AlterConfigs {
        /// One for each resource.
        changes: Vec<ConfigChange>,
        /// Whether to answer as usual but change nothing.
        validate_only: bool,
    },
    /// Holds elections.
    ElectLeaders {
        /// Their kind.
        election: ElectionType,
        /// Where; none for every partition that needs one.
        partitions: Option<Vec<TopicPartition>>,
    },
    /// Makes one chosen replica the leader, for which Kafka has no request.
    ElectReplica {
        /// The partition.
        partition: TopicPartition,
        /// Its new leader.
        broker: NodeId,
        /// Whether to go ahead even if that broker may lack committed records.
        unclean: bool,
    },
    /// Starts, redirects or cancels reassignments.
    AlterPartitionReassignments {
        /// Each partition with the replicas it is to have, or with none to cancel.
        targets: Vec<(TopicPartition, Option<Vec<NodeId>>)>,
        /// Whether a target may have another number of replicas (KIP-860).
        allow_replication_factor_change: bool,
    },
    /// Lists the reassignments under way among these partitions, or among all.
    ListPartitionReassignments(Option<Vec<TopicPartition>>),
    /// Forgets a broker.
    UnregisterBroker(NodeId),
    /// Finalises other levels of features.
    UpdateFeatures {
        /// One for each feature.
        updates: Vec<FeatureUpdate>,
        /// Whether one that is refused keeps the others from being made.
        is_atomic: bool,
        /// Whether to answer as usual but change nothing.
        validate_only: bool,
    },
    /// Describes the metadata log and those who copy it.
    DescribeQuorum,
    /// Adds access control entries. One that exists already is no error.
    CreateAcls(Vec<Acl>),
    /// Removes the entries that any of these select.
    DeleteAcls(Vec<AclFilter>),
    /// Changes users' SCRAM credentials.
    AlterCredentials {
        /// Each user with the mechanism whose credential goes.
        deletions: Vec<(String, ScramMechanism)>,
        /// Each user with a credential to add or replace.
        upsertions: Vec<(String, ScramCredential)>,
    },
    /// Changes client quotas.
    AlterQuotas {
        /// One for each entity.
        changes: Vec<QuotaChange>,
        /// Whether to answer as usual but change nothing.
        validate_only: bool,
    },
    /// Changes ACLs and credentials together, for which Kafka has no request.
    ChangeAccess(Vec<AccessChange>),
    /// Creates, grows or deletes topics, and charges the partitions to a client's `controller_mutation_rate`.
    Metered {
        /// The client.
        client: Requester,
        /// Whether a client in debt is refused. One too old to know that error is only throttled.
        is_strict: bool,
        /// What it asks for.
        request: Box<ControllerRequest>,
    },
}

impl ControllerRequest {
    /// Whether it may be sent again when nobody knows if it was carried out. A repeat of most is refused or
    /// changes nothing, but a name may have passed to a new topic meanwhile.
    pub(crate) fn is_repeatable(&self) -> bool {
        if let Self::Metered { request, .. } = self {
            return request.is_repeatable();
        }
        !matches!(self, Self::DeleteTopics(topics) if topics.iter().any(|topic| matches!(topic, TopicRef::Name(_))))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::AlterPartition(_) => "AlterPartition",
            Self::AllocateProducerIds => "AllocateProducerIds",
            Self::CreateTopics { .. } => "CreateTopics",
            Self::DeleteTopics(_) => "DeleteTopics",
            Self::CreatePartitions { .. } => "CreatePartitions",
            Self::AlterConfigs { .. } => "AlterConfigs",
            Self::ElectLeaders { .. } => "ElectLeaders",
            Self::ElectReplica { .. } => "ElectReplica",
            Self::AlterPartitionReassignments { .. } => "AlterPartitionReassignments",
            Self::ListPartitionReassignments(_) => "ListPartitionReassignments",
            Self::UnregisterBroker(_) => "UnregisterBroker",
            Self::UpdateFeatures { .. } => "UpdateFeatures",
            Self::DescribeQuorum => "DescribeQuorum",
            Self::CreateAcls(_) => "CreateAcls",
            Self::DeleteAcls(_) => "DeleteAcls",
            Self::AlterCredentials { .. } => "AlterCredentials",
            Self::AlterQuotas { .. } => "AlterQuotas",
            Self::ChangeAccess(_) => "ChangeAccess",
            Self::Metered { request, .. } => request.name(),
        }
    }
}

/// A level that a feature is to have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FeatureUpdate {
    /// The feature.
    pub name: String,
    /// Its new level, where 0 is off.
    pub level: i32,
    /// Which way the sender means to go; none if it named a way that does not exist.
    pub change: Option<FeatureChange>,
}

/// Which way a feature's level goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureChange {
    /// Up, or nowhere.
    Upgrade,
    /// Down, or nowhere. Kafka treats a safe downgrade and an unsafe one alike.
    Downgrade,
}

/// A topic to create, as a client describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewTopic {
    /// Its name.
    pub name: TopicName,
    /// How many partitions; -1 for the default, or with an assignment.
    pub partitions: i32,
    /// How many replicas of each; -1 for the default, or with an assignment.
    pub replication_factor: i16,
    /// Each partition's replicas; empty to leave that to the controller.
    pub assignment: Vec<(PartitionIndex, Vec<NodeId>)>,
    /// Its settings. One without a value is refused.
    pub configs: Vec<(String, Option<String>)>,
}

impl NewTopic {
    /// A topic whose replicas the controller places.
    pub fn new(name: impl Into<TopicName>, partitions: i32, replication_factor: i16) -> Self {
        Self {
            name: name.into(),
            partitions,
            replication_factor,
            assignment: Vec::new(),
            configs: Vec::new(),
        }
    }

    /// A topic with these replicas for partitions 0, 1 and so on.
    pub fn assigned(name: impl Into<TopicName>, replicas: impl IntoIterator<Item = Vec<NodeId>>) -> Self {
        Self { assignment: (0..).map(PartitionIndex).zip(replicas).collect(), ..Self::new(name, -1, -1) }
    }

    /// Also sets `key`.
    #[must_use]
    pub fn with_config(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.push((key.into(), Some(value.into())));
        self
    }
}

/// One of the two ways to name a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicRef {
    /// Whichever topic has this name now.
    Name(TopicName),
    /// This very topic.
    Id(TopicId),
}

impl fmt::Display for TopicRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "topic {name}"),
            Self::Id(id) => write!(f, "topic with id {id}"),
        }
    }
}

/// More partitions for one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewPartitions {
    /// The topic.
    pub topic: TopicName,
    /// How many it is to have in all.
    pub count: i32,
    /// The replicas of each new one; none to leave that to the controller.
    pub assignment: Option<Vec<Vec<NodeId>>>,
}

impl NewPartitions {
    /// Grows `topic` to `count` partitions.
    pub fn new(topic: impl Into<TopicName>, count: i32, assignment: Option<Vec<Vec<NodeId>>>) -> Self {
        Self { topic: topic.into(), count, assignment }
    }
}

/// A change to one resource's settings.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigChange {
    /// The resource.
    pub resource: ConfigResource,
    /// Each key, what to do with it, and the value that all but a deletion need.
    pub edits: Vec<(String, ConfigOp, Option<String>)>,
    /// Whether the keys that no edit names are deleted.
    pub replaces_all: bool,
}

impl ConfigChange {
    /// Edits some settings and leaves the rest, as IncrementalAlterConfigs does.
    pub fn incremental(
        resource: ConfigResource,
        edits: impl IntoIterator<Item = (String, ConfigOp, Option<String>)>,
    ) -> Self {
        Self { resource, edits: edits.into_iter().collect(), replaces_all: false }
    }

    /// Makes these the only settings, as the older AlterConfigs does.
    pub fn replace(
        resource: ConfigResource,
        configs: impl IntoIterator<Item = (String, Option<String>)>,
    ) -> Self {
        let edits = configs.into_iter().map(|(key, value)| (key, ConfigOp::Set, value)).collect();
        Self { resource, edits, replaces_all: true }
    }
}

/// What to do with one setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigOp {
    /// Give it the value.
    Set,
    /// Let it fall back to its default.
    Delete,
    /// Add those of the value's items that its list lacks.
    Append,
    /// Take the value's items out of its list.
    Subtract,
}

/// The elections that a client can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElectionType {
    /// Hand leadership back to the first replica, if it is in sync.
    Preferred,
    /// Give a partition without a leader any replica that is up, though records may be lost.
    Unclean,
}

/// A change to one entity's quotas.
#[derive(Clone, Debug, PartialEq)]
pub struct QuotaChange {
    /// The entity.
    pub entity: QuotaEntity,
    /// Each key with its new value, or with none to remove it.
    pub edits: Vec<(String, Option<f64>)>,
}

/// One part of a [`ControllerRequest::ChangeAccess`]. Removing what is absent is no error.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessChange {
    /// Adds this entry.
    AddAcl(Acl),
    /// Removes this entry.
    RemoveAcl(Acl),
    /// Gives a user this credential.
    SetCredential(String, ScramCredential),
    /// Removes a user's credential for this mechanism.
    RemoveCredential(String, ScramMechanism),
}
