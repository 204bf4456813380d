//! `--partition`, and `--since` alone: each change to a partition, with its likely cause.

use std::io::{self, Write};

use mootlog_base::{NodeId, Offset, TopicPartition};
use mootlog_metadata::features::FeatureRules;
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{MetadataImage, PartitionDelta};
use serde::Serialize;

use super::cause::{Change, Neighbours};
use super::chart::Chart;
use super::event::{BrokerEvent, Event};
use super::feed::{BatchEnd, Step, View};
use super::filter::Filter;
use super::place::{Place, Time};
use super::state::{NameJson, StateJson};
use super::text::{self, describe, escaped};

/// A controller splits one decision over several batches only when they are full, at 10,000 records or so.
const FULL_BATCH: usize = 5_000;

/// The most changes that wait for the record after them.
const MAX_WAITING: usize = 100_000;

pub(super) struct History<'a, W> {
    chart: Option<Chart<'a>>,
    out: W,
    json: bool,
    filter: Filter,
    /// The current run of changes. The record that explains them may be still to come.
    waiting: Vec<(Place, FeatureRules, PartitionDelta)>,
    neighbours: Neighbours,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    offset: Offset,
    time: Time,
    #[serde(flatten)]
    name: NameJson<'a>,
    event: &'static str,
    #[serde(flatten)]
    state: Option<StateJson<'a>>,
    inferred_cause: Option<&'a str>,
}

impl<'a, W: Write> History<'a, W> {
    pub(super) fn new(out: W, only: Option<TopicPartition>, json: bool) -> Self {
        Self {
            chart: None,
            out,
            json,
            filter: Filter::new(only),
            waiting: Vec::new(),
            neighbours: Neighbours::default(),
        }
    }

    /// Draws the history too.
    pub(super) fn on(self, chart: Chart<'a>) -> Self {
        Self { chart: Some(chart), ..self }
    }

    fn hold(&mut self, step: &Step<'_>) {
        step.delta.partitions().iter().for_each(|change| self.neighbours.note(change));
        let admitted =
            step.delta.partitions().iter().filter(|delta| self.filter.admits(&delta.topic, delta.id));
        self.waiting.extend(admitted.map(|delta| (step.place, step.image.rules(), delta.clone())));
    }

    /// A record that is no partition change comes after one run of changes and before the next.
    fn end_run(&mut self, step: &Step<'_>) -> io::Result<()> {
        let event = step.events.iter().find_map(|event| match event {
            Event::Broker(id, event) => Some((*id, *event)),
            Event::Setting(..) => None,
        });
        self.close_run(event)?;
        self.print_events(step)?;
        self.chart.iter_mut().for_each(|chart| chart.events(step));
        // The end of a transaction brings changes together with their cause.
        self.hold(step);
        self.close_run(event)
    }

    /// Prints the run that a record with this `event` ends, and begins the next.
    fn close_run(&mut self, event: Option<(NodeId, BrokerEvent)>) -> io::Result<()> {
        self.neighbours.after = event;
        self.print_waiting()?;
        self.neighbours = Neighbours::following(event);
        Ok(())
    }

    fn end_batch(&mut self, end: Option<BatchEnd>) -> io::Result<()> {
        if end.is_some_and(|end| end.length < FULL_BATCH) { self.close_run(None) } else { Ok(()) }
    }

    /// Prints the changes so far, though the record that would explain them has not been seen.
    fn give_up_waiting(&mut self) -> io::Result<()> {
        self.neighbours.is_cut_off = true;
        self.print_waiting()
    }

    fn print_waiting(&mut self) -> io::Result<()> {
        for (place, rules, PartitionDelta { id, topic, before, after, .. }) in
            std::mem::take(&mut self.waiting)
        {
            let (event, words, cause) = match (before.as_deref(), after.as_deref()) {
                (Some(old), Some(new)) => (
                    "changed",
                    describe(Some(old), new),
                    Some(Change { old, new }.cause(id, &self.neighbours, rules)),
                ),
                (None, Some(new)) => ("created", format!("created: {}", describe(None, new)), None),
                (_, None) => ("deleted", "deleted".into(), None),
            };
            if let Some(chart) = &mut self.chart {
                chart.change(place, id, &topic, (before.as_deref(), after.as_deref()), cause.clone());
            }
            let (name, state) = (NameJson::new(&topic, id), after.as_deref().map(StateJson::from));
            let (offset, time, inferred_cause) = (place.offset, Time(place.time), cause.as_deref());
            let json = ChangeJson { offset, time, name, event, state, inferred_cause };
            self.print(place, &format!("{}-{} {words}", escaped(&topic), id.index), &json)?;
        }
        Ok(())
    }

    fn print(&mut self, place: Place, words: &str, json: &ChangeJson<'_>) -> io::Result<()> {
        if self.json {
            return text::json_line(&mut self.out, json);
        }
        writeln!(self.out, "{place}  {words}")?;
        json.inferred_cause.map_or(Ok(()), |cause| writeln!(self.out, "{:36}inferred: {cause}", ""))
    }

    fn print_events(&mut self, step: &Step<'_>) -> io::Result<()> {
        let is_relevant = |event: &&Event| match event {
            Event::Broker(..) => self.filter.admits_all(),
            Event::Setting(resource, ..) => self.filter.admits_setting(resource),
        };
        let mut events = step.events.iter().filter(|_| !self.json).filter(is_relevant);
        events.try_for_each(|event| writeln!(self.out, "{}  {event}", step.place))
    }
}

impl<W: Write> View for History<'_, W> {
    fn begin(&mut self, place: Option<Place>, image: &MetadataImage) -> io::Result<()> {
        self.chart.iter_mut().for_each(|chart| chart.begin(place, image, &self.filter));
        let Some((place, (topic, id, state))) = place.zip(self.filter.find(image)) else { return Ok(()) };
        let json = ChangeJson {
            offset: place.offset,
            time: Time(place.time),
            name: NameJson::new(topic, id),
            event: "initial",
            state: Some(state.into()),
            inferred_cause: None,
        };
        self.print(place, &format!("{topic}-{} at the start: {}", id.index, describe(None, state)), &json)
    }

    fn step(&mut self, step: &Step<'_>) -> io::Result<()> {
        self.filter.note(step.delta);
        if matches!(step.record, MetadataRecord::PartitionChange(_)) {
            self.hold(step);
        } else {
            self.end_run(step)?;
        }
        self.end_batch(step.end)?;
        if self.waiting.len() >= MAX_WAITING { self.give_up_waiting() } else { Ok(()) }
    }

    fn outside_range(&mut self, records: &[MetadataRecord], end: Option<BatchEnd>) -> io::Result<()> {
        let mut others =
            records.iter().filter(|record| !matches!(record, MetadataRecord::PartitionChange(_)));
        others.try_for_each(|record| self.close_run(BrokerEvent::of(record)))?;
        self.end_batch(end)
    }

    fn end(&mut self) -> io::Result<()> {
        self.give_up_waiting()
    }

    fn check_subject(&self, image: &MetadataImage) -> anyhow::Result<()> {
        self.filter.check_seen(image)
    }
}
