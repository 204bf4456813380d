//! What segments and snapshots share: record batches, end to end.

use std::io::{self, Read};

use mootlog_base::Offset;
use mootlog_storage::{Batch, BatchError, BatchHeader, Codec};

use super::{DecodeError, Decoded, Problem, ReadError, Skipped, decode};
use crate::record::{MetadataRecord, NoOpRecord};

/// The largest batch that is read. Kafka's own limit is 8 MiB.
pub const MAX_BATCH_BYTES: usize = 16 << 20;

/// The most records in a batch that is read. Kafka's largest batch has no room for so many.
pub const MAX_BATCH_RECORDS: usize = 1_000_000;

/// Splits a file into batches, and decodes them.
#[derive(Debug)]
pub(super) struct Batches<R> {
    input: R,
    /// Where the latest batch starts.
    pub(super) position: u64,
    end_position: u64,
    pub(super) skipped: Skipped,
}

impl<R: Read> Batches<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, position: 0, end_position: 0, skipped: Skipped::default() }
    }

    /// The next batch, its checksum verified, or none at the end of the file.
    pub(super) fn next(&mut self) -> Result<Option<Batch>, Problem> {
        self.position = self.end_position;
        let mut bytes = Vec::with_capacity(256);
        self.read_up_to(BatchHeader::SIZE, &mut bytes)?;
        if bytes.is_empty() {
            return Ok(None);
        }
        let size = match BatchHeader::parse(&bytes) {
            Ok(header) => header.size(),
            Err(error) => return Err(self.damaged(&bytes, error.reason)),
        };
        if size > MAX_BATCH_BYTES {
            return Err(Problem::Corrupt(format!(
                "the batch claims {size} bytes; the limit is {MAX_BATCH_BYTES}"
            )));
        }
        bytes.reserve_exact(size - bytes.len());
        self.read_up_to(size, &mut bytes)?;
        let bytes = bytes::Bytes::from(bytes);
        let sound = Batch::parse(bytes.clone()).and_then(|batch| batch.verify_checksum().map(|()| batch));
        self.end_position += size as u64;
        sound.map(Some).map_err(|error| self.damaged(&bytes, error.reason))
    }

    fn read_up_to(&mut self, size: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        self.input.by_ref().take((size - bytes.len()) as u64).read_to_end(bytes).map(drop)
    }

    /// Tells a torn tail from damage in mid-file, by whether another batch follows.
    ///
    /// The damaged batch's length cannot say: no checksum covers it, and if it points past the end of the file
    /// it makes everything after it look like one unfinished write.
    fn damaged(&mut self, read_so_far: &[u8], reason: String) -> Problem {
        let mut window = read_so_far[1..].to_vec();
        loop {
            if window.windows(BatchHeader::SIZE).any(looks_like_header) {
                return Problem::Corrupt(reason);
            }
            window.drain(..window.len().saturating_sub(BatchHeader::SIZE - 1));
            let kept = window.len();
            match self.read_up_to(1 << 16, &mut window) {
                Ok(()) if window.len() == kept => return Problem::Torn(reason),
                Ok(()) => {}
                Err(error) => return error.into(),
            }
        }
    }

    /// One record for each offset of `batch`, with a no-op in place of each that is skipped.
    pub(super) fn records(&mut self, batch: &Batch) -> Result<Vec<MetadataRecord>, ReadError> {
        let whole = |problem| self.error(Some(batch.base_offset()), problem);
        check_header(batch).map_err(whole)?;
        // The count is not yet known to be true.
        let mut records = Vec::with_capacity(batch.record_count().min(1024) as usize);
        let (mut skipped, mut failure) = (Skipped::default(), None);
        let walked = batch.for_each_value(|claimed, value| {
            if failure.is_some() {
                return;
            }
            let offset = batch.base_offset() + records.len() as i64;
            let decoded = if claimed != offset {
                Err(Problem::Corrupt(format!("the record claims offset {claimed}")))
            } else if batch.is_control() {
                skipped.control += 1;
                Ok(NoOpRecord {}.into())
            } else {
                decode_counting(value, &mut skipped)
            };
            match decoded {
                Ok(record) => records.push(record),
                Err(problem) => failure = Some(self.error(Some(offset), problem)),
            }
        });
        if let Some(failure) = failure {
            return Err(failure);
        }
        walked.map_err(|error| whole(corrupt(error)))?;
        self.skipped.add(&skipped);
        Ok(records)
    }

    /// `fault`, in the latest batch.
    pub(super) fn error(&self, offset: Option<Offset>, problem: Problem) -> ReadError {
        ReadError { position: self.position, offset, problem }
    }
}

pub(super) fn corrupt(error: BatchError) -> Problem {
    Problem::Corrupt(error.reason)
}

/// Refuses what no controller writes, before it can cost memory.
pub(super) fn check_header(header: &BatchHeader) -> Result<(), Problem> {
    let (count, offsets) = (i64::from(header.record_count()), i64::from(header.last_offset_delta()) + 1);
    if header.codec() != Some(Codec::None) {
        Err(DecodeError::Foreign("its batch is compressed".into()).into())
    } else if count != offsets || count < 1 {
        Err(Problem::Corrupt(format!("the batch counts {count} records for {offsets} offsets")))
    } else if count > MAX_BATCH_RECORDS as i64 {
        Err(Problem::Corrupt(format!("the batch claims {count} records; the limit is {MAX_BATCH_RECORDS}")))
    } else {
        Ok(())
    }
}

fn looks_like_header(bytes: &[u8]) -> bool {
    // Parsing explains each failure in words, which is too slow to do at every byte of a file.
    const PRODUCER_FIELDS: std::ops::Range<usize> = 43..57;
    bytes[PRODUCER_FIELDS].iter().all(|byte| *byte == 0xff)
        && BatchHeader::parse(bytes).is_ok_and(|header| check_header(&header).is_ok())
}

fn decode_counting(value: Option<&[u8]>, skipped: &mut Skipped) -> Result<MetadataRecord, Problem> {
    match decode(value.ok_or_else(|| DecodeError::Foreign("its value is null".into()))?)? {
        Decoded::Record(record) => Ok(record),
        Decoded::Skipped(kind) => {
            *skipped.by_type.entry(kind).or_default() += 1;
            Ok(NoOpRecord {}.into())
        }
    }
}
