//! `mootlog.manifest`: the nodes' files as a clean stop left them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

pub(super) const MANIFEST: &str = "mootlog.manifest";
const LAST_LINE: &str = "end\n";

/// The size and the time of last change, in nanoseconds, of each file by its path in the data directory.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest(BTreeMap<String, (u64, u128)>);

impl Manifest {
    /// The files that `folders` of `root` hold now.
    pub(super) fn of(root: &Path, folders: impl IntoIterator<Item = String>) -> io::Result<Self> {
        let mut folders = Vec::from_iter(folders.into_iter().filter(|name| root.join(name).exists()));
        let mut files = BTreeMap::new();
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(root.join(&folder))? {
                let entry = entry?;
                let (path, found) = (format!("{folder}/{}", entry.file_name().display()), entry.metadata()?);
                if found.is_dir() {
                    folders.push(path);
                } else if found.is_file() {
                    let changed = found.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
                    files.insert(path, (found.len(), changed.as_nanos()));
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
            let (changed, path) = rest.split_once(' ')?;
            Some((path.into(), (size.parse().ok()?, changed.parse().ok()?)))
        });
        files.collect::<Option<_>>().map(Self)
    }

    pub(super) fn render(&self, starts: u64) -> String {
        let mut text = first_lines(starts);
        self.0.iter().for_each(|(path, (size, changed))| _ = writeln!(text, "{size} {changed} {path}"));
        text + LAST_LINE
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.0.values().map(|(size, _)| size).sum()
    }

    /// Each file that is missing from `now` or shorter there, with words that say which.
    pub(super) fn losses<'a>(&'a self, now: &'a Self) -> impl Iterator<Item = (&'a str, String)> {
        self.0.iter().filter_map(|(path, (size, _))| match now.0.get(path) {
            None => Some((path.as_str(), "is missing".into())),
            Some((left, _)) if left < size => {
                Some((path.as_str(), format!("has {left} of its {size} bytes")))
            }
            Some(_) => None,
        })
    }
}

fn first_lines(starts: u64) -> String {
    format!("version 1\nstarts {starts}\n")
}
