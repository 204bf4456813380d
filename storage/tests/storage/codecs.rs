//! Frames are written as Kafka writes them, and read as Kafka reads them.

use mootlog_base::{ErrorCode, Rng};
use mootlog_storage::{BatchHeader, Codec, Hazard, InflateError};
use twox_hash::XxHash32;

use crate::batches::{check, stored, with_payload};
use crate::rig::{batch, config};

const SKIPPABLE: &[u8] = b"\x50\x2a\x4d\x18\x02\0\0\0hi";
const UNREADABLE: Result<(), ErrorCode> = Err(ErrorCode::UNKNOWN_SERVER_ERROR);

fn sample() -> Vec<u8> {
    batch(&format!("a=1 b={}", "tea".repeat(40))).build().into()
}

fn plain() -> Vec<u8> {
    sample()[BatchHeader::SIZE..].to_vec()
}

fn compress(codec: Codec, plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    codec.compress(plain, Default::default(), &mut out);
    out
}

/// What becomes of a payload. It must be the same whether the topic keeps it or unpacks it.
#[track_caller]
fn produce(codec: Codec, payload: &[u8]) -> Result<(), ErrorCode> {
    let wire = with_payload(&sample(), codec, payload);
    let [kept, rebuilt] = [(None, payload), (Some(Codec::None), &plain())].map(|(topic, expected)| {
        let checked =
            check(&wire, &config(|config| config.compression = topic)).map_err(|error| error.code)?;
        assert_eq!(stored(checked).bytes()[BatchHeader::SIZE..], *expected);
        Ok(())
    });
    assert_eq!(kept, rebuilt);
    kept
}

fn flipped(mut bytes: Vec<u8>, at: isize) -> Vec<u8> {
    let at = at.rem_euclid(bytes.len() as isize) as usize;
    bytes[at] ^= 1;
    bytes
}

/// A frame whose content size and content checksum, if it has them, are wrong.
fn lz4_frame(flags: u8, sizes: u8, blocks: &[&[u8]]) -> Vec<u8> {
    let mut frame = vec![0x04, 0x22, 0x4d, 0x18, flags, sizes];
    frame.extend(vec![9; if flags & 0x08 != 0 { 8 } else { 0 }]);
    frame.push((XxHash32::oneshot(0, &frame[4..]) >> 8) as u8);
    for block in blocks.iter().map(|block| lz4_flex::block::compress(block)) {
        frame.extend((block.len() as u32).to_le_bytes());
        frame.extend(&block);
        if flags & 0x10 != 0 {
            frame.extend(XxHash32::oneshot(0, &block).to_le_bytes());
        }
    }
    frame.extend(vec![0; if flags & 0x04 != 0 { 8 } else { 4 }]);
    frame
}

#[test]
fn frames_start_as_kafkas_do() {
    assert!(compress(Codec::Gzip, &plain()).starts_with(&[0x1f, 0x8b, 0x08]));
    assert!(compress(Codec::Snappy, &plain()).starts_with(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"));
    assert!(compress(Codec::Zstd, &plain()).starts_with(&[0x28, 0xb5, 0x2f, 0xfd]));
    assert_eq!(compress(Codec::Lz4, b"abc"), b"\x04\x22\x4d\x18\x60\x40\x82\x03\0\0\x80abc\0\0\0\0");
    let long = vec![1; 70_000];
    assert_eq!(compress(Codec::Lz4, &long), lz4_frame(0x60, 0x40, &[&long[..65536], &long[65536..]]));
}

#[test]
fn lz4_takes_exactly_the_headers_that_kafka_takes() {
    for bits in 0..=255 {
        let flags_are_good = bits & 0xe3 == 0x60;
        assert_eq!(
            produce(Codec::Lz4, &lz4_frame(bits, 0x40, &[&plain()])).is_ok(),
            flags_are_good,
            "FLG {bits:#x}"
        );
        let sizes_are_good = [0x40, 0x50, 0x60, 0x70].contains(&bits);
        assert_eq!(
            produce(Codec::Lz4, &lz4_frame(0x60, bits, &[&plain()])).is_ok(),
            sizes_are_good,
            "BD {bits:#x}"
        );
    }
    for at in [0, 6] {
        assert_eq!(produce(Codec::Lz4, &flipped(lz4_frame(0x60, 0x40, &[&plain()]), at)), UNREADABLE);
    }
}

#[test]
fn lz4_reads_one_frame_to_its_end_mark() {
    let (plain, frame) = (plain(), |blocks: &[&[u8]]| lz4_frame(0x60, 0x40, blocks));
    let (whole, (head, tail)) = (frame(&[&plain]), plain.split_at(50));
    assert_eq!(produce(Codec::Lz4, &frame(&[head, tail])), Ok(()));
    assert_eq!(produce(Codec::Lz4, &[&whole[..], b"more"].concat()), Ok(()));
    assert_eq!(
        produce(Codec::Lz4, &[frame(&[head]), frame(&[tail])].concat()),
        Err(ErrorCode::INVALID_RECORD)
    );
    assert_eq!(produce(Codec::Lz4, &[SKIPPABLE, &whole].concat()), UNREADABLE);
    assert_eq!(produce(Codec::Lz4, &frame(&[&[0; 65537]])), UNREADABLE);
}

#[test]
fn lz4_block_checksums_are_verified_and_reported() {
    let frame = lz4_frame(0x70, 0x40, &[&plain()]);
    let checked = check(&with_payload(&sample(), Codec::Lz4, &frame), &config(|_| {})).unwrap();
    assert_eq!(checked.hazard(), Some(Hazard::Lz4BlockChecksums));
    assert_eq!(produce(Codec::Lz4, &flipped(frame, -5)), UNREADABLE);
}

#[test]
fn gzip_and_zstd_take_several_frames_and_verify_them() {
    let plain = plain();
    for codec in [Codec::Gzip, Codec::Zstd] {
        assert_eq!(
            produce(codec, &[compress(codec, &plain[..50]), compress(codec, &plain[50..])].concat()),
            Ok(())
        );
        assert_eq!(produce(codec, &flipped(compress(codec, &plain), 0)), UNREADABLE);
    }
    assert_eq!(produce(Codec::Zstd, &[SKIPPABLE, &compress(Codec::Zstd, &plain)].concat()), Ok(()));
    assert_eq!(produce(Codec::Gzip, &[&compress(Codec::Gzip, &plain)[..], b"padding"].concat()), Ok(()));
    for at in [-1, -5] {
        assert_eq!(produce(Codec::Gzip, &flipped(compress(Codec::Gzip, &plain), at)), UNREADABLE);
    }
}

#[test]
fn snappy_is_raw_or_xerial() {
    let (plain, xerial) = (plain(), |plain| compress(Codec::Snappy, plain));
    let raw = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
    assert_eq!(produce(Codec::Snappy, &raw), Ok(()));
    assert_eq!(
        produce(Codec::Snappy, &[&xerial(&plain[..50])[..], &xerial(&plain[50..])[16..]].concat()),
        Ok(())
    );
    assert_eq!(produce(Codec::Snappy, &[xerial(&plain[..50]), xerial(&plain[50..])].concat()), Ok(()));
    assert_eq!(produce(Codec::Snappy, &raw[..raw.len() - 1]), UNREADABLE);
    assert_eq!(produce(Codec::Snappy, b"\xff\x06\0\0sNaPpY"), UNREADABLE);
    assert_eq!(produce(Codec::Snappy, b"\xff\xff\xff\xff\x0f"), UNREADABLE);
}

#[test]
fn no_codec_takes_a_payload_that_is_cut_short() {
    for codec in Codec::ALL {
        let payload = compress(codec, &plain());
        for length in 0..payload.len() {
            assert!(produce(codec, &payload[..length]).is_err(), "{codec} cut at {length}");
        }
        if codec != Codec::None {
            assert_eq!(produce(codec, &payload[..payload.len() - 4]), UNREADABLE);
        }
    }
}

#[test]
fn inflation_stops_at_the_limit() {
    let mut rng = Rng::new(1, "noise");
    let plain: Vec<u8> = (0..150_000).map(|at| if at < 70_000 { rng.next_u64() as u8 } else { 0 }).collect();
    for codec in Codec::ALL {
        let payload = compress(codec, &plain);
        assert_eq!(codec.decompress(&payload, plain.len()).as_ref(), Ok(&plain));
        assert_eq!(codec.decompress(&payload, plain.len() - 1), Err(InflateError::TooLarge(plain.len() - 1)));
    }
}
