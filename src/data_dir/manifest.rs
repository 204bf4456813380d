//! `mootlog.manifest`: the nodes' files as a clean stop left them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

pub(super) const MANIFEST: &str = "mootlog.manifest";
const LAST_LINE: &str = "end\n";

/// How the names end of the files that decide which records are kept, and have no checksum of their own.
const CHECKSUMMED: [&str; 5] =
    ["-checkpoint", "/added-time", "/partition.metadata", "/raft-state", "/releases"];

/// Each file by its path in the data directory.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest(BTreeMap<String, Entry>);

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    size: u64,
    /// The time of the last change, in nanoseconds.
    changed: u128,
    /// The CRC-32C of a [`CHECKSUMMED`] file, and 0 for any other.
    checksum: u32,
}

impl Manifest {
    /// The files that `folders` of `root` hold now.
    pub(super) fn of(root: &Path, folders: impl IntoIterator<Item = String>) -> io::Result<Self> {
        let mut folders = Vec::from_iter(folders.into_iter().filter(|name| root.join(name).exists()));
        let mut files = BTreeMap::new();
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder))? {
                let entry = entry?;
                // On Windows, the entry's own metadata is out of date while the file is open.
                let (path, found) =
                    (format!("{folder}/{}", entry.file_name().display()), entry.path().symlink_metadata()?);
                if found.is_dir() {
                    folders.push(path);
                } else if found.is_file() {
                    let changed = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                    let is_checksummed = CHECKSUMMED.iter().any(|end| path.ends_with(end));
                    let checksum =
                        if is_checksummed { crc_fast::crc32_iscsi(&fs::read(entry.path())?) } else { 0 };
                    files.insert(path, Entry { size: found.len(), changed: changed.as_nanos(), checksum });
                }
            }
        }
        Ok(Self(files))
    }

    /// The stored one, if it is whole and was written at the end of the start with this number.
    pub(super) fn read(root: &Path, starts: u64) -> Option<Self> {
        let text = fs::read_to_string(Some(root.join(MANIFEST)).filter(|path| path.is_file())?).ok()?;
        let lines = text.strip_prefix(&first_lines(starts))?.strip_suffix(LAST_LINE)?.split_inclusive('\n');
        let files = lines.map(|line| {
            let (size, rest) = line.strip_suffix('\n')?.split_once(' ')?;
            let (changed, rest) = rest.split_once(' ')?;
            let (checksum, path) = rest.split_once(' ')?;
            let (size, changed, checksum) =
                (size.parse().ok()?, changed.parse().ok()?, checksum.parse().ok()?);
            Some((path.into(), Entry { size, changed, checksum }))
        });
        files.collect::<Option<_>>().map(Self)
    }

    pub(super) fn render(&self, starts: u64) -> String {
        let mut text = first_lines(starts);
        for (path, Entry { size, changed, checksum }) in &self.0 {
            _ = writeln!(text, "{size} {changed} {checksum} {path}");
        }
        text + LAST_LINE
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.0.values().map(|entry| entry.size).sum()
    }

    /// Each file that is missing from `now` or shorter there, with words that say which.
    pub(super) fn losses<'a>(&'a self, now: &'a Self) -> impl Iterator<Item = (&'a str, String)> {
        self.0.iter().filter_map(|(path, Entry { size, .. })| match now.0.get(path) {
            None => Some((path.as_str(), "is missing".into())),
            Some(Entry { size: left, .. }) if left < size => {
                Some((path.as_str(), format!("has {left} of its {size} bytes")))
            }
            Some(_) => None,
        })
    }

    /// Each file whose checksum differs in `now`. An empty one says nothing false, so it counts only as a loss.
    pub(super) fn alterations<'a>(&'a self, now: &'a Self) -> impl Iterator<Item = &'a str> {
        let is_altered = |path, stored: &Entry| {
            now.0.get(path).is_some_and(|found| found.size > 0 && found.checksum != stored.checksum)
        };
        self.0.iter().filter(move |(path, stored)| is_altered(*path, stored)).map(|(path, _)| path.as_str())
    }
}

fn first_lines(starts: u64) -> String {
    format!("version 1\nstarts {starts}\n")
}
