//! What each batch about a group's members must load as, on any broker.

use std::collections::BTreeMap;

use mootlog_base::{LeaderEpoch, Offset, PartitionId};

use super::membership::Membership;

#[derive(Debug, Default)]
pub(in crate::models) struct StoredGroups(BTreeMap<PartitionId, Stored>);

#[derive(Debug, Default)]
struct Stored {
    /// By the batch's leader epoch and its end.
    batches: BTreeMap<(LeaderEpoch, Offset), Membership>,
    committed: Offset,
}

impl StoredGroups {
    pub(super) fn insert(&mut self, id: PartitionId, epoch: LeaderEpoch, end: Offset, group: Membership) {
        self.0.entry(id).or_default().batches.insert((epoch, end), group);
    }

    pub(super) fn get(&self, id: PartitionId, epoch: LeaderEpoch, end: Offset) -> Option<&Membership> {
        self.0.get(&id)?.batches.get(&(epoch, end))
    }

    pub(super) fn note_committed(&mut self, id: PartitionId, high_watermark: Offset) {
        let stored = self.0.entry(id).or_default();
        stored.committed = stored.committed.max(high_watermark);
    }

    /// Compaction drops a record in favour of a later, committed one. If a new leader has lost that one, what is left
    /// adds up to a group that never was, so nothing is known of how the earlier batches load.
    pub(super) fn note_election(&mut self, id: PartitionId, log_end: Offset, is_compacted: bool) {
        let stored = self.0.entry(id).or_default();
        if is_compacted && log_end < stored.committed {
            *stored = Stored::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use mootlog_base::{TopicId, Uuid};

    use super::*;

    #[test]
    fn groups_are_forgotten_only_if_a_compacted_log_has_lost_committed_records() {
        let is_known_after = |log_end, is_compacted| {
            let (id, mut stored) =
                (PartitionId::new(TopicId(Uuid::from_u128(1)), 0), StoredGroups::default());
            stored.insert(id, LeaderEpoch(0), Offset(4), Membership::Absent);
            stored.note_committed(id, Offset(9));
            stored.note_election(id, Offset(log_end), is_compacted);
            stored.get(id, LeaderEpoch(0), Offset(4)).is_some()
        };
        assert!(!is_known_after(8, true));
        assert!(is_known_after(9, true));
        assert!(is_known_after(8, false));
    }
}
