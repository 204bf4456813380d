//! `mootlog sim`: seeded runs under faults.

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use mootlog_simulation::{Detail, Plan, Runner};

use crate::page::{Page, PageFile};
use crate::print;

/// Run the cluster under seeded faults, in simulated time, and check its promises
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Run this seed
    #[arg(long, value_name = "N", conflicts_with = "seeds")]
    seed: Option<u64>,
    /// Run these seeds; B is left out
    #[arg(long, value_name = "A..B", value_parser = seed_range, default_value = "0..100")]
    seeds: Range<u64>,
    /// Print one JSON object for each seed
    #[arg(long)]
    json: bool,
    /// Print every state change of one seed
    #[arg(long, requires = "seed", conflicts_with = "json")]
    trace: bool,
    /// Write the timeline page of one seed to this file
    #[arg(long, value_name = "FILE", requires = "seed")]
    html: Option<PathBuf>,
}

fn seed_range(text: &str) -> Result<Range<u64>, String> {
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or_else(|| "write two rising numbers, like 0..1000".into())
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let runner = Runner::new().detail(if args.trace { Detail::Trace } else { Detail::Quiet });
    if let Some((path, seed)) = args.html.as_deref().zip(args.seed) {
        PageFile::create(path)?.write(&Page::of_plan(
            format!("simulated seed {seed}"),
            &runner,
            &Plan::from_seed(seed),
        )?)?;
    }
    let mut failed = false;
    for seed in args.seed.map_or(args.seeds, |seed| seed..seed.saturating_add(1)) {
        let outcome = runner.run(&Plan::from_seed(seed));
        outcome.lines.iter().try_for_each(|line| print(format_args!("{line}\n")))?;
        failed |= outcome.failure.is_some();
        if args.json {
            let line = serde_json::json!({
                "seed": seed,
                "ok": outcome.failure.is_none(),
                "digest": format!("{:016x}", outcome.digest),
                "events": outcome.events,
                "simulated_ms": outcome.simulated.as_millis() as u64,
                "acked": outcome.acked,
                "checker": outcome.failure.map(|failure| failure.checker),
            });
            print(format_args!("{line}\n"))?;
        } else if let Some(failure) = outcome.failure {
            print(format_args!("seed {seed}: {failure}\n"))?;
        }
    }
    Ok(ExitCode::from(u8::from(failed)))
}
