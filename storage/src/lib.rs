//! Kafka's record batches and partition log, over a disk that can be simulated.

mod batch;
mod chunks;
mod codec;
mod config;
mod disk;

pub use batch::{
    Batch, BatchBuilder, BatchError, BatchHeader, Batches, CheckedBatch, Hazard, Marker, Record, RecordError,
    RecordHeader, check_produced, peek_produced,
};
pub use chunks::Chunks;
pub use codec::{Codec, CompressionLevels, InflateError, MAX_INFLATED_BYTES};
pub use config::{LogConfig, TimestampType};
pub use disk::{Disk, DiskError, DiskHealth, FileId, FileTable, MemoryDisk, Remains};
