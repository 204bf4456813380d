//! Which files of the folder hold metadata.

use mootlog_base::Offset;

/// The name of the folder that holds a metadata log.
pub const FOLDER: &str = "__cluster_metadata-0";

/// A file that holds metadata records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFile {
    /// Part of the log, for a [`SegmentReader`](super::SegmentReader).
    Segment {
        /// The offset of its first batch.
        base_offset: Offset,
    },
    /// A snapshot, for a [`SnapshotReader`](super::SnapshotReader).
    #[non_exhaustive]
    Snapshot {
        /// The first offset that it does not cover.
        end_offset: Offset,
    },
}

impl LogFile {
    /// What the file with this name holds, unless it is of no use to a reader.
    ///
    /// A snapshot's name ends in `.checkpoint`; one that ends in `.snapshot` holds producer state. The
    /// snapshot that ends at offset 0 is of no use either: the first controller copies it into the log.
    pub fn classify(name: &str) -> Option<Self> {
        if let Some(stem) = name.strip_suffix(".log") {
            return Some(Self::Segment { base_offset: Offset(number(stem, 20)?) });
        }
        let (end_offset, epoch) = name.strip_suffix(".checkpoint")?.split_once('-')?;
        let (end_offset, _) = (number(end_offset, 20)?, number(epoch, 10)?);
        (end_offset > 0).then_some(Self::Snapshot { end_offset: Offset(end_offset) })
    }
}

fn number(text: &str, digits: usize) -> Option<i64> {
    (text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_segments_and_finished_snapshots_count() {
        assert_eq!(
            LogFile::classify("00000000000000000185.log"),
            Some(LogFile::Segment { base_offset: Offset(185) })
        );
        assert_eq!(
            LogFile::classify("00000000000000000228-0000000001.checkpoint"),
            Some(LogFile::Snapshot { end_offset: Offset(228) })
        );
        for name in [
            "00000000000000000000-0000000000.checkpoint",
            "00000000000000000228-0000000001.checkpoint.part",
            "00000000000000000185.log.deleted",
            "00000000000000000257.snapshot",
            "99999999999999999999.log",
            "-0000000000000000001.log",
            "bootstrap.checkpoint",
            "server.log",
        ] {
            assert_eq!(LogFile::classify(name), None, "{name}");
        }
    }
}
