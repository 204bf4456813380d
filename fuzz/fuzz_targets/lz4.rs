//! No frame panics the LZ4 reader or takes it past its limit, and what we write reads back.

#![no_main]

use mootlog_storage::{Codec, CompressionLevels};

const LIMIT: usize = 1 << 20;
/// A fuzzer would seldom guess a header's checksum.
const HEADER: &[u8] = &[0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    for frame in [input, &[HEADER, input].concat()] {
        assert!(!Codec::Lz4.decompress(frame, LIMIT).is_ok_and(|plain| plain.len() > LIMIT));
    }
    let mut frame = Vec::new();
    Codec::Lz4.compress(input, CompressionLevels::default(), &mut frame);
    assert_eq!(Codec::Lz4.decompress(&frame, input.len()).as_deref(), Ok(input));
});
