//! The story of one partition.

use mootlog_base::{LeaderEpoch, NodeId, Offset, PartitionId, TopicName, TopicPartition};
use mootlog_metadata::PartitionState;
use mootlog_storage::Record;
use serde::Serialize;

use super::note::{Clock, Moment, Note, NoteKind};
use super::story::{State, Story};
use super::words::{self, Gap};

/// The worst that has happened to a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Rank {
    Idle,
    Changed,
    Written,
    /// It had no leader, or a client got an error for it.
    Troubled,
    /// A log lost records, or an election was unclean.
    Harmed,
    /// A finding is about it.
    Found,
}

/// What is known of a replica at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Replica {
    pub(super) end: Offset,
    pub(super) high_watermark: Offset,
    /// The highest that its watermark has been within this log. A restart can set the watermark itself back.
    pub(super) committed: Offset,
    /// The epoch in which it believes that it leads. The controller may know better.
    pub(super) leads: Option<LeaderEpoch>,
    /// The first offset of the run at its log's end that it wrote as leader.
    pub(super) wrote_from: Option<Offset>,
}

/// How a log came to be shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shortening {
    /// A follower cut off what its leader does not have.
    Truncation,
    /// A broker found less on its disk than it had written.
    Reload,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Track {
    pub(super) name: String,
    pub(super) is_internal: bool,
    pub(super) rank: Rank,
    /// Whether the partition was there before it was followed.
    joined_late: bool,
    /// When it was first followed.
    pub(super) since: Moment,
    /// Its lanes hold each replica's log end, its high watermark, and the epoch in which it leads or else -1.
    #[serde(flatten)]
    pub(super) story: Story,
    /// How many samples there have been.
    #[serde(skip)]
    pub(super) samples: u64,
    #[serde(skip)]
    state: Option<PartitionState>,
    #[serde(skip)]
    replicas: Vec<(NodeId, Replica)>,
    /// What the last new leader lacked, which explains the truncations that follow.
    #[serde(skip)]
    gap: Option<Gap>,
    /// The first record of the gap, in words.
    #[serde(skip)]
    first_lost: Option<String>,
}

impl Track {
    pub(super) fn new(
        clock: &mut Clock,
        id: PartitionId,
        topic: &TopicName,
        state: Option<&PartitionState>,
    ) -> Self {
        let mut track = Self {
            name: TopicPartition::new(topic.clone(), id.index).to_string(),
            is_internal: TopicName::is_internal(topic),
            rank: Rank::Idle,
            joined_late: state.is_some(),
            since: clock.tick(),
            story: Story::default(),
            samples: 0,
            state: None,
            replicas: Vec::new(),
            gap: None,
            first_lost: None,
        };
        if state.is_some() {
            track.enter(track.since, state);
        }
        track
    }

    /// Whether a note about the cluster may have to do with this partition.
    pub(super) fn is_reached_by(&self, note: &Note) -> bool {
        let holds = |node| self.state.as_ref().is_some_and(|state| state.replicas.contains(node));
        match &note.partition {
            Some(name) => *name == self.name,
            None => note.nodes.is_empty() || note.nodes.iter().any(holds),
        }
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
        let moment =
            self.story.tell(Note { gap, nodes: Vec::from_iter(elected), ..clock.note(kind, &label, &text) });
        self.enter(moment, after);
    }

    /// Reads the first record that a new leader lacks, if this replica holds it, before truncation removes it.
    pub(super) fn read_first_lost(&mut self, broker: NodeId, read: impl FnOnce(Offset) -> Option<Record>) {
        if let Some(gap) = self.gap.filter(|gap| gap.holder == broker && self.first_lost.is_none()) {
            self.first_lost = read(gap.from).as_ref().map(words::describe_record);
        }
    }

    fn replica(&self, broker: NodeId) -> Option<Replica> {
        self.replicas.iter().find(|(id, _)| *id == broker).map(|(_, replica)| *replica)
    }

    fn gap_of(&self, leader: NodeId) -> Option<Gap> {
        let end = self.replica(leader)?.end;
        let (holder, longest) =
            self.replicas.iter().max_by_key(|(id, it)| (it.end, it.wrote_from.is_some(), *id))?;
        (longest.end > end).then_some(Gap { leader, holder: *holder, from: end, to: longest.end })
    }

    pub(super) fn sample(&mut self, clock: &mut Clock, broker: NodeId, update: impl FnOnce(&mut Replica)) {
        let before = self.replica(broker);
        let mut replica = before.unwrap_or_default();
        update(&mut replica);
        replica.committed = replica.committed.max(replica.high_watermark);
        if before != Some(replica) {
            let at = clock.tick().at;
            // Thinning must not move the moment at which a broker began or ceased to lead.
            if before.is_some_and(|before| before.leads != replica.leads) {
                self.story.era = at;
            }
            self.push(at, broker, replica);
        }
    }

    /// Tells that a log now ends at `end`, short of where it did.
    pub(super) fn shorten(&mut self, clock: &mut Clock, broker: NodeId, end: Offset, how: Shortening) {
        let Some(before) = self.end_beyond(broker, end) else { return };
        let gap =
            self.gap.filter(|gap| how == Shortening::Truncation && gap.leader != broker && gap.from == end);
        let (label, mut text) = words::describe_loss(broker, before, end, how, gap);
        text.extend(self.first_lost.as_deref().filter(|_| gap.is_some_and(|gap| gap.holder == broker)));
        let (dropped, nodes) = (Some((end.0, before.end.0)), vec![broker]);
        let moment =
            self.story.tell(Note { dropped, gap, nodes, ..clock.note(NoteKind::Loss, &label, &text) });
        let (high_watermark, committed) = (before.high_watermark.min(end), before.committed.min(end));
        let wrote_from = before.wrote_from.filter(|from| *from < end);
        self.push(moment.at, broker, Replica { end, high_watermark, committed, wrote_from, ..before });
    }

    /// The replica, if its log is known to reach beyond `end`.
    pub(super) fn end_beyond(&self, broker: NodeId, end: Offset) -> Option<Replica> {
        self.replica(broker).filter(|replica| replica.end > end)
    }

    fn push(&mut self, at: u64, broker: NodeId, replica: Replica) {
        match self.replicas.iter_mut().find(|(id, _)| *id == broker) {
            Some((_, known)) => *known = replica,
            None => self.replicas.push((broker, replica)),
        }
        let values = [replica.end.0, replica.high_watermark.0, replica.leads.map_or(-1, |it| it.0.into())];
        self.story.sample(Some(broker), at, self.samples, values);
        self.samples += 1;
    }

    fn enter(&mut self, moment: Moment, state: Option<&PartitionState>) {
        let decided = State::Replicas {
            leader: state.and_then(|it| it.leader),
            epoch: state.map(|it| it.leader_epoch),
            replicas: state.map(|it| it.replicas.to_vec()).unwrap_or_default(),
            isr: state.map(|it| it.isr.to_vec()).unwrap_or_default(),
        };
        self.story.enter(moment, decided);
        self.state = state.cloned();
    }
}
