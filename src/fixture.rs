//! The cluster of one test in another language, and whether its verdict fails that test.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::Serialize;

use crate::page::Page;
use crate::{Allow, Cluster, Finding, Outcome, Report};

/// Names the folder for the timelines of failed tests.
const TIMELINES: &str = "MOOTLOG_TIMELINES";
const MAX_NAME_CHARS: usize = 80;

/// A cluster, with how its test is judged.
#[derive(Debug)]
pub struct Fixture {
    cluster: Arc<Cluster>,
    strict: bool,
    allowed: Vec<Allow>,
    /// Whether it has joined a run whose status the verdict decides.
    is_judged_by_run: bool,
}

/// What a test is told of its clients.
#[derive(Debug, Serialize)]
pub struct Verdict {
    outcome: Outcome,
    findings: Vec<Finding>,
    text: String,
    /// Whether the verdict fails the test.
    fails: bool,
    /// What the test's user should read, if anything.
    message: Option<String>,
    timeline: Option<PathBuf>,
}

impl Fixture {
    /// What is `allowed` does not count in a run that the cluster has joined either, and the other way round.
    pub fn new(mut cluster: Cluster, strict: bool, mut allowed: Vec<Allow>) -> Self {
        let mut is_judged_by_run = false;
        if let Some(run) = cluster.membership() {
            run.allowed.clone_from(&allowed);
            allowed.extend_from_slice(&run.welcome.allowed);
            is_judged_by_run = run.welcome.judges;
        }
        Self { cluster: Arc::new(cluster), strict, allowed, is_judged_by_run }
    }

    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The verdict so far. It changes nothing in the cluster.
    pub fn verdict(&self) -> anyhow::Result<Verdict> {
        Ok(self.assess(self.cluster.report()?))
    }

    /// Repairs the cluster and judges the test called `name`. A test that has failed, or now does, gets a timeline.
    pub fn judge(&self, name: &str, has_failed: bool) -> anyhow::Result<Verdict> {
        let mut verdict = self.assess(self.cluster.report_after_repair()?);
        if has_failed || verdict.fails {
            let timeline = self.write_timeline(name, has_failed);
            let place = match &timeline {
                Ok(path) => path.display().to_string(),
                Err(error) => format!("{error:#}"),
            };
            let advice = match verdict.findings.first().filter(|_| verdict.fails) {
                Some(finding) => format!("If the test means to cause this, allow \"{}\".\n", finding.kind),
                None => String::new(),
            };
            verdict.message = Some(format!("mootlog: {}\n{advice}timeline: {place}", verdict.text));
            verdict.timeline = timeline.ok();
        }
        Ok(verdict)
    }

    fn assess(&self, report: Report) -> Verdict {
        let report = report.allow(&self.allowed);
        let (outcome, text) = (report.outcome(), report.to_string());
        // As in a hunt, a client is not blamed for what it does without a fault, or for what no client could avoid.
        let is_to_blame = |finding: &Finding| !finding.unavoidable && !finding.faults.is_empty();
        let fails = if self.strict {
            outcome != Outcome::Clean
        } else {
            !self.is_judged_by_run && report.findings.iter().any(is_to_blame)
        };
        let is_news = match outcome {
            Outcome::Clean => false,
            Outcome::Findings | Outcome::Unknown => true,
            Outcome::Untested => report.seen.chaos,
        };
        let message = (is_news && !self.is_judged_by_run).then(|| format!("mootlog: {}", text.trim_end()));
        Verdict { outcome, findings: report.findings, text, fails, message, timeline: None }
    }

    /// Each timeline gets a new file, since tests of one name may run side by side.
    fn write_timeline(&self, name: &str, has_failed: bool) -> anyhow::Result<PathBuf> {
        let (picture, report) = self.cluster.timeline()?;
        let source = format!("the cluster of {name}, with seed {}", self.cluster.seed());
        let mut page = Page::new(source, picture, &report.allow(&self.allowed), None);
        if has_failed {
            page.failed("the test failed");
        }
        let folder = std::env::var_os(TIMELINES).filter(|it| !it.is_empty());
        let folder = std::path::absolute(folder.map_or_else(std::env::temp_dir, PathBuf::from))?;
        let words =
            Vec::from_iter(name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()));
        let name: String = words.join("-").chars().take(MAX_NAME_CHARS).collect();
        let write = || {
            std::fs::create_dir_all(&folder)?;
            let prefix = format!("mootlog-{name}-");
            let mut file = tempfile::Builder::new().prefix(&prefix).suffix(".html").tempfile_in(&folder)?;
            file.write_all(page.render().as_bytes())?;
            std::io::Result::Ok(file.keep()?.1)
        };
        write().with_context(|| format!("cannot write it in {}", folder.display()))
    }
}
