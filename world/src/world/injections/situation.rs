//! What a request is about, and what the cluster can take at that moment.

use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use mootlog_base::{NodeId, PartitionId, TopicName, TopicPartition};
use mootlog_coordinator::partition_for;
use mootlog_metadata::access::ResourceType;
use mootlog_metadata::{ConfigResource, MetadataImage};
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{Request, ServedApi, TopicKey};
use mootlog_protocol::{Call, ConnectionId};

use crate::world::World;
use crate::world::machine::Machine;
use crate::{Rights, Site, TopicSpec};

/// How many partitions are looked through for one that a broker leads.
const MAX_SEARCHED: usize = 1000;

/// A request that a broker is about to take.
#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) broker: NodeId,
    pub(super) connection: ConnectionId,
    pub(super) api: &'static ServedApi,
    pub(super) version: i16,
    pub(super) client: String,
    /// Each topic that it names, with its first partition if the broker knows the topic.
    pub(super) topics: Vec<(String, Option<PartitionId>)>,
    pub(super) group: Option<String>,
    pub(super) transactional_id: Option<String>,
}

/// All that an injection goes by.
#[derive(Debug)]
pub(super) struct Situation<'a> {
    /// None before the first request.
    pub(super) request: Option<&'a Arrival>,
    pub(super) broker: NodeId,
    /// The partition that the request is about or, failing that, one that its broker leads.
    pub(super) partition: Option<Led>,
    /// The request's group or, if it names none, every group. Only those with members count.
    pub(super) groups: Vec<String>,
    /// Whether the request's transactional id has an open transaction.
    pub(super) is_in_transaction: bool,
    pub(super) brokers: Vec<NodeId>,
    /// Whether no node or link is harmed and no episode runs, so that one more fault is no more than Kafka survives.
    pub(super) is_healthy: bool,
    /// Whether every partition keeps its minimum ISR without the broker.
    pub(super) can_spare_broker: bool,
    pub(super) can_upgrade: bool,
    /// Whether clients could reach a new address, and every address that they were given is still a broker's.
    pub(super) can_change_address: bool,
    /// The ids that new brokers would take, at most one for each present broker.
    pub(super) free_ids: Vec<NodeId>,
    /// The active controller, if the quorum can spare it.
    pub(super) controller: Option<NodeId>,
    pub(super) broker_session: Duration,
    /// The request's user, if it has logged in by SASL, and whether that was with a password.
    pub(super) login: Option<(String, bool)>,
    /// The user's rights on what the request names, if an authorizer can take them away.
    pub(super) revocable: Option<Rights>,
    /// Whether the request came through TLS, under a certificate of the cluster's own making.
    pub(super) has_own_certificate: bool,
}

/// A partition that the request's broker leads.
#[derive(Debug)]
pub(super) struct Led {
    pub(super) id: PartitionId,
    pub(super) name: TopicPartition,
    pub(super) followers: Vec<NodeId>,
    /// Whether the request names it.
    pub(super) is_named: bool,
    /// What would create its topic again.
    pub(super) topic: TopicSpec,
}

impl Arrival {
    pub(super) fn is_write(&self) -> bool {
        self.api.key == ApiKey::Produce
    }

    /// Whether it goes to a partition's leader, and not to a coordinator or to any broker.
    pub(super) fn is_for_leader(&self) -> bool {
        Site::is_for_leader(self.api.name)
    }

    /// The first partition that it asks a leader for, of a topic that `site` covers.
    pub(super) fn partition(&self, site: &Site) -> Option<PartitionId> {
        self.topics
            .iter()
            .filter(|(name, _)| self.is_for_leader() && site.covers_topic(name))
            .find_map(|(_, id)| *id)
    }

    /// The partition of an internal topic whose leader is its coordinator.
    fn coordinated_by(&self, image: &MetadataImage) -> Option<PartitionId> {
        match (&self.group, &self.transactional_id) {
            _ if self.is_for_leader() => None,
            (Some(group), _) if self.api.key != ApiKey::AddOffsetsToTxn => {
                partition_for(image, TopicName::CONSUMER_OFFSETS, group)
            }
            (_, id) => partition_for(image, TopicName::TRANSACTION_STATE, id.as_ref()?),
        }
    }
}

impl World {
    pub(super) fn arrival(
        &self,
        broker: NodeId,
        api: &'static ServedApi,
        call: &Call,
        request: &Request,
    ) -> Arrival {
        let (resources, image) = (request.resources(call.version), self.broker(broker).map(|it| it.image()));
        let topics = resources.topics.iter().filter_map(|(key, partitions)| match (key.find(image?), key) {
            (Ok(topic), _) => Some((
                topic.name().to_string(),
                partitions.first().map(|index| PartitionId::new(topic.id(), *index)),
            )),
            (Err(_), TopicKey::Name(name)) => Some((name.to_string(), None)),
            (Err(_), TopicKey::Id(_)) => None,
        });
        Arrival {
            broker,
            connection: call.id.connection,
            api,
            version: call.version,
            client: call.client_id.to_string(),
            topics: topics.take(16).collect(),
            group: resources.groups.first().map(ToString::to_string),
            transactional_id: resources.transactional_ids.first().map(ToString::to_string),
        }
    }

    pub(super) fn situation<'a>(&self, request: Option<&'a Arrival>, site: &Site) -> Option<Situation<'a>> {
        let image = self.image();
        let broker = request.map(|it| it.broker).or(self.config.broker_ids().next())?;
        let named = request.and_then(|it| it.partition(site).or_else(|| it.coordinated_by(image)));
        let id = named.or_else(|| {
            let topics = image.topics().filter(|topic| site.covers_topic(topic.name()));
            let mut partitions = topics.flat_map(|topic| topic.partitions()).take(MAX_SEARCHED);
            partitions.find(|(_, state)| state.leader == Some(broker)).map(|(id, _)| id)
        });
        let state = id.and_then(|id| image.partition(id));
        let is_meant =
            |group: &String| request.and_then(|it| it.group.as_ref()).is_none_or(|named| named == group);
        let groups = self
            .groups()
            .into_iter()
            .map(|it| it.summary)
            .filter(|it| !it.members.is_empty())
            .map(|it| it.id);
        let view = self.config.settings.view(broker, image);
        Some(Situation {
            request,
            broker,
            partition: id.and_then(|id| led(image, id, broker, named.is_some())),
            groups: groups.filter(is_meant).collect(),
            is_in_transaction: request.and_then(|it| it.transactional_id.as_ref()).is_some_and(|id| {
                self.machines.iter().filter_map(Machine::broker).any(|it| it.has_open_transaction(id))
            }),
            brokers: self.config.broker_ids().collect(),
            is_healthy: self.injections.episode.is_none()
                && self.membership.under_way().is_none()
                && state.is_none_or(|state| state.isr.len() == state.replicas.len())
                && self.config.broker_ids().all(|id| image.is_active(id))
                && self.repairs().is_empty(),
            can_spare_broker: self.config.broker_ids().count() >= 3
                && image.topics().all(|topic| {
                    let needed = view.topic(topic.name()).min_insync_replicas();
                    topic.partitions().all(|(_, it)| !it.isr.contains(&broker) || it.isr.len() > needed)
                }),
            can_upgrade: self.can_upgrade(),
            can_change_address: !self.config.is_behind_proxy && !self.membership.has_lost_address,
            free_ids: self.free_broker_ids().take(self.config.broker_ids().count()).collect(),
            controller: self.active_controller().filter(|_| self.config.controllers >= 3),
            broker_session: self.config.settings.get(keys::BROKER_SESSION_TIMEOUT),
            login: request.and_then(|it| self.login_of(it.connection)),
            revocable: request.and_then(|it| {
                let topic = it.topics.first().map(|(name, _)| (ResourceType::TOPIC, name.as_str()));
                let topic = topic.or_else(|| {
                    Some((ResourceType::TOPIC, image.topic(id?.topic)?.name().as_str()))
                        .filter(|_| it.is_for_leader())
                });
                let group = it.group.as_deref().map(|id| (ResourceType::GROUP, id));
                let transaction =
                    it.transactional_id.as_deref().map(|id| (ResourceType::TRANSACTIONAL_ID, id));
                self.revocable(it.connection, group.or(topic).or(transaction)?)
            }),
            has_own_certificate: self.config.has_own_authority
                && request.is_some_and(|it| self.is_encrypted(it.connection)),
        })
    }
}

fn led(image: &MetadataImage, id: PartitionId, leader: NodeId, is_named: bool) -> Option<Led> {
    let (topic, state) =
        (image.topic(id.topic)?, image.partition(id).filter(|it| it.leader == Some(leader))?);
    let mut spec = TopicSpec::new(topic.name().clone())
        .partitions(topic.partition_count() as i32)
        .replication_factor(state.replicas.len() as i16);
    let configs = image.configs(&ConfigResource::Topic(topic.name().clone()));
    spec.configs = configs.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
    Some(Led {
        id,
        name: TopicPartition::new(topic.name().clone(), id.index),
        followers: state.replicas.iter().copied().filter(|id| *id != leader).collect(),
        is_named,
        topic: spec,
    })
}
