//! Each checker is given a handwritten history that it must reject, and a near miss that it must accept.

mod clients;
mod cluster;
mod excuses;
mod losses;

use std::collections::BTreeMap;

use bytes::Bytes;
use mootlog_base::{
    BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionEpoch, PartitionId, ProducerEpoch, ProducerId,
    TopicId, Uuid, WallTime,
};
use mootlog_metadata::MetadataBatch;
use mootlog_metadata::record::{
    BrokerChangeRecord, MetadataRecord, PartitionChangeRecord, PartitionRecord, RegisterBrokerRecord,
    TopicRecord,
};
use mootlog_storage::{Batch, BatchBuilder, Record};

use super::Checker;
use crate::ledger::{Fact, Fate, Hints, Leading, Ledger, MetadataChange, Poll, ReplicaView, Write, WriteId};
use crate::plan::Acks;

const ORDERS: PartitionId =
    PartitionId { topic: TopicId(Uuid::from_u128(7)), index: mootlog_base::PartitionIndex(0) };
const PRODUCER: ProducerId = ProducerId(5);
const WRITTEN_AT: WallTime = WallTime(1000);

/// One partition on brokers 1 and 2, of which 1 leads, and one checker that is told what they are said to do.
struct Rig {
    ledger: Ledger,
    checker: Box<dyn Checker>,
    views: BTreeMap<i32, ReplicaView>,
    logs: BTreeMap<i32, Vec<Batch>>,
    /// Goes with the next change to a replica.
    hints: Hints,
    violations: usize,
}

/// Whether `checker` objects to `history`.
fn rejects(checker: impl Checker + 'static, history: impl FnOnce(&mut Rig)) -> bool {
    let mut rig = rig_of("orders", checker);
    history(&mut rig);
    rig.violations > 0
}

fn rig_of(topic: &str, checker: impl Checker + 'static) -> Rig {
    let (ledger, views, logs, hints) = Default::default();
    let mut rig = Rig { ledger, checker: Box::new(checker), views, logs, hints, violations: 0 };
    let brokers = [1, 2].map(NodeId);
    for broker in brokers {
        rig.commit(RegisterBrokerRecord::new(broker, BrokerEpoch::ZERO));
        rig.commit(BrokerChangeRecord::fencing(broker, BrokerEpoch::ZERO, false));
    }
    rig.commit(TopicRecord::new(topic, ORDERS.topic));
    rig.commit(PartitionRecord::new(ORDERS, brokers));
    rig.lead(1, 0);
    rig.touch(2, |view| view.fetcher = Some((NodeId(1), LeaderEpoch(0))));
    assert_eq!(rig.violations, 0, "a healthy start was rejected");
    rig
}

fn record(key: &[u8], value: Option<&str>) -> BatchBuilder {
    BatchBuilder::new().record(WRITTEN_AT, Some(key), value.map(str::as_bytes))
}

fn change() -> PartitionChangeRecord {
    PartitionChangeRecord::new(ORDERS)
}

impl Rig {
    fn commit(&mut self, record: impl Into<MetadataRecord>) {
        let before = self.ledger.image().clone();
        let delta =
            self.ledger.take_metadata(&MetadataBatch::new(before.end_offset(), vec![record.into()])).unwrap();
        let verdict = self.checker.metadata(&self.ledger, &MetadataChange { before: &before, delta: &delta });
        self.violations += usize::from(verdict.is_err());
    }

    fn touch(&mut self, broker: i32, edit: impl FnOnce(&mut ReplicaView)) {
        let log = self.logs.entry(broker).or_default();
        let view = self.views.entry(broker).or_insert(ReplicaView {
            broker: NodeId(broker),
            partition: ORDERS,
            leader_epoch: LeaderEpoch::ZERO,
            partition_epoch: PartitionEpoch::ZERO,
            log_start: Offset::ZERO,
            high_watermark: Offset::ZERO,
            log_end: Offset::ZERO,
            cached_epoch: None,
            fetcher: None,
            leading: None,
        });
        view.log_end = log.last().map_or(Offset::ZERO, |batch| batch.next_offset());
        edit(view);
        let read = |from: Offset| log.iter().filter(|batch| batch.base_offset() >= from).cloned().collect();
        let change = self.ledger.take_replica(view.clone(), std::mem::take(&mut self.hints), read).unwrap();
        self.violations += usize::from(self.checker.replica(&self.ledger, &change).is_err());
    }

    fn touch_leader(&mut self, broker: i32, edit: impl FnOnce(&mut Leading)) {
        self.touch(broker, |view| edit(view.leading.as_mut().unwrap()));
    }

    fn lead(&mut self, broker: i32, epoch: i32) {
        self.touch(broker, |view| {
            let (isr, followers) = ([1, 2].map(NodeId), [(NodeId(3 - broker), Offset::NONE)]);
            let (isr, maximal_isr, followers) = (isr[..].into(), isr[..].into(), followers[..].into());
            view.leading =
                Some(Leading { epoch_start: view.log_end, isr, maximal_isr, min_isr: 1, followers });
            (view.leader_epoch, view.cached_epoch, view.fetcher) = (epoch.into(), Some(epoch.into()), None);
        });
    }

    /// Broker 2 takes over with whatever it has.
    fn elect_uncleanly(&mut self) {
        let mut record = change().with_leader(NodeId(2)).with_isr([NodeId(2)]);
        record.recovering = Some(true);
        self.commit(record);
        self.lead(2, 1);
    }

    /// A batch of one record, with the key `k`, that would come next in a broker's log.
    fn batch(&self, broker: i32, value: &str) -> Batch {
        let view = &self.views[&broker];
        let batch = BatchBuilder::new()
            .producer(PRODUCER, ProducerEpoch::ZERO, 0)
            .stamped(view.log_end, view.leader_epoch);
        Batch::parse(batch.record(WRITTEN_AT, Some(b"k"), Some(value.as_bytes())).build()).unwrap()
    }

    fn store(&mut self, broker: i32, batch: Batch) {
        self.hints.led_from = self.views[&broker].leading.as_ref().map(|_| batch.base_offset());
        self.logs.entry(broker).or_default().push(batch);
        self.touch(broker, |_| {});
    }

    fn append(&mut self, broker: i32, value: &str) {
        self.store(broker, self.batch(broker, value));
    }

    fn raise(&mut self, broker: i32, high_watermark: i64) {
        self.touch(broker, |view| view.high_watermark = Offset(high_watermark));
    }

    /// Broker 1 appends and commits a value that broker 2 does not get.
    fn commit_alone(&mut self, value: &str) {
        self.append(1, value);
        self.touch(1, |view| view.high_watermark = view.log_end);
    }

    /// Both brokers append a value, and broker 1 commits it.
    fn replicate(&mut self, value: &str) {
        self.append(1, value);
        self.append(2, value);
        self.touch(1, |view| view.high_watermark = view.log_end);
    }

    /// Broker 1 appends and commits this batch, and broker 2 copies it or does not.
    fn commit_batch(&mut self, batch: BatchBuilder, is_copied: bool) {
        let batch = Batch::parse(batch.stamped(self.views[&1].log_end, LeaderEpoch::ZERO).build()).unwrap();
        self.store(1, batch.clone());
        if is_copied {
            self.store(2, batch);
        }
        self.touch(1, |view| view.high_watermark = view.log_end);
    }

    fn compact(&mut self) {
        self.hints.compacted = true;
        self.touch(1, |_| {});
    }

    fn truncate(&mut self, broker: i32, to: i64) {
        self.logs.entry(broker).or_default().truncate(to as usize);
        self.hints.truncated = Some((Offset(to), self.views[&broker].high_watermark));
        self.touch(broker, |view| view.high_watermark = view.high_watermark.min(view.log_end));
    }

    fn fact(&mut self, fact: Fact) {
        self.ledger.history.take(&fact);
        self.violations += usize::from(self.checker.fact(&self.ledger, "client", &fact).is_err());
    }

    fn send(&mut self, value: &'static str, acks: Acks, producer: Option<ProducerId>) -> WriteId {
        let write = self.ledger.history.begin(Write::new(vec![value.into()], acks, producer));
        self.fact(Fact::Sent(write));
        write
    }

    fn ack(&mut self, value: &'static str, acks: Acks, offset: i64) {
        let write = self.send(value, acks, None);
        self.fact(Fact::Ended(write, Fate::Acked(ORDERS, Offset(offset))));
    }

    /// A poll of `0..next` from the newest leader.
    fn poll(&mut self, next: i64, shown: &[(i64, &'static str)]) {
        let record = |&(offset, value): &(i64, &'static str)| Record {
            offset: Offset(offset),
            key: Some(Bytes::from("k")),
            value: Some(value.into()),
            ..Record::default()
        };
        let epoch = self.ledger.partition(ORDERS).unwrap().state().leader_epoch;
        self.fact(Fact::Polled(
            Poll::new(ORDERS, Offset::ZERO, Offset(next), shown.iter().map(record).collect()).in_epoch(epoch),
        ));
    }

    fn end(&mut self) {
        self.violations += usize::from(self.checker.end(&self.ledger).is_err());
    }
}

/// Asserts that `history` is rejected when told to go wrong, and accepted as its near miss.
#[track_caller]
fn tells_apart<C: Checker + 'static>(checker: impl Fn() -> C, history: impl Fn(&mut Rig, bool)) {
    assert!(rejects(checker(), |rig| history(rig, true)), "the bad history was accepted");
    assert!(!rejects(checker(), |rig| history(rig, false)), "the near miss was rejected");
}
