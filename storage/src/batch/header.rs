//! The 61 bytes that start a batch.

use std::fmt;

use mootlog_base::{LeaderEpoch, Offset, ProducerEpoch, ProducerId, WallTime};

use super::BatchError;
use crate::Codec;

/// Where each field starts.
pub(super) mod at {
    pub(crate) const BASE_OFFSET: usize = 0;
    pub(crate) const LENGTH: usize = 8;
    pub(crate) const LEADER_EPOCH: usize = 12;
    pub(crate) const MAGIC: usize = 16;
    pub(crate) const CRC: usize = 17;
    pub(crate) const ATTRIBUTES: usize = 21;
    pub(crate) const LAST_OFFSET_DELTA: usize = 23;
    pub(crate) const BASE_TIMESTAMP: usize = 27;
    pub(crate) const MAX_TIMESTAMP: usize = 35;
    pub(crate) const PRODUCER_ID: usize = 43;
    pub(crate) const PRODUCER_EPOCH: usize = 51;
    pub(crate) const BASE_SEQUENCE: usize = 53;
    pub(crate) const RECORD_COUNT: usize = 57;
}

/// The bits of the attributes.
pub(super) mod flag {
    pub(crate) const CODEC: i16 = 0x07;
    pub(crate) const LOG_APPEND_TIME: i16 = 0x08;
    pub(crate) const TRANSACTIONAL: i16 = 0x10;
    pub(crate) const CONTROL: i16 = 0x20;
    pub(crate) const DELETE_HORIZON: i16 = 0x40;
}

/// The bytes before those that the length field counts.
pub(super) const PREFIX: usize = at::LEADER_EPOCH;
pub(super) const MAGIC: u8 = 2;

/// The header of a batch of magic 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BatchHeader(pub(super) [u8; Self::SIZE]);

impl BatchHeader {
    /// Its length in bytes.
    pub const SIZE: usize = 61;

    /// Reads the header at the start of `bytes`. This checks its length field and magic, and nothing else.
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        let Some(header) = bytes.first_chunk().copied().map(Self) else {
            return Err(BatchError::corrupt(format!("{} bytes are less than a batch header", bytes.len())));
        };
        let (length, magic) = (i32::from_be_bytes(header.field(at::LENGTH)), header.0[at::MAGIC]);
        if length < (Self::SIZE - PREFIX) as i32 {
            Err(BatchError::corrupt(format!("a batch length of {length} is less than its header")))
        } else if magic != MAGIC {
            Err(BatchError::corrupt(format!("the batch has magic {magic}, not {MAGIC}")))
        } else {
            Ok(header)
        }
    }

    /// That of a batch with no producer, no leader epoch and no timestamps.
    pub(super) fn blank() -> Self {
        let mut header = Self([0; Self::SIZE]);
        header.0[at::LEADER_EPOCH..at::MAGIC].fill(0xff);
        header.0[at::MAGIC] = MAGIC;
        header.0[at::BASE_TIMESTAMP..at::RECORD_COUNT].fill(0xff);
        header
    }

    pub(super) fn has_possible_offsets(&self) -> bool {
        self.base_offset().known().is_some() && self.last_offset_delta() >= 0
    }

    fn field<const N: usize>(&self, start: usize) -> [u8; N] {
        *self.0[start..].first_chunk().expect("a field lies inside the header")
    }

    pub(super) fn set<const N: usize>(&mut self, start: usize, value: [u8; N]) {
        self.0[start..start + N].copy_from_slice(&value);
    }

    fn attributes(&self) -> i16 {
        i16::from_be_bytes(self.field(at::ATTRIBUTES))
    }

    pub(super) fn set_flag(&mut self, flag: i16, on: bool) {
        let attributes = self.attributes() & !flag | if on { flag } else { 0 };
        self.set(at::ATTRIBUTES, attributes.to_be_bytes());
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        self.set_flag(flag::CODEC, false);
        self.set_flag(codec as i16, true);
    }

    /// The offset of the first record that the batch was written with.
    pub fn base_offset(&self) -> Offset {
        Offset(i64::from_be_bytes(self.field(at::BASE_OFFSET)))
    }

    /// The last offset less the base offset.
    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.field(at::LAST_OFFSET_DELTA))
    }

    /// The offset of the last record that the batch was written with.
    pub fn last_offset(&self) -> Offset {
        self.base_offset() + i64::from(self.last_offset_delta())
    }

    /// The offset that follows the batch.
    pub fn next_offset(&self) -> Offset {
        self.last_offset().next()
    }

    /// The whole batch's length in bytes.
    pub fn size(&self) -> usize {
        PREFIX + u32::from_be_bytes(self.field(at::LENGTH)) as usize
    }

    /// The epoch of the leader that wrote the batch.
    pub fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(i32::from_be_bytes(self.field(at::LEADER_EPOCH)))
    }

    /// The checksum that the batch claims.
    pub fn crc(&self) -> u32 {
        u32::from_be_bytes(self.field(at::CRC))
    }

    /// How the records are compressed, unless the number is of no known codec.
    pub fn codec(&self) -> Option<Codec> {
        Codec::ALL.get((self.attributes() & flag::CODEC) as usize).copied()
    }

    /// Whether the max timestamp is the leader's clock, and stands for every record's.
    pub fn is_log_append_time(&self) -> bool {
        self.attributes() & flag::LOG_APPEND_TIME != 0
    }

    /// This header, as if each record's own timestamp counted. Its checksum is then wrong.
    pub(super) fn with_create_time(mut self) -> Self {
        self.set_flag(flag::LOG_APPEND_TIME, false);
        self
    }

    /// Whether the batch belongs to a transaction.
    pub fn is_transactional(&self) -> bool {
        self.attributes() & flag::TRANSACTIONAL != 0
    }

    /// Whether the records are the broker's own, such as a transaction marker.
    pub fn is_control(&self) -> bool {
        self.attributes() & flag::CONTROL != 0
    }

    /// When compaction may drop the batch's tombstones or marker, once it has decided.
    pub fn delete_horizon(&self) -> Option<WallTime> {
        (self.attributes() & flag::DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    /// What the records' timestamps are relative to.
    pub fn base_timestamp(&self) -> WallTime {
        WallTime(i64::from_be_bytes(self.field(at::BASE_TIMESTAMP)))
    }

    /// The greatest timestamp of any record.
    pub fn max_timestamp(&self) -> WallTime {
        WallTime(i64::from_be_bytes(self.field(at::MAX_TIMESTAMP)))
    }

    /// The producer; negative unless it is idempotent.
    pub fn producer_id(&self) -> ProducerId {
        ProducerId(i64::from_be_bytes(self.field(at::PRODUCER_ID)))
    }

    /// The producer's epoch.
    pub fn producer_epoch(&self) -> ProducerEpoch {
        ProducerEpoch(i16::from_be_bytes(self.field(at::PRODUCER_EPOCH)))
    }

    /// The first record's sequence number, or -1.
    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.field(at::BASE_SEQUENCE))
    }

    /// The last record's sequence number, or -1. Sequences wrap from `i32::MAX` to 0.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    /// How many records the batch claims to hold.
    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.field(at::RECORD_COUNT))
    }
}

impl fmt::Debug for BatchHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "batch {}..={} of epoch {}", self.base_offset(), self.last_offset(), self.leader_epoch())
    }
}

/// The checksum of a whole batch.
pub(super) fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[at::ATTRIBUTES..])
}

pub(super) fn verify_checksum(header: &BatchHeader, batch: &[u8]) -> Result<(), BatchError> {
    let (claimed, actual) = (header.crc(), checksum(batch));
    if claimed == actual {
        return Ok(());
    }
    Err(BatchError::corrupt(format!("the batch's CRC is {claimed:#010x}, but its bytes give {actual:#010x}")))
}

/// Puts `header` at the start of `batch`, with the length and checksum that then hold.
pub(super) fn finish(header: &mut BatchHeader, batch: &mut [u8]) {
    header.set(at::LENGTH, ((batch.len() - PREFIX) as u32).to_be_bytes());
    batch[..BatchHeader::SIZE].copy_from_slice(&header.0);
    header.set(at::CRC, checksum(batch).to_be_bytes());
    batch[..BatchHeader::SIZE].copy_from_slice(&header.0);
}
