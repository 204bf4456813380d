//! What happened to each partition and why, in bounded memory, for the timeline page.
//!
//! An [`Observer`] makes one from events. Everything in it has a place in one order, its `at`, since much
//! of a failure happens within one instant of the clock.

mod lane;
mod observer;
mod picture;
#[cfg(test)]
mod tests;
mod track;
mod words;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use mootlog_base::{NodeId, Offset, PartitionId, TopicName};
use mootlog_metadata::PartitionState;
use mootlog_storage::Record;
use serde::Serialize;

use lane::Replica;

pub use observer::Observer;
pub use picture::Picture;
use track::{Rank, Track};

use crate::FaultId;

/// How many partitions are followed. The ones where least happened make way.
const MAX_TRACKS: usize = 256;
/// How many notes are kept about the cluster, and about each partition.
const MAX_NOTES: usize = 400;
/// Many partitions share this many, so that a long run's memory soon stops growing.
const MAX_PARTITION_NOTES: usize = 4096;
/// A command may be as long as its sender likes.
const MAX_NOTE_CHARS: usize = 600;

/// The story of a cluster so far.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    clock: Clock,
    notes: Recent<Note>,
    conditions: Recent<Condition>,
    /// The last condition of each node that has one.
    current: BTreeMap<NodeId, String>,
    tracks: BTreeMap<PartitionId, Track>,
    ranks: BTreeSet<(Rank, PartitionId)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    /// Rises with everything that is noted or sampled.
    at: u64,
    ms: i64,
    /// The `at` of the last note about the cluster. Samples are never merged across it.
    era: u64,
    /// How many partitions are followed.
    tracks: usize,
}

/// One sentence of the story.
#[derive(Clone, Debug, Serialize)]
struct Note {
    at: u64,
    ms: i64,
    kind: NoteKind,
    node: Option<NodeId>,
    /// A few words for the chart.
    label: String,
    text: String,
    /// The offsets that a log lost: the first, and the one after the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    dropped: Option<(i64, i64)>,
    /// What a new leader lacked, for its election and for the truncations that this causes.
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<words::Gap>,
    /// The fault that it tells of.
    #[serde(skip)]
    fault: Option<FaultId>,
}

/// What a note is about, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NoteKind {
    /// A fault began.
    Fault,
    /// A fault was cured.
    Repair,
    /// A partition's leader changed.
    Election,
    /// A log lost records.
    Loss,
    /// Anything else.
    Other,
}

/// How a log came to be shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shortening {
    /// A follower cut off what its leader does not have.
    Truncation,
    /// A broker found less on its disk than it had written.
    Reload,
}

/// What ails a node from `at` on; empty if nothing does.
#[derive(Clone, Debug, Serialize)]
struct Condition {
    at: u64,
    node: NodeId,
    text: String,
}

/// The newest [`MAX_NOTES`] of something.
#[derive(Clone, Debug, Serialize)]
struct Recent<T> {
    kept: VecDeque<T>,
    dropped: u64,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { kept: VecDeque::new(), dropped: 0 }
    }
}

impl<T> Recent<T> {
    fn push(&mut self, item: T) {
        self.push_within(MAX_NOTES, item);
    }

    /// Returns the newest of what had to make way.
    fn push_within(&mut self, limit: usize, item: T) -> Option<T> {
        let excess = (self.kept.len() + 1).saturating_sub(limit);
        let gone = self.kept.drain(..excess).next_back();
        self.dropped += excess as u64;
        self.kept.push_back(item);
        gone
    }
}

impl Clock {
    fn notes_per_track(&self) -> usize {
        (MAX_PARTITION_NOTES / self.tracks.max(1)).min(MAX_NOTES)
    }

    fn tick(&mut self) -> u64 {
        self.at += 1;
        self.at
    }

    fn note(&mut self, kind: NoteKind, node: Option<NodeId>, label: String, text: String) -> Note {
        let clip = |text: String| match text.char_indices().nth(MAX_NOTE_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        };
        Note {
            at: self.tick(),
            ms: self.ms,
            kind,
            node,
            label: clip(label),
            text: clip(text),
            dropped: None,
            gap: None,
            fault: None,
        }
    }
}

impl Timeline {
    /// Says when the things that are told next happened, in milliseconds on any one clock.
    pub fn set_time(&mut self, ms: i64) {
        self.clock.ms = ms;
    }

    /// Tells of something that happened to a node. `label` is a word or two for the chart.
    pub fn node_event(&mut self, node: NodeId, label: &str, words: &str) {
        self.note(NoteKind::Other, Some(node), label.into(), words, None);
    }

    /// Says what ails a node from now on, in a word or two. An empty text means that nothing does.
    pub fn node_condition(&mut self, node: NodeId, text: &str) {
        if self.current.get(&node).map_or("", String::as_str) == text {
            return;
        }
        match text {
            "" => self.current.remove(&node),
            _ => self.current.insert(node, text.into()),
        };
        self.conditions.push(Condition { at: self.clock.at, node, text: text.into() });
    }

    /// Tells of a partition that was there before the story begins.
    pub fn partition_found(&mut self, id: PartitionId, topic: &TopicName, state: &PartitionState) {
        self.track(id, Rank::Idle, || Some((topic, Some(state))));
    }

    /// Tells of a partition that was created, changed or deleted. `cause` is only called for one that is followed.
    pub fn partition_changed(
        &mut self,
        id: PartitionId,
        topic: &TopicName,
        (before, after): (Option<&PartitionState>, Option<&PartitionState>),
        cause: impl FnOnce() -> Option<String>,
    ) {
        let rank = match (before, after) {
            (Some(before), Some(after)) if after.is_unclean_election_after(before) => Rank::Harmed,
            (Some(_), Some(_)) => Rank::Changed,
            _ => Rank::Idle,
        };
        if let Some((track, clock)) = self.track(id, rank, || Some((topic, before))) {
            track.changed(clock, after, cause());
        }
    }

    fn note(
        &mut self,
        kind: NoteKind,
        node: Option<NodeId>,
        label: String,
        words: &str,
        fault: Option<FaultId>,
    ) {
        let note = Note { fault, ..self.clock.note(kind, node, label, words::sentence(words)) };
        self.clock.era = note.at;
        self.notes.push(note);
    }

    /// Changes what is known of one replica. `describe` is asked about a partition that is to be followed from now on.
    fn replica<'a>(
        &mut self,
        id: PartitionId,
        rank: Rank,
        describe: impl FnOnce() -> Option<(&'a TopicName, Option<&'a PartitionState>)>,
        broker: NodeId,
        update: impl FnOnce(&mut Replica),
    ) {
        if let Some((track, clock)) = self.track(id, rank, describe) {
            track.sample(clock, broker, update);
        }
    }

    /// Tells where a followed replica's log ends, if that may be short of where it did.
    fn shorten(&mut self, id: PartitionId, broker: NodeId, end: Offset, how: Shortening) {
        if self.tracks.get(&id).is_some_and(|track| track.end_beyond(broker, end).is_some())
            && let Some((track, clock)) = self.track(id, Rank::Harmed, || None)
        {
            track.shorten(clock, broker, end, how);
        }
    }

    /// Reads the first record that a new leader lacks, if this replica holds it, before truncation removes it.
    fn read_first_lost(
        &mut self,
        id: PartitionId,
        broker: NodeId,
        read: impl FnOnce(Offset) -> Option<Record>,
    ) {
        if let Some(track) = self.tracks.get_mut(&id) {
            track.read_first_lost(broker, read);
        }
    }

    /// Whether something of this rank would be kept, if it happened to a partition that is not followed.
    fn has_room_for(&self, rank: Rank) -> bool {
        self.tracks.len() < MAX_TRACKS || self.ranks.first().is_some_and(|(least, _)| *least < rank)
    }

    fn follows(&self, id: PartitionId) -> bool {
        self.tracks.contains_key(&id)
    }

    fn track<'a>(
        &mut self,
        id: PartitionId,
        rank: Rank,
        describe: impl FnOnce() -> Option<(&'a TopicName, Option<&'a PartitionState>)>,
    ) -> Option<(&mut Track, &mut Clock)> {
        if !self.follows(id) {
            let (topic, state) = self.has_room_for(rank).then(describe)??;
            let track = Track::new(&mut self.clock, topic.clone(), state);
            if !self.has_room_for(track.limit(rank)) {
                return None;
            }
            if self.tracks.len() == MAX_TRACKS {
                self.tracks.remove(&self.ranks.pop_first()?.1);
            }
            self.ranks.insert((track.rank, id));
            self.tracks.insert(id, track);
            self.clock.tracks = self.tracks.len();
        }
        let track = self.tracks.get_mut(&id)?;
        if track.limit(rank) > track.rank {
            self.ranks.remove(&(track.rank, id));
            track.rank = track.limit(rank);
            self.ranks.insert((track.rank, id));
        }
        Some((track, &mut self.clock))
    }
}
