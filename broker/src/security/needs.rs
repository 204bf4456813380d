//! Which rights each API needs, in the order in which Kafka asks for them.

use std::collections::BTreeSet;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, TopicName};
use mootlog_metadata::MetadataImage;
use mootlog_metadata::access::{Operation as Op, ResourceType};
use mootlog_protocol::rule::{
    CLUSTER_RESOURCES, FIRST_WITH_SHARE_KEY, GROUP_RESOURCE, Only, SHARE_KEY, Scope, TOPIC_RESOURCE,
};
use mootlog_protocol::wire::{ProduceRequest, Request, TopicKey};
use mootlog_storage::peek_produced;

use super::Check;

const GROUP: ResourceType = ResourceType::GROUP;
const TRANSACTION: ResourceType = ResourceType::TRANSACTIONAL_ID;
const TOPIC_DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

impl Check {
    /// A new API does not compile until it has a line here.
    pub(super) fn request(&mut self, request: &Request, image: &MetadataImage) {
        use Request::*;
        let version = self.version;
        let named = || request.resources(version);
        let topics_where = |check: &mut Self, is_allowed: &dyn Fn(&mut Self, &str) -> bool| {
            let mut denied = BTreeSet::from_iter(named().topics.into_iter().map(|(topic, _)| topic));
            denied.retain(|topic| check.name_of(topic, image).is_some_and(|name| !is_allowed(check, name)));
            check.refuse_topics(denied, TOPIC_DENIED);
            true
        };
        let topics =
            |check: &mut Self, operation| topics_where(check, &|it, name| it.on_topic(operation, name));
        macro_rules! configured {
            ($request:ident) => {
                $request.resources.iter().map(|it| (it.resource_type, &it.resource_name))
            };
        }
        // Each step says whether to go on to the next.
        _ = match request {
            ApiVersions(_) | SaslHandshake(_) | SaslAuthenticate(_) => true,
            CreateDelegationToken(_) | RenewDelegationToken(_) => true,
            ExpireDelegationToken(_) | DescribeDelegationToken(_) => true,
            // If share groups are off, Kafka says so before it looks at any right.
            ShareGroupHeartbeat(_)
            | ShareGroupDescribe(_)
            | DescribeShareGroupOffsets(_)
            | AlterShareGroupOffsets(_)
            | DeleteShareGroupOffsets(_)
                if !image.rules().has_share_groups =>
            {
                true
            }
            // Streams groups are off, which Kafka says before it looks at any right.
            StreamsGroupHeartbeat(_) | StreamsGroupDescribe(_) | StreamsGroupTopologyDescriptionUpdate(_) => {
                true
            }
            // Their handlers ask as they go.
            Metadata(_) | Fetch(_) | ShareFetch(_) | ShareAcknowledge(_) | DescribeCluster(_) => true,
            DescribeTopicPartitions(it) => {
                it.topics.iter().for_each(|topic| _ = self.on_topic(Op::DESCRIBE, &topic.name));
                true
            }
            // Their responses are censored.
            ListGroups(_) | ListTransactions(_) => true,

            Produce(it) => self.transactional_write(it) && topics(self, Op::WRITE),
            ListOffsets(_) => topics(self, Op::DESCRIBE),
            OffsetForLeaderEpoch(_) => {
                let is_broker = self.rights.allows_on_cluster(Op::CLUSTER_ACTION);
                topics_where(self, &|check, name| check.on_topic_unless(is_broker, Op::DESCRIBE, name))
            }
            DescribeProducers(_) => topics_where(self, &|check, name| {
                TopicName::check(name).is_err() || check.on_topic(Op::READ, name)
            }),
            DeleteRecords(_) => topics(self, Op::DELETE),
            CreateTopics(_) => topics_where(self, &|check, name| check.on_topic_or_cluster(Op::CREATE, name)),
            CreatePartitions(_) => topics(self, Op::ALTER),
            DeleteTopics(_) => {
                self.deletions(named().topics.into_iter().map(|(topic, _)| topic).collect(), image)
            }

            FindCoordinator(it)
                if it.key_type == SHARE_KEY
                    && version >= FIRST_WITH_SHARE_KEY
                    && image.rules().has_share_groups =>
            {
                self.cluster(Op::CLUSTER_ACTION)
            }
            FindCoordinator(_) => {
                self.each(Op::DESCRIBE, GROUP, named().groups)
                    | self.each(Op::DESCRIBE, TRANSACTION, named().transactional_ids)
            }
            JoinGroup(it) => self.whole(Op::READ, GROUP, &it.group_id),
            SyncGroup(it) => self.whole(Op::READ, GROUP, &it.group_id),
            Heartbeat(it) => self.whole(Op::READ, GROUP, &it.group_id),
            LeaveGroup(it) => self.whole(Op::READ, GROUP, &it.group_id),
            ConsumerGroupHeartbeat(it) => self.member(&it.group_id, it.subscribed_topic_names.as_deref()),
            ShareGroupHeartbeat(it) => self.member(&it.group_id, it.subscribed_topic_names.as_deref()),
            DescribeGroups(_) | ConsumerGroupDescribe(_) | ShareGroupDescribe(_) => {
                self.each(Op::DESCRIBE, GROUP, named().groups)
            }
            DeleteGroups(_) => self.each(Op::DELETE, GROUP, named().groups),
            OffsetCommit(it) => self.whole(Op::READ, GROUP, &it.group_id) && topics(self, Op::READ),
            OffsetFetch(_) | DescribeShareGroupOffsets(_) => {
                self.each(Op::DESCRIBE, GROUP, named().groups) && topics(self, Op::DESCRIBE)
            }
            OffsetDelete(it) => self.whole(Op::DELETE, GROUP, &it.group_id) && topics(self, Op::READ),
            AlterShareGroupOffsets(it) => self.whole(Op::READ, GROUP, &it.group_id) && topics(self, Op::READ),
            DeleteShareGroupOffsets(it) => {
                self.whole(Op::DELETE, GROUP, &it.group_id) && topics(self, Op::READ)
            }

            InitProducerId(it) => match &it.transactional_id {
                Some(id) => self.whole(Op::WRITE, TRANSACTION, id),
                None => self.rights.may_write_somewhere() || self.cluster(Op::IDEMPOTENT_WRITE),
            },
            AddPartitionsToTxn(_) if version >= 4 => self.cluster(Op::CLUSTER_ACTION),
            AddPartitionsToTxn(it) => {
                self.whole(Op::WRITE, TRANSACTION, &it.v3_and_below_transactional_id)
                    && topics(self, Op::WRITE)
            }
            AddOffsetsToTxn(it) => {
                self.whole(Op::WRITE, TRANSACTION, &it.transactional_id)
                    && self.whole(Op::READ, GROUP, &it.group_id)
            }
            TxnOffsetCommit(it) => {
                self.whole(Op::WRITE, TRANSACTION, &it.transactional_id)
                    && self.whole(Op::READ, GROUP, &it.group_id)
                    && topics(self, Op::READ)
            }
            EndTxn(it) => self.whole(Op::WRITE, TRANSACTION, &it.transactional_id),
            DescribeTransactions(_) => self.each(Op::DESCRIBE, TRANSACTION, named().transactional_ids),
            WriteTxnMarkers(_) if self.rights.allows_on_cluster(Op::ALTER) => self.cluster(Op::ALTER),
            WriteTxnMarkers(_) => {
                self.rights.allows_on_cluster(Op::CLUSTER_ACTION) || self.cluster(Op::ALTER)
            }

            DescribeConfigs(it) => self.settings(Op::DESCRIBE_CONFIGS, configured!(it).collect()),
            AlterConfigs(it) => self.settings(Op::ALTER_CONFIGS, configured!(it).collect()),
            IncrementalAlterConfigs(it) => self.settings(Op::ALTER_CONFIGS, configured!(it).collect()),
            ListConfigResources(_) | DescribeClientQuotas(_) => self.cluster(Op::DESCRIBE_CONFIGS),
            AlterClientQuotas(_) => self.cluster(Op::ALTER_CONFIGS),
            DescribeAcls(_) | DescribeUserScramCredentials(_) => self.cluster(Op::DESCRIBE),
            DescribeLogDirs(_) | DescribeQuorum(_) | ListPartitionReassignments(_) => {
                self.cluster(Op::DESCRIBE)
            }
            CreateAcls(_) | DeleteAcls(_) | AlterUserScramCredentials(_) => self.cluster(Op::ALTER),
            ElectLeaders(_) | AlterPartitionReassignments(_) | UnregisterBroker(_) => self.cluster(Op::ALTER),
            AlterReplicaLogDirs(_)
            | UpdateFeatures(_)
            | AddRaftVoter(_)
            | RemoveRaftVoter(_)
            | UnregisterController(_) => self.cluster(Op::ALTER),
            InitializeShareGroupState(_)
            | ReadShareGroupState(_)
            | WriteShareGroupState(_)
            | DeleteShareGroupState(_)
            | ReadShareGroupStateSummary(_) => self.cluster(Op::CLUSTER_ACTION),
        };
    }

    fn member(&mut self, group: &str, subscribed: Option<&[kafka_protocol::messages::TopicName]>) -> bool {
        self.whole(Op::READ, GROUP, group)
            && subscribed
                .into_iter()
                .flatten()
                .all(|name| self.whole(Op::DESCRIBE, ResourceType::TOPIC, name))
    }

    /// A transactional id counts only with a transactional batch, and such a batch needs one.
    fn transactional_write(&mut self, request: &ProduceRequest) -> bool {
        let mut batches =
            request.topics.iter().flat_map(|it| &it.partitions).filter_map(|(_, it)| it.as_deref());
        if !batches
            .any(|it| peek_produced(it).is_ok_and(|header| header.is_some_and(|it| it.is_transactional())))
        {
            return true;
        }
        let Some(id) = &request.transactional_id else {
            self.refuse(Scope::default(), ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED);
            return false;
        };
        self.whole(Op::WRITE, TRANSACTION, id)
    }

    /// Whoever may only describe a topic learns whether it exists. The controller, which may know of a topic that
    /// this broker does not, is asked only about those that the client may delete.
    fn deletions(&mut self, topics: BTreeSet<TopicKey>, image: &MetadataImage) -> bool {
        let (is_excused, mut refused) = (self.rights.allows_on_cluster(Op::DELETE), Vec::new());
        for topic in &topics {
            let name = self.name_of(topic, image);
            let may_delete = name.is_some_and(|name| self.on_topic_or_cluster(Op::DELETE, name));
            let is_visible = name.is_none_or(|name| self.rights.sees_topic(name));
            let code = match topic.find(image) {
                _ if is_excused || (may_delete && (is_visible || matches!(topic, TopicKey::Id(_)))) => {
                    continue;
                }
                Err(unknown) if is_visible => unknown,
                _ => TOPIC_DENIED,
            };
            refused.push((code, topic));
        }
        for code in [TOPIC_DENIED, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::UNKNOWN_TOPIC_ID] {
            self.refuse_topics(
                refused.iter().filter(|it| it.0 == code).map(|it| it.1.clone()).collect(),
                code,
            );
        }
        true
    }

    /// A resource of an unknown type has no settings, and is left for the handler to refuse.
    fn settings(&mut self, operation: Op, resources: Vec<(i8, &StrBytes)>) -> bool {
        let names = |kind| resources.iter().filter(move |it| it.0 == kind).map(|it| it.1.clone());
        let denied = names(TOPIC_RESOURCE)
            .filter(|name| !self.on_topic(operation, name))
            .map(TopicKey::Name)
            .collect();
        self.refuse_topics(denied, TOPIC_DENIED);
        self.each(operation, GROUP, names(GROUP_RESOURCE).collect());
        if resources.iter().any(|(kind, _)| CLUSTER_RESOURCES.contains(kind)) && !self.on_cluster(operation) {
            self.refuse(Only::Cluster.into(), ErrorCode::CLUSTER_AUTHORIZATION_FAILED);
        }
        true
    }
}
