//! One replica's log over time.

use mootlog_base::{LeaderEpoch, Offset};
use serde::{Serialize, Serializer};

/// What is drawn of a replica at one moment.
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

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) at: u64,
    /// The `at` of the last note before it.
    pub(super) era: u64,
    /// How many samples of the partition came before it.
    pub(super) number: u64,
    pub(super) replica: Replica,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub(super) struct Lane(pub(super) Vec<Sample>);

impl Sample {
    /// Whether `self` may stand for `earlier` too, when one sample in `2^shift` is kept.
    fn replaces(&self, earlier: &Self, shift: u32) -> bool {
        (self.era, self.number >> shift, self.replica.leads)
            == (earlier.era, earlier.number >> shift, earlier.replica.leads)
    }
}

/// As `[at, end, high watermark, epoch in which it leads]`, since a page holds many.
impl Serialize for Sample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Replica { end, high_watermark, leads, .. } = self.replica;
        (self.at, end, high_watermark, leads).serialize(serializer)
    }
}

impl Lane {
    pub(super) fn latest(&self) -> Option<Replica> {
        self.0.last().map(|sample| sample.replica)
    }

    /// The first sample after a note stays, so that a truncation is drawn where it happened.
    pub(super) fn push(&mut self, sample: Sample, shift: u32) {
        match &mut self.0[..] {
            [.., before, last] if before.era == last.era && sample.replaces(last, shift) => *last = sample,
            _ => self.0.push(sample),
        }
    }

    pub(super) fn thin(&mut self, shift: u32) {
        for sample in std::mem::take(&mut self.0) {
            self.push(sample, shift);
        }
    }

    /// Keeps the one sample that says how things stood at `at`.
    pub(super) fn forget_before(&mut self, at: u64) {
        let older = self.0.partition_point(|sample| sample.at <= at);
        self.0.drain(..older.saturating_sub(1));
    }
}
