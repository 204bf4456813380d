//! What the transaction coordinator does when its broker tells it something.

use mootlog_base::{ErrorCode, LeaderEpoch, Mark, MonoTime, PartitionId, TopicName};
use mootlog_metadata::MetadataDelta;

use super::{Key, Phase, Shard, Timer, TransactionCoordinator, Wait};
use crate::host::{CommitId, Host};
use crate::lifecycle::{Coordinator, Peer};

impl Coordinator for TransactionCoordinator {
    fn topic(&self) -> &'static str {
        TopicName::TRANSACTION_STATE
    }

    fn elected(&mut self, host: &mut dyn Host, partition: PartitionId, epoch: LeaderEpoch) {
        self.resigned(host, partition);
        self.shards.insert(partition, Shard { epoch, phase: Phase::Unread });
        self.load(host, partition);
    }

    fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId) {
        if self.shards.remove(&partition).is_none() {
            return;
        }
        self.timers.cancel(&Timer::Load(partition));
        self.drop_marker_requests(partition);
        for key in self.keys_of(partition) {
            self.forget(&key);
        }
        for (commit, wait) in std::mem::take(&mut self.waits) {
            match wait {
                Wait::Load(shard) | Wait::Step(Key { shard, .. }, None) if shard == partition => {}
                Wait::Step(key, Some(reply)) if key.shard == partition => {
                    host.probes().mark(Mark::TransactionStepInterrupted);
                    self.answer(host, reply.requester, Err(ErrorCode::NOT_COORDINATOR));
                }
                wait => drop(self.waits.insert(commit, wait)),
            }
        }
    }

    /// Follows leaders that have moved, and retries the steps that the new metadata may let through.
    fn metadata_changed(&mut self, host: &mut dyn Host, _: &MetadataDelta) {
        self.resend_to_new_leaders(host);
        for key in std::mem::take(&mut self.retrying) {
            self.advance(host, &key);
        }
    }

    fn committed(&mut self, host: &mut dyn Host, id: CommitId, result: Result<(), ErrorCode>) {
        match self.waits.remove(&id) {
            Some(Wait::Load(partition)) => self.load_committed(host, partition, result),
            Some(Wait::Step(key, reply)) => self.step_committed(host, &key, reply, result),
            None => {}
        }
    }

    fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest(self.timers.next_deadline(), self.next_sweep.map(|at| at.mono))
    }

    fn fire_timers(&mut self, host: &mut dyn Host) {
        while let Some(timer) = self.timers.pop_due(host.now().mono) {
            match timer {
                Timer::Load(partition) => self.load(host, partition),
                Timer::Timeout(key) | Timer::Retry(key) => self.advance(host, &key),
                Timer::MarkerRequest(request) => self.resend_later(host, request),
            }
        }
        let now = host.now();
        if self.next_sweep.is_some_and(|at| at.mono <= now.mono || at.wall <= now.wall) {
            self.expire_ids(host);
        }
    }

    /// Markers that were sent to that broker are sent again. A producer's transaction stays open until it times out.
    fn connection_closed(&mut self, host: &mut dyn Host, peer: Peer) {
        for request in self.marker_requests_where(|sent| Peer::Broker(sent.leader) == peer) {
            self.resend_later(host, request);
        }
    }
}
