//! What happened to each node, partition, client, group and transactional id, for the timeline page.
//!
//! An [`Observer`] makes a [`Timeline`] from events. Each subject has a `Story` of notes, states and samples.
//! Everything has a place in one order, its `at`, since much of a failure happens within one instant of the clock.
//!
//! Stories only grow until the timeline is full. `trim` then drops the oldest part of the longest ones, except for
//! what lies around a finding and its causes. A [`Picture`] is a copy that is cut down in the same way to fit a page.

mod client;
mod cluster;
mod group;
mod group_words;
mod lag;
mod lane;
mod leaders;
mod note;
mod observer;
mod picture;
mod place;
mod replicas;
mod story;
#[cfg(test)]
mod tests;
mod track;
mod tracks;
mod transaction;
mod trim;
mod trouble;
mod words;

use std::collections::BTreeMap;

use mootlog_base::{NodeId, PartitionId, TopicName};
use mootlog_metadata::PartitionState;

pub use leaders::LeaderTotals;
pub use note::{Aim, NoteKind};
pub use observer::Observer;
pub use picture::Picture;
pub use place::{Concern, Place};

use client::Client;
use cluster::Cluster;
use group::Group;
use leaders::Leaders;
use note::{Clock, Name, Note};
use track::Rank;
use tracks::Tracks;
use transaction::Transaction;

/// The story of a cluster so far.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    clock: Clock,
    cluster: Cluster,
    tracks: Tracks,
    leaders: Leaders,
    clients: BTreeMap<Name, Client>,
    groups: BTreeMap<Name, Group>,
    transactions: BTreeMap<Name, Transaction>,
    /// How many clients, groups and transactional ids were dropped whole.
    forgotten: u64,
}

impl Timeline {
    /// Says when the things that are told next happened, in milliseconds on any one clock. Below 0 is unknown.
    pub fn set_time(&mut self, ms: i64) {
        self.clock.set(ms);
    }

    /// Tells of something that happened to a node. `label` is a word or two for the chart.
    pub fn node_event(&mut self, node: NodeId, label: &str, words: &str) {
        let note = self.clock.note(NoteKind::Other, label, &words::sentence(words));
        self.tell_cluster(Note { nodes: vec![node], ..note });
    }

    /// Says what ails a node from now on, in a word or two. An empty text means that nothing does.
    pub fn node_condition(&mut self, node: NodeId, text: &str) {
        self.cluster.set_condition(&mut self.clock, node, text);
    }

    /// Tells of a partition that was there before the story begins.
    pub fn partition_found(&mut self, id: PartitionId, topic: &TopicName, state: &PartitionState) {
        let rank = if state.leader.is_none() { Rank::Troubled } else { Rank::Idle };
        self.leaders.changed(id, topic, (None, Some(state)), true);
        self.tracks.follow(&mut self.clock, id, rank, || Some((topic, Some(state))));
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
            (Some(_), Some(after)) if after.leader.is_none() => Rank::Troubled,
            (Some(_), Some(_)) => Rank::Changed,
            (None, _) | (_, None) => Rank::Idle,
        };
        let track = self.tracks.follow(&mut self.clock, id, rank, || Some((topic, before)));
        self.leaders.changed(id, topic, (before, after), track.is_some());
        if let Some(track) = track {
            track.changed(&mut self.clock, after, cause());
        }
    }

    /// Adds a note that is about no one subject. The logs that it may bear on keep their samples beside it.
    fn tell_cluster(&mut self, note: Note) {
        if note.kind != NoteKind::Rule {
            self.clock.era = note.at;
            self.tracks.begin_era(&note);
        }
        self.cluster.tell(note);
    }
}
