//! A producer that sends, among its proper writes, all that a leader must refuse or recognise.
//!
//! It stands for several instances of one producer, some of them fenced, on a network that delays and repeats. It
//! judges no answer, as the model of the leader does that. Its producer ids are its own, so it harms no other client.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::{
    ProduceRequest, TopicName, TransactionalId, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, LeaderEpoch, Offset, ProducerEpoch, ProducerId, TopicPartition};
use mootlog_storage::BatchBuilder;

use crate::actor::{Actor, Context, Reply, RequestId, Route, Router};
use crate::engine::Simulation;
use crate::outcome::SimulationError;

const TIMEOUT: Duration = Duration::from_millis(300);
/// The last version in which a transaction's write needs no coordinator once verification is switched off.
const PRODUCE_VERSION: i16 = 11;
/// No broker gives out this producer id, or a later one.
const FIRST_ID: i64 = 1 << 40;

#[derive(Debug)]
struct Zombie {
    partition: TopicPartition,
    requests_left: u64,
    has_transactions: bool,
    router: Router,
    /// What its newest instance believes.
    id: ProducerId,
    epoch: i16,
    sequence: i32,
    coordinator_epoch: i32,
    is_in_transaction: bool,
    /// Its last batches, oldest first.
    sent: Vec<Bytes>,
    /// The request that it waits for and, if that is a proper write, the sequence that follows it.
    asked: Option<(RequestId, Asked)>,
    /// Whether it has been told to stop, and has yet to end the transaction that it may have left open.
    must_abort: bool,
}

#[derive(Clone, Copy, Debug)]
enum Asked {
    Write { next: Option<i32> },
    Marker { is_last: bool },
}

pub(crate) fn spawn(
    simulation: &mut Simulation,
    name: &str,
    partition: &TopicPartition,
    requests: u64,
    has_transactions: bool,
) -> Result<(), SimulationError> {
    let (partition, id) = (partition.clone(), ProducerId(FIRST_ID + simulation.actors.len() as i64));
    simulation.spawn_client(name, move || Zombie {
        partition: partition.clone(),
        requests_left: requests,
        has_transactions,
        router: Router::default(),
        id,
        epoch: 1,
        sequence: 0,
        coordinator_epoch: 1,
        is_in_transaction: false,
        sent: Vec::new(),
        asked: None,
        must_abort: false,
    })
}

impl Zombie {
    fn go_on(&mut self, cx: &mut Context<'_>) {
        if self.asked.is_some() || (self.requests_left == 0 && !self.must_abort) {
            return;
        }
        let Some(route) = self.router.route(cx, &self.partition) else {
            return cx.set_timer(super::BACKOFF, 0);
        };
        if self.must_abort {
            return self.send_marker(cx, &route, (i16::MAX, i32::MAX), false);
        }
        self.requests_left -= 1;
        let (epoch, sequence) = (self.epoch, self.sequence);
        match cx.rng().below(if self.has_transactions { 20 } else { 15 }) {
            0..=2 if !self.sent.is_empty() => {
                let batch = self.sent[cx.rng().index(self.sent.len())].clone();
                self.send(cx, &route, batch, None);
            }
            3 => self.write(cx, &route, (epoch - 1, sequence), false),
            4 => self.write(cx, &route, (epoch - 1, 0), false),
            5 => self.write(cx, &route, (epoch, sequence.saturating_add(1)), false),
            6 => self.write(cx, &route, (epoch, (sequence - 1).max(0)), false),
            7 => self.write(cx, &route, (epoch + 1, 1), false),
            8 => {
                (self.epoch, self.sequence) = (epoch + 1, 0);
                self.write(cx, &route, (epoch + 1, 0), true);
            }
            9 if !self.is_in_transaction => {
                let batch = BatchBuilder::new().producer(self.id, ProducerEpoch(epoch), sequence);
                let batch = match cx.rng().below(3) {
                    0 => batch.control(),
                    1 => batch.stamped(Offset(1), LeaderEpoch::NONE),
                    _ => batch.producer(self.id, ProducerEpoch(epoch), -1),
                };
                let batch = fill(batch, 1, "malformed", cx);
                self.send(cx, &route, batch, None);
            }
            15 | 16 => {
                // Under the second protocol a marker raises the epoch, and a new coordinator has a higher one too.
                if cx.rng().one_in(2) {
                    (self.epoch, self.sequence) = (epoch + 1, 0);
                }
                self.coordinator_epoch += cx.rng().below(2) as i32;
                self.is_in_transaction = false;
                let commits = cx.rng().one_in(2);
                self.send_marker(cx, &route, (self.epoch, self.coordinator_epoch), commits);
            }
            17 => self.send_marker(cx, &route, (epoch - 1, self.coordinator_epoch), true),
            18 => self.send_marker(cx, &route, (epoch, self.coordinator_epoch - 1), true),
            _ => self.write(cx, &route, (epoch, sequence), true),
        }
    }

    fn write(&mut self, cx: &mut Context<'_>, route: &Route, (epoch, sequence): (i16, i32), is_proper: bool) {
        let mut batch = BatchBuilder::new().producer(self.id, ProducerEpoch(epoch), sequence);
        if self.has_transactions && !cx.rng().one_in(if self.is_in_transaction { 8 } else { 3 }) {
            (batch, self.is_in_transaction) = (batch.transactional(), true);
        }
        let count = cx.rng().range(1..=3);
        let batch = fill(batch, count, &format!("{}.{}", cx.name(), self.requests_left), cx);
        self.sent.push(batch.clone());
        self.sent.drain(..self.sent.len().saturating_sub(9));
        self.send(cx, route, batch, is_proper.then(|| sequence.wrapping_add(count as i32) & i32::MAX));
    }

    fn send(&mut self, cx: &mut Context<'_>, route: &Route, batch: Bytes, next: Option<i32>) {
        let partition =
            PartitionProduceData::default().with_index(route.id.index.0).with_records(Some(batch));
        let topic = TopicProduceData::default().with_name(self.topic()).with_partition_data(vec![partition]);
        let request = ProduceRequest::default()
            .with_transactional_id(
                self.has_transactions.then(|| TransactionalId(StrBytes::from_string(cx.name().into()))),
            )
            .with_acks(if cx.rng().one_in(3) { -1 } else { 1 })
            .with_timeout_ms(TIMEOUT.as_millis() as i32)
            .with_topic_data(vec![topic]);
        self.asked = Some((
            cx.request_up_to(route.address(), &request, PRODUCE_VERSION, TIMEOUT * 2),
            Asked::Write { next },
        ));
    }

    fn send_marker(
        &mut self,
        cx: &mut Context<'_>,
        route: &Route,
        (epoch, coordinator_epoch): (i16, i32),
        commits: bool,
    ) {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(self.topic())
            .with_partition_indexes(vec![route.id.index.0]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(self.id.0.into())
            .with_producer_epoch(epoch)
            .with_coordinator_epoch(coordinator_epoch)
            .with_transaction_result(commits)
            .with_topics(vec![topic]);
        let request = WriteTxnMarkersRequest::default().with_markers(vec![marker]);
        self.asked = Some((
            cx.request(route.address(), &request, 1, TIMEOUT * 2),
            Asked::Marker { is_last: self.must_abort },
        ));
    }

    fn topic(&self) -> TopicName {
        TopicName(StrBytes::from_string(self.partition.topic.to_string()))
    }
}

/// Adds records of which some are tombstones, have no key, are large, or bear a time other than now.
fn fill(mut batch: BatchBuilder, count: u64, name: &str, cx: &mut Context<'_>) -> Bytes {
    let (now, rng) = (cx.now().wall, cx.rng());
    for index in 0..count {
        let width = if rng.one_in(40) { rng.range(1800..=3200) as usize } else { 0 };
        let (key, value) = (rng.below(6).to_be_bytes(), format!("{name}.{index:_<width$}"));
        let time = match rng.below(24) {
            0..=2 => now - Duration::from_millis(rng.below(5000)),
            3 => now + Duration::from_secs(1),
            4 => now + Duration::from_secs(2 * 3600),
            _ => now,
        };
        batch.push(time, (!rng.one_in(30)).then_some(&key), (!rng.one_in(4)).then_some(value.as_bytes()));
    }
    batch.build()
}

impl Actor for Zombie {
    fn start(&mut self, cx: &mut Context<'_>) {
        // A partition takes any sequence from a producer that it does not know, so this one soon wraps around.
        if cx.rng().one_in(3) {
            self.sequence = i32::MAX - cx.rng().below(6) as i32;
        }
        self.go_on(cx);
    }

    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
        let Some((_, asked)) = self.asked.take_if(|(request, _)| *request == reply.request()) else {
            self.router.take(&reply);
            return;
        };
        let code = match asked {
            Asked::Write { .. } => reply.produced().err().unwrap_or(ErrorCode::NONE),
            Asked::Marker { .. } => (reply.decode::<WriteTxnMarkersResponse>())
                .map_or_else(ErrorCode::from, |it| {
                    ErrorCode(it.markers[0].topics[0].partitions[0].error_code)
                }),
        };
        match (asked, code) {
            (Asked::Write { next: Some(next) }, ErrorCode::NONE | ErrorCode::REQUEST_TIMED_OUT) => {
                self.sequence = next
            }
            // As a real producer would, it begins again in a new epoch.
            (
                Asked::Write { next: Some(_) },
                ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::INVALID_PRODUCER_EPOCH,
            ) => {
                (self.epoch, self.sequence) = (self.epoch + 1, 0);
            }
            (Asked::Marker { is_last: true }, ErrorCode::NONE) => self.must_abort = false,
            (
                _,
                ErrorCode::NOT_LEADER_OR_FOLLOWER
                | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::NETWORK_EXCEPTION,
            ) => {
                self.router.forget(&self.partition);
            }
            _ => {}
        }
        let longest = if cx.rng().one_in(4) { 900 } else { 60 };
        let pause = cx.rng().duration(Duration::ZERO..=Duration::from_millis(longest));
        cx.set_timer(pause, 0);
    }

    fn timer(&mut self, cx: &mut Context<'_>, _: u64) {
        self.go_on(cx);
    }

    fn wind_down(&mut self, cx: &mut Context<'_>) {
        (self.requests_left, self.must_abort) = (0, self.has_transactions);
        self.go_on(cx);
    }
}
