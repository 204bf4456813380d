//! Logs to replay, and the command that replays them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionId, TopicId, Uuid, WallTime};
use mootlog_metadata::record::{MetadataRecord, PartitionChangeRecord, PartitionRecord, TopicRecord};
use mootlog_storage::{BatchBuilder, Batches};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const FOLDER: &str = "__cluster_metadata-0";
pub(crate) const RECORDINGS: [&str; 3] = ["3.9-eventful", "4.1-eventful", "4.4-snapshot"];
pub(crate) const ORDERS: TopicId = TopicId(Uuid::from_bytes([9; 16]));

pub(crate) fn recording(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/kraft").join(name)
}

pub(crate) fn answer(name: &str, file: &str) -> Value {
    serde_json::from_slice(&fs::read(recording(name).join(file)).unwrap()).unwrap()
}

pub(crate) fn command(dir: &Path, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mootlog"));
    command.arg("replay").arg(dir).args(flags.split_whitespace()).stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) ok: bool,
    pub(crate) out: String,
    pub(crate) err: String,
}

pub(crate) fn replay(dir: impl AsRef<Path>, flags: &str) -> Outcome {
    let output = command(dir.as_ref(), flags).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let outcome = Outcome { ok: output.status.success(), out: text(output.stdout), err: text(output.stderr) };
    assert!(!outcome.err.contains("panicked"), "{outcome:#?}");
    outcome
}

impl Outcome {
    /// Checks for success, and for these words on standard output or error.
    #[track_caller]
    pub(crate) fn says(self, words: &[&str]) -> Self {
        let said = |words: &&str| self.out.contains(words) || self.err.contains(words);
        assert!(self.ok && words.iter().all(said), "expected {words:?} in\n{}{}", self.out, self.err);
        self
    }

    /// Checks for failure, and for these words on standard error.
    #[track_caller]
    pub(crate) fn fails(self, words: &[&str]) -> Self {
        assert!(!self.ok && words.iter().all(|words| self.err.contains(words)), "{words:?} in {self:#?}");
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    pub(crate) fn lines(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A log in a temporary folder.
pub(crate) struct Log {
    pub(crate) dir: TempDir,
    next_offset: Offset,
}

impl Log {
    pub(crate) fn empty() -> Self {
        Self { dir: TempDir::new().unwrap(), next_offset: Offset(0) }
    }

    /// Offsets 0 and 1 create `orders-0` on brokers 1, 2 and 3.
    pub(crate) fn with_orders() -> Self {
        let partition = PartitionRecord::new(PartitionId::new(ORDERS, 0), [1, 2, 3].map(NodeId));
        Self::empty().batch([own(TopicRecord::new("orders", ORDERS)), own(partition)])
    }

    pub(crate) fn copy_of(name: &str) -> Self {
        let log = Self::empty();
        for file in fs::read_dir(recording(name).join(FOLDER)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), log.dir.path().join(file.file_name())).unwrap();
        }
        log
    }

    pub(crate) fn segment(&self, base_offset: i64) -> PathBuf {
        self.dir.path().join(format!("{base_offset:020}.log"))
    }

    pub(crate) fn snapshot(&self, end_offset: i64) -> PathBuf {
        self.dir.path().join(format!("{end_offset:020}-0000000001.checkpoint"))
    }

    /// Appends a batch to the first segment. It is dated as many minutes after 1970 as its base offset.
    pub(crate) fn batch(mut self, values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut batch = BatchBuilder::new().stamped(self.next_offset, LeaderEpoch(1));
        let time = WallTime(self.next_offset.0 * 60_000);
        values.into_iter().for_each(|value| batch.push(time, None, Some(&value)));
        self.next_offset += batch.record_count() as i64;
        let earlier = fs::read(self.segment(0)).unwrap_or_default();
        fs::write(self.segment(0), [&earlier[..], &batch.build()].concat()).unwrap();
        self
    }

    pub(crate) fn replay(&self, flags: &str) -> Outcome {
        replay(&self.dir, flags)
    }
}

/// A record as mootlog's controller stores it.
pub(crate) fn own(record: impl Into<MetadataRecord>) -> Vec<u8> {
    let mut value = vec![100];
    record.into().encode(&mut value);
    value
}

pub(crate) fn change() -> PartitionChangeRecord {
    PartitionChangeRecord::new(PartitionId::new(ORDERS, 0))
}

pub(crate) fn edit(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// The position and base offset of each batch of a file.
pub(crate) fn batch_starts(path: &Path) -> Vec<(usize, i64)> {
    let batches = Batches::new(bytes::Bytes::from(fs::read(path).unwrap())).map(Result::unwrap);
    let start = |end: &mut usize, batch: mootlog_storage::Batch| {
        Some((std::mem::replace(end, *end + batch.size()), batch.base_offset().0))
    };
    batches.scan(0, start).collect()
}
