//! The coordinator on a broker whose log commits, and whose messages arrive, only when a test says so.

mod failover;
mod protocol;

use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest, InitProducerIdRequest,
};
use mootlog_base::{
    ErrorCode, LeaderEpoch, NodeId, PartitionId, ProducerId, TopicId, TopicName, Uuid, WallTime,
};
use mootlog_metadata::MetadataBatch;
use mootlog_metadata::record::{MetadataRecord, PartitionRecord, TopicRecord};
use mootlog_protocol::wire::{Response, text, topic_name};

use super::*;
use crate::fake_host::FakeHost;
use crate::host::StateRecord;
use crate::lifecycle::{Coordinator, Peer};

const STATE: PartitionId = partition(1, 0);
/// The topic `t`, whose partitions 0 and 1 are led by brokers 1 and 2.
const T: [PartitionId; 2] = [partition(3, 0), partition(3, 1)];
const TIMEOUT: Duration = Duration::from_secs(60);
const SETTINGS: TransactionSettings = TransactionSettings {
    release: mootlog_protocol::Release::V4_1,
    offsets_partitions: 1,
    max_timeout: Duration::from_secs(900),
    abort_interval: Duration::from_secs(1),
    id_expiration: Duration::from_secs(86_400),
    expiry_interval: Duration::from_secs(3600),
};

const fn partition(topic: u128, index: i32) -> PartitionId {
    PartitionId { topic: TopicId(Uuid::from_u128(topic)), index: mootlog_base::PartitionIndex(index) }
}

/// A coordinator and its host. The requests are those of one transactional id, `id`.
struct Rig {
    coordinator: TransactionCoordinator,
    host: FakeHost,
}

impl Rig {
    fn new() -> Self {
        let mut host = FakeHost::new(WallTime(1_000_000_000));
        let coordinator = TransactionCoordinator::new(&Settings::for_brokers(1), &mut host.rng);
        let mut rig =
            Self { coordinator: TransactionCoordinator { settings: SETTINGS, ..coordinator }, host };
        rig.publish(vec![
            TopicRecord::new(TopicName::TRANSACTION_STATE, STATE.topic).into(),
            PartitionRecord::new(STATE, [NodeId(1)]).into(),
            TopicRecord::new(TopicName::CONSUMER_OFFSETS, partition(2, 0).topic).into(),
            PartitionRecord::new(partition(2, 0), [NodeId(1)]).into(),
            TopicRecord::new("t", T[0].topic).into(),
            PartitionRecord::new(T[0], [1, 2].map(NodeId)).into(),
            PartitionRecord::new(T[1], [2, 1].map(NodeId)).into(),
        ]);
        rig.elect(0);
        rig
    }

    /// A rig whose producer has a transaction open in both partitions of `t`.
    fn with_transaction() -> (Self, Producer) {
        let mut rig = Self::new();
        let producer = rig.init(5, Producer::NONE).unwrap();
        assert_eq!(rig.add(3, producer, &[("t", 0), ("t", 1)]), [ErrorCode::NONE; 2]);
        (rig, producer)
    }

    fn publish(&mut self, records: Vec<MetadataRecord>) {
        let batch = MetadataBatch::new(self.host.image().end_offset(), records);
        let delta = self.host.loader.load([&batch]).unwrap();
        self.coordinator.metadata_changed(&mut self.host, &delta);
    }

    fn elect(&mut self, epoch: i32) {
        self.coordinator.elected(&mut self.host, STATE, LeaderEpoch(epoch));
    }

    /// Ends the waits that have begun.
    fn resolve(&mut self, result: Result<(), ErrorCode>) {
        for commit in std::mem::take(&mut self.host.waits) {
            self.coordinator.committed(&mut self.host, commit, result);
        }
    }

    fn commit(&mut self) {
        while !self.host.waits.is_empty() {
            self.resolve(Ok(()));
        }
    }

    fn pass(&mut self, span: Duration) {
        let end = self.host.now.mono + span;
        while let Some(due) = self.coordinator.next_deadline().filter(|due| *due <= end) {
            self.host.now = self.host.now + (due - self.host.now.mono);
            self.coordinator.fire_timers(&mut self.host);
        }
        self.host.now = self.host.now + (end - self.host.now.mono);
    }

    /// The requests for markers that were sent since the last look, each for one partition.
    fn sent(&mut self) -> Vec<(NodeId, RequestId, Marker)> {
        let messages = std::iter::from_fn(|| self.coordinator.poll_message());
        let sent = messages.map(|(leader, message)| match message {
            TxnMessage::WriteMarkers { request, marker, .. } => (leader, request, marker),
            other => panic!("unexpected {other:?}"),
        });
        sent.collect()
    }

    fn marked(&mut self, request: RequestId, result: ErrorCode) {
        self.coordinator.markers_written(&mut self.host, request, &[result]);
    }

    /// Lets every marker succeed and the transaction complete.
    fn finish(&mut self) -> Vec<Marker> {
        self.commit();
        let sent = self.sent();
        sent.iter().for_each(|(_, request, _)| self.marked(*request, ErrorCode::NONE));
        self.commit();
        sent.into_iter().map(|(_, _, marker)| marker).collect()
    }

    /// The last call's reply. The log commits first only if there is none yet.
    fn reply(&mut self) -> Response {
        if self.host.replies.is_empty() {
            self.resolve(Ok(()));
        }
        self.host.replies.pop_last().expect("a reply").1
    }

    fn identity(&mut self) -> Result<Producer, ErrorCode> {
        let (error, producer) = match self.reply() {
            Response::InitProducerId(it) => (it.error_code, Producer::new(it.producer_id, it.producer_epoch)),
            Response::EndTxn(it) => (it.error_code, Producer::new(it.producer_id, it.producer_epoch)),
            other => panic!("unexpected {other:?}"),
        };
        assert_eq!(error != 0, producer == Producer::NONE);
        if error == 0 { Ok(producer) } else { Err(ErrorCode(error)) }
    }

    fn init_with(&mut self, version: i16, request: &InitProducerIdRequest) -> Result<Producer, ErrorCode> {
        let call = self.host.call(version);
        self.coordinator.init_producer_id(&mut self.host, &call, request);
        self.identity()
    }

    fn init(&mut self, version: i16, claim: Producer) -> Result<Producer, ErrorCode> {
        self.init_with(version, &init_request(claim))
    }

    fn add(&mut self, version: i16, producer: Producer, partitions: &[(&str, i32)]) -> Vec<ErrorCode> {
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(text("id").into())
            .with_v3_and_below_producer_id(producer.id.0.into())
            .with_v3_and_below_producer_epoch(producer.epoch.0)
            .with_v3_and_below_topics(topics(partitions));
        let call = self.host.call(version);
        self.coordinator.add_partitions_to_txn(&mut self.host, &call, request);
        let Response::AddPartitionsToTxn(response) = self.reply() else { panic!("wrong reply") };
        let results =
            response.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
        results.map(|result| ErrorCode(result.partition_error_code)).collect()
    }

    fn begin_end(&mut self, version: i16, producer: Producer, outcome: Outcome) {
        let request = EndTxnRequest::default()
            .with_transactional_id(text("id").into())
            .with_producer_id(producer.id.0.into())
            .with_producer_epoch(producer.epoch.0)
            .with_committed(outcome == Outcome::Commit);
        let call = self.host.call(version);
        self.coordinator.end_txn(&mut self.host, &call, &request);
    }

    fn end(&mut self, version: i16, producer: Producer, outcome: Outcome) -> Result<Producer, ErrorCode> {
        self.begin_end(version, producer, outcome);
        self.identity()
    }

    /// DescribeTransactions, as `Ongoing 100/0 [0, 1]`.
    fn state(&self) -> String {
        let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text("id").into()]);
        let response = self.coordinator.describe_transactions(&self.host, &request);
        Response::from(response.clone()).encode(0, &mut BytesMut::new()).unwrap();
        let it = &response.transaction_states[0];
        if it.error_code != 0 {
            return ErrorCode(it.error_code).to_string();
        }
        let partitions: Vec<_> = it.topics.iter().flat_map(|topic| &topic.partitions).collect();
        format!("{} {}/{} {partitions:?}", it.transaction_state, it.producer_id.0, it.producer_epoch)
    }
}

fn init_request(claim: Producer) -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(Some(text("id").into()))
        .with_transaction_timeout_ms(TIMEOUT.as_millis() as i32)
        .with_producer_id(claim.id.0.into())
        .with_producer_epoch(claim.epoch.0)
}

fn topics(partitions: &[(&str, i32)]) -> Vec<AddPartitionsToTxnTopic> {
    let topic = |&(name, index): &(&str, i32)| {
        AddPartitionsToTxnTopic::default().with_name(topic_name(name)).with_partitions(vec![index])
    };
    partitions.iter().map(topic).collect()
}

fn at(epoch: i16) -> Producer {
    Producer::new(100, epoch)
}
