//! The cluster of one test in another language, and whether its verdict fails that test.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize};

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
    /// Whether it has joined a run, which prints the verdict itself.
    is_in_run: bool,
    /// Whether that run fails for every finding.
    is_run_strict: bool,
    /// Whether the last test that was judged has failed.
    has_failed: Option<bool>,
}

/// A test that has ended.
#[derive(Debug, Deserialize)]
pub struct EndedTest {
    test: String,
    failed: bool,
    /// Whether the report will be reset for another test. A run may then not see this one's findings.
    #[serde(default)]
    shared: bool,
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
        let is_run_strict = cluster.membership().map(|run| {
            run.allowed.clone_from(&allowed);
            allowed.extend_from_slice(&run.welcome.allowed);
            run.welcome.is_strict
        });
        let (is_in_run, is_run_strict) = (is_run_strict.is_some(), is_run_strict == Some(true));
        Self { cluster: Arc::new(cluster), strict, allowed, is_in_run, is_run_strict, has_failed: None }
    }

    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The verdict so far. It changes nothing in the cluster.
    pub fn verdict(&self) -> anyhow::Result<Verdict> {
        Ok(self.assess(self.cluster.report()?, false))
    }

    /// Repairs the cluster and judges a test. One that has failed, or now does, gets a timeline.
    pub fn judge(&mut self, ended: &EndedTest) -> anyhow::Result<Verdict> {
        let (name, has_failed) = (&ended.test, ended.failed);
        let mut verdict = self.assess(self.cluster.report_after_repair()?, ended.shared);
        self.has_failed = Some(has_failed || verdict.fails);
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

    /// Why the cluster fails as it stops, if no test has failed for that: its clients did more after the last test
    /// was judged, or none ever was.
    pub fn late_failure(&mut self) -> anyhow::Result<Option<String>> {
        if self.has_failed == Some(true) {
            return Ok(None);
        }
        let verdict = self.judge(&EndedTest { test: "closing".into(), failed: false, shared: false })?;
        Ok(verdict.message.filter(|_| verdict.fails))
    }

    fn assess(&self, report: Report, is_shared: bool) -> Verdict {
        let report = report.allow(&self.allowed);
        let (outcome, text) = (report.outcome(), report.to_string());
        // As in a hunt, a client is not blamed for what it does without a fault, or for what no client could avoid.
        let is_to_blame = |finding: &Finding| !finding.unavoidable && !finding.faults.is_empty();
        let fails = if self.strict {
            outcome != Outcome::Clean
        } else {
            (is_shared || !self.is_run_strict) && report.findings.iter().any(is_to_blame)
        };
        let is_news = match outcome {
            Outcome::Clean => false,
            Outcome::Findings | Outcome::Unknown => true,
            Outcome::Untested => report.seen.chaos,
        };
        let message = (is_news && !self.is_in_run).then(|| format!("mootlog: {}", text.trim_end()));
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
