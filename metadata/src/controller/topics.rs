//! Creates, grows and deletes topics. The checks run in Kafka's order, as the first to fail picks the error.

use std::collections::BTreeMap;

use mootlog_base::{ApiError, ErrorCode, NodeId, PartitionId, TopicId, TopicName};

use super::placement::Placer;
use super::request::{NewPartitions, NewTopic, TopicRef};
use super::response::{CreatedTopic, DeletedTopic, Outcomes};
use super::{Controller, refuse_duplicates};
use crate::record::{PartitionRecord, RemoveTopicRecord, TopicRecord};
use crate::{ConfigResource, Configs, TopicImage};

const METADATA_TOPIC: &str = "__cluster_metadata";

/// New partitions that have passed every check.
struct Assignment {
    partitions: usize,
    replication_factor: usize,
    /// Drawn only when they are written, so that validating a million costs no more than validating one.
    replicas: Box<dyn Iterator<Item = Vec<NodeId>>>,
}

impl Controller {
    pub(super) fn create_topics(
        &mut self,
        topics: &[NewTopic],
        validate_only: bool,
    ) -> Outcomes<TopicName, CreatedTopic> {
        // As in Kafka, all names are checked first, so one request can create two that collide.
        let mut topics = refuse_duplicates(topics, |topic| &topic.name);
        for (name, topic) in &mut topics {
            *topic = topic.clone().and_then(|topic| self.check_name(name).map(|()| topic));
        }
        (topics.into_iter())
            .map(|(name, topic)| {
                (name.clone(), topic.and_then(|topic| self.create_topic(topic, validate_only)))
            })
            .collect()
    }

    pub(super) fn create_partitions(
        &mut self,
        topics: &[NewPartitions],
        validate_only: bool,
    ) -> Outcomes<TopicName> {
        (refuse_duplicates(topics, |growth| &growth.topic).into_iter())
            .map(|(name, growth)| {
                (name.clone(), growth.and_then(|growth| self.grow_topic(growth, validate_only)))
            })
            .collect()
    }

    pub(super) fn delete_topics(&mut self, topics: &[TopicRef]) -> Outcomes<DeletedTopic> {
        // All are looked up first, so that one topic named in both ways counts as named twice.
        let by_id =
            |topic| self.resolve(topic).map_or_else(|| topic.clone(), |found| TopicRef::Id(found.id()));
        let topics: Vec<TopicRef> = topics.iter().map(by_id).collect();
        (refuse_duplicates(&topics, |topic| topic).into_iter())
            .map(|(topic, once)| (self.identify(topic), once.and_then(|topic| self.delete_topic(topic))))
            .collect()
    }

    /// Checks one partition's replicas, as a client chose them.
    pub(super) fn check_replicas(&self, replicas: &[NodeId]) -> Result<(), ApiError> {
        if replicas.is_empty() {
            return Err(bad_assignment("a partition needs at least one replica"));
        }
        for (position, broker) in replicas.iter().enumerate() {
            if self.image.broker(*broker).is_none() {
                return Err(bad_assignment(format!("broker {broker} is not registered")));
            }
            if replicas[..position].contains(broker) {
                return Err(bad_assignment(format!(
                    "broker {broker} appears twice among one partition's replicas"
                )));
            }
        }
        Ok(())
    }

    fn create_topic(&mut self, topic: &NewTopic, validate_only: bool) -> Result<CreatedTopic, ApiError> {
        let resource = ConfigResource::Topic(topic.name.clone());
        let configs = initial_configs(topic)?;
        self.check_configs(&resource, &configs)?;
        let assignment = if topic.assignment.is_empty() { self.assign(topic)? } else { self.adopt(topic)? };
        self.charge(assignment.partitions)?;
        let created = CreatedTopic {
            id: TopicId(self.rng.uuid()),
            partitions: assignment.partitions as i32,
            replication_factor: assignment.replication_factor as i16,
            configs,
        };
        if !validate_only {
            self.write([TopicRecord::new(topic.name.as_str(), created.id)]);
            self.write_configs(&resource, &created.configs, &[]);
            self.write_partitions(created.id, 0, assignment);
        }
        Ok(created)
    }

    fn check_name(&self, name: &TopicName) -> Result<(), ApiError> {
        if name.as_str() == METADATA_TOPIC {
            return Err(ErrorCode::INVALID_REQUEST.because(format!("{name} is the name of the metadata log")));
        }
        TopicName::check(name).map_err(|reason| ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason))?;
        if self.image.topic_named(name).is_some() {
            // Some applications look for these very words.
            return Err(ErrorCode::TOPIC_ALREADY_EXISTS.because(format!("Topic '{name}' already exists.")));
        }
        match self.index.lookalike(name) {
            None => Ok(()),
            Some(other) => Err(ErrorCode::INVALID_TOPIC_EXCEPTION
                .because(format!("topic {name} collides with {other}, as '.' and '_' count as the same"))),
        }
    }

    /// Places a topic that the client described by its counts.
    fn assign(&mut self, topic: &NewTopic) -> Result<Assignment, ApiError> {
        let count = |asked: i32, default: i32, code: ErrorCode, what: &str| {
            let count = if asked == -1 { default } else { asked };
            let positive = usize::try_from(count).ok().filter(|count| *count > 0);
            positive.ok_or_else(|| code.because(format!("the {what} must be at least 1, not {count}")))
        };
        let replication_factor = count(
            topic.replication_factor.into(),
            self.config.default_replication_factor.into(),
            ErrorCode::INVALID_REPLICATION_FACTOR,
            "replication factor",
        )?;
        let partitions = count(
            topic.partitions,
            self.config.num_partitions,
            ErrorCode::INVALID_PARTITIONS,
            "partition count",
        )?;
        self.check_room(partitions)?;
        self.place(partitions, replication_factor)
    }

    /// Checks the assignment that the client gave a topic, and puts it in order.
    fn adopt(&self, topic: &NewTopic) -> Result<Assignment, ApiError> {
        if (topic.partitions, topic.replication_factor) != (-1, -1) {
            let reason = "with an assignment, the partition count and the replication factor must both be -1";
            return Err(ErrorCode::INVALID_REQUEST.because(reason));
        }
        self.check_room(topic.assignment.len())?;
        let ordered = BTreeMap::from_iter(topic.assignment.iter().cloned());
        if !ordered.keys().map(|index| index.0).eq((0..).take(topic.assignment.len())) {
            return Err(bad_assignment("partitions must be numbered from 0, each once and with no gaps"));
        }
        self.check_assignment(ordered.into_values().collect(), topic.assignment[0].1.len())
    }

    fn place(&mut self, partitions: usize, replication_factor: usize) -> Result<Assignment, ApiError> {
        let placer = Placer::new(&self.image, replication_factor, self.rng.fork())?;
        Ok(Assignment { partitions, replication_factor, replicas: Box::new(placer.take(partitions)) })
    }

    fn check_assignment(
        &self,
        given: Vec<Vec<NodeId>>,
        replication_factor: usize,
    ) -> Result<Assignment, ApiError> {
        for replicas in &given {
            self.check_replicas(replicas)?;
            if replicas.len() != replication_factor {
                let reason =
                    format!("each partition needs {replication_factor} replica(s), not {replicas:?}");
                return Err(bad_assignment(reason));
            }
            if !replicas.iter().any(|broker| self.image.is_active(*broker)) {
                return Err(bad_assignment(format!("brokers {replicas:?} are all fenced or stopping")));
            }
        }
        Ok(Assignment { partitions: given.len(), replication_factor, replicas: Box::new(given.into_iter()) })
    }

    fn check_room(&self, more: usize) -> Result<(), ApiError> {
        let (present, limit) = (self.image.partition_count(), self.config.max_partitions);
        if present + more > limit {
            let reason = format!(
                "the cluster has {present} partitions, and {more} more would pass its limit of {limit}"
            );
            return Err(ErrorCode::POLICY_VIOLATION.because(reason));
        }
        Ok(())
    }

    fn grow_topic(&mut self, growth: &NewPartitions, validate_only: bool) -> Result<(), ApiError> {
        let NewPartitions { topic: name, count, assignment } = growth;
        let topic = self.image.topic_named(name).ok_or_else(|| unknown(&TopicRef::Name(name.clone())))?;
        let (id, present) = (topic.id(), topic.partition_count() as i32);
        let replication_factor = topic.partitions().next().map_or(1, |(_, state)| state.replicas.len());
        if *count <= present {
            let reason =
                format!("topic {name} has {present} partition(s) already, so it cannot grow to {count}");
            return Err(ErrorCode::INVALID_PARTITIONS.because(reason));
        }
        let more = (count - present) as usize;
        self.check_room(more)?;
        let assignment = match assignment {
            None => self.place(more, replication_factor)?,
            Some(given) if given.len() != more => {
                return Err(bad_assignment(format!(
                    "{more} partition(s) are new, but {} are assigned",
                    given.len()
                )));
            }
            Some(given) => self.check_assignment(given.clone(), replication_factor)?,
        };
        self.charge(more)?;
        if !validate_only {
            self.write_partitions(id, present, assignment);
        }
        Ok(())
    }

    /// A new partition is empty, so every active replica is in sync from the start.
    fn write_partitions(&mut self, topic: TopicId, first_index: i32, assignment: Assignment) {
        let active: Vec<NodeId> =
            self.image.brokers().filter_map(|broker| broker.is_active().then_some(broker.id)).collect();
        self.write((first_index..).zip(assignment.replicas).map(|(index, replicas)| {
            let isr: Vec<NodeId> =
                replicas.iter().copied().filter(|broker| active.contains(broker)).collect();
            PartitionRecord {
                id: PartitionId::new(topic, index),
                leader: isr[0],
                replicas,
                isr,
                ..Default::default()
            }
        }));
    }

    fn delete_topic(&mut self, topic: &TopicRef) -> Result<(), ApiError> {
        if !self.config.delete_topic_enable {
            return Err(ErrorCode::TOPIC_DELETION_DISABLED.because("delete.topic.enable is false"));
        }
        let found = self.resolve(topic).ok_or_else(|| unknown(topic))?;
        let id = found.id();
        self.charge(found.partition_count())?;
        self.write([RemoveTopicRecord::new(id)]);
        Ok(())
    }

    fn resolve(&self, topic: &TopicRef) -> Option<&TopicImage> {
        match topic {
            TopicRef::Name(name) => self.image.topic_named(name),
            TopicRef::Id(id) => self.image.topic(*id),
        }
    }

    fn identify(&self, topic: &TopicRef) -> DeletedTopic {
        match (self.resolve(topic), topic) {
            (Some(found), _) => DeletedTopic { name: Some(found.name().clone()), id: found.id() },
            (None, TopicRef::Name(name)) => DeletedTopic { name: Some(name.clone()), id: TopicId::ZERO },
            (None, TopicRef::Id(id)) => DeletedTopic { name: None, id: *id },
        }
    }
}

fn initial_configs(topic: &NewTopic) -> Result<Configs, ApiError> {
    let entry = |(key, value): &(String, Option<String>)| match value {
        Some(value) => Ok((key.clone(), value.clone())),
        None => Err(ErrorCode::INVALID_CONFIG.because(format!("setting {key} has no value"))),
    };
    topic.configs.iter().map(entry).collect()
}

fn unknown(topic: &TopicRef) -> ApiError {
    let code = match topic {
        TopicRef::Name(_) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        TopicRef::Id(_) => ErrorCode::UNKNOWN_TOPIC_ID,
    };
    code.because(format!("there is no {topic}"))
}

fn bad_assignment(reason: impl Into<String>) -> ApiError {
    ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(reason)
}
