//! A world, and clients that speak to it in wire bytes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use mootlog_base::{NodeId, Now, Probes, ProducerEpoch, ProducerId, TopicPartition, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_storage::{BatchBuilder, MemoryDisk};
use mootlog_world::{CommandId, CommandReply, Event, FindingKind, Input, Output, Report, World, WorldConfig};

pub(crate) const ALL: i16 = -1;
pub(crate) const LEADER: i16 = 1;

/// Three brokers and the topic `orders`, which broker 1 leads.
pub(crate) struct Rig {
    pub(crate) world: World,
    pub(crate) client_id: &'static str,
    /// Every command that has been carried out, with its time.
    pub(crate) commands: Vec<(Duration, String)>,
    clock: Now,
    connections: BTreeMap<NodeId, ConnectionId>,
    last_connection: u64,
    replies: BTreeMap<ConnectionId, Bytes>,
}

pub(crate) fn orders() -> TopicName {
    TopicName("orders".into())
}

/// Records whose timestamps are their values.
pub(crate) fn batch(values: impl IntoIterator<Item = i64>) -> BatchBuilder {
    let add =
        |batch: BatchBuilder, value: i64| batch.record(WallTime(value), None, Some(&value.to_be_bytes()));
    values.into_iter().fold(BatchBuilder::new(), add)
}

/// A producer with an id, and perhaps a transactional one.
pub(crate) struct Producer {
    id: ProducerId,
    epoch: ProducerEpoch,
    sequence: i32,
    transactional_id: Option<TransactionalId>,
}

impl Producer {
    pub(crate) fn batch(&mut self, values: std::ops::Range<i64>) -> Bytes {
        let batch = batch(values).producer(self.id, self.epoch, self.sequence);
        self.sequence += batch.record_count() as i32;
        if self.transactional_id.is_some() { batch.transactional() } else { batch }.build()
    }
}

impl Rig {
    pub(crate) fn start() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn with(configure: impl FnOnce(&mut WorldConfig)) -> Self {
        let mut config = WorldConfig::new(Settings::for_brokers(3), 0);
        configure(&mut config);
        let clock = Now::default();
        let world = World::new(config, |_| Arc::new(MemoryDisk::new()), Probes::default(), clock).unwrap();
        let (commands, connections, replies) = Default::default();
        let mut rig =
            Self { world, client_id: "app", commands, clock, connections, last_connection: 0, replies };
        rig.ctl("settle; create-topic orders replicas=1,2,3 min.insync.replicas=2; settle");
        rig
    }

    fn run(&mut self, input: Input) -> Option<CommandReply> {
        self.world.input(input);
        let mut reply = None;
        while self.world.step().is_some() {}
        while let Some(output) = self.world.poll_output() {
            match output {
                Output::Send { connection, frame, confirm } => {
                    self.replies.insert(connection, frame.to_bytes());
                    if confirm {
                        self.world.input(Input::Drained(connection));
                    }
                }
                Output::Close(closed) => self.connections.retain(|_, id| *id != closed),
                Output::Done(id, outcome) => reply = Some(outcome.unwrap()).filter(|_| id == CommandId(1)),
                Output::Event(Event::Command(command)) => {
                    self.commands.push((self.world.now().mono - Now::default().mono, command.to_string()))
                }
                _ => {}
            }
        }
        reply
    }

    /// Carries out commands with semicolons between them.
    pub(crate) fn ctl(&mut self, lines: &str) -> CommandReply {
        let replies =
            lines.split(';').map(|line| self.run(Input::Command(CommandId(1), line.parse().unwrap())));
        replies.reduce(|before, last| before.and(last)).flatten().expect("every command ends at once")
    }

    pub(crate) fn wait(&mut self, span: Duration) {
        self.clock = self.clock + span;
        self.run(Input::Clock(self.clock));
    }

    pub(crate) fn report(&mut self) -> Report {
        let CommandReply::Report(report) = self.ctl("report") else { panic!("that is no report") };
        report
    }

    /// Each finding's kind, with its first and last offsets.
    pub(crate) fn findings(&mut self) -> Vec<(FindingKind, Vec<(i64, i64)>)> {
        let findings = self.report().findings.into_iter();
        findings
            .map(|it| (it.kind, it.offsets.iter().map(|(first, last)| (first.0, last.0)).collect()))
            .collect()
    }

    pub(crate) fn leader(&self) -> i32 {
        self.world.partition(&TopicPartition::new("orders", 0)).unwrap().leader.0
    }

    pub(crate) fn hang_up(&mut self, broker: i32) {
        let connection = self.connections.remove(&NodeId(broker)).unwrap();
        self.run(Input::Close(connection));
    }

    /// The reply, unless the connection closes or `patience` runs out first.
    fn call<R: Request>(
        &mut self,
        broker: i32,
        request: &R,
        version: i16,
        patience: Duration,
    ) -> Option<R::Response> {
        let broker = NodeId(broker);
        if !self.connections.contains_key(&broker) {
            self.last_connection += 1;
            let connection = ConnectionId(self.last_connection);
            self.connections.insert(broker, connection);
            self.run(Input::Connect { connection, broker, listener: 0, host: "::1".into() });
        }
        let connection = *self.connections.get(&broker)?;
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let (mut body, mut frame) = (BytesMut::new(), BytesMut::new());
        header
            .with_client_id(Some(self.client_id.into()))
            .encode(&mut body, R::header_version(version))
            .unwrap();
        request.encode(&mut body, version).unwrap();
        frame.put_u32(body.len().try_into().unwrap());
        frame.put(body);
        self.run(Input::Bytes(connection, frame));
        let deadline = self.clock.mono + patience;
        while !self.replies.contains_key(&connection)
            && self.connections.contains_key(&broker)
            && self.clock.mono < deadline
        {
            self.wait(Duration::from_millis(10));
        }
        let mut reply = self.replies.remove(&connection)?;
        reply.advance(4);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut reply, version).unwrap())
    }

    /// Sends a request and does not wait for its reply.
    pub(crate) fn send_ahead(&mut self, broker: i32) {
        self.call(broker, &ApiVersionsRequest::default(), 0, Duration::ZERO);
    }

    pub(crate) fn ask<R: Request>(&mut self, broker: i32, request: &R, version: i16) -> Option<R::Response> {
        self.call(broker, request, version, Duration::from_secs(5))
    }

    /// The error code, if there is a reply.
    pub(crate) fn produce(&mut self, broker: i32, acks: i16, batch: Bytes) -> Option<i16> {
        self.produce_as(broker, acks, batch, None)
    }

    fn produce_as(
        &mut self,
        broker: i32,
        acks: i16,
        batch: Bytes,
        id: Option<TransactionalId>,
    ) -> Option<i16> {
        let partition = PartitionProduceData::default().with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(orders()).with_partition_data(vec![partition]);
        let request =
            ProduceRequest::default().with_acks(acks).with_timeout_ms(2000).with_transactional_id(id);
        let reply = self.ask(broker, &request.with_topic_data(vec![topic]), 12)?;
        Some(reply.responses[0].partition_responses[0].error_code)
    }

    /// Writes to the leader, which must acknowledge it.
    pub(crate) fn write(&mut self, acks: i16, values: std::ops::Range<i64>) {
        assert_eq!(self.produce(self.leader(), acks, batch(values).build()), Some(0));
    }

    /// Returns whether there was a reply.
    pub(crate) fn fetch(&mut self, from: i64, committed_only: bool) -> bool {
        let partition = FetchPartition::default().with_fetch_offset(from).with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_topic(orders()).with_partitions(vec![partition]);
        let request =
            FetchRequest::default().with_topics(vec![topic]).with_isolation_level(committed_only.into());
        self.ask(self.leader(), &request, 12).is_some()
    }

    fn coordinator(&mut self, key: &'static str, kind: i8) -> i32 {
        let request = FindCoordinatorRequest::default().with_key(key.into()).with_key_type(kind);
        self.ask(self.leader(), &request, 3);
        self.ctl("settle");
        self.ask(self.leader(), &request, 3).unwrap().node_id.0
    }

    /// Commits for the group `billing`, and returns the error code.
    pub(crate) fn commit(&mut self, offset: i64) -> i16 {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(orders()).with_partitions(vec![partition]);
        let request =
            OffsetCommitRequest::default().with_group_id(GroupId("billing".into())).with_topics(vec![topic]);
        let coordinator = self.coordinator("billing", 0);
        self.ask(coordinator, &request, 8).unwrap().topics[0].partitions[0].error_code
    }

    pub(crate) fn producer(&mut self, transactional: bool) -> Producer {
        let broker = if transactional { self.coordinator("shop", 1) } else { self.leader() };
        let transactional_id = transactional.then(|| TransactionalId(StrBytes::from("shop")));
        let request = InitProducerIdRequest::default().with_transactional_id(transactional_id.clone());
        let request = request.with_transaction_timeout_ms(60_000);
        // Taking over from an open transaction needs a second try.
        let reply =
            (0..2).find_map(|_| self.ask(broker, &request, 4).filter(|it| it.error_code == 0)).unwrap();
        let (id, epoch) = (ProducerId(reply.producer_id.0), ProducerEpoch(reply.producer_epoch));
        Producer { id, epoch, sequence: 0, transactional_id }
    }

    pub(crate) fn write_in_transaction(&mut self, producer: &mut Producer, values: std::ops::Range<i64>) {
        let (batch, id) = (producer.batch(values), producer.transactional_id.clone());
        assert_eq!(self.produce_as(self.leader(), ALL, batch, id), Some(0));
    }

    pub(crate) fn end_transaction(&mut self, producer: &mut Producer, committed: bool) {
        let request =
            EndTxnRequest::default().with_transactional_id(producer.transactional_id.clone().unwrap());
        let request = request.with_producer_id(producer.id.0.into()).with_producer_epoch(producer.epoch.0);
        let coordinator = self.coordinator("shop", 1);
        let reply = self.ask(coordinator, &request.with_committed(committed), 5).unwrap();
        assert_eq!(reply.error_code, 0);
        (producer.epoch, producer.sequence) = (ProducerEpoch(reply.producer_epoch), 0);
    }
}
