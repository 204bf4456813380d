//! What an operation on one group may use: the log, the group's timers and the settings.

use std::time::Duration;

use mootlog_base::{ApiError, ErrorCode, Mark, Offset, ProducerEpoch, ProducerId, Timers, WallTime};

use super::config::GroupConfig;
use super::ids::{GroupId, MemberId};
use super::waits::{AfterCommit, ShardLog, Waits};
use crate::event::GroupReason;
use crate::host::{CommitId, Host, StateRecord, client_error};

/// A deadline within one group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// The member has been silent for too long.
    Session(MemberId),
    /// A classic group stops waiting for its members to join.
    JoinPhase,
    /// A classic group stops waiting for its members to sync.
    SyncPhase,
    /// A member of a consumer group has not given up its partitions or, if it is a classic one, rejoined.
    Rebalance(MemberId),
    /// A classic member of a consumer group has joined but not synced.
    Sync(MemberId),
}

pub(super) struct Context<'a> {
    pub(super) host: &'a mut dyn Host,
    pub(super) config: &'a GroupConfig,
    pub(super) id: &'a GroupId,
    pub(super) group_count: usize,
    pub(super) topics_version: u64,
    pub(super) log: &'a mut ShardLog,
    pub(super) waits: &'a mut Waits,
    pub(super) timers: &'a mut Timers<Timer>,
    pub(super) review_at: &'a mut Option<WallTime>,
    /// Whether the operation has changed the group's state, generation or members, which observers are then told.
    pub(super) has_changed: bool,
    pub(super) reasons: Vec<GroupReason>,
}

impl Context<'_> {
    /// Writes `records` as one batch, so that they survive or vanish together.
    pub(super) fn append(&mut self, records: Vec<StateRecord>) -> Result<Offset, ErrorCode> {
        self.append_in(None, records)
    }

    pub(super) fn append_in(
        &mut self,
        transaction: Option<(ProducerId, ProducerEpoch)>,
        records: Vec<StateRecord>,
    ) -> Result<Offset, ErrorCode> {
        let first = self.host.append(self.log.partition, records, transaction).map_err(|cause| {
            self.host.probes().mark(Mark::GroupWriteRefused);
            tracing::info!(group = ?self.id, %cause, "could not write to the offsets topic");
            client_error(cause)
        })?;
        self.log.note_write();
        self.review_soon();
        Ok(first)
    }

    /// Has the group told once the assignment that it has just appended commits, or fails to.
    pub(super) fn await_assignment(&mut self) -> CommitId {
        self.waits.begin(
            self.host,
            self.log,
            self.config.commit_timeout,
            AfterCommit::Assign(self.id.clone()),
        )
    }

    /// Has the next sweep look at this group, as what can expire may have changed.
    pub(super) fn review_soon(&mut self) {
        *self.review_at = Some(WallTime(i64::MIN));
    }

    pub(super) fn check_room_for_group(&self) -> Result<(), ApiError> {
        let limit = self.config.max_groups;
        if self.group_count < limit {
            return Ok(());
        }
        tracing::warn!(group = ?self.id, limit, "refused a new group, as the broker has too many");
        Err(ErrorCode::POLICY_VIOLATION.because(format!("a broker coordinates at most {limit} groups")))
    }

    pub(super) fn start_timer(&mut self, timer: Timer, delay: Duration) {
        self.timers.set(timer, self.host.now().mono + delay);
    }

    pub(super) fn cancel_timer(&mut self, timer: Timer) {
        self.timers.cancel(&timer);
    }

    pub(super) fn cancel_all_timers(&mut self) {
        *self.timers = Timers::default();
    }

    pub(super) fn pop_due_timer(&mut self) -> Option<Timer> {
        self.timers.pop_due(self.host.now().mono)
    }

    pub(super) fn mark(&self, mark: Mark) {
        self.host.probes().mark(mark);
    }

    pub(super) fn wall(&self) -> WallTime {
        self.host.now().wall
    }
}
