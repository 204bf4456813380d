//! The stand-in for `kafka-topics`. Scripts search its output, so that has the form of Kafka's.

use std::fmt::Write;

use anyhow::{Context, bail, ensure};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest,
};
use kafka_protocol::protocol::StrBytes;
use mootlog::ErrorCode;
use mootlog_protocol::wire::{text, topic_id, topic_name};
use regex_lite::Regex;

use super::client::{Address, Client};

const TIMEOUT_MS: i32 = 30_000;
const TOPIC_RESOURCE: i8 = 2;
/// The `config_source` of a setting that has its default.
const DEFAULT_SOURCE: i8 = 5;

/// Create, list, describe, grow or delete topics
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub(super) struct Args {
    #[command(flatten)]
    address: Address,
    #[arg(long, group = "action", requires = "topic")]
    create: bool,
    #[arg(long, group = "action")]
    list: bool,
    #[arg(long, group = "action")]
    describe: bool,
    #[arg(long, group = "action", requires_all = ["topic", "partitions"])]
    alter: bool,
    #[arg(long, group = "action", requires = "topic")]
    delete: bool,
    /// A name or, except with --create, a regular expression
    #[arg(long)]
    topic: Option<String>,
    #[arg(long, value_name = "N", conflicts_with_all = ["list", "describe", "delete"])]
    partitions: Option<i32>,
    #[arg(long, value_name = "N", conflicts_with_all = ONLY_CREATE)]
    replication_factor: Option<i16>,
    /// Each partition's brokers, as in 1:2,2:3
    #[arg(long, value_name = "LIST", conflicts_with_all = ONLY_CREATE)]
    replica_assignment: Option<String>,
    #[arg(long, value_name = "KEY=VALUE", value_parser = crate::serve::Pair('=', "write --config as KEY=VALUE"), conflicts_with_all = ONLY_CREATE)]
    config: Vec<(String, String)>,
    #[arg(long)]
    if_not_exists: bool,
    #[arg(long)]
    if_exists: bool,
    #[arg(long)]
    exclude_internal: bool,
}

const ONLY_CREATE: [&str; 4] = ["list", "describe", "alter", "delete"];

pub(super) fn run(args: &Args) -> anyhow::Result<String> {
    let (mut client, metadata) = args.address.connect()?;
    let wanted = args.topic.as_deref();
    if let Some(name) = wanted.filter(|_| args.create) {
        return args.create(&mut client, name);
    }
    // Kafka's tool reads a comma as "or".
    let pattern = Regex::new(&format!("^(?:{})$", wanted.unwrap_or(".*").replace(',', "|").replace(' ', "")));
    let pattern = pattern.context("--topic is no regular expression")?;
    let mut topics = metadata.topics;
    topics.retain(|topic| pattern.is_match(name_of(topic)) && !(args.exclude_internal && topic.is_internal));
    topics.sort_by(|a, b| name_of(a).cmp(name_of(b)));
    if let Some(name) = wanted.filter(|_| !args.list && !args.if_exists) {
        ensure!(!topics.is_empty(), "Topic '{name}' does not exist as expected");
    }
    let mut output = String::new();
    for topic in &topics {
        let name = topic_name(name_of(topic));
        if args.list {
            writeln!(output, "{}", name_of(topic))?;
        } else if args.describe {
            describe(&mut client, topic, &mut output)?;
        } else if args.delete {
            let request =
                DeleteTopicsRequest::default().with_topic_names(vec![name]).with_timeout_ms(TIMEOUT_MS);
            client
                .call(5, &request)?
                .responses
                .iter()
                .try_for_each(|it| check(it.error_code, &it.error_message))?;
        } else if let Some(count) = args.partitions {
            let grown =
                CreatePartitionsTopic::default().with_name(name).with_count(count).with_assignments(None);
            let request =
                CreatePartitionsRequest::default().with_topics(vec![grown]).with_timeout_ms(TIMEOUT_MS);
            client
                .call(2, &request)?
                .results
                .iter()
                .try_for_each(|it| check(it.error_code, &it.error_message))?;
        }
    }
    Ok(output)
}

impl Args {
    fn create(&self, client: &mut Client, name: &str) -> anyhow::Result<String> {
        let partitions = self.replica_assignment.iter().flat_map(|list| list.split(','));
        let assignments = partitions.zip(0..).map(|(brokers, index)| {
            let brokers =
                brokers.split(':').map(|id| id.trim().parse().map(BrokerId)).collect::<Result<_, _>>();
            let brokers = brokers.context("--replica-assignment is not like 1:2,2:3")?;
            Ok(CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(brokers))
        });
        let configs = self.config.iter().map(|(key, value)| {
            CreatableTopicConfig::default().with_name(text(key.trim())).with_value(Some(text(value.trim())))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(self.partitions.unwrap_or(-1))
            .with_replication_factor(self.replication_factor.unwrap_or(-1))
            .with_assignments(assignments.collect::<anyhow::Result<_>>()?)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let answer = client.call(5, &request)?.topics.pop().context("the broker's answer is empty")?;
        if self.if_not_exists && ErrorCode(answer.error_code) == ErrorCode::TOPIC_ALREADY_EXISTS {
            return Ok(String::new());
        }
        check(answer.error_code, &answer.error_message)?;
        Ok(format!("Created topic {name}.\n"))
    }
}

fn describe(client: &mut Client, topic: &MetadataResponseTopic, output: &mut String) -> anyhow::Result<()> {
    let name = name_of(topic);
    let resource = DescribeConfigsResource::default()
        .with_resource_type(TOPIC_RESOURCE)
        .with_resource_name(text(name))
        .with_configuration_keys(None);
    let results = client.call(4, &DescribeConfigsRequest::default().with_resources(vec![resource]))?.results;
    results.iter().try_for_each(|it| check(it.error_code, &it.error_message))?;
    let configs = results.iter().flat_map(|it| &it.configs).filter(|it| it.config_source != DEFAULT_SOURCE);
    let configs = configs.map(|it| format!("{}={}", it.name.as_str(), it.value.as_deref().unwrap_or("null")));
    writeln!(
        output,
        "Topic: {name}\tTopicId: {}\tPartitionCount: {}\tReplicationFactor: {}\tConfigs: {}",
        topic_id(topic.topic_id),
        topic.partitions.len(),
        topic.partitions.first().map_or(0, |partition| partition.replica_nodes.len()),
        Vec::from_iter(configs).join(","),
    )?;
    let list = |ids: &[BrokerId]| Vec::from_iter(ids.iter().map(|id| id.0.to_string())).join(",");
    let mut partitions = Vec::from_iter(&topic.partitions);
    partitions.sort_by_key(|partition| partition.partition_index);
    for it in partitions {
        let leader = if it.leader_id.0 < 0 { "none".into() } else { it.leader_id.0.to_string() };
        let (index, replicas, isr) = (it.partition_index, list(&it.replica_nodes), list(&it.isr_nodes));
        writeln!(
            output,
            "\tTopic: {name}\tPartition: {index}\tLeader: {leader}\tReplicas: {replicas}\tIsr: {isr}"
        )?;
    }
    Ok(())
}

fn name_of(topic: &MetadataResponseTopic) -> &str {
    topic.name.as_ref().map_or("", |name| name.as_str())
}

fn check(code: i16, message: &Option<StrBytes>) -> anyhow::Result<()> {
    match (ErrorCode(code), message) {
        (ErrorCode::NONE, _) => Ok(()),
        (code, Some(message)) => bail!("{code}: {}", message.as_str()),
        (code, None) => bail!("{code}"),
    }
}
