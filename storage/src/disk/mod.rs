//! The one interface through which a node stores anything.

mod memory;
mod table;

use std::fmt::Debug;

use bytes::Bytes;
use mootlog_base::{ApiError, ErrorCode, Rng};

pub use memory::MemoryDisk;
pub use table::FileTable;

use crate::Chunks;

/// A node's folder, real or simulated.
///
/// Paths are relative and use `/`. A folder exists while it holds a file. File contents are durable only once
/// synced; creating, renaming, removing and truncating are atomic and survive [`Disk::power_cut`] at once.
pub trait Disk: Send + Sync + Debug {
    /// The handle of a file, which is created empty if it is missing.
    fn open(&self, path: &str) -> Result<FileId, DiskError>;

    /// The handle of a file, if it exists.
    fn find(&self, path: &str) -> Result<Option<FileId>, DiskError>;

    /// The file's length in bytes.
    fn size(&self, file: FileId) -> Result<u64, DiskError>;

    /// Adds all of `bytes` at the file's end, or nothing.
    fn append(&self, file: FileId, bytes: Bytes) -> Result<(), DiskError>;

    /// `length` bytes from `position`, or as many as the file has there.
    fn read(&self, file: FileId, position: u64, length: usize) -> Result<Chunks, DiskError>;

    /// Drops what lies beyond `length`.
    fn truncate(&self, file: FileId, length: u64) -> Result<(), DiskError>;

    /// Makes the file's contents survive a power cut.
    fn sync(&self, file: FileId) -> Result<(), DiskError>;

    /// Moves a file or a folder, replacing what was at `to`. Handles follow their files.
    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError>;

    /// Removes a file, or a folder with all that it holds. It need not exist.
    fn remove(&self, path: &str) -> Result<(), DiskError>;

    /// The sorted names of the files and folders directly in `folder`. The top folder is `""`.
    fn list(&self, folder: &str) -> Result<Vec<String>, DiskError>;

    /// The total length of all files.
    fn used_bytes(&self) -> u64;

    /// The memory that it takes beyond its files' contents.
    fn overhead_bytes(&self) -> u64 {
        0
    }

    /// Makes the disk full, failing or healthy.
    fn set_health(&self, health: DiskHealth);

    /// Drops what was not synced. With `rng`, a file may keep a part of it, which may end in zeros.
    fn power_cut(&self, rng: Option<&mut Rng>) -> Result<(), DiskError>;

    /// Removes every file.
    fn wipe(&self) -> Result<(), DiskError>;

    /// Flips the lowest bit of the byte at `position`, as a bad sector would.
    fn damage(&self, file: FileId, position: u64) -> Result<(), DiskError>;

    /// A whole file, or `None` if it is missing.
    fn read_file(&self, path: &str) -> Result<Option<Bytes>, DiskError> {
        self.find(path)?.map(|file| Ok(self.read(file, 0, usize::MAX)?.to_bytes())).transpose()
    }

    /// Gives a file new contents durably. A crash leaves the old contents or the new, and perhaps a `.tmp` file.
    fn replace_file(&self, path: &str, contents: Bytes) -> Result<(), DiskError> {
        let temporary = format!("{path}.tmp");
        let file = self.open(&temporary)?;
        self.truncate(file, 0)?;
        self.append(file, contents)?;
        self.sync(file)?;
        self.rename(&temporary, path)
    }
}

/// A file on a [`Disk`]. It needs no closing, and is good until the file is removed or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    slot: u32,
    generation: u32,
}

/// How a [`Disk`] has been told to behave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DiskHealth {
    /// Everything works.
    #[default]
    Healthy,
    /// No bytes can be added. Everything else works, so room can be freed.
    Full,
    /// Nothing works.
    Failing,
}

impl DiskHealth {
    /// Whether an operation that adds no bytes may go ahead.
    pub fn allow_access(self) -> Result<(), DiskError> {
        if self == Self::Failing { Err(DiskError::Failing) } else { Ok(()) }
    }

    /// Whether bytes may be added.
    pub fn allow_growth(self) -> Result<(), DiskError> {
        if self == Self::Full { Err(DiskError::Full) } else { self.allow_access() }
    }
}

/// Why something could not be stored or read. Clients see each as KAFKA_STORAGE_ERROR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DiskError {
    /// There is no room.
    #[error("the disk is full")]
    Full,
    /// The disk has been told to fail.
    #[error("the disk is failing")]
    Failing,
    /// The file is gone.
    #[error("the file no longer exists")]
    Missing,
    /// The path is not a plain one below the node's folder.
    #[error("{0:?} is not a path inside the node's folder")]
    BadPath(String),
    /// A file does not hold what it should.
    #[error("damaged data: {0}")]
    Corrupt(String),
    /// The operating system refused.
    #[error("{0}")]
    Io(String),
}

impl From<DiskError> for ApiError {
    fn from(error: DiskError) -> Self {
        ErrorCode::KAFKA_STORAGE_ERROR.because(error.to_string())
    }
}

/// What a power cut leaves of one file. Every [`Disk`] draws it the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remains {
    /// This many bytes are as they were written.
    pub intact: u64,
    /// Then follow zeros, where the file's length reached the disk and its contents did not.
    pub zeros: u64,
}

impl Remains {
    /// For a file of `length` bytes, of which `synced` are durable.
    pub fn draw(synced: u64, length: u64, rng: Option<&mut Rng>) -> Self {
        const SECTOR: u64 = 512;
        let Some(rng) = rng.filter(|_| synced < length) else { return Self { intact: synced, zeros: 0 } };
        let intact = rng.range(synced..=length);
        let zeros = if rng.one_in(4) { rng.range(0..=SECTOR.min(length - intact)) } else { 0 };
        Self { intact, zeros }
    }
}
