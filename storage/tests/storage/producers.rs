//! Idempotence and transactions, as the partition's log sees them.

use mootlog_base::{ErrorCode, Offset, ProducerEpoch, ProducerId, WallTime};
use mootlog_storage::Marker::{Abort, Commit};
use mootlog_storage::{BatchBuilder, Origin};

use crate::rig::{FromProducer, HOUR, NOW, Rig, aged, batch, marker};

const OUT_OF_ORDER: Result<i64, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
const OLD_EPOCH: Result<i64, ErrorCode> = Err(ErrorCode::INVALID_PRODUCER_EPOCH);
const NOT_IN_TRANSACTION: Result<i64, ErrorCode> = Err(ErrorCode::INVALID_TXN_STATE);

fn transactional(id: i64, epoch: i16, sequence: i32) -> BatchBuilder {
    batch("a").by(id, epoch, sequence).transactional()
}

fn verify(rig: &mut Rig, epoch: i16, sequence: i32, v2: bool) -> Origin {
    let guard =
        rig.log.begin_verification(ProducerId(1), ProducerEpoch(epoch), sequence, v2, rig.now).unwrap();
    Origin::Client { guard }
}

fn append(rig: &mut Rig, batch: BatchBuilder, origin: Origin) -> Result<i64, ErrorCode> {
    rig.append(batch, origin).map(|appended| appended.base_offset.0)
}

fn aborted(rig: &Rig, from: i64, to: i64) -> Vec<(i64, i64)> {
    let found = rig.log.aborted_transactions(Offset(from), Offset(to)).unwrap();
    found.iter().map(|abort| (abort.producer_id.0, abort.first_offset.0)).collect()
}

#[test]
fn an_unknown_producer_may_start_anywhere() {
    let mut rig = Rig::plain();
    assert_eq!(rig.produce(batch("a").by(1, 7, 42)), Ok(0));
    assert_eq!(rig.produce(batch("a").by(1, 7, 44)), OUT_OF_ORDER);
}

#[test]
fn the_last_five_batches_are_recognised_by_their_sequences() {
    let mut rig = Rig::plain();
    rig.fill((0..6).map(|number| batch("a b").by(1, 0, 2 * number)));
    let retry = rig.append(aged(1, "x y").by(1, 0, 2), Origin::CLIENT).unwrap();
    assert_eq!(
        (retry.base_offset.0, retry.last_offset.0, retry.log_append_time, retry.duplicate),
        (2, 3, NOW, true)
    );
    for (words, sequence) in [("a b", 0), ("a", 10), ("b", 11), ("b c", 11)] {
        assert_eq!(rig.produce(batch(words).by(1, 0, sequence)), OUT_OF_ORDER);
    }
    let next = rig.append(batch("a").by(1, 0, 12), Origin::CLIENT).unwrap();
    assert_eq!((next.base_offset.0, next.log_append_time, next.duplicate), (12, WallTime::NONE, false));
}

#[test]
fn any_restart_leaves_a_window_of_one() {
    for clean in [true, false] {
        let mut rig = Rig::plain();
        rig.fill([batch("a").by(1, 0, 0), batch("b").by(1, 0, 1)]);
        if clean {
            rig.stop_cleanly();
        }
        rig.restart();
        assert_eq!(
            [0, 1, 2].map(|sequence| rig.produce(batch("x").by(1, 0, sequence))),
            [OUT_OF_ORDER, Ok(1), Ok(2)]
        );
    }
}

#[test]
fn a_higher_epoch_starts_at_zero_and_fences() {
    let mut rig = Rig::plain();
    let outcomes = [(0, 0), (1, 1), (1, 0), (0, 1), (0, 0)]
        .map(|(epoch, sequence)| rig.produce(batch("a").by(1, epoch, sequence)));
    assert_eq!(outcomes, [Ok(0), OUT_OF_ORDER, Ok(1), OLD_EPOCH, OLD_EPOCH]);
}

#[test]
fn sequences_wrap_between_and_inside_batches() {
    let mut rig = Rig::plain();
    rig.fill([batch("a").by(1, 0, i32::MAX), batch("a b c").by(2, 0, i32::MAX)]);
    assert_eq!(
        [1, 0, i32::MAX].map(|sequence| rig.produce(batch("x").by(1, 0, sequence))),
        [OUT_OF_ORDER, Ok(4), Ok(0)]
    );
    assert_eq!(rig.produce(batch("x").by(2, 0, 2)), Ok(5));
}

#[test]
fn idle_producers_expire_by_their_own_timestamps() {
    let mut rig = Rig::plain();
    rig.fill([
        aged(25, "a").by(1, 5, 0),
        aged(23, "b").by(2, 0, 0),
        aged(25, "c").by(3, 0, 0).transactional(),
    ]);
    assert_eq!(rig.log.expire_producers(rig.now), 1);
    assert_eq!(rig.log.producers().iter().map(|producer| producer.id.0).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(rig.produce(batch("d").by(1, 4, 7)), Ok(3));
    rig.now = rig.now + 2 * HOUR;
    rig.restart();
    assert_eq!(rig.log.producer_count(), 2);
}

#[test]
fn a_transactions_first_write_needs_a_guard_that_no_marker_has_removed() {
    let mut rig = Rig::plain();
    assert_eq!(rig.produce(transactional(1, 0, 0)), NOT_IN_TRANSACTION);
    let overtaken = verify(&mut rig, 0, 0, false);
    rig.fill([marker(Abort, 1, 0, 0)]);
    let [first, second] = [0, 1].map(|sequence| verify(&mut rig, 0, sequence, false));
    assert_eq!(append(&mut rig, transactional(1, 0, 0), overtaken), NOT_IN_TRANSACTION);
    assert_eq!(append(&mut rig, transactional(1, 0, 1), second), OUT_OF_ORDER);
    assert_eq!(append(&mut rig, transactional(1, 0, 0), first), Ok(1));
    assert_eq!(append(&mut rig, transactional(1, 0, 1), second), Ok(2));
    assert_eq!(verify(&mut rig, 0, 2, false), Origin::CLIENT);
    assert_eq!(rig.produce(batch("a").by(1, 0, 2)), NOT_IN_TRANSACTION);
    let offsets = Origin::TransactionalOffsets { guard: None };
    assert_eq!(
        [1, 2].map(|id| append(&mut rig, transactional(id, 0, -1), offsets)),
        [Ok(3), NOT_IN_TRANSACTION]
    );
}

#[test]
fn only_transaction_version_2_holds_a_new_producer_to_sequence_zero() {
    for (v2, outcome) in [(false, Ok(0)), (true, OUT_OF_ORDER)] {
        let mut rig = Rig::plain();
        let origin = verify(&mut rig, 0, 5, v2);
        assert_eq!(append(&mut rig, transactional(1, 0, 5), origin), outcome);
    }
}

#[test]
fn markers_are_fenced_by_both_epochs() {
    let mut rig = Rig::plain();
    rig.fill([transactional(1, 3, 0), marker(Commit, 1, 4, 7), transactional(1, 4, 0)]);
    assert_eq!(append(&mut rig, marker(Abort, 1, 3, 7), Origin::Coordinator), OLD_EPOCH);
    assert_eq!(
        append(&mut rig, marker(Abort, 1, 5, 6), Origin::Coordinator),
        Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED)
    );
    assert_eq!(append(&mut rig, marker(Commit, 1, 4, 7), Origin::EpochRaisingMarker), OLD_EPOCH);
    assert_eq!(
        [(); 2].map(|()| append(&mut rig, marker(Abort, 1, 5, 7), Origin::EpochRaisingMarker)),
        [Ok(3), Ok(4)]
    );
    assert_eq!(aborted(&rig, 0, 9), [(1, 2)]);
}

#[test]
fn the_stable_offset_waits_for_a_committed_marker() {
    let mut rig = Rig::new(|config| config.segment_bytes = 160);
    rig.fill([batch("a"), transactional(1, 0, 0), transactional(2, 0, 0), batch("b")]);
    rig.append(marker(Abort, 1, 0, 0), Origin::Coordinator).unwrap();
    assert_eq!(rig.log.last_stable_offset(), Offset(1));
    rig.log.set_high_watermark(Offset(5));
    assert_eq!(rig.log.last_stable_offset(), Offset(2));
    rig.fill([marker(Abort, 2, 0, 0)]);
    assert_eq!(rig.log.last_stable_offset(), Offset(6));
    assert_eq!(
        [aborted(&rig, 0, 1), aborted(&rig, 0, 2), aborted(&rig, 5, 6)],
        [vec![], vec![(1, 1)], vec![(2, 2)]]
    );

    rig.log.truncate_to(Offset(5)).unwrap();
    assert_eq!((rig.log.last_stable_offset(), aborted(&rig, 0, 9)), (Offset(2), vec![(1, 1)]));
}
