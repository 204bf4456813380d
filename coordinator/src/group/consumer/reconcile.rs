//! How one member gets from what it has to its target, without any partition having two owners on the way.

use std::collections::BTreeMap;

use mootlog_base::{ErrorCode, PartitionId};
use mootlog_protocol::Behaviour;

use crate::group::ids::Partitions;
use crate::group::records::{CurrentAssignment, MemberState};

impl CurrentAssignment {
    pub(super) const NEW: Self = Self {
        epoch: 0,
        previous_epoch: -1,
        state: MemberState::Stable,
        assigned: Partitions::new(),
        revoking: Partitions::new(),
        older: BTreeMap::new(),
    };

    /// The partitions that no other member may be given.
    pub(in crate::group) fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.union(&self.revoking)
    }

    pub(super) fn holds(&self, partition: &PartitionId) -> bool {
        self.assigned.contains(partition) || self.revoking.contains(partition)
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

    /// Whether the member is short of the target, and has given up what it was told to.
    pub(super) fn can_step(&self, target_epoch: i32, owned: Option<&Partitions>) -> bool {
        let is_revoking = self.state == MemberState::UnrevokedPartitions
            && (owned.is_none() || may_own(owned, &self.revoking));
        !self.is_stable_at(target_epoch) && !is_revoking
    }

    /// The member's next step.
    pub(super) fn step(
        &self,
        (target_epoch, target): (i32, &Partitions),
        owned: Option<&Partitions>,
        is_free: impl Fn(&PartitionId) -> bool,
        behaviour: Behaviour,
    ) -> Self {
        let (revoking, next) = (&self.assigned - target, Self { previous_epoch: self.epoch, ..Self::NEW });
        if may_own(owned, &revoking) {
            // To 4.1, a member that has given up one set of partitions, and must now give up more, moves on by one epoch.
            let moves_on =
                self.state == MemberState::UnrevokedPartitions && !behaviour.revokes_before_assigning;
            let (epoch, assigned) = (self.epoch.saturating_add(moves_on.into()), &self.assigned & target);
            return Self { epoch, state: MemberState::UnrevokedPartitions, assigned, revoking, ..next };
        }
        let assigned: Partitions =
            target.iter().filter(|it| self.holds(it) || is_free(it)).copied().collect();
        let state = if assigned.len() == target.len() {
            MemberState::Stable
        } else {
            MemberState::UnreleasedPartitions
        };
        Self { epoch: target_epoch, state, assigned, ..next }
    }

    /// A member that can take no step still loses the topics that it has just unsubscribed from.
    pub(super) fn without_unsubscribed(
        &self,
        is_subscribed: impl Fn(&PartitionId) -> bool,
        owned: Option<&Partitions>,
    ) -> Self {
        let (assigned, dropped): (Partitions, Partitions) =
            self.assigned.iter().copied().partition(is_subscribed);
        if dropped.is_empty() {
            return self.clone();
        }
        let revoking = &self.revoking | &dropped;
        let next = Self { previous_epoch: self.epoch, assigned, older: BTreeMap::new(), ..self.clone() };
        if may_own(owned, &revoking) {
            Self { state: MemberState::UnrevokedPartitions, revoking, ..next }
        } else {
            next
        }
    }

    /// Notes since when it has held what it keeps from `before`. What it was giving up counts as given anew.
    pub(super) fn following(self, before: &Self) -> Self {
        let kept = self.held().filter(|it| before.assigned.contains(it) || self.revoking.contains(it));
        let older = kept.map(|it| (*it, before.held_since(it))).filter(|(_, since)| *since < self.epoch);
        Self { older: older.collect(), ..self }
    }
}

/// With `owned` unknown, a member may own anything that it was given.
fn may_own(owned: Option<&Partitions>, partitions: &Partitions) -> bool {
    !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
}
