//! gzip, as Java reads it.

use std::io::{self, Write};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;

use super::{InflateError, read_bounded};

const MEMBER_START: [u8; 3] = [0x1f, 0x8b, 0x08];

pub(super) fn compress(plain: &[u8], level: i32, out: &mut Vec<u8>) -> io::Result<()> {
    let level = u32::try_from(level).map_or(6, |level| level.min(9));
    let mut encoder = GzEncoder::new(out, Compression::new(level));
    encoder.write_all(plain).and_then(|()| encoder.try_finish())
}

/// This takes further members, and ignores anything else after the first.
pub(super) fn decompress(payload: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    let mut rest = payload;
    loop {
        read_bounded(GzDecoder::new(&mut rest), limit, plain)?;
        if !rest.starts_with(&MEMBER_START) {
            return Ok(());
        }
    }
}
