//! `mootlog play`: a scenario file in simulated time.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use mootlog_simulation::{Mismatch, Runner, Scenario, ScenarioError};

use crate::{UsageError, print};

/// Run a scenario file in simulated time, and compare its output with the recorded one
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The scenario
    file: PathBuf,
    /// Write this run's output into the file, in place of the recorded one
    #[arg(long)]
    rewrite: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let name = args.file.display();
    let bytes = read(&args.file).map_err(|error| UsageError(format!("cannot read {name}: {error}")))?;
    let located = |error: ScenarioError| UsageError(format!("{name}:{}: {}", error.line, error.reason));
    let played =
        Scenario::parse(&bytes).and_then(|scenario| scenario.play(&Runner::new())).map_err(located)?;
    if args.rewrite {
        std::fs::write(&args.file, &played.text).with_context(|| format!("cannot write {name}"))?;
    } else {
        print(&played.text)?;
    }
    match (played.outcome.failure, played.mismatch) {
        (Some(failure), _) => bail!("{name}: {failure}"),
        (_, Some(mismatch)) if !args.rewrite => bail!("{name}:{}: {}", mismatch.line, describe(&mismatch)),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// At most one byte more than a scenario may have, so that an endless file ends too.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(Scenario::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn describe(mismatch: &Mismatch) -> String {
    let marked = |sign: char, lines: &[String]| -> String {
        lines.iter().map(|line| format!("\n{sign} {}", line.replace(char::is_control, "\u{fffd}"))).collect()
    };
    let (recorded, actual) = (marked('-', &mismatch.recorded), marked('+', &mismatch.actual));
    format!(
        "{:?} did not give its recorded output; --rewrite records the new one{recorded}{actual}",
        mismatch.command
    )
}
