//! A second statement of each decision that a broker or a controller makes.
//!
//! A checker waits for harm. A model is given the same inputs as a node, works out what the node must do, and
//! objects both when it does something else and when it does nothing. The models take plain data from the brokers,
//! such as messages, batches and images, and call none of the code that decides.

mod access;
mod coordinators;
mod log;
mod metadata;
mod replica;
mod shares;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{NodeId, PartitionId, RarePath};
use mootlog_replica::Change;
use mootlog_storage::{DiskHealth, MemoryDisk};
use mootlog_world::{Command, Event, NodeAction, NodeStatus, Tapped, Target, World};

use coordinators::StoredGroups;
pub(crate) use log::Harm;
use metadata::{ControllerModel, Replay};
use replica::BrokerModel;
use shares::Shares;
use turn::Turn;

use crate::checkers::{NamedViolation, Violation};
use crate::ledger::Ledger;

/// A decision that differs from the model's.
#[derive(Debug)]
struct Objection {
    model: &'static str,
    partition: Option<PartitionId>,
    /// What the node did, as the rest of a sentence that begins with its name.
    deed: String,
}

type Verdict<T = ()> = Result<T, Objection>;

/// Objects in a model's name unless a condition holds.
macro_rules! must {
    ($model:expr, $holds:expr, $($deed:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::models::Objection { model: $model, partition: None, deed: format!($($deed)+) });
        }
    }};
}
use must;

/// Objects in a model's name unless a node's value is the model's.
macro_rules! must_have {
    ($model:expr, $what:expr, $real:expr, $modelled:expr) => {{
        let (real, modelled) = (&$real, &$modelled);
        $crate::models::must!($model, real == modelled, "has {} {real:?}, and must have {modelled:?}", $what);
    }};
}
use must_have;

fn about(partition: PartitionId) -> impl Fn(Objection) -> Objection {
    move |objection| Objection { partition: Some(partition), ..objection }
}

/// The models of all the nodes.
#[derive(Default)]
pub(crate) struct Models {
    replay: Replay,
    controllers: BTreeMap<NodeId, ControllerModel>,
    brokers: BTreeMap<NodeId, BrokerModel>,
    stored_groups: StoredGroups,
    shares: Shares,
    rare_paths: Vec<RarePath>,
    /// The brokers that have a flipped bit in a segment now, and whether any ever had.
    rotten: Vec<NodeId>,
    has_rotted: bool,
    /// What the world's current step has shown so far.
    tapped: Vec<(NodeId, Tapped)>,
    changes: Vec<(NodeId, PartitionId, Change)>,
    /// The nodes that it concerns, and those of them that ended.
    stirred: Vec<NodeId>,
    ended: Vec<NodeId>,
    actions: Vec<(NodeId, NodeAction)>,
}

impl Models {
    pub(crate) fn new(rare_paths: Vec<RarePath>) -> Self {
        Self { rare_paths, ..Self::default() }
    }

    /// Takes an event of the current step, which the ledger has taken already.
    pub(crate) fn observe(&mut self, ledger: &Ledger, event: &Event) -> Result<(), NamedViolation> {
        match *event {
            Event::Committed(node, ref batch) => {
                return self.replay.take(batch, ledger.image()).map_err(|it| named("controller", node, it));
            }
            Event::Replica { broker, partition, change } => {
                self.changes.push((broker, partition, change));
                self.stir(broker);
            }
            Event::Node(node, NodeStatus::Down) => {
                self.ended.push(node);
                self.controllers.remove(&node);
            }
            Event::Removed(node) => _ = self.brokers.remove(&node),
            Event::Node(node, _) => self.stir(node),
            Event::Command(Command::Node(action, Target::Node(node))) => self.actions.push((node, action)),
            _ => {}
        }
        Ok(())
    }

    /// Notes what may have happened to a broker's files by its next start.
    pub(crate) fn harm(&mut self, broker: NodeId, harm: Harm) {
        self.brokers.entry(broker).and_modify(|broker| broker.harm(harm));
    }

    /// Notes that a running broker's segments have begun or ceased to hold flipped bits.
    pub(crate) fn set_rotten(&mut self, broker: NodeId, is_rotten: bool) {
        self.rotten.retain(|other| *other != broker);
        self.rotten.extend(is_rotten.then_some(broker));
        self.has_rotted |= is_rotten;
    }

    /// Judges each node that had a part in the step that has just ended.
    pub(crate) fn judge(
        &mut self,
        world: &mut World,
        ledger: &Ledger,
        disks: &BTreeMap<NodeId, Arc<MemoryDisk>>,
    ) -> Result<(), NamedViolation> {
        world.take_tapped(&mut self.tapped);
        self.take_ends(world);
        for place in 0..self.tapped.len() {
            self.stir(self.tapped[place].0);
        }
        let judged =
            (0..self.stirred.len()).try_for_each(|place| self.judge_node(self.stirred[place], world, disks));
        let judged = judged.and_then(|()| self.shares.judge(world, ledger, &self.tapped, &self.ended));
        self.tapped.clear();
        self.changes.clear();
        self.stirred.clear();
        self.ended.clear();
        self.actions.clear();
        judged
    }

    /// What a share group has yet to finish, now that the faults have ended.
    pub(crate) fn awaited(&self, world: &World, ledger: &Ledger) -> Option<NamedViolation> {
        self.shares.awaited(world, ledger)
    }

    /// Tells the brokers' models how they have stopped, and what has been done to their disks since.
    fn take_ends(&mut self, world: &World) {
        for &node in &self.ended {
            let is_killed = self.actions.iter().any(|it| it.0 == node && it.1 != NodeAction::Stop);
            let is_known = world.disk_health(node) == DiskHealth::Healthy
                && !self.rotten.contains(&node)
                && self.changes.iter().all(|change| change.0 != node);
            self.brokers.entry(node).and_modify(|broker| broker.end(is_killed, is_known));
        }
        for place in 0..self.actions.len() {
            let (node, action) = self.actions[place];
            let has_logs = world.broker(node).is_some_and(|broker| broker.image().end_offset().0 > 0);
            match action {
                _ if has_logs => {}
                NodeAction::PowerCut => self.harm(node, Harm::PowerCut),
                NodeAction::Wipe | NodeAction::FillDisk | NodeAction::FailDisk => self.harm(node, Harm::Any),
                _ => {}
            }
        }
    }

    fn stir(&mut self, node: NodeId) {
        if !self.stirred.contains(&node) {
            self.stirred.push(node);
        }
    }

    fn judge_node(
        &mut self,
        node: NodeId,
        world: &World,
        disks: &BTreeMap<NodeId, Arc<MemoryDisk>>,
    ) -> Result<(), NamedViolation> {
        // If it runs again already, what it was given belongs to its last run.
        let tapped = if self.ended.contains(&node) { &[] } else { &self.tapped[..] };
        let turn = Turn {
            changes: &self.changes,
            rare_paths: &self.rare_paths,
            is_rotten: self.rotten.contains(&node),
            has_rotted: self.has_rotted,
            ..Turn::new(node, world, &disks[&node], tapped)
        };
        if let Some(broker) = world.broker(node) {
            access::check(&turn, broker.image()).map_err(|it| named("broker", node, it))?;
            let model = self.brokers.entry(node).or_default();
            model.judge(&turn, broker, &mut self.stored_groups).map_err(|it| named("broker", node, it))
        } else if let Some(controller) = world.controller(node) {
            let model = self.controllers.entry(node).or_default();
            model.judge(&turn, controller, &self.replay).map_err(|it| named("controller", node, it))
        } else {
            Ok(())
        }
    }
}

fn named(kind: &str, node: NodeId, Objection { model, partition, deed }: Objection) -> NamedViolation {
    (model, Violation { partition, evidence: format!("{kind} {node} {deed}") })
}
