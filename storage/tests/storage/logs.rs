//! Appending, reading, truncating and the epoch cache.

use mootlog_base::{ErrorCode, LeaderEpoch, Offset, RarePath, Rng, WallTime};
use mootlog_storage::{BatchBuilder, Chunks, Codec, Disk, DiskHealth, Log};

use crate::rig::{HOUR, NOW, Rig, aged, batch};

fn hundred_bytes() -> BatchBuilder {
    BatchBuilder::new().record(NOW, None, Some(&[0; 32]))
}

fn replicate(follower: &mut Rig, records: &Chunks, epoch: i32) -> Result<usize, ErrorCode> {
    let replicated = follower.log.append_as_follower(records, LeaderEpoch(epoch), follower.now);
    replicated.map(|replicated| replicated.batches).map_err(|error| error.code)
}

fn stamped(batches: &[(i64, i32, &str)]) -> Chunks {
    batches
        .iter()
        .map(|&(base, epoch, words)| batch(words).stamped(Offset(base), LeaderEpoch(epoch)).build())
        .collect()
}

#[test]
fn an_idle_log_is_small_and_owns_no_file() {
    let mut rig = Rig::plain();
    rig.log.assign_epoch(LeaderEpoch(3), Offset(0));
    rig.log.assign_epoch(LeaderEpoch(4), Offset(0));
    assert_eq!(rig.log.end_offset_for_epoch(LeaderEpoch(4)), Some((LeaderEpoch(4), Offset(0))));
    assert!(rig.log.read(Offset(0), Offset::MAX, 100, true).unwrap().is_empty());
    assert_eq!((rig.log.apply_retention(rig.now), rig.log.compact(rig.now)), (Ok(0), Ok(false)));
    rig.log.truncate_to(Offset(0)).and(rig.log.close()).and(rig.log.dir().write_checkpoints()).unwrap();
    assert_eq!(rig.disk.paths(), [""; 0]);
    assert!(size_of::<Log>() <= 104, "{}", size_of::<Log>());
}

#[test]
fn reads_are_cut_at_the_limit_but_may_take_one_whole_batch() {
    let mut rig = Rig::plain();
    rig.fill([hundred_bytes(), hundred_bytes(), hundred_bytes()]);
    let read = |from, until, max_bytes, at_least_one| {
        rig.log
            .read(Offset(from), Offset(until), max_bytes, at_least_one)
            .map(|read| read.len())
            .map_err(|error| error.code)
    };
    assert_eq!(
        [read(0, 3, 150, false), read(0, 3, 1000, false), read(0, 2, 1000, false)],
        [Ok(150), Ok(300), Ok(200)]
    );
    assert_eq!([read(1, 3, 0, true), read(1, 3, 99, false)], [Ok(100), Ok(0)]);
    assert_eq!([read(2, 1, 1000, true), read(3, 9, 1000, true)], [Ok(0), Ok(0)]);
    assert_eq!([read(4, 9, 1000, true), read(-1, 9, 1000, true)], [Err(ErrorCode::OFFSET_OUT_OF_RANGE); 2]);
}

#[test]
fn every_offset_of_a_long_log_is_found() {
    let mut rig = Rig::new(|config| (config.segment_bytes, config.index_interval_bytes) = (150_000, 100));
    rig.fill((0..4000).map(|time| BatchBuilder::new().record(WallTime(time), None, Some(&[0; 32]))));
    assert_eq!((rig.log.segment_count(), rig.log.size_bytes()), (3, 400_000));
    for offset in (0..4000).step_by(7) {
        let read = rig.log.read(Offset(offset), Offset(offset + 1), 1000, false).unwrap();
        assert_eq!(read.batches().map(|batch| batch.unwrap().base_offset().0).collect::<Vec<_>>(), [offset]);
        assert_eq!(rig.log.bytes_between(Offset(offset), Offset::MAX), 100 * (4000 - offset as u64));
        assert_eq!(rig.log.offset_for_timestamp(WallTime(offset)).unwrap().unwrap().offset.0, offset);
    }
    assert_eq!(rig.log.read(Offset(1499), Offset::MAX, 1000, false).unwrap().len(), 100);
    assert_eq!(
        [1499, 3000].map(|offset| rig.log.next_segment_offset(Offset(offset))),
        [Some(Offset(1500)), None]
    );
}

#[test]
fn timestamps_find_the_first_record_from_the_start() {
    let mut rig = Rig::plain();
    let timed = |times: &[i64]| {
        times.iter().fold(BatchBuilder::new(), |batch, time| batch.record(WallTime(*time), None, None))
    };
    assert_eq!(rig.log.max_timestamp(), Ok(None));
    rig.fill([timed(&[10, 50, 20]), timed(&[30]), timed(&[40, 60, 60]).codec(Codec::Gzip), timed(&[60])]);
    let find = |log: &Log, time| {
        log.offset_for_timestamp(WallTime(time)).unwrap().map(|found| (found.offset.0, found.timestamp.0))
    };
    assert_eq!(
        [0, 11, 51, 61].map(|time| find(&rig.log, time)),
        [Some((0, 10)), Some((1, 50)), Some((5, 60)), None]
    );
    assert_eq!(rig.log.max_timestamp().unwrap().unwrap().offset, Offset(5));
    rig.log.advance_start_offset(Offset(2)).unwrap();
    assert_eq!([0, 21].map(|time| find(&rig.log, time)), [Some((2, 20)), Some((3, 30))]);
}

#[test]
fn segments_roll_by_age_index_and_chance() {
    let mut by_age = Rig::new(|config| config.segment_age = HOUR);
    by_age.fill([aged(9, "a"), aged(8, "b"), aged(7, "c"), aged(9, "d")]);
    let mut by_index = Rig::new(|config| (config.segment_index_bytes, config.index_interval_bytes) = (24, 0));
    by_index.fill((0..6).map(|_| hundred_bytes()));
    let mut by_jitter =
        Rig::new(|config| (config.segment_age, config.segment_jitter) = (100 * HOUR, 100 * HOUR));
    by_jitter.fill((0..100).rev().map(|hours| aged(hours, "a")));
    let mut by_chance = Rig::plain();
    by_chance.log.dir().probes().enable(RarePath::EarlySegmentRoll, &mut Rng::new(1, "rare"));
    by_chance.fill((0..40).map(|_| hundred_bytes()));
    assert_eq!([by_age.log.segment_count(), by_index.log.segment_count()], [2, 3]);
    assert!(by_jitter.log.segment_count() > 1 && by_chance.log.segment_count() > 1);
    assert_eq!(
        Rig::new(|config| config.segment_bytes = 99).produce(hundred_bytes()),
        Err(ErrorCode::RECORD_LIST_TOO_LARGE)
    );
}

#[test]
fn a_follower_shares_the_leaders_bytes() {
    let (mut leader, mut follower) = (Rig::plain(), Rig::plain());
    leader.fill([hundred_bytes(), hundred_bytes(), hundred_bytes()]);
    let fetched = leader.log.read(Offset(0), Offset::MAX, 270, true).unwrap();
    assert_eq!(replicate(&mut follower, &fetched, 0), Ok(2));
    let copy = follower.log.read(Offset(1), Offset::MAX, 1000, true).unwrap();
    assert_eq!(copy.as_slice()[0].as_ptr(), fetched.as_slice()[1].as_ptr());
}

#[test]
fn a_follower_checks_checksums_order_and_epochs() {
    let mut rig = Rig::plain();
    let mut damaged = stamped(&[(0, 0, "a"), (1, 0, "b")]).to_bytes().to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    assert_eq!(replicate(&mut rig, &bytes::Bytes::from(damaged).into(), 0), Err(ErrorCode::CORRUPT_MESSAGE));
    assert_eq!(
        replicate(&mut rig, &stamped(&[(0, 0, "a b"), (1, 0, "c")]), 0),
        Err(ErrorCode::CORRUPT_MESSAGE)
    );
    assert!(!rig.log.has_files());
    assert_eq!(replicate(&mut rig, &stamped(&[(0, 0, "a"), (5, 2, "b"), (6, 3, "c")]), 2), Ok(2));
    assert_eq!(replicate(&mut rig, &stamped(&[(5, 2, "b c")]), 2), Err(ErrorCode::CORRUPT_MESSAGE));
    assert_eq!(replicate(&mut rig, &stamped(&[(1 << 40, 2, "d")]), 2), Ok(1));
    rig.restart();
    assert_eq!((rig.contents(), rig.epochs()), (format!("0:a 5:b {}:d", 1_i64 << 40), vec![(0, 0), (2, 5)]));
}

#[test]
fn a_follower_can_start_inside_a_batch() {
    let mut rig = Rig::plain();
    rig.log.restart_at(Offset(11)).unwrap();
    assert_eq!(replicate(&mut rig, &stamped(&[(10, 1, "a b c"), (13, 1, "d")]), 1), Ok(2));
    assert_eq!((rig.offsets(), rig.epochs()), ([11, 11, 14], vec![(1, 11)]));
}

#[test]
fn epochs_end_where_the_next_begins() {
    let mut rig = Rig::plain();
    replicate(&mut rig, &stamped(&[(10, 2, "a"), (30, 4, "b"), (50, 7, "c"), (59, 7, "d")]), 7).unwrap();
    let end = |epoch| rig.log.end_offset_for_epoch(LeaderEpoch(epoch)).map(|(epoch, end)| (epoch.0, end.0));
    assert_eq!(
        [-1, 1, 4, 5, 7, 8].map(end),
        [None, Some((1, 10)), Some((4, 50)), Some((4, 50)), Some((7, 60)), None]
    );
    rig.log.assign_epoch(LeaderEpoch(8), Offset(60));
    rig.log.assign_epoch(LeaderEpoch(9), Offset(60));
    assert_eq!(
        rig.disk.read_file("t-0/leader-epoch-checkpoint").unwrap().unwrap(),
        "0\n4\n2 10\n4 30\n7 50\n9 60\n"
    );
    rig.log.truncate_to(Offset(70)).unwrap();
    rig.log.set_high_watermark(Offset(40));
    rig.log.advance_start_offset(Offset(35)).unwrap();
    assert_eq!(rig.epochs(), [(4, 35), (7, 50)]);
}

#[test]
fn truncation_removes_whole_batches_and_lowers_the_high_watermark() {
    let mut rig = Rig::new(|config| config.segment_bytes = 100);
    rig.fill([batch("a"), batch("b c"), batch("d")]);
    rig.log.truncate_to(Offset(2)).unwrap();
    assert_eq!((rig.offsets(), rig.contents()), ([0, 1, 1], "0:a".into()));
    rig.log.restart_at(Offset(20)).unwrap();
    assert_eq!((rig.offsets(), rig.epochs(), rig.log.size_bytes()), ([20; 3], vec![], 0));
    rig.log.truncate_to(Offset(7)).unwrap();
    assert_eq!((rig.offsets(), rig.produce(batch("e"))), ([7; 3], Ok(7)));
}

#[test]
fn a_bad_disk_refuses_writes_until_it_is_healthy() {
    for health in [DiskHealth::Full, DiskHealth::Failing] {
        let mut rig = Rig::new(|config| config.segment_bytes = 150);
        for offset in 0..5 {
            rig.disk.set_health(health);
            assert_eq!(rig.produce(batch("lost")), Err(ErrorCode::KAFKA_STORAGE_ERROR));
            rig.disk.set_health(DiskHealth::Healthy);
            assert_eq!(rig.produce(batch("a")), Ok(offset));
        }
        rig.restart();
        assert_eq!(rig.contents(), "0:a 1:a 2:a 3:a 4:a");
    }
}

#[test]
fn flush_settings_decide_what_a_power_cut_takes() {
    let mut rig = Rig::new(|config| config.flush_messages = 3);
    for (flushed, end) in [(false, 3), (true, 7)] {
        rig.fill([batch("a b"), batch("c"), batch("d")]);
        if flushed {
            rig.log.flush().unwrap();
        }
        rig.disk.power_cut(None).unwrap();
        rig.restart();
        assert_eq!(rig.log.end_offset(), Offset(end));
    }
}
