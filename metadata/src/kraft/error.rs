//! Why a file of the metadata log cannot be read further.

use std::{fmt, io};

use mootlog_base::Offset;

use super::RecordType;

/// A [`Problem`] and its place in the file. Every batch before that place was sound.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ReadError {
    /// The byte at which the batch starts.
    pub position: u64,
    /// The offset of the record at fault, or else of the batch. A snapshot has no offsets.
    pub offset: Option<Offset>,
    /// What is wrong.
    pub problem: Problem,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "position {}", self.position)?;
        if let Some(offset) = self.offset {
            write!(f, ", offset {offset}")?;
        }
        write!(f, ": {}", self.problem)
    }
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The input failed.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// The file ends in a damaged batch. In the last segment that is the trace of a crash, or of a copy made
    /// during a write; anywhere else, records are lost.
    #[error("the last batch is torn ({0})")]
    Torn(String),
    /// A batch is damaged and others follow it, or it contradicts itself.
    #[error("{0}")]
    Corrupt(String),
    /// A batch does not start where the one before it ended.
    #[error("a batch at offset {0} stands in its place")]
    Misplaced(Offset),
    /// A record cannot be decoded.
    #[error("{0}")]
    Record(#[from] DecodeError),
    /// A snapshot ends before its footer.
    #[error("the snapshot is incomplete: it has no footer")]
    Incomplete,
}

/// Why a value is not a metadata record that this crate can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// It is something else altogether, such as a record of an ordinary topic.
    #[error("this is not a metadata record: {0}")]
    Foreign(String),
    /// Its type is needed, but its layout is not known.
    #[error("the {kind} record has version {version}, and the newest that mootlog reads is {newest}")]
    #[non_exhaustive]
    NewerVersion {
        /// Its type.
        kind: RecordType,
        /// Its version.
        version: u32,
        /// The newest known version of that type.
        newest: u32,
    },
    /// Its bytes do not fit the layout of its type and version.
    #[error("the {kind} record is malformed: {reason}")]
    #[non_exhaustive]
    Malformed {
        /// Its type.
        kind: RecordType,
        /// What does not fit.
        reason: &'static str,
    },
    /// It is in mootlog's own format, and is malformed or from a later release.
    #[error("a record that mootlog wrote cannot be read: {0}")]
    Own(String),
}
