//! Files that a run writes for its user: recordings, timeline pages and scenarios.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mootlog_metadata::kraft::LogFile;
use tempfile::NamedTempFile;

use crate::file_disk::private_file;
use crate::{Error, data_dir};

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A file that is claimed before a run, so that a bad path costs no work, and replaced only once there is a result.
///
/// Until `begin`, writes are held in memory. If it is dropped before then, an earlier file is as it
/// was and no new one is left. It holds a lock, so that no other run takes the file.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    /// What it is and where, for messages: `the page out.html`.
    name: String,
    /// Where it is, if claiming it created it.
    created: Option<PathBuf>,
    /// What was written before `begin`.
    held: Option<Vec<u8>>,
}

impl OutputFile {
    /// Claims `path` for a `kind` of output, unless that would harm one of the files and folders in `inputs`.
    pub fn claim<'a>(
        kind: &str,
        path: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self, Error> {
        let name = format!("the {kind} {}", path.display());
        let (file, created) =
            open(path, &Vec::from_iter(inputs)).map_err(|error| unwritable(&name, &error))?;
        Ok(Self { file, name, created, held: Some(Vec::new()) })
    }

    /// Gives up the earlier contents, and writes what has been held.
    ///
    /// Only its owner may read the file from here on, since it may hold records and passwords.
    pub(crate) fn begin(&mut self) -> Result<(), Error> {
        let Some(held) = self.held.take() else { return Ok(()) };
        let replace = |mut file: &File| {
            if file.metadata()?.is_file() {
                #[cfg(unix)]
                restrict_to_owner(file)?;
                file.set_len(0)?;
            }
            file.write_all(&held)
        };
        replace(&self.file).map_err(|error| unwritable(&self.name, &error))?;
        self.created = None;
        Ok(())
    }

    /// Makes `contents` all that the file holds.
    pub fn replace(mut self, contents: impl Into<Vec<u8>>) -> Result<(), Error> {
        self.held = Some(contents.into());
        self.begin()
    }

    /// Replaces an input, as `--rewrite` does. It keeps its permissions, and a failure leaves it whole.
    pub fn rewrite(path: &Path, contents: &[u8]) -> Result<(), Error> {
        let replace = || {
            let (path, earlier) = (path.canonicalize()?, path.metadata()?);
            let folder = path.parent().filter(|_| earlier.is_file() && !earlier.permissions().readonly());
            let mut next =
                NamedTempFile::new_in(folder.ok_or(io::Error::other("it is not a writable file"))?)?;
            next.write_all(contents)?;
            next.as_file().set_permissions(earlier.permissions())?;
            next.as_file().sync_all()?;
            next.persist(&path).map(drop).map_err(io::Error::from)
        };
        replace().map_err(|error| unwritable(&path.display().to_string(), &error))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) => held.write(bytes),
            None => self.file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if let Some(path) = &self.created {
            _ = fs::remove_file(path);
        }
        // Closing is not enough: a process that another thread is starting shares the descriptor for a moment.
        _ = self.file.unlock();
    }
}

fn unwritable(name: &str, error: &io::Error) -> Error {
    Error::invalid(format!("cannot write {name}: {error}"))
}

/// Opens the file without changing it, and returns its real path too if it is new.
fn open(path: &Path, inputs: &[&Path]) -> io::Result<(File, Option<PathBuf>)> {
    // A device or a pipe, such as /dev/stdout, has no contents to lose.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let path = resolve(path)?;
    if let Some(harm) = harm_of_writing(&path, inputs) {
        return Err(io::Error::other(harm));
    }
    let is_new = !path.exists();
    let file = private_file().create_new(is_new).open(&path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("it would overwrite a file that a run is writing"))
        }
        // Some network file systems have no locks, and can hold an output all the same.
        Ok(()) | Err(TryLockError::Error(_)) => Ok((file, is_new.then_some(path))),
    }
}

/// The path without links, `.` or `..`. Its last part need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path.push(target);
    }
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((folder, name))) if error.kind() == io::ErrorKind::NotFound => {
            Ok(folder.canonicalize()?.join(name))
        }
        (real, _) => real,
    }
}

/// Why the resolved `path` must not be written, if there is a reason.
fn harm_of_writing(path: &Path, inputs: &[&Path]) -> Option<String> {
    let input_at = |path: &Path| inputs.iter().find(|input| is_same_file(input, path));
    if let Some(input) = input_at(path) {
        return Some(format!("it would overwrite {}, which this run uses", input.display()));
    }
    // No broker or controller stores a file with this extension, so a page may lie beside theirs.
    if path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("html")) {
        let is_log_file = path.file_name().and_then(|name| LogFile::classify(name.to_str()?)).is_some();
        for folder in path.ancestors().skip(1) {
            let holder = if data_dir::is_one(folder) {
                "a data directory"
            } else if input_at(folder).is_some() && (is_log_file || path.exists()) {
                "which this run uses"
            } else {
                continue;
            };
            return Some(format!("it would overwrite or add to the files of {}, {holder}", folder.display()));
        }
    }
    #[cfg(unix)]
    if path.metadata().is_ok_and(|found| std::os::unix::fs::MetadataExt::nlink(&found) > 1) {
        return Some("it is a hard link, so it would overwrite another file too".into());
    }
    None
}

#[cfg(unix)]
fn is_same_file(one: &Path, other: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

#[cfg(not(unix))]
fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| Some(one) == other.canonicalize().ok())
}

#[cfg(unix)]
fn restrict_to_owner(file: &File) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    file.set_permissions(fs::Permissions::from_mode(0o600))
}
