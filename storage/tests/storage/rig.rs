//! A log on a simulated disk, and short ways to fill and read it.

use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{
    BrokerEpoch, ErrorCode, LeaderEpoch, Now, Offset, Probes, ProducerEpoch, ProducerId, TopicId,
    TopicPartition, Uuid, WallTime,
};
use mootlog_storage::{Appended, Batch, BatchBuilder, Log, LogConfig, LogDir, Marker, MemoryDisk, Origin};
use proptest::test_runner::{Config, RngSeed};

pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const NOW: WallTime = WallTime(1_800_000_000_000);
pub(crate) const TOPIC: TopicId = TopicId(Uuid::from_u128(7));

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn config(edit: impl FnOnce(&mut LogConfig)) -> Arc<LogConfig> {
    let mut config = LogConfig::default();
    edit(&mut config);
    Arc::new(config)
}

/// A batch of words like `key=value`, or `key` for a tombstone.
pub(crate) fn aged(hours: u32, records: &str) -> BatchBuilder {
    records.split_whitespace().fold(BatchBuilder::new(), |batch, word| {
        let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
        batch.record(NOW - HOUR * hours, Some(key.as_bytes()), value.map(str::as_bytes))
    })
}

pub(crate) fn batch(records: &str) -> BatchBuilder {
    aged(0, records)
}

pub(crate) trait FromProducer {
    fn by(self, id: i64, epoch: i16, sequence: i32) -> Self;
}

impl FromProducer for BatchBuilder {
    fn by(self, id: i64, epoch: i16, sequence: i32) -> Self {
        self.producer(ProducerId(id), ProducerEpoch(epoch), sequence)
    }
}

pub(crate) fn marker(marker: Marker, id: i64, epoch: i16, coordinator: i32) -> BatchBuilder {
    BatchBuilder::marker(marker, ProducerId(id), ProducerEpoch(epoch), LeaderEpoch(coordinator), NOW)
}

pub(crate) fn all_batches(log: &Log) -> Vec<Batch> {
    let mut batches: Vec<Batch> = Vec::new();
    loop {
        let from = batches.last().map_or(log.start_offset(), |last| last.next_offset());
        let read = log.read(from, Offset::MAX, usize::MAX, true).unwrap();
        if read.is_empty() {
            return batches;
        }
        batches.extend(read.batches().map(Result::unwrap).inspect(|batch| batch.verify_checksum().unwrap()));
    }
}

pub(crate) struct Rig {
    pub(crate) disk: Arc<MemoryDisk>,
    pub(crate) log: Log,
    pub(crate) now: Now,
    pub(crate) epoch: LeaderEpoch,
}

impl Rig {
    pub(crate) fn new(edit: impl FnOnce(&mut LogConfig)) -> Self {
        let disk = Arc::new(MemoryDisk::new());
        let dir = LogDir::new(disk.clone(), Probes::default());
        let log = Log::new(dir, TopicPartition::new("t", 0), TOPIC, config(edit));
        Self { disk, log, now: Now { wall: NOW, ..Now::default() }, epoch: LeaderEpoch(0) }
    }

    pub(crate) fn plain() -> Self {
        Self::new(|_| {})
    }

    pub(crate) fn append(&mut self, batch: BatchBuilder, origin: Origin) -> Result<Appended, ErrorCode> {
        self.log
            .append_as_leader(batch.build_checked(), self.epoch, origin, self.now)
            .map_err(|error| error.code)
    }

    /// The base offset that a client is told.
    pub(crate) fn produce(&mut self, batch: BatchBuilder) -> Result<i64, ErrorCode> {
        self.append(batch, Origin::CLIENT).map(|appended| appended.base_offset.0)
    }

    /// Appends without a client's checks, and commits.
    pub(crate) fn fill(&mut self, batches: impl IntoIterator<Item = BatchBuilder>) {
        for batch in batches {
            self.append(batch, Origin::Coordinator).unwrap();
        }
        self.log.set_high_watermark(Offset::MAX);
    }

    pub(crate) fn stop_cleanly(&mut self) {
        self.log.close().unwrap();
        self.log.dir().close(BrokerEpoch(9)).unwrap();
    }

    pub(crate) fn restart(&mut self) {
        let dir = LogDir::new(self.disk.clone(), self.log.dir().probes().clone());
        self.log = dir.load(self.now, |_, _| Some(self.log.config().clone())).unwrap().logs.remove(0);
    }

    /// Start, high watermark and end.
    pub(crate) fn offsets(&self) -> [i64; 3] {
        [self.log.start_offset().0, self.log.high_watermark().0, self.log.end_offset().0]
    }

    pub(crate) fn epochs(&self) -> Vec<(i32, i64)> {
        self.log.epoch_entries().iter().map(|entry| (entry.epoch.0, entry.start_offset.0)).collect()
    }

    /// Every record, like `3:key=value`.
    pub(crate) fn contents(&self) -> String {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let words = all_batches(&self.log).into_iter().flat_map(|batch| {
            batch.records().unwrap().into_iter().map(move |record| match (batch.marker(), record.value) {
                (Some((marker, _)), _) => format!("{}:{marker:?}", record.offset),
                (None, None) => format!("{}:{}", record.offset, text(&record.key.unwrap())),
                (None, Some(value)) => {
                    format!("{}:{}={}", record.offset, text(&record.key.unwrap()), text(&value))
                }
            })
        });
        words.collect::<Vec<_>>().join(" ")
    }
}
