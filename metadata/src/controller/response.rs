//! What the controller answers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{
    ApiError, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId, TopicName, TopicPartition,
    WallTime,
};

use crate::access::{Acl, QuotaEntity};
use crate::{AlterPartitionOutcome, ConfigResource, Configs, PartitionState};

/// How each item of a request fared, in the request's order.
///
/// A topic or resource that was named more than once appears once, with an error.
pub type Outcomes<K, T = ()> = Vec<(K, Result<T, ApiError>)>;

/// The answer to the [request](super::request::ControllerRequest) of the same name.
#[derive(Clone, Debug, PartialEq)]
pub enum ControllerResponse {
    /// One outcome for each proposal, in order.
    AlterPartition(Vec<(PartitionId, AlterPartitionOutcome)>),
    /// Ids that no other broker will be given.
    AllocateProducerIds(Range<ProducerId>),
    /// Each topic's outcome.
    CreateTopics(Outcomes<TopicName, CreatedTopic>),
    /// Each topic's outcome.
    DeleteTopics(Outcomes<DeletedTopic>),
    /// Each topic's outcome.
    CreatePartitions(Outcomes<TopicName>),
    /// Each resource's outcome.
    AlterConfigs(Outcomes<ConfigResource>),
    /// Each partition's outcome. When all were asked for, those that needed no election are left out.
    ElectLeaders(Outcomes<TopicPartition>),
    /// The replica now leads.
    ElectReplica,
    /// Each partition's outcome.
    AlterPartitionReassignments(Outcomes<TopicPartition>),
    /// The partitions that are being reassigned, those of one topic next to each other if all were asked for.
    ListPartitionReassignments(Vec<(TopicPartition, Arc<PartitionState>)>),
    /// The broker is forgotten.
    UnregisterBroker,
    /// Each feature's own outcome. If the request was atomic, one error means that none has changed.
    UpdateFeatures(Outcomes<String>),
    /// The quorum as its leader sees it.
    DescribeQuorum(QuorumDescription),
    /// Each entry's outcome, in order.
    CreateAcls(Vec<Result<(), ApiError>>),
    /// What each filter removed, in order.
    DeleteAcls(Vec<Result<Vec<Acl>, ApiError>>),
    /// Each user's outcome.
    AlterCredentials(Outcomes<String>),
    /// Each entity's outcome.
    AlterQuotas(Outcomes<QuotaEntity>),
    /// The changes are made.
    ChangeAccess,
    /// The answer to the request inside, and how long its client is throttled.
    Metered(Box<ControllerResponse>, Duration),
}

/// A topic that was created, or would have been.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CreatedTopic {
    /// Its id.
    pub id: TopicId,
    /// How many partitions it has.
    pub partitions: i32,
    /// How many replicas each has.
    pub replication_factor: i16,
    /// Its own settings, without defaults.
    pub configs: Configs,
}

/// As much as is known of a topic that was to be deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeletedTopic {
    /// Its name, unless it was named by an unknown id.
    pub name: Option<TopicName>,
    /// Its id, or [`TopicId::ZERO`] if it was named by an unknown name.
    pub id: TopicId,
}

/// The metadata log and those who copy it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumDescription {
    /// The active controller.
    pub leader: NodeId,
    /// Its Raft term.
    pub leader_epoch: LeaderEpoch,
    /// The offset after the last committed record.
    pub high_watermark: Offset,
    /// The controllers.
    pub voters: Vec<QuorumMember>,
    /// The brokers that have fetched from this leader.
    pub observers: Vec<QuorumMember>,
}

/// How far one node has copied the metadata log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QuorumMember {
    /// The node.
    pub id: NodeId,
    /// The end of its copy, or [`Offset::NONE`] if the leader does not know.
    pub log_end_offset: Offset,
    /// When the leader last heard from it, or [`WallTime::NONE`].
    pub last_heard: WallTime,
}
