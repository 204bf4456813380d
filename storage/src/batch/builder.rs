//! Writing batches.

use bytes::{Bytes, BytesMut};
use mootlog_base::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, WallTime};

use super::header::{self, at, flag};
use super::record::{RawRecord, put_sized, put_varint, sized_size, varint_size};
use super::{BatchHeader, CheckedBatch, Marker, Record, RecordHeader};
use crate::{Codec, CompressionLevels};

/// Builds one batch, numbering its records from the base offset.
///
/// ```
/// # use mootlog_base::WallTime;
/// # use mootlog_storage::{Batch, BatchBuilder, Codec};
/// let wire = BatchBuilder::new().codec(Codec::Lz4).record(WallTime(7), None, Some(b"tea")).build();
/// assert_eq!(Batch::parse(wire)?.records()?[0].value.as_deref(), Some(&b"tea"[..]));
/// # Ok::<(), mootlog_storage::BatchError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchBuilder {
    header: BatchHeader,
    levels: CompressionLevels,
    /// Room for the header, then the uncompressed records.
    bytes: Vec<u8>,
    count: i32,
    max_timestamp: WallTime,
    /// Set when the batch replaces one whose offsets it must keep, whichever records it holds.
    last_offset_delta: Option<i32>,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl BatchBuilder {
    /// An uncompressed batch at offset 0 with no producer.
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(128);
        bytes.resize(BatchHeader::SIZE, 0);
        Self {
            header: BatchHeader::blank(),
            levels: CompressionLevels::default(),
            bytes,
            count: 0,
            max_timestamp: WallTime::NONE,
            last_offset_delta: None,
        }
    }

    /// The batch that ends a producer's transaction.
    pub fn marker(
        marker: Marker,
        producer: ProducerId,
        epoch: ProducerEpoch,
        coordinator_epoch: LeaderEpoch,
        now: WallTime,
    ) -> Self {
        let [a, b, c, d] = coordinator_epoch.0.to_be_bytes();
        let (key, value) = ([0, 0, 0, marker as u8], [0, 0, a, b, c, d]);
        Self::new().producer(producer, epoch, -1).transactional().control().record(
            now,
            Some(&key),
            Some(&value),
        )
    }

    /// A batch that stands in for `original`, and will get some or all of its records.
    pub(crate) fn replacing(original: &BatchHeader, delete_horizon: Option<WallTime>) -> Self {
        let mut header = *original;
        header.set_flag(flag::DELETE_HORIZON, delete_horizon.is_some());
        header.set(at::BASE_TIMESTAMP, delete_horizon.unwrap_or(WallTime::NONE).0.to_be_bytes());
        Self { header, last_offset_delta: Some(original.last_offset_delta()), ..Self::new() }
    }

    /// Compresses the records.
    pub fn codec(mut self, codec: Codec) -> Self {
        self.header.set_codec(codec);
        self
    }

    /// Sets how hard to compress.
    pub fn levels(mut self, levels: CompressionLevels) -> Self {
        self.levels = levels;
        self
    }

    /// Names an idempotent producer and the first record's sequence number, which is -1 from a coordinator.
    pub fn producer(mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) -> Self {
        self.header.set(at::PRODUCER_ID, id.0.to_be_bytes());
        self.header.set(at::PRODUCER_EPOCH, epoch.0.to_be_bytes());
        self.header.set(at::BASE_SEQUENCE, base_sequence.to_be_bytes());
        self
    }

    /// Makes the batch part of its producer's transaction.
    pub fn transactional(mut self) -> Self {
        self.header.set_flag(flag::TRANSACTIONAL, true);
        self
    }

    /// Makes it a control batch.
    pub fn control(mut self) -> Self {
        self.header.set_flag(flag::CONTROL, true);
        self
    }

    /// Gives the batch the base offset and leader epoch that a leader would stamp on it.
    pub fn stamped(mut self, base_offset: Offset, leader_epoch: LeaderEpoch) -> Self {
        self.header.set(at::BASE_OFFSET, base_offset.0.to_be_bytes());
        self.header.set(at::LEADER_EPOCH, leader_epoch.0.to_be_bytes());
        self
    }

    /// [`BatchBuilder::push`], for chaining.
    pub fn record(mut self, timestamp: WallTime, key: Option<&[u8]>, value: Option<&[u8]>) -> Self {
        self.push(timestamp, key, value);
        self
    }

    /// Adds a record without headers.
    pub fn push(&mut self, timestamp: WallTime, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_fields(timestamp, key, value, &[]);
    }

    /// Adds a record, whose own offset is replaced by the next in the batch.
    pub fn push_record(&mut self, record: &Record) {
        self.push_fields(record.timestamp, record.key.as_deref(), record.value.as_deref(), &record.headers);
    }

    /// How many records have been added.
    pub fn record_count(&self) -> usize {
        self.count as usize
    }

    /// The batch's size so far, before compression.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// The batch as it goes on the wire.
    pub fn build(self) -> Bytes {
        self.finish().1.into()
    }

    /// The batch as it goes on the wire, ready for [`CheckedBatch::from_client`].
    pub fn build_mut(self) -> BytesMut {
        self.build().into()
    }

    /// The batch for a log. It is sound by construction, and is not held to a topic's rules for clients.
    ///
    /// # Panics
    /// If no record was added.
    pub fn build_checked(self) -> CheckedBatch {
        assert!(self.count > 0, "a batch for a log needs a record");
        let (header, bytes) = self.finish();
        CheckedBatch::built(header, Bytes::from(bytes).into())
    }

    pub(crate) fn push_raw(&mut self, offset_delta: i32, record: &RawRecord<'_>) {
        self.start_record(record.timestamp, offset_delta, record.body.len());
        self.bytes.extend_from_slice(record.body);
    }

    fn push_fields(
        &mut self,
        time: WallTime,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[RecordHeader],
    ) {
        let header_fields =
            || headers.iter().flat_map(|header| [Some(&header.key[..]), header.value.as_deref()]);
        let fields_size: usize = [key, value].into_iter().chain(header_fields()).map(sized_size).sum();
        self.start_record(time, self.count, fields_size + varint_size(headers.len() as i64));
        put_sized(&mut self.bytes, key);
        put_sized(&mut self.bytes, value);
        put_varint(&mut self.bytes, headers.len() as i64);
        header_fields().for_each(|field| put_sized(&mut self.bytes, field));
    }

    fn start_record(&mut self, timestamp: WallTime, offset_delta: i32, body_size: usize) {
        if self.count == 0 && self.header.delete_horizon().is_none() {
            self.header.set(at::BASE_TIMESTAMP, timestamp.0.to_be_bytes());
        }
        let timestamp_delta = timestamp.0.wrapping_sub(self.header.base_timestamp().0);
        let size = 1 + varint_size(timestamp_delta) + varint_size(offset_delta.into()) + body_size;
        self.bytes.reserve(size + 5);
        put_varint(&mut self.bytes, size as i64);
        self.bytes.push(0);
        put_varint(&mut self.bytes, timestamp_delta);
        put_varint(&mut self.bytes, offset_delta.into());
        self.count += 1;
        self.max_timestamp = self.max_timestamp.max(timestamp);
    }

    pub(super) fn finish(self) -> (BatchHeader, Vec<u8>) {
        let Self { mut header, mut bytes, count, .. } = self;
        header.set(at::RECORD_COUNT, count.to_be_bytes());
        header.set(at::LAST_OFFSET_DELTA, self.last_offset_delta.unwrap_or(count - 1).to_be_bytes());
        if count == 0 {
            header.set_codec(Codec::None);
        } else {
            header.set(at::MAX_TIMESTAMP, self.max_timestamp.0.to_be_bytes());
        }
        if let Some(codec) = header.codec().filter(|codec| *codec != Codec::None) {
            let mut packed = vec![0; BatchHeader::SIZE];
            codec.compress(&bytes[BatchHeader::SIZE..], self.levels, &mut packed);
            bytes = packed;
        }
        // A log in memory keeps this very allocation.
        if bytes.capacity() - bytes.len() > 128 {
            bytes.shrink_to_fit();
        }
        header::finish(&mut header, &mut bytes);
        (header, bytes)
    }
}
