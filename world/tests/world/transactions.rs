//! Transactions whose coordinator and partition leader are different brokers, with trouble between the two.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, ProduceRequest,
    ResponseHeader, TopicName, TransactionalId, TxnOffsetCommitRequest, WriteTxnMarkersRequest,
};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes};
use mootlog_base::{ErrorCode, Mark, NodeId, Now, Offset, PartitionId, Probes, ProducerEpoch, ProducerId};
use mootlog_protocol::settings::Settings;
use mootlog_protocol::{ConnectionId, Release};
use mootlog_storage::{BatchBuilder, Marker, MemoryDisk};
use mootlog_world::{CommandId, Input, Output, World, WorldConfig};

const COORDINATOR: i32 = 1;
/// It leads `orders-0` and coordinates every group. Neither has a replica on the transaction coordinator.
const LEADER: i32 = 2;

/// A cluster and one producer.
struct Rig {
    world: World,
    probes: Probes,
    replies: BTreeMap<ConnectionId, Bytes>,
    connections: u64,
    producer: i64,
    epoch: i16,
}

/// A request whose reply may not have come yet.
struct Asked<R>(ConnectionId, i16, std::marker::PhantomData<R>);

fn id() -> TransactionalId {
    TransactionalId(StrBytes::from("id"))
}

fn orders() -> TopicName {
    TopicName(StrBytes::from("orders"))
}

impl Rig {
    fn start(given: &[(&str, &str)]) -> Self {
        Self::start_as(Release::default(), given)
    }

    fn start_as(release: Release, given: &[(&str, &str)]) -> Self {
        let mut settings = Settings::new(release, 4);
        given.iter().for_each(|(name, value)| _ = settings.set(name, value).unwrap());
        let probes = Probes::default();
        let config = WorldConfig::new(settings, 0);
        let world =
            World::new(config, |_| Arc::new(MemoryDisk::new()), probes.clone(), Now::default()).unwrap();
        let mut rig =
            Self { world, probes, replies: BTreeMap::new(), connections: 0, producer: -1, epoch: -1 };
        rig.command("settle");
        rig.command("create-topic __transaction_state replicas=1,4");
        rig.command("create-topic __consumer_offsets replicas=2,3");
        rig.command("create-topic orders replicas=2,3");
        let request = InitProducerIdRequest::default().with_transactional_id(Some(id()));
        let reply = rig.call(COORDINATOR, 4, &request.with_transaction_timeout_ms(600_000));
        (rig.producer, rig.epoch) = (reply.producer_id.0, reply.producer_epoch);
        rig
    }

    fn run(&mut self, input: Input) {
        self.world.input(input);
        while self.world.step().is_some() {}
        while let Some(output) = self.world.poll_output() {
            match output {
                Output::Send { connection, frame, .. } => {
                    self.replies.insert(connection, frame.into_iter().flatten().collect());
                }
                Output::Done(_, outcome) => _ = outcome.unwrap(),
                _ => {}
            }
        }
    }

    fn command(&mut self, line: &str) {
        self.run(Input::Command(CommandId(0), line.parse().unwrap()));
    }

    fn wait(&mut self, millis: u64) {
        self.run(Input::Clock(self.world.now() + Duration::from_millis(millis)));
    }

    fn ask<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> Asked<R> {
        self.connections += 1;
        let connection = ConnectionId(self.connections);
        self.run(Input::Connect { connection, broker: NodeId(broker), listener: 0, host: "::1".into() });
        self.run(Input::Bytes(connection, crate::frame(request, version)));
        Asked(connection, version, std::marker::PhantomData)
    }

    fn reply<R: Request>(&mut self, &Asked(connection, version, _): &Asked<R>) -> Option<R::Response> {
        let mut frame = self.replies.remove(&connection)?;
        frame.advance(4);
        ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        Some(R::Response::decode(&mut frame, version).unwrap())
    }

    fn call<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> R::Response {
        let asked = self.ask(broker, version, request);
        self.reply(&asked).expect("a reply with no time passing")
    }

    fn add(&mut self) {
        let topic = AddPartitionsToTxnTopic::default().with_name(orders()).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(id())
            .with_v3_and_below_producer_id(self.producer.into())
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let reply = self.call(COORDINATOR, 3, &request);
        assert_eq!(reply.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code, 0);
    }

    fn produce(&mut self, version: i16, sequence: i32) -> Asked<ProduceRequest> {
        let batch =
            BatchBuilder::new().producer(ProducerId(self.producer), ProducerEpoch(self.epoch), sequence);
        let batch = batch.transactional().record(self.world.now().wall, None, Some(b"tea")).build();
        let partition = PartitionProduceData::default().with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(orders()).with_partition_data(vec![partition]);
        let request =
            ProduceRequest::default().with_transactional_id(Some(id())).with_acks(-1).with_timeout_ms(60_000);
        self.ask(LEADER, version, &request.with_topic_data(vec![topic]))
    }

    fn produced(&mut self, asked: &Asked<ProduceRequest>) -> Option<ErrorCode> {
        Some(ErrorCode(self.reply(asked)?.responses[0].partition_responses[0].error_code))
    }

    fn write(&mut self, version: i16, sequence: i32) -> Option<ErrorCode> {
        let asked = self.produce(version, sequence);
        self.produced(&asked)
    }

    fn end(&mut self, version: i16, committed: bool) {
        let request = EndTxnRequest::default()
            .with_transactional_id(id())
            .with_producer_id(self.producer.into())
            .with_producer_epoch(self.epoch)
            .with_committed(committed);
        let reply = self.call(COORDINATOR, version, &request);
        assert_eq!(reply.error_code, 0);
        self.epoch = self.epoch.max(reply.producer_epoch);
    }

    /// An administrator's abort, which goes straight to the leader.
    fn force_abort(&mut self, topic: TopicName, partitions: Vec<i32>) -> Vec<ErrorCode> {
        let topic = WritableTxnMarkerTopic::default().with_name(topic).with_partition_indexes(partitions);
        let marker = WritableTxnMarker::default()
            .with_producer_id(self.producer.into())
            .with_producer_epoch(self.epoch)
            .with_topics(vec![topic]);
        let reply = self.call(LEADER, 1, &WriteTxnMarkersRequest::default().with_markers(vec![marker]));
        reply.markers[0].topics[0].partitions.iter().map(|it| ErrorCode(it.error_code)).collect()
    }

    fn commit_offset(&mut self, version: i16) -> Asked<TxnOffsetCommitRequest> {
        let partitions = vec![TxnOffsetCommitRequestPartition::default()];
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(id())
            .with_group_id(StrBytes::from("group").into())
            .with_producer_id(self.producer.into())
            .with_producer_epoch(self.epoch)
            .with_topics(vec![
                TxnOffsetCommitRequestTopic::default().with_name(orders()).with_partitions(partitions),
            ]);
        self.ask(LEADER, version, &request)
    }

    fn offset_committed(&mut self, asked: &Asked<TxnOffsetCommitRequest>) -> Option<ErrorCode> {
        Some(ErrorCode(self.reply(asked)?.topics[0].partitions[0].error_code))
    }

    /// The batches of `orders-0` on broker 3: none for data, or the marker.
    fn log(&self) -> Vec<Option<Marker>> {
        let broker = self.world.broker(NodeId(3)).unwrap();
        let id = PartitionId::new(broker.image().topic_named("orders").unwrap().id(), 0);
        let log = broker.replicas().partition(id).unwrap().log();
        let chunks = log.read(Offset::ZERO, log.end_offset(), 1 << 20, true).unwrap();
        chunks.batches().map(|batch| batch.unwrap().marker().map(|(marker, _)| marker)).collect()
    }
}

const WRITTEN: Option<ErrorCode> = Some(ErrorCode::NONE);

#[test]
fn healthy_transactions_wait_for_no_timer() {
    let mut rig = Rig::start(&[]);
    for committed in [true, false] {
        assert_eq!(rig.write(12, 0), WRITTEN);
        let asked = rig.commit_offset(5);
        assert_eq!(rig.offset_committed(&asked), WRITTEN);
        rig.end(5, committed);
    }
    assert_eq!(rig.log(), [None, Some(Marker::Commit), None, Some(Marker::Abort)]);
}

#[test]
fn a_marker_that_lands_during_a_verification_voids_it() {
    let mut rig = Rig::start(&[]);
    rig.add();
    let request =
        AddOffsetsToTxnRequest::default().with_transactional_id(id()).with_producer_id(rig.producer.into());
    assert_eq!(
        rig.call(COORDINATOR, 4, &request.with_group_id(StrBytes::from("group").into())).error_code,
        0
    );
    rig.command("delay 1 2 100ms");
    let (records, offsets) = (rig.produce(11, 0), rig.commit_offset(4));
    assert_eq!(
        rig.force_abort(orders(), vec![0, 7]),
        [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]
    );
    rig.force_abort(TopicName(StrBytes::from("__consumer_offsets")), vec![0]);
    rig.wait(200);
    assert_eq!(rig.produced(&records), Some(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(rig.offset_committed(&offsets), Some(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(rig.log(), [Some(Marker::Abort)]);
}

#[test]
fn only_the_first_protocol_can_do_without_the_coordinator() {
    let mut rig = Rig::start(&[("transaction.partition.verification.enable", "false")]);
    rig.command("cut 1 2");
    assert_eq!(rig.write(12, 0), None);
    assert_eq!(rig.write(11, 0), WRITTEN);
}

#[test]
fn a_write_whose_coordinator_is_lost_is_told_to_try_again() {
    for (commands, wait) in [
        (&["cut 1 2"][..], 30_000),
        (&["pause 1", "kill 1"], 0),
        (&["cut 1 2", "elect __transaction_state-0 4"], 0),
    ] {
        let mut rig = Rig::start(&[]);
        rig.command(commands[0]);
        let (records, old, new) = (rig.produce(12, 0), rig.commit_offset(0), rig.commit_offset(5));
        assert_eq!(rig.produced(&records), None);
        commands[1..].iter().for_each(|line| rig.command(line));
        rig.wait(wait);
        assert_eq!(rig.produced(&records), Some(ErrorCode::NOT_ENOUGH_REPLICAS), "{commands:?}");
        assert_eq!(rig.offset_committed(&old), Some(ErrorCode::COORDINATOR_NOT_AVAILABLE));
        assert_eq!(rig.offset_committed(&new), Some(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    }
}

#[test]
fn a_leader_waits_a_little_for_the_last_transaction_to_complete() {
    for (delay, result) in [(10, ErrorCode::NONE), (200, ErrorCode::CONCURRENT_TRANSACTIONS)] {
        let mut rig = Rig::start(&[]);
        assert_eq!(rig.write(12, 0), WRITTEN);
        rig.command(&format!("delay 2 3 {delay}ms"));
        rig.end(5, true);
        let asked = rig.produce(12, 0);
        rig.wait(100);
        assert_eq!(rig.produced(&asked), Some(result));
    }
}

#[test]
fn a_late_marker_does_not_end_the_next_transaction() {
    let mut rig = Rig::start(&[]);
    rig.add();
    assert_eq!(rig.write(11, 0), WRITTEN);
    rig.command("delay 1 2 500ms");
    rig.end(4, false);
    rig.command("elect orders-0 3");
    rig.command("elect orders-0 2");
    rig.wait(1000);
    assert_eq!(rig.probes.hits(Mark::LateMarkerRefused), 1);
    assert_eq!(rig.log(), [None, Some(Marker::Abort)]);
}

#[test]
fn the_next_coordinator_finishes_a_commit() {
    let mut rig = Rig::start(&[]);
    assert_eq!(rig.write(12, 0), WRITTEN);
    rig.command("cut 1 2");
    rig.end(5, true);
    assert_eq!(rig.log(), [None]);
    rig.command("kill 1");
    rig.command("settle");
    assert_eq!(rig.log(), [None, Some(Marker::Commit)]);
}

#[test]
fn what_was_never_added_is_refused_from_the_release_that_verifies_it() {
    let unverified = Some(ErrorCode::INVALID_TXN_STATE);
    for (release, write, offsets) in [
        (Release::V3_5, WRITTEN, WRITTEN),
        (Release::V3_6, unverified, WRITTEN),
        (Release::V3_7, unverified, unverified),
    ] {
        let mut rig = Rig::start_as(release, &[]);
        let asked = rig.commit_offset(3);
        assert_eq!((rig.write(9, 0), rig.offset_committed(&asked)), (write, offsets), "{release}");
    }
}

#[test]
fn a_producer_recovers_from_a_timeout_only_at_transaction_version_2() {
    for (level, expected) in [(0, ErrorCode::PRODUCER_FENCED), (2, ErrorCode::NONE)] {
        let mut rig = Rig::start(&[]);
        rig.command(&format!("set-feature transaction.version={level}"));
        rig.add();
        rig.command("expire-transaction id");
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(id()))
            .with_transaction_timeout_ms(1000)
            .with_producer_id(rig.producer.into())
            .with_producer_epoch(rig.epoch);
        assert_eq!(ErrorCode(rig.call(COORDINATOR, 4, &request).error_code), expected);
    }
}
