//! What the conformance suite cannot ask of Kafka: every version, a silent controller, and our own limits.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::*;
use mootlog_base::{ErrorCode, Now, Probes, Rng};
use mootlog_metadata::quorum::ControllerNode;
use mootlog_protocol::wire::{Request, Response, SERVED, text, topic_name};
use mootlog_protocol::{Call, CallId, ConnectionId};
use mootlog_storage::MemoryDisk;

use super::*;
use crate::{Broker, BrokerConfig, Message, Outgoing};

const BROKER: NodeId = NodeId(1);
const VOTER: NodeId = NodeId(100);

/// One broker, with a controller behind it.
struct Bench {
    controller: ControllerNode,
    broker: Broker,
    now: Now,
    controller_is_silent: bool,
}

impl Bench {
    /// A cluster that has the topic `orders`.
    fn new(properties: &str) -> Self {
        let (mut settings, now) = (Settings::for_brokers(1), Now::default());
        settings.set_properties(properties.as_bytes()).unwrap();
        let (config, disk) = (settings.controller_config(VOTER, &[VOTER]), || Arc::new(MemoryDisk::new()));
        let controller = ControllerNode::start(config, disk(), Rng::new(0, "voter"), Probes::default(), now);
        let config = BrokerConfig {
            added_time: Default::default(),
            id: BROKER,
            cluster_id: Uuid::from_u128(1),
            controllers: vec![VOTER],
            endpoints: vec![Endpoint::new("PLAINTEXT", "localhost", 9092)],
            listing: crate::Listing::Whole,
            settings,
        };
        let broker = Broker::start(config, disk(), Rng::new(0, "broker"), Probes::default(), now).unwrap();
        let mut bench = Self { controller: controller.unwrap(), broker, now, controller_is_silent: false };
        bench.exchange();
        bench.ask(create("orders"), 7);
        bench
    }

    /// Passes messages until none is left, and returns what the broker has replied.
    fn exchange(&mut self) -> Option<Response> {
        let mut response = None;
        while let Some(outgoing) = self.broker.poll() {
            match outgoing {
                Outgoing::Reply(_, reply) => response = reply,
                Outgoing::Send(_, Message::Quorum(message)) if !self.controller_is_silent => {
                    self.controller.receive(BROKER, message, self.now);
                    while let Some((_, reply)) = self.controller.poll_message() {
                        self.broker.receive(VOTER, Message::Quorum(reply));
                    }
                }
                _ => {}
            }
        }
        response
    }

    /// The response, which must encode in `version`.
    fn ask(&mut self, request: Request, version: i16) -> Response {
        let call = Call {
            id: CallId { connection: ConnectionId(1), sequence: 1 },
            version,
            client_id: text("admin"),
            client_host: "/127.0.0.1".into(),
            listener: "PLAINTEXT".into(),
            principal: mootlog_protocol::Principal::anonymous(),
        };
        self.broker.handle(call, request);
        let response = self.exchange().unwrap_or_else(|| {
            self.now = self.now + Duration::from_secs(3600);
            self.broker.at(self.now).fire_timers();
            self.exchange().unwrap()
        });
        response.encode(version, &mut BytesMut::new()).unwrap_or_else(|error| panic!("v{version}: {error}"));
        response
    }
}

fn create(name: &str) -> Request {
    let topic = create_topics_request::CreatableTopic::default().with_name(topic_name(name));
    let topic = topic.with_num_partitions(1).with_replication_factor(1);
    Request::CreateTopics(CreateTopicsRequest::default().with_topics(vec![topic]))
}

fn delete(name: &str) -> Request {
    Request::DeleteTopics(DeleteTopicsRequest::default().with_topic_names(vec![topic_name(name)]))
}

fn describe(kind: i8, name: &str, times: usize) -> Request {
    let resource = describe_configs_request::DescribeConfigsResource::default().with_resource_type(kind);
    let request =
        DescribeConfigsRequest::default()
            .with_resources(vec![resource.with_resource_name(text(name)); times]);
    Request::DescribeConfigs(request.with_include_synonyms(true).with_include_documentation(true))
}

/// A request about `orders`, if `key` is an API that the controller answers.
fn forwarded(key: ApiKey) -> Option<Request> {
    let orders = || topic_name("orders");
    Some(match key {
        ApiKey::CreateTopics => create("payments"),
        ApiKey::DeleteTopics => delete("orders"),
        ApiKey::CreatePartitions => {
            let topic = create_partitions_request::CreatePartitionsTopic::default().with_name(orders());
            let topics = vec![topic.with_count(2).with_assignments(None)];
            Request::CreatePartitions(CreatePartitionsRequest::default().with_topics(topics))
        }
        ApiKey::AlterConfigs => {
            let resource = alter_configs_request::AlterConfigsResource::default().with_resource_type(2);
            let resources = vec![resource.with_resource_name(text("orders"))];
            Request::AlterConfigs(AlterConfigsRequest::default().with_resources(resources))
        }
        ApiKey::IncrementalAlterConfigs => {
            let resource =
                incremental_alter_configs_request::AlterConfigsResource::default().with_resource_type(4);
            Request::IncrementalAlterConfigs(
                IncrementalAlterConfigsRequest::default().with_resources(vec![resource]),
            )
        }
        ApiKey::ElectLeaders => {
            let topic = elect_leaders_request::TopicPartitions::default().with_topic(orders());
            let topics = Some(vec![topic.with_partitions(vec![0])]);
            Request::ElectLeaders(ElectLeadersRequest::default().with_topic_partitions(topics))
        }
        ApiKey::AlterPartitionReassignments => {
            let topic =
                alter_partition_reassignments_request::ReassignableTopic::default().with_name(orders());
            let topics = vec![topic.with_partitions(vec![Default::default()])];
            Request::AlterPartitionReassignments(
                AlterPartitionReassignmentsRequest::default().with_topics(topics),
            )
        }
        ApiKey::ListPartitionReassignments => Request::ListPartitionReassignments(Default::default()),
        ApiKey::UpdateFeatures => Request::UpdateFeatures(Default::default()),
        ApiKey::UnregisterBroker => Request::UnregisterBroker(Default::default()),
        ApiKey::DescribeQuorum => {
            let topic = describe_quorum_request::TopicData::default()
                .with_topic_name(topic_name("__cluster_metadata"));
            let topics = vec![topic.with_partitions(vec![Default::default()])];
            Request::DescribeQuorum(DescribeQuorumRequest::default().with_topics(topics))
        }
        _ => return None,
    })
}

/// A request, if `key` is an admin API that the broker answers itself.
fn local(key: ApiKey) -> Option<Request> {
    Some(match key {
        ApiKey::DescribeConfigs => describe(4, "1", 1),
        ApiKey::ListConfigResources => Request::ListConfigResources(Default::default()),
        ApiKey::DescribeCluster => Request::DescribeCluster(Default::default()),
        ApiKey::DescribeTopicPartitions => Request::DescribeTopicPartitions(Default::default()),
        ApiKey::DescribeLogDirs => {
            Request::DescribeLogDirs(DescribeLogDirsRequest::default().with_topics(None))
        }
        ApiKey::DescribeAcls => Request::DescribeAcls(
            DescribeAclsRequest::default()
                .with_resource_type_filter(1)
                .with_operation(1)
                .with_permission_type(1),
        ),
        ApiKey::CreateAcls => Request::CreateAcls(Default::default()),
        ApiKey::DeleteAcls => Request::DeleteAcls(Default::default()),
        _ => return None,
    })
}

fn at_every_version(sample: impl Fn(ApiKey) -> Option<Request>) -> impl Iterator<Item = (Request, i16)> {
    let versions = SERVED.iter().flat_map(|api| api.versions.clone().map(|version| (api.key, version)));
    versions.filter_map(move |(key, version)| Some((sample(key)?, version)))
}

#[test]
fn every_version_gets_the_response_of_its_api() {
    let api = |message: String| message.split('(').next().map(String::from);
    for (request, version) in at_every_version(|key| forwarded(key).or_else(|| local(key))) {
        let asked = api(format!("{request:?}"));
        assert_eq!(api(format!("{:?}", Bench::new("").ask(request, version))), asked);
    }
}

#[test]
fn a_silent_controller_is_never_taken_for_success() {
    let mut bench = Bench::new("");
    bench.controller_is_silent = true;
    for (request, version) in at_every_version(forwarded) {
        let response = format!("{:?}", bench.ask(request, version));
        assert!(response.contains(&format!("error_code: {}", ErrorCode::REQUEST_TIMED_OUT.0)), "{response}");
    }
}

#[test]
fn old_clients_get_the_old_code_when_deletion_is_off() {
    let mut bench = Bench::new("delete.topic.enable=false");
    for (version, expected) in [(2, ErrorCode::INVALID_REQUEST), (3, ErrorCode::TOPIC_DELETION_DISABLED)] {
        let Response::DeleteTopics(response) = bench.ask(delete("orders"), version) else { panic!() };
        assert_eq!(response.responses[0].error_code, expected.0);
    }
}

#[test]
fn a_message_that_quotes_the_longest_name_still_fits() {
    let Response::DeleteTopics(response) = Bench::new("").ask(delete(&"x".repeat(32_767)), 3) else {
        panic!()
    };
    let Response::DescribeConfigs(other) = Bench::new("").ask(describe(4, &"x".repeat(32_767), 1), 1) else {
        panic!()
    };
    assert_eq!(response.responses[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.0);
    assert_eq!(other.results[0].error_code, ErrorCode::INVALID_REQUEST.0);
}

#[test]
fn a_bad_cursor_is_refused_for_each_mention_of_a_topic() {
    use describe_topic_partitions_request::{Cursor, TopicRequest};
    let request = DescribeTopicPartitionsRequest::default()
        .with_topics(vec![TopicRequest::default().with_name(topic_name("orders")); 2])
        .with_cursor(Some(Cursor::default().with_topic_name(topic_name("other"))));
    let response = Bench::new("").ask(Request::DescribeTopicPartitions(request), 0);
    let Response::DescribeTopicPartitions(response) = response else { panic!() };
    let codes = response.topics.iter().map(|topic| ErrorCode(topic.error_code));
    assert_eq!(Vec::from_iter(codes), [ErrorCode::INVALID_REQUEST; 2]);
}
