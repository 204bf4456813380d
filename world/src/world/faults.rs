//! The table of the faults in force, which chaos, repairs and observers all go by.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{MonoTime, NodeId};
use mootlog_report::{FaultChange, FaultId, Harm, Reach};

use super::{Event, World};
use crate::command::effect::{Cure, Effect, Setting, name};
use crate::{Command, NodeAction};

#[derive(Debug, Default)]
pub(super) struct Faults {
    last_id: u64,
    in_force: BTreeMap<FaultId, InForce>,
}

#[derive(Debug)]
struct InForce {
    harm: Arc<Harm>,
    cure: Cure,
    /// When it runs out by itself.
    until: Option<MonoTime>,
}

impl InForce {
    fn lasts_beyond(&self, now: MonoTime) -> bool {
        self.until.is_none_or(|until| until > now)
    }
}

impl World {
    /// The commands that would end every fault in force.
    pub fn cures(&self) -> Vec<Command> {
        self.cures_where(|_| true)
    }

    /// The commands that would end every fault of a node or a link. Clocks stay as they were set.
    pub fn repairs(&self) -> Vec<Command> {
        self.cures_where(|cure| !matches!(cure.setting, Some(Setting::Clock(_))))
    }

    fn cures_where(&self, wanted: impl Fn(&Cure) -> bool) -> Vec<Command> {
        let faults =
            self.faults.in_force.values().filter(|it| it.lasts_beyond(self.now.mono) && wanted(&it.cure));
        let mut cures = Vec::new();
        for cure in faults.filter_map(|it| it.cure.commands.first()) {
            if !cures.contains(cure) {
                cures.push(cure.clone());
            }
        }
        // A broker must have its disk back before it starts.
        cures.sort_by_key(|cure| matches!(cure, Command::Node(NodeAction::Start, _)));
        cures
    }

    /// Enters a fault that a command is about to cause, unless the same one is in force.
    pub(super) fn begin_fault(&mut self, harm: Harm, cure: Cure) -> Option<FaultId> {
        let now = self.now.mono;
        self.faults.in_force.retain(|_, it| it.lasts_beyond(now));
        if harm.lasts.is_none() && self.faults.in_force.values().any(|it| *it.harm == harm) {
            return None;
        }
        if cure.setting.is_some() {
            self.end_faults(|other| other.cure.setting == cure.setting);
        }
        self.faults.last_id += 1;
        let (id, harm) = (FaultId(self.faults.last_id), Arc::new(harm));
        let until = harm.lasts.map(|span| now + span);
        self.faults.in_force.insert(id, InForce { harm: harm.clone(), cure, until });
        self.report(Event::Fault(FaultChange::Began(id, harm)));
        Some(id)
    }

    /// Takes back a fault whose command failed after it had been entered.
    pub(super) fn refuse_fault(&mut self, id: FaultId) {
        self.faults.in_force.remove(&id);
        self.report(Event::Fault(FaultChange::Refused(id)));
    }

    /// A broker that cannot go on needs the same cure as one that was killed.
    pub(super) fn begin_halt(&mut self, node: NodeId) {
        if let Effect::Harms(kill, cure) = Command::Node(NodeAction::Kill, node.into()).effect() {
            let (command, words) = (format!("{node} halts"), format!("{} is down", name(node)));
            self.begin_fault(Harm { command, words, reach: Reach::Node(node), ..kill }, cure);
        }
    }

    /// Ends the faults that `command` cures, and returns whether there were any.
    pub(super) fn cure(&mut self, command: &Command) -> bool {
        self.end_faults(|fault| fault.cure.commands.contains(command))
    }

    /// Ends the faults of a broker that is being removed, and those of its links.
    pub(super) fn end_faults_of(&mut self, broker: NodeId) {
        self.end_faults(|fault| match fault.harm.reach {
            Reach::Node(node) => node == broker,
            Reach::Link(a, b) => a == broker || b == broker,
            Reach::Cluster | Reach::Partition(_) => false,
        });
    }

    fn end_faults(&mut self, ends: impl Fn(&InForce) -> bool) -> bool {
        let faults = self.faults.in_force.iter().filter(|(_, it)| it.lasts_beyond(self.now.mono) && ends(it));
        let ended: Vec<_> = faults.map(|(id, _)| *id).collect();
        for id in &ended {
            self.faults.in_force.remove(id);
            self.report(Event::Fault(FaultChange::Ended(*id)));
        }
        !ended.is_empty()
    }
}
