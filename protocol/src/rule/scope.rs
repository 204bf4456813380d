//! Which requests, and which parts of one, a rule's topic and group select.

use kafka_protocol::messages::ApiKey;
use mootlog_base::{TopicId, TopicName};

use crate::wire::{Request, TopicKey, topic_id};

const TOPIC_RESOURCE: i8 = 2;
const GROUP_KEY: i8 = 0;

/// A rule's topic and group. What it leaves out selects everything.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub topic: Option<TopicName>,
    /// The id that the topic has at present, if it exists.
    pub topic_id: Option<TopicId>,
    pub group: Option<String>,
}

/// Whether requests of this API can be about a topic.
pub fn names_topics(api: ApiKey) -> bool {
    use ApiKey::*;
    [
        [Produce, Fetch, ListOffsets, Metadata, OffsetForLeaderEpoch, DeleteRecords, DescribeProducers],
        [
            OffsetCommit,
            OffsetFetch,
            OffsetDelete,
            TxnOffsetCommit,
            AddPartitionsToTxn,
            CreateTopics,
            DeleteTopics,
        ],
        [
            CreatePartitions,
            ElectLeaders,
            AlterPartitionReassignments,
            DescribeTopicPartitions,
            DescribeConfigs,
            AlterConfigs,
            IncrementalAlterConfigs,
        ],
    ]
    .as_flattened()
    .contains(&api)
}

/// Whether requests of this API can be about a group.
pub fn names_groups(api: ApiKey) -> bool {
    use ApiKey::*;
    [
        [
            FindCoordinator,
            JoinGroup,
            SyncGroup,
            Heartbeat,
            LeaveGroup,
            ConsumerGroupHeartbeat,
            AddOffsetsToTxn,
        ],
        [
            OffsetCommit,
            OffsetFetch,
            OffsetDelete,
            TxnOffsetCommit,
            DescribeGroups,
            ConsumerGroupDescribe,
            DeleteGroups,
        ],
    ]
    .as_flattened()
    .contains(&api)
}

impl Scope {
    pub(super) fn has_topic(&self, name: &str) -> bool {
        self.topic.as_ref().is_none_or(|topic| topic.as_str() == name)
    }

    /// For the APIs that name a topic in either way.
    pub(super) fn has_either(&self, name: Option<&str>, id: uuid::Uuid) -> bool {
        self.has_topic(name.unwrap_or_default()) || self.topic_id == Some(topic_id(id))
    }

    pub fn has_key(&self, key: &TopicKey) -> bool {
        match key {
            TopicKey::Name(name) => self.has_topic(name),
            TopicKey::Id(id) => self.topic.is_none() || self.topic_id == Some(*id),
        }
    }

    pub(super) fn has_resource(&self, kind: i8, name: &str) -> bool {
        self.topic.is_none() || (kind == TOPIC_RESOURCE && self.has_topic(name))
    }

    pub(super) fn has_group(&self, id: &str) -> bool {
        self.group.as_ref().is_none_or(|group| group == id)
    }

    /// `in_session` says whether a fetch session holds the topic, since an incremental fetch does not repeat it.
    pub fn selects(&self, request: &Request, version: i16, in_session: impl Fn(i32) -> bool) -> bool {
        (self.topic.is_none() || self.selects_topic(request, version, in_session))
            && (self.group.is_none() || self.selects_group(request, version))
    }

    fn selects_topic(&self, request: &Request, version: i16, in_session: impl Fn(i32) -> bool) -> bool {
        macro_rules! any {
            ($list:expr, $name:ident) => {
                $list.iter().any(|it| self.has_topic(&it.$name))
            };
        }
        macro_rules! resource {
            ($request:expr) => {
                $request.resources.iter().any(|it| self.has_resource(it.resource_type, &it.resource_name))
            };
        }
        let either = |name: &Option<kafka_protocol::messages::TopicName>, id| {
            self.has_either(name.as_ref().map(|name| name.as_str()), id)
        };
        match request {
            Request::Produce(it) => it.topics.iter().any(|it| self.has_key(&it.topic)),
            Request::Fetch(it) => {
                it.topics.iter().any(|it| self.has_either(Some(&it.topic), it.topic_id))
                    || (it.session_epoch > 0 && in_session(it.session_id))
            }
            Request::Metadata(it) => it.topics.as_ref().is_none_or(|topics| {
                (version == 0 && topics.is_empty()) || topics.iter().any(|it| either(&it.name, it.topic_id))
            }),
            Request::OffsetFetch(it) if version < 8 => it.topics.as_ref().is_none_or(|it| any!(it, name)),
            Request::OffsetFetch(it) => {
                it.groups.iter().any(|it| it.topics.as_ref().is_none_or(|it| any!(it, name)))
            }
            Request::DeleteTopics(it) => {
                it.topic_names.iter().any(|name| self.has_topic(name))
                    || it.topics.iter().any(|it| either(&it.name, it.topic_id))
            }
            Request::AddPartitionsToTxn(it) => {
                any!(it.v3_and_below_topics, name) || it.transactions.iter().any(|it| any!(it.topics, name))
            }
            Request::DescribeTopicPartitions(it) => it.topics.is_empty() || any!(it.topics, name),
            Request::ElectLeaders(it) => it.topic_partitions.as_ref().is_some_and(|it| any!(it, topic)),
            Request::ListOffsets(it) => any!(it.topics, name),
            Request::OffsetForLeaderEpoch(it) => any!(it.topics, topic),
            Request::DeleteRecords(it) => any!(it.topics, name),
            Request::DescribeProducers(it) => any!(it.topics, name),
            Request::OffsetCommit(it) => any!(it.topics, name),
            Request::OffsetDelete(it) => any!(it.topics, name),
            Request::TxnOffsetCommit(it) => any!(it.topics, name),
            Request::CreateTopics(it) => any!(it.topics, name),
            Request::CreatePartitions(it) => any!(it.topics, name),
            Request::AlterPartitionReassignments(it) => any!(it.topics, name),
            Request::DescribeConfigs(it) => resource!(it),
            Request::AlterConfigs(it) => resource!(it),
            Request::IncrementalAlterConfigs(it) => resource!(it),
            _ => false,
        }
    }

    fn selects_group(&self, request: &Request, version: i16) -> bool {
        let id = match request {
            Request::FindCoordinator(it) if it.key_type != GROUP_KEY => return false,
            Request::FindCoordinator(it) if version < 4 => return self.has_group(&it.key),
            Request::FindCoordinator(it) => return it.coordinator_keys.iter().any(|id| self.has_group(id)),
            Request::OffsetFetch(it) if version >= 8 => {
                return it.groups.iter().any(|it| self.has_group(&it.group_id));
            }
            Request::DescribeGroups(it) => return it.groups.iter().any(|id| self.has_group(id)),
            Request::ConsumerGroupDescribe(it) => return it.group_ids.iter().any(|id| self.has_group(id)),
            Request::DeleteGroups(it) => return it.groups_names.iter().any(|id| self.has_group(id)),
            Request::JoinGroup(it) => &it.group_id,
            Request::SyncGroup(it) => &it.group_id,
            Request::Heartbeat(it) => &it.group_id,
            Request::LeaveGroup(it) => &it.group_id,
            Request::ConsumerGroupHeartbeat(it) => &it.group_id,
            Request::AddOffsetsToTxn(it) => &it.group_id,
            Request::OffsetCommit(it) => &it.group_id,
            Request::OffsetFetch(it) => &it.group_id,
            Request::OffsetDelete(it) => &it.group_id,
            Request::TxnOffsetCommit(it) => &it.group_id,
            _ => return false,
        };
        self.has_group(id)
    }
}
