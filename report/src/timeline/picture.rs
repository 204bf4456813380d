//! All that the page draws.

use mootlog_base::PartitionId;
use serde::Serialize;

use super::track::Track;
use super::{Condition, Note, NoteKind, Recent, Timeline};

/// A copy of a [`Timeline`] at one moment. It serialises to what the page's script reads, which is no stable format.
#[derive(Clone, Debug, Serialize)]
pub struct Picture {
    /// The last `at`.
    end: u64,
    ms: i64,
    notes: Recent<Note>,
    conditions: Recent<Condition>,
    /// The worst first.
    partitions: Vec<Followed>,
    /// How many partitions there are, followed or not.
    partition_count: usize,
}

#[derive(Clone, Debug, Serialize)]
struct Followed {
    name: String,
    id: String,
    #[serde(flatten)]
    track: Track,
}

impl Timeline {
    /// What there is to draw, in a cluster that now has this many partitions.
    pub fn picture(&self, partition_count: usize) -> Picture {
        let follow = |(id, track): (&PartitionId, &Track)| Followed {
            name: format!("{}-{}", track.topic, id.index),
            id: id.to_string(),
            track: track.clone(),
        };
        let mut partitions: Vec<_> = self.tracks.iter().map(follow).collect();
        partitions.sort_by_cached_key(|Followed { track, .. }| {
            let losses = track.notes.kept.iter().filter(|note| note.kind == NoteKind::Loss).count();
            let is_own = !mootlog_base::TopicName::is_internal(&track.topic);
            std::cmp::Reverse((is_own, track.rank, losses, track.notes.kept.len(), track.samples))
        });
        // A condition may have lasted for longer than the list remembers.
        let mut conditions = self.conditions.clone();
        for (node, text) in &self.current {
            if conditions.kept.iter().all(|condition| condition.node != *node) {
                conditions.kept.push_front(Condition { at: 0, node: *node, text: text.clone() });
            }
        }
        Picture {
            end: self.clock.at,
            ms: self.clock.ms,
            notes: self.notes.clone(),
            conditions,
            partitions,
            partition_count,
        }
    }
}
