//! Streams the log into a loader, and shows a [`View`] the part that was asked for.

use std::io;

use anyhow::{anyhow, bail, ensure};
use mootlog_base::{Offset, WallTime};
use mootlog_metadata::kraft::{DecodeError, Problem, ReadError, SegmentReader, Skipped};
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{FastForward, MetadataBatch, MetadataDelta, MetadataImage};

use super::coverage::Coverage;
use super::event::{Event, Events};
use super::folder::{Entry, Folder, no_log};
use super::place::{Bound, Place, Range};
use super::read_ahead::{ReadBatch, read_ahead};
use super::start::{self, Start};
use super::text;

/// The loader holds a transaction until it ends. The longest real one, a migration from ZooKeeper, has about one
/// record for each partition.
const MAX_TRANSACTION_RECORDS: i64 = 5_000_000;

/// Follows the log record by record.
pub(super) trait View {
    /// Takes the cluster as it is after the record at `place`, just before the first step.
    fn begin(&mut self, place: Option<Place>, image: &MetadataImage) -> io::Result<()>;

    fn step(&mut self, step: &Step<'_>) -> io::Result<()>;

    /// Takes the records of a batch that lie before or after the range, since they may explain a step inside it.
    fn outside_range(&mut self, _records: &[MetadataRecord], _end: Option<BatchEnd>) -> io::Result<()> {
        Ok(())
    }

    /// No step follows.
    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Fails if what the user named was nowhere to be seen. `image` is the last one.
    fn check_subject(&self, image: &MetadataImage) -> anyhow::Result<()>;
}

/// Says that a record is the last of its batch.
#[derive(Clone, Copy)]
pub(super) struct BatchEnd {
    /// How many records the batch has.
    pub(super) length: usize,
}

/// One record and its effect. Those of a transaction take effect together, at its end.
pub(super) struct Step<'a> {
    pub(super) place: Place,
    pub(super) record: &'a MetadataRecord,
    pub(super) end: Option<BatchEnd>,
    pub(super) delta: &'a MetadataDelta,
    pub(super) events: &'a [Event],
    pub(super) image: &'a MetadataImage,
}

pub(super) struct Feed<'a, 'out> {
    folder: &'a Folder,
    range: Range,
    loader: FastForward,
    coverage: Coverage,
    damage: Option<anyhow::Error>,
    view: Option<&'a mut (dyn View + 'out)>,
    /// Present once the view has begun.
    events: Option<Events>,
    reached_until: bool,
}

impl<'a, 'out> Feed<'a, 'out> {
    pub(super) fn start(
        folder: &'a Folder,
        range: Range,
        view: Option<&'a mut (dyn View + 'out)>,
    ) -> anyhow::Result<Self> {
        let Start { loader, coverage, damage } = start::load(folder, range, view.is_some())?;
        let loader = FastForward::new(loader);
        Ok(Self { folder, range, loader, coverage, damage, view, events: None, reached_until: false })
    }

    /// Replays up to the end of the range or of the log. After an error, what came before it stands.
    pub(super) fn run(&mut self) -> anyhow::Result<()> {
        let mut segments = self.folder.segments_from(self.loader.next_offset()).iter().peekable();
        while let Some(segment) = segments.next().filter(|_| !self.is_done()) {
            self.segment(segment, segments.peek().is_none())?;
        }
        if let Some(snapshot) = self.folder.snapshots.last().filter(|_| !self.is_done())
            && snapshot.offset > self.loader.next_offset()
        {
            let (name, end) = (text::path(&snapshot.path), self.loader.next_offset());
            self.coverage.warn(format!("the log ends before offset {end}, short of the snapshot {name}"));
        }
        if self.coverage.is_empty() {
            match self.range.until.filter(|_| self.reached_until) {
                Some(until) => bail!("--until is too early: the log starts after {until}"),
                None => return Err(anyhow!("its segments are empty").context(no_log(&self.folder.path))),
            }
        }
        self.damage.take().map_or(Ok(()), Err)
    }

    /// Ends the view, and gives the last image with an account of the replay.
    pub(super) fn finish(mut self) -> io::Result<(MetadataImage, Coverage)> {
        if !self.coverage.is_empty() {
            if let Some(since) = self.range.since.filter(|_| self.events.is_none()) {
                self.coverage.warn(format!("no record was replayed from {since} on"));
            }
            self.begin_view()?;
            self.view.as_mut().map_or(Ok(()), |view| view.end())?;
        }
        let loader = self.loader.loader();
        if loader.in_transaction() {
            let offset = loader.image().end_offset();
            self.coverage
                .warn(format!("the transaction from offset {offset} has not ended, and is left out"));
        }
        let unknown = self.coverage.skipped.by_type.keys().filter(|kind| kind.name().is_none());
        let unknown = text::joined(unknown, ", ");
        if !unknown.is_empty() {
            self.coverage.warn(format!("records that Kafka 4.4 does not have were skipped: {unknown}"));
        }
        Ok((loader.image().clone(), self.coverage))
    }

    fn is_done(&self) -> bool {
        let next = Place { offset: self.loader.next_offset(), time: WallTime::NONE };
        self.reached_until || self.range.until.is_some_and(|until| until.precedes(next))
    }

    fn segment(&mut self, segment: &Entry, is_last: bool) -> anyhow::Result<()> {
        let (name, due) = (text::path(&segment.path), self.loader.next_offset());
        ensure!(
            segment.offset <= due,
            "{name}: position 0, offset {}: a segment is missing before this one, with offsets {due} to {}",
            segment.offset,
            segment.offset - 1
        );
        let reader = SegmentReader::new(self.folder.open(segment)?, segment.offset).starting_at(due);
        let mut skipped = Skipped::default();
        let outcome = read_ahead(reader, |batches| self.batches(batches, &mut skipped))?;
        self.coverage.skipped.add(&skipped);
        let Err(error) = outcome else { return Ok(()) };
        let problem = error.downcast_ref::<ReadError>().map(|error| &error.problem);
        let is_torn_tail = is_last && matches!(problem, Some(Problem::Torn(_)));
        let is_foreign = matches!(problem, Some(Problem::Record(DecodeError::Foreign(_))));
        if self.coverage.is_empty() && (is_torn_tail || is_foreign) {
            Err(error.context(name).context(no_log(&self.folder.path)))
        } else if is_torn_tail {
            self.coverage.warn(format!("{name}: {error}; everything before it was replayed"));
            Ok(())
        } else {
            Err(placed(error, name))
        }
    }

    fn batches(
        &mut self,
        batches: &mut dyn Iterator<Item = ReadBatch>,
        skipped: &mut Skipped,
    ) -> anyhow::Result<()> {
        while !self.is_done() {
            let Some(read) = batches.next() else { break };
            *skipped = read.skipped;
            let batch = read.batch?;
            let offset = batch.base_offset;
            let place = || format!("position {}, offset {offset}", read.position);
            self.batch(batch).map_err(|error| placed(error, place()))?;
        }
        Ok(())
    }

    fn batch(&mut self, mut batch: MetadataBatch) -> anyhow::Result<()> {
        let (length, time) = (batch.records.len(), batch.timestamp);
        let places = (0..length).map(|index| Place { offset: batch.base_offset + index as i64, time });
        let within = |place: &Place| !self.range.until.is_some_and(|until| until.precedes(*place));
        let kept = places.clone().take_while(within).count();
        let hidden = places.clone().take(kept).take_while(|place| self.is_hidden(*place)).count();
        self.reached_until = kept < length;

        let end_at = |index| (index == length).then_some(BatchEnd { length });
        let later = batch.records.split_off(kept);
        let shown = batch.records.split_off(hidden);
        self.outside_range(&batch.records, end_at(hidden))?;
        self.replay(&batch, |loader| loader.pass(&batch))?;
        for (index, (place, record)) in (hidden..).zip(places.skip(hidden).zip(shown)) {
            self.show(place, record, end_at(index + 1))?;
        }
        self.outside_range(&later, end_at(length))?;
        let held = self.loader.held_records();
        ensure!(held <= MAX_TRANSACTION_RECORDS, "a transaction has over {MAX_TRANSACTION_RECORDS} records");
        Ok(())
    }

    fn outside_range(&mut self, records: &[MetadataRecord], end: Option<BatchEnd>) -> io::Result<()> {
        self.view
            .as_mut()
            .filter(|_| !records.is_empty())
            .map_or(Ok(()), |view| view.outside_range(records, end))
    }

    /// Whether no view wants to see this record. Once one has begun it sees all, even if a clock went back.
    fn is_hidden(&self, place: Place) -> bool {
        let is_early = |since: Bound| since.follows(place);
        self.view.is_none()
            || place.offset < self.loader.next_offset()
            || self.events.is_none() && self.range.since.is_some_and(is_early)
    }

    /// Has `load` replay the batch, and notes how far that got.
    fn replay<T>(&mut self, batch: &MetadataBatch, load: impl FnOnce(&mut FastForward) -> T) -> T {
        let first = self.loader.next_offset();
        let outcome = load(&mut self.loader);
        if self.loader.next_offset() > first {
            let place = |offset: Offset| Place { offset, time: batch.timestamp };
            self.coverage.replayed.extend(place(first), place(self.loader.next_offset() - 1));
        }
        outcome
    }

    fn begin_view(&mut self) -> io::Result<()> {
        if let Some(view) = self.view.as_mut().filter(|_| self.events.is_none()) {
            let image = self.loader.loader().image();
            self.events = Some(Events::new(image));
            view.begin(self.coverage.last(), image)?;
        }
        Ok(())
    }

    fn show(&mut self, place: Place, record: MetadataRecord, end: Option<BatchEnd>) -> anyhow::Result<()> {
        self.begin_view()?;
        let mut single = MetadataBatch::new(place.offset, vec![record]);
        single.timestamp = place.time;
        let delta = self.replay(&single, |loader| loader.loader().load([&single]))?;
        self.coverage.shown.extend(place, place);
        if let Some((view, events)) = self.view.as_mut().zip(self.events.as_mut()) {
            let (record, image) = (&single.records[0], self.loader.loader().image());
            let events = events.of(record, &delta, image);
            view.step(&Step { place, record, end, delta: &delta, events: &events, image })?;
        }
        Ok(())
    }
}

/// Says where in the log `error` arose, unless it was standard output that failed.
fn placed(error: anyhow::Error, place: String) -> anyhow::Error {
    if error.is::<io::Error>() { error } else { error.context(place) }
}
