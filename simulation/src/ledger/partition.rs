//! One partition's true history: what its leaders wrote, what was committed, and who holds how much of that.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionId, TopicPartition, WallTime};
use mootlog_metadata::PartitionState;
use mootlog_storage::{Batch, Record};

use super::{Expiry, Hints, History, Poll, ReplicaChange, ReplicaView, Truncation, WriteId};
use crate::Map;

/// A batch is known by its last offset and its epoch, both of which compaction keeps.
type BatchKey = (Offset, LeaderEpoch);

/// A batch as its leader appended it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// The batch.
    pub batch: Batch,
    /// Its records; none if they cannot be decoded.
    pub records: Vec<Record>,
    /// The client's write that it came from, if that is known.
    pub write: Option<WriteId>,
    /// The batch that it followed in its leader's log.
    previous: Weak<Written>,
    /// The start of the leader's log by then.
    log_start: Offset,
    /// The last timestamp of the producers that may have expired by then.
    producers_expired: WallTime,
}

impl Written {
    /// Whether the leader that appended this may by then have lost all state of the producer of `earlier`.
    pub fn may_have_forgotten(&self, earlier: &Self) -> bool {
        earlier.batch.base_offset() < self.log_start
            || earlier.batch.max_timestamp() <= self.producers_expired
    }
}

/// A batch and all that came before it, newest first. Unlike a log, this has no gaps of retention or compaction.
fn ancestry(tip: Option<Rc<Written>>) -> impl Iterator<Item = Rc<Written>> {
    std::iter::successors(tip, |written| written.previous.upgrade())
}

/// What the ledger knows of one partition.
#[derive(Debug)]
pub struct PartitionLedger {
    id: PartitionId,
    name: TopicPartition,
    state: Arc<PartitionState>,
    deleted: bool,
    written: BTreeMap<BatchKey, Rc<Written>>,
    committed: Vec<Rc<Written>>,
    committed_end: Offset,
    /// For each epoch, the highest high watermark that its leader has had.
    high_watermarks: BTreeMap<LeaderEpoch, Offset>,
    /// Batches that were committed, and that an unclean election gave up.
    forfeited: BTreeSet<BatchKey>,
    /// The epoch of the last unclean election, and of the last whose leader has been seen to lead.
    unclean_epoch: LeaderEpoch,
    lineage_epoch: LeaderEpoch,
    /// The unclean elections after that. The leader of each may start work, though another has already been elected.
    awaited_lineages: Vec<LeaderEpoch>,
    /// The batch that the high watermark lies inside. After an unclean election a follower's empty log can end in the
    /// middle of one of the leader's batches, and hold the high watermark there.
    partly_committed: Option<BatchKey>,
    replicas: Map<NodeId, Copy>,
    /// The highest start of each broker's log. A crash can set the start itself back, but brings back no producer.
    highest_starts: Map<NodeId, Offset>,
    /// The highest start of any leader's log, even of one whose replica has since been removed.
    highest_led_start: Offset,
    /// The most that any replica has been allowed to drop.
    expiry: Expiry,
    compacted: bool,
}

/// What one running replica holds.
#[derive(Debug)]
struct Copy {
    view: ReplicaView,
    batches: Vec<BatchKey>,
    /// How many of those are known to be committed, or lie below the log's start.
    matched: usize,
}

fn key(batch: &Batch) -> BatchKey {
    (batch.last_offset(), batch.leader_epoch())
}

impl PartitionLedger {
    pub(super) fn new(id: PartitionId, name: TopicPartition, state: Arc<PartitionState>) -> Self {
        Self {
            id,
            name,
            state,
            deleted: false,
            written: BTreeMap::new(),
            committed: Vec::new(),
            committed_end: Offset::ZERO,
            high_watermarks: BTreeMap::new(),
            forfeited: BTreeSet::new(),
            unclean_epoch: LeaderEpoch::NONE,
            lineage_epoch: LeaderEpoch::NONE,
            awaited_lineages: Vec::new(),
            partly_committed: None,
            replicas: Map::default(),
            highest_starts: Map::default(),
            highest_led_start: Offset::ZERO,
            expiry: Expiry::default(),
            compacted: false,
        }
    }

    /// The partition.
    pub fn id(&self) -> PartitionId {
        self.id
    }

    /// Its name.
    pub fn name(&self) -> &TopicPartition {
        &self.name
    }

    /// What the metadata log last said of it.
    pub fn state(&self) -> &PartitionState {
        &self.state
    }

    /// Whether its topic has been deleted.
    pub fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// The committed log, as it would be without retention and compaction.
    pub fn committed(&self) -> &[Rc<Written>] {
        &self.committed
    }

    /// The offset after the last committed record.
    pub fn committed_end(&self) -> Offset {
        self.committed_end
    }

    /// The highest high watermark of any leader before `epoch`, since the last unclean election.
    pub fn committed_before(&self, epoch: LeaderEpoch) -> Offset {
        let earlier = self.high_watermarks.range(..epoch).filter(|(led, _)| **led >= self.unclean_epoch);
        earlier.map(|(_, offset)| *offset).max().unwrap_or_default()
    }

    /// The committed records from `offset` on.
    pub fn committed_from(&self, offset: Offset) -> impl Iterator<Item = &Record> {
        let first = self.committed.partition_point(|it| it.batch.last_offset() < offset);
        self.committed[first..]
            .iter()
            .flat_map(|it| &it.records)
            .skip_while(move |record| record.offset < offset)
    }

    /// The committed batch that covers `offset`.
    pub fn committed_at(&self, offset: Offset) -> Option<&Written> {
        let place = self.committed.partition_point(|it| it.batch.last_offset() < offset);
        self.committed.get(place).map(Rc::as_ref).filter(|it| it.batch.base_offset() <= offset)
    }

    /// Every batch that any leader appended, committed or not.
    pub fn written(&self) -> impl Iterator<Item = &Written> {
        self.written.values().map(Rc::as_ref)
    }

    /// Those of them that end at or after `offset`, in order of their ends.
    pub fn written_from(&self, offset: Offset) -> impl Iterator<Item = &Written> {
        self.written.range((offset, LeaderEpoch::NONE)..).map(|(_, written)| written.as_ref())
    }

    /// What a leader appended at the offsets and in the epoch that `batch` bears.
    pub fn original_of(&self, batch: &Batch) -> Option<&Written> {
        self.written.get(&key(batch)).map(Rc::as_ref)
    }

    /// The batches that were committed, and that an unclean election gave up.
    pub fn forfeited(&self) -> impl Iterator<Item = &Written> {
        self.forfeited.iter().filter_map(|key| self.written.get(key)).map(Rc::as_ref)
    }

    /// Whether this value was committed at `offset` and then given up by an unclean election.
    pub fn was_forfeited(&self, offset: Offset, value: Option<&[u8]>) -> bool {
        let later =
            self.forfeited.range((offset, LeaderEpoch::NONE)..).filter_map(|key| self.written.get(key));
        let covering = later.filter(|written| written.batch.base_offset() <= offset);
        covering
            .flat_map(|written| &written.records)
            .any(|it| it.offset == offset && it.value.as_deref() == value)
    }

    /// The epoch of the last unclean election, if there has been one.
    pub fn unclean_epoch(&self) -> Option<LeaderEpoch> {
        self.unclean_epoch.known()
    }

    /// Whether there has been an unclean election whose leader has not started work, so that its cost is not yet known.
    pub fn awaits_unclean_leader(&self) -> bool {
        self.lineage_epoch < self.unclean_epoch
    }

    /// Whether a poll was served since the last unclean election, and so must match the committed log.
    pub fn is_current(&self, poll: &Poll) -> bool {
        poll.leader_epoch >= self.unclean_epoch
    }

    /// Whether a producer whose last batch has this timestamp may have expired.
    pub fn may_have_forgotten(&self, timestamp: WallTime) -> bool {
        timestamp <= self.expiry.producers
    }

    /// The offset below which a broker's log has at some time been deleted, with the producers that rested on it.
    pub fn deleted_by(&self, broker: NodeId) -> Offset {
        self.highest_starts.get(&broker).copied().unwrap_or_default()
    }

    /// The offset below which some replica has at some time deleted its records.
    pub fn deleted_end(&self) -> Offset {
        self.highest_starts.values().copied().fold(self.highest_led_start, Offset::max)
    }

    /// Whether retention may have deleted a record with this timestamp.
    pub fn may_have_expired(&self, timestamp: WallTime) -> bool {
        timestamp <= self.expiry.records
    }

    /// Whether any replica has been compacted.
    pub fn is_compacted(&self) -> bool {
        self.compacted
    }

    /// A running broker's replica, as last seen.
    pub fn replica(&self, broker: NodeId) -> Option<&ReplicaView> {
        self.replicas.get(&broker).map(|copy| &copy.view)
    }

    /// The offset below which a running broker's replica is the committed log.
    pub fn held_by(&self, broker: NodeId) -> Option<Offset> {
        let copy = self.replicas.get(&broker)?;
        let end = match copy.batches[copy.matched..].iter().find(|key| !self.is_shared(copy, key)) {
            Some(key) if self.partly_committed.as_ref() == Some(key) => self.committed_end,
            Some(key) => self.written.get(key).map_or(key.0, |written| written.batch.base_offset()),
            None => copy.view.log_end,
        };
        Some(end.min(self.committed_end).max(copy.view.log_start))
    }

    /// The epoch of the last batch in a running broker's replica.
    pub fn last_epoch_of(&self, broker: NodeId) -> Option<LeaderEpoch> {
        self.replicas.get(&broker)?.batches.last().map(|key| key.1)
    }

    fn is_shared(&self, copy: &Copy, key: &BatchKey) -> bool {
        key.0 < copy.view.log_start || self.is_committed(key)
    }

    fn is_committed(&self, key: &BatchKey) -> bool {
        key.0 < self.committed_end && self.committed_at(key.0).is_some_and(|it| self::key(&it.batch) == *key)
    }

    /// The batch that ends just before `end` in a replica's history.
    ///
    /// Where the replica no longer has it, its log cannot tell, and the committed history is the likeliest.
    fn ending_at(&self, copy: &Copy, end: Offset) -> Option<Rc<Written>> {
        let last = end - 1;
        let own = copy.batches.binary_search_by_key(&last, |key| key.0).ok().map(|place| copy.batches[place]);
        let candidates = || self.written.range((last, LeaderEpoch::NONE)..(end, LeaderEpoch::NONE));
        let likeliest = || candidates().max_by_key(|(key, _)| self.is_committed(key)).map(|(_, it)| it);
        own.and_then(|key| self.written.get(&key)).or_else(likeliest).cloned()
    }

    pub(super) fn take_state(&mut self, state: Option<&Arc<PartitionState>>, hurt: &BTreeSet<NodeId>) {
        let Some(state) = state else { return self.deleted = true };
        let old = std::mem::replace(&mut self.state, state.clone());
        let elected = state.leader.filter(|_| state.leader_epoch > old.leader_epoch && state.recovering);
        let is_unclean =
            elected.is_some_and(|new| !old.recovering || !(old.isr.contains(&new) || old.elr.contains(&new)));
        // Without ELR, the last replica in sync leads again whatever it has lost.
        let is_hurt = old.leader.is_none()
            && state.leader.is_some_and(|new| old.isr.contains(&new) && hurt.contains(&new));
        if is_unclean || is_hurt {
            self.unclean_epoch = state.leader_epoch;
            self.awaited_lineages.push(state.leader_epoch);
        }
    }

    pub(super) fn forget_replica(&mut self, broker: NodeId) {
        self.replicas.swap_remove(&broker);
    }

    pub(super) fn take_replica(
        &mut self,
        view: ReplicaView,
        hints: Hints,
        read: impl FnOnce(Offset) -> Vec<Batch>,
        history: &History,
    ) -> ReplicaChange {
        let truncated = hints.truncated.map(|(to, high_watermark)| {
            let (held, last_epoch) =
                (self.held_by(view.broker).unwrap_or_default(), self.last_epoch_of(view.broker));
            Truncation { to, high_watermark, held, last_epoch }
        });
        let (before, added) = self.update_copy(&view, hints, read);
        self.expiry.records = self.expiry.records.max(hints.expiry.records);
        self.expiry.producers = self.expiry.producers.max(hints.expiry.producers);
        self.compacted |= hints.compacted;
        let highest_start = self.highest_starts.entry(view.broker).or_default();
        *highest_start = view.log_start.max(view.log_end.min(*highest_start));
        for batch in
            added.iter().filter(|batch| hints.led_from.is_some_and(|from| batch.base_offset() >= from))
        {
            let (records, log_start, producers_expired) =
                (batch.records().unwrap_or_default(), self.deleted_by(view.broker), self.expiry.producers);
            let write = records.first().and_then(|first| history.write_of(first));
            let previous = self.ending_at(&self.replicas[&view.broker], batch.base_offset());
            let previous = previous.as_ref().map_or_else(Weak::new, Rc::downgrade);
            let written =
                Written { batch: batch.clone(), records, write, previous, log_start, producers_expired };
            self.written.entry(key(batch)).or_insert(Rc::new(written));
        }
        let begun = |epoch: &mut LeaderEpoch| view.leading.is_some() && *epoch <= view.leader_epoch;
        let lineage = self.awaited_lineages.extract_if(.., begun).last();
        let forfeited = lineage.map_or(0, |epoch| self.begin_lineage(view.broker, epoch));
        let committed = if view.leading.is_some() { self.take_leader(&view) } else { 0..0 };
        let copy = &self.replicas[&view.broker];
        let shared = copy.batches[copy.matched..].iter().take_while(|key| self.is_shared(copy, key)).count();
        self.replicas.entry(view.broker).and_modify(|copy| copy.matched += shared);
        ReplicaChange { before, after: view, added, producers: Vec::new(), truncated, forfeited, committed }
    }

    fn update_copy(
        &mut self,
        view: &ReplicaView,
        hints: Hints,
        read: impl FnOnce(Offset) -> Vec<Batch>,
    ) -> (Option<ReplicaView>, Vec<Batch>) {
        let known = self.replicas.contains_key(&view.broker);
        let new = || Copy { view: view.clone(), batches: Vec::new(), matched: 0 };
        let copy = self.replicas.entry(view.broker).or_insert_with(new);
        let before = known.then(|| std::mem::replace(&mut copy.view, view.clone()));
        let kept_end = [hints.truncated.map(|(to, _)| to), hints.wrote_from]
            .into_iter()
            .flatten()
            .fold(view.log_end, Offset::min);
        while copy.batches.pop_if(|key| key.0 >= kept_end).is_some() {}
        copy.matched = copy.matched.min(copy.batches.len());
        let from = copy.batches.last().map_or(Offset::ZERO, |key| key.0.next()).max(view.log_start);
        let added = if from < view.log_end { read(from) } else { Vec::new() };
        copy.batches.extend(added.iter().map(key));
        (before, added)
    }

    /// Commits what lies below a leader's high watermark, and says which batches that added.
    fn take_leader(&mut self, leader: &ReplicaView) -> std::ops::Range<usize> {
        let highest = self.high_watermarks.entry(leader.leader_epoch).or_default();
        *highest = leader.high_watermark.max(*highest);
        if leader.leader_epoch >= self.lineage_epoch {
            self.highest_led_start = self.highest_led_start.max(leader.log_start);
        }
        let (copy, first) = (&self.replicas[&leader.broker], self.committed.len());
        let (unmatched, end) = (&copy.batches[copy.matched..], leader.high_watermark);
        if leader.leader_epoch < self.lineage_epoch {
            // A deposed leader that has not heard of the election can still commit, but that does not count.
            let lost = unmatched.iter().take_while(|key| key.0 < end).filter(|key| !self.is_committed(key));
            self.forfeited.extend(Vec::from_iter(lost.copied()));
        } else if end > self.committed_end {
            let reaching = unmatched.iter().find(|key| key.0.next() >= end);
            let tip = self.ending_at(copy, reaching.map_or(end, |key| key.0.next()));
            let below = ancestry(tip).skip_while(|it| it.batch.last_offset() >= end);
            self.committed.extend(below.take_while(|it| it.batch.last_offset() >= self.committed_end));
            self.committed[first..].reverse();
            self.committed_end = end;
            let is_cut = |key: &&BatchKey| {
                key.0 >= end && self.written.get(*key).is_some_and(|it| it.batch.base_offset() < end)
            };
            self.partly_committed = self.unclean_epoch().and(reaching.filter(is_cut).copied());
        }
        first..self.committed.len()
    }

    /// After an unclean election, only the new leader's history stays committed. Returns how many batches go.
    fn begin_lineage(&mut self, leader: NodeId, epoch: LeaderEpoch) -> usize {
        let batches = self.committed.len();
        let held = self.held_by(leader).unwrap_or_default().min(self.committed_end);
        // A gap in its log may lie where the leader of an earlier unclean election committed other records.
        let copy = &self.replicas[&leader];
        let history = ancestry(self.ending_at(copy, copy.view.log_end));
        let first_own = history.take_while(|it| !self.is_committed(&key(&it.batch))).last();
        let kept_end = first_own.map_or(held, |it| held.min(it.batch.base_offset()));
        while let Some(lost) = self.committed.pop_if(|it| it.batch.last_offset() >= kept_end) {
            self.forfeited.insert(key(&lost.batch));
        }
        (self.committed_end, self.lineage_epoch) = (kept_end, epoch);
        self.highest_led_start = self.highest_led_start.min(kept_end);
        self.partly_committed = None;
        self.replicas.values_mut().for_each(|copy| copy.matched = 0);
        batches - self.committed.len()
    }
}
