//! Records, and their encoding inside a batch.

use bytes::Bytes;
use mootlog_base::{Offset, WallTime, varint};

use super::{BatchError, BatchHeader};

/// One record of a batch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// Its place in the log. A [`BatchBuilder`](crate::BatchBuilder) numbers records itself.
    pub offset: Offset,
    /// When it was created or appended.
    pub timestamp: WallTime,
    /// The key; null and empty differ.
    pub key: Option<Bytes>,
    /// The value; null makes a tombstone.
    pub value: Option<Bytes>,
    /// The headers in order. Keys may repeat.
    pub headers: Vec<RecordHeader>,
}

/// One header of a [`Record`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RecordHeader {
    /// Its name.
    pub key: Bytes,
    /// Its value.
    pub value: Option<Bytes>,
}

/// A record as it lies in a batch's uncompressed payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawRecord<'a> {
    pub(crate) offset_delta: i32,
    pub(crate) timestamp: WallTime,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// The encoded key, value and headers, which a rebuilt batch takes over unchanged.
    pub(super) body: &'a [u8],
    /// The encoded headers, after their count.
    headers: &'a [u8],
}

impl RawRecord<'_> {
    pub(crate) fn offset(&self, header: &BatchHeader) -> Offset {
        header.base_offset() + i64::from(self.offset_delta)
    }

    /// The record, sharing the `payload` that it lies in.
    pub(super) fn share(&self, header: &BatchHeader, payload: &Bytes) -> Record {
        let share = |part: &[u8]| payload.slice_ref(part);
        let mut rest = self.headers;
        let headers = std::iter::from_fn(|| {
            let (key, value) = (sized(&mut rest)??, sized(&mut rest)?);
            Some(RecordHeader { key: share(key), value: value.map(share) })
        });
        Record {
            offset: self.offset(header),
            timestamp: self.timestamp,
            key: self.key.map(share),
            value: self.value.map(share),
            headers: headers.collect(),
        }
    }
}

/// Shows `visit` each record with its index, and checks that the payload holds just the records counted.
#[inline]
pub(crate) fn walk<'a>(
    header: &BatchHeader,
    mut payload: &'a [u8],
    mut visit: impl FnMut(i32, RawRecord<'a>),
) -> Result<(), BatchError> {
    let (count, base_timestamp) = (header.record_count(), header.base_timestamp());
    let append_time = header.is_log_append_time().then(|| header.max_timestamp());
    for index in 0..count {
        if payload.is_empty() {
            return Err(BatchError::invalid(format!("the batch counts {count} records but holds {index}")));
        }
        let Some(mut record) = parse(&mut payload, base_timestamp) else {
            return Err(BatchError::invalid(format!("the fields of record {index} do not match its length")));
        };
        record.timestamp = append_time.unwrap_or(record.timestamp);
        visit(index, record);
    }
    match payload.len() {
        0 => Ok(()),
        left => Err(BatchError::invalid(format!("{left} bytes follow the {count} records of the batch"))),
    }
}

#[inline(always)]
fn parse<'a>(payload: &mut &'a [u8], base_timestamp: WallTime) -> Option<RawRecord<'a>> {
    let (_attributes, mut rest) = sized(payload)??.split_first()?;
    let timestamp = WallTime(base_timestamp.0.wrapping_add(varlong(&mut rest)?));
    let offset_delta = varint(&mut rest)?;
    let body = rest;
    let (key, value) = (sized(&mut rest)?, sized(&mut rest)?);
    let header_count = u32::try_from(varint(&mut rest)?).ok()?;
    let headers = rest;
    for _ in 0..header_count {
        sized(&mut rest)??;
        sized(&mut rest)?;
    }
    rest.is_empty().then_some(RawRecord { offset_delta, timestamp, key, value, body, headers })
}

/// Bytes after their length, or the inner `None` for null.
#[inline(always)]
fn sized<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(input)?) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline(always)]
fn varint(input: &mut &[u8]) -> Option<i32> {
    varint::read::<5>(input).map(|zigzag| (zigzag as u32 >> 1) as i32 ^ -((zigzag & 1) as i32))
}

#[inline(always)]
fn varlong(input: &mut &[u8]) -> Option<i64> {
    varint::read::<10>(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

pub(super) fn varint_size(value: i64) -> usize {
    (u64::BITS - (zigzag(value) | 1).leading_zeros()).div_ceil(7) as usize
}

pub(super) fn put_varint(out: &mut Vec<u8>, value: i64) {
    varint::write(zigzag(value), |byte| out.push(byte));
}

pub(super) fn sized_size(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint_size(bytes.len() as i64) + bytes.len())
}

pub(super) fn put_sized(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}
