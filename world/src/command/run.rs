//! The commands that are addressed to `mootlog run`, and not to a node.

use std::time::Duration;

use mootlog_report::verdict::{Allow, Expectation, Report};

use crate::line::{Argument, Named, Word, Words};

/// Something to do to the application. The world only reports it, and its driver carries it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppAction {
    /// Crashes it. It is started again.
    Kill,
    /// Freezes it for this long.
    Pause(Duration),
    /// Starts a second copy beside it, unless there is one.
    Double,
}

/// How a run is judged. A script carries it, so that the script alone repeats a failure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Judging {
    /// Whether the verdict decides the status.
    pub strict: bool,
    /// Whether the verdict decides the status by the findings that no fault made unavoidable, as in a hunt.
    pub avoidable: bool,
    /// How long the program may take.
    pub timeout: Option<Duration>,
    /// The findings that do not count.
    pub allowed: Vec<Allow>,
}

crate::arguments!(Judging: strict = "strict", avoidable = "avoidable", timeout = "timeout", allowed = "allow"; check);

impl Judging {
    /// Both together. The time limit of `self` wins.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        let Self { strict, avoidable, timeout, allowed } = other;
        Self {
            strict: self.strict || strict,
            avoidable: self.avoidable || avoidable,
            timeout: self.timeout.or(timeout),
            allowed: [self.allowed, allowed].concat(),
        }
    }

    /// What counts of a cluster's report, for a test that has passed or has not.
    pub fn apply(&self, report: Report, has_failed: bool) -> Report {
        if has_failed { report.of_failed_test() } else { report }.allow(&self.allowed)
    }
}

fn check(judging: &mut Judging) -> Result<(), String> {
    if judging.timeout == Some(Duration::ZERO) {
        Err("the timeout must be above zero".into())
    } else {
        Ok(())
    }
}

impl Named for Vec<Allow> {
    fn take(words: &mut Words, key: &str) -> Result<Self, String> {
        words.pairs(|it| it == key).iter().map(|(_, value)| value.parse()).collect()
    }

    fn put(&self, key: &str, line: &mut Vec<String>) {
        line.extend(self.iter().map(|allow| format!("{key}={}", allow.to_string().write())));
    }
}

impl Argument for Expectation {
    fn take(words: &mut Words) -> Result<Self, String> {
        Vec::from_iter(words.rest().map(|token| token.text)).join(" ").parse()
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.to_string().split(' ').map(String::from));
    }
}
