//! The cluster's metadata, as plain maps.

use std::collections::BTreeMap;
use std::fmt::Debug;

use mootlog_base::{BrokerEpoch, NodeId, PartitionId, TopicId, TopicPartition, Uuid};
use mootlog_metadata::access::Acl;
use mootlog_metadata::{ConfigResource, MetadataImage, Nodes, PartitionState};

use crate::models::{Objection, Verdict, about};

pub(super) const MIN_ISR: &str = "min.insync.replicas";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Cluster {
    pub(super) brokers: BTreeMap<NodeId, Broker>,
    pub(super) topics: BTreeMap<TopicId, String>,
    pub(super) partitions: BTreeMap<PartitionId, State>,
    pub(super) configs: BTreeMap<(ConfigResource, String), String>,
    pub(super) features: BTreeMap<String, i32>,
    pub(super) acls: BTreeMap<Uuid, Acl>,
    pub(super) next_producer_id: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Broker {
    pub(super) epoch: BrokerEpoch,
    pub(super) incarnation: Uuid,
    pub(super) fenced: bool,
    pub(super) stopping: bool,
}

/// One partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct State {
    pub(super) leader: Option<NodeId>,
    pub(super) leader_epoch: i32,
    pub(super) partition_epoch: i32,
    pub(super) replicas: Nodes,
    pub(super) isr: Nodes,
    pub(super) elr: Nodes,
    pub(super) last_leader: Nodes,
    pub(super) adding: Nodes,
    pub(super) removing: Nodes,
    pub(super) recovering: bool,
}

impl State {
    pub(super) fn of(state: &PartitionState) -> Self {
        Self {
            leader: state.leader,
            leader_epoch: state.leader_epoch.0,
            partition_epoch: state.partition_epoch.0,
            replicas: state.replicas.clone(),
            isr: state.isr.clone(),
            elr: state.elr.clone(),
            last_leader: state.last_known_elr.clone(),
            adding: state.adding.clone(),
            removing: state.removing.clone(),
            recovering: state.recovering,
        }
    }

    pub(super) fn is_reassigning(&self) -> bool {
        !(self.adding.is_empty() && self.removing.is_empty())
    }
}

impl Cluster {
    pub(super) fn of(image: &MetadataImage) -> Self {
        let brokers = image.brokers().map(|it| {
            let (fenced, stopping) = (it.fenced, it.in_controlled_shutdown);
            (it.id, Broker { epoch: it.epoch, incarnation: it.incarnation, fenced, stopping })
        });
        let configs = image.all_configs().flat_map(|(resource, configs)| {
            configs.iter().map(move |(key, value)| ((resource.clone(), key.clone()), value.clone()))
        });
        let partitions = image.topics().flat_map(|topic| topic.partitions());
        Self {
            brokers: brokers.collect(),
            topics: image.topics().map(|topic| (topic.id(), topic.name().to_string())).collect(),
            partitions: partitions.map(|(id, state)| (id, State::of(state))).collect(),
            configs: configs.collect(),
            features: image.features().map(|(name, level)| (name.into(), level)).collect(),
            acls: image.access().acls().iter().map(|(id, acl)| (id, acl.clone())).collect(),
            next_producer_id: image.next_producer_id().0,
        }
    }

    /// Objects to the first thing in `image` that differs.
    pub(super) fn compare(&self, model: &'static str, image: &MetadataImage) -> Verdict {
        let real = Self::of(image);
        let object = |deed| Objection { model, partition: None, deed };
        if let Some((id, deed)) = difference("the state", &real.partitions, &self.partitions) {
            return Err(about(id)(object(deed)));
        }
        let ids = |it: &Self| BTreeMap::from([((), it.next_producer_id)]);
        let deed = (difference("the broker", &real.brokers, &self.brokers)
            .map(|(id, it)| format!("{it} as {id}")))
        .or_else(|| difference("the topic", &real.topics, &self.topics).map(|it| it.1))
        .or_else(|| {
            difference("the value", &real.configs, &self.configs).map(|(key, it)| format!("{it} for {key:?}"))
        })
        .or_else(|| difference("the feature level", &real.features, &self.features).map(|it| it.1))
        .or_else(|| difference("the ACL", &real.acls, &self.acls).map(|it| it.1))
        .or_else(|| difference("the next producer id", &ids(&real), &ids(self)).map(|it| it.1));
        deed.map(object).map_or(Ok(()), Err)
    }

    pub(super) fn is_active(&self, id: NodeId) -> bool {
        self.brokers.get(&id).is_some_and(|broker| !broker.fenced && !broker.stopping)
    }

    pub(super) fn has_active_broker(&self) -> bool {
        self.brokers.keys().any(|id| self.is_active(*id))
    }

    pub(super) fn topic_id(&self, name: &str) -> Option<TopicId> {
        self.topics.iter().find(|(_, other)| *other == name).map(|(id, _)| *id)
    }

    pub(super) fn find(&self, name: &TopicPartition) -> Option<PartitionId> {
        Some(PartitionId::new(self.topic_id(&name.topic)?, name.index))
            .filter(|id| self.partitions.contains_key(id))
    }

    /// A topic's own value of a setting, or else the cluster's.
    pub(super) fn setting(&self, topic: TopicId, key: &str) -> Option<&str> {
        let resources = [ConfigResource::Topic(self.topics[&topic].as_str().into()), ConfigResource::Cluster];
        resources.into_iter().find_map(|it| self.configs.get(&(it, key.into()))).map(|value| value.trim())
    }

    pub(super) fn remove_topic(&mut self, id: TopicId) {
        let resource = self.topics.remove(&id).map(|name| ConfigResource::Topic(name.as_str().into()));
        self.partitions.retain(|partition, _| partition.topic != id);
        self.configs.retain(|(of, _), _| Some(of) != resource.as_ref());
    }

    /// A new minimum ISR voids what the ELRs promised: those of one topic or, without a name, of all (KIP-966).
    pub(super) fn clear_elr(&mut self, topic: &str) {
        for (id, state) in &mut self.partitions {
            let is_meant = topic.is_empty() || self.topics.get(&id.topic).is_some_and(|name| name == topic);
            if is_meant && !(state.elr.is_empty() && state.last_leader.is_empty()) {
                (state.elr, state.last_leader) = Default::default();
                state.partition_epoch += 1;
            }
        }
    }
}

fn difference<K: Ord + Clone, V: PartialEq + Debug>(
    what: &str,
    real: &BTreeMap<K, V>,
    modelled: &BTreeMap<K, V>,
) -> Option<(K, String)> {
    let key = (real != modelled)
        .then(|| real.keys().chain(modelled.keys()).find(|key| real.get(key) != modelled.get(key)))??;
    let show = |value: Option<&V>| value.map_or("none".into(), |value| format!("{value:?}"));
    Some((
        key.clone(),
        format!("has {what} {}, and must have {}", show(real.get(key)), show(modelled.get(key))),
    ))
}
