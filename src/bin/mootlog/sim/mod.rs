//! `mootlog sim`: seeded runs under faults.

mod plant;
mod report;

use std::num::NonZeroU8;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use mootlog::campaign::{Campaign, Run};
use mootlog_simulation::{Detail, draw_plan};
pub(crate) use plant::Plant;
use report::Summary;

use crate::print;
use mootlog::page::{Page, PageFile};

/// Run the cluster under seeded faults, in simulated time, and check its promises
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Status: 0 if all held, 1 if a checker failed, 2 for bad usage.\n\nExample:\n  mootlog sim --seeds 0..1000"
)]
pub(crate) struct Args {
    /// Run this seed
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "duration"])]
    seed: Option<u64>,
    /// Run these seeds; B is left out [default: 0..100, or from 0 on with --duration]
    #[arg(long, value_name = "A..B", value_parser = seed_range)]
    seeds: Option<RangeInclusive<u64>>,
    /// Start no seed after this long, such as 10m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Keep the plans that reach something rare, and make most of the later ones by changing those
    #[arg(long, conflicts_with = "seed")]
    guided: bool,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroU8>,
    /// Print one JSON object for each seed, in order, and go on after a failure
    #[arg(long)]
    json: bool,
    /// Go on after a failure, with one line for each
    #[arg(long)]
    keep_going: bool,
    /// Print every state change of the seed; twice, every message as well
    #[arg(long, requires = "seed", conflicts_with = "json", action = clap::ArgAction::Count)]
    trace: u8,
    /// Print the seed's commands as a scenario file, and do not run them
    #[arg(long, requires = "seed", conflicts_with_all = ["json", "trace"])]
    plan: bool,
    /// Where the first failure goes, shrunk [default: seed-N.scenario; none with --json or --keep-going]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write the timeline page of the seed to this file
    #[arg(long, value_name = "FILE", requires = "seed", conflicts_with = "plan")]
    html: Option<PathBuf>,
    #[command(flatten)]
    plant: Plant,
}

fn seed_range(text: &str) -> Result<RangeInclusive<u64>, String> {
    let read = |(from, to): (&str, &str)| Some(from.parse().ok()?..=to.parse::<u64>().ok()?.checked_sub(1)?);
    let range = text.split_once("..").and_then(read).filter(|range| !range.is_empty());
    range.ok_or_else(|| "write two rising numbers, like 0..1000".into())
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(runner) = args.plant.runner()? else { return Ok(ExitCode::SUCCESS) };
    if let Some(seed) = args.seed.filter(|_| args.plan) {
        print(draw_plan(seed))?;
        return Ok(ExitCode::SUCCESS);
    }
    show_only_the_first_panic();
    if let Some((path, seed)) = args.html.as_deref().zip(args.seed) {
        let (file, title) = (PageFile::beside(path, args.save.as_deref())?, format!("simulated seed {seed}"));
        file.write(&Page::of_plan(title, &runner, &draw_plan(seed))?)?;
    }
    let detail = [Detail::Quiet, Detail::Trace, Detail::Messages][usize::from(args.trace.min(2))];
    let campaign = Campaign {
        runner: runner.clone().detail(detail),
        seeds: args.seeds(),
        duration: args.duration,
        jobs: args.jobs.map(|jobs| jobs.get().into()),
        is_guided: args.guided,
        shows_progress: !args.json && args.seed.is_none(),
    };
    let goes_on = args.json || args.keep_going;
    let (mut summary, mut first_failure) = (Summary::new(goes_on), None);
    campaign.run(|run: Run| {
        summary.add(&run);
        print(args.lines_for(&run))?;
        if run.outcome.failure.is_some() {
            first_failure.get_or_insert((run.seed, run.plan));
        }
        Ok(if first_failure.is_some() && !goes_on {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    if !args.json && args.seed.is_none() {
        print(&summary)?;
    }
    if let Some((seed, plan)) = first_failure.as_ref().filter(|_| !goes_on || args.save.is_some()) {
        let file = args.save.clone().unwrap_or_else(|| format!("seed-{seed}.scenario").into());
        // A guided plan rests on all the runs before it.
        let selection = match args.guided {
            true => format!("--guided --seeds {}..{}", args.seeds().start(), seed.saturating_add(1)),
            false => format!("--seed {seed}"),
        };
        let source = report::Source { seed: *seed, selection, flags: args.plant.flag() };
        let report = report::explain(&runner, plan, &source, &file, args.html.as_deref());
        // Standard output is for the JSON alone.
        if args.json { eprint!("{report}") } else { print(report)? }
    }
    Ok(ExitCode::from(u8::from(first_failure.is_some())))
}

impl Args {
    fn seeds(&self) -> RangeInclusive<u64> {
        let usual = if self.duration.is_some() { 0..=u64::MAX } else { 0..=99 };
        self.seed.map(|seed| seed..=seed).or(self.seeds.clone()).unwrap_or(usual)
    }

    fn lines_for(&self, run: &Run) -> String {
        let trace: String = run.outcome.lines.iter().flat_map(|line| [line, "\n"]).collect();
        match &run.outcome.failure {
            _ if self.json => format!("{}\n", report::json(run)),
            Some(failure) => format!("{trace}seed {}: {failure}\n", run.seed),
            None if self.seed.is_some() => format!("{trace}{}\n", report::pass(run)),
            None => trace,
        }
    }
}

/// A panic is a run's failure, and shrinking repeats it hundreds of times.
fn show_only_the_first_panic() {
    let (usual, once) = (std::panic::take_hook(), std::sync::Once::new());
    std::panic::set_hook(Box::new(move |panic| once.call_once(|| usual(panic))));
}
