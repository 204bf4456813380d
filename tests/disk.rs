//! One suite for both disks, so that what the simulator proves holds on real files.

use std::sync::Arc;

use bytes::Bytes;
use mootlog::FileDisk;
use mootlog_base::{
    BrokerEpoch, ErrorCode, LeaderEpoch, Now, Offset, Probes, Rng, TopicId, TopicPartition, WallTime,
};
use mootlog_storage::{
    BatchBuilder, Codec, Disk, DiskError, DiskHealth, Log, LogConfig, LogDir, MemoryDisk, Origin,
};

macro_rules! on_both_disks {
    ($($test:ident),* $(,)?) => {
        mod memory {
            $(#[test]
            fn $test() {
                super::$test(std::sync::Arc::new(super::MemoryDisk::new()));
            })*
        }

        mod files {
            $(#[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(std::sync::Arc::new(super::FileDisk::new(folder.path()).unwrap()));
            })*
        }
    };
}

on_both_disks! {
    reads_span_appends_and_stop_at_the_end,
    handles_follow_renames_and_die_with_their_files,
    a_power_cut_keeps_what_was_synced,
    a_full_disk_can_be_emptied_and_a_failing_one_cannot,
    no_path_leaves_the_folder,
    many_files_stay_usable,
    damage_flips_one_bit,
    a_topic_name_cannot_reach_outside,
}

fn write(disk: &dyn Disk, path: &str, contents: &'static str) {
    disk.append(disk.open(path).unwrap(), Bytes::from(contents)).unwrap();
}

fn contents(disk: &dyn Disk, path: &str) -> Bytes {
    disk.read_file(path).unwrap().unwrap()
}

fn reads_span_appends_and_stop_at_the_end(disk: Arc<dyn Disk>) {
    ["abc", "", "de", "fgh"].into_iter().for_each(|piece| write(&*disk, "a/b", piece));
    let file = disk.open("a/b").unwrap();
    for (position, length, expected) in
        [(0, 8, "abcdefgh"), (2, 4, "cdef"), (7, 9, "h"), (8, 1, ""), (99, 1, "")]
    {
        assert_eq!(disk.read(file, position, length).unwrap().to_bytes(), expected);
    }
    disk.truncate(file, 99).unwrap();
    disk.truncate(file, 4).unwrap();
    write(&*disk, "a/b", "X");
    assert_eq!(contents(&*disk, "a/b"), "abcdX");
    assert_eq!((disk.size(file), disk.used_bytes()), (Ok(5), 5));
    assert_eq!(disk.read_file("a/c"), Ok(None));
}

fn handles_follow_renames_and_die_with_their_files(disk: Arc<dyn Disk>) {
    for path in ["t-1/x", "t-1/y", "t-10/x", "t-1.z", "u/old"] {
        write(&*disk, path, "12");
    }
    let (moved, replaced) = (disk.open("t-1/x").unwrap(), disk.open("u/old").unwrap());
    disk.rename("t-1", "u").unwrap();
    disk.append(moved, Bytes::from("3")).unwrap();
    assert_eq!(disk.list("").unwrap(), ["t-1.z", "t-10", "u"]);
    assert_eq!(disk.list("u").unwrap(), ["x", "y"]);
    assert_eq!(contents(&*disk, "u/x"), "123");
    assert_eq!(disk.rename("t-1", "v"), Err(DiskError::Missing));

    disk.replace_file("u/x", Bytes::from("new")).unwrap();
    assert_eq!([disk.size(moved), disk.size(replaced)], [Err(DiskError::Missing), Err(DiskError::Missing)]);
    disk.remove("t-10").unwrap();
    disk.remove("t-10").unwrap();
    assert_eq!(disk.used_bytes(), 7);
    disk.wipe().unwrap();
    assert_eq!((disk.list("").unwrap().len(), disk.used_bytes()), (0, 0));
}

fn a_power_cut_keeps_what_was_synced(disk: Arc<dyn Disk>) {
    write(&*disk, "log", "safe");
    disk.sync(disk.open("log").unwrap()).unwrap();
    write(&*disk, "log", "lost");
    disk.replace_file("atomic", Bytes::from("whole")).unwrap();
    disk.power_cut(None).unwrap();
    assert_eq!([contents(&*disk, "log"), contents(&*disk, "atomic")], ["safe", "whole"]);
    assert_eq!(disk.used_bytes(), 9);
}

fn a_full_disk_can_be_emptied_and_a_failing_one_cannot(disk: Arc<dyn Disk>) {
    write(&*disk, "a", "old");
    let file = disk.open("a").unwrap();
    disk.set_health(DiskHealth::Failing);
    assert_eq!(disk.read(file, 0, 1), Err(DiskError::Failing));
    assert_eq!([disk.sync(file), disk.remove("a")], [Err(DiskError::Failing), Err(DiskError::Failing)]);
    disk.set_health(DiskHealth::Full);
    assert_eq!(disk.append(file, Bytes::from("x")), Err(DiskError::Full));
    assert_eq!(disk.replace_file("a", Bytes::from("new")), Err(DiskError::Full));
    assert_eq!(contents(&*disk, "a"), "old");
    disk.remove("a").unwrap();
    disk.set_health(DiskHealth::Healthy);
    disk.replace_file("a", Bytes::from("new")).unwrap();
    assert_eq!(disk.list("").unwrap(), ["a"]);
}

fn no_path_leaves_the_folder(disk: Arc<dyn Disk>) {
    write(&*disk, "a/b", "x");
    for path in ["", "..", "../x", "a/../../x", "/x", "a//b", "a/./b", "a\\b", "c:x", "a\0"] {
        let refusal = Err(DiskError::BadPath(path.into()));
        assert_eq!(disk.open(path).map(drop), refusal);
        assert_eq!(disk.rename("a/b", path), refusal);
    }
    assert!(matches!(disk.remove(""), Err(DiskError::BadPath(_))));
    assert!(matches!(disk.rename("a", "a/b"), Err(DiskError::BadPath(_))));
    assert_eq!(contents(&*disk, "a/b"), "x");
}

fn many_files_stay_usable(disk: Arc<dyn Disk>) {
    let files: Vec<_> = (0..200).map(|number| disk.open(&format!("many/{number}")).unwrap()).collect();
    for _ in 0..2 {
        for (number, file) in files.iter().enumerate() {
            disk.append(*file, vec![number as u8].into()).unwrap();
        }
    }
    for (number, file) in files.iter().enumerate() {
        assert_eq!(disk.read(*file, 0, 9).unwrap().to_bytes(), vec![number as u8; 2]);
    }
}

fn damage_flips_one_bit(disk: Arc<dyn Disk>) {
    let (file, shared) = (disk.open("a").unwrap(), Bytes::from(b"bbb".to_vec()));
    disk.append(file, shared.clone()).unwrap();
    disk.damage(file, 1).unwrap();
    disk.damage(file, 3).unwrap();
    assert_eq!([contents(&*disk, "a"), shared], ["bcb", "bbb"]);
}

fn a_topic_name_cannot_reach_outside(disk: Arc<dyn Disk>) {
    let dir = LogDir::new(disk.clone(), Probes::default());
    for name in ["../up", "a/b"] {
        let mut log = Log::new(dir.clone(), TopicPartition::new(name, 0), TopicId::ZERO, Arc::default());
        let batch = BatchBuilder::new().record(WallTime(0), None, None).build_checked();
        let refusal =
            log.append_as_leader(batch, LeaderEpoch(0), Origin::CLIENT, Now::default()).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::KAFKA_STORAGE_ERROR);
    }
    assert_eq!(disk.list("").unwrap(), [""; 0]);
}

/// Writes, compacts, truncates, loses power and restarts, and returns every file that results.
fn live_a_life(open_disk: impl Fn() -> Arc<dyn Disk>) -> Vec<(String, Bytes)> {
    let (mut rng, now, mut config) = (Rng::new(1, "life"), Now::default(), LogConfig::default());
    (config.segment_bytes, config.index_interval_bytes, config.compact) = (2000, 200, true);
    let config = Arc::new(config);
    for round in 0..4 {
        let dir = LogDir::new(open_disk(), Probes::default());
        let loaded = dir.load(now, |_, _| Some(config.clone())).unwrap().logs.pop();
        assert_eq!(loaded.is_some(), round > 0);
        let new = || Log::new(dir.clone(), TopicPartition::new("t", 0), TopicId::ZERO, config.clone());
        let mut log = loaded.unwrap_or_else(new);
        for time in 0..60 {
            let batch = BatchBuilder::new().codec(Codec::ALL[rng.index(5)]);
            let batch =
                batch.record(WallTime(time), Some(&[rng.below(40) as u8]), Some(b"value")).build_checked();
            log.append_as_leader(batch, LeaderEpoch(round), Origin::CLIENT, now).unwrap();
        }
        log.truncate_to(log.end_offset() - 3).unwrap();
        log.set_high_watermark(Offset::MAX);
        log.compact(now).unwrap();
        if round % 2 == 0 {
            dir.disk().power_cut(Some(&mut rng)).unwrap();
        } else {
            log.close().and_then(|()| dir.close(BrokerEpoch(7))).unwrap();
        }
    }
    let disk = open_disk();
    let paths = disk.list("t-0").unwrap().into_iter().map(|name| format!("t-0/{name}"));
    paths.map(|path| (path.clone(), contents(&*disk, &path))).collect()
}

#[test]
fn a_log_leaves_the_same_bytes_on_both_disks() {
    let (memory, folder) = (Arc::new(MemoryDisk::new()), tempfile::tempdir().unwrap());
    let simulated = live_a_life(|| memory.clone());
    assert!(simulated.len() > 8);
    assert_eq!(live_a_life(|| Arc::new(FileDisk::new(folder.path()).unwrap())), simulated);
}

#[cfg(unix)]
#[test]
fn symbolic_links_are_not_followed() {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let precious = elsewhere.path().join("precious");
    std::os::unix::fs::symlink(elsewhere.path(), folder.path().join("t-0")).unwrap();
    std::os::unix::fs::symlink(&precious, folder.path().join("file")).unwrap();
    let disk = FileDisk::new(folder.path()).unwrap();
    assert!(disk.open("t-0/precious").is_err() && disk.open("file").is_err());
    assert!(!precious.exists());
}

#[cfg(target_os = "linux")]
#[test]
fn open_files_are_bounded() {
    let folder = tempfile::tempdir().unwrap();
    let disk = FileDisk::new(folder.path()).unwrap();
    (0..500).for_each(|number| write(&disk, &number.to_string(), "x"));
    let root = folder.path().canonicalize().unwrap();
    let descriptors = std::path::Path::new("/proc/self/fd").read_dir().unwrap().flatten();
    let ours = descriptors.filter(|entry| entry.path().read_link().is_ok_and(|path| path.starts_with(&root)));
    assert_eq!(ours.count(), 32);
}
