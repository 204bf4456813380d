//! `--html`: what the log knows of each partition, as a timeline.

use std::io;

use mootlog::page::Page;
use mootlog_base::{PartitionId, TopicName};
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_report::timeline::Timeline;

use super::Args;
use super::bound::{Place, Range};
use super::event::{BrokerEvent, Event};
use super::feed::{Feed, Step};
use super::folder::Folder;
use super::history::{Filter, History};
use super::text;

pub(super) struct Chart<'a>(&'a mut Timeline);

/// Reads the log once more, so that the page is the same whatever else was asked for.
pub(super) fn page(args: &Args, folder: &Folder, range: Range) -> anyhow::Result<Page> {
    let mut timeline = Timeline::default();
    let mut view = History::new(io::sink(), args.partition.clone(), false).on(Chart(&mut timeline));
    let mut feed = Feed::start(folder, range, Some(&mut view))?;
    let fault = feed.run().err().map(|_| ", up to a fault in it").unwrap_or_default();
    let (image, _) = feed.finish()?;
    let count = if args.partition.is_some() { 1 } else { image.partition_count() };
    let source = format!("the metadata log in {}{fault}", text::path(&args.dir));
    Ok(Page::new(source, timeline.picture(count)).of_metadata_log())
}

impl Chart<'_> {
    /// A snapshot, or `--since`, leaves a cluster that is already there.
    pub(super) fn begin(&mut self, place: Option<Place>, image: &MetadataImage, filter: &Filter) {
        self.0.set_time(place.map_or(-1, |place| place.time.0));
        for broker in image.brokers().filter(|broker| broker.fenced) {
            self.0.node_condition(broker.id, "fenced");
        }
        for topic in image.topics() {
            for (id, state) in topic.partitions().filter(|(id, _)| filter.admits(topic.name(), *id)) {
                self.0.partition_found(id, topic.name(), state);
            }
        }
    }

    pub(super) fn change(
        &mut self,
        place: Place,
        id: PartitionId,
        topic: &TopicName,
        states: (Option<&PartitionState>, Option<&PartitionState>),
        cause: Option<String>,
    ) {
        self.0.set_time(place.time.0);
        self.0.partition_changed(id, topic, states, || cause);
    }

    pub(super) fn events(&mut self, step: &Step<'_>) {
        self.0.set_time(step.place.time.0);
        for event in step.events {
            let Event::Broker(id, what) = event else { continue };
            let (label, condition) = match what {
                BrokerEvent::Started(_) => ("starts", "fenced"),
                BrokerEvent::Unregistered => ("unregistered", "unregistered"),
                BrokerEvent::Fenced => ("fenced", "fenced"),
                BrokerEvent::Unfenced => ("unfenced", ""),
                BrokerEvent::ShuttingDown => ("stops", "stopping"),
                BrokerEvent::Reregistered => continue,
            };
            self.0.node_event(*id, &format!("{id} {label}"), &event.to_string());
            self.0.node_condition(*id, condition);
        }
    }
}
