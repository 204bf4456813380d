//! `--partition`, and `--since` alone: each change to a partition, with its likely cause.

use std::io::{self, Write};

use anyhow::bail;
use mootlog_base::{NodeId, Offset, PartitionId, TopicName, TopicPartition, nearest};
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{ConfigResource, MetadataDelta, MetadataImage, PartitionDelta, PartitionState};
use serde::Serialize;

use super::bound::Place;
use super::cause::{Change, Neighbours};
use super::chart::Chart;
use super::event::Event;
use super::feed::{Step, View};
use super::state::{NameJson, StateJson};
use super::text::{self, Time, counted, escaped, joined, nodes};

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
    waiting: Vec<(Place, PartitionDelta)>,
    neighbours: Neighbours,
}

/// Which partitions are of interest: one, or all.
pub(super) struct Filter {
    only: Option<TopicPartition>,
    seen: bool,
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

impl Filter {
    pub(super) fn new(only: Option<TopicPartition>) -> Self {
        Self { only, seen: false }
    }

    pub(super) fn admits(&self, topic: &TopicName, id: PartitionId) -> bool {
        self.only.as_ref().is_none_or(|only| only.index == id.index && only.topic == *topic)
    }

    /// Learns from `delta` that the partition of interest exists, or once did.
    pub(super) fn note(&mut self, delta: &MetadataDelta) {
        self.seen =
            self.seen || delta.partitions().iter().any(|change| self.admits(&change.topic, change.id));
    }

    /// Whether a setting of `resource` bears on the partitions of interest.
    pub(super) fn admits_setting(&self, resource: &ConfigResource) -> bool {
        self.only.as_ref().is_none_or(|only| match resource {
            ConfigResource::Topic(name) => *name == only.topic,
            resource => *resource == ConfigResource::Cluster,
        })
    }

    /// The one partition of interest, if `image` has it.
    pub(super) fn find<'a>(
        &mut self,
        image: &'a MetadataImage,
    ) -> Option<(&'a TopicName, PartitionId, &'a PartitionState)> {
        let only = self.only.as_ref()?;
        let topic = image.topic_named(&only.topic)?;
        let state = topic.partition(only.index)?;
        self.seen = true;
        Some((topic.name(), PartitionId::new(topic.id(), only.index), state))
    }

    pub(super) fn check_seen(&self, image: &MetadataImage) -> anyhow::Result<()> {
        let Some(only) = self.only.as_ref().filter(|_| !self.seen) else { return Ok(()) };
        let hint = match image.topic_named(&only.topic) {
            Some(topic) => format!("; the topic has {}", counted(topic.partition_count(), "partition")),
            None => nearest(&only.topic, image.topics().map(|topic| topic.name().as_str()))
                .map_or_else(String::new, |name| format!("; did you mean {}-{}?", escaped(name), only.index)),
        };
        bail!("there is no partition {only} in this part of the log{hint}")
    }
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
        let admitted =
            step.delta.partitions().iter().filter(|delta| self.filter.admits(&delta.topic, delta.id));
        self.waiting.extend(admitted.map(|delta| (step.place, delta.clone())));
    }

    /// Any record but a partition change is the neighbour of one run and of the next.
    fn end_run(&mut self, step: &Step<'_>) -> io::Result<()> {
        let event = step.events.iter().find_map(|event| match event {
            Event::Broker(id, event) => Some((*id, *event)),
            Event::Setting(..) => None,
        });
        self.neighbours.after = event;
        self.print_waiting()?;
        self.print_events(step)?;
        self.chart.iter_mut().for_each(|chart| chart.events(step));
        // The end of a transaction brings changes together with their cause.
        self.neighbours.before = event;
        self.hold(step);
        self.print_waiting()?;
        self.neighbours.after = None;
        Ok(())
    }

    fn print_waiting(&mut self) -> io::Result<()> {
        for (place, PartitionDelta { id, topic, before, after, .. }) in std::mem::take(&mut self.waiting) {
            let (event, words, cause) = match (before.as_deref(), after.as_deref()) {
                (Some(old), Some(new)) => {
                    ("changed", describe(Some(old), new), Some(Change { old, new }.cause(self.neighbours)))
                }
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
            Event::Broker(..) => self.filter.only.is_none(),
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
        let (index, length) = step.in_batch;
        let ends_decision = index + 1 == length && length < FULL_BATCH;
        if ends_decision || self.waiting.len() >= MAX_WAITING {
            self.print_waiting()?;
        }
        if ends_decision {
            self.neighbours = Neighbours::default();
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        self.print_waiting()
    }

    fn check_subject(&self, image: &MetadataImage) -> anyhow::Result<()> {
        self.filter.check_seen(image)
    }
}

/// The fields that differ from `old`; with no `old`, those that are set.
pub(super) fn describe(old: Option<&PartitionState>, new: &PartitionState) -> String {
    type Field = fn(&PartitionState) -> &[NodeId];
    const FIELDS: [(&str, Field); 7] = [
        ("leader", |state| state.leader.as_slice()),
        ("isr", |state| &state.isr),
        ("replicas", |state| &state.replicas),
        ("adding", |state| &state.adding),
        ("removing", |state| &state.removing),
        ("elr", |state| &state.elr),
        ("last-leader", |state| &state.last_known_elr),
    ];
    let fields = FIELDS.iter().filter_map(|&(name, field)| match old.map(field) {
        Some(old) => (old != field(new)).then(|| format!("{name}={}->{}", nodes(old), nodes(field(new)))),
        None => (name == "leader" || !field(new).is_empty()).then(|| format!("{name}={}", nodes(field(new)))),
    });
    let recovery = (old.is_some_and(|old| old.recovering) != new.recovering)
        .then(|| if new.recovering { "recovering" } else { "recovered" }.into());
    let leader_epoch = match old.map(|old| old.leader_epoch).filter(|old| *old != new.leader_epoch) {
        Some(old) => format!("leader-epoch={old}->{}", new.leader_epoch),
        None => format!("leader-epoch={}", new.leader_epoch),
    };
    joined(
        fields.chain(recovery).chain([leader_epoch, format!("partition-epoch={}", new.partition_epoch)]),
        " ",
    )
}
