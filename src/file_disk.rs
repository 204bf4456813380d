//! A node's folder on the real file system.

#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use mootlog_base::Rng;
use mootlog_storage::{Chunks, Disk, DiskError, DiskHealth, FileId, FileTable, Remains};
use parking_lot::{Mutex, MutexGuard};

use crate::descriptors::DiskShare;

/// The file that names a folder's node and cluster.
pub(crate) const IDENTITY: &str = "meta.properties";

/// A [`Disk`] on real files. It keeps no contents in memory, and only the most recently used files open.
///
/// It must be the only writer of its folder. Symbolic links in it are never followed.
pub struct FileDisk(Mutex<State>);

struct State {
    root: PathBuf,
    files: FileTable<Entry>,
    /// The least recently used comes first.
    open: Vec<(FileId, File)>,
    share: DiskShare,
    health: DiskHealth,
    used: u64,
}

struct Entry {
    path: PathBuf,
    length: u64,
    /// What a simulated power cut leaves.
    synced: u64,
}

fn failure(path: &Path) -> impl Fn(io::Error) -> DiskError {
    move |error| match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => DiskError::Full,
        _ => DiskError::Io(format!("{}: {error}", path.display())),
    }
}

/// Makes what was created, renamed or removed in `folder` survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> Result<(), DiskError> {
    // Only Unix can open a folder. The dot makes an empty path name the current folder.
    let sync = || File::open(folder.join("."))?.sync_all();
    if cfg!(unix) { sync().map_err(failure(folder)) } else { Ok(()) }
}

fn sync_folder_of(path: &Path) -> Result<(), DiskError> {
    path.parent().map_or(Ok(()), sync_folder)
}

/// Creates a folder and any that are missing above it, durably and for their owner alone.
pub(crate) fn create_folder(path: &Path) -> Result<(), DiskError> {
    if path.is_dir() || path.as_os_str().is_empty() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    // With `recursive`, it is no error that another process has just created it.
    builder.recursive(true).create(path).map_err(failure(path))?;
    sync_folder_of(path)
}

/// Options under which a new file is for its owner alone, since records and passwords are stored in it.
pub(crate) fn private_file() -> OpenOptions {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

impl FileDisk {
    /// The disk in `root`, which is created if need be. The files found there count as synced.
    pub fn new(root: impl AsRef<Path>) -> Result<Self, DiskError> {
        let root = root.as_ref();
        create_folder(root)?;
        let root = root.canonicalize().map_err(failure(root))?;
        let mut state = State {
            root,
            files: FileTable::default(),
            open: Vec::new(),
            share: DiskShare::new(),
            health: DiskHealth::Healthy,
            used: 0,
        };
        let mut folders = vec![String::new()];
        while let Some(prefix) = folders.pop() {
            let folder = state.root.join(&prefix);
            state.adopt(&prefix, &mut folders).map_err(failure(&folder))?;
        }
        Ok(Self(Mutex::new(state)))
    }

    /// Syncs what a killed node left unsynced, whatever health the disk has been told to have.
    pub(crate) fn sync_all(&self) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        for (_, id) in state.files.under("") {
            if state.files.get(id).is_ok_and(|entry| entry.synced < entry.length) {
                state.sync(id)?;
            }
        }
        Ok(())
    }

    fn access(&self) -> Result<MutexGuard<'_, State>, DiskError> {
        let state = self.0.lock();
        state.health.allow_access()?;
        Ok(state)
    }
}

impl State {
    /// Enters the files of one folder in the table, and adds its folders to `folders`.
    fn adopt(&mut self, prefix: &str, folders: &mut Vec<String>) -> io::Result<()> {
        for found in fs::read_dir(self.root.join(prefix))? {
            let found = found?;
            let Some(name) = found.file_name().to_str().map(|name| [prefix, name].concat()) else { continue };
            let metadata = found.metadata()?;
            if metadata.is_dir() {
                folders.push(name + "/");
            } else if metadata.is_file() {
                let length = metadata.len();
                self.files.insert(&name, Entry { path: found.path(), length, synced: length });
                self.used += length;
            }
        }
        Ok(())
    }

    /// Creates the folders above a checked `path`, and returns where it is on the host.
    fn prepare(&self, path: &str) -> Result<PathBuf, DiskError> {
        for (end, _) in path.match_indices('/') {
            let folder = self.root.join(&path[..end]);
            match folder.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => return Err(DiskError::BadPath(path.into())),
                Err(_) => create_folder(&folder)?,
            }
        }
        Ok(self.root.join(path))
    }

    fn keep_open(&mut self, id: FileId, file: File) {
        self.open.drain(..(self.open.len() + 1).saturating_sub(self.share.max_open_files()));
        self.open.push((id, file));
    }

    fn with_file<T>(
        &mut self,
        id: FileId,
        act: impl FnOnce(&mut File) -> io::Result<T>,
    ) -> Result<T, DiskError> {
        let path = &self.files.get(id)?.path;
        let mut file = match self.open.iter().rposition(|(open, _)| *open == id) {
            Some(place) => self.open.remove(place).1,
            None => OpenOptions::new().read(true).write(true).open(path).map_err(failure(path))?,
        };
        let outcome = act(&mut file).map_err(failure(path));
        self.keep_open(id, file);
        outcome
    }

    fn set_length(&mut self, id: FileId, length: u64) -> Result<(), DiskError> {
        if self.files.get(id)?.length != length {
            self.with_file(id, |file| file.set_len(length).and_then(|()| file.sync_data()))?;
            let entry = self.files.get(id)?;
            self.used = self.used - entry.length + length;
            (entry.length, entry.synced) = (length, entry.synced.min(length));
        }
        Ok(())
    }

    fn sync(&mut self, id: FileId) -> Result<(), DiskError> {
        self.with_file(id, |file| file.sync_data())?;
        let entry = self.files.get(id)?;
        entry.synced = entry.length;
        Ok(())
    }

    fn close(&mut self, path: &str) {
        let closing = self.files.under(path);
        self.open.retain(|(open, _)| closing.iter().all(|(_, id)| id != open));
    }

    fn remove(&mut self, path: &str) -> Result<(), DiskError> {
        self.close(path);
        let mut changed = BTreeSet::new();
        for (name, id) in self.files.under(path) {
            let entry = self.files.get(id)?;
            match fs::remove_file(&entry.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(failure(&entry.path)(error));
                }
                _ => self.used -= entry.length,
            }
            self.files.remove(&name);
            changed.insert(self.prune_above(&name));
        }
        // A folder that lost one file may have been pruned with a later one.
        changed.iter().filter(|folder| folder.is_dir()).try_for_each(|folder| sync_folder(folder))
    }

    /// Removes the folders above `path` that are now empty, and returns the nearest that is left.
    fn prune_above(&self, path: &str) -> PathBuf {
        let mut above = path.rmatch_indices('/').map(|(end, _)| self.root.join(&path[..end]));
        above.find(|folder| fs::remove_dir(folder).is_err()).unwrap_or_else(|| self.root.clone())
    }
}

impl fmt::Debug for FileDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileDisk({})", self.0.lock().root.display())
    }
}

impl Disk for FileDisk {
    fn open(&self, name: &str) -> Result<FileId, DiskError> {
        if let Some(id) = self.find(name)? {
            return Ok(id);
        }
        let mut state = self.access()?;
        let path = state.prepare(name)?;
        let file = private_file().read(true).create_new(true).open(&path).map_err(failure(&path))?;
        // A temporary file's name does not matter until it is renamed.
        let linked = if name.ends_with(".tmp") { Ok(()) } else { sync_folder_of(&path) };
        let id = state.files.insert(name, Entry { path, length: 0, synced: 0 });
        state.keep_open(id, file);
        linked.map(|()| id)
    }

    fn find(&self, path: &str) -> Result<Option<FileId>, DiskError> {
        FileTable::<Entry>::check_path(path)?;
        Ok(self.access()?.files.find(path))
    }

    fn size(&self, file: FileId) -> Result<u64, DiskError> {
        Ok(self.access()?.files.get(file)?.length)
    }

    fn append(&self, id: FileId, bytes: Bytes) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        state.health.allow_growth()?;
        let end = state.files.get(id)?.length;
        state.with_file(id, |file| {
            file.seek(SeekFrom::Start(end))?;
            file.write_all(&bytes).or_else(|error| file.set_len(end).and(Err(error)))
        })?;
        state.files.get(id)?.length += bytes.len() as u64;
        state.used += bytes.len() as u64;
        Ok(())
    }

    fn read(&self, id: FileId, position: u64, length: usize) -> Result<Chunks, DiskError> {
        let mut state = self.access()?;
        let length = state.files.get(id)?.length.saturating_sub(position).min(length as u64);
        let mut bytes = vec![0; length as usize];
        if length > 0 {
            state.with_file(id, |file| {
                file.seek(SeekFrom::Start(position)).and_then(|_| file.read_exact(&mut bytes))
            })?;
        }
        Ok(Bytes::from(bytes).into())
    }

    fn truncate(&self, id: FileId, length: u64) -> Result<(), DiskError> {
        let mut state = self.access()?;
        let length = length.min(state.files.get(id)?.length);
        state.set_length(id, length)
    }

    fn sync(&self, id: FileId) -> Result<(), DiskError> {
        self.access()?.sync(id)
    }

    fn rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        let mut state = self.access()?;
        state.files.check_rename(from, to)?;
        // The host replaces only a file with a file.
        if state.files.find(from).is_none() || state.files.find(to).is_none() {
            state.remove(to)?;
        }
        state.close(from);
        state.close(to);
        let target = state.prepare(to)?;
        fs::rename(state.root.join(from), &target).map_err(failure(&target))?;
        let replaced = state.files.rename(from, to);
        state.used -= replaced.iter().map(|entry| entry.length).sum::<u64>();
        for (name, id) in state.files.under(to) {
            state.files.get(id)?.path = state.root.join(name);
        }
        let left = state.prune_above(from);
        sync_folder_of(&target)?;
        if target.parent() == Some(&left) { Ok(()) } else { sync_folder(&left) }
    }

    fn remove(&self, path: &str) -> Result<(), DiskError> {
        FileTable::<Entry>::check_path(path)?;
        self.access()?.remove(path)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, DiskError> {
        Ok(self.access()?.files.list(folder))
    }

    fn used_bytes(&self) -> u64 {
        self.0.lock().used
    }

    fn set_health(&self, health: DiskHealth) {
        self.0.lock().health = health;
    }

    fn power_cut(&self, mut rng: Option<&mut Rng>) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        for (_, id) in state.files.under("") {
            let entry = state.files.get(id)?;
            let remains = Remains::draw(entry.synced, entry.length, rng.as_deref_mut());
            state.set_length(id, remains.intact)?;
            state.set_length(id, remains.intact + remains.zeros)?;
            state.files.get(id)?.synced = remains.intact + remains.zeros;
        }
        Ok(())
    }

    fn wipe(&self) -> Result<(), DiskError> {
        // Keeping the identity lets the next start tell a wipe from a folder that was emptied by accident.
        let mut state = self.0.lock();
        state.files.list("").iter().filter(|name| *name != IDENTITY).try_for_each(|name| state.remove(name))
    }

    fn damage(&self, id: FileId, position: u64) -> Result<(), DiskError> {
        let mut state = self.0.lock();
        if position >= state.files.get(id)?.length {
            return Ok(());
        }
        state.with_file(id, |file| {
            let mut byte = [0];
            file.seek(SeekFrom::Start(position))?;
            file.read_exact(&mut byte)?;
            file.seek(SeekFrom::Start(position))?;
            file.write_all(&[byte[0] ^ 1])
        })
    }
}
