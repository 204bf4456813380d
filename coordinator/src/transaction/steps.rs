//! Writing an id's next state, and the steps that follow without a request once that has committed.

use std::time::Duration;

use mootlog_base::{Bug, ErrorCode, Mark, MonoTime, ProducerId};

use super::markers::MarkerProgress;
use super::record::{encode_key, encode_value};
use super::state::{Status, Transaction};
use super::{
    BACKOFF, Key, Pending, PendingReply, Phase, Progress, REQUEST_TIMEOUT, Timer, TransactionCoordinator,
    Wait,
};
use crate::event::{CoordinatorEvent, TransactionChange};
use crate::host::{Host, StateRecord};

impl TransactionCoordinator {
    /// Appends `next`, or a tombstone. `reply` is sent when that commits, and is an error if it does not.
    pub(super) fn step(
        &mut self,
        host: &mut dyn Host,
        key: &Key,
        next: Option<Transaction>,
        reply: Option<PendingReply>,
    ) {
        let is_flexible = host.image().rules().has_flexible_transaction_log;
        let value = next.as_ref().map(|next| encode_value(next, is_flexible));
        let record = StateRecord { key: encode_key(&key.id), value };
        if let Err(error) = host.append(key.shard, vec![record], None) {
            return match reply {
                Some(reply) => self.answer(host, reply.requester, Err(coordinator_error(error))),
                None => self.retry_later(host, key),
            };
        }
        let timeout = next.as_ref().map_or(REQUEST_TIMEOUT, |next| next.timeout);
        let prepares = next.as_ref().is_some_and(|next| matches!(next.status, Status::Prepare(_)));
        let entry = self.entries.entry(key.clone()).or_default();
        assert!(entry.pending.is_none(), "{:?} has two steps under way", key.id);
        entry.pending = Some(Pending { next, progress: Progress::Awaited });
        if prepares && host.probes().planted(Bug::MarkersBeforePrepareCommits) {
            return self.step_committed(host, key, reply, Ok(()));
        }
        self.waits.insert(host.await_commit(key.shard, timeout), Wait::Step(key.clone(), reply));
    }

    pub(super) fn step_committed(
        &mut self,
        host: &mut dyn Host,
        key: &Key,
        reply: Option<PendingReply>,
        result: Result<(), ErrorCode>,
    ) {
        if let Some(PendingReply { requester, answer }) = reply {
            self.answer(host, requester, result.map_err(coordinator_error).and(answer));
        }
        let entry = self.entries.get_mut(key).expect("a forgotten id has no wait");
        let Pending { next, .. } = entry.pending.take().expect("a wait is for a pending step");
        if result.is_err() && host.probes().planted(Bug::ForgottenStep) {
            return if entry.committed.is_some() { self.retry_later(host, key) } else { self.forget(key) };
        }
        if result.is_err() {
            host.probes().mark(Mark::TransactionStepStalled);
            entry.pending = Some(Pending { next, progress: Progress::Failed });
            return self.retry_later(host, key);
        }
        match next {
            Some(next) => {
                self.install(host, key, next);
                self.advance(host, key);
            }
            None => self.forget(key),
        }
    }

    /// Makes `next` the id's state, and sets the timers that go with it.
    pub(super) fn install(&mut self, host: &mut dyn Host, key: &Key, next: Transaction) {
        let (producer, status, first_partition) =
            (next.producer, next.status, next.partitions.first().cloned());
        tell(host, key, TransactionChange::State { producer, status, first_partition });
        let now = host.now();
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some(before) = &entry.committed {
            self.idle.remove(&(before.updated, key.clone()));
        }
        if next.status == Status::Ongoing {
            // Only a coordinator that did not see the transaction begin has to trust the wall clock.
            let used = if entry.committed.is_some() { Duration::ZERO } else { now.wall - next.started };
            let due =
                next_multiple(now.mono + next.timeout.saturating_sub(used), self.settings.abort_interval);
            self.timers.set(Timer::Timeout(key.clone()), *entry.deadline.get_or_insert(due));
        } else if entry.deadline.take().is_some() {
            self.timers.cancel(&Timer::Timeout(key.clone()));
        }
        if next.status.is_idle() {
            self.idle.insert((next.updated, key.clone()));
            self.next_sweep.get_or_insert(now + self.settings.expiry_interval);
        }
        entry.markers = match next.status {
            Status::Prepare(_) => MarkerProgress::new(&next.partitions),
            Status::Empty | Status::Ongoing | Status::Complete(_) => MarkerProgress::default(),
        };
        entry.committed = Some(next);
    }

    pub(super) fn forget(&mut self, key: &Key) {
        if let Some(transaction) = self.entries.remove(key).and_then(|entry| entry.committed) {
            self.idle.remove(&(transaction.updated, key.clone()));
        }
        self.retrying.remove(key);
        self.timers.cancel(&Timer::Timeout(key.clone()));
        self.timers.cancel(&Timer::Retry(key.clone()));
    }

    /// Does whatever is next for an id and needs no client. Calling it needlessly does no harm.
    pub(super) fn advance(&mut self, host: &mut dyn Host, key: &Key) {
        self.retrying.remove(key);
        self.timers.cancel(&Timer::Retry(key.clone()));
        if self.shards[&key.shard].phase != Phase::Ready {
            return;
        }
        let now = host.now();
        let entry = self.entries.get_mut(key).expect("a forgotten id has no timers or marker requests");
        if let Some(pending) = &mut entry.pending {
            if pending.progress == Progress::Failed {
                pending.progress = Progress::AwaitedAgain;
                self.waits
                    .insert(host.await_commit(key.shard, REQUEST_TIMEOUT), Wait::Step(key.clone(), None));
            }
            return;
        }
        let transaction = entry.committed.as_ref().expect("an entry has a state or a pending one");
        match transaction.status {
            Status::Ongoing if entry.deadline.is_some_and(|deadline| deadline <= now.mono) => {
                host.probes().mark(Mark::TransactionTimedOut);
                tell(host, key, TransactionChange::TimedOut);
                match transaction.fence(self.settings.rules(host), now.wall, &mut || fresh_id(host)) {
                    Ok(aborting) => self.step(host, key, Some(aborting), None),
                    Err(_) => self.retry_later(host, key),
                }
            }
            Status::Prepare(outcome) if entry.markers.is_done() => {
                let complete = transaction.complete(outcome, now.wall);
                self.step(host, key, Some(complete), None);
            }
            Status::Prepare(outcome) => {
                let producer = transaction.producer;
                self.send_markers(host, key, producer, outcome);
            }
            Status::Empty | Status::Ongoing | Status::Complete(_) => {}
        }
    }

    pub(super) fn retry_later(&mut self, host: &dyn Host, key: &Key) {
        self.retrying.insert(key.clone());
        self.timers.set_at_latest(Timer::Retry(key.clone()), host.now().mono + BACKOFF);
    }

    /// Removes the ids that have been idle too long.
    pub(super) fn expire_ids(&mut self, host: &mut dyn Host) {
        let now = host.now();
        let oldest_kept = now.wall - self.settings.id_expiration;
        let expired = self.idle.iter().take_while(|(updated, _)| *updated <= oldest_kept);
        for key in expired.map(|(_, key)| key.clone()).collect::<Vec<_>>() {
            if self.shards[&key.shard].phase == Phase::Ready && self.entries[&key].pending.is_none() {
                self.step(host, &key, None, None);
            }
        }
        self.next_sweep = (!self.idle.is_empty()).then(|| now + self.settings.expiry_interval);
    }
}

pub(super) fn tell(host: &mut dyn Host, key: &Key, change: TransactionChange) {
    host.tell(CoordinatorEvent::Transaction { id: key.id.clone(), change });
}

pub(super) fn fresh_id(host: &mut dyn Host) -> Result<ProducerId, ErrorCode> {
    host.next_producer_id().ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
}

/// Kafka looks for timed-out transactions once every `interval`. This is when it would find one due at `time`.
fn next_multiple(time: MonoTime, interval: Duration) -> MonoTime {
    let interval = u64::try_from(interval.as_micros()).unwrap_or(u64::MAX);
    time.as_micros().checked_next_multiple_of(interval).map_or(time, MonoTime::from_micros)
}

/// What a client is told when the state log refuses a record or fails to commit it.
fn coordinator_error(error: ErrorCode) -> ErrorCode {
    match error {
        ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::KAFKA_STORAGE_ERROR => ErrorCode::NOT_COORDINATOR,
        ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE => ErrorCode::UNKNOWN_SERVER_ERROR,
        _ => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}
