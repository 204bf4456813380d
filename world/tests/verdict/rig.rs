//! A world, and clients that speak to it in wire bytes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use mootlog_base::{NodeId, Now, Probes, ProducerEpoch, ProducerId, TopicPartition, WallTime};
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::Settings;
use mootlog_report::verdict::{Finding, FindingKind, Report};
use mootlog_storage::{BatchBuilder, MemoryDisk};
use mootlog_world::{AppAction, CommandId, CommandReply, Event, Input, Output, World, WorldConfig};

pub(crate) const ALL: i16 = -1;
pub(crate) const LEADER: i16 = 1;

pub(crate) const LAG: &str = "hold-replication 2; hold-replication 3";
pub(crate) const LOSE_REPLY: &str = "rule lose-reply api=Produce times=1";
/// Broker 3 misses what is written between these two.
pub(crate) const LEAVE_BEHIND: &str = "isolate 3; settle";
pub(crate) const UNCLEAN: &str =
    "hold-replication 3; heal; settle; elect orders-0 3 --unclean; release 3; settle";

/// Three brokers and the topic `orders`, which broker 1 leads.
pub(crate) struct Rig {
    pub(crate) world: World,
    pub(crate) client_id: &'static str,
    /// Which client speaks. Each has its own connections.
    pub(crate) instance: u8,
    pub(crate) group: &'static str,
    /// Every command that has been carried out, with its time.
    pub(crate) commands: Vec<(Duration, String)>,
    clock: Now,
    connections: BTreeMap<(u8, NodeId), ConnectionId>,
    last_connection: u64,
    generation: i32,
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

/// The same records, made a second later.
pub(crate) fn later(values: std::ops::Range<i64>) -> BatchBuilder {
    values.fold(BatchBuilder::new(), |batch, it| {
        batch.record(WallTime(it + 1000), None, Some(&it.to_be_bytes()))
    })
}

/// A producer with an id, and perhaps a transactional one.
pub(crate) struct Producer {
    id: ProducerId,
    pub(crate) epoch: ProducerEpoch,
    pub(crate) sequence: i32,
    pub(crate) transactional_id: Option<TransactionalId>,
}

impl Producer {
    pub(crate) fn batch(&mut self, values: std::ops::Range<i64>) -> Bytes {
        self.number(batch(values))
    }

    pub(crate) fn number(&mut self, batch: BatchBuilder) -> Bytes {
        let batch = batch.producer(self.id, self.epoch, self.sequence);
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
        let mut rig = Self {
            world,
            client_id: "app",
            instance: 0,
            group: "billing",
            commands,
            clock,
            connections,
            last_connection: 0,
            generation: 0,
            replies,
        };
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

    /// The one finding, which must be of this kind.
    pub(crate) fn only(&mut self, kind: FindingKind) -> Finding {
        let mut report = self.report();
        assert_eq!(Vec::from_iter(report.findings.iter().map(|it| it.kind)), [kind], "{report}");
        report.findings.remove(0)
    }

    pub(crate) fn kinds(&mut self) -> Vec<FindingKind> {
        self.report().findings.iter().map(|finding| finding.kind).collect()
    }

    pub(crate) fn wait_secs(&mut self, seconds: u64) {
        self.wait(Duration::from_secs(seconds));
    }

    /// Closes all of the client's connections.
    pub(crate) fn exit(&mut self) {
        let own: Vec<_> =
            self.connections.keys().filter(|(of, _)| *of == self.instance).map(|(_, id)| id.0).collect();
        own.into_iter().for_each(|broker| self.hang_up(broker));
    }

    /// Kills one client, as a driver does that knows whose each connection is.
    pub(crate) fn kill_instance(&mut self, instance: u8) {
        let own = self.connections.iter().filter(|((of, _), _)| *of == instance).map(|(_, id)| *id).collect();
        self.world.expect_stops();
        self.ctl("kill-app");
        self.world.note_stop(AppAction::Kill, own);
    }

    /// Keeps the client connected, as a client library does.
    pub(crate) fn connect(&mut self, broker: i32) {
        self.ask(broker, &ApiVersionsRequest::default(), 0).unwrap();
    }

    pub(crate) fn leader(&self) -> i32 {
        self.world.partition(&TopicPartition::new("orders", 0)).unwrap().leader.0
    }

    pub(crate) fn hang_up(&mut self, broker: i32) {
        let connection = self.connections.remove(&(self.instance, NodeId(broker))).unwrap();
        self.run(Input::Close(connection));
    }

    /// Sends a request, and returns its connection unless that was refused.
    pub(crate) fn post<R: Request>(
        &mut self,
        broker: i32,
        request: &R,
        version: i16,
    ) -> Option<ConnectionId> {
        let key @ (_, broker) = (self.instance, NodeId(broker));
        if !self.connections.contains_key(&key) {
            self.last_connection += 1;
            let connection = ConnectionId(self.last_connection);
            self.connections.insert(key, connection);
            self.run(Input::Connect { connection, broker, listener: 0, host: "::1".into() });
        }
        let connection = *self.connections.get(&key)?;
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
        Some(connection)
    }

    /// The reply to what was posted, if it has come.
    pub(crate) fn collect<R: Request>(&mut self, broker: i32, version: i16) -> Option<R::Response> {
        self.reply::<R>(*self.connections.get(&(self.instance, NodeId(broker)))?, version)
    }

    /// The reply, unless the connection closes or `patience` runs out first.
    fn call<R: Request>(
        &mut self,
        broker: i32,
        request: &R,
        version: i16,
        patience: Duration,
    ) -> Option<R::Response> {
        let (key, connection) = ((self.instance, NodeId(broker)), self.post(broker, request, version)?);
        let deadline = self.clock.mono + patience;
        while !self.replies.contains_key(&connection)
            && self.connections.contains_key(&key)
            && self.clock.mono < deadline
        {
            self.wait(Duration::from_millis(10));
        }
        self.reply::<R>(connection, version)
    }

    fn reply<R: Request>(&mut self, connection: ConnectionId, version: i16) -> Option<R::Response> {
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

    pub(crate) fn produce_as(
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
        self.fetch_from(self.leader(), from, committed_only, 1 << 20).is_some()
    }

    /// The error code, if there is a reply.
    pub(crate) fn fetch_from(
        &mut self,
        broker: i32,
        from: i64,
        committed_only: bool,
        max_bytes: i32,
    ) -> Option<i16> {
        let partition = FetchPartition::default().with_fetch_offset(from).with_partition_max_bytes(max_bytes);
        let topic = FetchTopic::default().with_topic(orders()).with_partitions(vec![partition]);
        let request =
            FetchRequest::default().with_topics(vec![topic]).with_isolation_level(committed_only.into());
        Some(self.ask(broker, &request, 12)?.responses[0].partitions[0].error_code)
    }

    pub(crate) fn coordinator(&mut self, key: &'static str, kind: i8) -> i32 {
        let request = FindCoordinatorRequest::default().with_key(key.into()).with_key_type(kind);
        if self.ask(self.leader(), &request, 3).unwrap().error_code != 0 {
            self.ctl("settle");
        }
        self.ask(self.leader(), &request, 3).unwrap().node_id.0
    }

    /// Commits for the group, and returns the error code.
    pub(crate) fn commit(&mut self, offset: i64) -> i16 {
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default().with_name(orders()).with_partitions(vec![partition]);
        let request =
            OffsetCommitRequest::default().with_group_id(GroupId(self.group.into())).with_topics(vec![topic]);
        let coordinator = self.coordinator(self.group, 0);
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

    pub(crate) fn transactional_id(&self, producer: &Producer) -> String {
        producer.transactional_id.as_ref().unwrap().to_string()
    }

    pub(crate) fn write_in_transaction(&mut self, producer: &mut Producer, values: std::ops::Range<i64>) {
        let (batch, id) = (producer.batch(values), producer.transactional_id.clone());
        assert_eq!(self.produce_as(self.leader(), ALL, batch, id), Some(0));
    }

    pub(crate) fn commit_in_transaction(&mut self, producer: &Producer, offset: i64) {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic =
            TxnOffsetCommitRequestTopic::default().with_name(orders()).with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_group_id(GroupId(self.group.into()))
            .with_topics(vec![topic]);
        let request = request.with_transactional_id(producer.transactional_id.clone().unwrap());
        let request = request.with_producer_id(producer.id.0.into()).with_producer_epoch(producer.epoch.0);
        let coordinator = self.coordinator(self.group, 0);
        assert_eq!(self.ask(coordinator, &request, 5).unwrap().topics[0].partitions[0].error_code, 0);
    }

    pub(crate) fn end_transaction(&mut self, producer: &mut Producer, committed: bool) {
        assert_eq!(self.ask_for_end(producer, committed), 0);
    }

    /// Returns the error code.
    pub(crate) fn ask_for_end(&mut self, producer: &mut Producer, committed: bool) -> i16 {
        let request =
            EndTxnRequest::default().with_transactional_id(producer.transactional_id.clone().unwrap());
        let request = request.with_producer_id(producer.id.0.into()).with_producer_epoch(producer.epoch.0);
        let coordinator = self.coordinator("shop", 1);
        let reply = self.ask(coordinator, &request.with_committed(committed), 5).unwrap();
        if reply.error_code == 0 {
            (producer.epoch, producer.sequence) = (ProducerEpoch(reply.producer_epoch), 0);
        }
        reply.error_code
    }

    /// Joins the group with a session of 6 s, which is also its `max.poll.interval.ms`, and returns the member id.
    pub(crate) fn join(&mut self) -> StrBytes {
        let protocol = JoinGroupRequestProtocol::default().with_name("range".into());
        let request = JoinGroupRequest::default().with_group_id(GroupId(self.group.into()));
        let request = request.with_protocol_type("tests".into()).with_protocols(vec![protocol]);
        let request = request.with_session_timeout_ms(6000).with_rebalance_timeout_ms(6000);
        let coordinator = self.coordinator(self.group, 0);
        let joined = self.ask(coordinator, &request, 3).unwrap();
        let sync = SyncGroupRequest::default()
            .with_group_id(request.group_id)
            .with_generation_id(joined.generation_id);
        assert_eq!(
            self.ask(coordinator, &sync.with_member_id(joined.member_id.clone()), 2).unwrap().error_code,
            0
        );
        self.generation = joined.generation_id;
        joined.member_id
    }

    /// Returns the error code.
    pub(crate) fn heartbeat(&mut self, member: &StrBytes) -> i16 {
        let request = HeartbeatRequest::default()
            .with_group_id(GroupId(self.group.into()))
            .with_member_id(member.clone());
        let coordinator = self.coordinator(self.group, 0);
        self.ask(coordinator, &request.with_generation_id(self.generation), 2).unwrap().error_code
    }

    /// Joins the group under KIP-848, for the topic `orders`. Returns whether the member is given its partition.
    pub(crate) fn join_as_consumer(&mut self, member: &'static str) -> bool {
        let request = ConsumerGroupHeartbeatRequest::default()
            .with_group_id(GroupId(self.group.into()))
            .with_member_id(member.into())
            .with_rebalance_timeout_ms(60_000)
            .with_subscribed_topic_names(Some(vec![orders()]))
            .with_topic_partitions(Some(Vec::new()));
        let coordinator = self.coordinator(self.group, 0);
        !self.ask(coordinator, &request, 1).unwrap().assignment.unwrap().topic_partitions.is_empty()
    }

    pub(crate) fn leave(&mut self, member: &StrBytes) {
        let request = LeaveGroupRequest::default()
            .with_group_id(GroupId(self.group.into()))
            .with_member_id(member.clone());
        let coordinator = self.coordinator(self.group, 0);
        assert_eq!(self.ask(coordinator, &request, 1).unwrap().error_code, 0);
    }
}
