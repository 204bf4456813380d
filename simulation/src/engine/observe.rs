//! From the world's events and the clients' facts to the ledger, the checkers and the journal.

use mootlog_base::{NodeId, Offset, PartitionId};
use mootlog_metadata::{MetadataBatch, PartitionState};
use mootlog_replica::Change;
use mootlog_world::{Command, Event, NodeAction, NodeStatus, Target};

use super::Simulation;
use crate::checkers::{CheckResult, Checker, NamedViolation};
use crate::journal::Detail;
use crate::ledger::{Expiry, Hints, Ledger, MetadataChange, ReplicaView};
use crate::outcome::Failure;

pub(super) type Touch = (NodeId, PartitionId, Hints);

impl Simulation {
    pub(super) fn observe(&mut self, event: &Event) {
        self.tell_watched(event);
        self.watch_disk_waits(event);
        self.observe_for_user(event);
        match event {
            Event::Committed(_, batch) => self.take_metadata(batch),
            Event::Applied { broker, transitions, .. } => {
                for transition in transitions {
                    self.env.journal.trace(format_args!("b{broker} {transition}"));
                    self.touch(*broker, transition.partition);
                }
            }
            Event::Replica { broker, partition, change } => {
                self.touch(*broker, *partition).take(*change);
                self.tell_change(*broker, *partition, *change);
            }
            Event::Node(node, status) => {
                self.env.journal.trace(format_args!("node {node} is {status}"));
                if *status == NodeStatus::Down {
                    self.env.ledger.broker_ended(*node);
                    self.mend_rot(*node);
                }
            }
            Event::Removed(broker) => self.forget_broker(*broker),
            Event::Message { from, to, message } => {
                self.env.journal.trace(format_args!("{from} -> {to} {message}"))
            }
            Event::Command(Command::Node(NodeAction::PowerCut | NodeAction::Wipe, Target::Node(node))) => {
                self.env.ledger.hurt.insert(*node);
            }
            Event::Command(_)
            | Event::Fault(_)
            | Event::Rule(_)
            | Event::CoordinatorLoaded(..)
            | Event::Login(..) => {}
        }
        let (world, ledger) = (&self.world, &self.env.ledger);
        if let Err(complaint) = self.checkers.ask(|checker| checker.event(ledger, world, event)) {
            self.stop_at(complaint);
        }
        if let Some(Err(complaint)) =
            self.models.as_mut().map(|models| models.observe(&self.env.ledger, event))
        {
            self.stop_at(complaint);
        }
    }

    /// Has the models judge what each node decided in the last step.
    pub(super) fn judge_decisions(&mut self) {
        if let Some(Err(complaint)) =
            self.models.as_mut().map(|models| models.judge(&mut self.world, &self.env.ledger, &self.disks))
        {
            self.stop_at(complaint);
        }
    }

    pub(crate) fn awaited_by_models(&self) -> Option<NamedViolation> {
        self.models.as_ref()?.awaited(&self.world, &self.env.ledger)
    }

    /// Switches the models off, so that a wrong decision runs on until a checker sees its harm.
    pub(crate) fn judge_harm_only(&mut self) {
        self.models = None;
        self.world.set_tapped(false);
    }

    fn touch(&mut self, broker: NodeId, partition: PartitionId) -> &mut Hints {
        // A broker's reports on one partition come together, so only the last few need be looked at.
        let mut recent = self.touches.iter().enumerate().rev().take(16);
        let place = recent.find(|(_, it)| (it.0, it.1) == (broker, partition)).map(|(place, _)| place);
        let place = place.unwrap_or_else(|| {
            self.touches.push((broker, partition, Hints::default()));
            self.touches.len() - 1
        });
        &mut self.touches[place].2
    }

    fn take_metadata(&mut self, batch: &MetadataBatch) {
        let before = self.ledger().image().clone();
        let delta = match self.env.ledger.take_metadata(batch) {
            Ok(delta) => delta,
            Err(error) => return self.fail("metadata-log", error.to_string()),
        };
        let told = if self.env.journal.detail > Detail::Quiet { delta.partitions() } else { &[] };
        for change in told {
            if self.is_hidden(change.id) {
                continue;
            }
            let state =
                self.env.ledger.image().partition(change.id).map_or("deleted".into(), |it| describe(it));
            self.env.journal.tell(format_args!("{} {state}", self.env.ledger.name_of(change.id)));
        }
        let change = MetadataChange { before: &before, delta: &delta };
        self.judge(|checker, ledger| checker.metadata(ledger, &change));
    }

    fn tell_change(&mut self, broker: NodeId, partition: PartitionId, change: Change) {
        let name = || self.env.ledger.name_of(partition);
        match change {
            Change::Truncated { .. } | Change::StartedOver(_) if self.is_hidden(partition) => {}
            Change::Truncated { from, to, high_watermark, .. } if to < high_watermark => {
                self.env.journal.tell(format_args!(
                    "b{broker} {} truncated from {from} to {to}, below its high watermark",
                    name()
                ))
            }
            Change::Truncated { from, to, .. } => {
                self.env.journal.tell(format_args!("b{broker} {} truncated from {from} to {to}", name()))
            }
            Change::StartedOver(at) => {
                self.env.journal.tell(format_args!("b{broker} {} started over at {at}", name()))
            }
            Change::Appended { .. }
            | Change::HighWatermark(_)
            | Change::LogStart(_)
            | Change::Compacted
            | Change::ProducersExpired
            | Change::FollowerMoved(_)
            | Change::Isr
            | Change::Fenced => {}
        }
    }

    /// Brings the ledger up to date with each replica that the last step touched, and has those judged.
    pub(super) fn judge_replicas(&mut self) {
        let mut touches = std::mem::take(&mut self.touches);
        for (broker, id, mut hints) in touches.drain(..) {
            let Some(replica) = self.world.broker(broker).and_then(|it| it.replicas().partition(id)) else {
                self.env.ledger.replica_removed(broker, id);
                continue;
            };
            let view = ReplicaView::of(broker, replica);
            if self.env.journal.is_tracing() {
                self.env.journal.trace(format_args!("b{broker} {} {view}", self.env.ledger.name_of(id)));
            }
            hints.expiry =
                Expiry::of(replica.log().config(), self.world.now_at(broker).wall + self.world.added_time());
            let read = |from: Offset| crate::ledger::read_log(replica.log(), from);
            let Some(mut change) = self.env.ledger.take_replica(view, hints, read) else { continue };
            if change.before.is_none() {
                change.producers = replica.log().producers().iter().map(|producer| producer.id).collect();
            }
            self.judge(|checker, ledger| checker.replica(ledger, &change));
        }
        self.touches = touches;
    }

    pub(super) fn judge_facts(&mut self) {
        let mut facts = std::mem::take(&mut self.env.facts);
        for (actor, fact) in facts.drain(..) {
            let (name, ledger) = (&self.actors[actor.slot].state.name, &mut self.env.ledger);
            ledger.history.take(&fact);
            if self.env.journal.is_tracing() {
                self.env.journal.trace(format_args!("{name} {}", fact.describe(ledger)));
            }
            if let Err(complaint) = self.checkers.ask(|checker| checker.fact(ledger, name, &fact)) {
                self.stop_at(complaint);
            }
        }
        self.env.facts = facts;
    }

    pub(crate) fn judge(&mut self, mut ask: impl FnMut(&mut dyn Checker, &Ledger) -> CheckResult) {
        let ledger = &self.env.ledger;
        if let Err(complaint) = self.checkers.ask(|checker| ask(checker, ledger)) {
            self.stop_at(complaint);
        }
    }

    fn stop_at(&mut self, (checker, violation): NamedViolation) {
        let partition = violation.partition.map(|id| self.ledger().name_of(id));
        let failure = Failure { partition, ..Failure::new(checker, violation.evidence, self.now()) };
        self.env.failure.get_or_insert(failure);
    }
}

fn describe(state: &PartitionState) -> String {
    let list = |ids: &[NodeId]| ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",");
    let leader = state.leader.map_or("none".into(), |leader| leader.to_string());
    let elr = if state.elr.is_empty() { String::new() } else { format!(" elr={}", list(&state.elr)) };
    format!(
        "leader={leader} leader-epoch={} partition-epoch={} replicas={} isr={}{elr}",
        state.leader_epoch,
        state.partition_epoch,
        list(&state.replicas),
        list(&state.isr)
    )
}
