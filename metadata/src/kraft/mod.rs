//! Reads the files of a `__cluster_metadata-0` folder, as written by Apache Kafka 3.9 to 4.4 or by mootlog.
//!
//! The caller opens the files: [`LogFile`] says which matter, and [`SnapshotReader`] and [`SegmentReader`] turn
//! their bytes into what a [`Loader`](crate::Loader) takes. A segment is read one batch at a time, and a batch
//! is held to [`MAX_BATCH_BYTES`] and [`MAX_BATCH_RECORDS`] whatever its header claims.
//!
//! ```
//! use mootlog_base::{Offset, WallTime};
//! use mootlog_metadata::Loader;
//! use mootlog_metadata::kraft::SegmentReader;
//! # let topic = [&[1, 2, 0, 7][..], b"orders", &[9; 16], &[0]].concat();
//! # let bytes = mootlog_storage::BatchBuilder::new().record(WallTime(0), None, Some(&topic)).build();
//! # let file = &bytes[..];
//!
//! let mut loader = Loader::new();
//! for batch in SegmentReader::new(file, Offset(0)) {
//!     loader.load([&batch?])?;
//! }
//! assert!(loader.image().topic_named("orders").is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod batches;
mod error;
mod fields;
mod file;
mod kind;
mod record;
mod segment;
mod snapshot;

pub use batches::{MAX_BATCH_BYTES, MAX_BATCH_RECORDS};
pub use error::{DecodeError, Problem, ReadError};
pub use file::{FOLDER, LogFile};
pub use kind::{RecordType, Skipped};
pub use record::{Decoded, decode};
pub use segment::SegmentReader;
pub use snapshot::SnapshotReader;
