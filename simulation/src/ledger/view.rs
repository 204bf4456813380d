//! A replica at one moment, as plain data.

use std::fmt;
use std::ops::Range;

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionEpoch, PartitionId, ProducerId, WallTime};
use mootlog_metadata::Nodes;
use mootlog_replica::{Change, Partition};
use mootlog_storage::{Batch, LogConfig};
use smallvec::SmallVec;

/// What one broker's replica of a partition looks like after a step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaView {
    /// Its broker.
    pub broker: NodeId,
    /// Its partition.
    pub partition: PartitionId,
    /// The leader epoch that it is in.
    pub leader_epoch: LeaderEpoch,
    /// The newest partition epoch that it knows.
    pub partition_epoch: PartitionEpoch,
    /// Its log's first offset.
    pub log_start: Offset,
    /// Its high watermark.
    pub high_watermark: Offset,
    /// The offset after its last record.
    pub log_end: Offset,
    /// The newest epoch in its cache.
    pub cached_epoch: Option<LeaderEpoch>,
    /// Whom it fetches from, and in which epoch.
    pub fetcher: Option<(NodeId, LeaderEpoch)>,
    /// What it knows as the leader.
    pub leading: Option<Leading>,
}

/// The part of a [`ReplicaView`] that only a leader has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leading {
    /// Where the log ended when the epoch began.
    pub epoch_start: Offset,
    /// The ISR that the controller has confirmed.
    pub isr: Nodes,
    /// That ISR with any pending addition.
    pub maximal_isr: Nodes,
    /// The smallest ISR in which records commit.
    pub min_isr: usize,
    /// Each follower, with the offset of its last fetch.
    pub followers: SmallVec<[(NodeId, Offset); 4]>,
}

/// What one step did to one replica. The ledger already reflects it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaChange {
    /// The replica before, unless it has just been created or recovered.
    pub before: Option<ReplicaView>,
    /// The replica now.
    pub after: ReplicaView,
    /// The batches that are new in its log, or all of them after a recovery.
    pub added: Vec<Batch>,
    /// The producers that its log remembers, if it has just been recovered.
    pub producers: Vec<ProducerId>,
    /// What a truncation cut off.
    pub truncated: Option<Truncation>,
    /// How many committed batches were given up, because this unclean leader lacks them.
    pub forfeited: usize,
    /// Which of the partition's [committed batches](crate::PartitionLedger::committed) this step committed.
    pub committed: Range<usize>,
}

/// A follower's truncation, and what it had before.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Truncation {
    /// The log's new end.
    pub to: Offset,
    /// The high watermark before.
    pub high_watermark: Offset,
    /// How far it held the committed log before.
    pub held: Offset,
    /// The epoch of its last batch before.
    pub last_epoch: Option<LeaderEpoch>,
}

/// What a replica's settings and clock allow it to have dropped.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Expiry {
    /// Records with timestamps up to this.
    pub(crate) records: WallTime,
    /// Producers whose last timestamps are up to this.
    pub(crate) producers: WallTime,
}

impl Expiry {
    pub(crate) fn of(config: &LogConfig, now: WallTime) -> Self {
        let records = match (config.retention_bytes, config.retention) {
            _ if !config.delete => WallTime::NONE,
            (Some(_), _) => WallTime(i64::MAX),
            (None, retention) => retention.map_or(WallTime::NONE, |retention| now - retention),
        };
        Self { records, producers: now - config.producer_id_expiration }
    }
}

/// What a step's events say that a look at the replica afterwards cannot.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hints {
    pub(crate) truncated: Option<(Offset, Offset)>,
    /// The first offset that it wrote as the leader.
    pub(crate) led_from: Option<Offset>,
    /// The first offset that it wrote at all.
    pub(crate) wrote_from: Option<Offset>,
    pub(crate) expiry: Expiry,
    pub(crate) compacted: bool,
}

impl Hints {
    pub(crate) fn take(&mut self, change: Change) {
        match change {
            Change::Appended { from, as_leader, .. } => {
                self.wrote_from.get_or_insert(from);
                self.led_from = self.led_from.or(as_leader.then_some(from));
            }
            Change::Truncated { to, high_watermark, .. } => {
                let (lowest, before) = self.truncated.get_or_insert((to, high_watermark));
                (*lowest, *before) = (to.min(*lowest), high_watermark.max(*before));
            }
            Change::Compacted => self.compacted = true,
            _ => {}
        }
    }
}

impl ReplicaView {
    pub(crate) fn of(broker: NodeId, replica: &Partition) -> Self {
        let log = replica.log();
        let leading = replica.leadership().map(|leadership| Leading {
            epoch_start: leadership.epoch_start_offset(),
            isr: leadership.isr().into(),
            maximal_isr: replica
                .replicas()
                .iter()
                .copied()
                .filter(|id| leadership.may_be_in_sync(*id))
                .collect(),
            min_isr: replica.min_isr(),
            followers: leadership
                .followers()
                .iter()
                .map(|follower| (follower.id, follower.log_end))
                .collect(),
        });
        Self {
            broker,
            partition: replica.id(),
            leader_epoch: replica.leader_epoch(),
            partition_epoch: replica.partition_epoch(),
            log_start: log.start_offset(),
            high_watermark: log.high_watermark(),
            log_end: log.end_offset(),
            cached_epoch: log.latest_epoch(),
            fetcher: replica.fetcher(),
            leading,
        }
    }
}

impl fmt::Display for ReplicaView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let role = if self.leading.is_some() { "leader  " } else { "follower" };
        write!(f, "{role} leader-epoch={} partition-epoch={}", self.leader_epoch, self.partition_epoch)?;
        write!(f, " log={}..{} high-watermark={}", self.log_start, self.log_end, self.high_watermark)?;
        let Some(leading) = &self.leading else { return Ok(()) };
        write!(f, " isr={:?} followers={:?}", leading.isr, leading.followers)?;
        if leading.maximal_isr.len() > leading.isr.len() {
            write!(f, " proposed={:?}", leading.maximal_isr)
        } else {
            Ok(())
        }
    }
}
