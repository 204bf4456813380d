//! The simulated disk.

use std::fmt;

use bytes::{Bytes, BytesMut};
use mootlog_base::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Disk, DiskError, DiskHealth, FileId, FileTable, Remains};
use crate::Chunks;

/// What one appended piece costs: its place in a list that grows by doubling, and its reference count.
const PIECE_BYTES: u64 = 96;
/// What one file costs, with its path and the segment that holds it.
const FILE_BYTES: u64 = 768;

/// A disk in memory. A file is the list of the pieces appended to it, so replicas share their records.
#[derive(Default)]
pub struct MemoryDisk(Mutex<State>);

#[derive(Default)]
struct State {
    files: FileTable<File>,
    health: DiskHealth,
    used: u64,
    pieces: u64,
    digest: u64,
    /// After how many more changes to folders one of them is copied, and that copy.
    copy_after: u64,
    copy: Option<(String, Box<State>)>,
}

#[derive(Clone, Default)]
struct File {
    /// Each piece with its position.
    pieces: Vec<(u64, Bytes)>,
    length: u64,
    synced: u64,
}

impl File {
    /// Which piece holds `position`, which is below the length.
    fn piece_at(&self, position: u64) -> usize {
        match self.pieces.last() {
            Some((start, _)) if *start <= position => self.pieces.len() - 1,
            _ => self.pieces.partition_point(|(start, _)| *start <= position) - 1,
        }
    }

    fn append(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            let start = self.length;
            self.length += bytes.len() as u64;
            self.pieces.push((start, bytes));
        }
    }

    fn truncate(&mut self, length: u64) {
        if length < self.length {
            self.pieces.truncate(self.pieces.partition_point(|(start, _)| *start < length));
            if let Some((start, last)) = self.pieces.last_mut() {
                last.truncate((length - *start) as usize);
            }
            self.length = length;
            self.synced = self.synced.min(length);
        }
    }
}

impl State {
    fn note(&mut self, value: u64) {
        self.digest = (self.digest.rotate_left(5) ^ value).wrapping_mul(0x517c_c1b7_2722_0a95);
    }

    fn note_path(&mut self, path: &str) {
        self.note(path.bytes().fold(0, |sum: u64, byte| sum.wrapping_mul(31).wrapping_add(byte.into())));
    }

    /// Notes that a file has been created, renamed or removed.
    fn count_change(&mut self, path: &str) {
        let Some((folder, _)) = path.split_once('/').filter(|_| self.copy_after > 0) else { return };
        self.copy_after -= 1;
        if self.copy_after > 0 {
            return;
        }
        let mut copy = Box::<Self>::default();
        for (path, id) in self.files.under("") {
            if let Some(file) =
                self.files.get(id).ok().filter(|_| path.split_once('/').is_none_or(|it| it.0 == folder))
            {
                (copy.used, copy.pieces) = (copy.used + file.length, copy.pieces + file.pieces.len() as u64);
                copy.files.insert(&path, file.clone());
            }
        }
        self.copy = Some((folder.into(), copy));
    }

    fn note_length(&mut self, file: FileId, length: u64) {
        self.note(u64::from(file.slot) << 40 ^ length);
    }

    fn release(&mut self, files: &[File]) {
        self.used -= files.iter().map(|file| file.length).sum::<u64>();
        self.pieces -= files.iter().map(|file| file.pieces.len() as u64).sum::<u64>();
    }

    /// Changes a file, and keeps the totals right. Returns its length before and after.
    fn change(&mut self, id: FileId, change: impl FnOnce(&mut File)) -> Result<(u64, u64), DiskError> {
        let file = self.files.get(id)?;
        let (length, pieces) = (file.length, file.pieces.len() as u64);
        change(file);
        self.used = self.used - length + file.length;
        self.pieces = self.pieces - pieces + file.pieces.len() as u64;
        Ok((length, file.length))
    }
}

impl MemoryDisk {
    /// An empty, healthy disk.
    pub fn new() -> Self {
        Self::default()
    }

    /// A running hash of the paths and lengths of every change so far. It leaves out contents, to be cheap.
    pub fn digest(&self) -> u64 {
        self.0.lock().digest
    }

    /// The path of every file, sorted.
    pub fn paths(&self) -> Vec<String> {
        self.0.lock().files.under("").into_iter().map(|(path, _)| path).collect()
    }

    /// Takes the copy of a folder, and of the files outside any, that the disk has made right after a change to that
    /// folder. Unless one is under way, the next is made after `gap(digest)` more changes.
    #[doc(hidden)]
    pub fn take_folder_copy(&self, gap: impl FnOnce(u64) -> u64) -> Option<(String, Self)> {
        let mut state = self.0.lock();
        if state.copy_after == 0 {
            state.copy_after = gap(state.digest);
        }
        state.copy.take().map(|(folder, copy)| (folder, Self(Mutex::new(*copy))))
    }

    fn access(&self) -> Result<MutexGuard<'_, State>, DiskError> {
        let state = self.0.lock();
        state.health.allow_access()?;
        Ok(state)
    }
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemoryDisk({} bytes)", self.used_bytes())
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &str) -> Result<FileId, DiskError> {
        FileTable::<File>::check_path(path)?;
        let mut state = self.access()?;
        Ok(state.files.find(path).unwrap_or_else(|| {
            state.note_path(path);
            let file = state.files.insert(path, File::default());
            state.count_change(path);
            file
        }))
    }

    fn find(&self, path: &str) -> Result<Option<FileId>, DiskError> {
        FileTable::<File>::check_path(path)?;
        Ok(self.access()?.files.find(path))
    }

    fn size(&self, file: FileId) -> Result<u64, DiskError> {
        Ok(self.access()?.files.get(file)?.length)
    }

    fn append(&self, id: FileId, bytes: Bytes) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        state.health.allow_growth()?;
        let (_, length) = state.change(id, |file| file.append(bytes))?;
        state.note_length(id, length);
        Ok(())
    }

    fn read(&self, file: FileId, position: u64, length: usize) -> Result<Chunks, DiskError> {
        let mut state = self.access()?;
        let file = state.files.get(file)?;
        let end = position.saturating_add(length as u64).min(file.length);
        if position >= end {
            return Ok(Chunks::new());
        }
        let pieces = file.pieces[file.piece_at(position)..].iter().take_while(|(start, _)| *start < end);
        let wanted = |(start, piece): &(u64, Bytes)| {
            piece.slice(position.saturating_sub(*start) as usize..piece.len().min((end - start) as usize))
        };
        Ok(pieces.map(wanted).collect())
    }

    fn truncate(&self, file: FileId, length: u64) -> Result<(), DiskError> {
        let mut state = self.access()?;
        state.change(file, |file| file.truncate(length))?;
        state.note_length(file, length);
        Ok(())
    }

    fn sync(&self, file: FileId) -> Result<(), DiskError> {
        let mut state = self.access()?;
        let file = state.files.get(file)?;
        file.synced = file.length;
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        let mut state = self.access()?;
        state.files.check_rename(from, to)?;
        let replaced = state.files.rename(from, to);
        state.release(&replaced);
        state.note_path(to);
        state.count_change(to);
        Ok(())
    }

    fn remove(&self, path: &str) -> Result<(), DiskError> {
        FileTable::<File>::check_path(path)?;
        let mut state = self.access()?;
        let removed = state.files.remove(path);
        state.release(&removed);
        state.note_path(path);
        if !removed.is_empty() {
            state.count_change(path);
        }
        Ok(())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, DiskError> {
        Ok(self.access()?.files.list(folder))
    }

    fn used_bytes(&self) -> u64 {
        self.0.lock().used
    }

    fn overhead_bytes(&self) -> u64 {
        let state = self.0.lock();
        state.pieces * PIECE_BYTES + state.files.count() as u64 * FILE_BYTES
    }

    fn set_health(&self, health: DiskHealth) {
        self.0.lock().health = health;
    }

    fn power_cut(&self, mut rng: Option<&mut Rng>) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        for (_, id) in state.files.under("") {
            let (before, after) = state.change(id, |file| {
                let remains = Remains::draw(file.synced, file.length, rng.as_deref_mut());
                file.truncate(remains.intact);
                file.append(vec![0; remains.zeros as usize].into());
                file.synced = file.length;
            })?;
            state.note_length(id, before - after);
        }
        Ok(())
    }

    fn wipe(&self) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        let removed = state.files.remove("");
        state.release(&removed);
        state.note(u64::MAX);
        Ok(())
    }

    fn damage(&self, id: FileId, position: u64) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        let file = state.files.get(id)?;
        if position < file.length {
            let index = file.piece_at(position);
            let (start, piece) = &mut file.pieces[index];
            // Other replicas share this piece, and must not see the damage.
            let mut copy = BytesMut::from(&piece[..]);
            copy[(position - *start) as usize] ^= 1;
            *piece = copy.freeze();
            state.note_length(id, position);
        }
        Ok(())
    }
}
