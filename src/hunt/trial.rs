//! One run of the test, and whether it failed.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use mootlog_report::trace::{Exchange, Trace};
use mootlog_report::verdict::{Finding, Report};
use mootlog_world::plan::Plan;
use mootlog_world::{Command, Injection, On, RuleAction};

/// How long a program must have lived on after its client gave up on an absent reply, for its failure to count.
const RECOVERY_MS: u64 = 15_000;

/// A test that can be run under a plan, many times side by side.
pub(super) trait Subject: Sync {
    /// Runs it once, with every cluster traced. Once `stop` is set, it ends the run as soon as it can.
    fn run(&self, plan: &Plan, stop: &AtomicBool) -> Trial;

    /// Whether an application runs beside the test, for faults to act on.
    fn has_app(&self) -> bool {
        false
    }

    /// What the runs that have ended took, if that is known.
    fn usage(&self) -> Option<Usage> {
        None
    }

    /// The command that repeats a run, given the file with its script.
    fn repeat_command(&self, _script: &std::path::Path) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Usage {
    /// Of all runs together.
    pub(super) cpu: Duration,
    /// Of the largest process.
    pub(super) memory_bytes: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Trial {
    pub(super) ending: Ending,
    pub(super) took: Duration,
    /// Each cluster's ordinal and verdict.
    pub(super) reports: Vec<(u64, Report)>,
    /// Whether some cluster's verdict is incomplete.
    pub(super) is_unknown: bool,
    /// The end of what the test printed.
    pub(super) output: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Passed,
    /// In words, such as `the program ended with status 1`.
    Failed(String),
    Hung,
    /// It was stopped, and says nothing about the test.
    Stopped,
    /// It could not be run, for this reason.
    Broken(String),
}

impl Trial {
    pub(super) fn ended(ending: Ending) -> Self {
        Self { ending, took: Duration::ZERO, reports: Vec::new(), is_unknown: false, output: String::new() }
    }

    pub(super) fn traces(&self) -> impl Iterator<Item = (u64, &Trace)> {
        self.reports.iter().map(|(ordinal, report)| (*ordinal, &report.trace))
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.reports.iter().flat_map(|(_, report)| &report.findings)
    }

    /// The trace of a fault's cluster, and the number of the request at which it fired, if it did.
    pub(super) fn firing(&self, fault: &On) -> Option<(&Trace, u64)> {
        let (_, trace) = self.traces().find(|(ordinal, _)| *ordinal == fault.site.cluster.unwrap_or(0))?;
        let mut armed = fault.clone();
        armed.site.cluster = None;
        let command = Command::On(armed).to_string();
        Some((trace, trace.triggers.iter().find(|it| it.command == command)?.request?))
    }

    /// Those of `faults` that fired.
    pub(super) fn fired(&self, faults: &[On]) -> Vec<On> {
        faults.iter().filter(|fault| self.firing(fault).is_some()).cloned().collect()
    }

    /// How it failed under these faults, if it did.
    pub(super) fn symptom(&self, faults: &[On]) -> Option<String> {
        match &self.ending {
            Ending::Hung => Some(format!("the test was still running after {}s", self.took.as_secs())),
            Ending::Failed(_) if self.was_impatient(faults) => None,
            Ending::Failed(how) => Some(how.clone()),
            Ending::Passed => self
                .findings()
                .any(|it| !it.unavoidable)
                .then(|| "the test passed, but the verdict has a finding".into()),
            Ending::Stopped | Ending::Broken(_) => None,
        }
    }

    /// Whether it failed while its client still waited for a reply that never comes, or just after.
    ///
    /// Clients wait up to a minute for one. A test whose own deadline is shorter fails then, however correct its code.
    pub(super) fn was_impatient(&self, faults: &[On]) -> bool {
        let is_absent = |fault: &&On| matches!(fault.injection, Injection::Request(RuleAction::NoReply, _));
        let last_ms = |request: &Exchange| request.end.map_or(request.at_ms, |(_, at)| at);
        matches!(self.ending, Ending::Failed(_))
            && faults.iter().filter(is_absent).filter_map(|fault| self.firing(fault)).any(
                |(trace, number)| {
                    let end = trace.requests.iter().map(last_ms).max().unwrap_or(0);
                    let request = trace.requests.iter().find(|it| it.number == number);
                    request.and_then(|it| it.end).is_none_or(|(_, gave_up)| end < gave_up + RECOVERY_MS)
                },
            )
    }

    /// What two failures have in common if they are probably the same bug.
    pub(super) fn signature(&self) -> String {
        let mut kinds =
            Vec::from_iter(self.findings().filter(|it| !it.unavoidable).map(|it| it.kind.to_string()));
        kinds.sort();
        kinds.dedup();
        let words = complaint(&self.output)
            .split(|it: char| !it.is_alphanumeric())
            .filter(|word| word.chars().all(char::is_alphabetic));
        format!("{:?} {kinds:?} {}", self.ending, String::from_iter(words))
    }
}

/// The line of a test's output that is likeliest to say how it failed. Go, Java and Node print a stack after that.
fn complaint(output: &str) -> &str {
    let complains = |line: &&str| {
        let lowercase = line.to_lowercase();
        let is_verdict = line.starts_with("FAILED ") || line.contains("--- FAIL");
        is_verdict
            || !line.trim_start().starts_with("at ")
                && ["error", "exception", "panic:", "panicked", "assert"]
                    .iter()
                    .any(|word| lowercase.contains(word))
    };
    let mut lines = output.lines().filter(|line| !line.trim().is_empty());
    lines.clone().rfind(complains).or_else(|| lines.next_back()).unwrap_or_default()
}
