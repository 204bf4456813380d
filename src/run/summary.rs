//! All that came of a run. As JSON it is the `--report` file, and as text what `run` prints.

use std::fmt;
use std::fs::File;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::status;
use crate::join::{Started, Verdict};
use crate::{Judging, Outcome, Report};

/// How many lines of the application's output a failed run prints.
const PRINTED_LINES: usize = 20;

/// All that came of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    /// The status with which `run` exits.
    pub status: u8,
    /// The program's own status. None if it did not end by itself.
    pub program_status: Option<u8>,
    /// Whether the program outlasted its time limit.
    pub hang: bool,
    /// Why a script's step, the application or the cluster failed.
    pub failure: Option<String>,
    /// How long the program ran.
    pub elapsed_ms: u64,
    /// Whether the verdict decides the status.
    pub strict: bool,
    /// What the verdict comes to. None if the program was never started.
    pub outcome: Option<Outcome>,
    /// The verdicts of all clusters together.
    pub verdict: Report,
    /// The run's own cluster, and then those that joined it.
    pub clusters: Vec<ClusterVerdict>,
    /// The script's steps that were never carried out, and its rules that met no request.
    pub unfired: Vec<Step>,
    /// What became of `--app`.
    pub app: Option<AppSummary>,
}

/// One cluster of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterVerdict {
    /// 0 for the run's own cluster, and from 1 in the order of joining.
    pub ordinal: u64,
    /// Its brokers' addresses.
    pub bootstrap: String,
    /// Its seed.
    pub seed: u64,
    /// None if it did not come back.
    pub verdict: Option<Report>,
    /// Why it did not.
    pub missing: Option<String>,
    /// Its inputs, if it joined and may be the one that the timeline page shows.
    #[serde(skip)]
    pub(super) journal: Option<Arc<File>>,
}

/// A step of a script.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// Its line, from 1.
    pub line: usize,
    /// Its command.
    pub command: String,
}

/// What became of the application.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AppSummary {
    /// How often it was started, all copies together.
    pub starts: u64,
    /// The status with which it last ended while the program ran.
    pub last_status: Option<u8>,
    /// The end of its standard output and error.
    pub output: String,
}

impl ClusterVerdict {
    pub(super) fn new(ordinal: u64, Started { bootstrap, seed }: Started, verdict: Verdict) -> Self {
        Self {
            ordinal,
            bootstrap,
            seed,
            missing: verdict.as_ref().err().cloned(),
            verdict: verdict.ok(),
            journal: None,
        }
    }

    /// Ranks a cluster with findings above one that only had clients, and that above the rest.
    pub(super) fn interest(&self) -> u8 {
        self.verdict
            .as_ref()
            .map_or(0, |it| u8::from(it.seen.clients > 0) + u8::from(!it.findings.is_empty()))
    }
}

impl Summary {
    /// Fills in the joint verdict and the status.
    pub(super) fn judge(mut self, judging: &Judging, expects: bool) -> Self {
        let has_failed = self.hang || self.program_status.is_some_and(|status| status != 0);
        for cluster in &mut self.clusters {
            cluster.verdict = cluster.verdict.take().map(|report| judging.apply(report, has_failed));
            self.verdict.merge(cluster.verdict.clone().unwrap_or_default());
            if let Some(reason) = &cluster.missing {
                self.verdict.missing.push(format!("cluster {} has no verdict: {reason}", cluster.ordinal));
            }
        }
        self.outcome = self.ran().then(|| self.verdict.outcome());
        let findings = self.clusters.iter().flat_map(|it| &it.verdict).flat_map(|report| &report.findings);
        let has_avoidable = findings.into_iter().any(|finding| !finding.unavoidable);
        let is_unmet = self.verdict.findings.iter().any(|it| it.kind.is_about_pipeline());
        if expects && self.ran() && self.verdict.seen.inputs == 0 {
            self.failure.get_or_insert(
                "the expected pipeline had no input: no record with a key reached its first topic".into(),
            );
        }
        self.status = match (self.program_status, self.verdict.outcome()) {
            _ if self.hang => status::HUNG,
            (Some(status @ 1..), _) => status,
            _ if self.failure.is_some() => status::FAILED,
            _ if is_unmet => status::FINDINGS,
            (_, Outcome::Findings) if judging.avoidable && has_avoidable => status::FINDINGS,
            (_, Outcome::Findings) if self.strict && !judging.avoidable => status::FINDINGS,
            _ if expects && !self.verdict.missing.is_empty() => status::INCONCLUSIVE,
            (_, Outcome::Unknown | Outcome::Untested) if self.strict => status::INCONCLUSIVE,
            (_, Outcome::Clean | Outcome::Findings | Outcome::Unknown | Outcome::Untested) => 0,
        };
        self
    }

    /// Whether the program was started. If not, `failure` says why, and no cluster was judged.
    pub fn ran(&self) -> bool {
        !self.clusters.is_empty()
    }

    pub(super) fn hang_message(&self) -> Option<String> {
        self.hang
            .then(|| format!("the program was still running after {:.1}s", self.elapsed_ms as f64 / 1000.0))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(app) = self.app.as_ref().filter(|app| self.status != 0 && !app.output.is_empty()) {
            writeln!(f, "mootlog: the application's last output (starts: {}):", app.starts)?;
            let lines = Vec::from_iter(app.output.lines());
            lines[lines.len().saturating_sub(PRINTED_LINES)..]
                .iter()
                .try_for_each(|it| writeln!(f, "  {it}"))?;
        }
        if self.ran() {
            write!(f, "mootlog: {}", self.verdict)?;
        }
        for ClusterVerdict { ordinal, bootstrap, verdict, .. } in &self.clusters {
            let count = verdict.as_ref().map_or(0, |report| report.findings.len());
            if count > 0 && self.clusters.len() > 1 {
                writeln!(f, "mootlog: cluster {ordinal} ({bootstrap}) had {count} of the findings")?;
            }
        }
        for Step { line, command } in self.unfired.iter().filter(|_| self.ran()) {
            writeln!(f, "mootlog: the script's line {line} never fired: {command}")?;
        }
        self.hang_message().iter().chain(&self.failure).try_for_each(|it| writeln!(f, "mootlog: {it}"))
    }
}
