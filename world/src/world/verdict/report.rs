//! The verdict, as data and as text.

use std::fmt;

use mootlog_base::{MonoTime, Offset, TopicPartition};
use serde::{Deserialize, Serialize};

use super::ranges::Ranges;
use super::{Fault, MAX_FINDINGS};

const MAX_RANGES: usize = 64;
const PRINTED_RANGES: usize = 6;
const PRINTED_FINDINGS: usize = 20;

/// What the brokers' evidence proves about the clients. It displays as text that is safe for a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The earliest first. There are at most 1,000.
    pub findings: Vec<Finding>,
    /// How many more there were.
    pub omitted: u64,
    /// When evidence was last dropped to save memory. Its findings were kept, but others may be missing.
    #[serde(rename = "forgotten_until_us")]
    pub forgotten_until: Option<MonoTime>,
}

/// One thing that went wrong for one client on one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its sort.
    pub kind: FindingKind,
    /// The client's `client.id`.
    pub client_id: String,
    /// Where the records are, or were.
    pub partition: TopicPartition,
    /// How many records.
    pub count: u64,
    /// The first and last offset of each run of them, for at most 64 runs.
    pub offsets: Vec<(Offset, Offset)>,
    /// When it happened, in microseconds since the cluster started.
    #[serde(rename = "at_us")]
    pub at: MonoTime,
    /// What the brokers saw.
    pub evidence: String,
    /// The faults that the partition's replicas were under.
    pub faults: Vec<Fault>,
    /// What would have prevented it.
    pub prevention: String,
}

/// The sort of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Records were acknowledged, and the leader does not have them.
    Lost,
    /// A retry stored records a second time.
    Doubled,
    /// A retry stored records after ones that were sent later.
    Reordered,
    /// A group's committed offset is past records that no connection fetched.
    Skipped,
    /// Records were fetched, and the leader does not have them.
    ReadTruncated,
    /// Records of an aborted transaction were fetched with `read_uncommitted`.
    ReadAborted,
    /// A transaction was neither committed nor aborted by its producer.
    OpenTransaction,
    /// Kafka takes these batches, but other clients cannot read them properly.
    Unreadable,
}

impl Report {
    /// Whether there is no finding.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    /// How many records the findings of one kind are about.
    pub fn count(&self, kind: FindingKind) -> u64 {
        self.findings.iter().filter(|finding| finding.kind == kind).map(|finding| finding.count).sum()
    }

    pub(super) fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            match self.findings.len() {
                ..MAX_FINDINGS => self.findings.push(finding),
                _ => self.omitted += 1,
            }
        }
    }
}

impl Finding {
    /// None if there are no records.
    pub(super) fn new(
        kind: FindingKind,
        client_id: &str,
        partition: &TopicPartition,
        records: &Ranges,
        at: MonoTime,
    ) -> Option<Self> {
        let count = Some(records.count()).filter(|count| *count > 0)?;
        Some(Self {
            kind,
            client_id: client_id.into(),
            partition: partition.clone(),
            count,
            offsets: records.iter().take(MAX_RANGES).map(|range| (range.start, range.end - 1)).collect(),
            at,
            evidence: String::new(),
            faults: Vec::new(),
            prevention: String::new(),
        })
    }

    pub(super) fn explained(self, evidence: String, faults: &[Fault], prevention: &str) -> Self {
        Self { evidence, faults: faults.to_vec(), prevention: prevention.into(), ..self }
    }

    /// What happened to how many records, in a few words.
    pub fn headline(&self) -> String {
        let records = if self.count == 1 { "record" } else { "records" };
        let what = match self.kind {
            FindingKind::Lost => "acknowledged and then lost",
            FindingKind::Doubled => "doubled by a retry",
            FindingKind::Reordered => "reordered by a retry",
            FindingKind::Skipped => "committed past but never fetched",
            FindingKind::ReadTruncated => "read and then truncated",
            FindingKind::ReadAborted => "read from an aborted transaction",
            FindingKind::OpenTransaction => "in a transaction left open",
            FindingKind::Unreadable => "that other clients cannot read properly",
        };
        format!("{} {records} {what}", self.count)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "client {:?}: {}", self.client_id, self.headline())?;
        let runs = self.offsets.iter().take(PRINTED_RANGES).map(|(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        });
        let more = (self.offsets.len() > PRINTED_RANGES).then(|| "...".to_owned());
        let offsets = runs.chain(more).collect::<Vec<_>>().join(", ");
        let noun = if self.count == 1 { "offset" } else { "offsets" };
        writeln!(f, "  where     {}, {noun} {offsets}, at {}", plain(&self.partition.to_string()), self.at)?;
        writeln!(f, "  evidence  {}", plain(&self.evidence))?;
        if !self.faults.is_empty() {
            let faults = self.faults.iter().map(|it| format!("{} ({})", plain(&it.command), it.at));
            writeln!(f, "  cause     {}", faults.collect::<Vec<_>>().join(", "))?;
        }
        writeln!(f, "  prevent   {}", plain(&self.prevention))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = (self.findings.len() as u64).saturating_add(self.omitted);
        match total {
            0 => writeln!(f, "verdict: no findings")?,
            1 => writeln!(f, "verdict: 1 finding")?,
            _ => writeln!(f, "verdict: {total} findings")?,
        }
        self.findings.iter().take(PRINTED_FINDINGS).try_for_each(|finding| write!(f, "\n{finding}"))?;
        if total > PRINTED_FINDINGS as u64 {
            writeln!(f, "\nand {} more", total - PRINTED_FINDINGS as u64)?;
        }
        self.forgotten_until.map_or(Ok(()), |at| {
            writeln!(f, "Evidence from before {at} was dropped to save memory, so findings may be missing.")
        })
    }
}

/// `text` without anything that a terminal would act on.
fn plain(text: &str) -> String {
    let escape = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
    text.chars().map(escape).collect()
}
