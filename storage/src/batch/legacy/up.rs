//! From a client's message set to the one batch that is stored for it.

use std::borrow::Cow;
use std::time::Duration;

use mootlog_base::{Bug, ErrorCode, Offset, Probes, WallTime};

use super::{Entry, Message, MessageFormat, entries};
use crate::batch::checked::{Rules, check_size};
use crate::{Batch, BatchBuilder, BatchError, BatchHeader, CheckedBatch, Codec, LogConfig, TimestampType};

/// Whether one partition's records are anything but a batch of magic 2. No records at all are an empty set.
pub fn is_message_set(records: &[u8]) -> bool {
    !matches!(entries(records).next(), Some(Ok(first)) if first.format().is_none())
}

/// The uncompressed batch that a sound set stands for, whatever its topic says. What it inflates comes out of `budget`.
pub fn peek_message_set(set: &[u8], budget: &mut usize) -> Option<Batch> {
    is_message_set(set).then_some(())?;
    let config =
        LogConfig { max_message_bytes: u32::MAX, timestamp_after_max: Duration::MAX, ..LogConfig::default() };
    let (records, _) = read(set, &config, WallTime(0), &Probes::default(), budget).ok()??;
    Batch::parse(records.build()).ok()
}

impl CheckedBatch {
    /// Checks a set of messages in format 0 or 1 as Kafka does, and makes one batch of them. An empty set gives none.
    ///
    /// The header beside it is that of [`peek_message_set`], by which an observer knows the set again.
    #[doc(hidden)]
    pub fn from_message_set(
        set: &[u8],
        config: &LogConfig,
        now: WallTime,
        probes: &Probes,
        budget: &mut usize,
    ) -> Result<Option<(BatchHeader, Self)>, BatchError> {
        let Some((records, codec)) = read(set, config, now, probes, budget)? else { return Ok(None) };
        codec.check_built()?;
        let (as_sent, _) = records.clone().finish();
        let mut batch = records.codec(codec).levels(config.compression_levels).build_checked();
        check_size(batch.header().size(), config, "once it is converted")?;
        if config.timestamp_type == TimestampType::LogAppendTime {
            batch.set_max_timestamp(now, true);
        }
        Ok(Some((as_sent, batch)))
    }
}

/// A set's records, numbered afresh, and the codec that they are to be stored in.
fn read(
    set: &[u8],
    config: &LogConfig,
    now: WallTime,
    probes: &Probes,
    budget: &mut usize,
) -> Result<Option<(BatchBuilder, Codec)>, BatchError> {
    let Some(first) = check_outer(set, config)? else { return Ok(None) };
    let wrapper = Some(first).filter(|it| it.codec != Codec::None);
    let inflated = wrapper.map(|wrapper| unwrap(&wrapper, budget)).transpose()?;
    let (messages, codec) = (inflated.as_deref().unwrap_or(set), config.compression.unwrap_or(first.codec));
    let is_forgotten = probes.planted(Bug::Kafka8722) && !could_keep_payload(&first, messages, codec);

    let (mut records, mut refusal) = (BatchBuilder::new(), None);
    for (index, entry) in (0..).zip(entries(messages)) {
        let entry = entry?;
        if wrapper.is_some() && !is_forgotten {
            entry.verify_checksum()?;
        }
        let message = entry.read()?;
        // A wrapper says whose time its messages have, and holds it if that is the broker's.
        let stamped = Some(wrapper.unwrap_or(message)).filter(|it| it.is_append_time);
        let timestamp = stamped.unwrap_or(message).timestamp;
        Rules::new(config, now, stamped.is_some()).judge(index, message.key, timestamp, &mut refusal);
        if timestamp < WallTime::NONE && refusal.is_none() {
            let reason = format!("message {index} has the negative timestamp {}", timestamp.0);
            return Err(BatchError::new(ErrorCode::UNKNOWN_SERVER_ERROR, reason));
        }
        records.push(timestamp, message.key, message.value);
    }
    refusal.map_or(Ok(Some((records, codec))), Err)
}

/// Checks the messages that are not inside a wrapper, and returns the first.
fn check_outer<'a>(set: &'a [u8], config: &LogConfig) -> Result<Option<Message<'a>>, BatchError> {
    let (mut count, mut has_wrapper) = (0, false);
    for entry in entries(set) {
        let entry = entry?;
        check_size(entry.0.len(), config, "as sent")?;
        if entry.format().is_some() {
            entry.verify_checksum()?;
        }
        (count, has_wrapper) = (count + 1, has_wrapper || entry.is_wrapper());
    }
    let Some(first) = entries(set).flatten().next() else { return Ok(None) };
    if has_wrapper && count > 1 {
        return Err(BatchError::invalid("a compressed message must be the only one of its set"));
    }
    entries(set).flatten().try_for_each(|entry| check_format(entry, first.format()))?;
    first.read().map(Some)
}

fn check_format(entry: Entry<'_>, format: Option<MessageFormat>) -> Result<(), BatchError> {
    if entry.format() == format { Ok(()) } else { Err(BatchError::invalid("the set mixes message formats")) }
}

/// A wrapper's messages, of which there is at least one. Their checksums are not looked at.
fn unwrap(wrapper: &Message<'_>, budget: &mut usize) -> Result<Vec<u8>, BatchError> {
    if wrapper.codec == Codec::Zstd {
        return Err(BatchError::invalid("zstd needs a batch of magic 2"));
    }
    let mut payload =
        Cow::from(wrapper.value.ok_or_else(|| BatchError::invalid("a compressed message is null"))?);
    if (wrapper.format, wrapper.codec) == (MessageFormat::V0, Codec::Lz4) {
        // The clients of format 0 disagree on this byte, so Kafka does not read it (KIP-57).
        wrapper.codec.set_header_checksum(payload.to_mut(), false);
    }
    let messages = wrapper.codec.decompress_within(&payload, budget)?;
    let mut last = None;
    for entry in entries(&messages) {
        let entry = entry?;
        check_format(entry, Some(wrapper.format))?;
        if entry.is_wrapper() {
            return Err(BatchError::invalid("a compressed message holds another"));
        }
        last = Some(entry.offset());
    }
    let last = last.ok_or_else(|| BatchError::invalid("a compressed message holds no messages"))?;
    if wrapper.format == MessageFormat::V1 && wrapper.offset != Offset::ZERO && wrapper.offset < last {
        let reason = format!("a compressed message at offset {} holds one at {last}", wrapper.offset);
        return Err(BatchError::invalid(reason));
    }
    Ok(messages)
}

/// Whether a log of format 1 would have kept the compressed bytes. Only then did Kafka 0.10 check the messages inside.
fn could_keep_payload(wrapper: &Message<'_>, messages: &[u8], codec: Codec) -> bool {
    let is_in_sequence =
        (0..).zip(entries(messages).flatten()).all(|(index, it)| it.offset() == Offset(index));
    wrapper.format == MessageFormat::V1 && wrapper.codec == codec && is_in_sequence
}
