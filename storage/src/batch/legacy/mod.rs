//! Message formats 0 and 1, which Kafka took and served until 4.0 (KIP-896). No log holds them: they are converted.
//!
//! A message set is a run of messages. A compressed one is a single wrapper, whose value is such a run.

mod down;
mod up;

use mootlog_base::{ErrorCode, Offset, WallTime};

pub use down::{Converted, convert_down};
pub use up::{is_message_set, peek_message_set};

use super::BatchError;
use super::header::{PREFIX, at};
use super::request::first_entry;
use crate::Codec;

const CODEC_BITS: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;

/// A format from before batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageFormat {
    /// It has no timestamps.
    V0 = 0,
    /// It has timestamps (KIP-32), and a wrapper's messages count from the first (KIP-31).
    V1 = 1,
}

/// A message whose checksum and fields have yet to be looked at.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a [u8]);

/// The whole entries of a set. As in Kafka, a last one that is cut short is dropped.
fn entries(mut set: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, BatchError>> {
    std::iter::from_fn(move || {
        let entry = first_entry(set).transpose()?;
        set = entry.as_ref().map_or(&[], |entry| &set[entry.len()..]);
        Some(entry.map(Entry))
    })
}

impl<'a> Entry<'a> {
    fn offset(self) -> Offset {
        Offset(self.0.first_chunk().copied().map_or(0, i64::from_be_bytes))
    }

    /// None for a batch.
    fn format(self) -> Option<MessageFormat> {
        [MessageFormat::V0, MessageFormat::V1].into_iter().find(|format| *format as u8 == self.0[at::MAGIC])
    }

    fn attributes(self) -> u8 {
        self.0[at::MAGIC + 1]
    }

    fn is_wrapper(self) -> bool {
        self.attributes() & CODEC_BITS != 0
    }

    fn verify_checksum(self) -> Result<(), BatchError> {
        if self.0[PREFIX..at::MAGIC] == crc_fast::crc32_iso_hdlc(&self.0[at::MAGIC..]).to_be_bytes() {
            return Ok(());
        }
        Err(BatchError::corrupt(format!("the message at offset {} has a wrong checksum", self.offset())))
    }

    /// As in Kafka, any negative length means null, and bytes after the value are ignored.
    fn read(self) -> Result<Message<'a>, BatchError> {
        fn sized<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
            let length = i32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?);
            usize::try_from(length).map_or(Some(None), |length| rest.split_off(..length).map(Some))
        }
        let read = || {
            let (format, mut rest) = (self.format()?, &self.0[at::MAGIC + 2..]);
            let timestamp = match format {
                MessageFormat::V0 => WallTime::NONE,
                MessageFormat::V1 => WallTime(i64::from_be_bytes(*rest.split_off(..8)?.first_chunk()?)),
            };
            Some(Message {
                format,
                offset: self.offset(),
                codec: *Codec::ALL.get(usize::from(self.attributes() & CODEC_BITS))?,
                is_append_time: format == MessageFormat::V1 && self.attributes() & LOG_APPEND_TIME != 0,
                timestamp,
                key: sized(&mut rest)?,
                value: sized(&mut rest)?,
            })
        };
        let reason = "a message has an unknown codec, or fields that exceed its length";
        read().ok_or_else(|| BatchError::new(ErrorCode::UNKNOWN_SERVER_ERROR, reason))
    }
}

#[derive(Clone, Copy)]
struct Message<'a> {
    format: MessageFormat,
    offset: Offset,
    codec: Codec,
    is_append_time: bool,
    timestamp: WallTime,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl Message<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let (start, has_time) = (out.len(), self.format == MessageFormat::V1);
        out.extend(self.offset.0.to_be_bytes());
        out.resize(start + at::MAGIC, 0);
        let time_type = if has_time && self.is_append_time { LOG_APPEND_TIME } else { 0 };
        out.extend([self.format as u8, self.codec as u8 | time_type]);
        if has_time {
            out.extend(self.timestamp.0.to_be_bytes());
        }
        for field in [self.key, self.value] {
            out.extend(field.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
            out.extend_from_slice(field.unwrap_or_default());
        }
        let entry = &mut out[start..];
        let (length, crc) = ((entry.len() - PREFIX) as u32, crc_fast::crc32_iso_hdlc(&entry[at::MAGIC..]));
        entry[at::LENGTH..PREFIX].copy_from_slice(&length.to_be_bytes());
        entry[PREFIX..at::MAGIC].copy_from_slice(&crc.to_be_bytes());
    }
}
