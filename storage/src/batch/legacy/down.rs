//! From stored batches to the message set that an old consumer reads.

use std::borrow::Cow;

use bytes::Bytes;
use mootlog_base::{ErrorCode, Offset, WallTime};

use super::{Message, MessageFormat};
use crate::batch::{known_codec, walk};
use crate::{Batch, BatchError, BatchHeader, Chunks, Codec, InflateError, MAX_INFLATED_BYTES};

/// What [`convert_down`] made of a read.
#[derive(Clone, Debug)]
pub struct Converted {
    /// The message set.
    pub messages: Bytes,
    /// The batches that it stands for, which are the first of those that were read.
    pub batches: Chunks,
}

/// Converts what was read at `from`. Headers and markers are dropped, and every transaction's records are kept.
///
/// The set is no longer than `stored`, unless its first batch is. It ends before a batch that cannot be converted,
/// which is an error once it comes first. What it inflates comes out of `budget`.
pub fn convert_down(
    stored: &Chunks,
    format: MessageFormat,
    from: Offset,
    budget: &mut usize,
) -> Result<Converted, BatchError> {
    let (mut out, mut batches) = (Vec::new(), Chunks::new());
    for batch in stored.batches() {
        let start = out.len();
        match batch.and_then(|batch| convert(&batch, format, from, budget, &mut out).map(|()| batch)) {
            Ok(batch) if start == 0 || out.len() <= stored.len() => batches.push(batch.bytes().clone()),
            // A partition whose turn comes after the budget is spent waits for the next request.
            Err(error) if start == 0 && *budget > 0 => return Err(error),
            Ok(_) | Err(_) => {
                out.truncate(start);
                break;
            }
        }
    }
    Ok(Converted { messages: out.into(), batches })
}

fn convert(
    batch: &Batch,
    format: MessageFormat,
    from: Offset,
    budget: &mut usize,
    out: &mut Vec<u8>,
) -> Result<(), BatchError> {
    // The messages get checksums of their own, which would hide any damage from the consumer.
    batch.verify_checksum()?;
    let (codec, payload) = (known_codec(batch)?, &batch.bytes()[BatchHeader::SIZE..]);
    let records = match codec {
        _ if batch.is_control() => return Ok(()),
        Codec::Zstd => {
            let reason = "the old message formats have no zstd";
            return Err(BatchError::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, reason));
        }
        Codec::None => Cow::from(payload),
        Codec::Gzip | Codec::Snappy | Codec::Lz4 => codec.decompress_within(payload, budget)?.into(),
    };
    let blank = Message {
        format,
        offset: Offset::NONE,
        codec: Codec::None,
        is_append_time: batch.is_log_append_time(),
        timestamp: WallTime::NONE,
        key: None,
        value: None,
    };
    let (mut plain, mut wrapper, mut first) = (Vec::new(), Message { codec, ..blank }, None);
    walk(batch, &records, |_, record| {
        let offset = record.offset(batch);
        // Tiny records grow fivefold, so the limit on a batch's records holds for its messages as well.
        if (codec == Codec::None && offset < from) || plain.len() > MAX_INFLATED_BYTES {
            return;
        }
        (wrapper.offset, wrapper.timestamp) = (offset, wrapper.timestamp.max(record.timestamp));
        let is_relative = codec != Codec::None && format == MessageFormat::V1;
        let offset = if is_relative { Offset(offset.0 - first.get_or_insert(offset).0) } else { offset };
        Message { offset, timestamp: record.timestamp, key: record.key, value: record.value, ..blank }
            .write(&mut plain);
    })?;
    if plain.len() > MAX_INFLATED_BYTES {
        return Err(InflateError::TooLarge(MAX_INFLATED_BYTES).into());
    }
    if codec == Codec::None || plain.is_empty() {
        out.append(&mut plain);
        return Ok(());
    }
    let mut packed = Vec::new();
    codec.compress(&plain, Default::default(), &mut packed);
    codec.set_header_checksum(&mut packed, format == MessageFormat::V0);
    Message { value: Some(&packed), ..wrapper }.write(out);
    Ok(())
}
