//! Finds a metadata log's folder and lists its files. Nothing here opens a file for writing.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use mootlog_base::Offset;
use mootlog_metadata::kraft::{FOLDER, LogFile};

use super::text;

#[derive(Debug)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// By base offset.
    pub(super) segments: Vec<Entry>,
    /// By end offset.
    pub(super) snapshots: Vec<Entry>,
}

/// A file, and the offset in its name.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) offset: Offset,
    pub(super) path: PathBuf,
}

impl Folder {
    /// The log in `dir` itself, in its `__cluster_metadata-0`, or in a controller's part of a data directory.
    pub(super) fn find(dir: &Path) -> anyhow::Result<Self> {
        let is_controller = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("controller-"))
        };
        let controllers = list(dir)?.into_iter().filter(is_controller).map(|path| path.join(FOLDER));
        let nested = std::iter::once(dir.join(FOLDER)).chain(controllers).filter(|path| path.is_dir());
        let mut folders = nested.map(Self::list).collect::<anyhow::Result<Vec<_>>>()?;
        folders.push(Self::list(dir.into())?);
        folders.retain(|folder| !folder.segments.is_empty() || !folder.snapshots.is_empty());
        // Of several controllers, one that was stopped early has only part of the story.
        folders.into_iter().rev().max_by_key(Self::extent).ok_or_else(|| no_log(dir))
    }

    fn list(path: PathBuf) -> anyhow::Result<Self> {
        let (mut segments, mut snapshots) = (Vec::new(), Vec::new());
        for path in list(&path)? {
            match path.file_name().and_then(|name| LogFile::classify(name.to_str()?)) {
                Some(LogFile::Segment { base_offset }) => segments.push(Entry { offset: base_offset, path }),
                Some(LogFile::Snapshot { end_offset, .. }) => {
                    snapshots.push(Entry { offset: end_offset, path })
                }
                None => {}
            }
        }
        Ok(Self { path, segments, snapshots })
    }

    /// How far the log reaches, as well as names and sizes tell.
    fn extent(&self) -> Option<(Offset, u64)> {
        let last = self.segments.last().or(self.snapshots.last())?;
        Some((last.offset, last.path.metadata().map_or(0, |file| file.len())))
    }

    /// The segments that may hold `offset` or what follows it.
    pub(super) fn segments_from(&self, offset: Offset) -> &[Entry] {
        let holding = self.segments.partition_point(|segment| segment.offset <= offset).saturating_sub(1);
        &self.segments[holding..]
    }
}

impl Entry {
    /// The file as long as it is now. What a live controller appends would make a torn batch look mid-file.
    pub(super) fn open(&self) -> anyhow::Result<impl Read + use<>> {
        let open = || {
            // Opening a pipe would wait for a writer.
            let metadata = self.path.metadata()?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a file"));
            }
            Ok(BufReader::with_capacity(1 << 16, File::open(&self.path)?.take(metadata.len())))
        };
        open().with_context(|| format!("cannot read {}", text::path(&self.path)))
    }
}

/// In order of name, which is the order of offsets too.
fn list(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => anyhow!(error).context(no_log(dir)),
        _ => anyhow!(error).context(format!("cannot read {}", text::path(dir))),
    })?;
    paths.sort();
    Ok(paths)
}

pub(super) fn no_log(dir: &Path) -> anyhow::Error {
    anyhow!(
        "{} holds no metadata log; expected a {FOLDER} folder with files such as 00000000000000000000.log, \
         the parent of one (Kafka's metadata.log.dir), or a mootlog --data-dir",
        text::path(dir)
    )
}
