//! The coordinator on a broker whose log commits only when a test says so.

mod classic;
mod consumer;
mod offsets;
mod random;
mod records;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::BytesMut;
use mootlog_base::{NodeId, Offset, PartitionIndex, Probes, ProducerEpoch, Rng, TopicId, Uuid};
use mootlog_metadata::record::{MetadataRecord, PartitionRecord, RemoveTopicRecord, TopicRecord};
use mootlog_metadata::{Loader, MetadataBatch};

use self::requests::*;
use super::*;
use crate::call::{Call, CallId, ConnectionId};
use crate::coordinator::host::{CommitId, StateRecord, Stored};
use crate::settings::Settings;
use crate::wire::Response;

const SHARD: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(1)), index: PartitionIndex(0) };
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
const NONE: ErrorCode = ErrorCode::NONE;

struct FakeHost {
    now: Now,
    loader: Loader,
    rng: Rng,
    probes: Probes,
    log: Vec<Stored>,
    refuse_appends: Option<ErrorCode>,
    waits: Vec<CommitId>,
    counter: u64,
    /// The version of each call that has yet to be answered.
    open: BTreeMap<CallId, i16>,
    replies: BTreeMap<CallId, Response>,
}

impl Host for FakeHost {
    fn now(&self) -> Now {
        self.now
    }

    fn image(&self) -> &MetadataImage {
        self.loader.image()
    }

    fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    fn probes(&self) -> &Probes {
        &self.probes
    }

    fn next_producer_id(&mut self) -> Option<ProducerId> {
        None
    }

    fn append(
        &mut self,
        _: PartitionId,
        records: Vec<StateRecord>,
        transaction: Option<(ProducerId, ProducerEpoch)>,
    ) -> Result<Offset, ErrorCode> {
        assert!(!records.is_empty(), "a batch has records");
        self.refuse_appends.map_or(Ok(()), Err)?;
        let (first, transaction) = (Offset(self.counter as i64), transaction.map(|(producer, _)| producer));
        self.counter += records.len() as u64;
        let stored =
            (0..).zip(records).map(|(n, record)| Stored::Record { offset: first + n, record, transaction });
        self.log.extend(stored);
        Ok(first)
    }

    fn await_commit(&mut self, _: PartitionId, _: Duration) -> CommitId {
        self.counter += 1;
        self.waits.push(CommitId(self.counter));
        CommitId(self.counter)
    }

    fn load(&self, _: PartitionId, visit: &mut dyn FnMut(Stored)) -> Result<(), ErrorCode> {
        self.log.iter().cloned().for_each(visit);
        Ok(())
    }

    fn reply(&mut self, call: CallId, response: Response) {
        let version = self.open.remove(&call).expect("a call is answered once");
        if let Err(error) = response.encode(version, &mut BytesMut::new()) {
            panic!("version {version} cannot hold {response:?}: {error}");
        }
        self.replies.insert(call, response);
    }
}

/// A coordinator and its host. The requests are about one group, `g`, and there is a topic `x` of four partitions.
struct Rig {
    coordinator: GroupCoordinator,
    host: FakeHost,
}

impl Rig {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(given: &[(&str, &str)]) -> Self {
        let mut settings = Settings::for_brokers(1);
        given.iter().for_each(|(name, value)| _ = settings.set(name, value).unwrap());
        let host = FakeHost {
            now: Now { mono: MonoTime::ZERO, wall: WallTime(1_000_000) },
            loader: Loader::new(),
            rng: Rng::new(0, "host"),
            probes: Probes::default(),
            log: Vec::new(),
            refuse_appends: None,
            waits: Vec::new(),
            counter: 0,
            open: BTreeMap::new(),
            replies: BTreeMap::new(),
        };
        let mut rig = Self { coordinator: GroupCoordinator::new(GroupConfig::new(&settings)), host };
        let offsets_topic = TopicRecord::new(TopicName::CONSUMER_OFFSETS, SHARD.topic);
        rig.change_metadata(vec![offsets_topic.into(), PartitionRecord::new(SHARD, [NodeId(1)]).into()]);
        rig.create_topic("x", 4);
        rig.fail_over();
        rig
    }

    fn change_metadata(&mut self, records: Vec<MetadataRecord>) {
        let batch = MetadataBatch::new(self.host.loader.next_offset(), records);
        let delta = self.host.loader.load([&batch]).unwrap();
        self.coordinator.metadata_changed(&mut self.host, &delta);
    }

    fn create_topic(&mut self, name: &str, size: i32) {
        let id = TopicId(self.host.rng.uuid());
        let partitions =
            (0..size).map(|index| PartitionRecord::new(PartitionId::new(id, index), [NodeId(1)]).into());
        self.change_metadata([TopicRecord::new(name, id).into()].into_iter().chain(partitions).collect());
    }

    fn delete_topic(&mut self, name: &str) {
        let id = self.host.image().topic_named(name).unwrap().id();
        self.change_metadata(vec![RemoveTopicRecord::new(id).into()]);
    }

    /// Sends a request, and lets nothing commit.
    fn send<A: Api>(&mut self, version: i16, request: A) -> CallId {
        self.host.counter += 1;
        let id = CallId { connection: ConnectionId(self.host.counter), sequence: 0 };
        let call =
            Call { id, version, client_id: "c".into(), client_host: "/h".into(), listener: "L".into() };
        self.host.open.insert(id, version);
        request.serve(&mut self.coordinator, &mut self.host, &call);
        id
    }

    fn reply<A: Api>(&mut self, call: CallId) -> Option<A::Reply> {
        self.host.replies.remove(&call).map(A::reply)
    }

    /// Sends a request that is answered as soon as the log has committed.
    fn ask<A: Api>(&mut self, version: i16, request: A) -> A::Reply {
        let call = self.send(version, request);
        self.end_waits(Ok(()));
        self.reply::<A>(call).expect("the request is not parked")
    }

    fn end_waits(&mut self, result: Result<(), ErrorCode>) {
        for id in std::mem::take(&mut self.host.waits) {
            self.coordinator.committed(&mut self.host, id, result);
        }
    }

    fn advance(&mut self, span: Duration) {
        let end = self.host.now.mono + span;
        while let Some(deadline) = self.coordinator.next_deadline().filter(|deadline| *deadline <= end) {
            self.host.now = self.host.now + (deadline - self.host.now.mono);
            self.coordinator.fire_timers(&mut self.host);
        }
        self.host.now = self.host.now + (end - self.host.now.mono);
    }

    fn jump_wall_clock(&mut self, span: Duration) {
        self.host.now.wall = self.host.now.wall + span;
        self.coordinator.fire_timers(&mut self.host);
    }

    fn end_transaction(&mut self, producer: i64, committed: bool) {
        self.host.log.push(Stored::Marker { producer: ProducerId(producer), committed });
        self.coordinator.complete_transaction(&mut self.host, SHARD, ProducerId(producer), committed);
    }

    fn fail_over(&mut self) {
        self.coordinator.elected(&mut self.host, SHARD);
    }

    /// Keeps each key's last record, unless it is a tombstone, and whatever belongs to a transaction.
    fn compact(&mut self) {
        let mut seen = BTreeSet::new();
        self.host.log.reverse();
        self.host.log.retain(|stored| match stored {
            Stored::Record { record, transaction: None, .. } => {
                seen.insert(record.key.clone()) && record.value.is_some()
            }
            Stored::Record { record, .. } => !seen.contains(&record.key),
            Stored::Marker { .. } => true,
        });
        self.host.log.reverse();
    }

    fn summary(&self) -> Option<GroupSummary> {
        self.coordinator.summaries(self.host.image()).find(|group| group.id == "g")
    }

    /// The group's state, generation and number of members.
    fn state(&self) -> String {
        let group = self.summary();
        group.map_or("Dead".into(), |it| format!("{} {} of {}", it.state, it.generation, it.members.len()))
    }
}
