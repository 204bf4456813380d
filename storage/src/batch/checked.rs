//! The one validation that a client's batch passes on its way into a log.

use std::fmt;
use std::ops::RangeInclusive;

use bytes::BytesMut;
use mootlog_base::{ErrorCode, LeaderEpoch, Mark, Offset, Probes, ProducerEpoch, ProducerId, WallTime};

use super::header::{self, at, flag};
use super::record::walk;
use super::{Batch, BatchBuilder, BatchError, BatchHeader, RecordError, SoundBatch, request};
use crate::{Codec, LogConfig, MAX_INFLATED_BYTES, TimestampType};

/// The most records that one refusal lists.
const MAX_RECORD_ERRORS: usize = 100_000;

/// A batch that a leader may append. The only ways to get one are to check it and to build it (KAFKA-8722).
#[derive(Clone, Debug)]
pub struct CheckedBatch {
    header: BatchHeader,
    bytes: BytesMut,
    hazard: Option<Hazard>,
}

/// Something that Kafka stores although consumers may stumble over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// The records are not numbered 0, 1, 2.
    OffsetDeltas,
    /// The LZ4 frame has block checksums.
    Lz4BlockChecksums,
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OffsetDeltas => {
                "its offset deltas are out of sequence, so consumers will see wrong offsets"
            }
            Self::Lz4BlockChecksums => "its LZ4 frame has block checksums, which some consumers cannot read",
        })
    }
}

impl CheckedBatch {
    /// Checks one partition's records from a Produce request as Kafka does, and in Kafka's order.
    ///
    /// The batch keeps `bytes`, unless the topic asks for another codec. Every check comes before that choice.
    pub fn from_client(
        bytes: BytesMut,
        config: &LogConfig,
        now: WallTime,
        probes: &Probes,
    ) -> Result<Self, BatchError> {
        Self::from_client_within(bytes, config, now, probes, &mut { MAX_INFLATED_BYTES })
    }

    /// Like [`CheckedBatch::from_client`], for one of a request's batches. What it inflates comes out of `budget`,
    /// which starts at [`MAX_INFLATED_REQUEST_BYTES`](crate::MAX_INFLATED_REQUEST_BYTES).
    pub fn from_client_within(
        mut bytes: BytesMut,
        config: &LogConfig,
        now: WallTime,
        probes: &Probes,
        budget: &mut usize,
    ) -> Result<Self, BatchError> {
        let size = request::first_batch(&bytes)?.len();
        request::check_nothing_follows(&bytes[size..])?;
        if size < bytes.len() {
            // Copy the batch, since a slice would keep the whole buffer alive for as long as the log holds it.
            bytes = bytes[..size].into();
        }
        if bytes[..at::LENGTH] != [0; 8] {
            return Err(BatchError::invalid("a client's batch must have base offset 0"));
        }
        check_size(size, config, "as sent")?;
        let header = BatchHeader::parse(&bytes)?;
        let new_codec = config.compression.filter(|codec| Some(*codec) != header.codec());
        header::verify_checksum(&header, &bytes)?;
        let codec = super::known_codec(&header)?;
        check_header(&header)?;

        let payload = &bytes[BatchHeader::SIZE..];
        let inflated =
            (codec != Codec::None).then(|| codec.decompress_within(payload, budget)).transpose()?;
        let records = inflated.as_deref().unwrap_or(payload);
        let survey = Survey::of(&header, records, config, now)?;

        let mut batch = if let Some(codec) = new_codec {
            probes.mark(Mark::BatchRecompressed);
            Self::rebuilt(&header, records, codec, config)?
        } else {
            let hazard = survey.hazard(codec, payload)?;
            Self { header, bytes, hazard }
        };
        match config.timestamp_type {
            TimestampType::CreateTime => batch.set_max_timestamp(survey.max_timestamp, false),
            TimestampType::LogAppendTime => batch.set_max_timestamp(now, true),
        }
        Ok(batch)
    }

    /// The header. Its base offset and leader epoch are set on append.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// What the user should be told about this batch, if anything.
    pub fn hazard(&self) -> Option<Hazard> {
        self.hazard
    }

    pub(super) fn built(header: BatchHeader, bytes: BytesMut) -> Self {
        Self { header, bytes, hazard: None }
    }

    /// Sets the two fields outside the checksum, while the bytes still have one owner, and then shares them.
    pub(crate) fn stamp(mut self, base_offset: Offset, epoch: LeaderEpoch) -> SoundBatch {
        self.header.set(at::BASE_OFFSET, base_offset.0.to_be_bytes());
        self.header.set(at::LEADER_EPOCH, epoch.0.to_be_bytes());
        self.bytes[..at::MAGIC].copy_from_slice(&self.header.0[..at::MAGIC]);
        SoundBatch(Batch { header: self.header, bytes: self.bytes.freeze() })
    }

    fn rebuilt(
        header: &BatchHeader,
        records: &[u8],
        codec: Codec,
        config: &LogConfig,
    ) -> Result<Self, BatchError> {
        codec.check_built()?;
        // Kafka stores such a batch as it came, but refuses to build one.
        let lacks_producer = match header.producer_id() {
            ProducerId::NONE => header.is_transactional(),
            _ => header.producer_epoch() == ProducerEpoch::NONE || header.base_sequence() < 0,
        };
        if lacks_producer {
            let reason = "the batch lacks a producer id, epoch or sequence, and so cannot be recompressed";
            return Err(BatchError::new(ErrorCode::UNKNOWN_SERVER_ERROR, reason));
        }
        let mut builder =
            BatchBuilder::replacing(header, None).codec(codec).levels(config.compression_levels);
        walk(header, records, |index, record| builder.push_raw(index, &record))?;
        let batch = builder.build_checked();
        check_size(batch.bytes.len(), config, "in the topic's codec")?;
        Ok(batch)
    }

    pub(crate) fn set_max_timestamp(&mut self, timestamp: WallTime, is_append_time: bool) {
        if (self.header.max_timestamp(), self.header.is_log_append_time()) != (timestamp, is_append_time) {
            self.header.set(at::MAX_TIMESTAMP, timestamp.0.to_be_bytes());
            self.header.set_flag(flag::LOG_APPEND_TIME, is_append_time);
            header::finish(&mut self.header, &mut self.bytes);
        }
    }
}

pub(crate) fn check_size(size: usize, config: &LogConfig, form: &str) -> Result<(), BatchError> {
    let limit = config.max_message_bytes;
    if size <= limit as usize {
        return Ok(());
    }
    let reason = format!("the batch has {size} bytes {form}, and max.message.bytes is {limit}");
    Err(BatchError::new(ErrorCode::MESSAGE_TOO_LARGE, reason))
}

fn check_header(header: &BatchHeader) -> Result<(), BatchError> {
    let (count, delta) = (header.record_count(), header.last_offset_delta());
    if count <= 0 || count - 1 != delta {
        Err(BatchError::invalid(format!(
            "the batch counts {count} records, with a last offset delta of {delta}"
        )))
    } else if header.is_control() {
        Err(BatchError::invalid("clients may not write control batches"))
    } else if header.producer_id().known().is_some() && header.base_sequence() < 0 {
        Err(BatchError::invalid("the batch has a producer id but no sequence number"))
    } else {
        Ok(())
    }
}

/// What one pass over a batch's records found.
struct Survey {
    max_timestamp: WallTime,
    in_sequence: bool,
}

impl Survey {
    fn of(
        header: &BatchHeader,
        records: &[u8],
        config: &LogConfig,
        now: WallTime,
    ) -> Result<Self, BatchError> {
        let rules = Rules::new(config, now, header.is_log_append_time());
        let mut survey = Self { max_timestamp: WallTime::NONE, in_sequence: true };
        let mut refusal = None;
        walk(header, records, |index, record| {
            survey.max_timestamp = survey.max_timestamp.max(record.timestamp);
            survey.in_sequence &= record.offset_delta == index;
            rules.judge(index, record.key, record.timestamp, &mut refusal);
        })?;
        refusal.map_or(Ok(survey), Err)
    }

    /// For a batch that is stored as sent.
    fn hazard(&self, codec: Codec, payload: &[u8]) -> Result<Option<Hazard>, BatchError> {
        match (self.in_sequence, codec) {
            (true, _) => Ok(codec.has_block_checksums(payload).then_some(Hazard::Lz4BlockChecksums)),
            (false, Codec::None) => Ok(Some(Hazard::OffsetDeltas)),
            // Kafka tries to renumber records whose contents it has skipped, and fails.
            (false, _) => Err(BatchError::new(
                ErrorCode::UNKNOWN_SERVER_ERROR,
                "the offset deltas of a compressed batch are out of sequence",
            )),
        }
    }
}

/// What a topic asks of each record.
pub(super) struct Rules {
    needs_key: bool,
    checks_time: bool,
    allowed: RangeInclusive<WallTime>,
    claims_append_time: bool,
}

#[derive(Clone, Copy)]
enum Breach {
    NoKey,
    Timestamp(WallTime),
    AppendTime,
}

impl Rules {
    pub(super) fn new(config: &LogConfig, now: WallTime, claims_append_time: bool) -> Self {
        Self {
            needs_key: config.compact,
            checks_time: config.timestamp_type == TimestampType::CreateTime,
            allowed: now - config.timestamp_before_max..=now + config.timestamp_after_max,
            claims_append_time,
        }
    }

    /// Adds a record to the refusal of its batch, if it breaks a rule.
    #[inline(always)]
    pub(super) fn judge(
        &self,
        index: i32,
        key: Option<&[u8]>,
        timestamp: WallTime,
        refusal: &mut Option<BatchError>,
    ) {
        let breach = if self.needs_key && key.is_none() {
            Some(Breach::NoKey)
        } else if self.checks_time && timestamp != WallTime::NONE {
            (!self.allowed.contains(&timestamp)).then_some(Breach::Timestamp(timestamp))
        } else {
            self.claims_append_time.then_some(Breach::AppendTime)
        };
        if let Some(breach) = breach {
            self.report(breach, index, refusal);
        }
    }

    #[cold]
    fn report(&self, breach: Breach, index: i32, refusal: &mut Option<BatchError>) {
        let (earliest, latest) = (self.allowed.start(), self.allowed.end());
        let reason = || match breach {
            Breach::NoKey => format!("record {index} has no key, and the topic is compacted"),
            Breach::Timestamp(time) => {
                format!("record {index} has timestamp {time}, outside {earliest}..={latest}")
            }
            Breach::AppendTime => {
                format!("record {index} claims log append time, which only a broker may set")
            }
        };
        let refusal = refusal.get_or_insert_with(|| BatchError::invalid(reason()));
        if !matches!(breach, Breach::NoKey) {
            refusal.code = ErrorCode::INVALID_TIMESTAMP;
        }
        if refusal.records.len() < MAX_RECORD_ERRORS {
            refusal.records.push(RecordError { index, reason: reason() });
        }
    }
}
