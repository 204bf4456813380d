//! What creating, deleting and configuring a topic must do. Where the replicas go is the controller's choice.

use mootlog_base::{NodeId, TopicName};
use mootlog_metadata::quorum::{ConfigChange, ConfigOp, NewTopic, TopicRef};
use mootlog_metadata::{ConfigResource, Configs, MetadataImage, Nodes};

use super::CONTROLLER;
use super::cluster::{MIN_ISR, State};
use super::controller::Active;
use super::election::sorted;
use crate::models::{Verdict, must, must_have};

impl Active {
    /// Whether these brokers can be one partition's replicas.
    pub(super) fn can_hold(&self, replicas: &[NodeId]) -> bool {
        let are_distinct = sorted(replicas.into()).windows(2).all(|pair| pair[0] != pair[1]);
        !replicas.is_empty()
            && are_distinct
            && replicas.iter().all(|id| self.cluster.brokers.contains_key(id))
    }

    pub(super) fn create_topic(&mut self, wanted: &NewTopic, image: &MetadataImage) -> Verdict {
        let (name, resource) = (&wanted.name, ConfigResource::Topic(wanted.name.clone()));
        if self.cluster.topic_id(name).is_some() {
            return Ok(());
        }
        let configs = Configs::from_iter(
            wanted.configs.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))),
        );
        let or_default =
            |asked: i32, default: i32| (if asked == -1 { default } else { asked }).max(0) as usize;
        let (count, copies) = match wanted.assignment.first() {
            Some((_, replicas)) => (wanted.assignment.len(), replicas.len()),
            None => (
                or_default(wanted.partitions, self.config.num_partitions),
                or_default(wanted.replication_factor.into(), self.config.default_replication_factor.into()),
            ),
        };
        // Metrics write a dot as an underscore, so two such names could not be told apart.
        let collides = self.cluster.topics.values().any(|it| it.replace('.', "_") == name.replace('.', "_"));
        let is_valid = !collides && self.config.schema.validate(&resource, &configs).is_ok();
        let Some(topic) = image.topic_named(name) else {
            let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase())
                && name.bytes().all(|it| it.is_ascii_lowercase() || b"._-".contains(&it))
                && name.len() < 100
                && wanted.assignment.is_empty();
            let has_room = (1..=self.cluster.brokers.len()).contains(&copies)
                && (1..100).contains(&count)
                && self.cluster.has_active_broker();
            must!(CONTROLLER, !(is_plain && has_room && is_valid), "does not create the topic {name}");
            return Ok(());
        };
        must!(
            CONTROLLER,
            is_valid,
            "creates the topic {name}, whose name collides or whose settings are invalid"
        );
        must_have!(CONTROLLER, "a new topic's partition count", topic.partition_count(), count);
        self.cluster.topics.insert(topic.id(), name.to_string());
        self.cluster.configs.extend(configs.into_iter().map(|(key, value)| ((resource.clone(), key), value)));
        let active = self.cluster.brokers.keys().filter(|id| self.cluster.is_active(**id)).count();
        for (id, state) in topic.partitions() {
            let given = wanted.assignment.iter().find(|(index, _)| *index == id.index);
            let replicas = given.map_or(state.replicas.clone(), |(_, replicas)| replicas[..].into());
            let isr = Nodes::from_iter(replicas.iter().copied().filter(|it| self.cluster.is_active(*it)));
            let has_racks = image.brokers().any(|broker| broker.rack.is_some());
            let uses_active = given.is_some() || has_racks || isr.len() == copies.min(active);
            let is_sound =
                self.can_hold(&replicas) && replicas.len() == copies && !isr.is_empty() && uses_active;
            must!(CONTROLLER, is_sound, "gives a partition of the new topic {name} to {replicas:?}");
            self.cluster
                .partitions
                .insert(id, State { leader: Some(isr[0]), replicas, isr, ..State::default() });
        }
        Ok(())
    }

    pub(super) fn delete_topic(&mut self, topic: &TopicRef) {
        let id = match topic {
            TopicRef::Name(name) => self.cluster.topic_id(name),
            TopicRef::Id(id) => Some(*id),
        };
        id.into_iter()
            .filter(|_| self.config.delete_topic_enable)
            .for_each(|id| self.cluster.remove_topic(id));
    }

    /// Whether this is what `configure` sends: new values for one topic.
    pub(super) fn can_configure(&self, changes: &[ConfigChange]) -> bool {
        let sets = |change: &ConfigChange| {
            let keys = std::collections::BTreeSet::from_iter(change.edits.iter().map(|edit| &edit.0));
            keys.len() == change.edits.len()
                && change.edits.iter().all(|edit| edit.1 == ConfigOp::Set && edit.2.is_some())
        };
        matches!(changes, [change @ ConfigChange { resource: ConfigResource::Topic(_), replaces_all: false, .. }] if sets(change))
    }

    pub(super) fn configure(&mut self, change: &ConfigChange) {
        let (resource, name) = (&change.resource, TopicName::from(change.resource.name().as_str()));
        let own = self.cluster.configs.iter().filter(|((of, _), _)| of == resource);
        let old = Configs::from_iter(own.map(|((_, key), value)| (key.clone(), value.clone())));
        let mut new = old.clone();
        new.extend(change.edits.iter().filter_map(|(key, _, value)| Some((key.clone(), value.clone()?))));
        if self.cluster.topic_id(&name).is_none() || self.config.schema.validate(resource, &new).is_err() {
            return;
        }
        if old.get(MIN_ISR) != new.get(MIN_ISR) {
            self.cluster.clear_elr(&name);
        }
        self.cluster.configs.extend(new.into_iter().map(|(key, value)| ((resource.clone(), key), value)));
    }
}
