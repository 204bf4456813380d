//! The commands with which a scenario shows what the nodes know and do. They change nothing.

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use mootlog_base::{NodeId, TopicPartition};
use mootlog_broker::{Message, Traffic};
use mootlog_metadata::quorum::MessageKind;
use mootlog_replica::{Leadership, Partition};
use mootlog_world::Event;

use super::Simulation;
use crate::checkers::quoted;
use crate::journal::Detail;
use crate::ledger::PartitionLedger;
use crate::ledger::read_log;
use crate::outcome::SimulationError;

/// How many of a log's last records are printed.
const SHOWN: usize = 8;

/// What a story is told beyond its usual lines.
#[derive(Debug, Default)]
pub(super) struct Watched {
    brokers: BTreeSet<NodeId>,
    /// Both directions of each.
    connections: BTreeSet<(NodeId, NodeId)>,
}

impl Watched {
    pub(super) fn wants_messages(&self) -> bool {
        !self.connections.is_empty()
    }
}

impl Simulation {
    pub(crate) fn show_replica(
        &mut self,
        broker: NodeId,
        name: &TopicPartition,
    ) -> Result<(), SimulationError> {
        self.known_node(broker)?;
        self.show(broker, name, describe_replica)
    }

    pub(crate) fn show_logs(&mut self, name: &TopicPartition) -> Result<(), SimulationError> {
        let brokers = BTreeSet::from_iter(self.known_partition(name)?.state().replicas.clone());
        brokers.into_iter().try_for_each(|broker| self.show(broker, name, describe_log))
    }

    pub(crate) fn watch_updates(&mut self, broker: NodeId) -> Result<(), SimulationError> {
        self.known_node(broker)?;
        self.watch(|watched| _ = watched.brokers.insert(broker))
    }

    pub(crate) fn watch_messages(&mut self, a: NodeId, b: NodeId) -> Result<(), SimulationError> {
        self.known_node(a).and(self.known_node(b))?;
        self.watch(|watched| watched.connections.extend([(a, b), (b, a)]))
    }

    pub(crate) fn unwatch(&mut self) -> Result<(), SimulationError> {
        self.watch(|watched| *watched = Watched::default())
    }

    pub(crate) fn known_broker(&self, broker: NodeId) -> Result<NodeId, SimulationError> {
        let known = self.world.config().broker_ids().find(|id| *id == broker);
        known.ok_or_else(|| SimulationError::Unknown(format!("there is no broker {broker}")))
    }

    pub(crate) fn known_partition(&self, name: &TopicPartition) -> Result<&PartitionLedger, SimulationError> {
        let partition = self.ledger().partition_named(name);
        partition.ok_or_else(|| SimulationError::Unknown(format!("there is no partition {name}")))
    }

    pub(crate) fn known_node(&self, node: NodeId) -> Result<(), SimulationError> {
        let status = self.world.status(node);
        status.map(drop).ok_or_else(|| SimulationError::Unknown(format!("there is no node {node}")))
    }

    fn show(
        &mut self,
        broker: NodeId,
        name: &TopicPartition,
        describe: fn(&Partition) -> String,
    ) -> Result<(), SimulationError> {
        let id = self.known_partition(name)?.id();
        let text = match self.world.broker(broker) {
            Some(running) => running.replicas().partition(id).map_or("has no replica".into(), describe),
            None => "is not a running broker".into(),
        };
        self.env.journal.tell(format_args!("b{broker} {text}"));
        Ok(())
    }

    fn watch(&mut self, change: impl FnOnce(&mut Watched)) -> Result<(), SimulationError> {
        change(&mut self.watched);
        self.set_detail(self.env.journal.detail);
        Ok(())
    }

    /// Adds what is being watched to a story. A trace has all of it anyway.
    pub(super) fn tell_watched(&mut self, event: &Event) {
        if self.env.journal.detail != Detail::Story {
            return;
        }
        let watched = &self.watched;
        let lines = match event {
            Event::Applied { broker, transitions, .. } if watched.brokers.contains(broker) => {
                transitions.iter().map(|transition| format!("b{broker} {transition}")).collect()
            }
            Event::CoordinatorLoaded(broker, id) if watched.brokers.contains(broker) => {
                vec![format!("b{broker} {} loaded by its coordinator", self.ledger().name_of(*id))]
            }
            Event::Message { from, to, message }
                if watched.connections.contains(&(*from, *to)) && !is_routine(message) =>
            {
                vec![format!("{from} -> {to} {}", self.in_plain_words(message))]
            }
            _ => Vec::new(),
        };
        lines.iter().for_each(|line| self.env.journal.tell(format_args!("{line}")));
    }

    /// With names in place of topic ids, and without the numbers of fetches, which any change of timing moves.
    fn in_plain_words(&self, message: &Message) -> String {
        let text = message.to_string();
        let text = Vec::from_iter(text.split(' ').filter(|word| !word.starts_with('#'))).join(" ");
        let topics = self.ledger().image().topics();
        topics.fold(text, |text, topic| text.replace(&topic.id().to_string(), topic.name()))
    }
}

/// Whether it flows whether or not anything happens.
fn is_routine(message: &Message) -> bool {
    use MessageKind::{Heartbeat, MetadataFetch, MetadataReply, Raft};
    matches!(message.traffic(), Traffic::Controller(Raft | Heartbeat | MetadataFetch | MetadataReply))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { "none".into() } else { items.join(",") }
}

fn describe_replica(replica: &Partition) -> String {
    let log = replica.log();
    let duty = match replica.leadership() {
        Some(leadership) => describe_leadership(leadership),
        None => format!("fetcher={}", list(replica.fetcher().map(|(leader, _)| format!("b{leader}")))),
    };
    format!(
        "{} leader-epoch={} partition-epoch={} log={}..{} high-watermark={} epochs={} {duty}",
        replica.role().name(),
        replica.leader_epoch(),
        replica.partition_epoch(),
        log.start_offset(),
        log.end_offset(),
        log.high_watermark(),
        list(log.epoch_entries().iter().map(|entry| format!("{}@{}", entry.epoch, entry.start_offset))),
    )
}

fn describe_leadership(leadership: &Leadership) -> String {
    let followers = leadership.followers().iter().map(|follower| {
        format!("b{}@{}", follower.id, follower.log_end.known().map_or("?".into(), |end| end.to_string()))
    });
    let proposed = leadership.proposed_isr().map(|isr| format!(" proposed={}", list(isr)));
    format!(
        "epoch-start={} isr={}{} followers={}",
        leadership.epoch_start_offset(),
        list(leadership.isr()),
        proposed.unwrap_or_default(),
        list(followers)
    )
}

fn describe_log(replica: &Partition) -> String {
    let log = replica.log();
    let first = log.start_offset().max(log.end_offset() + -(SHOWN as i64));
    let mut text = format!("{:8} high-watermark={}", replica.role().name(), log.high_watermark());
    if first > log.start_offset() {
        text += " ...";
    }
    for batch in read_log(log, first).iter().filter(|batch| !batch.is_control()) {
        let read = batch.for_each_record(|record| {
            if record.offset >= first {
                _ = write!(text, " {}={}", record.offset, quoted(record.value.as_ref()));
            }
        });
        if read.is_err() {
            text += " (a damaged batch)";
        }
    }
    text
}
