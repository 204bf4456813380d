//! A partition's folder, and the names of the files in it.

use std::sync::Arc;

use mootlog_base::{Offset, TopicPartition};

use crate::Disk;

pub(crate) const LOG: &str = "log";
pub(crate) const OFFSET_INDEX: &str = "index";
pub(crate) const TIME_INDEX: &str = "timeindex";
pub(crate) const ABORT_INDEX: &str = "txnindex";
pub(crate) const SNAPSHOT: &str = "snapshot";
/// A compacted segment that is complete, and is to replace those that it overlaps.
pub(crate) const SWAP: &str = "log.swap";
/// Ends the name of a file that compaction is still writing.
pub(crate) const CLEANED: &str = ".cleaned";
pub(crate) const EPOCHS: &str = "leader-epoch-checkpoint";
pub(crate) const METADATA: &str = "partition.metadata";

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) name: String,
}

impl Folder {
    pub(crate) fn new(disk: &Arc<dyn Disk>, partition: &TopicPartition) -> Self {
        Self { disk: disk.clone(), name: partition.to_string() }
    }

    pub(crate) fn path(&self, file: &str) -> String {
        [&self.name, "/", file].concat()
    }

    /// The path of a file that is named after an offset.
    pub(crate) fn numbered(&self, offset: Offset, extension: &str) -> String {
        // `{:020}` pads one character at a time, and rolling or compacting a segment names dozens of files.
        let digits = offset.0.to_string();
        [&self.name, "/", &"00000000000000000000"[digits.len()..], &digits, ".", extension].concat()
    }
}

/// The offset and extension of a name that [`Folder::numbered`] made.
pub(crate) fn parse_numbered(name: &str) -> Option<(Offset, &str)> {
    let (digits, extension) = name.split_once('.')?;
    let is_ours = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((Offset(digits.parse().ok().filter(|_| is_ours)?), extension))
}

/// The offsets in the sorted `names` that have this extension.
pub(crate) fn numbered(names: &[String], extension: &str) -> Vec<Offset> {
    let parsed = names.iter().filter_map(|name| parse_numbered(name));
    parsed.filter(|(_, other)| *other == extension).map(|(offset, _)| offset).collect()
}
