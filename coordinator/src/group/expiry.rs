//! Removes offsets that have outlived their retention or their topic, and groups with nothing left.

use std::collections::BTreeSet;

use mootlog_base::{ErrorCode, Mark, TopicName};

use super::context::Context;
use super::coordinator::{Group, GroupCoordinator, GroupEntry};
use super::membership::Membership;
use crate::host::Host;

impl GroupCoordinator {
    /// Reviews the groups that have changed since the last sweep, and those whose time has come.
    pub(super) fn sweep(&mut self, host: &mut dyn Host) {
        let now = host.now();
        let mut due = Vec::new();
        for (partition, shard) in &self.shards {
            let reviews = shard.reviews.iter().take_while(|(at, _)| *at <= now.wall);
            due.extend(reviews.map(|(_, id)| (*partition, id.clone())));
        }
        for (partition, id) in due {
            // A group that could not write stays due, so the next sweep tries again.
            self.visit(host, partition, &id, |group, cx| {
                group.review(cx).unwrap_or_else(|_| cx.review_soon())
            });
        }
        self.next_sweep = (self.group_count > 0).then(|| now + self.config.retention_check_interval);
    }

    /// Deletes the offsets that any group has for these deleted topics.
    pub(super) fn forget_topics(&mut self, host: &mut dyn Host, topics: &BTreeSet<&TopicName>) {
        let mut affected = Vec::new();
        for (partition, shard) in &self.shards {
            let entries = shard.entries.iter();
            let entries = entries.filter(|(_, GroupEntry { group, .. })| {
                !self.config.is_new
                    || group.offsets.partitions().any(|it| topics.contains(&it.topic))
                    || group
                        .membership
                        .as_share()
                        .is_some_and(|it| !it.deleted_topics(host.image()).is_empty())
            });
            affected.extend(entries.map(|(id, _)| (*partition, id.clone())));
        }
        for (partition, id) in affected {
            self.visit(host, partition, &id, |group, cx| {
                let was_pending = group.offsets.has_pending();
                group
                    .delete_orphans(cx)
                    .and_then(|()| group.delete_if_unused(cx, was_pending))
                    .unwrap_or_else(|_| cx.review_soon())
            });
        }
    }
}

impl Group {
    /// Deletes the offsets of deleted topics. Topics are compared by id, so a new one of the same name keeps its offsets.
    pub(super) fn delete_orphans(&mut self, cx: &mut Context) -> Result<(), ErrorCode> {
        if let Membership::Share(group) = &mut self.membership {
            return group.forget_deleted_topics(cx);
        }
        let orphans = self.offsets.orphans(cx.host.image());
        if !orphans.is_empty() {
            cx.mark(Mark::OffsetsOfDeletedTopicRemoved);
        }
        self.offsets.delete(cx, orphans)
    }

    /// Deletes what has expired, the group itself included, and notes when anything else can.
    fn review(&mut self, cx: &mut Context) -> Result<(), ErrorCode> {
        self.delete_orphans(cx)?;
        let retention = self.membership.retention();
        let mut expired = BTreeSet::new();
        let mut next = None;
        for (partition, value) in self.offsets.iter().filter(|(key, _)| !self.offsets.is_pending(key)) {
            match retention.deadline(cx, partition, value) {
                Some(deadline) if deadline <= cx.wall() => _ = expired.insert(partition.clone()),
                Some(deadline) => next = Some(deadline.min(next.unwrap_or(deadline))),
                None => {}
            }
        }
        if !expired.is_empty() {
            cx.mark(Mark::OffsetsExpired);
            self.offsets.delete(cx, expired)?;
        }
        *cx.review_at = next;
        match &self.membership {
            // Deleting the group now would turn away a member that has only just been given its id.
            Membership::Classic(group) if group.has_pending_members() => cx.review_soon(),
            // As in Kafka, a share group never expires.
            Membership::Share(_) => {}
            membership if membership.is_empty() && self.offsets.is_empty() => self.delete(cx)?,
            Membership::Absent | Membership::Classic(_) | Membership::Consumer(_) => {}
        }
        Ok(())
    }

    /// Whenever the older coordinator removes offsets, it deletes an empty group that has none left, pending members and all.
    /// A transaction that had offsets there keeps the group, though those may be gone.
    pub(super) fn delete_if_unused(&mut self, cx: &mut Context, was_pending: bool) -> Result<(), ErrorCode> {
        let is_unused = self.membership.is_empty() && self.offsets.is_empty() && !was_pending;
        if is_unused && !cx.config.is_new { self.delete(cx) } else { Ok(()) }
    }

    /// Deletes an empty group with its offsets.
    pub(super) fn delete(&mut self, cx: &mut Context) -> Result<(), ErrorCode> {
        let partitions = self.offsets.partitions().cloned().collect();
        self.offsets.delete(cx, partitions)?;
        cx.append(self.membership.tombstones(cx.id, cx.host.image()))?;
        self.membership = Membership::Absent;
        Ok(())
    }
}
