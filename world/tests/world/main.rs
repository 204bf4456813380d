//! The world through its inputs and outputs.

mod access;
mod access_draws;
mod idle;
mod later_releases;
mod limits;
mod live_settings;
mod releases;
mod rights;
mod share_groups;
mod timeline;
mod transactions;

use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, BytesMut};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{ProduceRequest, RequestHeader, TopicName};
use kafka_protocol::protocol::{Encodable, Request};
use mootlog_base::{NodeId, Now, Probes};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_storage::{BatchBuilder, Codec, MemoryDisk};
use mootlog_world::{CommandId, Input, Output, World, WorldConfig};

const ADMIN: ConnectionId = ConnectionId(1);

/// A world with [`ADMIN`] connected to broker 1.
struct Cluster(World);

impl Cluster {
    fn start() -> Self {
        Self::start_with(WorldConfig::new(Settings::for_brokers(1), 0))
    }

    fn start_with(config: WorldConfig) -> Self {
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

    fn command(&mut self, line: &str) {
        let outputs = self.run(Input::Command(CommandId(0), line.parse().unwrap()));
        assert!(outputs.iter().any(|output| matches!(output, Output::Done(_, Ok(_)))), "{line}");
    }

    fn send<R: Request>(&mut self, request: &R, version: i16) -> Vec<Output> {
        self.run(Input::Bytes(ADMIN, frame(request, version)))
    }

    /// One record for partition 0.
    fn write(&self, topic: &'static str, value: &[u8]) -> ProduceRequest {
        self.write_in(Codec::None, topic, value)
    }

    fn write_in(&self, codec: Codec, topic: &'static str, value: &[u8]) -> ProduceRequest {
        let batch =
            BatchBuilder::new().codec(codec).record(self.0.now().wall, Some(b"key"), Some(value)).build();
        let partition = PartitionProduceData::default().with_records(Some(batch));
        let topic = TopicProduceData::default()
            .with_name(TopicName(topic.into()))
            .with_partition_data(vec![partition]);
        ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
    }
}

fn frame<R: Request>(request: &R, version: i16) -> BytesMut {
    let mut body = BytesMut::new();
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut body, R::header_version(version)).unwrap();
    request.encode(&mut body, version).unwrap();
    let mut frame = BytesMut::new();
    frame.put_u32(body.len().try_into().unwrap());
    frame.put(body);
    frame
}
