//! Reads one snapshot.

use std::io::Read;

use mootlog_base::{Offset, WallTime};
use mootlog_storage::Batch;

use super::batches::{Batches, check_header, corrupt};
use super::{Problem, ReadError, Skipped};
use crate::MetadataSnapshot;
use crate::record::MetadataRecord;

/// The types of control record that open and close a snapshot, as the end of a key has them.
const HEADER: [u8; 2] = [0, 3];
const FOOTER: [u8; 2] = [0, 4];

/// One `.checkpoint` file, of which only the header has been read.
#[derive(Debug)]
pub struct SnapshotReader<R> {
    batches: Batches<R>,
    last_timestamp: Option<WallTime>,
}

impl<R: Read> SnapshotReader<R> {
    /// Reads the header. The reader makes small reads, so give it a buffered input.
    pub fn open(input: R) -> Result<Self, ReadError> {
        let mut batches = Batches::new(input);
        let header = next(&mut batches).and_then(|batch| {
            control_value(&batch, HEADER)?
                .ok_or_else(|| Problem::Corrupt("the snapshot has no header".into()))
        });
        let header = header.map_err(|problem| batches.error(None, problem))?;
        let after_version = header.get(2..).and_then(<[u8]>::first_chunk);
        let last_timestamp = after_version.map(|millis| WallTime(i64::from_be_bytes(*millis)));
        Ok(Self { batches, last_timestamp: last_timestamp.filter(|time| time.0 > 0) })
    }

    /// When the last record that the snapshot covers was written, if the header says.
    pub fn last_timestamp(&self) -> Option<WallTime> {
        self.last_timestamp
    }

    /// Reads the rest of the snapshot whose name gives this end offset, and counts what it leaves out.
    pub fn read(mut self, end_offset: Offset) -> Result<(MetadataSnapshot, Skipped), ReadError> {
        let mut records = Vec::new();
        while let Some(batch) =
            self.next_before_footer().map_err(|problem| self.batches.error(None, problem))?
        {
            let decoded =
                self.batches.records(&batch).map_err(|error| ReadError { offset: None, ..error })?;
            records.extend(decoded.into_iter().filter(|record| !matches!(record, MetadataRecord::NoOp(_))));
        }
        Ok((MetadataSnapshot::new(end_offset, records), self.batches.skipped))
    }

    fn next_before_footer(&mut self) -> Result<Option<Batch>, Problem> {
        let batch = next(&mut self.batches)?;
        Ok(control_value(&batch, FOOTER)?.is_none().then_some(batch))
    }
}

fn next(batches: &mut Batches<impl Read>) -> Result<Batch, Problem> {
    match batches.next() {
        Ok(None) | Err(Problem::Torn(_)) => Err(Problem::Incomplete),
        Ok(Some(batch)) => Ok(batch),
        Err(problem) => Err(problem),
    }
}

/// The value of the batch's control record of this type, if it has one.
fn control_value(batch: &Batch, kind: [u8; 2]) -> Result<Option<bytes::Bytes>, Problem> {
    let mut value = None;
    if batch.is_control() {
        check_header(batch)?;
        let walked = batch.for_each_record(|record| {
            if record.key.is_some_and(|key| key.get(2..) == Some(&kind)) {
                value = Some(record.value.unwrap_or_default());
            }
        });
        walked.map_err(corrupt)?;
    }
    Ok(value)
}
