//! `--broker`: the log through a real [`ReplicaManager`], on an empty disk in memory.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::ensure;
use mootlog_base::{NodeId, Now, Offset, TopicPartition};
use mootlog_metadata::{ConfigResource, MetadataDelta, MetadataImage, PartitionDelta};
use mootlog_replica::{FetcherAction, Outcome, ReplicaConfig, ReplicaManager, Role, Transition};
use mootlog_storage::MemoryDisk;
use serde::Serialize;

use super::event::{BrokerEvent, Event};
use super::feed::{Step, View};
use super::filter::Filter;
use super::place::{Place, Time};
use super::state::{NameJson, StateJson};
use super::text::{self, counted, describe, escaped, joined};

pub(super) struct BrokerView<W> {
    out: W,
    json: bool,
    id: NodeId,
    filter: Filter,
    manager: ReplicaManager,
    /// Whether the broker was ever registered or given a replica.
    seen: bool,
}

#[derive(Serialize)]
struct TransitionJson<'a> {
    offset: Offset,
    time: Time,
    #[serde(flatten)]
    name: NameJson<'a>,
    role: &'static str,
    #[serde(flatten)]
    state: Option<StateJson<'a>>,
    epoch_entry_written: bool,
    followers_reset: bool,
    fetcher: &'static str,
}

fn new_manager(id: NodeId) -> ReplicaManager {
    ReplicaManager::new(ReplicaConfig::new(id), Arc::new(MemoryDisk::new()))
}

/// The whole image as one delta, which is how a broker that starts learns of it.
fn everything(image: &MetadataImage) -> MetadataDelta {
    MetadataDelta::between(&MetadataImage::default(), image)
}

impl<W: Write> BrokerView<W> {
    pub(super) fn new(out: W, id: NodeId, only: Option<TopicPartition>, json: bool) -> Self {
        Self { out, json, id, filter: Filter::new(only), manager: new_manager(id), seen: false }
    }

    fn apply(&mut self, delta: &MetadataDelta, image: &MetadataImage) -> Vec<Transition> {
        // No time passes, since a manager that never hears from its followers would want to evict them.
        let now = Now::default();
        let registration = image.broker(self.id);
        if registration.is_some_and(|broker| broker.in_controlled_shutdown) {
            self.manager.begin_controlled_shutdown();
        }
        let transitions = self.manager.apply(delta, image, now);
        // There is no leader to send its fetches to, so they are dropped.
        while self.manager.poll_effect(now).is_some() {}
        self.seen |= registration.is_some() || !transitions.is_empty();
        transitions
    }

    fn print_events(&mut self, step: &Step<'_>) -> io::Result<()> {
        let is_relevant = |event: &&Event| match event {
            Event::Broker(..) => true,
            Event::Setting(ConfigResource::Broker(id), ..) => *id == self.id,
            Event::Setting(resource, ..) => self.filter.admits_setting(resource),
        };
        let mut events = step.events.iter().filter(|_| !self.json).filter(is_relevant);
        events.try_for_each(|event| writeln!(self.out, "{}  {event}", step.place))
    }

    fn print(&mut self, place: Place, told: &PartitionDelta, did: &Transition) -> io::Result<()> {
        if self.json {
            let json = TransitionJson {
                offset: place.offset,
                time: Time(place.time),
                name: NameJson::new(&told.topic, told.id),
                role: did.role.name(),
                state: told.after.as_deref().filter(|_| did.role != Role::Removed).map(StateJson::from),
                epoch_entry_written: did.epoch_entry_written,
                followers_reset: did.followers_reset,
                fetcher: did.fetcher.name(),
            };
            return text::json_line(&mut self.out, &json);
        }
        let words = told.after.as_ref().map_or("deleted".into(), |new| describe(told.before.as_deref(), new));
        writeln!(self.out, "{place}  {}-{} {words}", escaped(&told.topic), told.id.index)?;
        writeln!(self.out, "{:36}broker {} {}", "", self.id, actions(did))
    }
}

impl<W: Write> View for BrokerView<W> {
    fn begin(&mut self, place: Option<Place>, image: &MetadataImage) -> io::Result<()> {
        let held = self.apply(&everything(image), image);
        let Some(place) = place else { return Ok(()) };
        let only = self.filter.find(image);
        if self.json {
            return Ok(());
        }
        let led = held.iter().filter(|transition| transition.role == Role::Leader).count();
        let replicas = counted(held.len(), "replica");
        writeln!(self.out, "{place}  at the start, broker {} holds {replicas} and leads {led}", self.id)?;
        only.map_or(Ok(()), |(topic, id, state)| {
            writeln!(self.out, "{place}  {topic}-{} {}", id.index, describe(None, state))
        })
    }

    fn step(&mut self, step: &Step<'_>) -> io::Result<()> {
        self.print_events(step)?;
        let is_restart =
            |event: &Event| matches!(event, Event::Broker(id, BrokerEvent::Started(_)) if *id == self.id);
        let restart = step.events.iter().any(is_restart).then(|| everything(step.image));
        if restart.is_some() {
            self.manager = new_manager(self.id);
        }
        let delta = restart.as_ref().unwrap_or(step.delta);
        self.filter.note(delta);
        for did in self.apply(delta, step.image) {
            let told = delta.partitions().binary_search_by_key(&did.partition, |told| told.id);
            if let Some(index) = told.ok().filter(|_| self.filter.admits(&did.topic, did.partition)) {
                self.print(step.place, &delta.partitions()[index], &did)?;
            }
        }
        Ok(())
    }

    fn check_subject(&self, image: &MetadataImage) -> anyhow::Result<()> {
        let registered = Vec::from_iter(image.brokers().map(|broker| broker.id));
        let hint = if registered.is_empty() { "none".into() } else { joined(registered, ", ") };
        ensure!(
            self.seen,
            "there is no broker {} in this part of the log; registered at its end: {hint}",
            self.id
        );
        self.filter.check_seen(image)
    }
}

/// What a broker did about one update, in words.
fn actions(did: &Transition) -> String {
    let role = match (did.outcome, did.role, did.leader) {
        (_, Role::Removed, _) => "deleted its replica".into(),
        (Outcome::Stale, ..) => "skipped the update as stale".into(),
        (Outcome::NewLeaderEpoch, Role::Leader, _) => "became leader".into(),
        (_, Role::Leader, _) => "stayed leader".into(),
        (_, _, None) => "had no leader to follow".into(),
        (Outcome::NewLeaderEpoch, _, Some(leader)) => format!("became a follower of {leader}"),
        (_, _, Some(leader)) => format!("stayed a follower of {leader}"),
    };
    let fetcher = (did.fetcher != FetcherAction::None).then(|| format!("{} its fetcher", did.fetcher.name()));
    let epoch_entry = did.epoch_entry_written.then(|| "wrote an epoch entry".into());
    let followers = did.followers_reset.then(|| "reset its followers' progress".into());
    joined([Some(role), fetcher, epoch_entry, followers].into_iter().flatten(), ", ")
}
