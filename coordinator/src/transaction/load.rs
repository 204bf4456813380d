//! Reading a partition of `__transaction_state`, and finishing what its last coordinator began.

use std::collections::BTreeMap;

use mootlog_base::{Bug, ErrorCode, Mark, PartitionId};

use super::record::{RecordError, decode_key, decode_value};
use super::state::{Status, Transaction, TransactionalId};
use super::{BACKOFF, Key, Phase, REQUEST_TIMEOUT, Timer, TransactionCoordinator, Wait};
use crate::host::{Host, StateRecord, Stored};

impl TransactionCoordinator {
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
            if host.probes().planted(Bug::UncommittedDecision) {
                return self.load_committed(host, partition, Ok(()));
            }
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

    pub(super) fn keys_of(&self, shard: PartitionId) -> Vec<Key> {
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
