//! The files of a metadata log, as the caller has found them.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use mootlog_base::Offset;
use mootlog_metadata::kraft::{FOLDER, LogFile};

use super::text;

/// Opens one of a folder's files.
pub type Open = fn(&Path) -> io::Result<Box<dyn Read + Send>>;

/// A `__cluster_metadata-0` folder.
#[derive(Debug)]
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// By base offset.
    pub segments: Vec<Entry>,
    /// By end offset.
    pub snapshots: Vec<Entry>,
    open: Open,
}

/// A segment or a snapshot.
#[derive(Debug)]
pub struct Entry {
    /// The offset in its name.
    pub offset: Offset,
    /// Where it is.
    pub path: PathBuf,
}

impl Folder {
    /// The folder at `path`, unless none of its `files` is a segment or a snapshot.
    pub fn new(path: PathBuf, mut files: Vec<PathBuf>, open: Open) -> Option<Self> {
        let (mut segments, mut snapshots) = (Vec::new(), Vec::new());
        // The order of the names is that of the offsets.
        files.sort();
        for path in files {
            match path.file_name().and_then(|name| LogFile::classify(name.to_str()?)) {
                Some(LogFile::Segment { base_offset }) => segments.push(Entry { offset: base_offset, path }),
                Some(LogFile::Snapshot { end_offset, .. }) => {
                    snapshots.push(Entry { offset: end_offset, path })
                }
                None => {}
            }
        }
        (segments.len() + snapshots.len() > 0).then_some(Self { path, segments, snapshots, open })
    }

    pub(super) fn open(&self, entry: &Entry) -> anyhow::Result<Box<dyn Read + Send>> {
        (self.open)(&entry.path).with_context(|| format!("cannot read {}", text::path(&entry.path)))
    }

    /// The segments that may hold `offset` or what follows it.
    pub(super) fn segments_from(&self, offset: Offset) -> &[Entry] {
        let holding = self.segments.partition_point(|segment| segment.offset <= offset).saturating_sub(1);
        &self.segments[holding..]
    }
}

/// The error for a path that leads to no metadata log.
pub fn no_log(dir: &Path) -> anyhow::Error {
    anyhow!(
        "{} holds no metadata log; expected a {FOLDER} folder with files such as 00000000000000000000.log, \
         the parent of one (Kafka's metadata.log.dir), or a mootlog --data-dir",
        text::path(dir)
    )
}
