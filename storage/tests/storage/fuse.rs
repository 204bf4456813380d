//! A disk that starts to fail after a chosen number of changes, or refuses to move one path.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use mootlog_base::Rng;
use mootlog_storage::{Chunks, Disk, DiskError, DiskHealth, FileId, MemoryDisk};
use parking_lot::Mutex;

#[derive(Debug)]
pub(crate) struct FusedDisk {
    pub(crate) inner: MemoryDisk,
    pub(crate) immovable: Mutex<Option<&'static str>>,
    changes_left: AtomicU32,
}

impl FusedDisk {
    pub(crate) fn new() -> Self {
        Self { inner: MemoryDisk::new(), immovable: Mutex::default(), changes_left: AtomicU32::new(u32::MAX) }
    }

    /// Makes the disk healthy for this many changes.
    pub(crate) fn allow(&self, changes: u32) {
        self.inner.set_health(DiskHealth::Healthy);
        self.changes_left.store(changes, Relaxed);
    }

    fn changing(&self) -> &MemoryDisk {
        if self.changes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            self.inner.set_health(DiskHealth::Failing);
        }
        &self.inner
    }
}

impl Disk for FusedDisk {
    fn open(&self, path: &str) -> Result<FileId, DiskError> {
        self.changing().open(path)
    }

    fn find(&self, path: &str) -> Result<Option<FileId>, DiskError> {
        self.inner.find(path)
    }

    fn size(&self, file: FileId) -> Result<u64, DiskError> {
        self.inner.size(file)
    }

    fn append(&self, file: FileId, bytes: Bytes) -> Result<(), DiskError> {
        self.changing().append(file, bytes)
    }

    fn read(&self, file: FileId, position: u64, length: usize) -> Result<Chunks, DiskError> {
        self.inner.read(file, position, length)
    }

    fn truncate(&self, file: FileId, length: u64) -> Result<(), DiskError> {
        self.changing().truncate(file, length)
    }

    fn sync(&self, file: FileId) -> Result<(), DiskError> {
        self.changing().sync(file)
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        if *self.immovable.lock() == Some(from) {
            return Err(DiskError::Io("permission denied".into()));
        }
        self.changing().rename(from, to)
    }

    fn remove(&self, path: &str) -> Result<(), DiskError> {
        self.changing().remove(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, DiskError> {
        self.inner.list(folder)
    }

    fn used_bytes(&self) -> u64 {
        self.inner.used_bytes()
    }

    fn set_health(&self, health: DiskHealth) {
        self.inner.set_health(health)
    }

    fn power_cut(&self, rng: Option<&mut Rng>) -> Result<(), DiskError> {
        self.inner.power_cut(rng)
    }

    fn wipe(&self) -> Result<(), DiskError> {
        self.inner.wipe()
    }

    fn damage(&self, file: FileId, position: u64) -> Result<(), DiskError> {
        self.inner.damage(file, position)
    }
}
