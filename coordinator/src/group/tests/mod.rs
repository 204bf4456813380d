//! The coordinator on a broker whose log commits only when a test says so.

mod classic;
mod consumer;
mod later;
mod migration;
mod offsets;
mod older;
mod random;
mod records;
mod requests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mootlog_base::{
    ErrorCode, LeaderEpoch, Mark, NodeId, PartitionId, PartitionIndex, Probes, ProducerId, Rng, TopicId,
    TopicName, Uuid, WallTime,
};
use mootlog_metadata::MetadataBatch;
use mootlog_metadata::record::{MetadataRecord, PartitionRecord, RemoveTopicRecord, TopicRecord};
use mootlog_protocol::settings::Settings;
use mootlog_protocol::wire::text;
use mootlog_protocol::{CallId, Release};

use self::requests::*;
use super::*;
use crate::fake_host::FakeHost;
use crate::host::{Host, StateRecord, Stored};
use crate::lifecycle::Coordinator;

const SHARD: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(1)), index: PartitionIndex(0) };
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
const NONE: ErrorCode = ErrorCode::NONE;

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
        Self::of(Release::default(), given)
    }

    fn of(release: Release, given: &[(&str, &str)]) -> Self {
        let mut settings = Settings::new(release, 1);
        given.iter().for_each(|(name, value)| _ = settings.set(name, value).unwrap());
        let host = FakeHost::new(WallTime(1_000_000));
        let mut rig = Self { coordinator: GroupCoordinator::new(&settings), host };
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
        let call = self.host.call(version);
        request.serve(&mut self.coordinator, &mut self.host, &call);
        call.id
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
        self.coordinator.elected(&mut self.host, SHARD, LeaderEpoch::ZERO);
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
