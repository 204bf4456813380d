//! What the group coordinator does when its broker tells it something.

use std::collections::BTreeSet;

use mootlog_base::{Bug, ErrorCode, LeaderEpoch, Mark, MonoTime, PartitionId, ProducerId, TopicName};
use mootlog_metadata::MetadataDelta;

use super::coordinator::GroupCoordinator;
use super::membership::Membership;
use super::waits::AfterCommit;
use crate::host::{CommitId, Host, commit_outcome};
use crate::lifecycle::{Coordinator, Peer};

impl Coordinator for GroupCoordinator {
    fn topic(&self) -> &'static str {
        TopicName::CONSUMER_OFFSETS
    }

    fn elected(&mut self, host: &mut dyn Host, partition: PartitionId, _: LeaderEpoch) {
        self.resigned(host, partition);
        self.load(host, partition);
    }

    fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId) {
        self.reloads.cancel(&partition);
        let Some(shard) = self.shards.remove(&partition) else { return };
        self.group_count -= shard.entries.len();
        for (id, entry) in shard.entries {
            self.wakeups.cancel(&(partition, id));
            if let Membership::Classic(mut group) = entry.group.membership {
                group.refuse_parked(host, ErrorCode::NOT_COORDINATOR);
            }
        }
        self.waits.abandon(host, partition);
        self.abandon_changes(host, partition);
    }

    fn metadata_changed(&mut self, host: &mut dyn Host, delta: &MetadataDelta) {
        if delta.topics().next().is_none() && !delta.changes_acls() {
            return;
        }
        self.topics_version += 1;
        let deleted = delta.partitions().iter().filter(|partition| partition.after.is_none());
        let deleted: BTreeSet<&TopicName> = deleted.map(|partition| &partition.topic).collect();
        if !deleted.is_empty() {
            self.forget_topics(host, &deleted);
        }
    }

    fn committed(&mut self, host: &mut dyn Host, id: CommitId, result: Result<(), ErrorCode>) {
        let Some(wait) = self.waits.finish(id) else { return };
        let shard = self.shards.get_mut(&wait.partition).expect("resigning ends a shard's waits");
        let result = commit_outcome(result);
        match result {
            Ok(()) => shard.log.note_commit(wait.written),
            Err(_) => host.probes().mark(Mark::GroupWriteUnconfirmed),
        }
        match wait.then {
            AfterCommit::Reply(call) => self.waits.release(host, call, wait.partition, result),
            AfterCommit::Ask(inquiry) => self.send_changes(host, inquiry, wait.partition, result),
            AfterCommit::Assign(group) => self.visit(host, wait.partition, &group, |group, cx| {
                if let Membership::Classic(group) = &mut group.membership {
                    group.assignment_committed(cx, id, result);
                }
            }),
        }
    }

    fn next_deadline(&self) -> Option<MonoTime> {
        let sweep = self.next_sweep.map(|at| at.mono);
        MonoTime::earliest_of([self.wakeups.next_deadline(), self.reloads.next_deadline(), sweep])
    }

    fn fire_timers(&mut self, host: &mut dyn Host) {
        let now = host.now();
        while let Some(partition) = self.reloads.pop_due(now.mono) {
            self.load(host, partition);
        }
        while let Some((partition, id)) = self.wakeups.pop_due(now.mono) {
            self.visit(host, partition, &id, |group, cx| {
                if let Some(timer) = cx.pop_due_timer() {
                    group.membership.timer_fired(cx, timer);
                }
            });
        }
        if self.next_sweep.is_some_and(|at| at.mono <= now.mono || at.wall <= now.wall) {
            self.sweep(host);
        }
    }

    /// As in Kafka, a member stays until its session ends, and its parked JoinGroup still counts.
    fn connection_closed(&mut self, _: &mut dyn Host, _: Peer) {}
}

impl GroupCoordinator {
    /// Applies or drops the offsets of a transaction whose marker has just been appended to `partition`.
    pub fn complete_transaction(
        &mut self,
        host: &mut dyn Host,
        partition: PartitionId,
        producer: ProducerId,
        committed: bool,
    ) {
        let Some(shard) = self.shards.get_mut(&partition) else { return };
        let Some(groups) = shard.transactions.remove(&producer) else { return };
        shard.log.note_write();
        if !committed {
            host.probes().mark(Mark::TransactionalOffsetsAborted);
        }
        let apply = committed || host.probes().planted(Bug::ApplyAbortedOffsets);
        for id in groups {
            self.visit(host, partition, &id, |group, cx| {
                group.offsets.end_transaction(producer, apply);
                cx.review_soon();
            });
        }
    }
}
