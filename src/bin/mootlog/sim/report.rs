//! What `sim` says of a run, a campaign and a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::Path;
use std::time::Duration;

use mootlog_base::Mark;
use mootlog_simulation::{Detail, Failure, Plan, Runner, Scenario};
use mootlog_world::line::Syntax;

use super::Run;

/// How many lines of the trace a failure's report shows.
const RECENT_EVENTS: usize = 25;

pub(super) fn json(run: &Run) -> serde_json::Value {
    let outcome = &run.outcome;
    let mut object = serde_json::json!({
        "seed": run.seed,
        "ok": outcome.failure.is_none(),
        "digest": format!("{:016x}", outcome.digest),
        "events": outcome.events,
        "simulated_ms": outcome.simulated.as_millis() as u64,
        "acked": outcome.acked,
    });
    if let Some(failure) = &outcome.failure {
        (object["checker"], object["evidence"]) =
            (failure.checker.as_str().into(), failure.to_string().into());
    }
    object
}

pub(super) fn pass(Run { seed, outcome, took, .. }: &Run) -> String {
    format!(
        "seed {seed}: ok, {:.1?} simulated in {took:.1?}, {} events, {} records acknowledged, digest {:016x}",
        outcome.simulated, outcome.events, outcome.acked, outcome.digest
    )
}

#[derive(Debug, Default)]
pub(super) struct Summary {
    seeds: u64,
    failed: u64,
    events: u64,
    simulated: Duration,
    took: Duration,
    /// How many seeds acknowledged each number of records.
    acked: BTreeMap<u64, u64>,
    commands: BTreeMap<String, u64>,
    unreached: BTreeSet<Mark>,
    /// Whether the campaign goes on after a failure.
    goes_on: bool,
}

impl Summary {
    pub(super) fn new(goes_on: bool) -> Self {
        Self { goes_on, unreached: Mark::ALL.iter().copied().collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, Run { outcome, took, .. }: &Run) {
        self.seeds += 1;
        self.failed += u64::from(outcome.failure.is_some());
        self.events += outcome.events;
        self.simulated += outcome.simulated;
        self.took += *took;
        *self.acked.entry(outcome.acked).or_default() += 1;
        outcome
            .commands
            .iter()
            .for_each(|(verb, count)| *self.commands.entry(verb.clone()).or_default() += count);
        outcome.marks.iter().for_each(|mark| _ = self.unreached.remove(mark));
    }

    fn median_acked(&self) -> u64 {
        let mut seen = 0;
        let mut middle = self.acked.iter().skip_while(|(_, seeds)| {
            seen += **seeds;
            seen * 2 < self.seeds
        });
        middle.next().map_or(0, |(records, _)| *records)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per_second = |amount: f64| amount / self.took.as_secs_f64().max(1e-9);
        writeln!(f, "{} seeds passed, {} failed", self.seeds - self.failed, self.failed)?;
        writeln!(
            f,
            "each second, on each thread: {:.0} simulated seconds, {:.0} events; median records acknowledged: {}",
            per_second(self.simulated.as_secs_f64()),
            per_second(self.events as f64),
            self.median_acked()
        )?;
        let commands = Vec::from_iter(self.commands.iter().map(|(verb, count)| format!("{verb} {count}")));
        writeln!(f, "faults and requests fired: {}", commands.join(", "))?;
        // A campaign that stopped at a failure had no chance to reach them.
        if self.failed == 0 || self.goes_on {
            writeln!(f, "coverage marks never reached: {} of {}", self.unreached.len(), Mark::ALL.len())?;
            self.unreached.iter().try_for_each(|mark| writeln!(f, "  {}", mark.name()))?;
        }
        Ok(())
    }
}

/// Where a failing plan came from.
pub(super) struct Source {
    pub(super) seed: u64,
    /// The arguments of `sim` that lead to it, and those that `play` needs as well.
    pub(super) selection: String,
    pub(super) flags: String,
}

/// Reports a failing plan, and writes it, shrunk, to `file`.
pub(super) fn explain(
    runner: &Runner,
    plan: &Plan,
    source: &Source,
    file: &Path,
    page: Option<&Path>,
) -> String {
    let Source { seed, selection, flags } = source;
    let traced = runner.clone().detail(Detail::Trace).run(plan);
    let Some(failure) = &traced.failure else { return format!("seed {seed} did not fail again\n") };
    let mut text =
        format!("\nmootlog {}, seed {seed}\nconfiguration:\n  {}\n", env!("CARGO_PKG_VERSION"), plan.setup);
    let topics =
        plan.instructions.iter().take_while(|instruction| instruction.action.verb() == "create-topic");
    topics.for_each(|topic| _ = writeln!(text, "  {topic}"));
    _ = writeln!(text, "checker: {}\nevidence: {}\nrecent events:", failure.checker, failure.evidence);
    recent_events(&traced.lines, failure).for_each(|line| _ = writeln!(text, "{line}"));
    let trace = if selection.starts_with("--seed ") { " --trace" } else { "" };
    _ = writeln!(text, "replay: mootlog sim {selection}{flags}{trace}");
    let shrunk = runner.shrink(plan);
    let (from, to) = (plan.instructions.len(), shrunk.instructions.len());
    _ = match save(runner, &shrunk, &format!("Shrunk from: mootlog sim {selection}{flags}"), file, page) {
        Ok(()) => {
            writeln!(text, "shrunk from {from} to {to} commands: mootlog play {}{flags}", file.display())
        }
        Err(error) => write!(text, "{error}\nshrunk from {from} to {to} commands:\n{shrunk}"),
    };
    text
}

/// The last lines about the failure's partition, and the faults among them.
fn recent_events<'a>(trace: &'a [String], failure: &Failure) -> impl Iterator<Item = &'a String> {
    let partition = failure.partition.as_ref().map(ToString::to_string).unwrap_or_default();
    let matters =
        |line: &&String| line.contains(&partition) || (line.contains(" > ") && !line.contains(" > send "));
    Vec::from_iter(trace.iter().rev().filter(matters).take(RECENT_EVENTS)).into_iter().rev()
}

fn save(runner: &Runner, plan: &Plan, title: &str, file: &Path, page: Option<&Path>) -> anyhow::Result<()> {
    let played = runner.play(&Scenario::parse(format!("# {title}\n{plan}").as_bytes())?)?;
    Ok(mootlog::OutputFile::claim("scenario", file, page)?.replace(played.text)?)
}
