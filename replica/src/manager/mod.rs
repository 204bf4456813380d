//! All the replicas of one broker.

mod apply;
mod fetch;
mod maintain;
mod requests;
mod serve;

use std::collections::BTreeMap;
use std::sync::Arc;

use mootlog_base::{MonoTime, NodeId, Now, PartitionId, RateWindow, Timers, TopicPartition};
use mootlog_metadata::IsrProposal;
use mootlog_storage::{Disk, Log, LogDir};

use maintain::Task;
pub use requests::Acks;

use crate::collections::{NodeMap, PartitionMap, PartitionSet};
use crate::context::Context;
use crate::fetcher::Fetcher;
use crate::message::Body;
use crate::session::Session;
use crate::waits::Waits;
use crate::{Effect, Partition, ReplicaConfig, ReplicaMessage};

/// Holds one broker's replicas, and replicates them. See the [crate's documentation](crate).
///
/// After any call that takes `&mut self`, drain [`poll_effect`](Self::poll_effect). Call
/// [`fire_timers`](Self::fire_timers) at [`next_deadline`](Self::next_deadline).
#[derive(Debug)]
pub struct ReplicaManager {
    cx: Context,
    dir: LogDir,
    partitions: PartitionMap<Partition>,
    /// Logs found on the disk, until the first delta claims them.
    recovered: BTreeMap<TopicPartition, Option<Log>>,
    /// As a leader: one for each follower.
    sessions: NodeMap<Session>,
    /// As a follower: one for each leader.
    fetchers: NodeMap<Fetcher>,
    fetches_sent: u64,
    waits: Waits,
    tasks: Timers<Task>,
    /// The only partitions that the check for lagging followers visits.
    lagging: PartitionSet,
    /// The only partitions that retention and compaction visit.
    written: PartitionSet,
    /// Proposals whose outcome is unknown, until they are sent again.
    unanswered: Vec<IsrProposal>,
    in_controlled_shutdown: bool,
}

impl ReplicaManager {
    /// A manager with no replicas. If `disk` may hold logs, call [`recover`](Self::recover) first.
    pub fn new(config: ReplicaConfig, disk: Arc<dyn Disk>) -> Self {
        Self {
            dir: LogDir::with_added_time(disk, config.probes.clone(), config.added_time.clone()),
            cx: Context::new(config),
            partitions: PartitionMap::default(),
            recovered: BTreeMap::new(),
            sessions: NodeMap::default(),
            fetchers: NodeMap::default(),
            fetches_sent: 0,
            waits: Waits::default(),
            tasks: Timers::default(),
            lagging: PartitionSet::default(),
            written: PartitionSet::default(),
            unanswered: Vec::new(),
            in_controlled_shutdown: false,
        }
    }

    /// One replica.
    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.partitions.get(&id)
    }

    /// Every replica, in an order that is the same in every run.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = &Partition> {
        self.partitions.iter().map(|(_, partition)| partition)
    }

    /// The replicas that have been written to.
    pub fn written_partitions(&self) -> impl Iterator<Item = &Partition> {
        self.written.iter().map(|id| &self.partitions[&id])
    }

    /// Where the logs are stored.
    pub fn log_dir(&self) -> &LogDir {
        &self.dir
    }

    /// Sets `leader.replication.throttled.rate` and `follower.replication.throttled.rate`, in bytes a second.
    pub fn set_throttles(&mut self, leader: Option<f64>, follower: Option<f64>, window: RateWindow) {
        let Context { leader_throttle, follower_throttle, .. } = &mut self.cx;
        (leader_throttle.bytes_per_second, leader_throttle.window) = (leader, window);
        (follower_throttle.bytes_per_second, follower_throttle.window) = (follower, window);
    }

    /// Takes a message from another broker's manager.
    pub fn receive(&mut self, from: NodeId, message: ReplicaMessage, now: Now) {
        match message.0 {
            Body::Fetch(fetch) => self.take_fetch(from, fetch, now.mono),
            Body::Reply(id, replies) => self.take_reply(from, id, replies, now),
            Body::NoSession(id) => {
                if let Some(fetcher) = self.fetchers.get_mut(&from) {
                    fetcher.session_lost(id, now.mono + self.cx.config.fetch_backoff);
                }
            }
        }
    }

    /// Says that what was in flight with `peer` is lost, so that fetching resumes without a timeout.
    pub fn peer_reset(&mut self, peer: NodeId) {
        if let Some(fetcher) = self.fetchers.get_mut(&peer) {
            fetcher.reconnect();
        }
    }

    /// The next thing to do or to know.
    ///
    /// Fetches and replies are built only once all other effects have been taken, so that one message covers all
    /// the changes.
    pub fn poll_effect(&mut self, now: Now) -> Option<Effect> {
        if self.cx.effects.is_empty() {
            self.serve_woken_followers(now.mono);
            self.complete_waits();
            self.send_fetches(now.mono);
            if !self.cx.proposals.is_empty() {
                self.cx.effects.push_back(Effect::AlterPartition(std::mem::take(&mut self.cx.proposals)));
            }
        }
        self.cx.effects.pop_front()
    }

    /// When [`fire_timers`](Self::fire_timers) is next due.
    pub fn next_deadline(&self) -> Option<MonoTime> {
        MonoTime::earliest_of([
            MonoTime::earliest_of(self.sessions.values().map(|session| session.parked_until)),
            MonoTime::earliest_of(self.fetchers.values().map(Fetcher::next_deadline)),
            self.waits.next_deadline(),
            self.tasks.next_deadline(),
        ])
    }

    /// Does whatever is due.
    pub fn fire_timers(&mut self, now: Now) {
        for session in self.sessions.values_mut() {
            session.woken |= session.parked_until.is_some_and(|deadline| deadline <= now.mono);
        }
        self.fetchers.values_mut().for_each(|fetcher| fetcher.fire_timers(now.mono));
        self.expire_waits(now.mono);
        while let Some(task) = self.tasks.pop_due(now.mono) {
            self.run(task, now);
        }
    }

    /// Tells everyone who may be waiting on a partition that its log, ISR or role has changed.
    fn wake(&mut self, id: PartitionId) {
        for session in self.sessions.values_mut() {
            session.unsettle(id);
        }
        self.waits.wake(id);
    }
}
