//! What is kept of one subject, and how a part of that is dropped.

use std::ops::Range;

use mootlog_base::{LeaderEpoch, NodeId};
use rangemap::RangeSet;
use serde::{Serialize, Serializer};

use super::lane::{Lane, Sample};
use super::note::{Moment, Note};

/// How many samples of a lane are kept for traffic alone.
pub(super) const MAX_TRAFFIC: usize = 256;
/// What each takes in a page. A story's share includes its subject's name and totals.
const STORY_BYTES: usize = 350;
const BAND_BYTES: usize = 70;
const SAMPLE_BYTES: usize = 26;

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Story {
    pub(super) notes: Vec<Note>,
    pub(super) bands: Vec<Band>,
    pub(super) lanes: Vec<Lane>,
    /// The lanes keep one sample for each `2^shift` keys.
    shift: u32,
    /// The stretches that were dropped.
    #[serde(serialize_with = "as_pairs")]
    pub(super) gaps: RangeSet<u64>,
    /// How many notes were in them.
    pub(super) dropped: u64,
    /// The `at` of the last note that bears on the subject.
    #[serde(skip)]
    pub(super) era: u64,
}

/// A state, which holds until the next.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Band {
    #[serde(flatten)]
    pub(super) from: Moment,
    #[serde(flatten)]
    pub(super) state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum State {
    /// What the controller has decided for a partition. One that is deleted has no replicas.
    Replicas { leader: Option<NodeId>, epoch: Option<LeaderEpoch>, replicas: Vec<NodeId>, isr: Vec<NodeId> },
    /// How any other subject stands. With an empty text, nothing is drawn.
    Phase {
        style: &'static str,
        text: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        members: Vec<String>,
    },
}

/// How much of a story is kept.
#[derive(Clone, Copy, Debug)]
pub(super) struct Detail {
    /// How many of its latest events.
    pub(super) recent: usize,
    /// How many events on each side of a finding or of its cause.
    pub(super) reach: usize,
    /// How many samples of each lane, besides those next to an event.
    pub(super) traffic: usize,
}

fn as_pairs<S: Serializer>(ranges: &RangeSet<u64>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(ranges.iter().map(|range| (range.start, range.end)))
}

impl State {
    pub(super) fn phase(style: &'static str, text: impl Into<String>) -> Self {
        Self::Phase { style, text: text.into(), members: Vec::new() }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Replicas { replicas, .. } => BAND_BYTES + 6 * replicas.len(),
            Self::Phase { text, members, .. } => {
                BAND_BYTES + text.len() + members.iter().map(|it| it.len() + 3).sum::<usize>()
            }
        }
    }
}

impl Story {
    /// Adds a note, and returns where it stands.
    pub(super) fn tell(&mut self, note: Note) -> Moment {
        let moment = note.moment();
        self.era = note.at;
        self.notes.push(note);
        moment
    }

    /// The note at this place, unless it has been dropped.
    pub(super) fn note_mut(&mut self, at: u64) -> Option<&mut Note> {
        self.notes.binary_search_by_key(&at, |note| note.at).ok().map(|place| &mut self.notes[place])
    }

    pub(super) fn is_in(&self, state: &State) -> bool {
        self.bands.last().is_some_and(|band| band.state == *state)
    }

    pub(super) fn enter(&mut self, from: Moment, state: State) {
        if !self.is_in(&state) {
            self.bands.push(Band { from, state });
        }
    }

    pub(super) fn sample(&mut self, broker: Option<NodeId>, at: u64, key: u64, values: [i64; 3]) {
        let place = self.lanes.iter().position(|lane| lane.broker == broker).unwrap_or_else(|| {
            self.lanes.push(Lane { broker, samples: Vec::new(), limit: MAX_TRAFFIC });
            self.lanes.len() - 1
        });
        let lane = &mut self.lanes[place];
        lane.push(Sample { at, era: self.era, key, values }, self.shift);
        if lane.samples.len() > lane.limit {
            self.thin(MAX_TRAFFIC);
        }
    }

    /// Samples the one lane of a client or a group. These are drawn by the clock, so they are thinned by it.
    pub(super) fn sample_by_time(&mut self, Moment { at, ms }: Moment, [first, second]: [i64; 2]) {
        self.sample(None, at, ms.unsigned_abs(), [ms, first, second]);
    }

    /// Halves the detail between notes until no lane has more than `traffic` samples there.
    fn thin(&mut self, traffic: usize) {
        while self.shift < u64::BITS - 1 && self.lanes.iter().any(|lane| lane.traffic() > traffic) {
            self.shift += 1;
            self.lanes.iter_mut().for_each(|lane| lane.thin(self.shift));
        }
        // Counting takes a walk over the lane, so a long one is counted less often.
        self.lanes.iter_mut().for_each(|lane| lane.limit = lane.samples.len() * 5 / 4 + MAX_TRAFFIC / 2);
    }

    /// Roughly what it takes in a page.
    pub(super) fn bytes(&self) -> usize {
        let (notes, bands) =
            (self.notes.iter().map(Note::bytes), self.bands.iter().map(|it| it.state.bytes()));
        let samples = self.lanes.iter().map(|lane| lane.samples.len()).sum::<usize>() + self.gaps.len();
        STORY_BYTES + notes.chain(bands).sum::<usize>() + samples * SAMPLE_BYTES
    }

    /// The `at` of the last thing in it.
    pub(super) fn last(&self) -> u64 {
        let samples = self.lanes.iter().filter_map(|lane| Some(lane.samples.last()?.at));
        samples.chain(self.bands.last().map(|band| band.from.at)).fold(self.era, u64::max)
    }

    /// Drops all but the latest events, and those around each of `anchors` and around what is still open.
    pub(super) fn trim(&mut self, detail: Detail, anchors: &[u64]) {
        self.thin(detail.traffic);
        let events = self.events();
        if events.len() <= detail.recent {
            return;
        }
        let mut kept = RangeSet::new();
        kept.insert(events[events.len() - detail.recent.max(1)]..u64::MAX);
        let open = self.notes.iter().filter(|note| note.is_open).map(|note| note.at);
        for anchor in anchors.iter().copied().chain(open) {
            let next = events.partition_point(|at| *at <= anchor);
            let start = next.checked_sub(detail.reach + 1).map_or(0, |place| events[place]);
            kept.insert(start..events.get(next + detail.reach).copied().unwrap_or(u64::MAX));
        }
        self.gaps.extend(kept.gaps(&(events[0]..u64::MAX)));
        let count = self.notes.len();
        self.notes.retain(|note| kept.contains(&note.at));
        self.dropped += (count - self.notes.len()) as u64;
        keep_holding(&mut self.bands, &kept, |band| band.from.at);
        self.lanes.iter_mut().for_each(|lane| keep_holding(&mut lane.samples, &kept, |sample| sample.at));
    }

    /// The `at` of each note and change of state, and of the cluster's notes beside which it has samples.
    fn events(&self) -> Vec<u64> {
        let eras = self.lanes.iter().flat_map(|lane| lane.samples.chunk_by(|a, b| a.era == b.era));
        let mut events = Vec::from_iter(eras.map(|run| run[0].era));
        events.extend(self.notes.iter().map(|note| note.at).chain(self.bands.iter().map(|it| it.from.at)));
        events.sort_unstable();
        events.dedup();
        events.retain(|at| !self.gaps.contains(at));
        events
    }
}

/// Keeps the items that hold at any time within `kept`. Each holds until the next.
fn keep_holding<T>(items: &mut Vec<T>, kept: &RangeSet<u64>, at: impl Fn(&T) -> u64) {
    let ends = items.iter().skip(1).map(&at).chain([u64::MAX]);
    let spans: Vec<Range<u64>> =
        items.iter().zip(ends).map(|(it, end)| at(it)..end.max(at(it) + 1)).collect();
    let mut spans = spans.iter();
    items.retain(|_| spans.next().is_some_and(|span| kept.overlaps(span)));
    items.shrink_to_fit();
}
