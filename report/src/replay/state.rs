//! Prints an image.

use std::collections::BTreeMap;
use std::io::{self, Write};

use mootlog_base::{LeaderEpoch, NodeId, PartitionEpoch, PartitionId, PartitionIndex, TopicId, TopicName};
use mootlog_metadata::{BrokerRegistration, ConfigResource, MetadataImage, PartitionState};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::access;
use super::coverage::Coverage;
use super::secret::masked;
use super::text::{self, counted, escaped, joined, nodes};

/// A partition's name and id, in JSON.
#[derive(Serialize)]
pub(super) struct NameJson<'a> {
    topic: &'a TopicName,
    topic_id: TopicId,
    partition: PartitionIndex,
}

/// A partition's state, in JSON.
#[derive(Serialize)]
pub(super) struct StateJson<'a> {
    leader: NodeId,
    leader_epoch: LeaderEpoch,
    partition_epoch: PartitionEpoch,
    replicas: &'a [NodeId],
    isr: &'a [NodeId],
    elr: &'a [NodeId],
    last_known_elr: &'a [NodeId],
    adding: &'a [NodeId],
    removing: &'a [NodeId],
    recovering: bool,
}

#[derive(Serialize)]
struct PartitionJson<'a> {
    #[serde(flatten)]
    name: NameJson<'a>,
    #[serde(flatten)]
    state: StateJson<'a>,
}

#[derive(Serialize)]
struct ImageJson<'a> {
    offset: i64,
    features: BTreeMap<&'a str, i32>,
    brokers: Vec<Value>,
    #[serde(serialize_with = "stream_partitions")]
    partitions: &'a MetadataImage,
    settings: Vec<Value>,
    acls: Vec<Value>,
    credentials: Vec<Value>,
    quotas: Vec<Value>,
    covered: Value,
}

impl<'a> NameJson<'a> {
    pub(super) fn new(topic: &'a TopicName, id: PartitionId) -> Self {
        Self { topic, topic_id: id.topic, partition: id.index }
    }
}

impl<'a> From<&'a PartitionState> for StateJson<'a> {
    fn from(state: &'a PartitionState) -> Self {
        Self {
            leader: state.leader.unwrap_or(NodeId::NONE),
            leader_epoch: state.leader_epoch,
            partition_epoch: state.partition_epoch,
            replicas: &state.replicas,
            isr: &state.isr,
            elr: &state.elr,
            last_known_elr: &state.last_known_elr,
            adding: &state.adding,
            removing: &state.removing,
            recovering: state.recovering,
        }
    }
}

pub(super) fn print_json(out: &mut impl Write, image: &MetadataImage, coverage: &Coverage) -> io::Result<()> {
    let broker = |broker: &BrokerRegistration| {
        json!({
            "id": broker.id,
            "epoch": broker.epoch,
            "fenced": broker.fenced,
            "in_controlled_shutdown": broker.in_controlled_shutdown,
            "rack": broker.rack,
            "listeners": listeners(broker).collect::<Vec<_>>(),
        })
    };
    let setting = |(resource, key, value): (&ConfigResource, _, _)| json!({"resource": resource.to_string(), "key": key, "value": value});
    let image = ImageJson {
        offset: (image.end_offset() - 1).0,
        features: image.features().collect(),
        brokers: image.brokers().map(broker).collect(),
        partitions: image,
        settings: settings(image).map(setting).collect(),
        acls: access::acls(image).map(|row| access::json(access::ACL_COLUMNS, row)).collect(),
        credentials: access::credentials(image)
            .map(|row| access::json(access::CREDENTIAL_COLUMNS, row))
            .collect(),
        quotas: access::quotas(image).map(|row| access::json(access::QUOTA_COLUMNS, row)).collect(),
        covered: coverage.to_json(),
    };
    text::json_line(out, &image)
}

fn stream_partitions<S: Serializer>(image: &MetadataImage, serializer: S) -> Result<S::Ok, S::Error> {
    let json =
        |(topic, id, state)| PartitionJson { name: NameJson::new(topic, id), state: StateJson::from(state) };
    serializer.collect_seq(partitions(image).map(json))
}

pub(super) fn print(out: &mut impl Write, image: &MetadataImage) -> io::Result<()> {
    print_headline(out, image)?;
    text::table(out, ["BROKER", "STATE", "EPOCH", "RACK", "LISTENERS"], || image.brokers().map(broker_row))?;
    let heading =
        ["PARTITION", "LEADER", "LEADER EPOCH", "PARTITION EPOCH", "REPLICAS", "ISR", "ELR", "NOTES"];
    text::table(out, heading, || {
        partitions(image).map(|(topic, id, state)| partition_row(topic, id, state))
    })?;
    text::table(out, ["SETTINGS OF", "KEY", "VALUE"], || {
        settings(image).map(|(resource, key, value)| [escaped(resource), escaped(key), escaped(value)])
    })?;
    text::table(out, access::ACL_COLUMNS, || access::acls(image).map(access::cells))?;
    text::table(out, access::CREDENTIAL_COLUMNS, || access::credentials(image).map(access::cells))?;
    text::table(out, access::QUOTA_COLUMNS, || access::quotas(image).map(access::cells))?;
    text::table(out, ["FEATURE", "LEVEL"], || {
        image.features().map(|(name, level)| [escaped(name), level.to_string()])
    })
}

fn print_headline(out: &mut impl Write, image: &MetadataImage) -> io::Result<()> {
    let count =
        |test: fn(&PartitionState) -> bool| partitions(image).filter(|(.., state)| test(state)).count();
    writeln!(
        out,
        "At offset {}: {} ({} fenced), {}, {} ({} offline, {} under-replicated)",
        image.end_offset() - 1,
        counted(image.brokers().count(), "broker"),
        image.brokers().filter(|broker| broker.fenced).count(),
        counted(image.topics().count(), "topic"),
        counted(image.partition_count(), "partition"),
        count(|state| state.leader.is_none()),
        count(is_under_replicated),
    )
}

fn is_under_replicated(state: &PartitionState) -> bool {
    state.leader.is_some() && state.isr.len() + state.adding.len() < state.replicas.len()
}

fn broker_row(broker: &BrokerRegistration) -> [String; 5] {
    let state = match (broker.fenced, broker.in_controlled_shutdown) {
        (false, false) => "active",
        (false, true) => "shutting down",
        (true, false) => "fenced",
        (true, true) => "fenced, shut down",
    };
    let rack = escaped(broker.rack.as_deref().unwrap_or("none"));
    [
        broker.id.to_string(),
        state.into(),
        broker.epoch.to_string(),
        rack,
        escaped(joined(listeners(broker), " ")),
    ]
}

fn partition_row(topic: &TopicName, id: PartitionId, state: &PartitionState) -> [String; 8] {
    let list = |name, list: &[NodeId]| (!list.is_empty()).then(|| format!("{name} {}", nodes(list)));
    let notes = [
        state.leader.is_none().then(|| "offline".into()),
        is_under_replicated(state).then(|| "under-replicated".into()),
        state.recovering.then(|| "recovering".into()),
        list("last leader", &state.last_known_elr),
        list("adding", &state.adding),
        list("removing", &state.removing),
    ];
    [
        format!("{}-{}", escaped(topic), id.index),
        nodes(state.leader.as_slice()),
        state.leader_epoch.to_string(),
        state.partition_epoch.to_string(),
        nodes(&state.replicas),
        nodes(&state.isr),
        nodes(&state.elr),
        joined(notes.iter().flatten(), "; "),
    ]
}

fn partitions(image: &MetadataImage) -> impl Iterator<Item = (&TopicName, PartitionId, &PartitionState)> {
    image.topics().flat_map(|topic| topic.partitions().map(|(id, state)| (topic.name(), id, state.as_ref())))
}

fn listeners(broker: &BrokerRegistration) -> impl Iterator<Item = String> {
    broker.endpoints.iter().map(|at| format!("{}://{}:{}", at.listener, at.host, at.port))
}

/// Every setting, with secrets masked.
fn settings(image: &MetadataImage) -> impl Iterator<Item = (&ConfigResource, &str, &str)> {
    image.all_configs().flat_map(|(resource, configs)| {
        configs.iter().map(move |(key, value)| (resource, key.as_str(), masked(resource, key, value)))
    })
}
