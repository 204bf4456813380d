//! Retention and compaction.

use mootlog_base::{ErrorCode, LeaderEpoch, Offset};
use mootlog_storage::Marker::{Abort, Commit};
use mootlog_storage::{BatchBuilder, Codec, Disk, DiskHealth, LogConfig, Origin};

use crate::rig::{FromProducer, HOUR, NOW, Rig, aged, all_batches, batch, marker};

fn hourly(edit: impl FnOnce(&mut LogConfig)) -> Rig {
    Rig::new(|config| {
        config.segment_age = HOUR;
        edit(config);
    })
}

fn compacted(edit: impl FnOnce(&mut LogConfig)) -> Rig {
    hourly(|config| {
        (config.compact, config.delete, config.min_cleanable_dirty_ratio) = (true, false, 0.0);
        edit(config);
    })
}

/// Lets two days pass, closes the active segment, and compacts.
fn later_pass(rig: &mut Rig) -> String {
    rig.now = rig.now + 48 * HOUR;
    rig.fill([BatchBuilder::new().record(rig.now.wall, Some(b"z"), Some(b""))]);
    assert_eq!(rig.log.compact(rig.now), Ok(true));
    rig.contents()
}

#[test]
fn old_segments_go_once_committed() {
    let mut rig = hourly(|config| config.retention = Some(5 * HOUR));
    rig.fill([aged(9, "a b"), aged(7, "c"), aged(3, "d"), batch("e")]);
    rig.log.set_high_watermark(Offset(2));
    assert_eq!(rig.log.apply_retention(rig.now), Ok(1));
    rig.log.set_high_watermark(Offset(5));
    assert_eq!(rig.log.apply_retention(rig.now), Ok(1));
    assert_eq!((rig.contents(), rig.epochs()), ("3:d 4:e".into(), vec![(0, 3)]));
}

#[test]
fn a_wholly_expired_log_keeps_its_end_and_frees_a_full_disk() {
    let mut rig = Rig::new(|config| config.retention = Some(HOUR));
    rig.fill([aged(2, &"key=value ".repeat(100))]);
    rig.disk.set_health(DiskHealth::Full);
    assert_eq!([rig.log.apply_retention(rig.now), rig.log.apply_retention(rig.now)], [Ok(1), Ok(0)]);
    assert!(rig.disk.used_bytes() < 100);
    rig.disk.power_cut(None).unwrap();
    rig.restart();
    assert_eq!(rig.offsets(), [100; 3]);
}

#[test]
fn the_size_limit_is_a_floor_and_needs_the_delete_policy() {
    for (delete, start) in [(true, 2), (false, 0)] {
        let mut rig = hourly(|config| (config.retention_bytes, config.delete) = (Some(2500), delete));
        rig.fill(
            [8, 6, 4, 2, 0]
                .map(|hours| BatchBuilder::new().record(NOW - hours * HOUR, None, Some(&[0; 930]))),
        );
        rig.log.apply_retention(rig.now).unwrap();
        assert_eq!(rig.offsets(), [start, 5, 5]);
    }
}

#[test]
fn deleted_records_are_freed_by_the_next_pass() {
    let mut rig = hourly(|config| config.retention = None);
    rig.fill([aged(4, "a"), aged(2, "b c"), batch("d")]);
    assert_eq!(rig.log.advance_start_offset(Offset(5)).unwrap_err().code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!([2, 1].map(|offset| rig.log.advance_start_offset(Offset(offset))), [Ok(true), Ok(false)]);
    assert_eq!(rig.log.apply_retention(rig.now), Ok(1));
    assert_eq!((rig.offsets(), rig.contents()), ([2, 4, 4], "1:b 2:c 3:d".into()));
}

#[test]
fn compaction_keeps_each_keys_last_value_and_every_epoch() {
    for codec in Codec::ALL {
        let mut rig = compacted(|_| {});
        rig.fill([aged(4, "a=1")]);
        rig.epoch = LeaderEpoch(1);
        rig.fill([aged(2, "b=1 a=2 c=1").codec(codec), aged(2, "a=3"), batch("b=2"), batch("b=3")]);
        assert_eq!([rig.log.compact(rig.now), rig.log.compact(rig.now)], [Ok(true), Ok(false)]);
        rig.restart();
        assert_eq!(
            (rig.contents(), rig.epochs()),
            ("1:b=1 3:c=1 4:a=3 5:b=2 6:b=3".into(), vec![(0, 0), (1, 1)])
        );
        assert_eq!((all_batches(&rig.log)[0].codec(), rig.log.segment_count()), (Some(codec), 2));
    }
}

#[test]
fn a_tombstone_stays_until_its_delete_horizon() {
    let mut rig = compacted(|_| {});
    rig.fill([aged(50, "a=1 b=1"), aged(50, "a c="), batch("z=")]);
    rig.log.compact(rig.now).unwrap();
    assert_eq!(rig.contents(), "1:b=1 2:a 3:c= 4:z=");
    let stamped = &all_batches(&rig.log)[1];
    assert_eq!(stamped.delete_horizon(), Some(NOW + 24 * HOUR));
    assert_eq!(stamped.records().unwrap()[0].timestamp, NOW - 50 * HOUR);
    assert_eq!(later_pass(&mut rig), "1:b=1 3:c= 4:z= 5:z=");
}

#[test]
fn a_producers_last_batch_stays_although_empty() {
    let (mut rig, mut follower) = (compacted(|_| {}), Rig::plain());
    rig.fill([aged(2, "a=1").by(1, 0, 0), aged(2, "a=2 a=3").by(1, 0, 1), aged(2, "a=4"), batch("z=1")]);
    rig.log.compact(rig.now).unwrap();
    let batches = all_batches(&rig.log);
    let shapes: Vec<_> = batches
        .iter()
        .map(|batch| (batch.base_offset().0, batch.last_offset().0, batch.record_count()))
        .collect();
    assert_eq!(shapes, [(1, 2, 0), (3, 3, 1), (4, 4, 1)]);
    let fetched = batches.iter().map(|batch| batch.bytes().clone()).collect();
    follower.log.append_as_follower(&fetched, rig.epoch, rig.now).unwrap();
    assert_eq!(follower.log.producers(), rig.log.producers());
}

#[test]
fn an_old_snapshot_does_not_reopen_a_transaction_that_compaction_has_removed() {
    let mut rig = compacted(|config| config.segment_bytes = 100);
    let written = |words, id| batch(words).by(id, 0, 0).transactional();
    rig.fill([written("a=1", 1), batch("b=1"), marker(Abort, 1, 1, 0)]);
    (0..3).for_each(|_| drop(later_pass(&mut rig)));
    let open = rig.log.end_offset();
    rig.fill([written("c=1", 2)]);
    let indexes = Vec::from_iter(rig.disk.paths().into_iter().filter(|path| path.ends_with(".index")));
    rig.disk.remove(&indexes[1]).unwrap();
    rig.restart();
    rig.log.set_high_watermark(Offset::MAX);
    assert_eq!(rig.log.last_stable_offset(), open, "{}", rig.contents());
}

#[test]
fn a_log_never_ends_with_offsets_that_compaction_has_emptied() {
    for is_cut_by_a_crash in [false, true] {
        let mut rig = compacted(|config| config.segment_bytes = 100);
        rig.fill([batch("a=1"), batch("b=1"), batch("b=2")]);
        assert_eq!(later_pass(&mut rig), "0:a=1 2:b=2 3:z=");
        if is_cut_by_a_crash {
            let path = rig.disk.paths().into_iter().find(|path| path.ends_with("02.log")).unwrap();
            rig.disk.truncate(rig.disk.find(&path).unwrap().unwrap(), 0).unwrap();
            rig.disk
                .remove(&rig.disk.paths().into_iter().find(|path| path.ends_with("03.log")).unwrap())
                .unwrap();
            rig.restart();
        } else {
            rig.log.truncate_to(Offset(2)).unwrap();
        }
        assert_eq!(rig.log.end_offset(), Offset(1), "{is_cut_by_a_crash}");
    }
}

#[test]
fn aborted_records_go_and_their_marker_follows_later() {
    let mut rig = compacted(|_| {});
    let written = |words, id, sequence| batch(words).by(id, 0, sequence).transactional();
    rig.fill([written("a=1", 1, 0), written("a=2", 2, 0), marker(Commit, 1, 0, 0), marker(Abort, 2, 0, 0)]);
    rig.fill([batch("b=1").by(2, 0, 1)]);
    assert_eq!(later_pass(&mut rig), "0:a=1 2:Commit 3:Abort 4:b=1 5:z=");
    assert_eq!(rig.log.aborted_transactions(Offset(0), Offset(5)).unwrap().len(), 1);
    assert_eq!(later_pass(&mut rig), "0:a=1 2:Commit 3:Abort 4:b=1 5:z= 6:z=");
    assert_eq!(later_pass(&mut rig), "0:a=1 2:Commit 4:b=1 6:z= 7:z=");
    assert_eq!(rig.log.aborted_transactions(Offset(0), Offset(5)), Ok(vec![]));
}

#[test]
fn compaction_stops_at_an_open_transaction_and_at_the_high_watermark() {
    let mut rig = compacted(|_| {});
    rig.fill([aged(2, "a=1 a=2"), aged(2, "a=3").by(1, 0, 0).transactional(), aged(2, "a=4"), batch("z=")]);
    rig.log.compact(rig.now).unwrap();
    rig.append(marker(Commit, 1, 0, 0), Origin::Coordinator).unwrap();
    assert_eq!(rig.log.compact(rig.now), Ok(false));
    assert_eq!(rig.contents(), "1:a=2 2:a=3 3:a=4 4:z= 5:Commit");
    rig.log.set_high_watermark(Offset::MAX);
    rig.log.compact(rig.now).unwrap();
    assert_eq!(rig.contents(), "3:a=4 4:z= 5:Commit");
}

#[test]
fn the_lags_and_the_ratio_decide_when() {
    let runs = |edit: fn(&mut LogConfig)| {
        let mut rig = compacted(edit);
        rig.fill([aged(3, "a=1 a=2"), batch("z=")]);
        rig.log.compact(rig.now).unwrap()
    };
    assert!(runs(|config| config.min_compaction_lag = 2 * HOUR));
    assert!(!runs(|config| config.min_compaction_lag = 4 * HOUR));
    assert!(!runs(|config| config.min_cleanable_dirty_ratio = 1.0));
    assert!(runs(|config| (config.min_cleanable_dirty_ratio, config.max_compaction_lag) = (1.0, 2 * HOUR)));
}

#[test]
fn more_keys_than_a_pass_can_remember_take_several() {
    let mut rig = compacted(|_| {});
    let large = |key: u8| BatchBuilder::new().record(NOW - 2 * HOUR, Some(&vec![key; 1_000_000]), Some(b""));
    rig.fill((0..36).chain([0, 35]).map(large).chain([batch("z=")]));
    assert_eq!([(); 3].map(|()| rig.log.compact(rig.now)), [Ok(true), Ok(true), Ok(false)]);
    let offsets: Vec<_> = all_batches(&rig.log).iter().map(|batch| batch.base_offset().0).collect();
    assert_eq!(offsets, (1..35).chain(36..39).collect::<Vec<_>>());
}
