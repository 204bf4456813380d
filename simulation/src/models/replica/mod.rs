//! What a broker must do with its replicas: as a leader, as a follower, and for its clients.

mod answers;
mod batches;
mod fetchers;
mod follower;
mod leader;
mod link;
mod markers;
mod parked;
mod progress;
mod proposals;
mod reports;
mod roles;
mod sessions;
mod throttles;
mod verifications;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::{Offset, PartitionEpoch, PartitionId};
use mootlog_broker::{Broker, Message};
use mootlog_metadata::{MetadataImage, PartitionState};
use mootlog_protocol::settings::{SettingsView, keys};
use mootlog_replica::Partition;
use mootlog_storage::Batch;

use fetchers::Fetchers;
use follower::Follower;
use leader::Leader;
use link::Link;
use parked::Parked;
use proposals::Proposals;
use sessions::Sessions;
use throttles::{ByRole, Meter};
use writes::Writes;

use super::coordinators::{Coordinators, OwnLog, StoredGroups};
use super::log::{Bounds, Crash, LogModel, Upkeep};
use super::{Harm, Turn, Verdict, about};
use crate::Map;

#[derive(Debug, Default)]
pub(super) struct BrokerModel {
    run: Run,
    /// Its logs when it last stopped, until it has recovered them.
    remains: BTreeMap<PartitionId, LogModel>,
    harm: Harm,
    /// Whether the last run that recovered its logs stopped cleanly, unless a fault of the disk may hide that.
    was_clean: Option<bool>,
    /// How many logs it has set aside.
    strays: usize,
}

/// What ends with a broker's process.
#[derive(Debug, Default)]
struct Run {
    /// The last that it applied.
    image: MetadataImage,
    /// Whether it has been sent a snapshot in place of the metadata log.
    has_snapshot: bool,
    timing: Timing,
    meters: ByRole<Meter>,
    replicas: Replicas,
    /// The replicas that were taken from it while its disk was failing.
    undeleted: Vec<PartitionId>,
    sessions: Sessions,
    fetchers: Fetchers,
    proposals: Proposals,
    writes: Writes,
    parked: Parked,
    link: Link,
    coordinators: Coordinators,
}

type Replicas = Map<PartitionId, Replica>;

#[derive(Debug)]
struct Replica {
    /// The last state that was not stale.
    state: Arc<PartitionState>,
    /// The answer to a proposal can put this ahead of `state`.
    partition_epoch: PartitionEpoch,
    configured_min_isr: usize,
    is_throttled: ByRole<bool>,
    role: Role,
    log: LogModel,
    /// Its log's bounds and its minimum ISR before this turn.
    before: Bounds,
    min_isr_before: usize,
    /// Whether this turn has brought it metadata.
    is_updated: bool,
    /// Whether a fault of the disk may have kept it from taking in an answer, since it last fetched.
    is_in_doubt: bool,
}

#[derive(Debug)]
enum Role {
    Leads(Leader),
    Follows(Follower),
}

/// The broker's settings that bear on replication.
#[derive(Clone, Copy, Debug, Default)]
struct Timing {
    max_lag: Duration,
    fetch_backoff: Duration,
    /// How long after its sending a fetch counts as lost.
    fetch_patience: Duration,
    /// The most bytes that a follower is sent, of one partition and of all.
    partition_bytes: usize,
    response_bytes: usize,
    upkeep: Upkeep,
}

impl Timing {
    fn of(settings: SettingsView<'_>) -> Self {
        let at_least = |span: Duration| span.max(Duration::from_millis(1));
        Self {
            max_lag: settings.get(keys::REPLICA_LAG_TIME_MAX),
            fetch_backoff: at_least(settings.get(keys::REPLICA_FETCH_BACKOFF)),
            fetch_patience: at_least(settings.get(keys::REPLICA_FETCH_WAIT_MAX))
                + settings.get(keys::REPLICA_SOCKET_TIMEOUT),
            partition_bytes: settings.get(keys::REPLICA_FETCH_MAX_BYTES),
            response_bytes: settings.get(keys::REPLICA_FETCH_RESPONSE_MAX_BYTES),
            upkeep: Upkeep {
                retention: settings
                    .get(keys::LOG_RETENTION_CHECK_INTERVAL)
                    .max(settings.get(keys::LOG_INITIAL_TASK_DELAY)),
                cleaner: settings
                    .get(keys::LOG_CLEANER_ENABLE)
                    .then(|| settings.get(keys::LOG_CLEANER_BACKOFF)),
                checkpoints: settings.get(keys::HIGH_WATERMARK_CHECKPOINT_INTERVAL),
                producers: settings.get(keys::PRODUCER_ID_EXPIRATION_CHECK_INTERVAL),
            },
        }
    }
}

impl Replica {
    fn min_isr(&self) -> usize {
        self.configured_min_isr.min(self.state.replicas.len())
    }

    fn leader(&self) -> Option<&Leader> {
        if let Role::Leads(leader) = &self.role { Some(leader) } else { None }
    }

    /// The batches that this turn has added to its log.
    fn added(&self) -> &[Batch] {
        if self.log.is_unknown { &[] } else { self.log.batches_from(self.before.end) }
    }

    fn judge(&mut self, turn: &Turn<'_>, real: &Partition, cx: Surroundings<'_>) -> Verdict {
        let (due, is_predictable) =
            (self.follow_leader(turn, real, cx.own_epoch), self.log.is_predictable(turn));
        self.is_in_doubt |= !is_predictable;
        self.count_fetches(turn, real, cx.sessions);
        self.log.follow(turn, real, &cx.timing.upkeep)?;
        self.check_follower(turn, due, is_predictable)?;
        self.compare_role(turn, real)?;
        self.check_leader(turn, real, cx)
    }
}

/// What a replica's decisions rest on beyond itself.
struct Surroundings<'a> {
    image: &'a MetadataImage,
    /// Where its image ended before this turn.
    image_before: Offset,
    timing: &'a Timing,
    sessions: &'a mut Sessions,
    own_epoch: mootlog_base::BrokerEpoch,
}

impl BrokerModel {
    /// `is_known` says whether the models of its logs are what it leaves on its disk.
    pub(super) fn end(&mut self, is_killed: bool, is_known: bool) {
        let run = std::mem::take(&mut self.run);
        if run.image.end_offset() > Offset::ZERO {
            // A kill can come before a failed deletion is tried again, and the old log is then found, as in Kafka.
            let may_return = |id: &PartitionId, log: &LogModel| {
                is_killed && run.undeleted.contains(id) && log.bounds.end == Offset::ZERO
            };
            let logs = run.replicas.into_iter().map(|(id, replica)| (id, replica.log));
            self.remains = logs.filter(|(id, log)| !may_return(id, log)).collect();
            self.was_clean = Some(!is_killed);
        }
        if !is_known {
            self.harm(Harm::Any);
        }
    }

    /// Notes what a command does to its files, as it ends the broker or while that is down.
    pub(super) fn harm(&mut self, harm: Harm) {
        self.harm = self.harm.max(harm);
        if harm == Harm::Any {
            (self.remains, self.was_clean) = Default::default();
        }
    }

    pub(super) fn judge(&mut self, turn: &Turn<'_>, broker: &Broker, stored: &mut StoredGroups) -> Verdict {
        let crash = Crash::take_copy(turn).and_then(|(folder, disk)| {
            let real =
                broker.replicas().partitions().find(|it| it.log().partition().to_string() == folder)?;
            Some((real, Crash::new(turn, disk, &self.run.replicas.get(&real.id())?.log)?))
        });
        self.judge_replicas(turn, broker)?;
        let Run { replicas, coordinators, .. } = &mut self.run;
        if let Some((real, crash)) = crash {
            crash.judge(turn, &replicas[&real.id()].log, real.log()).map_err(about(real.id()))?;
        }
        coordinators.judge(turn, broker, stored, |id| {
            let replica = replicas.get(&id).filter(|it| it.leader().is_some())?;
            let can_write = writes::refusal(Some(replica), true).is_none();
            Some(OwnLog { log: &replica.log, before: replica.before, can_write })
        })
    }

    fn judge_replicas(&mut self, turn: &Turn<'_>, broker: &Broker) -> Verdict {
        self.run.replicas.values_mut().for_each(|replica| {
            (replica.before, replica.min_isr_before, replica.is_updated) =
                (replica.log.bounds, replica.min_isr(), false);
        });
        self.run.has_snapshot |= reports::brings_snapshot(turn);
        let image_before = self.run.image.end_offset();
        let is_applied = broker.image().end_offset() != image_before;
        if is_applied {
            self.apply_image(turn, broker)?;
        }
        reports::check(turn, broker, image_before, self.was_clean)?;
        let Run {
            image, timing, meters, replicas, sessions, fetchers, proposals, writes, parked, link, ..
        } = &mut self.run;
        link.judge(turn, broker, is_applied)?;
        sessions.take_fetch(turn, image);
        let is_answered = proposals.take_answer(turn, replicas);
        writes.take_requests(turn, image, replicas, parked)?;
        parked.take_requests(turn, image, replicas)?;

        // A request that changes nothing may still wake a fetch whose throttle has lapsed.
        let is_replication = matches!(turn.received(), Some((_, Message::Replica(_) | Message::Reset)))
            || turn.sent().any(|(_, message)| matches!(message, Message::Replica(_)));
        let has_changed = turn.changes.iter().any(|change| change.0 == turn.node);
        if is_applied || is_answered || is_replication || has_changed || turn.is_timers || turn.is_forced {
            let own_epoch = broker.epoch().unwrap_or(mootlog_base::BrokerEpoch::NONE);
            for (id, replica) in replicas.iter_mut() {
                let real = broker
                    .replicas()
                    .partition(*id)
                    .expect("the broker was seen to have each of its replicas");
                replica
                    .judge(turn, real, Surroundings { image, image_before, timing, sessions, own_epoch })
                    .map_err(about(*id))?;
            }
            sessions.check_answers(turn, replicas, timing, &mut meters.leader, is_applied)?;
            let deadline = sessions.of.values().filter_map(|session| session.deadline).min();
            turn.check_wakes_by(answers::ANSWER, deadline.filter(|_| turn.is_timers))?;
            fetchers.check_fetches(turn, replicas, timing, &mut meters.follower, is_applied)?;
            writes.check_written(turn, image, replicas)?;
        }
        proposals.check_sent(turn, replicas)?;
        parked.check_ends(turn, image, replicas)
    }
}
