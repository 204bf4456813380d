//! What a voter leaves on its disk, and what it makes of it after a crash.

use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{NodeId, Now, Offset, Probes, Rng};
use mootlog_metadata::kraft::{SegmentReader, SnapshotReader};
use mootlog_metadata::quorum::{ControllerNode, StartError};
use mootlog_metadata::{ConfigResource, Loader};
use mootlog_storage::{Disk, MemoryDisk};

use crate::network::{Network, VOTERS, config, create};

pub(crate) const FIRST_SEGMENT: &str = "__cluster_metadata-0/00000000000000000000.log";

/// A lone voter's disk, with one file replaced.
pub(crate) fn copy_with(disk: &MemoryDisk, path: &str, contents: &[u8]) -> Arc<MemoryDisk> {
    let copy = Arc::new(MemoryDisk::new());
    for path in disk.paths() {
        copy.replace_file(&path, read(disk, &path)).unwrap();
    }
    copy.replace_file(path, Bytes::copy_from_slice(contents)).unwrap();
    copy
}

pub(crate) fn read(disk: &MemoryDisk, path: &str) -> Bytes {
    disk.read_file(path).unwrap().unwrap()
}

pub(crate) fn start(disk: &Arc<MemoryDisk>) -> Result<ControllerNode, StartError> {
    start_among(disk, &VOTERS[..1])
}

fn start_among(disk: &Arc<MemoryDisk>, voters: &[NodeId]) -> Result<ControllerNode, StartError> {
    ControllerNode::start(
        config(VOTERS[0], voters),
        disk.clone(),
        Rng::new(0, "voter"),
        Probes::default(),
        Now::default(),
    )
}

/// A cluster whose log has been replaced by a snapshot, and has grown since.
fn compacted() -> Network {
    let mut network = Network::new(0, 1);
    network.snapshot_threshold_bytes = 1000;
    network.kill(VOTERS[0]);
    network.start_all();
    (0..5).for_each(|topic| drop(network.call(create(&format!("t{topic}"), 1))));
    network
}

#[test]
fn the_reader_of_kafkas_logs_reads_ours() {
    let network = compacted();
    let disk = &network.disks[&VOTERS[0]];
    let [snapshot, segment, vote] = &disk.paths()[..] else { panic!("{:?}", disk.paths()) };
    let end_offset = Offset(segment["__cluster_metadata-0/".len()..][..20].parse().unwrap());
    assert_eq!(*snapshot, format!("__cluster_metadata-0/{:020}-0000000002.checkpoint", end_offset.0));
    assert_eq!(read(disk, vote), "version 1\nvoters 100\nterm 2\nvoted-for 100\n");

    let mut loader = Loader::new();
    loader
        .load_snapshot(&SnapshotReader::open(&read(disk, snapshot)[..]).unwrap().read(end_offset).unwrap().0)
        .unwrap();
    assert!(loader.image() != network.image());
    for batch in SegmentReader::new(&read(disk, segment)[..], end_offset) {
        loader.load([&batch.unwrap()]).unwrap();
    }
    assert_eq!(loader.image(), network.image());
}

#[test]
fn a_write_torn_at_any_byte_is_cut_off() {
    let mut network = Network::new(0, 1);
    let disk = network.disks[&VOTERS[0]].clone();
    let sound = read(&disk, FIRST_SEGMENT).len();
    network.call(create("orders", 1)).unwrap();
    let segment = read(&disk, FIRST_SEGMENT);
    // Zeros in place of the zeros that end a batch would make it whole.
    for length in sound..=segment.iter().rposition(|byte| *byte != 0).unwrap() {
        for zeros in [0, 512] {
            let torn = copy_with(&disk, FIRST_SEGMENT, &[&segment[..length], &vec![0; zeros]].concat());
            let [first, second] = [(); 2].map(|()| start(&torn).unwrap().image().clone());
            assert_eq!((first.brokers().count(), first.partition_count()), (3, 0));
            assert_eq!(second.end_offset(), first.end_offset().next(), "what followed the cut can be read");
        }
    }
}

#[test]
fn a_crash_while_a_snapshot_replaces_the_log_leaves_one_or_the_other() {
    let network = compacted();
    let disk = &network.disks[&VOTERS[0]];
    let too_early = "__cluster_metadata-0/00000000000000009999.log";
    let unfinished = "__cluster_metadata-0/00000000000000009999-0000000002.checkpoint.tmp";
    for leftover in [too_early, unfinished, FIRST_SEGMENT] {
        let crashed = copy_with(disk, leftover, b"");
        assert_eq!(start(&crashed).unwrap().image().snapshot().records, network.image().snapshot().records);
        assert_eq!(crashed.paths(), disk.paths());
    }
}

#[test]
fn a_damaged_or_missing_file_is_named_and_nothing_is_touched() {
    let network = compacted();
    let disk = &network.disks[&VOTERS[0]];
    for path in disk.paths() {
        let mut bytes = read(disk, &path).to_vec();
        bytes[22] ^= 0x40;
        let (damaged, missing) = (copy_with(disk, &path, &bytes), copy_with(disk, &path, b""));
        missing.remove(&path).unwrap();
        assert!(start(&damaged).unwrap_err().to_string().starts_with(&path), "{path}");
        assert!(matches!(start(&missing), Err(StartError::Damaged { .. })), "{path}");
        assert_eq!((damaged.used_bytes(), missing.paths().len()), (disk.used_bytes(), 2));
    }
}

#[test]
fn a_log_does_not_pass_to_other_voters() {
    let disk = Network::new(0, 1).disks[&VOTERS[0]].clone();
    assert!(matches!(start_among(&disk, &VOTERS), Err(StartError::OtherVoters { .. })));
    assert!(matches!(start_among(&disk, &VOTERS[1..]), Err(StartError::Config(_))));
}

#[test]
fn a_damaged_length_does_not_pass_for_a_torn_tail() {
    let disk = Network::new(0, 1).disks[&VOTERS[0]].clone();
    let mut segment = read(&disk, FIRST_SEGMENT).to_vec();
    segment[9] ^= 0x10;
    let damaged = copy_with(&disk, FIRST_SEGMENT, &segment);
    assert!(matches!(start(&damaged), Err(StartError::Damaged { .. })));
    assert_eq!(read(&damaged, FIRST_SEGMENT), segment);
}

/// Release 0.1.0 wrote these files, with frame 100 and Raft state 1. They are never regenerated.
#[test]
fn the_first_releases_snapshot_log_and_vote_are_read() {
    macro_rules! stored {
        ($($name:literal),*) => { [$(($name, &include_bytes!(concat!("../data/controller-1/", $name))[..])),*] };
    }
    let disk = Arc::new(MemoryDisk::new());
    for (name, bytes) in
        stored!["00000000000000000032-0000000001.checkpoint", "00000000000000000032.log", "raft-state"]
    {
        disk.replace_file(&format!("__cluster_metadata-0/{name}"), bytes.into()).unwrap();
    }
    let controller = start(&disk).unwrap();
    let image = controller.image();
    let partitions = image.topics().flat_map(|topic| {
        topic.partitions().map(|(id, it)| {
            format!(
                "{}-{} {:?} {}",
                topic.name(),
                id.index,
                it.replicas.iter().map(|id| id.0).collect::<Vec<_>>(),
                it.partition_epoch
            )
        })
    });
    assert_eq!(Vec::from_iter(partitions), ["orders-0 [1, 2] 2", "orders-1 [1] 3", "payments-0 [2] 0"]);
    assert_eq!(Vec::from_iter(image.brokers().map(|broker| broker.epoch.0)), [8, 25]);
    assert_eq!(image.configs(&ConfigResource::Topic("orders".into()))["retention.ms"], "1000");
    assert_eq!(controller.active_term().map(|term| term.0), Some(2));
}
