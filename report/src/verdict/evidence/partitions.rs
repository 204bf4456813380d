//! Each partition's leader epochs, and which of their records the newest leader still has.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Offset, PartitionId, TopicPartition};
use mootlog_broker::Span;
use mootlog_replica::Partition;

use super::offsets::ENTRY_BYTES;
use super::records::Position;
use crate::verdict::input::ClusterView;
use crate::{Fault, FaultHistory};

/// What it takes to find that records were truncated, and why.
type Sources<'a> = (&'a dyn ClusterView, &'a FaultHistory);

#[derive(Debug, Default)]
pub(crate) struct Partitions {
    /// Only for the partitions that clients have used.
    histories: BTreeMap<PartitionId, PartitionHistory>,
    /// Where logs ended when the watch began. Clients may have done anything with the records before that.
    watched_from: BTreeMap<PartitionId, Offset>,
}

#[derive(Debug)]
pub(crate) struct PartitionHistory {
    pub(crate) name: TopicPartition,
    pub(crate) replicas: Vec<NodeId>,
    /// The oldest first.
    epochs: Vec<EpochRecords>,
    /// Records below this were deleted on purpose.
    log_start: Offset,
    /// The highest that any replica has had since the last election.
    high_watermark: Offset,
    /// When the last election was, if it was seen.
    pub(crate) elected_at: Option<MonoTime>,
}

/// The records that were written in one leader epoch.
#[derive(Debug)]
pub(crate) struct EpochRecords {
    epoch: LeaderEpoch,
    /// None if the election was not seen.
    election: Option<Election>,
    /// The newest leader has those below this offset, and none of the others.
    kept_until: Offset,
    /// Clients have written or read none from this offset on.
    used_until: Offset,
    truncation: Option<Box<Truncation>>,
    last_written: MonoTime,
}

/// A leader, and the log that it was elected with.
#[derive(Clone, Copy, Debug)]
struct Election {
    leader: NodeId,
    /// The epoch of the last record.
    last_epoch: Option<LeaderEpoch>,
    log_end: Offset,
    min_isr: usize,
}

/// The election that last took records from an epoch.
#[derive(Debug)]
pub(crate) struct Truncation {
    pub(crate) at: MonoTime,
    /// The broker that had written the records, if its election was seen.
    old_leader: Option<NodeId>,
    new_leader: NodeId,
    new_epoch: LeaderEpoch,
    /// The topic's `min.insync.replicas` when the records were written.
    pub(crate) min_isr: usize,
    pub(crate) faults: Vec<Fault>,
}

impl Truncation {
    /// Says that the old leader did something with records in `epoch`, and that the new one lacks them.
    pub(crate) fn describe(&self, did: &str, epoch: LeaderEpoch) -> String {
        let Self { new_leader, new_epoch, .. } = self;
        let leader = self.old_leader.map_or("the leader".into(), |id| format!("broker {id}"));
        format!(
            "{leader} {did} in epoch {epoch}, and broker {new_leader} was elected in epoch {new_epoch} without them"
        )
    }
}

impl Partitions {
    pub(crate) fn get(&self, id: PartitionId) -> Option<&PartitionHistory> {
        self.histories.get(&id)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = PartitionId> {
        self.histories.keys().copied()
    }

    pub(crate) fn watched_from(&self, id: PartitionId) -> Offset {
        self.watched_from.get(&id).copied().unwrap_or(Offset::ZERO)
    }

    fn records(&self, id: PartitionId, epoch: LeaderEpoch) -> Option<&EpochRecords> {
        let epochs = &self.get(id)?.epochs;
        epochs.binary_search_by_key(&epoch, |it| it.epoch).ok().map(|place| &epochs[place])
    }

    /// The newest leader has, or has deleted on purpose, the epoch's records below this offset.
    pub(crate) fn kept_until(&self, id: PartitionId, epoch: LeaderEpoch) -> Offset {
        self.records(id, epoch).map_or(Offset::MAX, |it| it.kept_until)
    }

    pub(crate) fn is_kept(&self, id: PartitionId, position: Position) -> bool {
        position.offset < self.kept_until(id, position.epoch)
    }

    pub(crate) fn truncation(&self, id: PartitionId, epoch: LeaderEpoch) -> Option<&Truncation> {
        self.records(id, epoch)?.truncation.as_deref()
    }

    /// The last election that ended an epoch, if it came at `since` or later.
    pub(crate) fn truncation_since(&self, id: PartitionId, since: MonoTime) -> Option<&Truncation> {
        let truncations = self.get(id)?.epochs.iter().filter_map(|it| it.truncation.as_deref());
        truncations.filter(|it| it.at >= since).min_by_key(|it| std::cmp::Reverse(it.at))
    }

    /// The epoch's records below this offset were deleted on purpose, so nothing more can happen to them.
    pub(crate) fn deleted_until(&self, id: PartitionId, epoch: LeaderEpoch) -> Offset {
        self.get(id).map_or(Offset::ZERO, |it| it.log_start.min(self.kept_until(id, epoch)))
    }

    /// Takes what a replica holds now to be from before the watch began.
    pub(super) fn watch_from_end(&mut self, replica: &Partition) {
        if replica.log().end_offset() > self.watched_from(replica.id()) {
            self.watched_from.insert(replica.id(), replica.log().end_offset());
        }
    }

    /// A partition's history, which is begun if need be. None if no broker has the partition.
    pub(super) fn open(
        &mut self,
        sources @ (cluster, _): Sources<'_>,
        id: PartitionId,
    ) -> Option<&mut PartitionHistory> {
        match self.histories.entry(id) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) => {
                let replica = cluster.leader(id).or_else(|| cluster.replicas(id).next())?;
                let history = new.insert(PartitionHistory::new(replica));
                history.elected(sources, replica);
                Some(history)
            }
        }
    }

    /// Notes that a client has read these records.
    pub(super) fn read(
        &mut self,
        sources: Sources<'_>,
        id: PartitionId,
        span: &Span,
    ) -> Option<&mut EpochRecords> {
        let history = self.open(sources, id)?;
        let (place, is_new) = history.place_of(span.epoch, sources.0.now());
        if is_new {
            history.trace_back(sources);
        }
        let records = &mut history.epochs[place];
        records.used_until = records.used_until.max(span.offsets.end);
        Some(records)
    }

    /// Notes that a client has written these records.
    pub(super) fn written(&mut self, sources: Sources<'_>, id: PartitionId, span: &Span) {
        self.read(sources, id, span).into_iter().for_each(|records| records.last_written = sources.0.now());
    }

    /// Notes a new leader's log, and returns whether the partition has a history.
    pub(super) fn elected(&mut self, sources: Sources<'_>, leader: &Partition) -> bool {
        let Some(history) = self.histories.get_mut(&leader.id()) else { return false };
        history.elected(sources, leader);
        history.elected_at = Some(sources.0.now());
        true
    }

    pub(super) fn log_start_moved(&mut self, id: PartitionId, start: Offset) {
        self.histories.get_mut(&id).into_iter().for_each(|it| it.log_start = it.log_start.max(start));
    }

    /// Returns false for a high watermark that another replica is known to have reached before.
    pub(super) fn high_watermark_moved(&mut self, id: PartitionId, offset: Offset) -> bool {
        let Some(history) = self.histories.get_mut(&id) else { return true };
        let has_risen = offset > history.high_watermark;
        history.high_watermark = history.high_watermark.max(offset);
        has_risen
    }

    /// Drops the epochs whose records were all deleted on purpose.
    pub(super) fn prune(&mut self) {
        for PartitionHistory { epochs, log_start, .. } in self.histories.values_mut() {
            epochs.retain(|it| it.kept_until > *log_start || it.used_until > it.kept_until);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.histories.values().map(|it| ENTRY_BYTES * (1 + it.epochs.len())).sum()
    }
}

impl PartitionHistory {
    fn new(replica: &Partition) -> Self {
        Self {
            name: TopicPartition::new(replica.topic().clone(), replica.id().index),
            replicas: replica.replicas().to_vec(),
            epochs: Vec::new(),
            log_start: replica.log().start_offset(),
            high_watermark: Offset::ZERO,
            elected_at: None,
        }
    }

    fn elected(&mut self, sources @ (cluster, _): Sources<'_>, replica: &Partition) {
        let (Some(leadership), Some(leader)) = (replica.leadership(), replica.leader()) else { return };
        let (log, log_end) = (replica.log(), leadership.epoch_start_offset());
        let last_epoch = log.epoch_entries().iter().rfind(|it| it.start_offset < log_end).map(|it| it.epoch);
        let place = self.place_of(replica.leader_epoch(), cluster.now()).0;
        self.epochs[place].election =
            Some(Election { leader, last_epoch, log_end, min_isr: replica.min_isr() });
        self.trace_back(sources);
        self.replicas = replica.replicas().to_vec();
        self.high_watermark = log.high_watermark();
    }

    /// Where the epoch is in the list, and whether it had to be added.
    fn place_of(&mut self, epoch: LeaderEpoch, now: MonoTime) -> (usize, bool) {
        match self.epochs.binary_search_by_key(&epoch, |it| it.epoch) {
            Ok(place) => (place, false),
            Err(place) => {
                let records = EpochRecords {
                    epoch,
                    election: None,
                    kept_until: Offset::MAX,
                    used_until: Offset::ZERO,
                    truncation: None,
                    last_written: now,
                };
                self.epochs.insert(place, records);
                (place, true)
            }
        }
    }

    /// Follows the newest leader's log back through the epochs that it descends from, to see what it has of each.
    ///
    /// It starts afresh each time, since a former leader that is elected again brings its records back.
    fn trace_back(&mut self, (cluster, faults): Sources<'_>) {
        let Some((newest, older)) = self.epochs.split_last_mut() else { return };
        let Some(Election { leader, mut last_epoch, mut log_end, min_isr }) = newest.election else { return };
        for records in older.iter_mut().rev() {
            let kept_until = match last_epoch {
                Some(last) if last == records.epoch => log_end,
                Some(last) if last < records.epoch => Offset::ZERO,
                _ => log_end.min(records.kept_until),
            };
            if last_epoch == Some(records.epoch) {
                last_epoch = records.election.and_then(|it| it.last_epoch);
                log_end = records.election.map_or(log_end, |it| it.log_end.min(log_end));
            }
            let kept_until = kept_until.max(self.log_start.min(records.kept_until));
            if std::mem::replace(&mut records.kept_until, kept_until) > kept_until {
                records.truncation = Some(Box::new(Truncation {
                    at: cluster.now(),
                    old_leader: records.election.map(|it| it.leader),
                    new_leader: leader,
                    new_epoch: newest.epoch,
                    min_isr: records.election.map_or(min_isr, |it| it.min_isr),
                    faults: faults.around(&self.name, &self.replicas, records.last_written),
                }));
            }
        }
    }
}
