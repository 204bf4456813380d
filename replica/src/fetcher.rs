//! A follower's side of replication: one fetcher for each leader, with one fetch outstanding.

use mootlog_base::{MonoTime, NodeId, PartitionId};

use crate::collections::PartitionSet;
use crate::context::Context;
use crate::message::{Body, Fetch, FetchId, Position};
use crate::{Effect, ReplicaMessage};

/// Fetches from one leader, and tells it this broker's position in each partition that it follows there.
#[derive(Debug, Default)]
pub(crate) struct Fetcher {
    partitions: PartitionSet,
    /// The partitions whose position the leader has not been told, or that it should drop from the session.
    changed: PartitionSet,
    /// Those that sit out until `resume_at`.
    backing_off: PartitionSet,
    resume_at: Option<MonoTime>,
    /// The last fetch of the session; none if the next must open one.
    last_sent: Option<FetchId>,
    /// When the last fetch counts as lost; none once it has been answered.
    reply_due: Option<MonoTime>,
    /// Set after a failure of the whole fetch, since retrying at once could spin.
    silent_until: Option<MonoTime>,
}

impl Fetcher {
    /// Adds a partition, or starts it afresh.
    pub(crate) fn start(&mut self, partition: PartitionId) {
        self.partitions.insert(partition);
        self.backing_off.swap_remove(&partition);
        self.changed.insert(partition);
        self.silent_until = None;
    }

    pub(crate) fn stop(&mut self, partition: PartitionId) {
        self.partitions.swap_remove(&partition);
        self.backing_off.swap_remove(&partition);
        self.changed.insert(partition);
    }

    pub(crate) fn moved(&mut self, partition: PartitionId) {
        self.changed.insert(partition);
    }

    pub(crate) fn back_off(&mut self, partition: PartitionId, until: MonoTime) {
        self.backing_off.insert(partition);
        self.changed.insert(partition);
        self.resume_at.get_or_insert(until);
    }

    /// Has those of the partitions that are about to be asked for sit out, which `is_held` selects.
    pub(crate) fn hold(&mut self, is_held: impl Fn(PartitionId) -> bool, until: MonoTime) {
        for partition in Vec::from_iter(self.changed.iter().filter(|id| is_held(*id))) {
            self.back_off(partition, until);
        }
    }

    pub(crate) fn end_back_off(&mut self) {
        self.backing_off.iter().for_each(|partition| _ = self.changed.insert(partition));
        self.backing_off.clear();
        self.resume_at = None;
    }

    /// Notes a reply. If it answers an older fetch, the newest one stays outstanding.
    pub(crate) fn answered(&mut self, id: FetchId) {
        if self.last_sent == Some(id) {
            self.reply_due = None;
        }
    }

    /// The leader has lost the session that fetch `id` continued.
    pub(crate) fn session_lost(&mut self, id: FetchId, retry_at: MonoTime) {
        if self.last_sent == Some(id) {
            self.reconnect();
            self.silent_until = Some(retry_at);
        }
    }

    /// Gives up on whatever is in flight. The next fetch opens a new session.
    pub(crate) fn reconnect(&mut self) {
        (self.last_sent, self.reply_due, self.silent_until) = (None, None, None);
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest(self.resume_at, self.reply_due.or(self.silent_until))
    }

    pub(crate) fn fire_timers(&mut self, now: MonoTime) {
        if self.resume_at.is_some_and(|at| at <= now) {
            self.end_back_off();
        }
        if self.reply_due.or(self.silent_until).is_some_and(|at| at <= now) {
            self.reconnect();
        }
    }

    /// Sends a fetch if none is outstanding, or if a position has changed, which must not wait behind a parked
    /// fetch.
    pub(crate) fn send(
        &mut self,
        leader: NodeId,
        sequence: &mut u64,
        position: impl Fn(PartitionId) -> Option<Position>,
        cx: &mut Context,
        now: MonoTime,
    ) {
        let waiting = self.reply_due.is_some() && self.changed.is_empty();
        if waiting || self.silent_until.is_some() {
            return;
        }
        if self.last_sent.is_none() {
            self.changed.clone_from(&self.partitions);
        }
        if self.partitions.is_empty() && self.changed.is_empty() {
            return self.reconnect();
        }
        *sequence += 1;
        let id = FetchId { broker_epoch: cx.own_epoch, sequence: *sequence };
        let max_wait = cx.config.fetch_wait;
        let positions = Vec::with_capacity(self.changed.len());
        let mut fetch = Fetch { id, previous: self.last_sent, positions, forgotten: Vec::new(), max_wait };
        for partition in self.changed.iter() {
            match position(partition).filter(|_| !self.backing_off.contains(&partition)) {
                Some(position) => fetch.positions.push((partition, position)),
                None => fetch.forgotten.push(partition),
            }
        }
        self.changed.clear();
        (self.last_sent, self.reply_due) = (Some(id), Some(now + max_wait + cx.config.fetch_timeout));
        cx.effects.push_back(Effect::Send { to: leader, message: ReplicaMessage(Body::Fetch(fetch)) });
    }
}
