//! What a leader accepts from a client. Each case runs down the paths that reuse a batch and those that rebuild it.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use mootlog_base::{ErrorCode, Offset, Probes, ProducerEpoch, ProducerId, WallTime};
use mootlog_storage::{
    Batch, BatchBuilder, BatchError, BatchHeader, Batches, CheckedBatch, Chunks, Codec, Hazard, LogConfig,
    Origin, Record, RecordHeader, TimestampType, check_produced, peek_produced,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::rig::{FromProducer, HOUR, NOW, Rig, all_batches, batch, config, seeded};

/// The codec sent, and the topic's.
const PATHS: [(Codec, Option<Codec>); 5] = [
    (Codec::None, None),
    (Codec::Gzip, None),
    (Codec::None, Some(Codec::Lz4)),
    (Codec::Gzip, Some(Codec::Zstd)),
    (Codec::Snappy, Some(Codec::None)),
];

/// Gives a batch another payload, with the length and checksum to match.
pub(crate) fn with_payload(plain: &[u8], codec: Codec, payload: &[u8]) -> Vec<u8> {
    let mut wire = [&plain[..BatchHeader::SIZE], payload].concat();
    wire[22] |= codec as u8;
    let (length, checksum) = (wire.len() as u32 - 12, crc_fast::crc32_iscsi(&wire[21..]));
    wire[8..12].copy_from_slice(&length.to_be_bytes());
    wire[17..21].copy_from_slice(&checksum.to_be_bytes());
    wire
}

fn packed(plain: &[u8], codec: Codec) -> Vec<u8> {
    let mut payload = Vec::new();
    codec.compress(&plain[BatchHeader::SIZE..], Default::default(), &mut payload);
    with_payload(plain, codec, &payload)
}

pub(crate) fn check(wire: &[u8], config: &LogConfig) -> Result<CheckedBatch, BatchError> {
    CheckedBatch::from_client(BytesMut::from(wire), config, NOW, &Probes::default())
}

pub(crate) fn stored(checked: CheckedBatch) -> Batch {
    let mut rig = Rig::plain();
    rig.log.append_as_leader(checked, rig.epoch, Origin::Coordinator, rig.now).unwrap();
    all_batches(&rig.log).remove(0)
}

fn paths(edit: impl Fn(&mut LogConfig)) -> [(Codec, Arc<LogConfig>); 5] {
    PATHS.map(|(sent, topic)| {
        let settings = config(|config| {
            config.compression = topic;
            edit(config);
        });
        (sent, settings)
    })
}

fn two_records() -> Vec<u8> {
    batch("a=1 b=2").build().into()
}

/// `forge` runs before compression and the checksum, `damage` after.
#[track_caller]
fn assert_refused(code: ErrorCode, forge: impl Fn(&mut Vec<u8>), damage: impl Fn(&mut Vec<u8>)) {
    for (codec, config) in paths(|_| {}) {
        let mut plain = two_records();
        forge(&mut plain);
        let mut wire = packed(&plain, codec);
        damage(&mut wire);
        assert_eq!(check(&wire, &config).unwrap_err().code, code, "{codec} into {:?}", config.compression);
    }
}

fn set(at: usize, value: i32) -> impl Fn(&mut Vec<u8>) {
    move |wire| wire[at..at + 4].copy_from_slice(&value.to_be_bytes())
}

#[test]
fn any_flipped_bit_under_the_checksum_is_corruption() {
    for (codec, config) in paths(|_| {}) {
        let sound = packed(&two_records(), codec);
        for bit in 17 * 8..sound.len() * 8 {
            let mut wire = sound.clone();
            wire[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(
                check(&wire, &config).unwrap_err().code,
                ErrorCode::CORRUPT_MESSAGE,
                "{codec}, bit {bit}"
            );
        }
    }
}

#[test]
fn the_records_must_be_exactly_one_batch_of_magic_2() {
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, Vec::clear);
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, |wire| wire.truncate(10));
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, |wire| wire.truncate(wire.len() - 1));
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, |wire| wire.extend_from_within(..));
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, set(8, 1000));
    assert_refused(ErrorCode::INVALID_RECORD, |_| {}, |wire| wire[16] = 1);
    assert_refused(ErrorCode::CORRUPT_MESSAGE, |_| {}, |wire| wire[16] = 3);
    assert_refused(ErrorCode::CORRUPT_MESSAGE, |_| {}, set(8, -1));
    assert_refused(ErrorCode::CORRUPT_MESSAGE, |_| {}, set(8, 13));
    for (codec, config) in paths(|_| {}) {
        let mut wire = packed(&two_records(), codec);
        wire.extend_from_within(..30);
        assert_eq!(stored(check(&wire, &config).unwrap()).records().unwrap().len(), 2);
    }
}

#[test]
fn header_fields_must_agree() {
    let invalid = |forge: &dyn Fn(&mut Vec<u8>)| assert_refused(ErrorCode::INVALID_RECORD, forge, |_| {});
    invalid(&set(4, 5));
    invalid(&set(23, -1));
    invalid(&set(23, 2));
    invalid(&set(57, -1));
    invalid(&|wire| wire[22] |= 0x20);
    invalid(&|wire| wire[43] = 0);
    invalid(&|wire| *wire = BatchBuilder::new().build().into());
    for count in [1, 3, i32::MAX] {
        invalid(&|wire| [set(57, count), set(23, count - 1)].iter().for_each(|edit| edit(wire)));
    }
    invalid(&|wire| wire.push(0));
    invalid(&|wire| wire.truncate(wire.len() - 2));
    assert_refused(ErrorCode::UNKNOWN_SERVER_ERROR, |wire| wire[22] = 7, |_| {});
}

#[test]
fn a_records_fields_must_fill_it() {
    // Zigzag: 1 is null, 2 is one, 100 is fifty.
    let malformed: [&[u8]; 7] =
        [&[100, 1, 0], &[1, 100, 0], &[1, 1, 1], &[1, 1, 2], &[1, 1, 2, 1, 1], &[1, 1, 0, 0], &[0xff; 6]];
    for fields in malformed {
        let forge = |wire: &mut Vec<u8>| {
            *wire = [&batch("a").build()[..61], &[2 * (3 + fields.len() as u8), 0, 0, 0], fields].concat();
        };
        assert_refused(ErrorCode::INVALID_RECORD, forge, |_| {});
    }
}

#[test]
fn bad_records_are_listed_and_a_timestamp_sets_the_code() {
    let with = |records: &[(WallTime, bool)]| {
        let add = |batch: BatchBuilder, &(time, keyed): &(WallTime, bool)| {
            batch.record(time, keyed.then_some(b""), None)
        };
        records.iter().fold(BatchBuilder::new(), add).build()
    };
    for (codec, config) in paths(|config| (config.compact, config.timestamp_before_max) = (true, 5 * HOUR)) {
        let refusal = |records: &[(WallTime, bool)]| {
            let error = check(&packed(&with(records), codec), &config).err()?;
            Some((error.code, error.records.iter().map(|record| record.index).collect::<Vec<_>>()))
        };
        assert_eq!(refusal(&[(NOW - 5 * HOUR, true), (NOW + HOUR, true), (WallTime::NONE, true)]), None);
        assert_eq!(
            refusal(&[(NOW, true), (NOW + 2 * HOUR, false)]),
            Some((ErrorCode::INVALID_RECORD, vec![1]))
        );
        let mixed = [(NOW, false), (NOW, true), (NOW - 6 * HOUR, true), (NOW + 2 * HOUR, true)];
        assert_eq!(refusal(&mixed), Some((ErrorCode::INVALID_TIMESTAMP, vec![0, 2, 3])));
    }
}

#[test]
fn the_leader_sets_the_max_timestamp() {
    let times =
        |batch: &Batch| batch.records().unwrap().iter().map(|record| record.timestamp.0).collect::<Vec<_>>();
    let records = [20, 50, 10]
        .into_iter()
        .fold(BatchBuilder::new(), |batch, time| batch.record(WallTime(time), None, None));
    let mut plain = Vec::from(records.build());
    set(39, 999)(&mut plain);
    for (codec, config) in paths(|_| {}) {
        let batch = stored(check(&packed(&plain, codec), &config).unwrap());
        assert_eq!((batch.max_timestamp().0, times(&batch)), (50, vec![20, 50, 10]));
    }
    for (codec, config) in paths(|config| config.timestamp_type = TimestampType::LogAppendTime) {
        let batch = stored(check(&packed(&plain, codec), &config).unwrap());
        assert_eq!((batch.is_log_append_time(), times(&batch)), (true, vec![NOW.0; 3]));
        assert_eq!(check(batch.bytes(), &config).unwrap_err().code, ErrorCode::INVALID_TIMESTAMP);
    }
}

#[test]
fn odd_offset_deltas_are_kept_refused_or_renumbered() {
    let mut plain = two_records();
    let second_delta = plain.len() - 6;
    plain[second_delta] = 10;
    let outcomes = paths(|_| {}).map(|(codec, config)| {
        let checked = check(&packed(&plain, codec), &config).map_err(|error| error.code)?;
        Ok((checked.hazard(), stored(checked).records().unwrap()[1].offset))
    });
    assert_eq!(
        outcomes[..2],
        [Ok((Some(Hazard::OffsetDeltas), Offset(5))), Err(ErrorCode::UNKNOWN_SERVER_ERROR)]
    );
    assert_eq!(outcomes[2..], [Ok((None, Offset(1))); 3]);
}

#[test]
fn a_batch_with_an_incomplete_producer_is_stored_but_not_rebuilt() {
    for builder in
        [batch("a=1").transactional(), batch("a=1").producer(ProducerId(3), ProducerEpoch::NONE, 0)]
    {
        let plain = builder.build();
        for (codec, config) in paths(|_| {}) {
            let refusal = check(&packed(&plain, codec), &config).err().map(|error| error.code);
            assert_eq!(refusal, config.compression.map(|_| ErrorCode::UNKNOWN_SERVER_ERROR));
        }
    }
}

#[test]
fn the_size_limit_holds_as_sent_and_as_stored() {
    let large = || BatchBuilder::new().record(NOW, None, Some(&[7; 930]));
    let outcome = |sent, topic, limit| {
        let config = config(|config| (config.compression, config.max_message_bytes) = (topic, limit));
        check(&large().codec(sent).build(), &config).err().map(|error| error.code)
    };
    assert_eq!(large().size(), 1000);
    assert_eq!([outcome(Codec::None, None, 1000), outcome(Codec::Gzip, None, 999)], [None; 2]);
    for (sent, topic) in
        [(Codec::None, None), (Codec::None, Some(Codec::Gzip)), (Codec::Gzip, Some(Codec::None))]
    {
        assert_eq!(outcome(sent, topic, 999), Some(ErrorCode::MESSAGE_TOO_LARGE));
    }
}

#[test]
fn a_kept_batch_is_never_copied() {
    let wire = batch("a=1").build_mut();
    let address = wire.as_ptr();
    let checked = CheckedBatch::from_client(wire, &LogConfig::default(), NOW, &Probes::default()).unwrap();
    assert_eq!(stored(checked).bytes().as_ptr(), address);
}

#[test]
fn requests_are_screened_before_any_log() {
    let zstd = batch("a=1").codec(Codec::Zstd).by(4, 2, 0).transactional().build();
    let header = peek_produced(&zstd).unwrap().unwrap();
    assert_eq!((header.producer_id().0, header.producer_epoch().0, header.is_transactional()), (4, 2, true));
    assert_eq!(check_produced(&zstd, 7), Ok(()));
    assert_eq!(check_produced(&zstd, 6).unwrap_err().code, ErrorCode::UNSUPPORTED_COMPRESSION_TYPE);
    assert_eq!(check_produced(&zstd.repeat(2), 7).unwrap_err().code, ErrorCode::INVALID_RECORD);
    assert_eq!(peek_produced(&zstd[..40]), Ok(None));
    for (length, code) in [(13, ErrorCode::CORRUPT_MESSAGE), (30, ErrorCode::UNKNOWN_SERVER_ERROR)] {
        let mut wire = zstd.to_vec();
        set(8, length)(&mut wire);
        assert_eq!(peek_produced(&wire).unwrap_err().code, code);
    }
}

#[test]
fn batches_are_found_wherever_the_pieces_end() {
    let wire = Bytes::from(two_records().repeat(3));
    for piece in 1..wire.len() {
        let chunks: Chunks = wire[..wire.len() - 1].chunks(piece).map(Bytes::copy_from_slice).collect();
        let mut batches = Batches::new(chunks);
        assert_eq!(
            batches.by_ref().map(|batch| batch.unwrap().bytes().to_vec()).collect::<Vec<_>>(),
            vec![two_records(); 2]
        );
        assert_eq!(batches.remaining(), wire.len() / 3 - 1);
    }
}

fn any_record() -> impl Strategy<Value = Record> {
    let bytes = || vec(any::<u8>(), 0..150).prop_map(Bytes::from);
    let header = (bytes(), prop::option::of(bytes())).prop_map(|(key, value)| RecordHeader { key, value });
    (-1..NOW.0, prop::option::of(bytes()), prop::option::of(bytes()), vec(header, 0..3)).prop_map(
        |(time, key, value, headers)| Record {
            offset: Offset::ZERO,
            timestamp: WallTime(time),
            key,
            value,
            headers,
        },
    )
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn records_and_producer_survive_any_pair_of_codecs(mut records in vec(any_record(), 1..5), sent in 0..5usize, topic in 0..5usize) {
        let mut builder = BatchBuilder::new().codec(Codec::ALL[sent]).by(3, 1, 8).transactional();
        for (offset, record) in (0..).zip(&mut records) {
            record.offset = Offset(offset);
            builder.push_record(record);
        }
        let batch = stored(check(&builder.build(), &config(|config| config.compression = Some(Codec::ALL[topic]))).unwrap());
        prop_assert_eq!(batch.codec(), Some(Codec::ALL[topic]));
        prop_assert_eq!((batch.producer_id().0, batch.base_sequence(), batch.is_transactional()), (3, 8, true));
        prop_assert_eq!(batch.records().unwrap(), records);
    }

    #[test]
    fn whatever_is_accepted_can_be_read(edits in vec((21..79usize, any::<u8>()), 1..4)) {
        let mut plain = two_records();
        edits.into_iter().for_each(|(at, byte)| plain[at] = byte);
        for (codec, config) in paths(|_| {}) {
            if let Ok(checked) = check(&packed(&plain, codec), &config) {
                prop_assert_eq!(stored(checked).records().unwrap().len(), 2);
            }
        }
    }
}

#[test]
fn the_batches_of_a_request_share_one_budget_for_inflating() {
    let plain = BatchBuilder::new().record(NOW, None, Some(&[0; 1000])).build();
    let (config, probes) = (LogConfig::default(), Probes::default());
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd] {
        let mut budget = 2500;
        let codes = [codec, codec, codec, Codec::None].map(|codec| {
            let wire = BytesMut::from(&packed(&plain, codec)[..]);
            CheckedBatch::from_client_within(wire, &config, NOW, &probes, &mut budget).err().map(|it| it.code)
        });
        assert_eq!(codes, [None, None, Some(ErrorCode::MESSAGE_TOO_LARGE), None], "{codec}");
    }
}
