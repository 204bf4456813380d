//! Commands that wait for a condition. Each is looked at whenever the world comes to rest.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Offset, TopicName, TopicPartition};
use mootlog_coordinator::group::GroupSummary;
use mootlog_storage::Log;

use super::commands::Pending;
use super::records::{is_aborted, scan};
use super::{FIRST_CONTROLLER, NodeStatus, World};
use crate::command::api_named;
use crate::line::{commas, compact};
use crate::{CommandError, Condition, Target, Wait};

const MAX_WAITS: usize = 1000;
/// How long a write or a deletion has to reach the other replicas.
const REPLICATION_DEADLINE: Duration = Duration::from_secs(5);

/// Nothing if a condition holds, and otherwise what is pending.
type Check = Result<(), CommandError>;

#[derive(Debug)]
pub(super) struct Waiting {
    goal: Goal,
    within: Duration,
    /// On the driver's clock.
    deadline: MonoTime,
    /// Counting records reads the logs, so it is put off until their high watermarks add up to this.
    recount_at: Cell<u64>,
}

#[derive(Debug)]
enum Goal {
    Condition(Condition),
    /// In each partition, what the leader of this epoch had up to this offset is committed.
    Replicated(Vec<(TopicPartition, LeaderEpoch, Offset)>),
    /// Every live replica has deleted the records before this offset.
    Deleted(TopicPartition, Offset),
}

fn require(holds: bool, pending: impl FnOnce() -> String) -> Check {
    if holds { Ok(()) } else { Err(CommandError::Refused(pending())) }
}

impl World {
    pub(super) fn begin_wait(&self, Wait { condition, within }: Wait) -> Result<Pending, CommandError> {
        match &condition {
            Condition::Hits(rule, _) => drop(self.rule(*rule)?),
            Condition::Requests(api, _) => drop(api_named(api).map_err(CommandError::Malformed)?),
            Condition::Leader(_, Some(id)) => drop(self.resolve(&Target::Node(*id))?),
            Condition::Isr(_, ids) => {
                ids.iter().try_for_each(|id| self.resolve(&Target::Node(*id)).map(drop))?
            }
            _ => {}
        }
        require(self.pending.len() < MAX_WAITS, || format!("at most {MAX_WAITS} commands wait at once"))?;
        Ok(self.await_goal(Goal::Condition(condition), within))
    }

    pub(super) fn await_replication(&self, ends: Vec<(TopicPartition, LeaderEpoch, Offset)>) -> Pending {
        self.await_goal(Goal::Replicated(ends), REPLICATION_DEADLINE)
    }

    pub(super) fn await_deletion(&self, name: TopicPartition, start: Offset) -> Pending {
        self.await_goal(Goal::Deleted(name, start), REPLICATION_DEADLINE)
    }

    fn await_goal(&self, goal: Goal, within: Duration) -> Pending {
        Pending::Wait(Waiting {
            goal,
            within,
            deadline: self.reading.mono + within,
            recount_at: Cell::new(0),
        })
    }

    /// When the first wait gives up, on the driver's clock.
    pub(super) fn next_wait_deadline(&self) -> Option<MonoTime> {
        let deadlines = self.pending.iter().filter_map(|(_, pending)| match pending {
            Pending::Wait(waiting) => Some(waiting.deadline),
            _ => None,
        });
        deadlines.min()
    }

    /// How a wait has ended, if it has.
    pub(super) fn wait_outcome(&self, waiting: &Waiting) -> Option<Check> {
        let is_over = waiting.deadline <= self.reading.mono;
        if is_over {
            waiting.recount_at.set(0);
        }
        let check = match &waiting.goal {
            Goal::Condition(condition) => self.check(condition, &waiting.recount_at),
            Goal::Replicated(ends) => {
                ends.iter().try_for_each(|(name, epoch, end)| self.check_replicated(name, *epoch, *end))
            }
            Goal::Deleted(name, start) => self.check_deleted(name, *start),
        };
        let after = |reason| format!("gave up after {}: {reason}", compact(waiting.within));
        match check {
            Ok(()) => Some(Ok(())),
            Err(_) if !is_over => None,
            Err(CommandError::Unknown(reason)) => Some(Err(CommandError::Unknown(after(reason)))),
            Err(other) => Some(Err(CommandError::Refused(after(other.to_string())))),
        }
    }

    fn check(&self, condition: &Condition, recount_at: &Cell<u64>) -> Check {
        match condition {
            Condition::Records(topic, count) => self.check_records(topic, *count, recount_at),
            Condition::Committed(group, partition, wanted) => {
                match committed(&self.group_summary(group)?, partition) {
                    Some(offset) => require(offset >= *wanted, || {
                        format!("group {group:?} has committed offset {offset} of {partition}, not {wanted}")
                    }),
                    None => {
                        require(false, || format!("group {group:?} has committed no offset of {partition}"))
                    }
                }
            }
            Condition::CaughtUp(group, topic) => self.check_caught_up(group, topic),
            Condition::Members(group, wanted) => match self.group_summary(group) {
                Err(CommandError::Unknown(_)) if *wanted == 0 => Ok(()),
                summary => {
                    let GroupSummary { members, state, .. } = summary?;
                    require(members.len() == *wanted && (*wanted == 0 || state == "Stable"), || {
                        format!("group {group:?} is {state} with {} of {wanted} members", members.len())
                    })?;
                    require(self.share_group(group).is_none_or(|it| it.is_settled), || {
                        format!("not every member of group {group:?} has its partitions yet")
                    })
                }
            },
            Condition::Isr(partition, wanted) => {
                let isr = &self.partition_named(partition)?.isr;
                require(BTreeSet::from_iter(isr.iter()) == BTreeSet::from_iter(wanted), || {
                    format!("the ISR of {partition} is {}, not {}", commas(isr), commas(wanted))
                })
            }
            Condition::Leader(partition, wanted) => self.check_leader(partition, *wanted),
            Condition::Hits(rule, wanted) => {
                let hits = self.rule(*rule)?.hits;
                require(hits >= *wanted, || format!("rule {rule} has {hits} of {wanted} hits"))
            }
            Condition::Requests(api, wanted) => {
                let seen = self.requests.count(api_named(api).map_err(CommandError::Malformed)?.key);
                require(seen >= *wanted, || {
                    format!("the brokers have seen {seen} of {wanted} {api} requests")
                })
            }
            Condition::Ready => {
                let first = |status| self.config.broker_ids().find(|id| self.status(*id) == Some(status));
                match first(NodeStatus::Starting) {
                    Some(id) => require(false, || format!("broker {id} is still starting")),
                    None => require(first(NodeStatus::Running).is_some(), || "no broker is running".into()),
                }
            }
        }
    }

    fn check_leader(&self, partition: &TopicPartition, wanted: Option<NodeId>) -> Check {
        let (leader, replica) = self.leader_replica(partition)?;
        require(wanted.is_none_or(|id| id == leader), || format!("broker {leader} leads {partition}"))?;
        require(replica.leadership().is_some() && self.status(leader) == Some(NodeStatus::Running), || {
            format!("broker {leader} is elected for {partition}, but does not serve it")
        })
    }

    fn check_replicated(&self, name: &TopicPartition, epoch: LeaderEpoch, end: Offset) -> Check {
        let (_, replica) = self.leader_replica(name)?;
        let log = replica.log();
        let next_epoch = log.epoch_entries().iter().find(|entry| entry.epoch > epoch);
        require(next_epoch.is_none_or(|entry| entry.start_offset >= end), || {
            format!("a new leader of {name} lacks the records")
        })?;
        require(log.high_watermark() >= end, || {
            format!("the leader of {name} has the records, but not every in-sync replica does")
        })
    }

    fn check_deleted(&self, name: &TopicPartition, start: Offset) -> Check {
        let (leader, replica) = self.leader_replica(name)?;
        let lowest = self.broker(leader).and_then(|broker| broker.replicas().low_watermark(replica.id()));
        require(lowest >= Some(start), || format!("not every live replica of {name} has deleted the records"))
    }

    fn leader_logs(&self, topic: &TopicName) -> Result<Vec<&Log>, CommandError> {
        let names =
            self.topic_named(topic)?.partitions().map(|(id, _)| TopicPartition::new(topic.clone(), id.index));
        names.map(|name| Ok(self.leader_replica(&name)?.1.log())).collect()
    }

    fn check_records(&self, topic: &TopicName, wanted: u64, recount_at: &Cell<u64>) -> Check {
        let logs = self.leader_logs(topic)?;
        let reach: u64 = logs.iter().map(|log| log.high_watermark().0.unsigned_abs()).sum();
        require(reach >= recount_at.get(), String::new)?;
        let mut count = 0;
        for log in logs {
            count += count_records(log, log.start_offset(), wanted.saturating_sub(count))?;
        }
        recount_at.set(reach.saturating_add(wanted.saturating_sub(count)));
        require(count >= wanted, || format!("{topic} has {count} of {wanted} records"))
    }

    /// A trailing transaction marker is no lag, since many clients never commit past one.
    #[doc(hidden)]
    pub fn check_caught_up(&self, group: &str, topic: &TopicName) -> Check {
        let (logs, summary) = (self.leader_logs(topic)?, self.group_summary(group)?);
        let is_share = self.share_group(group).is_some();
        logs.into_iter().try_for_each(|log| {
            if let Some(state) = is_share.then(|| self.share_state(group, log.partition())).flatten() {
                // A leader archives aborted records without storing that.
                let hides_aborted = self
                    .config
                    .settings
                    .view(FIRST_CONTROLLER, self.image())
                    .group(group)
                    .share()
                    .reads_committed;
                return state.unfinished(log.start_offset(), log.high_watermark()).try_for_each(|run| {
                    require(!has_records(log, &run, hides_aborted)?, || {
                        format!(
                            "group {group:?} has not finished offset {} of {}",
                            run.start,
                            log.partition()
                        )
                    })
                });
            }
            let from = committed(&summary, log.partition()).unwrap_or_default().max(log.start_offset());
            require(count_records(log, from, 1)? == 0, || {
                format!("group {group:?} has a lag of {} on {}", log.high_watermark() - from, log.partition())
            })
        })
    }
}

fn committed(group: &GroupSummary, partition: &TopicPartition) -> Option<Offset> {
    let place = group.offsets.binary_search_by(|it| it.partition.cmp(partition)).ok()?;
    Some(group.offsets[place].offset)
}

/// Whether a batch with records overlaps these offsets.
fn has_records(log: &Log, offsets: &Range<Offset>, hides_aborted: bool) -> Result<bool, CommandError> {
    let mut found = false;
    scan(log, offsets.start..log.high_watermark(), |batch| {
        found = batch.base_offset() < offsets.end
            && batch.record_count() > 0
            && !(hides_aborted && is_aborted(log, batch)?);
        Ok(!found && batch.next_offset() < offsets.end)
    })?;
    Ok(found)
}

/// The records between `from` and the high watermark. Counting stops once there are `enough`.
fn count_records(log: &Log, from: Offset, enough: u64) -> Result<u64, CommandError> {
    let mut count = 0;
    scan(log, from..log.high_watermark(), |batch| {
        count += (batch.record_count() as i64).min(batch.next_offset() - from).max(0).unsigned_abs();
        Ok(count < enough)
    })?;
    Ok(count)
}
