//! What the share coordinator does when its broker tells it something.

use std::collections::BTreeMap;

use mootlog_base::{ErrorCode, LeaderEpoch, MonoTime, PartitionId, TopicName};
use mootlog_metadata::MetadataDelta;

use super::coordinator::{AfterCommit, ShareCoordinator, Timer};
use super::shard::Shard;
use crate::host::{CommitId, Host, commit_outcome};
use crate::lifecycle::{Coordinator, Peer};

impl Coordinator for ShareCoordinator {
    fn topic(&self) -> &'static str {
        TopicName::SHARE_GROUP_STATE
    }

    fn elected(&mut self, host: &mut dyn Host, partition: PartitionId, _: LeaderEpoch) {
        self.resigned(host, partition);
        self.load(host, partition);
    }

    fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId) {
        for timer in [Timer::Load, Timer::Trim] {
            self.timers.cancel(&(partition, timer));
        }
        if self.shards.remove(&partition).is_none() {
            return;
        }
        let abandoned: BTreeMap<_, _>;
        (abandoned, self.waits) =
            std::mem::take(&mut self.waits).into_iter().partition(|(_, it)| it.0 == partition);
        for (_, then) in abandoned.into_values() {
            if let AfterCommit::Answer(requester, _) = then {
                self.answer(host, requester, Err(ErrorCode::NOT_COORDINATOR));
            }
        }
    }

    fn metadata_changed(&mut self, host: &mut dyn Host, delta: &MetadataDelta) {
        if !self.shards.is_empty() && delta.partitions().iter().any(|partition| partition.after.is_none()) {
            for partition in Vec::from_iter(self.shards.keys().copied()) {
                self.delete_orphans(host, partition);
            }
        }
    }

    fn committed(&mut self, host: &mut dyn Host, id: CommitId, result: Result<(), ErrorCode>) {
        let Some((partition, then)) = self.waits.remove(&id) else { return };
        let result = commit_outcome(result);
        match then {
            AfterCommit::Answer(requester, answer) => self.answer(host, requester, result.and(answer)),
            AfterCommit::Trim(offset) => {
                if result.and_then(|()| host.delete_before(partition, offset)).is_err() {
                    self.trim_later(host, partition);
                }
            }
        }
    }

    fn next_deadline(&self) -> Option<MonoTime> {
        self.timers.next_deadline()
    }

    fn fire_timers(&mut self, host: &mut dyn Host) {
        while let Some((partition, timer)) = self.timers.pop_due(host.now().mono) {
            match timer {
                Timer::Load => self.load(host, partition),
                Timer::Trim => self.trim(host, partition),
            }
        }
    }

    /// Whoever asked asks again.
    fn connection_closed(&mut self, _: &mut dyn Host, _: Peer) {}
}

impl ShareCoordinator {
    fn load(&mut self, host: &mut dyn Host, partition: PartitionId) {
        match Shard::load(host, partition, self.config.updates_per_snapshot) {
            Ok(shard) => {
                self.shards.insert(partition, shard);
                // The last coordinator may have gone before it heard of a deletion.
                self.delete_orphans(host, partition);
            }
            Err(error) => {
                tracing::error!(%partition, %error, "could not load share state, and will try again");
                self.timers.set((partition, Timer::Load), host.now().mono + crate::RELOAD_BACKOFF);
            }
        }
    }

    /// What cannot be written now is tried again before the log is trimmed.
    fn delete_orphans(&mut self, host: &mut dyn Host, partition: PartitionId) {
        _ = self.shard(partition).delete_orphans(host);
        self.trim_later(host, partition);
    }

    /// A log that holds nothing but the last snapshots is left alone until the next question.
    fn trim(&mut self, host: &mut dyn Host, partition: PartitionId) {
        let age = self.config.cold_snapshot_age;
        let shard = self.shard(partition);
        let mut written = shard.delete_orphans(host);
        if shard.has_more_than_snapshots() {
            written = written.and_then(|()| shard.renew_snapshots(host, age));
        }
        let (offset, is_done) = (shard.first_needed(), written.is_ok() && !shard.has_more_than_snapshots());
        self.after_commit(host, partition, AfterCommit::Trim(offset));
        if !is_done {
            self.trim_later(host, partition);
        }
    }

    fn shard(&mut self, partition: PartitionId) -> &mut Shard {
        self.shards.get_mut(&partition).expect("a resigned shard has no timers")
    }
}
