//! Which partitions are followed.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{PartitionId, TopicName};
use mootlog_metadata::PartitionState;

use super::note::{Clock, Note};
use super::track::{Rank, Track};

/// The ones where least happened make way. There is room for the partitions of all of a report's findings.
pub(super) const MAX_TRACKS: usize = 2048;

#[derive(Clone, Debug, Default)]
pub(super) struct Tracks {
    pub(super) followed: BTreeMap<PartitionId, Track>,
    ranks: BTreeSet<(Rank, PartitionId)>,
}

/// The coordinators' many partitions must not crowd out the user's.
fn limited(rank: Rank, is_internal: bool) -> Rank {
    if is_internal && rank < Rank::Harmed { rank.min(Rank::Changed) } else { rank }
}

impl Tracks {
    /// Whether something of this rank would be kept, if it happened to a partition that is not followed.
    pub(super) fn has_room_for(&self, rank: Rank) -> bool {
        self.followed.len() < MAX_TRACKS || self.ranks.first().is_some_and(|(least, _)| *least < rank)
    }

    /// The track of a partition where something of this rank happens. `describe` is asked about a new one.
    pub(super) fn follow<'a>(
        &mut self,
        clock: &mut Clock,
        id: PartitionId,
        rank: Rank,
        describe: impl FnOnce() -> Option<(&'a TopicName, Option<&'a PartitionState>)>,
    ) -> Option<&mut Track> {
        if !self.followed.contains_key(&id) {
            let (topic, state) = self.has_room_for(rank).then(describe)??;
            if !self.has_room_for(limited(rank, TopicName::is_internal(topic))) {
                return None;
            }
            if self.followed.len() == MAX_TRACKS {
                self.followed.remove(&self.ranks.pop_first()?.1);
            }
            self.ranks.insert((Rank::Idle, id));
            self.followed.insert(id, Track::new(clock, id, topic, state));
        }
        let track = self.followed.get_mut(&id)?;
        let rank = limited(rank, track.is_internal);
        if rank > track.rank {
            self.ranks.remove(&(track.rank, id));
            self.ranks.insert((rank, id));
            track.rank = rank;
        }
        Some(track)
    }

    /// Has the partitions that a note about the cluster bears on keep their samples on both sides of it.
    pub(super) fn begin_era(&mut self, note: &Note) {
        let reached = self.followed.values_mut().filter(|track| track.is_reached_by(note));
        reached.for_each(|track| track.story.era = note.at);
    }
}
