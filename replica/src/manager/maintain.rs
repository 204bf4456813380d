//! Upkeep: the ISR's timers and the controller's answers, checkpoints, retention and compaction.

use std::time::Duration;

use mootlog_base::{Bug, Mark, MonoTime, Now, PartitionId};
use mootlog_metadata::{AlterPartitionOutcome, IsrProposal};
use mootlog_storage::{DiskError, Log};

use super::ReplicaManager;
use crate::partition::Settled;
use crate::{Change, ReplicaConfig};

/// Something that is done on a timer. None of them visits an idle partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    CheckLag,
    ResendProposals,
    Checkpoint,
    Retention,
    Compaction,
    ExpireProducers,
    Flush(PartitionId),
}

const PERIODIC: [Task; 4] = [Task::Checkpoint, Task::Retention, Task::Compaction, Task::ExpireProducers];

impl Task {
    fn period(self, config: &ReplicaConfig) -> Option<Duration> {
        let period = match self {
            Self::Checkpoint => config.checkpoint_interval,
            Self::Retention => config.retention_interval,
            Self::Compaction => config.cleaner_interval?,
            Self::ExpireProducers => config.producer_expiry_interval,
            Self::CheckLag | Self::ResendProposals | Self::Flush(_) => return None,
        };
        Some(period.max(Duration::from_millis(1)))
    }
}

impl ReplicaManager {
    /// Takes the controller's answer to one proposal of an [`Effect::AlterPartition`](crate::Effect).
    pub fn isr_answered(&mut self, proposal: IsrProposal, outcome: AlterPartitionOutcome, now: Now) {
        let id = proposal.partition;
        let Some(partition) = self.partitions.get_mut(&id).filter(|it| it.is_pending(&proposal)) else {
            return;
        };
        match partition.settle_isr(outcome) {
            Settled::Accepted => {
                self.cx.mark(Mark::IsrReplyOvertookMetadata);
                // A smaller ISR can commit what was waiting for the replica that left (KAFKA-13091).
                if !self.cx.planted(Bug::Kafka13091) {
                    partition.advance_high_watermark(&mut self.cx, now.mono);
                }
                self.wake(id);
            }
            // The followers are woken only if the high watermark moves. Their fetches would otherwise repeat the
            // refused proposal at once, in an endless loop.
            Settled::Withdrawn => {
                self.cx.mark(Mark::IsrProposalWithdrawn);
                self.reconsider_high_watermark(id, now.mono);
            }
            Settled::LeftToMetadata => self.cx.mark(Mark::IsrProposalLeftToMetadata),
            Settled::Resend => {
                self.cx.mark(Mark::IsrProposalResent);
                self.unanswered.push(proposal);
                self.tasks.set_at_latest(Task::ResendProposals, now.mono + self.cx.config.fetch_backoff);
            }
        }
        self.cx.report(id, Change::Isr);
    }

    /// Rolls old segments, and runs retention, compaction and the expiry of producers now, as after a jump in time.
    pub fn maintain_logs(&mut self, now: Now) {
        self.maintain_each(|log| log.roll_if_old(now).map(|()| None));
        for task in PERIODIC {
            if task.period(&self.cx.config).is_some() {
                self.run(task, now);
            }
        }
    }

    /// Changes how often compaction runs, if it does. A shorter interval also cuts the present wait short.
    pub fn set_cleaner_interval(&mut self, interval: Duration, now: Now) {
        self.cx.config.cleaner_interval = self.cx.config.cleaner_interval.and(Some(interval));
        let is_scheduled = self.tasks.deadline(&Task::Compaction).is_some();
        if let Some(period) = Task::Compaction.period(&self.cx.config).filter(|_| is_scheduled) {
            self.tasks.set_at_latest(Task::Compaction, now.mono + period);
        }
    }

    /// Rolls every written log and, if the cleaner is enabled, compacts however little is dirty.
    pub fn compact_logs(&mut self, now: Now) {
        let has_cleaner = self.cx.config.cleaner_interval.is_some();
        self.maintain_each(|log| {
            log.roll()?;
            Ok((has_cleaner && log.compact_all(now)?).then_some(Change::Compacted))
        });
    }

    /// Frees the segments that hold only deleted records, without waiting for retention.
    pub fn remove_deleted(&mut self) {
        self.maintain_each(|log| log.remove_deleted().map(|()| None));
    }

    /// Has every log forget the producers that have no open transaction in it.
    pub fn expire_all_producers(&mut self) {
        self.maintain_each(|log| Ok((log.expire_all_producers() > 0).then_some(Change::ProducersExpired)));
    }

    pub(super) fn schedule_log_tasks(&mut self, now: MonoTime) {
        let config = &self.cx.config;
        for task in PERIODIC {
            if let Some(period) = task.period(config) {
                self.tasks.set(
                    task,
                    now + if task == Task::Retention { config.initial_task_delay } else { period },
                );
            }
        }
    }

    pub(super) fn watch_lag(&mut self, id: PartitionId, now: MonoTime) {
        if self.lagging.insert(id) && self.lagging.len() == 1 {
            self.schedule_lag_check(now);
        }
    }

    fn schedule_lag_check(&mut self, now: MonoTime) {
        self.tasks.set(Task::CheckLag, now + (self.cx.config.max_lag / 2).max(Duration::from_millis(1)));
    }

    pub(super) fn note_written(&mut self, id: PartitionId, now: MonoTime) {
        if self.written.insert(id) && self.tasks.deadline(&Task::Checkpoint).is_none() {
            self.schedule_log_tasks(now);
        }
        // `flush.ms` is some hundred million years unless it has been set.
        let flush_interval = self.partitions[&id].log.config().flush_interval;
        if flush_interval.as_secs() < u32::MAX.into() {
            self.tasks.set_at_latest(Task::Flush(id), now + flush_interval);
        }
    }

    pub(super) fn run(&mut self, task: Task, now: Now) {
        match task {
            Task::CheckLag => self.check_lag(now.mono),
            Task::ResendProposals => {
                let pending =
                    |it: &IsrProposal| self.partitions.get(&it.partition).is_some_and(|p| p.is_pending(it));
                self.cx.proposals.extend(self.unanswered.drain(..).filter(pending));
            }
            Task::Checkpoint => _ = self.write_checkpoints(),
            Task::Retention => self.maintain_each(|log| {
                let start = log.start_offset();
                log.apply_retention(now)?;
                Ok((log.start_offset() != start).then(|| Change::LogStart(log.start_offset())))
            }),
            Task::Compaction => self.maintain_each(|log| Ok(log.compact(now)?.then_some(Change::Compacted))),
            Task::ExpireProducers => self
                .maintain_each(|log| Ok((log.expire_producers(now) > 0).then_some(Change::ProducersExpired))),
            Task::Flush(id) => self.maintain(id, |log| log.flush().map(|()| None)),
        }
        if let Some(period) = task.period(&self.cx.config) {
            self.tasks.set(task, now.mono + period);
        }
    }

    /// Says whether that succeeded.
    pub(super) fn write_checkpoints(&self) -> bool {
        let warn = |error: &DiskError| tracing::warn!(broker = %self.cx.me(), "cannot write the checkpoints: {error}");
        self.dir.write_checkpoints().inspect_err(warn).is_ok()
    }

    fn check_lag(&mut self, now: MonoTime) {
        for id in std::mem::take(&mut self.lagging).iter() {
            if let Some(partition) = self.partitions.get_mut(&id).filter(|it| it.has_lagging_follower()) {
                partition.shrink_isr(&mut self.cx, now);
                self.lagging.insert(id);
                // A replica outside the ISR holds the high watermark back only while it counts as caught up, which
                // may just have ended.
                self.reconsider_high_watermark(id, now);
            }
        }
        if !self.lagging.is_empty() {
            self.schedule_lag_check(now);
        }
    }

    fn maintain_each(&mut self, mut job: impl FnMut(&mut Log) -> Result<Option<Change>, DiskError>) {
        for index in 0..self.written.len() {
            self.maintain(self.written.at(index), &mut job);
        }
    }

    fn maintain(&mut self, id: PartitionId, job: impl FnOnce(&mut Log) -> Result<Option<Change>, DiskError>) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        match job(&mut partition.log) {
            Ok(None) => return,
            Ok(Some(change)) => self.cx.report(id, change),
            Err(error) => {
                tracing::warn!(broker = %self.cx.me(), "upkeep of {} failed: {error}", partition.log.partition())
            }
        }
        if let Some(fetcher) = partition.fetcher().and_then(|(leader, _)| self.fetchers.get_mut(&leader)) {
            fetcher.moved(id);
        }
        self.wake(id);
    }
}
