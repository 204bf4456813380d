//! The faults and commands, and the condition that they leave each node in.

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::NodeId;
use serde::Serialize;

use super::note::{Aim, Clock, Moment, Note, NoteKind, clip, name};
use super::story::{State, Story};
use super::{Timeline, words};
use crate::{Fault, FaultChange, FaultId, Harm, Reach};

/// A metadata log may name any number of brokers.
const MAX_NODES: usize = 1024;
/// A rule that acts again within this time gets no new note.
const REPEAT_MS: i64 = 2000;
/// How many of the last notes are searched for that.
const REPEAT_NOTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Cluster {
    pub(super) story: Story,
    pub(super) nodes: BTreeMap<NodeId, Node>,
    /// The faults in force. One that takes no time stays until the next, since it may yet be refused.
    faults: BTreeMap<FaultId, InForce>,
    /// When the first of them runs out.
    next_end_ms: Option<i64>,
    command: Underway,
    /// The last note since then. What it does to its nodes is drawn from that note on.
    cause: Option<(Moment, Vec<NodeId>)>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Node {
    pub(super) is_controller: bool,
    #[serde(flatten)]
    pub(super) story: Story,
    /// Its status, unless it is running.
    #[serde(skip)]
    status: Option<String>,
}

/// The command that is being carried out.
#[derive(Clone, Debug, Default)]
struct Underway {
    /// The `at` before it.
    began: u64,
    aim: Option<Aim>,
    /// The notes of the faults that it has ended.
    cured: Vec<u64>,
}

#[derive(Clone, Debug)]
struct InForce {
    harm: Arc<Harm>,
    note: u64,
    ends_ms: Option<i64>,
}

impl Cluster {
    pub(super) fn tell(&mut self, note: Note) {
        self.cause = Some((note.moment(), note.nodes.clone()));
        self.story.tell(note);
    }

    pub(super) fn set_condition(&mut self, clock: &mut Clock, id: NodeId, text: &str) {
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&id) {
            return;
        }
        let is_out = ["down", "fenced", "unregistered", "removed"].contains(&text);
        let state = State::phase(if is_out { "down" } else { "ailing" }, clip(text));
        let story = &mut self.nodes.entry(id).or_default().story;
        if !story.is_in(&state) {
            let cause =
                self.cause.as_ref().filter(|(it, nodes)| it.ms == clock.now.ms && nodes.contains(&id));
            story.enter(cause.map_or_else(|| clock.tick(), |(moment, _)| *moment), state);
        }
    }

    /// A broker joins late. Its lane would otherwise show it as running from the start.
    pub(super) fn add(&mut self, id: NodeId) {
        let story = &mut self.nodes.entry(id).or_default().story;
        if story.bands.is_empty() {
            story.enter(Moment::default(), State::phase("down", "not yet added"));
        }
    }

    /// A node has this status, or is running.
    pub(super) fn set_status(&mut self, clock: &mut Clock, id: NodeId, status: Option<String>) {
        self.nodes.entry(id).or_default().status = status;
        self.update_condition(clock, id);
    }

    fn update_condition(&mut self, clock: &mut Clock, id: NodeId) {
        let conditions =
            self.faults.values().flat_map(|it| &it.harm.conditions).filter(|(node, _)| *node == id);
        let status = self.nodes.get(&id).and_then(|node| node.status.clone());
        let text = status.unwrap_or_else(|| Vec::from_iter(conditions.map(|it| &*it.1)).join(", "));
        self.set_condition(clock, id, &text);
    }

    pub(super) fn command_begins(&mut self, clock: &Clock, aim: Option<Aim>) {
        self.command = Underway { began: clock.now.at, aim: aim.map(Aim::clipped), cured: Vec::new() };
        self.cause = None;
    }

    fn end_fault(&mut self, clock: &mut Clock, id: FaultId) -> Option<InForce> {
        let fault = self.faults.remove(&id)?;
        if let Some(note) = self.story.note_mut(fault.note).filter(|note| note.is_open) {
            (note.until, note.is_open) = (Some(clock.now), false);
        }
        self.next_end_ms = self.faults.values().filter_map(|it| it.ends_ms).min();
        fault.harm.conditions.iter().for_each(|(node, _)| self.update_condition(clock, *node));
        Some(fault)
    }

    /// A cure is told once it has worked, but what it has done is drawn from its note on.
    fn attach_to(&mut self, repair: &mut Note) {
        let Underway { began, cured, .. } = std::mem::take(&mut self.command);
        for at in cured {
            if let Some(fault) = self.story.note_mut(at) {
                fault.until = Some(repair.moment());
                repair.nodes.extend(&fault.nodes);
                repair.aim.clone_from(&fault.aim);
            }
        }
        repair.nodes.sort_unstable();
        repair.nodes.dedup();
        for node in self.nodes.values_mut() {
            let bands = node.story.bands.iter_mut().rev().take_while(|band| band.from.at > began);
            bands.for_each(|band| band.from = repair.moment());
        }
    }
}

impl Timeline {
    pub(super) fn fault_changed(&mut self, change: &FaultChange) {
        match change {
            FaultChange::Began(id, harm) => self.begin_fault(*id, harm),
            FaultChange::Ended(id) => {
                let ended = self.cluster.end_fault(&mut self.clock, *id);
                self.cluster.command.cured.extend(ended.map(|fault| fault.note));
            }
            FaultChange::Refused(id) => {
                if let Some(fault) = self.cluster.end_fault(&mut self.clock, *id) {
                    self.cluster.story.notes.retain(|note| note.at != fault.note);
                }
            }
        }
    }

    fn begin_fault(&mut self, id: FaultId, harm: &Arc<Harm>) {
        let (nodes, partition) = match &harm.reach {
            Reach::Node(node) => (vec![*node], None),
            Reach::Link(a, b) => (vec![*a, *b], None),
            Reach::Cluster => (Vec::new(), None),
            Reach::Partition(name) => (Vec::new(), Some(name.to_string())),
        };
        let is_open = harm.lasts.is_none_or(|span| !span.is_zero());
        let note = self.clock.note(NoteKind::Fault, &harm.command, &words::sentence(&harm.words));
        let span_ms =
            harm.lasts.filter(|_| is_open).map(|span| i64::try_from(span.as_millis()).unwrap_or(i64::MAX));
        let ends_ms = span_ms.map(|span| note.ms.saturating_add(span));
        let faults = &mut self.cluster.faults;
        // The controller's refusal comes within a few messages, so only the last of those that took no time are kept.
        faults
            .retain(|earlier, it| it.harm.lasts.is_none_or(|span| !span.is_zero()) || earlier.0 + 64 > id.0);
        faults.insert(id, InForce { harm: harm.clone(), note: note.at, ends_ms });
        self.cluster.next_end_ms = faults.values().filter_map(|it| it.ends_ms).min();
        let aim = self.cluster.command.aim.take().filter(|_| nodes.is_empty());
        self.tell_cluster(Note { nodes, partition, aim, command: clip(&harm.command), is_open, ..note });
        harm.conditions.iter().for_each(|(node, _)| self.cluster.update_condition(&mut self.clock, *node));
    }

    /// Tells of each fault that has run out by `now_ms`, at the time when it did.
    pub(super) fn run_out_faults(&mut self, now_ms: i64) {
        while let Some(ms) = self.cluster.next_end_ms.filter(|ms| *ms <= now_ms) {
            let due = self.cluster.faults.iter().find(|(_, it)| it.ends_ms == Some(ms));
            let (id, fault) = due.expect("`next_end_ms` is that of a fault in force");
            let (id, words) = (*id, format!("the fault “{}” has run its time", fault.harm.command));
            self.clock.set(ms);
            self.cluster.command_begins(&self.clock, None);
            self.fault_changed(&FaultChange::Ended(id));
            self.command(NoteKind::Repair, "fault ends", &words);
        }
    }

    pub(super) fn command(&mut self, kind: NoteKind, command: &str, words: &str) {
        let mut note = self.clock.note(kind, command, &words::sentence(words));
        if kind == NoteKind::Repair {
            self.cluster.attach_to(&mut note);
        }
        self.tell_cluster(note);
    }

    pub(super) fn rule(&mut self, fault: &Fault, (broker, client): (NodeId, &str), label: &str, done: &str) {
        let (client, now) = (name(client), self.clock.tick());
        let is_same = |note: &&mut Note| {
            note.command == fault.command
                && matches!(&note.aim, Some(Aim::Client(it)) if **it == *client)
                && note.nodes == [broker]
                && now.ms - note.until.map_or(note.ms, |it| it.ms) <= REPEAT_MS
        };
        if let Some(note) = self.cluster.story.notes.iter_mut().rev().take(REPEAT_NOTES).find(is_same) {
            (note.repeats, note.until) = (note.repeats + 1, Some(now));
            return;
        }
        let text = format!("For client “{client}”, broker {broker} is made to {done}.");
        let (nodes, aim, command) = (vec![broker], Some(Aim::Client(client.into())), clip(&fault.command));
        let note = Note { nodes, aim, command, ..self.clock.note(NoteKind::Fault, label, &text) };
        self.tell_cluster(note);
    }
}
