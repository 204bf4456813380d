//! Feeding a [`Timeline`] with a world's events, as they happen.

use mootlog_base::{NodeId, Offset, PartitionId, TopicId, TopicName};
use mootlog_metadata::record::MetadataRecord;
use mootlog_metadata::{MetadataBatch, MetadataImage};
use mootlog_replica::{Change, Role, Transition};
use mootlog_storage::{Log, Record};

use super::machine::Machine;
use super::{Event, NodeStatus, World};
use crate::timeline::{self, NoteKind, Picture, Rank, Replica, Shortening, Timeline};
use crate::{Command, NodeAction, Target};

#[derive(Debug, Default)]
pub(super) struct Chronicle {
    timeline: Timeline,
    /// The metadata that has been told.
    image: MetadataImage,
    /// What the records since then name. They take effect together, at the end of a transaction.
    touched: Vec<PartitionId>,
    removed: Vec<TopicId>,
}

impl World {
    /// Keeps a [`Timeline`] from now on. That changes nothing that the world does.
    #[doc(hidden)]
    pub fn keep_timeline(&mut self) {
        let image = self.image().cloned().unwrap_or_default();
        self.chronicle.get_or_insert_with(|| Box::new(Chronicle { image, ..Chronicle::default() }));
        self.chronicle_conditions();
    }

    /// What there is to draw, if a timeline is kept.
    #[doc(hidden)]
    pub fn timeline(&self) -> Option<Picture> {
        self.chronicle.as_ref().map(|it| it.timeline.picture(it.image.partition_count()))
    }

    pub(super) fn chronicle(&mut self, event: &Event) {
        let Some(mut chronicle) = self.chronicle.take() else { return };
        chronicle.timeline.set_time((self.now.mono.as_micros() / 1000) as i64);
        chronicle.observe(event, self);
        self.chronicle = Some(chronicle);
        if matches!(event, Event::Node(..)) {
            self.chronicle_conditions();
        }
    }

    /// Notes what ails each broker. Holds and cuts have no event but the command, which comes before its effect.
    pub(super) fn chronicle_conditions(&mut self) {
        let Some(mut chronicle) = self.chronicle.take() else { return };
        for machine in self.machines.iter().filter(|machine| !machine.is_controller()) {
            chronicle.timeline.node_condition(machine.id, &self.condition(machine));
        }
        self.chronicle = Some(chronicle);
    }

    /// Whether a command will change nothing, so that to tell it would be to tell of something that did not happen.
    fn is_idle(&self, command: &Command) -> bool {
        use NodeAction::*;
        match command {
            Command::Node(action, Target::Node(id)) => self.machine(*id).is_none_or(|machine| match action {
                Start => machine.process.is_some(),
                Resume => machine.paused.is_none(),
                Release => !machine.metadata_held && !self.network.replication_held.contains(id),
                Wipe | HoldReplication | HoldMetadata if machine.is_controller() => true,
                Stop | Kill | Pause | HoldReplication | HoldMetadata => machine.process.is_none(),
                _ => false,
            }),
            Command::Cut(a, b) | Command::CutOneWay(a, b) | Command::Delay(a, b, _) => a == b,
            Command::Heal => !self.network.is_impaired(self.now.mono),
            _ => false,
        }
    }

    fn condition(&self, machine: &Machine) -> String {
        if machine.status() != NodeStatus::Running {
            return machine.status().to_string();
        }
        let cut: Vec<_> = self.network.cut_from(machine.id).filter(|other| *other != machine.id).collect();
        let ailments = [
            self.network.replication_held.contains(&machine.id).then(|| "not copying".into()),
            machine.metadata_held.then(|| "stale metadata".into()),
            (cut.len() + 1 == self.machines.iter().count())
                .then(|| "isolated".into())
                .or_else(|| (!cut.is_empty()).then(|| format!("cut from {}", crate::command::commas(&cut)))),
        ];
        ailments.into_iter().flatten().collect::<Vec<String>>().join(", ")
    }
}

impl Chronicle {
    fn observe(&mut self, event: &Event, world: &World) {
        match event {
            Event::Command(command) if !world.is_idle(command) => {
                if let Some((kind, node, text)) = timeline::describe_command(command) {
                    self.timeline.note(kind, node, command.to_string(), text);
                }
            }
            // Every other end of a process follows from a command, which has been told.
            Event::Node(id, status) if world.machine(*id).is_some_and(|it| it.halted.is_some()) => {
                self.timeline.note(
                    NoteKind::Fault,
                    Some(*id),
                    format!("{id} halts"),
                    timeline::describe_status(*id, *status),
                )
            }
            Event::Committed(controller, batch) => {
                world.controller(*controller).into_iter().for_each(|it| self.committed(batch, it.image()))
            }
            Event::Applied { broker, transitions, .. } => {
                transitions.iter().for_each(|transition| self.applied(*broker, transition, world))
            }
            Event::Replica { broker, partition, change } => {
                self.replica_changed(*broker, *partition, *change)
            }
            _ => {}
        }
    }

    /// `image` is that of the controller which reports the batch, and may be some batches ahead of it.
    fn committed(&mut self, batch: &MetadataBatch, image: &MetadataImage) {
        if batch.end_offset() <= self.image.end_offset() {
            return;
        }
        for record in &batch.records {
            match record {
                MetadataRecord::Partition(record) => self.touched.push(record.id),
                MetadataRecord::PartitionChange(record) => self.touched.push(record.id),
                MetadataRecord::RemoveTopic(record) => self.removed.push(record.id),
                _ => {}
            }
        }
        if batch.end_offset() >= image.end_offset() && image.end_offset() > self.image.end_offset() {
            self.catch_up(image);
        }
    }

    fn catch_up(&mut self, image: &MetadataImage) {
        let old = std::mem::replace(&mut self.image, image.clone());
        let removed = self.removed.drain(..).filter_map(|id| old.topic(id)).flat_map(|it| it.partitions());
        let mut touched = std::mem::take(&mut self.touched);
        touched.extend(removed.map(|(id, _)| id));
        touched.sort_unstable();
        touched.dedup();
        for id in touched {
            let Some(topic) = image.topic(id.topic).or(old.topic(id.topic)) else { continue };
            let (before, after) =
                (old.partition(id).map(AsRef::as_ref), image.partition(id).map(AsRef::as_ref));
            if before != after {
                let cause = || timeline::likely_cause(before?, after?, image);
                self.timeline.partition_changed(id, topic.name(), (before, after), cause);
            }
        }
    }

    /// A restart is also when a log is found shorter than it was.
    fn applied(&mut self, broker: NodeId, transition: &Transition, world: &World) {
        let id = transition.partition;
        if !self.timeline.follows(id) && !self.timeline.has_room_for(Rank::Idle) {
            return;
        }
        let partition = world.broker(broker).and_then(|it| it.replicas().partition(id));
        if let Some(partition) = partition {
            self.timeline.shorten(id, broker, partition.log().end_offset(), Shortening::Reload);
        }
        self.timeline.exhibit(id, broker, |offset| record_at(partition?.log(), offset));
        self.update(id, Rank::Idle, broker, |replica| {
            if partition.is_none() {
                *replica = Replica::default();
            }
            replica.leads = partition.filter(|it| it.role() == Role::Leader).map(|it| it.leader_epoch());
            if let Some(log) = partition.map(|it| it.log()) {
                (replica.end, replica.high_watermark) = (log.end_offset(), log.high_watermark());
            }
        });
    }

    fn replica_changed(&mut self, broker: NodeId, id: PartitionId, change: Change) {
        match change {
            Change::Appended { from, to, leader_epoch, as_leader, .. } => {
                self.update(id, Rank::Written, broker, |it| {
                    it.end = to;
                    it.leads = as_leader.then_some(leader_epoch);
                    it.wrote_from = as_leader.then(|| it.wrote_from.unwrap_or(from));
                })
            }
            Change::Truncated { from, to, high_watermark, .. } if to < from => {
                // The partition may be followed only from here on.
                self.update(id, Rank::Harmed, broker, |it| {
                    (it.end, it.high_watermark) = (from, high_watermark)
                });
                self.update(id, Rank::Harmed, broker, |it| {
                    (it.end, it.high_watermark) = (from, high_watermark)
                });
                self.timeline.shorten(id, broker, to, Shortening::Truncation);
            }
            Change::StartedOver(offset) => {
                self.update(id, Rank::Written, broker, |it| (it.end, it.high_watermark) = (offset, offset))
            }
            Change::HighWatermark(offset) => self.update(id, Rank::Idle, broker, |it| {
                (it.end, it.high_watermark) = (it.end.max(offset), offset)
            }),
            _ => {}
        }
    }

    fn update(&mut self, id: PartitionId, rank: Rank, broker: NodeId, update: impl FnOnce(&mut Replica)) {
        let image = &self.image;
        let describe = || -> Option<(&TopicName, _)> {
            Some((image.topic(id.topic)?.name(), Some(image.partition(id)?.as_ref())))
        };
        self.timeline.replica(id, rank, describe, broker, update);
    }
}

fn record_at(log: &Log, offset: Offset) -> Option<Record> {
    let chunks = log.read(offset, log.end_offset(), 1, true).ok()?;
    let batch = chunks.batches().next()?.ok().filter(|batch| !batch.is_control())?;
    let mut found = None;
    batch
        .for_each_record(|record| found = found.take().or((record.offset == offset).then_some(record)))
        .ok()?;
    found
}
