//! How one member gets from what it has to its target, without any partition having two owners on the way.

use mootlog_base::{ErrorCode, PartitionId};

use crate::group::ids::Partitions;
use crate::group::records::{CurrentAssignment, MemberState};

impl CurrentAssignment {
    pub(super) const NEW: Self = Self {
        epoch: 0,
        previous_epoch: -1,
        state: MemberState::Stable,
        assigned: Partitions::new(),
        revoking: Partitions::new(),
    };

    /// The partitions that no other member may be given.
    pub(super) fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.union(&self.revoking)
    }

    pub(super) fn is_stable_at(&self, target_epoch: i32) -> bool {
        self.state == MemberState::Stable && self.epoch == target_epoch
    }

    /// Checks a heartbeat's epoch. The previous one passes if the member owns nothing that it should not, since
    /// it may only have missed the reply that raised its epoch.
    pub(super) fn check_heartbeat(&self, epoch: i32, owned: Option<&Partitions>) -> Result<(), ErrorCode> {
        let missed_a_reply = epoch == self.previous_epoch
            && epoch < self.epoch
            && owned.is_some_and(|owned| owned.is_subset(&self.assigned));
        if epoch == self.epoch || missed_a_reply { Ok(()) } else { Err(ErrorCode::FENCED_MEMBER_EPOCH) }
    }

    /// The member's next step, if it can take one. With `owned` unknown, it may own anything that it was given.
    pub(super) fn step(
        &self,
        (target_epoch, target): (i32, &Partitions),
        owned: Option<&Partitions>,
        is_free: impl Fn(&PartitionId) -> bool,
    ) -> Option<Self> {
        let may_own = |partitions: &Partitions| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        let was_revoking = self.state == MemberState::UnrevokedPartitions;
        if self.is_stable_at(target_epoch) || (was_revoking && (owned.is_none() || may_own(&self.revoking))) {
            return None;
        }
        let revoking = &self.assigned - target;
        let next = if may_own(&revoking) {
            let assigned = &self.assigned & target;
            // A member that has given up one set of partitions, and must now give up more, moves on by one epoch.
            let epoch = self.epoch.saturating_add(was_revoking.into());
            Self {
                epoch,
                previous_epoch: self.epoch,
                state: MemberState::UnrevokedPartitions,
                assigned,
                revoking,
            }
        } else {
            let available =
                |it: &&PartitionId| self.assigned.contains(it) || self.revoking.contains(it) || is_free(it);
            let assigned: Partitions = target.iter().filter(available).copied().collect();
            let state = if assigned.len() == target.len() {
                MemberState::Stable
            } else {
                MemberState::UnreleasedPartitions
            };
            Self { epoch: target_epoch, previous_epoch: self.epoch, state, assigned, ..Self::NEW }
        };
        (next != *self).then_some(next)
    }
}
