//! All findings, with what was seen and how far the answer can be trusted.

use std::fmt;

use mootlog_base::MonoTime;
use serde::{Deserialize, Serialize};

use super::{Allow, Finding, FindingKind, counted, plain};
use crate::trace::Trace;

const MAX_FINDINGS: usize = 1000;
const MAX_EXPLANATIONS: usize = 20;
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
    /// Why the cluster cannot yet tell which records it has kept, if it cannot.
    pub unsettled: Option<String>,
    /// What else could not be judged, and why: a cluster of a run, or part of an expected pipeline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// The findings that [`allow`](Self::allow) has set aside.
    pub allowed: Vec<Finding>,
    /// What proves nothing, but becomes a finding [if the test fails](Self::of_failed_test). These are the latest 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<Finding>,
    /// How much there was to judge.
    pub seen: Seen,
    /// The requests, if the cluster was given `trace` or an `on`. A merged report has none.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Trace::is_empty")]
    pub trace: Trace,
}

/// What the brokers saw of the clients, since the cluster started or the report was reset.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seen {
    /// How many different `client.id`s sent a request.
    pub clients: u64,
    /// How many connections did.
    pub connections: u64,
    /// The records that clients' writes stored.
    pub records_written: u64,
    /// The records that were sent to clients, each as often as it was.
    pub records_read: u64,
    /// How many of those the same client had been sent before. At-least-once delivery allows that.
    pub records_read_again: u64,
    /// The records that were sent to a share group with a delivery count above 1. That is allowed too.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub redeliveries: u64,
    /// The records that share groups accepted.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub records_accepted: u64,
    /// The requests in which a share group's member accepted records, and was not told that this had succeeded.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failed_acknowledgements: u64,
    /// The offsets that were committed.
    pub commits: u64,
    /// The records that were the input of an expected pipeline.
    #[serde(default)]
    pub inputs: u64,
    /// The faults that began, and the requests that a rule acted on.
    pub faults: u64,
    /// Whether chaos was on, so that a run without a fault has not tested what it was meant to.
    pub chaos: bool,
    /// How many faults chaos has drawn since the cluster started.
    #[serde(default)]
    pub chaos_faults: u64,
    /// Whether the cluster has an authorizer, so that a fault can revoke a right.
    #[serde(default)]
    pub acls: bool,
    /// Whether it makes its own certificates, so that a fault can serve a bad one.
    #[serde(default)]
    pub own_certificates: bool,
    /// Whether a broker runs a release of Kafka before the default one, so that a fault can upgrade it.
    #[serde(default)]
    pub older_release: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A report in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Clients did some work, all of it was judged, and nothing is wrong.
    Clean,
    /// There is at least one finding.
    Findings,
    /// There is no finding, but one may be missing: evidence was dropped, or the cluster had not settled.
    Unknown,
    /// No client wrote, read or committed anything, or chaos was on and no fault came.
    Untested,
}

impl Report {
    /// What it comes to.
    pub fn outcome(&self) -> Outcome {
        if !self.findings.is_empty() {
            Outcome::Findings
        } else if !self.doubts().is_empty() {
            Outcome::Unknown
        } else if self.seen.why_untested().is_some() {
            Outcome::Untested
        } else {
            Outcome::Clean
        }
    }

    /// Whether there is no finding, and none can be missing. [`outcome`](Self::outcome) also tells if nothing was tested.
    pub fn is_clean(&self) -> bool {
        matches!(self.outcome(), Outcome::Clean | Outcome::Untested)
    }

    /// How many records the findings of one kind are about.
    pub fn count(&self, kind: FindingKind) -> u64 {
        self.findings.iter().filter(|finding| finding.kind == kind).map(|finding| finding.count).sum()
    }

    /// Moves the findings that any of `allows` covers to [`allowed`](Self::allowed), where they do not count.
    #[must_use]
    pub fn allow(mut self, allows: &[Allow]) -> Self {
        let is_allowed = |finding: &mut Finding| allows.iter().any(|allow| allow.covers(finding));
        self.allowed.extend(self.findings.extract_if(.., is_allowed));
        self
    }

    /// The report for a test that has failed or hung. Its explanations become findings, for each client against
    /// which nothing is proved.
    #[must_use]
    pub fn of_failed_test(mut self) -> Self {
        let mut explanations = std::mem::take(&mut self.explanations);
        explanations.retain(|it| {
            self.findings.iter().all(|known| known.unavoidable || known.client_id != it.client_id)
        });
        self.add(explanations);
        self.findings.sort_by_key(|finding| finding.at);
        self
    }

    /// Adds the report of another cluster of the same run. Each finding keeps the time of its own cluster.
    pub fn merge(&mut self, other: Self) {
        let Self {
            findings,
            omitted,
            forgotten_until,
            unsettled,
            missing,
            allowed,
            explanations,
            seen,
            trace: _,
        } = other;
        self.add(findings);
        self.add_explanations(explanations);
        self.omitted = self.omitted.saturating_add(omitted);
        self.forgotten_until = self.forgotten_until.max(forgotten_until);
        self.unsettled = self.unsettled.take().or(unsettled);
        self.missing.extend(missing);
        self.allowed.extend(allowed);
        self.seen.merge(&seen);
    }

    /// Adds findings, as far as there is room for them.
    pub(crate) fn add(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
        let excess = self.findings.len().saturating_sub(MAX_FINDINGS);
        self.omitted = self.omitted.saturating_add(excess as u64);
        self.findings.truncate(MAX_FINDINGS);
    }

    pub(crate) fn add_explanations(&mut self, explanations: Vec<Finding>) {
        self.explanations.extend(explanations);
        self.explanations.drain(..self.explanations.len().saturating_sub(MAX_EXPLANATIONS));
    }

    /// Each reason why a finding may be missing.
    #[doc(hidden)]
    pub fn doubts(&self) -> Vec<String> {
        let doubts = [
            self.forgotten_until.map(|at| format!("evidence from before {at} was dropped to save memory")),
            self.unsettled.as_ref().map(|why| format!("the cluster has not settled: {}", plain(why))),
            (self.omitted > 0).then(|| format!("the report had no room for {} more", self.omitted)),
        ];
        doubts.into_iter().flatten().chain(self.missing.iter().map(|it| plain(it))).collect()
    }
}

impl Seen {
    fn merge(&mut self, other: &Self) {
        let sums = [
            (&mut self.clients, other.clients),
            (&mut self.connections, other.connections),
            (&mut self.records_written, other.records_written),
            (&mut self.records_read, other.records_read),
            (&mut self.records_read_again, other.records_read_again),
            (&mut self.redeliveries, other.redeliveries),
            (&mut self.records_accepted, other.records_accepted),
            (&mut self.failed_acknowledgements, other.failed_acknowledgements),
            (&mut self.commits, other.commits),
            (&mut self.inputs, other.inputs),
            (&mut self.chaos_faults, other.chaos_faults),
            (&mut self.faults, other.faults),
        ];
        sums.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        self.chaos |= other.chaos;
        self.older_release |= other.older_release;
        self.acls |= other.acls;
        self.own_certificates |= other.own_certificates;
    }

    /// Why nothing was tested, if nothing was.
    #[doc(hidden)]
    pub fn why_untested(&self) -> Option<&'static str> {
        if self.clients == 0 {
            Some("no client sent a request")
        } else if [self.records_written, self.records_read, self.commits] == [0; 3] {
            Some("no client wrote, read or committed anything")
        } else {
            (self.chaos && self.faults.min(self.chaos_faults) == 0)
                .then_some("the clients were done before chaos's first fault")
        }
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}, ", counted(self.clients, "client"), counted(self.connections, "connection"))?;
        write!(f, "{} written, {} read", counted(self.records_written, "record"), self.records_read)?;
        if self.records_read_again > 0 {
            write!(f, " ({} of them again)", self.records_read_again)?;
        }
        if self.records_accepted + self.redeliveries > 0 {
            write!(f, ", {} accepted, {} redelivered", self.records_accepted, self.redeliveries)?;
        }
        if self.failed_acknowledgements > 0 {
            write!(f, ", {}", counted(self.failed_acknowledgements, "failed acknowledgement"))?;
        }
        write!(f, ", {}, {}", counted(self.commits, "commit"), counted(self.faults, "fault"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (listed, doubts) = (self.findings.len(), self.doubts().join("; "));
        match self.outcome() {
            Outcome::Findings => writeln!(f, "verdict: {}", counted(listed as u64, "finding"))?,
            Outcome::Unknown => writeln!(f, "verdict: unknown, because {doubts}")?,
            Outcome::Clean | Outcome::Untested => writeln!(f, "verdict: no findings")?,
        }
        if let Some(why) = self.seen.why_untested().filter(|_| listed == 0) {
            writeln!(f, "  nothing was tested: {why}")?;
        }
        writeln!(f, "  seen      {}", self.seen)?;
        if !self.allowed.is_empty() {
            writeln!(f, "  allowed   {}", counted(self.allowed.len() as u64, "finding"))?;
        }
        self.findings.iter().take(PRINTED_FINDINGS).try_for_each(|finding| write!(f, "\n{finding}"))?;
        if listed > PRINTED_FINDINGS {
            writeln!(f, "\nand {} more", listed - PRINTED_FINDINGS)?;
        }
        if listed > 0 && !doubts.is_empty() {
            writeln!(f, "\nFindings may be missing, because {doubts}.")?;
        }
        Ok(())
    }
}
