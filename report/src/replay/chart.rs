//! `--html`: what the log knows of each partition, as a timeline.

use mootlog_base::{PartitionId, TopicName};
use mootlog_metadata::{MetadataImage, PartitionState};

use super::event::{BrokerEvent, Event};
use super::feed::Step;
use super::filter::Filter;
use super::place::Place;
use crate::timeline::Timeline;

pub(super) struct Chart<'a>(pub(super) &'a mut Timeline);

impl Chart<'_> {
    /// Draws the brokers and partitions that exist already, after a snapshot or `--since`.
    pub(super) fn begin(&mut self, place: Option<Place>, image: &MetadataImage, filter: &Filter) {
        self.0.set_time(place.map_or(-1, |place| place.time.0));
        for broker in image.brokers() {
            self.0.node_condition(broker.id, if broker.fenced { "fenced" } else { "" });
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
        self.bound_memory();
    }

    fn bound_memory(&mut self) {
        if self.0.needs_room() {
            self.0.make_room(&[]);
        }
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
                BrokerEvent::LostLogDirectory => {
                    self.0.node_event(*id, &format!("{id} loses a disk"), &event.to_string());
                    continue;
                }
                BrokerEvent::Reregistered => continue,
            };
            self.0.node_event(*id, &format!("{id} {label}"), &event.to_string());
            self.0.node_condition(*id, condition);
        }
        self.bound_memory();
    }
}
