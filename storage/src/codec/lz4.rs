//! LZ4 frames. General readers differ from Kafka's both ways: they take linked blocks, and they verify the
//! content checksum. So the frame is handled here, and only blocks by a library.

use twox_hash::XxHash32;

use super::{InflateError, LZ4_BLOCK_CHECKSUMS, malformed};

const MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];
const VERSION_1: u8 = 0x40;
const INDEPENDENT_BLOCKS: u8 = 0x20;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const BLOCKS_OF_64_KIB: u8 = 0x40;
const STORED_RAW: u32 = 1 << 31;
/// No block inflates by more than this factor.
const MAX_RATIO: usize = 255;

fn header_checksum(descriptor: &[u8]) -> u8 {
    (XxHash32::oneshot(0, descriptor) >> 8) as u8
}

/// The length of the descriptor that begins with these flags.
fn descriptor_length(flags: Option<&u8>) -> usize {
    if flags.is_some_and(|flags| flags & CONTENT_SIZE != 0) { 10 } else { 2 }
}

pub(super) fn set_header_checksum(frame: &mut [u8], covers_magic: bool) {
    let end = MAGIC.len() + descriptor_length(frame.get(MAGIC.len()));
    if let Some((header, [checksum, ..])) = frame.split_at_mut_checked(end) {
        *checksum = header_checksum(if covers_magic { header } else { &header[MAGIC.len()..] });
    }
}

/// Writes no block checksums, on which some consumers have choked.
pub(super) fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let descriptor = [VERSION_1 | INDEPENDENT_BLOCKS, BLOCKS_OF_64_KIB];
    out.extend(MAGIC);
    out.extend(descriptor);
    out.push(header_checksum(&descriptor));
    for block in plain.chunks(64 << 10) {
        let packed = lz4_flex::block::compress(block);
        let (flag, stored) = if packed.len() < block.len() { (0, &packed[..]) } else { (STORED_RAW, block) };
        out.extend((stored.len() as u32 | flag).to_le_bytes());
        out.extend_from_slice(stored);
    }
    out.extend([0; 4]);
}

pub(super) fn decompress(mut frame: &[u8], limit: usize, plain: &mut Vec<u8>) -> Result<(), InflateError> {
    let (flags, max_block) = read_header(&mut frame)?;
    let mut scratch = Vec::new();
    loop {
        let word = take_u32(&mut frame)?;
        let size = (word & !STORED_RAW) as usize;
        if size == 0 {
            // Kafka skips the content checksum unread, and never looks at what follows.
            return take(&mut frame, if flags & CONTENT_CHECKSUM != 0 { 4 } else { 0 }).map(drop);
        }
        if size > max_block {
            return Err(malformed(format!("a block of {size} bytes in a frame that allows {max_block}")));
        }
        let stored = take(&mut frame, size)?;
        if flags & LZ4_BLOCK_CHECKSUMS != 0 && take_u32(&mut frame)? != XxHash32::oneshot(0, stored) {
            return Err(malformed("wrong block checksum"));
        }
        let block = if word & STORED_RAW != 0 {
            stored
        } else {
            scratch.resize(scratch.len().max(max_block.min(size * MAX_RATIO)), 0);
            let length = lz4_flex::block::decompress_into(stored, &mut scratch).map_err(malformed)?;
            &scratch[..length]
        };
        if block.len() > limit - plain.len() {
            return Err(InflateError::TooLarge(limit));
        }
        plain.extend_from_slice(block);
    }
}

/// The frame's flags and the size of its largest block.
fn read_header(frame: &mut &[u8]) -> Result<(u8, usize), InflateError> {
    if take(frame, MAGIC.len())? != MAGIC {
        return Err(malformed("not an LZ4 frame"));
    }
    let descriptor = take(frame, descriptor_length(frame.first()))?;
    let (flags, sizes) = (descriptor[0], descriptor[1]);
    if flags & 0xc3 != VERSION_1 {
        Err(malformed("the frame has an unknown version, a reserved flag or a dictionary"))
    } else if flags & INDEPENDENT_BLOCKS == 0 {
        Err(malformed("the frame has linked blocks, and Kafka reads only independent ones"))
    } else if sizes & 0xcf != BLOCKS_OF_64_KIB {
        Err(malformed("the frame has an invalid block size"))
    } else if take(frame, 1)? != [header_checksum(descriptor)] {
        Err(malformed("wrong frame header checksum"))
    } else {
        Ok((flags, 1 << (8 + 2 * (sizes >> 4))))
    }
}

fn take<'a>(frame: &mut &'a [u8], count: usize) -> Result<&'a [u8], InflateError> {
    frame.split_off(..count).ok_or_else(|| malformed("the frame is cut short"))
}

fn take_u32(frame: &mut &[u8]) -> Result<u32, InflateError> {
    take(frame, 4).map(|word| u32::from_le_bytes([word[0], word[1], word[2], word[3]]))
}
