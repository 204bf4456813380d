//! The story of one group: its members, its rebalances and their reasons, its commits and its lag.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{NodeId, Offset, PartitionId, TopicName, TopicPartition};
use mootlog_coordinator::GroupReason;
use mootlog_coordinator::group::GroupSummary;
use mootlog_coordinator::share::ShareState;
use mootlog_metadata::MetadataImage;
use serde::Serialize;

use super::group_words::{self, Change};
use super::lag::{Ends, Positions};
use super::note::{Clock, Moment, Name, Note, NoteKind, name};
use super::story::{State, Story};
use super::words::{duration, sentence};
use crate::verdict::ClusterView;

/// How many members of a generation are drawn.
const MAX_DRAWN_MEMBERS: usize = 12;
/// How many of its latest clients a group remembers.
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Group {
    generation: i32,
    rebalances: u64,
    /// Each partition's offset counts as one.
    commits: u64,
    last_commit_ms: Option<i64>,
    pub(super) lag: i64,
    behind: Positions,
    /// The `client.id`s that have been members or have committed.
    pub(super) clients: Vec<Name>,
    /// The brokers that have coordinated it.
    coordinators: BTreeSet<NodeId>,
    /// Its lane holds the time, the lag and the number of commits so far.
    #[serde(flatten)]
    pub(super) story: Story,
    /// Its partition of `__consumer_offsets`, which a finding about the whole group names.
    #[serde(skip)]
    pub(super) home: Option<PartitionId>,
    #[serde(skip)]
    coordinator: Option<NodeId>,
    #[serde(skip)]
    phase: Phase,
    /// What each member is called, by its id.
    #[serde(skip)]
    members: BTreeMap<String, String>,
    #[serde(skip)]
    joined: u64,
    #[serde(skip)]
    rebalance_began_ms: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    Rebalancing,
    Stable,
}

impl Group {
    pub(super) fn reads(&self, id: PartitionId) -> bool {
        self.behind.has(id)
    }

    /// Takes in how the group stands after a change, and tells what is new.
    pub(super) fn changed(
        &mut self,
        clock: &mut Clock,
        broker: NodeId,
        summary: &GroupSummary,
        reasons: &[GroupReason],
    ) {
        let phase = match summary.state.as_str() {
            "Stable" => Phase::Stable,
            "Empty" => Phase::Empty,
            _ => Phase::Rebalancing,
        };
        let (id, generation, is_loaded) =
            (name(&summary.id), summary.generation, reasons.contains(&GroupReason::Loaded));
        let (was, is_new_generation) = (self.phase, generation != self.generation);
        let begins = !is_loaded
            && was != Phase::Rebalancing
            && (phase == Phase::Rebalancing || (phase == Phase::Stable && is_new_generation));
        (self.phase, self.generation) = (phase, generation);
        self.coordinators.insert(broker);
        if self.coordinator.replace(broker) != Some(broker) && is_loaded {
            let text = format!(
                "Broker {broker} takes over as the coordinator of group “{id}”, in generation {generation}."
            );
            self.story.tell(Note {
                nodes: vec![broker],
                ..clock.note(NoteKind::Election, &format!("coordinator {broker}"), &text)
            });
        }
        let mut changes = self.change_members(summary, reasons);
        if begins {
            changes.extend(group_words::other_reasons(reasons, &self.members, changes.is_empty()));
            (self.rebalances, self.rebalance_began_ms) = (self.rebalances + 1, clock.now.ms);
        }
        if let Some((kind, label, told)) = group_words::join(&changes) {
            let words = match phase {
                _ if begins => format!("group “{id}” rebalances, because {told}"),
                Phase::Empty => format!("group “{id}” is empty, because {told}"),
                Phase::Rebalancing | Phase::Stable => format!("in group “{id}”, {told}"),
            };
            let moment = self.story.tell(clock.note(kind, label, &sentence(&words)));
            self.enter(moment, if begins { Phase::Rebalancing } else { phase });
        }
        if phase == Phase::Stable && !is_loaded && (was != Phase::Stable || is_new_generation) {
            let (took, owned) = (
                duration(clock.now.ms - self.rebalance_began_ms),
                group_words::assignment(summary, &self.members),
            );
            let text = format!("Generation {generation} of group “{id}” is stable after {took}: {owned}.");
            self.story.tell(clock.note(NoteKind::Election, &format!("generation {generation}"), &text));
        }
        let moment = if self.story.era == clock.now.at { clock.now } else { clock.tick() };
        self.enter(moment, phase);
    }

    fn change_members(&mut self, summary: &GroupSummary, reasons: &[GroupReason]) -> Vec<Change> {
        let present = BTreeSet::from_iter(summary.members.iter().map(|member| member.id.as_str()));
        let mut changes = Vec::new();
        self.members.retain(|id, called| {
            let stays = present.contains(id.as_str());
            changes.extend((!stays).then(|| group_words::departure(id, called, reasons)));
            stays
        });
        for member in &summary.members {
            if !self.members.contains_key(&member.id) {
                self.joined += 1;
                let called = format!("“{}” #{}", name(&member.client_id), self.joined);
                changes.push(group_words::arrival(&called));
                self.members.insert(member.id.clone(), called);
                self.add_client(&member.client_id);
            }
        }
        changes
    }

    fn add_client(&mut self, client: &str) {
        if !self.clients.iter().any(|known| **known == *name(client)) {
            self.clients.drain(..self.clients.len().saturating_sub(MAX_CLIENTS - 1));
            self.clients.push(name(client).into());
        }
    }

    fn enter(&mut self, moment: Moment, phase: Phase) {
        let (style, text) = match phase {
            Phase::Empty => ("empty", "no members".into()),
            Phase::Rebalancing => ("rebalancing", "rebalancing".into()),
            Phase::Stable => ("stable", format!("generation {}", self.generation)),
        };
        let members = self.members.values().take(MAX_DRAWN_MEMBERS).cloned().collect();
        self.story.enter(moment, State::Phase { style, text, members });
    }

    pub(super) fn deleted(&mut self, clock: &mut Clock, id: &str) {
        let moment = self.story.tell(clock.note(
            NoteKind::Other,
            "deleted",
            &format!("Group “{}” is deleted.", name(id)),
        ));
        (self.phase, self.generation, self.members, self.behind) = Default::default();
        self.story.enter(moment, State::phase("", ""));
    }

    /// Takes the group's partitions and offsets from its coordinator.
    pub(super) fn read_offsets(
        &mut self,
        (ends, cluster): (&mut Ends, &dyn ClusterView),
        image: &MetadataImage,
        summary: &GroupSummary,
    ) {
        // Its share coordinators tell of those.
        if summary.kind == "share" {
            return;
        }
        let assigned = summary.members.iter().flat_map(|member| &member.assignment).map(|it| (it, None));
        let mut offsets: BTreeMap<_, _> = assigned.collect();
        offsets.extend(summary.offsets.iter().map(|it| (&it.partition, Some(it.offset))));
        let mut ids = BTreeSet::new();
        for (TopicPartition { topic, index }, offset) in offsets {
            let Some(id) = image.topic_named(topic).map(|it| PartitionId::new(it.id(), *index)) else {
                continue;
            };
            if image.partition(id).is_some() {
                self.behind.set((ends, cluster), id, topic, offset);
                ids.insert(id);
            }
        }
        // Nobody owns a partition in the middle of a rebalance, but its records still wait.
        self.behind.retain(|id| self.phase == Phase::Rebalancing || ids.contains(id));
    }

    /// Takes what a share group has finished in one partition. Each step forward counts as a commit.
    pub(super) fn read_share_state(
        &mut self,
        clock: &Clock,
        (ends, cluster): (&mut Ends, &dyn ClusterView),
        image: &MetadataImage,
        id: PartitionId,
        state: Option<&ShareState>,
    ) {
        ends.mark_changed(clock.now);
        let Some((state, topic)) = state.zip(image.topic(id.topic)) else {
            return self.behind.retain(|other| *other != id);
        };
        let (first, finished) = (state.first_unfinished(), state.finished_out_of_order());
        let before = (
            self.behind.set((ends, cluster), id, topic.name(), first),
            self.behind.set_finished(id, finished),
        );
        if before != (first, finished) && !state.batches.is_empty() {
            (self.commits, self.last_commit_ms) = (self.commits + 1, Some(clock.now.ms));
        }
    }

    pub(super) fn committed(
        &mut self,
        clock: &mut Clock,
        sources: (&mut Ends, &dyn ClusterView),
        (group, client): (&str, &str),
        (id, topic, offset): (PartitionId, &TopicName, Offset),
    ) {
        let before = self.behind.set(sources, id, topic, Some(offset));
        (self.commits, self.last_commit_ms) = (self.commits + 1, Some(clock.now.ms));
        self.add_client(client);
        let (group, index) = (name(group), id.index);
        let (label, text) = match before {
            _ if self.commits == 1 => (
                "first commit",
                format!("Group “{group}” commits for the first time: offset {offset} of {topic}-{index}."),
            ),
            Some(before) if offset < before => (
                "commits back",
                format!(
                    "Group “{group}” moves its offset of {topic}-{index} back from {before} to {offset}."
                ),
            ),
            Some(_) | None => return,
        };
        self.story.tell(clock.note(NoteKind::Other, label, &text));
    }

    /// Samples the lag and the commits if either has changed, and returns how many partitions the group has.
    pub(super) fn add_up_lag(&mut self, moment: Moment, ends: &Ends) -> usize {
        self.lag = self.behind.add_up(ends);
        let values = [self.lag, self.commits as i64];
        let last = self.story.lanes.first().and_then(|lane| lane.samples.last());
        if last.map_or([0, 0], |it| [it.values[1], it.values[2]]) != values {
            let moment = last
                .filter(|it| it.at > moment.at)
                .map_or(moment, |it| Moment { at: it.at, ms: it.values[0] });
            self.story.sample_by_time(moment, values);
        }
        self.behind.len()
    }
}
