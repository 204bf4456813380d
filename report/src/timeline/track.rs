//! The story of one partition.

use std::collections::BTreeMap;

use mootlog_base::{LeaderEpoch, NodeId, Offset, TopicName};
use mootlog_metadata::PartitionState;
use mootlog_storage::Record;
use serde::Serialize;

use super::lane::{Lane, Replica, Sample};
use super::words::{self, Gap};
use super::{Clock, Note, NoteKind, Recent, Shortening};

/// How many samples of one replica are kept.
pub(super) const MAX_SAMPLES: usize = 600;
/// Samples are thinned while more than this many are there for traffic alone, and not beside a note.
const MIN_TRAFFIC_SAMPLES: usize = 100;

/// The worst that has happened to a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Rank {
    Idle,
    Changed,
    Written,
    /// A log lost records, or an election was unclean.
    Harmed,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Track {
    pub(super) topic: TopicName,
    pub(super) rank: Rank,
    /// Whether the partition was there before it was followed.
    joined_late: bool,
    /// What came before this `at` is no longer known, or never was.
    since: u64,
    /// One sample in `2^shift` is kept.
    shift: u32,
    pub(super) notes: Recent<Note>,
    states: Recent<State>,
    pub(super) lanes: BTreeMap<NodeId, Lane>,
    pub(super) samples: u64,
    #[serde(skip)]
    state: Option<PartitionState>,
    #[serde(skip)]
    era: u64,
    /// What the last new leader lacked, which explains the truncations that follow.
    #[serde(skip)]
    gap: Option<Gap>,
    /// The first record of the gap, in words.
    #[serde(skip)]
    first_lost: Option<String>,
}

/// What the controller had decided from `at` on.
#[derive(Clone, Debug, Serialize)]
struct State {
    at: u64,
    leader: Option<NodeId>,
    epoch: Option<LeaderEpoch>,
    replicas: Vec<NodeId>,
    isr: Vec<NodeId>,
}

impl Track {
    pub(super) fn new(clock: &mut Clock, topic: TopicName, state: Option<&PartitionState>) -> Self {
        let mut track = Self {
            topic,
            rank: Rank::Idle,
            joined_late: state.is_some(),
            since: clock.tick(),
            shift: 0,
            notes: Recent::default(),
            states: Recent::default(),
            lanes: BTreeMap::new(),
            samples: 0,
            state: None,
            era: 0,
            gap: None,
            first_lost: None,
        };
        if state.is_some() {
            track.enter(clock, state);
        }
        track
    }

    /// The coordinators' many partitions must not crowd out the user's.
    pub(super) fn limit(&self, rank: Rank) -> Rank {
        if TopicName::is_internal(&self.topic) { rank.min(Rank::Changed) } else { rank }
    }

    pub(super) fn changed(
        &mut self,
        clock: &mut Clock,
        after: Option<&PartitionState>,
        cause: Option<String>,
    ) {
        let before = self.state.as_ref();
        let elected =
            after.and_then(|it| it.leader).filter(|id| before.is_some_and(|it| it.leader != Some(*id)));
        let gap = elected.and_then(|leader| self.gap_of(leader));
        let Some((kind, label, text)) = words::describe_change(before, after, cause, gap) else {
            return self.state = after.cloned();
        };
        if elected.is_some() {
            (self.gap, self.first_lost) = (gap, None);
        }
        self.tell(Note { gap, ..clock.note(kind, elected, label, text) }, clock);
        self.enter(clock, after);
    }

    pub(super) fn read_first_lost(&mut self, broker: NodeId, read: impl FnOnce(Offset) -> Option<Record>) {
        if let Some(gap) = self.gap.filter(|gap| gap.holder == broker && self.first_lost.is_none()) {
            self.first_lost = read(gap.from).as_ref().map(words::describe_record);
        }
    }

    fn gap_of(&self, leader: NodeId) -> Option<Gap> {
        let end = self.lanes.get(&leader)?.latest()?.end;
        let replicas = self.lanes.iter().filter_map(|(id, lane)| Some((*id, lane.latest()?)));
        let (holder, longest) = replicas.max_by_key(|(_, it)| (it.end, it.wrote_from.is_some()))?;
        (longest.end > end).then_some(Gap { leader, holder, from: end, to: longest.end })
    }

    pub(super) fn sample(&mut self, clock: &mut Clock, broker: NodeId, update: impl FnOnce(&mut Replica)) {
        let before = self.lanes.get(&broker).and_then(Lane::latest);
        let mut replica = before.unwrap_or_default();
        update(&mut replica);
        replica.committed = replica.committed.max(replica.high_watermark);
        if before != Some(replica) {
            clock.tick();
            self.push(clock, broker, replica);
        }
    }

    /// Tells that a log now ends at `end`, short of where it did.
    pub(super) fn shorten(&mut self, clock: &mut Clock, broker: NodeId, end: Offset, how: Shortening) {
        let Some(before) = self.end_beyond(broker, end) else { return };
        let gap =
            self.gap.filter(|gap| how == Shortening::Truncation && gap.leader != broker && gap.from == end);
        let (label, mut text) = words::describe_loss(broker, before, end, how, gap);
        text.extend(self.first_lost.as_deref().filter(|_| gap.is_some_and(|gap| gap.holder == broker)));
        let dropped = Some((end.0, before.end.0));
        self.tell(Note { dropped, gap, ..clock.note(NoteKind::Loss, Some(broker), label, text) }, clock);
        let (high_watermark, committed) = (before.high_watermark.min(end), before.committed.min(end));
        let wrote_from = before.wrote_from.filter(|from| *from < end);
        self.push(clock, broker, Replica { end, high_watermark, committed, wrote_from, ..before });
    }

    /// The replica, if its log is known to reach beyond `end`.
    pub(super) fn end_beyond(&self, broker: NodeId, end: Offset) -> Option<Replica> {
        self.lanes.get(&broker)?.latest().filter(|replica| replica.end > end)
    }

    fn push(&mut self, clock: &Clock, broker: NodeId, replica: Replica) {
        let sample = Sample { at: clock.at, era: self.era.max(clock.era), number: self.samples, replica };
        self.samples += 1;
        let lane = self.lanes.entry(broker).or_default();
        lane.push(sample, self.shift);
        if lane.0.len() >= MAX_SAMPLES {
            self.make_room(broker);
        }
    }

    /// Halves the detail between notes, and when little of that is left, forgets the oldest part.
    fn make_room(&mut self, broker: NodeId) {
        let traffic = |lane: &Lane| lane.0.windows(3).filter(|run| run[0].era == run[2].era).count();
        if traffic(&self.lanes[&broker]) > MIN_TRAFFIC_SAMPLES && self.shift < u64::BITS - 1 {
            self.shift += 1;
            self.lanes.values_mut().for_each(|lane| lane.thin(self.shift));
        }
        let samples = &self.lanes[&broker].0;
        if let Some(excess) = samples.len().checked_sub(MAX_SAMPLES * 9 / 10) {
            self.forget_before(samples[excess].at);
        }
    }

    fn forget_before(&mut self, at: u64) {
        self.since = self.since.max(at);
        self.lanes.values_mut().for_each(|lane| lane.forget_before(at));
    }

    fn tell(&mut self, note: Note, clock: &Clock) {
        self.era = note.at;
        if let Some(oldest) = self.notes.push_within(clock.notes_per_track(), note) {
            self.forget_before(oldest.at);
        }
    }

    fn enter(&mut self, clock: &Clock, state: Option<&PartitionState>) {
        self.states.push_within(
            clock.notes_per_track(),
            State {
                at: clock.at,
                leader: state.and_then(|it| it.leader),
                epoch: state.map(|it| it.leader_epoch),
                replicas: state.map(|it| it.replicas.to_vec()).unwrap_or_default(),
                isr: state.map(|it| it.isr.to_vec()).unwrap_or_default(),
            },
        );
        self.state = state.cloned();
    }
}
