//! Snappy: the Java client's xerial stream, or the single raw block that other clients send.

use super::{InflateError, malformed};

const MAGIC: &[u8] = b"\x82SNAPPY\0";
const VERSIONS: [u8; 8] = [0, 0, 0, 1, 0, 0, 0, 1];
/// No block inflates by more than this factor.
const MAX_RATIO: usize = 32;

pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
    out.extend(MAGIC);
    out.extend(VERSIONS);
    let mut encoder = snap::raw::Encoder::new();
    for block in plain.chunks(32 << 10) {
        let packed = encoder.compress_vec(block)?;
        out.extend((packed.len() as u32).to_be_bytes());
        out.extend(packed);
    }
    Ok(())
}

pub(super) fn decompress(mut payload: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    if !payload.starts_with(MAGIC) {
        return decompress_block(payload, limit, plain);
    }
    let cut_short = || malformed("the xerial stream is cut short");
    while let Some((length, rest)) = payload.split_first_chunk() {
        // Streams may follow one another, each with its own header.
        if payload.starts_with(MAGIC) {
            payload = payload.get(MAGIC.len() + VERSIONS.len()..).ok_or_else(cut_short)?;
            continue;
        }
        let (block, rest) =
            rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(cut_short)?;
        decompress_block(block, limit, plain)?;
        payload = rest;
    }
    Ok(())
}

fn decompress_block(block: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    let (start, length) = (plain.len(), snap::raw::decompress_len(block).map_err(malformed)?);
    if length / MAX_RATIO > block.len() {
        return Err(malformed(format!("a block of {} bytes claims to hold {length}", block.len())));
    }
    if length > limit - start {
        return Err(InflateError::TooLarge(limit));
    }
    plain.resize(start + length, 0);
    snap::raw::Decoder::new().decompress(block, &mut plain[start..]).map(drop).map_err(malformed)
}
