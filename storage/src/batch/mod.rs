//! Record batches of magic 2: reading, building and checking them.

mod builder;
mod checked;
mod error;
mod header;
mod legacy;
mod record;
mod request;

use std::borrow::Cow;
use std::ops::Deref;

use bytes::Bytes;
use mootlog_base::{ErrorCode, LeaderEpoch, Offset};

pub use builder::BatchBuilder;
pub(crate) use checked::check_size;
pub use checked::{CheckedBatch, Hazard};
pub use error::{BatchError, RecordError};
pub use header::BatchHeader;
pub use legacy::{Converted, MessageFormat, convert_down, is_message_set, peek_message_set};
pub(crate) use record::{RawRecord, walk};
pub use record::{Record, RecordHeader};
pub use request::{check_produced, peek_produced};

use crate::chunks::Cursor;
use crate::{Chunks, Codec, MAX_INFLATED_BYTES};

/// How a transaction ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marker {
    /// Its records are to be skipped.
    Abort = 0,
    /// Its records count.
    Commit = 1,
}

/// One whole batch, as stored or fetched. It has the accessors of its [`BatchHeader`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    header: BatchHeader,
    bytes: Bytes,
}

impl Batch {
    /// The batch at the start of `bytes`. Its checksum is not looked at.
    pub fn parse(mut bytes: Bytes) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(&bytes)?;
        if bytes.len() < header.size() {
            let reason = format!("a batch of {} bytes is cut short after {}", header.size(), bytes.len());
            return Err(BatchError::corrupt(reason));
        }
        bytes.truncate(header.size());
        Ok(Self { header, bytes })
    }

    /// The header.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The whole batch.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// Checks the CRC.
    pub fn verify_checksum(&self) -> Result<(), BatchError> {
        header::verify_checksum(&self.header, &self.bytes)
    }

    /// Decodes the records, inflating at most [`MAX_INFLATED_BYTES`]. The checksum is not looked at.
    pub fn records(&self) -> Result<Vec<Record>, BatchError> {
        // The count is not yet known to be true.
        let mut records = Vec::with_capacity(self.record_count().clamp(0, 1024) as usize);
        self.for_each_record(|record| records.push(record))?;
        Ok(records)
    }

    /// Like [`Batch::records`], without holding them all. On an error, some may have been visited.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record)) -> Result<(), BatchError> {
        let payload = self.payload()?;
        walk(&self.header, &payload, |_, record| visit(record.share(&self.header, &payload)))
    }

    /// Like [`Batch::for_each_record`], but it only lends each record's offset and value, which is faster.
    #[inline]
    pub fn for_each_value(&self, mut visit: impl FnMut(Offset, Option<&[u8]>)) -> Result<(), BatchError> {
        walk(&self.header, &self.payload()?, |_, record| visit(record.offset(&self.header), record.value))
    }

    /// Like [`Batch::for_each_record`], with the producer's timestamps even on a LogAppendTime topic.
    pub fn for_each_created(&self, visit: impl FnMut(Record)) -> Result<(), BatchError> {
        Self { header: self.header.with_create_time(), bytes: self.bytes.clone() }.for_each_record(visit)
    }

    /// The marker and its coordinator's epoch, if the batch ends a transaction and compaction has not emptied it.
    pub fn marker(&self) -> Option<(Marker, LeaderEpoch)> {
        let payload = self.is_control().then(|| self.payload().ok())??;
        let mut first = None;
        walk(&self.header, &payload, |_, record| first = first.or(Some(record))).ok()?;
        let marker = match first?.key?.get(2..4)? {
            [0, 0] => Marker::Abort,
            [0, 1] => Marker::Commit,
            _ => return None,
        };
        Some((marker, LeaderEpoch(i32::from_be_bytes(*first?.value?.get(2..)?.first_chunk()?))))
    }

    /// The uncompressed records.
    pub(crate) fn payload(&self) -> Result<Bytes, BatchError> {
        Ok(match known_codec(&self.header)? {
            Codec::None => self.bytes.slice(BatchHeader::SIZE..),
            codec => codec.decompress(&self.bytes[BatchHeader::SIZE..], MAX_INFLATED_BYTES)?.into(),
        })
    }
}

impl Deref for Batch {
    type Target = BatchHeader;

    fn deref(&self) -> &BatchHeader {
        &self.header
    }
}

fn known_codec(header: &BatchHeader) -> Result<Codec, BatchError> {
    header
        .codec()
        .ok_or_else(|| BatchError::new(ErrorCode::UNKNOWN_SERVER_ERROR, "the batch has an unknown codec"))
}

/// A batch with its offsets whose checksum is known to be right: all that a segment takes, from anyone.
#[derive(Debug)]
pub(crate) struct SoundBatch(Batch);

impl SoundBatch {
    /// For batches from a leader or from a file.
    pub(crate) fn verify(batch: Batch) -> Result<Self, BatchError> {
        batch.verify_checksum()?;
        if !batch.has_possible_offsets() {
            return Err(BatchError::corrupt(format!("{:?} has impossible offsets", batch.header)));
        }
        Ok(Self(batch))
    }

    /// For the cleaner's batches.
    pub(crate) fn build(builder: BatchBuilder) -> Self {
        let (header, bytes) = builder.finish();
        Self(Batch { header, bytes: bytes.into() })
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0.bytes
    }
}

impl Deref for SoundBatch {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.0
    }
}

/// Whether a batch with a right checksum begins anywhere in `bytes`. None does in the tail that a crash tore.
pub fn contains_sound_batch(bytes: &Bytes) -> bool {
    // Checksums are computed over a bounded number of bytes, however many headers a damaged file seems to hold.
    let mut budget = 4 * bytes.len();
    bytes.windows(BatchHeader::SIZE).enumerate().any(|(position, window)| {
        let header = (window[header::at::MAGIC] == header::MAGIC).then(|| BatchHeader::parse(window).ok());
        let fits = |header: &BatchHeader| header.size() <= budget.min(bytes.len() - position);
        let Some(header) = header.flatten().filter(|it| fits(it) && it.has_possible_offsets()) else {
            return false;
        };
        budget -= header.size();
        Batch { header, bytes: bytes.slice(position..position + header.size()) }.verify_checksum().is_ok()
    })
}

/// The batches in a run of bytes. It ends in silence at one that is cut short, and after the first error.
#[derive(Clone, Debug)]
pub struct Batches<'a> {
    chunks: Cow<'a, Chunks>,
    cursor: Cursor,
    failed: bool,
}

impl Batches<'static> {
    /// Splits [`Bytes`] or [`Chunks`].
    pub fn new(bytes: impl Into<Chunks>) -> Self {
        Self { chunks: Cow::Owned(bytes.into()), cursor: Cursor::default(), failed: false }
    }
}

impl Batches<'_> {
    /// How many bytes follow the batches returned so far.
    pub fn remaining(&self) -> usize {
        self.cursor.remaining(&self.chunks)
    }
}

impl Chunks {
    /// The batches in these bytes.
    pub fn batches(&self) -> Batches<'_> {
        Batches { chunks: Cow::Borrowed(self), cursor: Cursor::default(), failed: false }
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<Batch, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes: [u8; BatchHeader::SIZE] = self.cursor.peek(&self.chunks).filter(|_| !self.failed)?;
        let header = match BatchHeader::parse(&bytes) {
            Ok(header) => header,
            Err(error) => {
                self.failed = true;
                return Some(Err(error));
            }
        };
        let bytes = self.cursor.share(&self.chunks, header.size())?;
        self.cursor.skip(&self.chunks, header.size());
        Some(Ok(Batch { header, bytes }))
    }
}
