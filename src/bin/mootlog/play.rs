//! `mootlog play`: a scenario file or a recording, in simulated time.

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure};
use mootlog::page::{Page, PageFile};
use mootlog_simulation::{Mismatch, Scenario};
use mootlog_world::plan::{MAX_SCENARIO_BYTES, ScenarioError, conceal, conceal_all};

use crate::sim::Plant;
use crate::{UsageError, playback, print};

/// Run a scenario file or a recording in simulated time, and compare its output with the recorded one
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mootlog play examples/lost-write.scenario")]
pub(crate) struct Args {
    /// The scenario, or a file that --record wrote
    file: PathBuf,
    /// Write this run's output into the file, in place of the recorded one
    #[arg(long)]
    rewrite: bool,
    /// Write the timeline page to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    plant: Plant,
    #[command(flatten)]
    listing: playback::Listing,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Some(runner) = args.plant.runner()? else { return Ok(ExitCode::SUCCESS) };
    let name = args.file.display();
    let unreadable = |error| UsageError(format!("cannot read {name}: {error}"));
    let (is_recording, source) = playback::open(&args.file).map_err(unreadable)?;
    let html = args.html.as_deref().map(|path| PageFile::beside(path, [&*args.file])).transpose()?;
    if is_recording {
        ensure!(!args.rewrite, UsageError(format!("{name} is a recording, and --rewrite is for scenarios")));
        ensure!(
            args.plant.flag().is_empty(),
            UsageError(format!("{name} is a recording, and --plant is for scenarios"))
        );
        return playback::run(&name.to_string(), source, html, &args.listing);
    }
    ensure!(
        !args.listing.is_wanted(),
        UsageError(format!("{name} is a scenario, and --requests, --client and --api are for recordings"))
    );
    let bytes = read(source).map_err(unreadable)?;
    let located = |error: ScenarioError| UsageError(format!("{name}:{}: {}", error.line, error.reason));
    let scenario = Scenario::parse(&bytes).map_err(located)?;
    let played = runner.play(&scenario).map_err(located)?;
    if let Some(file) = html {
        file.write(&Page::of_plan(format!("the scenario {name}"), &runner, &scenario.plan)?)?;
    }
    if args.rewrite {
        mootlog::OutputFile::rewrite(&args.file, played.text.as_bytes())?;
    } else {
        print(conceal_all(&played.text))?;
    }
    match (played.outcome.failure, played.mismatch) {
        (Some(failure), _) => bail!("{name}: {failure}"),
        (_, Some(mismatch)) if !args.rewrite => bail!("{name}:{}: {}", mismatch.line, describe(&mismatch)),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// At most one byte more than a scenario may have, so that an endless file ends too.
pub(crate) fn read(source: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_SCENARIO_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn describe(mismatch: &Mismatch) -> String {
    let marked = |sign: char, lines: &[String]| -> String {
        lines
            .iter()
            .map(|line| format!("\n{sign} {}", conceal(line).replace(char::is_control, "\u{fffd}")))
            .collect()
    };
    let (recorded, actual) = (marked('-', &mismatch.recorded), marked('+', &mismatch.actual));
    format!(
        "{:?} did not give its recorded output; --rewrite records the new one{recorded}{actual}",
        conceal(&mismatch.command)
    )
}
