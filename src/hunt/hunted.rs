//! What came of a hunt, as data and as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use mootlog_report::verdict::Finding;
use mootlog_world::plan::Plan;
use mootlog_world::{Command, On};
use serde::Serialize;

use super::candidates::{Candidate, faults};
use super::reaction::Reaction;
use super::trial::Trial;

const SHOWN_OUTPUT_LINES: usize = 15;
const SHOWN_FINDINGS: usize = 3;
const SHOWN_UNFIRED: usize = 5;

/// What came of a hunt. It displays as text that is safe for a terminal.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[must_use = "a hunt that found something is no error; see `assert_nothing_found`"]
pub struct Hunted {
    /// What it comes to.
    pub outcome: Outcome,
    /// The failures, each different from the others.
    pub failures: Vec<Failure>,
    /// How the test failed with no fault, if it did.
    pub without_faults: Option<Failure>,
    /// A failure that at most one rerun repeated, and that left no finding.
    pub unrepeated: Option<Failure>,
    /// The known bugs of client libraries that failed a run, in words, each with the first such run.
    pub library_bugs: BTreeMap<&'static str, Failure>,
    /// How many runs were started.
    pub runs: u64,
    /// The most that ran side by side.
    pub jobs: usize,
    /// How long it all took.
    pub elapsed_ms: u64,
    /// How many faults of each family fired.
    pub tried: BTreeMap<&'static str, u64>,
    /// How many runs had more than one fault.
    pub combined: u64,
    /// The faults whose request never came, or came when the cluster could not take them.
    pub never_fired: BTreeSet<String>,
    /// How many single faults there was no time for.
    pub singles_left: usize,
    /// How many faults aimed at a recovery there was no time for.
    pub follow_ups_left: usize,
    /// How many absent replies were passed over, because a client would wait for one past the hunt's end.
    pub too_slow: usize,
    /// How many saved failures now pass.
    pub saved_passing: u64,
    /// How many more runs failed as one of the failures did.
    pub failed_alike: u64,
    /// How many runs had a finding of each kind that their fault made unavoidable.
    pub unavoidable: BTreeMap<String, u64>,
    /// How many runs failed while their client still waited for an absent reply, which does not count.
    pub impatient: u64,
    /// How many runs had a verdict that may lack findings.
    pub unknown: u64,
    /// Anything else that the reader should know.
    pub notes: Vec<String>,
}

/// A hunt in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The test survived every fault that was tried.
    NothingFound,
    /// Some faults fail it.
    Found,
    /// It fails with no fault, always or now and then.
    FailsWithoutFaults,
    /// No client sent a request, no fault fired, or the verdict that was to decide is unknown.
    #[default]
    Untested,
    /// The hunt was stopped before it had found anything.
    Interrupted,
}

/// One way in which the test fails.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// How it failed.
    pub symptom: String,
    /// The faults, as `on` commands.
    pub faults: Vec<String>,
    /// Each of them in words.
    pub meanings: Vec<&'static str>,
    /// The request that met the last fault, and its client's next ones.
    pub reaction: Vec<String>,
    /// What the verdict found.
    pub findings: Vec<Finding>,
    /// The end of what the test printed.
    pub output: String,
    /// How many of the reruns failed.
    pub failed: u32,
    /// How many reruns there were.
    pub reruns: u32,
    /// The script that repeats it, with `[hidden]` for each password and key.
    pub script: String,
    /// The same with them.
    #[serde(skip)]
    pub(super) plan: Plan,
    /// Where that was saved.
    pub path: Option<PathBuf>,
    /// The command that repeats it.
    pub repeat: Option<String>,
}

impl Failure {
    pub(super) fn new(faults: &[On], trial: &Trial, symptom: String) -> Self {
        let mut findings = Vec::from_iter(trial.findings().cloned());
        findings.sort_by_key(|finding| finding.unavoidable);
        Self {
            symptom,
            faults: faults.iter().cloned().map(|on| Command::On(on).to_string()).collect(),
            meanings: faults.iter().map(|on| on.injection.summary()).collect(),
            reaction: faults
                .last()
                .and_then(|on| Reaction::to(on, trial))
                .map(|it| it.in_words())
                .unwrap_or_default(),
            findings,
            output: trial.output.clone(),
            ..Self::default()
        }
    }
}

impl Hunted {
    /// Panics, with all that there is to tell, unless faults were tried and the test survived them.
    #[track_caller]
    pub fn assert_nothing_found(&self) {
        assert!(self.outcome == Outcome::NothingFound, "{self}");
    }

    pub(super) fn count(&mut self, candidate: &Candidate, trial: &Trial) {
        for (family, on) in candidate {
            match trial.firing(on) {
                Some(_) => *self.tried.entry(family.name()).or_default() += 1,
                None if candidate.len() == 1 => {
                    _ = self.never_fired.insert(Command::On(on.clone()).to_string())
                }
                None => {}
            }
        }
        self.combined += u64::from(trial.fired(&faults(candidate)).len() > 1);
        self.impatient +=
            u64::from(trial.was_impatient(&faults(candidate)) && trial.symptom(&faults(candidate)).is_none());
        self.unknown += u64::from(trial.is_unknown);
        for kind in
            BTreeSet::from_iter(trial.findings().filter(|it| it.unavoidable).map(|it| it.kind.to_string()))
        {
            *self.unavoidable.entry(kind).or_default() += 1;
        }
    }

    /// The outcome in a line.
    pub fn headline(&self) -> String {
        let took = format!("{} runs and {}s", self.runs, self.elapsed_ms / 1000);
        match self.outcome {
            Outcome::NothingFound if !self.library_bugs.is_empty() => {
                format!("nothing but a known bug of the client library found in {took}")
            }
            Outcome::NothingFound => format!("nothing found in {took}"),
            Outcome::Found if self.failures.len() == 1 => format!("found a failure in {took}"),
            Outcome::Found => format!("found {} failures in {took}", self.failures.len()),
            Outcome::FailsWithoutFaults if self.runs == 1 => "the test fails with no fault".into(),
            Outcome::FailsWithoutFaults => {
                "the test fails now and then with no fault, so no failure could be blamed on one".into()
            }
            Outcome::Untested if self.runs == 1 && self.unknown > 0 => {
                "nothing was tested: the verdict is unknown even with no fault".into()
            }
            Outcome::Untested if self.runs == 1 => {
                "nothing was tested: no client sent a request to the cluster".into()
            }
            Outcome::Untested => format!("nothing was tested: no fault fired in {took}"),
            Outcome::Interrupted => format!("interrupted, with nothing found in {took}"),
        }
    }

    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        let mut add =
            |label, is_worth_it: bool, text: String| facts.extend(is_worth_it.then_some((label, text)));
        let list = |counts: &mut dyn Iterator<Item = (&str, &u64)>| {
            Vec::from_iter(counts.map(|(name, count)| format!("{name} {count}"))).join(", ")
        };
        let tried = list(&mut self.tried.iter().map(|(name, count)| (*name, count)));
        add(
            "tried",
            !tried.is_empty(),
            format!(
                "{} faults ({tried}); {} runs had more than one",
                self.tried.values().sum::<u64>(),
                self.combined
            ),
        );
        add("saved", self.saved_passing > 0, format!("{} earlier failures now pass", self.saved_passing));
        add(
            "alike",
            self.failed_alike > 0,
            format!("{} more runs failed in the same ways", self.failed_alike),
        );
        let unfired = Vec::from_iter(self.never_fired.iter().take(SHOWN_UNFIRED).cloned()).join("\n");
        add(
            "unfired",
            !unfired.is_empty(),
            format!("{} faults never met their request, such as\n{unfired}", self.never_fired.len()),
        );
        let singles = self.singles_left + self.too_slow;
        add(
            "left",
            singles + self.follow_ups_left > 0,
            format!("{singles} single faults, and {} aimed at a recovery", self.follow_ups_left),
        );
        let unavoidable = list(&mut self.unavoidable.iter().map(|(name, count)| (name.as_str(), count)));
        add(
            "note",
            !unavoidable.is_empty(),
            format!("runs with a finding that the fault made unavoidable: {unavoidable}"),
        );
        add(
            "note",
            self.impatient > 0,
            format!(
                "{} runs failed before their client had given up on an absent reply and recovered, which does not count",
                self.impatient
            ),
        );
        add(
            "note",
            self.unknown > 0,
            format!("in {} runs the verdict was incomplete, so findings may be missing", self.unknown),
        );
        self.notes.iter().for_each(|note| add("note", true, note.clone()));
        facts
    }
}

/// Writes a label and its lines, without anything that a terminal would act on.
fn field(f: &mut fmt::Formatter<'_>, label: &str, text: &str) -> fmt::Result {
    text.lines().zip(std::iter::once(label).chain(std::iter::repeat(""))).try_for_each(|(line, label)| {
        let escape =
            |it: char| if it.is_control() && it != '\t' { it.escape_debug().to_string() } else { it.into() };
        writeln!(f, "{}", format!("  {label:<9} {}", String::from_iter(line.chars().map(escape))).trim_end())
    })
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        field(f, "symptom", &self.symptom)?;
        for (fault, meaning) in self.faults.iter().zip(&self.meanings) {
            field(f, "fault", &format!("{fault}\n{meaning}."))?;
        }
        field(f, "requests", &self.reaction.join(", "))?;
        let has_avoidable = self.findings.iter().any(|it| !it.unavoidable);
        self.findings
            .iter()
            .filter(|it| !(has_avoidable && it.unavoidable))
            .take(SHOWN_FINDINGS)
            .try_for_each(|finding| field(f, "verdict", &finding.to_string()))?;
        let lines = Vec::from_iter(self.output.trim_end().lines());
        field(f, "output", &lines[lines.len().saturating_sub(SHOWN_OUTPUT_LINES)..].join("\n"))?;
        if self.reruns > 0 {
            field(f, "repeats", &format!("in {} of {} reruns", self.failed, self.reruns))?;
        }
        match (&self.repeat, &self.path) {
            (Some(command), _) => field(f, "repeat", command),
            (None, Some(path)) => field(f, "saved", &path.display().to_string()),
            (None, None) => field(f, "script", &self.script),
        }
    }
}

impl fmt::Display for Hunted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "hunt: {}", self.headline())?;
        self.without_faults.iter().chain(&self.failures).try_for_each(|failure| write!(f, "\n{failure}"))?;
        if let Some(failure) = &self.unrepeated {
            write!(
                f,
                "\nA run failed, but too few reruns did to blame its fault and the verdict proves nothing, so it does not count:\n{failure}"
            )?;
        }
        for (bug, failure) in &self.library_bugs {
            writeln!(
                f,
                "\nA known bug of the client library fails the test. That counts only with --strict:"
            )?;
            field(f, "bug", bug)?;
            field(f, "symptom", &failure.symptom)?;
            failure.faults.iter().try_for_each(|fault| field(f, "fault", fault))?;
        }
        let facts = self.facts();
        f.write_str(if facts.is_empty() { "" } else { "\n" })?;
        facts.iter().try_for_each(|(label, text)| field(f, label, text))
    }
}
