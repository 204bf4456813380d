//! Which batches a topic takes, and what it makes of them (KIP-32, KIP-937).

use mootlog_base::{ErrorCode, Offset, WallTime};
use mootlog_storage::{Batch, LogConfig, TimestampType};

use super::writes::PRODUCE;
use crate::models::{Verdict, must_have};

/// Whether no client may send such a batch to any topic.
pub(super) fn is_malformed(batch: &Batch) -> bool {
    batch.base_offset() != Offset::ZERO
        || batch.is_control()
        || (batch.producer_id().known().is_some() && batch.base_sequence() < 0)
}

/// What is wrong with a batch itself.
pub(super) fn flaw(batch: &Batch, config: &LogConfig, now: WallTime) -> Option<ErrorCode> {
    if is_malformed(batch) {
        return Some(ErrorCode::INVALID_RECORD);
    } else if batch.size() > config.max_message_bytes as usize {
        return Some(ErrorCode::MESSAGE_TOO_LARGE);
    } else if batch.verify_checksum().is_err() {
        return Some(ErrorCode::CORRUPT_MESSAGE);
    }
    let allowed = now - config.timestamp_before_max..=now + config.timestamp_after_max;
    let (mut lacks_key, mut is_untimely) = (false, false);
    let read = batch.for_each_record(|record| {
        let is_keyless = config.compact && record.key.is_none();
        lacks_key |= is_keyless;
        is_untimely |=
            !is_keyless && record.timestamp != WallTime::NONE && !allowed.contains(&record.timestamp);
    });
    match read {
        Err(error) => Some(error.code),
        Ok(()) if is_untimely && config.timestamp_type == TimestampType::CreateTime => {
            Some(ErrorCode::INVALID_TIMESTAMP)
        }
        Ok(()) if lacks_key => Some(ErrorCode::INVALID_RECORD),
        Ok(()) => (batch.size() > config.segment_bytes as usize && config.compression.is_none())
            .then_some(ErrorCode::RECORD_LIST_TOO_LARGE),
    }
}

/// A leader may change a batch's codec and its time, as the topic says, and nothing else.
pub(super) fn check_stored(sent: &Batch, stored: &Batch, config: &LogConfig, now: WallTime) -> Verdict {
    let has_append_time = config.timestamp_type == TimestampType::LogAppendTime;
    let time = if has_append_time { now } else { sent.max_timestamp() };
    let due = (config.compression.or(sent.codec()), has_append_time, time);
    must_have!(
        PRODUCE,
        "stored a batch with the codec and time",
        (stored.codec(), stored.is_log_append_time(), stored.max_timestamp()),
        due
    );
    let identity = |it: &Batch| {
        (it.producer_id(), it.producer_epoch(), it.base_sequence(), it.record_count(), it.is_transactional())
    };
    must_have!(PRODUCE, "stored a batch with the header", identity(stored), identity(sent));
    Ok(())
}
