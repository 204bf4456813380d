//! Finds a metadata log's folder for `mootlog replay`. Nothing here opens a file of the log for writing.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use mootlog_base::Offset;
use mootlog_metadata::kraft::FOLDER;
use mootlog_report::replay::{Folder, Replay, no_log};

use crate::page::{Page, PageFile};

/// The log in `dir` itself, in its `__cluster_metadata-0`, or in a controller's part of a data directory.
pub fn find(dir: &Path) -> anyhow::Result<Folder> {
    let is_controller = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("controller-"))
    };
    let controllers = list(dir)?.into_iter().filter(is_controller).map(|path| path.join(FOLDER));
    let nested = std::iter::once(dir.join(FOLDER)).chain(controllers).filter(|path| path.is_dir());
    let mut folders = Vec::new();
    for path in nested.chain([dir.into()]) {
        let files = list(&path)?;
        folders.extend(Folder::new(path, files, open));
    }
    // Of several controllers, one that was stopped early has only a part of the log.
    folders.into_iter().rev().max_by_key(extent).ok_or_else(|| no_log(dir))
}

/// Writes the timeline page of the log that was found in `dir`.
pub fn write_page(replay: &Replay, dir: &Path, path: &Path) -> anyhow::Result<()> {
    let Folder { path: folder, segments, snapshots, .. } = &replay.folder;
    let files = segments.iter().chain(snapshots).map(|file| &*file.path);
    let file = PageFile::beside(path, files.chain([folder, dir]))?;
    let (source, picture) = replay.timeline(dir)?;
    Ok(file.write(&Page::of_metadata_log(source, picture))?)
}

/// How far the log reaches, as well as names and sizes tell.
fn extent(folder: &Folder) -> Option<(Offset, u64)> {
    let last = folder.segments.last().or(folder.snapshots.last())?;
    Some((last.offset, last.path.metadata().map_or(0, |file| file.len())))
}

/// Reads only as much as the file holds now. What a live controller appends would make a torn batch seem mid-file.
fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    // Opening a pipe would wait for a writer.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    Ok(Box::new(BufReader::with_capacity(1 << 16, File::open(path)?.take(metadata.len()))))
}

fn list(dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => anyhow!(error).context(no_log(dir)),
        _ => anyhow!(error).context(format!("cannot read {dir:?}")),
    })?;
    paths.sort();
    Ok(paths)
}
