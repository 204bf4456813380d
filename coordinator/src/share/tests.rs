//! The share coordinator on a broker whose log commits only when a test says so.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{
    ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, PartitionIndex, Rng, TopicId, TopicName, Uuid,
    WallTime,
};
use mootlog_metadata::MetadataBatch;
use mootlog_metadata::record::{MetadataRecord, PartitionRecord, RemoveTopicRecord, TopicRecord};
use mootlog_protocol::settings::Settings;

use super::DeliveryState::{Acknowledged, Archived, Archiving, Available};
use super::*;
use crate::fake_host::FakeHost;
use crate::lifecycle::Coordinator;

const SHARD: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(1)), index: PartitionIndex(0) };
const ORDERS: PartitionId = PartitionId { topic: TopicId(Uuid::from_u128(2)), index: PartitionIndex(0) };

struct Rig {
    coordinator: ShareCoordinator,
    host: FakeHost,
}

impl Rig {
    /// The group `g` has a state in epoch 1, with no start offset. A snapshot follows every third update.
    fn new() -> Self {
        let mut settings = Settings::for_brokers(1);
        _ = settings.set("share.coordinator.snapshot.update.records.per.snapshot", "3").unwrap();
        let mut rig =
            Self { coordinator: ShareCoordinator::new(&settings), host: FakeHost::new(WallTime(0)) };
        for (name, id) in [(TopicName::SHARE_GROUP_STATE, SHARD), ("orders", ORDERS)] {
            rig.change_metadata(vec![
                TopicRecord::new(name, id.topic).into(),
                PartitionRecord::new(id, [NodeId(1)]).into(),
            ]);
        }
        rig.fail_over();
        rig.ask("g", create(1)).unwrap();
        rig
    }

    fn change_metadata(&mut self, records: Vec<MetadataRecord>) {
        let batch = MetadataBatch::new(self.host.loader.next_offset(), records);
        let delta = self.host.loader.load([&batch]).unwrap();
        self.coordinator.metadata_changed(&mut self.host, &delta);
    }

    fn fail_over(&mut self) {
        self.coordinator.elected(&mut self.host, SHARD, LeaderEpoch::ZERO);
    }

    fn send(&mut self, group: &str, op: StateOp) {
        let (request, key) =
            (RequestId::first(&mut self.host.rng), ShareKey { group: group.into(), partition: ORDERS });
        self.coordinator.ask(&mut self.host, NodeId(2), request, &key, op);
    }

    fn end_waits(&mut self, result: Result<(), ErrorCode>) {
        for id in std::mem::take(&mut self.host.waits) {
            self.coordinator.committed(&mut self.host, id, result);
        }
    }

    fn answer(&mut self) -> Option<StateResult> {
        let (_, ShareMessage::Answered { result, .. }) = self.coordinator.poll_message()? else {
            panic!("it asks")
        };
        Some(result.and_then(Answer::into_state))
    }

    fn ask(&mut self, group: &str, op: StateOp) -> StateResult {
        self.send(group, op);
        self.end_waits(Ok(()));
        self.answer().expect("the log has committed")
    }

    fn read(&mut self, epoch: i32) -> StateResult {
        self.ask("g", StateOp::Read { leader_epoch: LeaderEpoch(epoch) })
    }

    fn next_trim(&mut self, result: Result<(), ErrorCode>) {
        self.host.now = self.host.now + Duration::from_secs(300);
        self.coordinator.fire_timers(&mut self.host);
        self.end_waits(result);
    }
}

fn create(epoch: i32) -> StateOp {
    StateOp::Create { state_epoch: StateEpoch(epoch), start_offset: None }
}

fn batch(first: i64, last: i64, state: DeliveryState, delivery_count: i16) -> StateBatch {
    StateBatch { first: Offset(first), last: Offset(last), state, delivery_count }
}

fn write((state_epoch, leader_epoch): (i32, i32), start: i64, batches: &[StateBatch]) -> StateOp {
    StateOp::Write(ShareState {
        state_epoch: StateEpoch(state_epoch),
        leader_epoch: LeaderEpoch(leader_epoch),
        start_offset: Some(Offset(start)),
        finished_count: batches.len() as i32,
        batches: batches.into(),
    })
}

#[test]
fn a_write_is_answered_only_once_it_has_committed() {
    let mut rig = Rig::new();
    rig.send("g", write((1, 0), 0, &[batch(0, 0, Acknowledged, 1)]));
    assert_eq!(rig.answer(), None);
    rig.end_waits(Err(ErrorCode::REQUEST_TIMED_OUT));
    assert_eq!(rig.answer(), Some(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)));
    rig.send("g", StateOp::Summary);
    rig.coordinator.resigned(&mut rig.host, SHARD);
    assert_eq!(rig.answer(), Some(Err(ErrorCode::NOT_COORDINATOR)));
    assert_eq!(rig.read(0), Err(ErrorCode::NOT_COORDINATOR));
}

#[test]
fn a_refused_write_changes_nothing() {
    let mut rig = Rig::new();
    let before = rig.read(0);
    rig.host.refuse_appends = Some(ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!(rig.ask("g", write((1, 0), 5, &[])), Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    assert_eq!(rig.read(0), before);
}

#[test]
fn a_read_fences_earlier_leaders_and_a_reset_earlier_states() {
    let mut rig = Rig::new();
    rig.read(4).unwrap();
    rig.fail_over();
    assert_eq!(rig.ask("g", write((1, 3), 0, &[])), Err(ErrorCode::FENCED_LEADER_EPOCH));
    assert_eq!(rig.read(3), Err(ErrorCode::FENCED_LEADER_EPOCH));
    rig.ask("g", write((1, 4), 0, &[batch(0, 9, Archived, 1)])).unwrap();
    rig.ask("g", StateOp::Initialize { state_epoch: StateEpoch(2), start_offset: Some(Offset(3)) }).unwrap();
    assert_eq!(rig.ask("g", write((1, 4), 0, &[])), Err(ErrorCode::FENCED_STATE_EPOCH));
    assert_eq!(rig.read(3), Err(ErrorCode::FENCED_LEADER_EPOCH));
    assert_eq!(rig.read(4).map(|it| (it.start_offset, it.batches)), Ok((Some(Offset(3)), Vec::new())));
}

#[test]
fn a_late_copy_of_a_creation_resets_nothing() {
    let mut rig = Rig::new();
    rig.ask("g", write((1, 0), 7, &[])).unwrap();
    let starts = [0, 1, 2].map(|epoch| rig.ask("g", create(epoch)).unwrap().start_offset);
    assert_eq!(starts, [Some(Offset(7)), Some(Offset(7)), None]);
}

#[test]
fn a_state_goes_with_its_deletion_or_its_topic() {
    let mut rig = Rig::new();
    rig.ask("other", create(1)).unwrap();
    rig.ask("g", StateOp::Delete).unwrap();
    rig.fail_over();
    assert_eq!((rig.read(0), rig.coordinator.state_count()), (Err(ErrorCode::INVALID_REQUEST), 1));
    rig.change_metadata(vec![RemoveTopicRecord::new(ORDERS.topic).into()]);
    rig.next_trim(Ok(()));
    assert_eq!((rig.coordinator.state_count(), rig.host.log.len()), (0, 0));
}

#[test]
fn the_log_is_trimmed_only_past_what_has_committed_and_then_left_alone() {
    let mut rig = Rig::new();
    rig.ask("quiet", create(1)).unwrap();
    for start in 0..20 {
        rig.ask("g", write((1, 0), start, &[batch(start, start, Acknowledged, 1)])).unwrap();
    }
    let (before, length) = (rig.read(0), rig.host.log.len());
    rig.next_trim(Err(ErrorCode::REQUEST_TIMED_OUT));
    assert_eq!(rig.host.log.len(), length + 2, "the new snapshots may yet be lost");
    rig.next_trim(Ok(()));
    assert_eq!((rig.host.log.len(), rig.coordinator.next_deadline()), (2, None));
    rig.fail_over();
    assert_eq!((rig.read(0), rig.coordinator.state_count()), (before, 2));
}

#[test]
fn random_writes_read_back_offset_by_offset_through_snapshots_trims_and_fail_overs() {
    let (mut rig, mut rng) = (Rig::new(), Rng::new(0, "writes"));
    let (mut start, mut model) = (0, BTreeMap::new());
    for _ in 0..2000 {
        let mut below = |limit: u64| (rng.next_u64() % limit) as i64;
        start += below(3);
        let batches = [(); 2].map(|()| {
            let (first, state) =
                (start - 2 + below(20), [Available, Acknowledged, Archiving, Archived][below(4) as usize]);
            batch(first, first + below(5), state, 1 + below(3) as i16)
        });
        for it in batches {
            for offset in it.first.0..=it.last.0 {
                let rank = model.entry(offset).or_insert((0, Available));
                *rank = (it.delivery_count, it.state).max(*rank);
            }
        }
        model.retain(|offset, _| *offset >= start);
        rig.ask("g", write((1, 0), start, &batches)).unwrap();
        match below(10) {
            0 => rig.fail_over(),
            1 => rig.next_trim(Ok(())),
            _ => {}
        }
        let state = rig.read(0).unwrap();
        let offsets =
            |it: &StateBatch| (it.first.0..=it.last.0).zip(std::iter::repeat((it.delivery_count, it.state)));
        assert_eq!(Vec::from_iter(state.batches.iter().flat_map(offsets)), Vec::from_iter(model.clone()));
        let is_open = |offset: &i64| model.get(offset).is_none_or(|(_, state)| !state.is_finished());
        let unfinished =
            state.unfinished(Offset(0), Offset(start + 15)).flat_map(|run| run.start.0..run.end.0);
        assert_eq!(Vec::from_iter(unfinished), Vec::from_iter((start..start + 15).filter(is_open)));
        assert_eq!(state.first_unfinished(), (start..).find(is_open).map(Offset));
    }
}

#[test]
fn batches_may_span_every_offset() {
    let all = [
        batch(i64::MIN, i64::MAX, Available, 1),
        batch(5, 4, Archived, 2),
        batch(i64::MAX, i64::MAX, Archived, 1),
    ];
    assert_eq!(batches::merge(all.iter(), None), [batch(i64::MIN, i64::MAX - 1, Available, 1), all[2]]);
}

#[test]
fn a_key_reads_as_it_is_written() {
    let key = ShareKey { group: "a:b".into(), partition: ORDERS };
    assert_eq!(
        (key.to_string().as_str(), key.to_string().parse()),
        ("a:b:AAAAAAAAAAAAAAAAAAAAAg:0", Ok(key))
    );
    for text in ["", "g", " :AAAAAAAAAAAAAAAAAAAAAg:0", "g:orders:0", "g:AAAAAAAAAAAAAAAAAAAAAg:x"] {
        assert!(text.parse::<ShareKey>().is_err(), "{text}");
    }
}
