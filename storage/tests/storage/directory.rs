//! Loading a directory, and the files at its top.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{BrokerEpoch, LeaderEpoch, Mark, Offset, TopicPartition};
use mootlog_storage::{Disk, Log, LogDir};

use crate::fuse::FusedDisk;
use crate::rig::{FromProducer, Rig, TOPIC, batch};

const FIRST_SEGMENT: &str = "t-0/00000000000000000000.log";

fn text(rig: &Rig, path: &str) -> Bytes {
    rig.disk.read_file(path).unwrap().unwrap()
}

#[test]
fn a_clean_stop_leaves_kafkas_files() {
    let mut rig = Rig::plain();
    rig.fill([batch("a b"), batch("c")]);
    rig.log.advance_start_offset(Offset(1)).unwrap();
    rig.stop_cleanly();
    let names = ["00.index", "00.log", "00.timeindex", "03.snapshot"].map(|name| "0".repeat(18) + name);
    assert_eq!(
        rig.disk.list("t-0").unwrap(),
        [&names[..], &["leader-epoch-checkpoint".into(), "partition.metadata".into()]].concat()
    );
    assert_eq!(text(&rig, "t-0/partition.metadata"), "version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAABw");
    assert_eq!(text(&rig, "replication-offset-checkpoint"), "0\n1\nt 0 3\n");
    assert_eq!(text(&rig, "log-start-offset-checkpoint"), "0\n1\nt 0 1\n");
    assert_eq!(rig.log.dir().clean_shutdown_epoch(), Ok(Some(BrokerEpoch(9))));
    rig.disk.power_cut(None).unwrap();
    rig.restart();
    assert_eq!((rig.offsets(), rig.log.topic_id()), ([1, 3, 3], TOPIC));
    assert_eq!(rig.log.dir().clean_shutdown_epoch(), Ok(None));
}

#[test]
fn checkpoints_are_written_only_after_a_change() {
    let mut rig = Rig::plain();
    rig.fill([batch("a")]);
    let unwritten = rig.disk.digest();
    rig.log.dir().write_checkpoints().unwrap();
    let digest = rig.disk.digest();
    assert_ne!(digest, unwritten);
    rig.log.set_high_watermark(Offset(1));
    rig.log.dir().write_checkpoints().unwrap();
    assert_eq!(rig.disk.digest(), digest);
}

#[test]
fn edited_text_files_are_read_and_damaged_ones_rebuilt() {
    let mut rig = Rig::new(|config| config.segment_bytes = 100);
    for epoch in 0..3 {
        rig.epoch = LeaderEpoch(epoch);
        rig.fill([batch("a").by(1, 0, epoch)]);
    }
    let producers = rig.log.producers();
    for damaged in ["leader-epoch-checkpoint", "00000000000000000001.index", "00000000000000000003.snapshot"]
    {
        rig.stop_cleanly();
        rig.disk.replace_file(&format!("t-0/{damaged}"), "nonsense!".into()).unwrap();
        rig.disk
            .replace_file("replication-offset-checkpoint", "\u{feff}0\r\n 1\r\n\r\nt  0 2 \r\n".into())
            .unwrap();
        rig.restart();
        assert_eq!((rig.offsets(), rig.epochs()), ([0, 2, 3], vec![(0, 0), (1, 1), (2, 2)]), "{damaged}");
        assert_eq!(rig.log.producers(), producers);
    }
}

#[test]
fn a_tail_torn_or_damaged_at_any_byte_is_cut() {
    let size = batch("a=1").size() as u64;
    for position in 0..3 * size {
        // The leader epoch and the base offset lie outside the checksum.
        for torn in [true, position % size < 8 || (12..16).contains(&(position % size))] {
            let mut rig = Rig::plain();
            rig.fill((0..3).map(|_| batch("a=1")));
            let file = rig.disk.open(FIRST_SEGMENT).unwrap();
            if torn { rig.disk.truncate(file, position) } else { rig.disk.damage(file, position) }.unwrap();
            rig.restart();
            assert_eq!(rig.disk.size(file), Ok(position / size * size));
            assert_eq!(rig.produce(batch("b")), Ok((position / size) as i64));
            assert_eq!(rig.log.dir().probes().hits(Mark::TornTailCut) == 0, position % size == 0);
        }
    }
}

#[test]
fn strays_are_set_aside_and_other_files_left_alone() {
    let disk = Rig::plain().disk;
    let kept = ["__cluster_metadata-0/raft", "mine-delete/old", "notes-1"];
    for round in 1..=2 {
        for path in kept.into_iter().chain(["t-0/records", &format!("{TOPIC}.0-delete/old")]) {
            disk.open(path).unwrap();
        }
        let loaded = LogDir::new(disk.clone(), Default::default()).load(Default::default(), |_, _| None);
        assert_eq!(loaded.unwrap().strays[0].folder, format!("t-0.{round}-stray"));
    }
    assert_eq!(disk.paths(), [&kept[..], &["t-0.1-stray/records", "t-0.2-stray/records"]].concat());
}

#[test]
fn a_recreated_log_inherits_no_checkpoint() {
    let mut rig = Rig::plain();
    rig.fill([batch("a b c")]);
    rig.log.advance_start_offset(Offset(3)).unwrap();
    rig.log.dir().write_checkpoints().unwrap();
    rig.log.delete().unwrap();
    assert_eq!((rig.disk.list("t-0").unwrap().len(), rig.log.dir().written_partitions().len()), (0, 0));
    rig.log = Log::new(rig.log.dir().clone(), TopicPartition::new("t", 0), TOPIC, rig.log.config().clone());
    rig.produce(batch("new")).unwrap();
    rig.restart();
    assert_eq!(rig.offsets(), [0, 0, 1]);
}

#[test]
fn a_folder_that_cannot_be_removed_holds_up_no_checkpoint_and_goes_once_it_can() {
    let (mut rig, disk) = (Rig::plain(), Arc::new(FusedDisk::new()));
    let dir = LogDir::new(disk.clone(), Default::default());
    let [_kept, mut removed] = [0, 1].map(|index| {
        let log = Log::new(dir.clone(), TopicPartition::new("t", index), TOPIC, rig.log.config().clone());
        let plain = std::mem::replace(&mut rig.log, log);
        rig.fill([batch("a b c")]);
        std::mem::replace(&mut rig.log, plain)
    });
    *disk.immovable.lock() = Some("t-1");
    assert!(removed.delete().is_err() && dir.write_checkpoints().is_err());
    assert_eq!(disk.read_file("replication-offset-checkpoint"), Ok(Some("0\n1\nt 0 3\n".into())));

    *disk.immovable.lock() = None;
    dir.write_checkpoints().unwrap();
    assert_eq!(disk.list("t-1"), Ok(vec![]));
}

#[test]
fn records_written_after_a_truncation_inherit_no_high_watermark() {
    let mut rig = Rig::plain();
    rig.fill([batch("a"), batch("b c")]);
    rig.log.dir().write_checkpoints().unwrap();
    rig.log.truncate_to(Offset(1)).unwrap();
    rig.produce(batch("x y z")).unwrap();
    rig.restart();
    assert_eq!(rig.offsets(), [0, 1, 4]);
}

#[test]
fn a_start_that_a_truncation_has_lowered_stays_low_through_a_crash() {
    for has_started_over in [false, true] {
        let mut rig = Rig::plain();
        rig.fill([batch("a"), batch("b c")]);
        match has_started_over {
            true => rig.log.restart_at(Offset(9)).unwrap(),
            false => _ = rig.log.advance_start_offset(Offset(3)).unwrap(),
        }
        rig.log.dir().write_checkpoints().unwrap();
        rig.log.truncate_to(Offset(1)).unwrap();
        rig.restart();
        assert_eq!(rig.offsets(), [1; 3]);
    }
}

#[test]
fn a_start_that_a_crash_sets_back_gets_its_epochs_although_the_cache_was_emptied() {
    let mut rig = Rig::new(|config| config.segment_bytes = 200);
    rig.fill([batch("a"), batch("b"), batch("c"), batch("d")]);
    let epochs = rig.epochs();
    rig.log.advance_start_offset(Offset(3)).unwrap();
    rig.log.truncate_to(Offset(3)).unwrap();
    assert_eq!((rig.log.segment_count(), rig.epochs()), (2, vec![]));
    rig.restart();
    assert_eq!((rig.offsets()[0], rig.epochs()), (0, epochs));
}

#[test]
fn a_log_that_lost_everything_up_to_its_start_restarts_there() {
    let mut rig = Rig::plain();
    rig.fill([batch("a b c")]);
    rig.log.advance_start_offset(Offset(2)).unwrap();
    rig.log.dir().write_checkpoints().unwrap();
    rig.disk.power_cut(None).unwrap();
    rig.restart();
    assert_eq!((rig.offsets(), rig.epochs()), ([2; 3], vec![]));
}
