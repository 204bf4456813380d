//! The reader of metadata logs, on bytes built by hand. `tests/replay.rs` at the root has Kafka's own.

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId, Uuid, WallTime};
use mootlog_metadata::MetadataBatch;
use mootlog_metadata::kraft::{
    DecodeError, Decoded, Problem, ReadError, RecordType, SegmentReader, SnapshotReader, decode,
};
use mootlog_metadata::record::{NoOpRecord, NodeList, PartitionChangeRecord, TopicRecord};
use mootlog_storage::{BatchBuilder, Codec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const NO_OP: &[u8] = &[1, 20, 0, 0];
const TOPIC_ID: TopicId = TopicId(Uuid::from_bytes([9; 16]));

fn topic() -> Vec<u8> {
    [&[1, 2, 0, 7][..], b"orders", &[9; 16], &[0]].concat()
}

/// A PartitionChange of partition 0 with this tag section.
fn change(tags: &[u8]) -> Vec<u8> {
    [&[1, 5, 2, 0, 0, 0, 0][..], &[9; 16], tags].concat()
}

fn batch(base_offset: i64, values: &[&[u8]]) -> Vec<u8> {
    let empty = BatchBuilder::new().stamped(Offset(base_offset), LeaderEpoch(1));
    values.iter().fold(empty, |batch, value| batch.record(WallTime(7), None, Some(value))).build().into()
}

fn control(kind: u8, value: &[u8]) -> Vec<u8> {
    BatchBuilder::new().control().record(WallTime(7), Some(&[0, 0, 0, kind]), Some(value)).build().into()
}

/// Overwrites part of a batch, and makes its checksum right again.
fn forged(mut batch: Vec<u8>, at: usize, bytes: &[u8]) -> Vec<u8> {
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    let checksum = crc_fast::crc32_iscsi(&batch[21..]);
    batch[17..21].copy_from_slice(&checksum.to_be_bytes());
    batch
}

fn read(segment: &[u8]) -> (Vec<MetadataBatch>, Option<ReadError>) {
    let mut batches = Vec::new();
    let error = SegmentReader::new(segment, Offset(0)).try_for_each(|batch| batch.map(|it| batches.push(it)));
    (batches, error.err())
}

#[test]
fn a_change_tells_emptied_from_unchanged_and_skips_unknown_tags() {
    let (isr_null, leader_unchanged, elr_empty, unknown) =
        ([0, 1, 0], [1, 4, 0xff, 0xff, 0xff, 0xfe], [6, 1, 1], [77, 2, 5, 5]);
    let value = change(&[&[4][..], &isr_null, &leader_unchanged, &elr_empty, &unknown].concat());
    let mut expected = PartitionChangeRecord::new(PartitionId::new(TOPIC_ID, 0));
    expected.elr = Some(NodeList::default());
    assert_eq!(decode(&value), Ok(Decoded::Record(expected.into())));

    let leaderless = PartitionChangeRecord::new(PartitionId::new(TOPIC_ID, 0)).with_leader(NodeId::NONE);
    assert_eq!(decode(&change(&[1, 1, 4, 0xff, 0xff, 0xff, 0xff])), Ok(Decoded::Record(leaderless.into())));
}

#[test]
fn a_newer_version_matters_only_in_a_type_that_is_needed() {
    let newer = decode(&[1, 5, 3]).unwrap_err();
    assert!(matches!(newer, DecodeError::NewerVersion { kind: RecordType(5), version: 3, newest: 2, .. }));
    assert_eq!(decode(&[1, 10, 9, 42]), Ok(Decoded::Skipped(RecordType(10))));
    assert_eq!(decode(&[1, 99, 0]), Ok(Decoded::Skipped(RecordType(99))));
}

#[test]
fn a_value_must_fit_its_layout_exactly() {
    let four_billion_members = change(&[1, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x0f]);
    for value in [&topic()[..20], &[topic(), vec![0]].concat(), &four_billion_members] {
        assert!(matches!(decode(value), Err(DecodeError::Malformed { .. })), "{value:?}");
    }
    assert!(matches!(decode(b"hello"), Err(DecodeError::Foreign(_))));
}

#[test]
fn mootlogs_own_records_are_read_too() {
    let record = mootlog_metadata::record::MetadataRecord::from(TopicRecord::new("orders", TOPIC_ID));
    let mut value = vec![100];
    record.encode(&mut value);
    assert_eq!(decode(&value), Ok(Decoded::Record(record)));
}

#[test]
fn control_and_unneeded_records_keep_their_offsets_and_are_counted() {
    let segment = [control(2, &[]), batch(1, &[NO_OP, &topic()])].concat();
    let mut reader = SegmentReader::new(&segment[..], Offset(0));
    let records: Vec<_> = reader.by_ref().flat_map(|batch| batch.unwrap().records).collect();
    let no_op = || NoOpRecord::default().into();
    assert_eq!(records, [no_op(), no_op(), TopicRecord::new("orders", TOPIC_ID).into()]);
    assert_eq!((reader.skipped().control, reader.skipped().by_type[&RecordType(20)]), (1, 1));
}

#[test]
fn a_cut_anywhere_in_the_last_batch_is_a_torn_tail_even_with_zeros_after_it() {
    let (first, last) = (batch(0, &[NO_OP]), batch(1, &[&topic()]));
    // The batch ends in zeros of its own, which the padding would put back.
    for (kept, zeros) in (1..last.len() - 2).flat_map(|kept| [(kept, 0), (kept, 70_000)]) {
        let (batches, error) = read(&[&first, &last[..kept], &vec![0; zeros]].concat());
        let error = error.unwrap();
        assert!(matches!(error.problem, Problem::Torn(_)), "{kept}: {error}");
        assert_eq!((batches.len(), error.position, error.offset), (1, first.len() as u64, Some(Offset(1))));
    }
}

#[test]
fn damage_to_any_byte_in_mid_file_is_never_taken_for_a_torn_tail() {
    let (first, middle) = (batch(0, &[NO_OP]), batch(1, &[&topic()]));
    let raft_epoch = 12..16;
    for at in (0..middle.len()).filter(|at| !raft_epoch.contains(at)) {
        let mut damaged = middle.clone();
        damaged[at] ^= 0x10;
        let (batches, error) = read(&[first.clone(), damaged, batch(2, &[NO_OP])].concat());
        let error = error.unwrap();
        assert!(matches!(error.problem, Problem::Corrupt(_) | Problem::Misplaced(_)), "{at}: {error}");
        assert_eq!((batches.len(), error.position), (1, first.len() as u64));
    }
}

#[test]
fn false_counts_are_refused_before_they_cost_memory() {
    let claiming = |records: i32, offsets: i32| {
        forged(forged(control(2, &[]), 57, &records.to_be_bytes()), 23, &(offsets - 1).to_be_bytes())
    };
    for (batch, complaint) in [
        (claiming(1, i32::MAX), "1 records for 2147483647 offsets"),
        (claiming(i32::MAX, i32::MAX), "the limit is 1000000"),
        (claiming(900_000, 900_000), "counts 900000 records but holds 1"),
        (claiming(0, 0), "0 records"),
        (forged(control(2, &[]), 8, &i32::MAX.to_be_bytes()), "the limit is 16777216"),
        (
            BatchBuilder::new().codec(Codec::Lz4).record(WallTime(7), None, Some(NO_OP)).build().into(),
            "compressed",
        ),
    ] {
        let error = read(&batch).1.unwrap().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn an_error_names_the_record_and_withholds_its_batch() {
    let (batches, error) = read(&batch(0, &[&topic(), &[1, 5, 3]]));
    assert_eq!((batches.len(), error.unwrap().offset), (0, Some(Offset(1))));
}

#[test]
fn a_snapshot_needs_its_header_and_its_footer() {
    let header = control(3, &[&[0, 0][..], &1234_i64.to_be_bytes(), &[0]].concat());
    let file = [header.clone(), batch(1, &[&topic(), NO_OP]), control(4, &[0, 0, 0])].concat();
    let reader = SnapshotReader::open(&file[..]).unwrap();
    assert_eq!(reader.last_timestamp(), Some(WallTime(1234)));
    let (snapshot, _) = reader.read(Offset(50)).unwrap();
    assert_eq!(snapshot.records, [TopicRecord::new("orders", TOPIC_ID).into()]);

    for kept in 0..file.len() {
        let error = SnapshotReader::open(&file[..kept]).and_then(|it| it.read(Offset(50))).unwrap_err();
        assert!(matches!(error.problem, Problem::Incomplete), "{kept}: {error}");
    }
    assert!(matches!(SnapshotReader::open(&file[header.len()..]).unwrap_err().problem, Problem::Corrupt(_)));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_value_gives_a_record_or_an_error_at_its_offset(
        kind in 0..30_u8,
        version in 0..5_u8,
        body in prop::collection::vec(prop_oneof![0..3_u8, any::<u8>()], 0..80),
    ) {
        let (batches, error) = read(&batch(0, &[NO_OP, &[&[1, kind, version], &body[..]].concat()]));
        match error {
            Some(error) => prop_assert_eq!(error.offset, Some(Offset(1))),
            None => prop_assert_eq!(batches[0].records.len(), 2),
        }
    }
}
