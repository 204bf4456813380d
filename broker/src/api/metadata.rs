//! Metadata, from this broker's own image.

use std::collections::BTreeSet;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse};
use mootlog_base::{ErrorCode, NodeId, PartitionIndex, TopicName};
use mootlog_metadata::access::{Operation, ResourceType};
use mootlog_metadata::{PartitionState, TopicImage};
use mootlog_protocol::Call;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{text, topic_id, topic_name, wire_uuid};

use crate::api::Services;
use crate::security::Check;

impl Services {
    pub(super) fn metadata(&mut self, call: &Call, request: MetadataRequest) {
        let has_id = |topic: &MetadataRequestTopic| !topic.topic_id.is_nil();
        // Versions 10 and 11 have the field for an id, but Kafka serves it only from 12.
        if let Some(wanted) = &request.topics
            && call.version < 12
            && wanted.iter().any(|topic| has_id(topic) || topic.name.is_none())
        {
            return self.reply(call.id, refusal(wanted, ErrorCode::INVALID_REQUEST));
        }
        let image = self.controller.image();
        let brokers: Vec<_> =
            image.brokers().filter_map(|broker| self.address_of(broker.id, &call.listener)).collect();
        let describer =
            Describer { alive: brokers.iter().map(|broker| broker.id).collect(), version: call.version };
        let mut check = self.check(call);
        // The topics to create, if any may be.
        let mut missing = request.allow_auto_topic_creation.then(Vec::new);
        let mut topics: Vec<_> = match request.topics {
            // Version 0 cannot say null, and asks for everything with an empty list.
            Some(wanted) if call.version > 0 || !wanted.is_empty() => {
                // As in Kafka, a request that has any id is by id, and its names are ignored.
                let (by_id, mut seen) = (wanted.iter().any(has_id), BTreeSet::new());
                let distinct = wanted.iter().filter(|topic| {
                    has_id(topic) == by_id
                        && seen.insert((topic.topic_id, topic.name.as_ref().filter(|_| !by_id)))
                });
                distinct.map(|topic| self.look_up(topic, &describer, &mut check, &mut missing)).collect()
            }
            _ => {
                let visible = image.topics().filter(|topic| check.rights.sees_topic(topic.name()));
                visible.map(|topic| describer.topic(topic)).collect()
            }
        };
        if request.include_topic_authorized_operations {
            for topic in
                topics.iter_mut().filter(|it| it.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED.0)
            {
                if let Some(name) = &topic.name {
                    topic.topic_authorized_operations = check.rights.operations(ResourceType::TOPIC, name);
                }
            }
        }
        let brokers = brokers.into_iter().map(|broker| {
            let entry = MetadataResponseBroker::default()
                .with_node_id(broker.id.0.into())
                .with_host(text(broker.host));
            entry.with_port(broker.port).with_rack(broker.rack.map(text))
        });
        let mut response = MetadataResponse::default()
            .with_brokers(brokers.collect())
            .with_cluster_id(Some(text(self.config.cluster_id)))
            .with_controller_id(self.stand_in_controller().0.into())
            .with_topics(topics);
        if request.include_cluster_authorized_operations {
            response.cluster_authorized_operations = check.rights.cluster_operations();
        }
        self.tell_demands(call, check);
        if let Some(missing) = missing {
            self.auto_create(missing, Some(call));
        }
        self.reply(call.id, response);
    }

    fn look_up(
        &self,
        wanted: &MetadataRequestTopic,
        describer: &Describer,
        check: &mut Check,
        missing: &mut Option<Vec<TopicName>>,
    ) -> MetadataResponseTopic {
        let image = self.controller.image();
        let absent = MetadataResponseTopic::default();
        let Some(name) = wanted.name.as_ref().filter(|_| wanted.topic_id.is_nil()) else {
            let absent = absent
                .with_name(None)
                .with_topic_id(wanted.topic_id)
                .with_error_code(ErrorCode::UNKNOWN_TOPIC_ID.0);
            return match image.topic(topic_id(wanted.topic_id)) {
                Some(topic) if check.on_topic(Operation::DESCRIBE, topic.name()) => describer.topic(topic),
                Some(_) => absent.with_error_code(ErrorCode::TOPIC_AUTHORIZATION_FAILED.0),
                None => absent,
            };
        };
        if !check.on_topic(Operation::DESCRIBE, name) {
            return absent
                .with_name(Some(name.clone()))
                .with_error_code(ErrorCode::TOPIC_AUTHORIZATION_FAILED.0);
        }
        if let Some(topic) = image.topic_named(name) {
            return describer.topic(topic);
        }
        let missing = missing.as_mut().filter(|_| self.view().get(keys::AUTO_CREATE_TOPICS));
        let code = match TopicName::check(name) {
            _ if missing.is_some() && !check.on_topic_or_cluster(Operation::CREATE, name) => {
                ErrorCode::TOPIC_AUTHORIZATION_FAILED
            }
            Ok(()) => {
                missing.into_iter().for_each(|missing| missing.push(name.as_str().into()));
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
        };
        absent
            .with_name(Some(name.clone()))
            .with_is_internal(TopicName::is_internal(name))
            .with_error_code(code.0)
    }

    /// The broker that clients are told is the controller. They cannot reach a KRaft controller, so a broker forwards.
    pub(super) fn stand_in_controller(&self) -> NodeId {
        let alive = self.controller.image().brokers().filter(|broker| !broker.fenced).map(|broker| broker.id);
        alive.min_by_key(|id| *id != self.id).unwrap_or(NodeId::NONE)
    }
}

fn refusal(wanted: &[MetadataRequestTopic], code: ErrorCode) -> MetadataResponse {
    let topics = wanted.iter().map(|topic| {
        let entry = MetadataResponseTopic::default().with_name(Some(topic.name.clone().unwrap_or_default()));
        entry.with_topic_id(topic.topic_id).with_error_code(code.0)
    });
    MetadataResponse::default().with_topics(topics.collect())
}

struct Describer {
    alive: Vec<NodeId>,
    version: i16,
}

impl Describer {
    fn topic(&self, topic: &TopicImage) -> MetadataResponseTopic {
        MetadataResponseTopic::default()
            .with_name(Some(topic_name(topic.name())))
            .with_topic_id(wire_uuid(topic.id()))
            .with_is_internal(TopicName::is_internal(topic.name()))
            .with_partitions(topic.partitions().map(|(id, state)| self.partition(id.index, state)).collect())
    }

    fn partition(&self, index: PartitionIndex, state: &PartitionState) -> MetadataResponsePartition {
        let alive = |id: &NodeId| self.alive.contains(id);
        let ids = |ids: &[NodeId], keep: &dyn Fn(&NodeId) -> bool| -> Vec<BrokerId> {
            ids.iter().filter(|id| keep(id)).map(|id| BrokerId(id.0)).collect()
        };
        // Version 0 has no list of offline replicas, and leaves them out.
        let listed = |id: &NodeId| self.version > 0 || alive(id);
        let leader = state.leader.filter(alive);
        let code = match leader {
            None => ErrorCode::LEADER_NOT_AVAILABLE,
            Some(_) if !state.replicas.iter().all(listed) => ErrorCode::REPLICA_NOT_AVAILABLE,
            Some(_) => ErrorCode::NONE,
        };
        MetadataResponsePartition::default()
            .with_error_code(code.0)
            .with_partition_index(index.0)
            .with_leader_id(leader.unwrap_or(NodeId::NONE).0.into())
            .with_leader_epoch(state.leader_epoch.0)
            .with_replica_nodes(ids(&state.replicas, &listed))
            .with_isr_nodes(ids(&state.isr, &listed))
            .with_offline_replicas(ids(&state.replicas, &|id| !alive(id)))
    }
}
