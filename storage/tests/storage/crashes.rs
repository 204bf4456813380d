//! Random histories in which the disk may fail at any step of any operation, recovery included.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use mootlog_base::{
    BrokerEpoch, LeaderEpoch, Now, Offset, Probes, ProducerId, Rng, TopicPartition, WallTime,
};
use mootlog_storage::{
    Batch, BatchBuilder, Chunks, Codec, Disk, DiskError, Inspection, Log, LogConfig, LogDir, Marker,
    MemoryDisk, Origin,
};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::fuse::FusedDisk;
use crate::rig::{FromProducer, NOW, TOPIC, all_batches, config, marker, seeded};

const METADATA: &str = "t-0/partition.metadata";

type Failure = Box<dyn std::error::Error>;

#[derive(Clone, Copy, Debug)]
enum Step {
    Write,
    EndTransaction,
    NewEpoch,
    Truncate,
    Commit,
    Checkpoint,
    Close,
    DeleteRecords,
    Retention,
    Compact,
}

#[derive(Clone, Copy, Debug)]
enum Aftermath {
    DiskHeals,
    Kill,
    PowerCut,
}

/// How many changes the disk still takes, and what happens next.
type Crash = Option<(u32, Aftermath)>;

struct History {
    disk: Arc<FusedDisk>,
    log: Log,
    rng: Rng,
    now: Now,
    epoch: LeaderEpoch,
    /// Every batch as it was written, had nothing been cleaned.
    written: Vec<Batch>,
    /// No fault may take the log's end below this.
    durable: Offset,
}

fn load(disk: Arc<dyn Disk>, config: &Arc<LogConfig>, now: Now) -> Result<Log, Failure> {
    // Nothing that a crash leaves may pass for lost records.
    let gaps_below = if config.compact { Offset::MAX } else { Offset::ZERO };
    let checked = Inspection::new(disk.clone())?.check(&TopicPartition::new("t", 0), gaps_below);
    assert!(!matches!(checked, Err(DiskError::Corrupt(_))), "{checked:?}");
    let dir = LogDir::new(disk, Probes::default());
    let loaded = dir.load(now, |_, id| id.map(|_| config.clone()))?.logs.pop();
    Ok(loaded.unwrap_or_else(|| Log::new(dir, TopicPartition::new("t", 0), TOPIC, config.clone())))
}

impl History {
    fn new(seed: u64, cleans: bool) -> Self {
        let config = config(|config| {
            (config.segment_bytes, config.index_interval_bytes) = (400, 100);
            (config.compact, config.min_cleanable_dirty_ratio) = (cleans, 0.0);
            (config.delete_retention, config.retention_bytes) = (std::time::Duration::ZERO, Some(900));
        });
        let (disk, now) = (Arc::new(FusedDisk::new()), Now { wall: NOW, ..Now::default() });
        let (log, rng) = (load(disk.clone(), &config, now).unwrap(), Rng::new(seed, "history"));
        Self { disk, log, rng, now, epoch: LeaderEpoch(0), written: Vec::new(), durable: Offset(0) }
    }

    fn run(&mut self, step: Step, fault: Crash) {
        self.disk.allow(fault.map_or(u32::MAX, |(changes, _)| changes));
        let outcome = self.attempt(step);
        self.disk.allow(u32::MAX);
        match (fault, step) {
            (Some((_, Aftermath::PowerCut)), _) => {
                self.disk.power_cut(Some(&mut self.rng)).unwrap();
                self.restart();
            }
            (Some((_, Aftermath::Kill)), _) | (_, Step::Close) => self.restart(),
            // The first change after an interrupted one repairs the log, and fails.
            (Some(_), _) => self.log.flush().or_else(|_| self.log.flush()).unwrap(),
            (None, _) => outcome.unwrap(),
        }
        if !matches!(fault, Some((_, Aftermath::PowerCut))) && !matches!(step, Step::Truncate) {
            assert_eq!(
                self.log.end_offset(),
                self.written.last().map_or(Offset(0), |last| last.next_offset())
            );
        }
        assert!(self.log.end_offset() >= self.durable);
        self.durable = self.durable.max(self.log.recovery_point());
        self.written.retain(|batch| batch.last_offset() < self.log.end_offset());
    }

    fn restart(&mut self) {
        self.disk.allow(self.rng.below(30) as u32);
        drop(load(self.disk.clone(), self.log.config(), self.now));
        self.disk.allow(u32::MAX);
        self.log = load(self.disk.clone(), self.log.config(), self.now).unwrap();
    }

    fn attempt(&mut self, step: Step) -> Result<(), Failure> {
        let (cleans, producer) = (self.log.config().compact, self.rng.below(3) as i64);
        match step {
            Step::Write => self.write(producer)?,
            Step::EndTransaction => {
                let outcome = if self.rng.one_in(2) { Marker::Abort } else { Marker::Commit };
                self.append(marker(outcome, producer.max(1), 0, 0))?;
            }
            Step::NewEpoch => self.epoch = self.epoch.next(),
            Step::Truncate => {
                // Cleaning relies on what is committed, and what is committed here is also durable.
                let floor = if cleans { self.durable } else { Offset(0) };
                let offset = floor.max(self.log.end_offset() - self.rng.below(12) as i64);
                let first_to_go = self.written.iter().find(|batch| batch.last_offset() >= offset);
                self.durable = self.durable.min(first_to_go.map_or(offset, |batch| batch.base_offset()));
                self.log.truncate_to(offset)?;
            }
            Step::Commit => {
                self.log.flush()?;
                self.durable = self.log.set_high_watermark(Offset::MAX);
            }
            Step::Checkpoint => self.log.dir().write_checkpoints()?,
            Step::Close => self.log.close().and_then(|()| self.log.dir().close(BrokerEpoch(1)))?,
            Step::DeleteRecords if cleans => {
                self.log.advance_start_offset(self.log.high_watermark().min(self.log.start_offset() + 3))?;
            }
            Step::Retention if cleans => drop(self.log.apply_retention(self.now)?),
            Step::Compact => drop(self.log.compact(self.now)?),
            Step::DeleteRecords | Step::Retention => {}
        }
        Ok(())
    }

    fn write(&mut self, producer: i64) -> Result<(), Failure> {
        let mut batch = BatchBuilder::new().codec([Codec::None, Codec::Lz4][self.rng.index(2)]);
        if self.rng.one_in(2) {
            batch = batch.by(producer, 0, self.log.end_offset().0 as i32);
            batch = if producer > 0 { batch.transactional() } else { batch };
        }
        for _ in 0..self.rng.range(1..=3) {
            let (key, value) = ([self.rng.below(6) as u8], self.rng.next_u64().to_be_bytes());
            let time = WallTime(NOW.0 + self.rng.below(50) as i64);
            batch.push(time, Some(&key), Some(&value[..]).filter(|_| !self.rng.one_in(5)));
        }
        self.append(batch)
    }

    fn append(&mut self, batch: BatchBuilder) -> Result<(), Failure> {
        let appended = self.log.append_as_leader(
            batch.clone().build_checked(),
            self.epoch,
            Origin::Coordinator,
            self.now,
        )?;
        self.written.push(Batch::parse(batch.stamped(appended.base_offset, self.epoch).build())?);
        Ok(())
    }

    /// The log that recovery makes of the segments alone.
    fn rebuilt(&self) -> (Arc<MemoryDisk>, Log) {
        let copy = Arc::new(MemoryDisk::new());
        let paths = self.disk.inner.paths();
        for path in paths.iter().filter(|path| path.ends_with(".log")) {
            copy.replace_file(METADATA, self.disk.read_file(METADATA).unwrap().unwrap()).unwrap();
            copy.replace_file(path, self.disk.read_file(path).unwrap().unwrap()).unwrap();
        }
        (copy.clone(), load(copy, self.log.config(), self.now).unwrap())
    }

    fn check_lookups(&self, batches: &[Batch]) {
        let (log, start) = (&self.log, self.log.start_offset());
        assert!(start <= log.high_watermark() && log.high_watermark() <= log.end_offset());
        for offset in (start.0..log.end_offset().0).map(Offset) {
            let first = log.read(offset, Offset::MAX, 0, true).unwrap().batches().next().map(Result::unwrap);
            assert_eq!(first.as_ref(), batches.iter().find(|batch| batch.last_offset() >= offset));
        }
        let records: Vec<_> = batches.iter().flat_map(|batch| batch.records().unwrap()).collect();
        // The batches of the segments that begin below the start.
        let mut cut: Vec<Batch> = Vec::new();
        for path in self.disk.inner.paths() {
            let base = path.strip_prefix("t-0/").and_then(|name| name.strip_suffix(".log")?.parse().ok());
            if base.is_some_and(|base| Offset(base) < start) {
                let file = Chunks::from(self.disk.inner.read_file(&path).unwrap().unwrap());
                cut.extend(file.batches().map(Result::unwrap));
            }
        }
        for time in (0..52).step_by(3).map(|late| WallTime(NOW.0 + late)) {
            // A lookup ends with the first of those segments that reaches the time.
            let reaches = |batch: &&Batch| batch.max_timestamp() >= time;
            let end = cut.iter().find(reaches).and_then(|batch| log.next_segment_offset(batch.base_offset()));
            let end = end.unwrap_or(Offset::MAX);
            let expected =
                records.iter().find(|it| (start..end).contains(&it.offset) && it.timestamp >= time);
            assert_eq!(
                log.offset_for_timestamp(time).unwrap().map(|found| found.offset),
                expected.map(|record| record.offset)
            );
        }
    }

    fn check_against_rebuild(&mut self) {
        let batches = all_batches(&self.log);
        assert_eq!(batches, self.written);
        self.check_lookups(&batches);
        let (copy, mut rebuilt) = self.rebuilt();
        assert_eq!(self.log.epoch_entries(), rebuilt.epoch_entries());
        assert_eq!(self.log.producers(), rebuilt.producers());
        let aborted = |log: &Log| log.aborted_transactions(Offset(0), Offset::MAX).unwrap();
        assert_eq!(aborted(&self.log), aborted(&rebuilt));
        self.log.close().and(rebuilt.close()).unwrap();
        for path in copy.paths().iter().filter(|path| path.ends_with(".index") || path.ends_with(".snapshot"))
        {
            assert_eq!(self.disk.read_file(path), copy.read_file(path), "{path}");
        }
    }

    /// A `read_committed` consumer must end up with what it would have, had nothing been compacted.
    fn check_against_uncleaned(&self) {
        let batches = all_batches(&self.log);
        self.check_lookups(&batches);
        let listed = self.log.aborted_transactions(self.log.start_offset(), Offset::MAX).unwrap();
        let is_listed = |id: ProducerId, offset: Offset| {
            listed.iter().any(|abort| {
                abort.producer_id == id && (abort.first_offset..=abort.last_offset).contains(&offset)
            })
        };
        let was_aborted = |id: ProducerId, offset: Offset| {
            let mut later =
                self.written.iter().filter(|batch| batch.producer_id() == id && batch.last_offset() > offset);
            later.find_map(Batch::marker).is_some_and(|(marker, _)| marker == Marker::Abort)
        };
        assert_eq!(self.table(&batches, is_listed), self.table(&self.written, was_aborted));
    }

    fn table(
        &self,
        batches: &[Batch],
        is_aborted: impl Fn(ProducerId, Offset) -> bool,
    ) -> BTreeMap<Option<Bytes>, Bytes> {
        let counted = batches
            .iter()
            .filter(|batch| !batch.is_control() && !is_aborted(batch.producer_id(), batch.last_offset()));
        let records = counted.flat_map(|batch| batch.records().unwrap());
        let latest: BTreeMap<_, _> = records
            .filter(|record| record.offset >= self.log.start_offset())
            .map(|record| (record.key, record.value))
            .collect();
        latest.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

fn steps() -> impl Strategy<Value = Vec<(Step, Crash)>> {
    use Step::*;
    let step = prop_oneof![
        8 => Just(Write),
        3 => Just(EndTransaction),
        4 => prop::sample::select(vec![Commit, Compact]),
        5 => prop::sample::select(vec![NewEpoch, Truncate, Checkpoint, Close, DeleteRecords, Retention]),
    ];
    let aftermath = prop::sample::select(vec![Aftermath::DiskHeals, Aftermath::Kill, Aftermath::PowerCut]);
    vec((step, prop::option::weighted(0.25, (prop_oneof![0..8u32, 0..50u32], aftermath))), 1..90)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_crash_leaves_a_prefix_that_equals_its_rebuild(seed: u64, steps in steps()) {
        let mut history = History::new(seed, false);
        steps.into_iter().for_each(|(step, fault)| history.run(step, fault));
        history.check_against_rebuild();
    }

    #[test]
    fn no_crash_in_cleaning_changes_what_a_consumer_ends_up_with(seed: u64, steps in steps()) {
        let mut history = History::new(seed, true);
        for (step, fault) in steps {
            history.run(step, fault);
            if fault.is_some() || matches!(step, Step::Compact) {
                history.check_against_uncleaned();
            }
        }
    }
}
