//! Taking a partition of `__transaction_state` over, and giving it up.

use std::collections::BTreeMap;

use mootlog_base::{Bug, ErrorCode, LeaderEpoch, Mark, PartitionId};

use super::record::{RecordError, decode_key, decode_value};
use super::state::{Status, Transaction, TransactionalId};
use super::{BACKOFF, Key, Phase, REQUEST_TIMEOUT, Shard, Timer, TransactionCoordinator, Wait};
use crate::host::{Host, StateRecord, Stored};

impl TransactionCoordinator {
    /// This broker leads `partition` in a new leader epoch.
    pub fn elected(&mut self, host: &mut dyn Host, partition: PartitionId, epoch: LeaderEpoch) {
        // Another broker may have led in between, unseen.
        self.resigned(host, partition);
        self.shards.insert(partition, Shard { epoch, phase: Phase::Unread });
        self.load(host, partition);
    }

    /// This broker does not lead `partition`. Whoever waits on it is sent to look for the new coordinator.
    pub fn resigned(&mut self, host: &mut dyn Host, partition: PartitionId) {
        if self.shards.remove(&partition).is_none() {
            return;
        }
        self.timers.cancel(&Timer::Load(partition));
        self.drop_deliveries(partition);
        for key in self.keys_of(partition) {
            self.forget(&key);
        }
        for (commit, wait) in std::mem::take(&mut self.waits) {
            match wait {
                Wait::Load(shard) | Wait::Step(Key { shard, .. }, None) if shard == partition => {}
                Wait::Step(key, Some(promise)) if key.shard == partition => {
                    host.probes().mark(Mark::TransactionStepInterrupted);
                    self.answer(host, promise.asker, Err(ErrorCode::NOT_COORDINATOR));
                }
                wait => drop(self.waits.insert(commit, wait)),
            }
        }
    }

    /// Takes a shard as far towards [`Phase::Ready`] as it can go now.
    pub(super) fn load(&mut self, host: &mut dyn Host, partition: PartitionId) {
        if self.shards[&partition].phase == Phase::Unread {
            let Some((transactions, log_is_empty)) = read(host, partition) else {
                return self.timers.set(Timer::Load(partition), host.now().mono + crate::RELOAD_BACKOFF);
            };
            if log_is_empty {
                return self.set_phase(partition, Phase::Ready);
            }
            host.probes().mark(Mark::TransactionsLoaded);
            for (id, transaction) in transactions {
                self.install(host, &Key { shard: partition, id }, transaction);
            }
            self.set_phase(partition, Phase::Unconfirmed);
        }
        self.waits.insert(host.await_commit(partition, REQUEST_TIMEOUT), Wait::Load(partition));
    }

    pub(super) fn load_committed(
        &mut self,
        host: &mut dyn Host,
        partition: PartitionId,
        result: Result<(), ErrorCode>,
    ) {
        if result.is_err() {
            return self.timers.set(Timer::Load(partition), host.now().mono + BACKOFF);
        }
        self.set_phase(partition, Phase::Ready);
        for key in self.keys_of(partition) {
            if self.entries[&key].transaction().is_ok_and(|found| matches!(found.status, Status::Prepare(_)))
            {
                if host.probes().planted(Bug::ForgetPreparedTransaction) {
                    continue;
                }
                host.probes().mark(Mark::PreparedTransactionResumed);
            }
            self.advance(host, &key);
        }
    }

    fn set_phase(&mut self, partition: PartitionId, phase: Phase) {
        self.shards.get_mut(&partition).expect("a resigned shard has no timers or waits").phase = phase;
    }

    fn keys_of(&self, shard: PartitionId) -> Vec<Key> {
        let from_first = self.entries.range(Key { shard, id: "".into() }..).map(|(key, _)| key);
        from_first.take_while(|key| key.shard == shard).cloned().collect()
    }
}

/// The last state of each id in a partition's log, and whether that log holds nothing at all.
fn read(host: &dyn Host, partition: PartitionId) -> Option<(BTreeMap<TransactionalId, Transaction>, bool)> {
    let mut transactions = BTreeMap::new();
    let mut log_is_empty = true;
    let loaded = host.load(partition, &mut |stored| {
        log_is_empty = false;
        if let Stored::Record { offset, record, .. } = stored
            && let Err(error) = replay(&mut transactions, &record)
        {
            tracing::warn!("skipping offset {offset} of __transaction_state-{}: {error}", partition.index);
        }
    });
    if let Err(error) = loaded {
        tracing::error!("cannot load __transaction_state-{}: {error}", partition.index);
        return None;
    }
    Some((transactions, log_is_empty))
}

fn replay(
    transactions: &mut BTreeMap<TransactionalId, Transaction>,
    record: &StateRecord,
) -> Result<(), RecordError> {
    let id = decode_key(&record.key)?;
    match &record.value {
        Some(value) => transactions.insert(id, decode_value(value)?),
        None => transactions.remove(&id),
    };
    Ok(())
}
