//! Broker settings that are changed while the cluster runs take effect.

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, IncrementalAlterConfigsRequest, ProduceRequest, RequestHeader, TopicName,
};
use kafka_protocol::protocol::{Encodable, Request, StrBytes};
use mootlog_base::{NodeId, Now, Probes};
use mootlog_broker::settings::Settings;
use mootlog_broker::{ConnectionId, Event, Input, Output, World, WorldConfig};
use mootlog_replica::Change;
use mootlog_storage::{BatchBuilder, MemoryDisk};

const ADMIN: ConnectionId = ConnectionId(1);

/// One broker, with [`ADMIN`] connected to it.
struct Cluster(World);

impl Cluster {
    fn start() -> Self {
        let config = WorldConfig::new(Settings::for_brokers(1), 0);
        let world = World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), Now::default());
        let mut cluster = Self(world.unwrap());
        cluster.wait(Duration::ZERO);
        assert!(cluster.admits(ADMIN));
        cluster
    }

    fn run(&mut self, input: Input) -> Vec<Output> {
        self.0.input(input);
        while self.0.step().is_some() {}
        std::iter::from_fn(|| self.0.poll_output()).collect()
    }

    fn wait(&mut self, span: Duration) -> Vec<Output> {
        self.run(Input::Clock(self.0.now() + span))
    }

    fn admits(&mut self, connection: ConnectionId) -> bool {
        let outputs =
            self.run(Input::Connect { connection, broker: NodeId(1), listener: 0, host: "::1".into() });
        !outputs.iter().any(|output| matches!(output, Output::Close(_)))
    }

    fn send<R: Request>(&mut self, request: &R, version: i16) {
        let mut body = BytesMut::new();
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        header.encode(&mut body, R::header_version(version)).unwrap();
        request.encode(&mut body, version).unwrap();
        let mut frame = BytesMut::new();
        frame.put_u32(body.len().try_into().unwrap());
        frame.put(body);
        self.run(Input::Bytes(ADMIN, frame));
    }

    fn set_for_all_brokers(&mut self, name: &'static str, value: &'static str) {
        let config = AlterableConfig::default().with_name(name.into()).with_value(Some(value.into()));
        let resource = AlterConfigsResource::default().with_resource_type(4).with_configs(vec![config]);
        self.send(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource]), 1);
    }

    fn compacts_within(&mut self, span: Duration) -> bool {
        let compacted =
            |it: &Output| matches!(it, Output::Event(Event::Replica { change: Change::Compacted, .. }));
        self.wait(span).iter().any(compacted)
    }
}

#[test]
fn the_limit_on_connections() {
    let mut cluster = Cluster::start();
    cluster.set_for_all_brokers("max.connections", "1");
    assert!(!cluster.admits(ConnectionId(2)));
    cluster.set_for_all_brokers("max.connections", "2");
    assert!(cluster.admits(ConnectionId(3)));
}

#[test]
fn the_defaults_of_existing_topics_and_the_pace_of_compaction() {
    let mut cluster = Cluster::start();
    let orders = || TopicName(StrBytes::from("orders"));
    let topic =
        CreatableTopic::default().with_name(orders()).with_num_partitions(1).with_replication_factor(1);
    cluster.send(&CreateTopicsRequest::default().with_topics(vec![topic]), 7);
    cluster.set_for_all_brokers("log.cleanup.policy", "compact");
    cluster.set_for_all_brokers("log.roll.ms", "1");
    for _ in 0..3 {
        let batch = BatchBuilder::new().record(cluster.0.now().wall, Some(b"key"), Some(b"value")).build();
        let partition = PartitionProduceData::default().with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(orders()).with_partition_data(vec![partition]);
        cluster.send(&ProduceRequest::default().with_acks(1).with_topic_data(vec![topic]), 9);
        cluster.wait(Duration::from_millis(10));
    }
    assert!(!cluster.compacts_within(Duration::from_secs(1)));
    cluster.set_for_all_brokers("log.cleaner.backoff.ms", "100");
    assert!(cluster.compacts_within(Duration::from_millis(100)));
}
