//! Kafka's record batches and partition log, over a disk that can be simulated.
//!
//! A client's bytes become a [`CheckedBatch`], a leader's [`Log`] stamps and stores it, and followers store the very
//! same bytes. Everything goes through a [`Disk`], in Kafka's own file formats.
//!
//! ```
//! use std::sync::Arc;
//! use mootlog_base::{LeaderEpoch, Now, Offset, Probes, TopicId, TopicPartition};
//! use mootlog_storage::{BatchBuilder, CheckedBatch, Log, LogDir, MemoryDisk, Origin};
//!
//! let (now, epoch, probes) = (Now::default(), LeaderEpoch(0), Probes::default());
//! let [mut leader, mut follower] = [(); 2].map(|()| {
//!     let dir = LogDir::new(Arc::new(MemoryDisk::new()), probes.clone());
//!     Log::new(dir, TopicPartition::new("orders", 0), TopicId::ZERO, Arc::default())
//! });
//!
//! let wire = BatchBuilder::new().record(now.wall, None, Some(b"tea")).build_mut();
//! let batch = CheckedBatch::from_client(wire, leader.config(), now.wall, &probes)?;
//! leader.append_as_leader(batch, epoch, Origin::CLIENT, now)?;
//!
//! let fetched = leader.read(follower.end_offset(), leader.end_offset(), 1 << 20, true)?;
//! follower.append_as_follower(&fetched, epoch, now)?;
//! assert_eq!(follower.end_offset(), Offset(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod added_time;
mod batch;
mod checkpoints;
mod chunks;
mod cleaner;
mod codec;
mod config;
mod dir;
mod disk;
mod epochs;
mod folder;
mod inspection;
mod log;
mod producer;
mod segment;
mod text;

pub use added_time::AddedTime;
pub use batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, Batches, CheckedBatch, Hazard, Marker, Record, RecordError,
    RecordHeader, contains_sound_batch,
};
#[doc(hidden)]
pub use batch::{
    Converted, MessageFormat, check_produced, convert_down, is_message_set, peek_message_set, peek_produced,
};
pub use chunks::Chunks;
pub use codec::{Codec, CompressionLevels, InflateError, MAX_INFLATED_BYTES, MAX_INFLATED_REQUEST_BYTES};
pub use config::{LogConfig, TimestampType};
pub use dir::{CLEAN_SHUTDOWN, LogDir};
pub use disk::{Disk, DiskError, DiskHealth, FileId, FileTable, MemoryDisk, Remains};
pub use epochs::EpochEntry;
pub use inspection::{Inspection, SoundLog};
pub use log::{Appended, Loaded, Log, Replicated, Stray, TimestampedOffset};
pub use producer::{Origin, ProducerState, VerificationGuard};
pub use segment::AbortedTransaction;
