//! A description of the cluster, for people and for tests.

use std::collections::BTreeMap;
use std::fmt;

use mootlog_base::{
    BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionEpoch, PartitionId, PartitionIndex, TopicId,
    TopicName, TopicPartition,
};
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_protocol::Release;
use mootlog_storage::DiskHealth;
use serde::{Deserialize, Serialize};

use super::World;
use super::machine::Machine;
use crate::CommandError;
use crate::line::commas;

/// The whole cluster at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterState {
    /// Milliseconds on the cluster's own clock since it started.
    pub elapsed_ms: u64,
    /// The active controller.
    pub controller: Option<NodeId>,
    /// The brokers, by id.
    pub brokers: Vec<NodeState>,
    /// The controllers, by id.
    pub controllers: Vec<NodeState>,
    /// The finalised level of each feature that is on.
    #[serde(default)]
    pub features: BTreeMap<String, i32>,
    /// Every partition, by topic name and index.
    pub partitions: Vec<PartitionInfo>,
}

/// One broker or controller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NodeState {
    /// Its id.
    pub id: NodeId,
    /// What its process is doing.
    pub status: NodeStatus,
    /// The release of Kafka that it runs.
    #[serde(default)]
    pub kafka_version: Release,
    /// A broker's `host:port` on the first listener.
    pub address: Option<String>,
    /// Whether the controller has fenced it.
    pub fenced: bool,
    /// The epoch of a broker's registration.
    pub epoch: Option<BrokerEpoch>,
    /// The end of the metadata that it has replayed, unless it is down.
    pub metadata_offset: Option<Offset>,
    /// The nodes that its messages do not reach.
    pub cut_from: Vec<NodeId>,
    /// Whether it has been told not to fetch from its leaders.
    pub replication_held: bool,
    /// Whether it has been told not to replay metadata.
    pub metadata_held: bool,
    /// Whether its disk has been told to take no more bytes.
    pub disk_full: bool,
    /// Whether its disk has been told to refuse reads and writes.
    pub disk_failed: bool,
}

/// What a node's process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum NodeStatus {
    /// It is up but answers no client yet.
    Starting,
    /// It is up.
    Running,
    /// It is in a controlled shutdown.
    Stopping,
    /// It is frozen.
    Paused,
    /// There is no process.
    Down,
}

/// One partition, as the metadata log has it and as each replica does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its topic's name.
    pub topic: TopicName,
    /// Its topic's id.
    pub topic_id: TopicId,
    /// Its number.
    pub partition: PartitionIndex,
    /// Its leader, or [`NodeId::NONE`], which is -1 as in Kafka's tools.
    pub leader: NodeId,
    /// Its leader epoch.
    pub leader_epoch: LeaderEpoch,
    /// Its partition epoch.
    pub partition_epoch: PartitionEpoch,
    /// The brokers that hold it, the preferred leader first.
    pub replicas: Vec<NodeId>,
    /// Those that are in sync.
    pub isr: Vec<NodeId>,
    /// Those outside the ISR that may still be elected cleanly.
    pub elr: Vec<NodeId>,
    /// The replica on each broker that is up and has one.
    pub logs: Vec<ReplicaInfo>,
}

/// One broker's replica of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReplicaInfo {
    /// The broker.
    pub broker: NodeId,
    /// `leader` or `follower`, as that broker believes.
    pub role: String,
    /// The leader epoch that it is in.
    pub leader_epoch: LeaderEpoch,
    /// The newest partition epoch that it knows.
    pub partition_epoch: PartitionEpoch,
    /// Its log's first offset.
    pub log_start: Offset,
    /// Its high watermark.
    pub high_watermark: Offset,
    /// The offset after its last record.
    pub log_end: Offset,
    /// Its epoch cache: each epoch with its first offset.
    pub epochs: Vec<(LeaderEpoch, Offset)>,
}

impl World {
    /// Describes every node and partition.
    pub fn state(&self) -> ClusterState {
        let image = self.image();
        let (controllers, brokers): (Vec<_>, Vec<_>) =
            self.machines.iter().partition(|machine| machine.is_controller());
        let partitions = image.topics().flat_map(|topic| {
            topic.partitions().map(|(id, state)| self.describe_partition(topic.name(), id, state))
        });
        ClusterState {
            elapsed_ms: self.now.mono.as_micros() / 1000,
            controller: self.active_controller(),
            brokers: brokers.into_iter().map(|machine| self.describe_node(machine, image)).collect(),
            controllers: controllers.into_iter().map(|machine| self.describe_node(machine, image)).collect(),
            features: image.features().map(|(name, level)| (name.into(), level)).collect(),
            partitions: partitions.collect(),
        }
    }

    /// Describes one partition.
    pub fn partition(&self, name: &TopicPartition) -> Result<PartitionInfo, CommandError> {
        let id = PartitionId::new(self.topic_named(&name.topic)?.id(), name.index);
        Ok(self.describe_partition(&name.topic, id, self.partition_named(name)?))
    }

    pub(super) fn describe_node(&self, machine: &Machine, image: &MetadataImage) -> NodeState {
        let registration = image.broker(machine.id);
        let own_image = machine.broker().map(|it| it.image()).or(machine.controller().map(|it| it.image()));
        NodeState {
            id: machine.id,
            status: machine.status(),
            kafka_version: machine.release,
            address: self.config.endpoints_of(machine.id).next().map(ToString::to_string),
            fenced: registration.is_some_and(|it| it.fenced),
            epoch: registration.map(|it| it.epoch),
            metadata_offset: own_image.map(MetadataImage::end_offset),
            cut_from: self.network.cut_from(machine.id).collect(),
            replication_held: self.network.replication_held.contains(&machine.id),
            metadata_held: machine.metadata_held,
            disk_full: machine.disk_health == DiskHealth::Full,
            disk_failed: machine.disk_health == DiskHealth::Failing,
        }
    }

    fn describe_partition(
        &self,
        topic: &TopicName,
        id: PartitionId,
        state: &PartitionState,
    ) -> PartitionInfo {
        let logs = self.config.broker_ids().filter_map(|broker| {
            let replica = self.broker(broker)?.replicas().partition(id)?;
            let log = replica.log();
            Some(ReplicaInfo {
                broker,
                role: replica.role().name().into(),
                leader_epoch: replica.leader_epoch(),
                partition_epoch: replica.partition_epoch(),
                log_start: log.start_offset(),
                high_watermark: log.high_watermark(),
                log_end: log.end_offset(),
                epochs: log.epoch_entries().iter().map(|entry| (entry.epoch, entry.start_offset)).collect(),
            })
        });
        PartitionInfo {
            topic: topic.clone(),
            topic_id: id.topic,
            partition: id.index,
            leader: state.leader.unwrap_or(NodeId::NONE),
            leader_epoch: state.leader_epoch,
            partition_epoch: state.partition_epoch,
            replicas: state.replicas.to_vec(),
            isr: state.isr.to_vec(),
            elr: state.elr.to_vec(),
            logs: logs.collect(),
        }
    }
}

impl fmt::Display for NodeStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Paused => "paused",
            Self::Down => "down",
        })
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.status)?;
        let flags = [
            (self.fenced, "fenced"),
            (self.replication_held, "replication-held"),
            (self.metadata_held, "metadata-held"),
            (self.disk_full, "disk-full"),
            (self.disk_failed, "disk-failed"),
        ];
        flags.iter().filter(|(on, _)| *on).try_for_each(|(_, flag)| write!(f, " {flag}"))?;
        if self.kafka_version != Release::default() {
            write!(f, " kafka-version={}", self.kafka_version)?;
        }
        if !self.cut_from.is_empty() {
            write!(f, " cut-from={}", commas(&self.cut_from))?;
        }
        Ok(())
    }
}

impl fmt::Display for PartitionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let leader = self.leader.known().map_or("none".into(), |leader| leader.to_string());
        write!(f, "{}-{} leader={leader} leader-epoch={}", self.topic, self.partition, self.leader_epoch)?;
        write!(
            f,
            " partition-epoch={} replicas={} isr={}",
            self.partition_epoch,
            commas(&self.replicas),
            commas(&self.isr)
        )?;
        if !self.elr.is_empty() {
            write!(f, " elr={}", commas(&self.elr))?;
        }
        Ok(())
    }
}

impl fmt::Display for ReplicaInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let epochs: Vec<String> =
            self.epochs.iter().map(|(epoch, start)| format!("{epoch}@{start}")).collect();
        write!(
            f,
            "broker {} {} leader-epoch={} log={}..{}",
            self.broker, self.role, self.leader_epoch, self.log_start, self.log_end
        )?;
        write!(f, " high-watermark={} epoch-starts=[{}]", self.high_watermark, epochs.join(" "))
    }
}

impl fmt::Display for ClusterState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for node in &self.controllers {
            writeln!(
                f,
                "controller {node}{}",
                if Some(node.id) == self.controller { " active" } else { "" }
            )?;
        }
        for node in &self.brokers {
            writeln!(f, "broker {node} at {}", node.address.as_deref().unwrap_or_default())?;
        }
        let usual = BTreeMap::from_iter(Release::default().initial_features());
        let levels = self.features.iter().map(|(name, level)| (name.as_str(), *level));
        if !self.features.is_empty() && !levels.clone().eq(usual) {
            writeln!(
                f,
                "features{}",
                String::from_iter(levels.map(|(name, level)| format!(" {name}={level}")))
            )?;
        }
        for partition in &self.partitions {
            writeln!(f, "{partition}")?;
            partition.logs.iter().try_for_each(|replica| writeln!(f, "  {replica}"))?;
        }
        Ok(())
    }
}
