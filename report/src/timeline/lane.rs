//! Numbers over time, in less detail the more there are.

use mootlog_base::NodeId;
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) at: u64,
    /// The `at` of the last note before it that bears on it. Samples are never merged across a note.
    pub(super) era: u64,
    /// It rises along a lane. Samples whose keys differ only in the low bits may be merged.
    pub(super) key: u64,
    pub(super) values: [i64; 3],
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Lane {
    /// The broker whose log it shows. A client and a group have one lane, with none.
    pub(super) broker: Option<NodeId>,
    pub(super) samples: Vec<Sample>,
    /// The length at which it is next looked at for thinning.
    #[serde(skip)]
    pub(super) limit: usize,
}

/// As `[at, ...values]`, since a page holds many.
impl Serialize for Sample {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let [first, second, third] = self.values;
        (self.at, first, second, third).serialize(serializer)
    }
}

impl Lane {
    /// Keeps one sample for each `2^shift` keys. The first after a note stays, so that a truncation is drawn where
    /// it happened.
    pub(super) fn push(&mut self, sample: Sample, shift: u32) {
        match &mut self.samples[..] {
            [.., before, last]
                if before.era == last.era
                    && (last.era, last.key >> shift) == (sample.era, sample.key >> shift) =>
            {
                *last = sample
            }
            _ => self.samples.push(sample),
        }
    }

    pub(super) fn thin(&mut self, shift: u32) {
        for sample in std::mem::take(&mut self.samples) {
            self.push(sample, shift);
        }
    }

    /// How many samples are there for traffic alone, and not beside a note.
    pub(super) fn traffic(&self) -> usize {
        self.samples.windows(3).filter(|run| run[0].era == run[2].era).count()
    }
}
