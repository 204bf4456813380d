//! No metadata log panics its reader, the loader or a `ReplicaManager`, and every image survives a snapshot.
//!
//! The segments and snapshots under `tests/data/kraft/` make good seeds.

#![no_main]

use std::sync::Arc;

use mootlog_base::{NodeId, Now, Offset};
use mootlog_metadata::kraft::{SegmentReader, SnapshotReader};
use mootlog_metadata::{Loader, MetadataDelta, MetadataImage};
use mootlog_replica::{ReplicaConfig, ReplicaManager};
use mootlog_storage::{BatchHeader, MemoryDisk};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = with_checksums(input);
    let mut manager = ReplicaManager::new(ReplicaConfig::new(NodeId(1)), Arc::new(MemoryDisk::new()));
    let mut apply = |delta: &MetadataDelta, image: &MetadataImage| {
        manager.apply(delta, image, Now::default());
        while manager.poll_effect(Now::default()).is_some() {}
    };

    let mut loader = Loader::new();
    if let Ok((snapshot, _)) = SnapshotReader::open(&file[..]).and_then(|reader| reader.read(Offset(0)))
        && let Ok(delta) = loader.load_snapshot(&snapshot)
    {
        apply(&delta, loader.image());
    }
    for batch in SegmentReader::new(&file[..], Offset(0)).map_while(Result::ok) {
        let Ok(delta) = loader.load([&batch]) else { break };
        apply(&delta, loader.image());
    }

    let mut restored = Loader::new();
    restored.load_snapshot(&loader.image().snapshot()).unwrap();
    assert_eq!(restored.image(), loader.image());
});

/// Puts right the checksums, which a fuzzer would never guess, so that it reaches the records.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    let mut rest = &mut file[..];
    while let Some(batch) =
        BatchHeader::parse(rest).ok().and_then(|header| rest.split_off_mut(..header.size()))
    {
        let checksum = crc_fast::crc32_iscsi(&batch[21..]);
        batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    }
    file
}
