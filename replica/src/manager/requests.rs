//! What clients and coordinators ask of the replicas: writes, deletions, and waiting for them.

use std::time::Duration;

use mootlog_base::{ApiError, Bug, ErrorCode, MonoTime, Now, Offset, PartitionId, ProducerEpoch, ProducerId};
use mootlog_storage::{Appended, CheckedBatch, Origin, VerificationGuard};

use super::ReplicaManager;
use crate::waits::Condition;
use crate::{Change, Effect, FetchSpec, Partition, WaitId};

/// How many replicas must have a write before it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// At most the leader: `acks=0` or `acks=1`.
    Leader,
    /// The whole ISR, which must have `min.insync.replicas` members.
    All,
}

impl ReplicaManager {
    /// The replica, if it can take a write now.
    pub fn writable(&self, id: PartitionId, acks: Acks) -> Result<&Partition, ErrorCode> {
        let partition = self.partitions.get(&id).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let isr = partition.check_leader(None)?.isr();
        let acks = if self.cx.planted(Bug::AcceptBelowMinIsr) { Acks::Leader } else { acks };
        if acks == Acks::All && isr.len() < partition.min_isr() {
            return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
        }
        Ok(partition)
    }

    /// Appends as the leader. For [`Acks::All`], follow it with [`await_commit`](Self::await_commit).
    pub fn append(
        &mut self,
        id: PartitionId,
        batch: CheckedBatch,
        origin: Origin,
        acks: Acks,
        now: Now,
    ) -> Result<Appended, ApiError> {
        self.writable(id, acks)?;
        let partition = &mut self.partitions[&id];
        let (from, leader_epoch) = (partition.log.end_offset(), partition.leader_epoch());
        let appended = partition.log.append_as_leader(batch, leader_epoch, origin, now);
        // A failed flush leaves the batch in the log, and it must replicate like any other.
        let to = partition.log.end_offset();
        if to > from {
            self.cx.report(id, Change::Appended { from, to, leader_epoch, as_leader: true });
            self.offer_to_followers(id, from);
            self.partitions[&id].advance_high_watermark(&mut self.cx, now.mono);
            self.waits.wake(id);
            self.watch_lag(id, now.mono);
            self.note_written(id, now.mono);
        }
        appended
    }

    /// Calls [`Log::begin_verification`](mootlog_storage::Log::begin_verification) on a log that this broker leads.
    pub fn begin_verification(
        &mut self,
        id: PartitionId,
        (producer, epoch): (ProducerId, ProducerEpoch),
        base_sequence: i32,
        transaction_v2: bool,
        now: Now,
    ) -> Result<Option<VerificationGuard>, ApiError> {
        self.writable(id, Acks::Leader)?;
        self.partitions[&id].log.begin_verification(producer, epoch, base_sequence, transaction_v2, now)
    }

    /// Raises a partition's log start to `offset`, or to its high watermark, and returns the offset used.
    /// Follow it with [`await_deletion`](Self::await_deletion).
    pub fn delete_records(&mut self, id: PartitionId, offset: Option<Offset>) -> Result<Offset, ErrorCode> {
        let log = self.writable(id, Acks::Leader)?.log();
        let offset = offset.unwrap_or(log.high_watermark());
        if !log.config().delete {
            return Err(ErrorCode::POLICY_VIOLATION);
        }
        if offset < Offset::ZERO || offset > log.high_watermark() {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        self.partitions[&id].raise_log_start(offset, &mut self.cx).map_err(|error| error.code)?;
        self.wake(id);
        Ok(offset)
    }

    /// The smallest log start among a partition's live replicas, as its leader knows them.
    pub fn low_watermark(&self, id: PartitionId) -> Option<Offset> {
        self.partitions.get(&id).map(|partition| partition.low_watermark(&self.cx))
    }

    /// Waits until the records below `end_offset` have committed. After an error they still may.
    pub fn await_commit(
        &mut self,
        id: PartitionId,
        end_offset: Offset,
        timeout: Duration,
        now: Now,
    ) -> WaitId {
        let end_offset = if self.cx.planted(Bug::AckBeforeReplication) { Offset::ZERO } else { end_offset };
        self.waits.park(Condition::Committed(id, end_offset), now.mono + timeout)
    }

    /// Waits until every live replica has deleted the records below `offset`.
    pub fn await_deletion(&mut self, id: PartitionId, offset: Offset, timeout: Duration, now: Now) -> WaitId {
        self.waits.park(Condition::Deleted(id, offset), now.mono + timeout)
    }

    /// Waits until `reads` would return `min_bytes` or one of them would fail, but no longer than `max_wait`.
    pub fn await_records(
        &mut self,
        reads: Vec<(PartitionId, FetchSpec)>,
        min_bytes: usize,
        max_wait: Duration,
        now: Now,
    ) -> WaitId {
        self.waits.park(Condition::Readable(reads, min_bytes), now.mono + max_wait)
    }

    /// Forgets a parked request, whose client has gone.
    pub fn cancel(&mut self, wait: WaitId) {
        self.waits.remove(wait);
    }

    /// How many requests are parked.
    pub fn parked_count(&self) -> usize {
        self.waits.len()
    }

    pub(super) fn complete_waits(&mut self) {
        for wait in self.waits.take_woken() {
            if let Some(result) = self.outcome(self.waits.condition(wait)) {
                self.waits.remove(wait);
                self.cx.effects.push_back(Effect::Completed { wait, result });
            }
        }
    }

    pub(super) fn expire_waits(&mut self, now: MonoTime) {
        while let Some((wait, condition)) = self.waits.pop_expired(now) {
            let result = if matches!(condition, Condition::Readable(..)) {
                Ok(())
            } else {
                Err(ErrorCode::REQUEST_TIMED_OUT)
            };
            self.cx.effects.push_back(Effect::Completed { wait, result });
        }
    }

    fn outcome(&self, condition: &Condition) -> Option<Result<(), ErrorCode>> {
        match condition {
            Condition::Committed(id, end_offset) => match self.writable(*id, Acks::Leader) {
                Ok(partition) => partition.commit_outcome(*end_offset),
                Err(code) => Some(Err(code)),
            },
            Condition::Deleted(id, offset) => match self.writable(*id, Acks::Leader) {
                Ok(partition) => (partition.low_watermark(&self.cx) >= *offset).then_some(Ok(())),
                Err(code) => Some(Err(code)),
            },
            Condition::Readable(reads, min_bytes) => {
                let mut available = reads.iter().map(|(id, spec)| self.partitions.get(id)?.available(spec));
                let total = available.try_fold(0usize, |total, bytes| Some(total.saturating_add(bytes?)));
                total.is_none_or(|total| total >= *min_bytes).then_some(Ok(()))
            }
        }
    }
}
