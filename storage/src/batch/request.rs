//! The cheap checks that Kafka makes of a Produce request before it looks at any log.

use mootlog_base::ErrorCode;

use super::header::{MAGIC, PREFIX, at};
use super::{BatchError, BatchHeader};
use crate::Codec;

/// The length of the smallest message of magic 0.
const MIN_LENGTH: i32 = 14;
const FIRST_VERSION_WITH_ZSTD: i16 = 7;

/// The batch or legacy message that `records` starts with, unless it is cut short.
pub(super) fn first_entry(records: &[u8]) -> Result<Option<&[u8]>, BatchError> {
    let Some(length) = records.get(at::LENGTH..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
    let length = i32::from_be_bytes(*length);
    if length < MIN_LENGTH {
        return Err(BatchError::corrupt(format!("a batch length of {length} is less than any header")));
    }
    match records.get(at::MAGIC) {
        Some(magic) if *magic > MAGIC => {
            Err(BatchError::corrupt(format!("the batch has unknown magic {magic}")))
        }
        _ => Ok(records.get(..PREFIX + length as usize)),
    }
}

/// The header of the first batch in one partition's `records`, for its producer and transactional flag.
///
/// `None` leaves it to [`check_produced`] to refuse the partition.
pub fn peek_produced(records: &[u8]) -> Result<Option<BatchHeader>, BatchError> {
    // Kafka reads these fields before it has checked that the batch is long enough to hold them.
    const READ_EARLY: usize = at::PRODUCER_ID + 8;
    match first_entry(records)?.filter(|entry| entry[at::MAGIC] == MAGIC) {
        Some(batch) if batch.len() < READ_EARLY => Err(BatchError::new(
            ErrorCode::UNKNOWN_SERVER_ERROR,
            format!("{} bytes are less than a batch header", batch.len()),
        )),
        batch => Ok(batch.and_then(|batch| BatchHeader::parse(batch).ok())),
    }
}

/// Checks that one partition's `records` are a single batch that this version of Produce may carry.
pub fn check_produced(records: &[u8], produce_version: i16) -> Result<(), BatchError> {
    let batch = first_batch(records)?;
    let is_zstd = BatchHeader::parse(batch).is_ok_and(|header| header.codec() == Some(Codec::Zstd));
    if is_zstd && produce_version < FIRST_VERSION_WITH_ZSTD {
        let reason = format!("zstd needs Produce v{FIRST_VERSION_WITH_ZSTD}, not v{produce_version}");
        return Err(BatchError::new(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, reason));
    }
    check_nothing_follows(&records[batch.len()..])
}

pub(super) fn first_batch(records: &[u8]) -> Result<&[u8], BatchError> {
    match first_entry(records)? {
        None => Err(BatchError::invalid("the partition's records hold no complete batch")),
        Some(batch) if batch[at::MAGIC] == MAGIC => Ok(batch),
        Some(old) => Err(BatchError::invalid(format!(
            "magic {} needs Produce v2 or older, which Kafka 4 lacks",
            old[at::MAGIC]
        ))),
    }
}

/// A part of a second batch is dropped in silence, as Kafka drops it.
pub(super) fn check_nothing_follows(rest: &[u8]) -> Result<(), BatchError> {
    match first_entry(rest)? {
        Some(_) => Err(BatchError::invalid("a request may carry only one batch for a partition")),
        None => Ok(()),
    }
}
