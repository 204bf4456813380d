//! The units in which the metadata log travels.

use mootlog_base::{Offset, WallTime};

use crate::record::MetadataRecord;

/// Records that were committed together, at consecutive offsets.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetadataBatch {
    /// The offset of the first record.
    pub base_offset: Offset,
    /// When the controller wrote it.
    pub timestamp: WallTime,
    /// One record for each offset.
    pub records: Vec<MetadataRecord>,
}

impl MetadataBatch {
    /// A batch with no timestamp.
    pub fn new(base_offset: Offset, records: Vec<MetadataRecord>) -> Self {
        Self { base_offset, timestamp: WallTime::NONE, records }
    }

    /// The offset after the last record.
    pub fn end_offset(&self) -> Offset {
        self.base_offset + self.records.len() as i64
    }

    /// Each record with its offset.
    pub fn iter(&self) -> impl Iterator<Item = (Offset, &MetadataRecord)> {
        (0..).map(|index| self.base_offset + index).zip(&self.records)
    }
}

/// An image rewritten as records. It stands in for the log below its end offset.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetadataSnapshot {
    /// The first offset that it does not cover.
    pub end_offset: Offset,
    /// What rebuilds the image from nothing.
    pub records: Vec<MetadataRecord>,
}

impl MetadataSnapshot {
    /// A snapshot of everything below `end_offset`.
    pub fn new(end_offset: Offset, records: Vec<MetadataRecord>) -> Self {
        Self { end_offset, records }
    }
}
