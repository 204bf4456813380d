//! The paths and handles of a disk's files.

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};

use super::{DiskError, FileId};

/// Finds a `T` per file by path or by [`FileId`]: the part that all implementations of `Disk` have in common.
#[derive(Debug)]
pub struct FileTable<T> {
    paths: BTreeMap<String, FileId>,
    /// Each slot's generation, which tells a handle from those of the slot's earlier files.
    slots: Vec<(u32, Option<T>)>,
    free: Vec<u32>,
}

impl<T> Default for FileTable<T> {
    fn default() -> Self {
        Self { paths: BTreeMap::new(), slots: Vec::new(), free: Vec::new() }
    }
}

impl<T> FileTable<T> {
    /// Refuses a path that could lead out of the folder on any system.
    pub fn check_path(path: &str) -> Result<(), DiskError> {
        let path_bytes = path.as_bytes();
        let leads_out = path_bytes.split(|byte| *byte == b'/').any(|part| matches!(part, b"" | b"." | b".."));
        if leads_out || path_bytes.iter().any(|byte| matches!(byte, b'\\' | b':' | 0)) {
            Err(DiskError::BadPath(path.into()))
        } else {
            Ok(())
        }
    }

    pub(super) fn count(&self) -> usize {
        self.paths.len()
    }

    /// The file at `path`.
    pub fn find(&self, path: &str) -> Option<FileId> {
        self.paths.get(path).copied()
    }

    /// Adds a file at a path that has none.
    pub fn insert(&mut self, path: &str, file: T) -> FileId {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push((0, None));
            (self.slots.len() - 1) as u32
        });
        let (generation, contents) = &mut self.slots[slot as usize];
        *contents = Some(file);
        let id = FileId { slot, generation: *generation };
        assert!(self.paths.insert(path.into(), id).is_none(), "{path} exists already");
        id
    }

    /// The file behind a handle.
    pub fn get(&mut self, id: FileId) -> Result<&mut T, DiskError> {
        match self.slots.get_mut(id.slot as usize) {
            Some((generation, Some(file))) if *generation == id.generation => Ok(file),
            _ => Err(DiskError::Missing),
        }
    }

    /// The file at `path`, or those below it, or all for `""`, in the order of their paths.
    pub fn under(&self, path: &str) -> Vec<(String, FileId)> {
        match self.find(path) {
            Some(id) => vec![(path.into(), id)],
            None => self.below(path).map(|(path, id)| (path.clone(), *id)).collect(),
        }
    }

    /// The sorted names directly in `folder`.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let skipped = if folder.is_empty() { 0 } else { folder.len() + 1 };
        let mut names: Vec<_> =
            self.below(folder).filter_map(|(path, _)| path[skipped..].split('/').next()).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(String::from).collect()
    }

    /// Takes out what [`FileTable::under`] names.
    pub fn remove(&mut self, path: &str) -> Vec<T> {
        let mut removed = Vec::new();
        for (path, id) in self.under(path) {
            self.paths.remove(&path);
            let (generation, file) = &mut self.slots[id.slot as usize];
            *generation = generation.wrapping_add(1);
            removed.extend(file.take());
            self.free.push(id.slot);
        }
        removed
    }

    /// Refuses a move of nothing, or of a folder onto or into itself.
    pub fn check_rename(&self, from: &str, to: &str) -> Result<(), DiskError> {
        Self::check_path(from)?;
        Self::check_path(to)?;
        let holds = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        if holds(from, to) || holds(to, from) {
            Err(DiskError::BadPath(to.into()))
        } else if self.find(from).is_none() && self.below(from).next().is_none() {
            Err(DiskError::Missing)
        } else {
            Ok(())
        }
    }

    /// Carries out a move that [`FileTable::check_rename`] allows, and returns the files that it replaced.
    pub fn rename(&mut self, from: &str, to: &str) -> Vec<T> {
        let replaced = self.remove(to);
        for (path, id) in self.under(from) {
            self.paths.remove(&path);
            self.paths.insert([to, &path[from.len()..]].concat(), id);
        }
        replaced
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&String, &FileId)> {
        let prefix = if folder.is_empty() { String::new() } else { [folder, "/"].concat() };
        let following = self.paths.range::<str, _>((Included(prefix.as_str()), Unbounded));
        following.take_while(move |(path, _)| path.starts_with(&prefix))
    }
}
