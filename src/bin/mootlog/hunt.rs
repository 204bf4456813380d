//! `mootlog hunt`.

use std::ffi::OsString;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::CommandFactory;
use clap::parser::ValueSource;
use mootlog::OutputFile;
use mootlog::hunt::{Hunt, Outcome, Program};
use mootlog::page::PageFile;
use mootlog::run::{ReportFormat, Script};

use crate::UsageError;
use crate::run::time_limit;

/// The flags that the hunt acts on itself, or writes into its scripts. Each run gets the others.
const OWN_FLAGS: [&str; 16] = [
    "for",
    "jobs",
    "longest",
    "save",
    "keep-going",
    "faults",
    "script",
    "report",
    "html",
    "record",
    "seed",
    "strict",
    "allow",
    "timeout",
    "expect",
    "log",
];

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Search for the faults that break a test
///
/// It runs the program as `run` does, without faults and then many times with them, and ends with the fewest faults
/// that fail it and a command that repeats that. --html writes all that as a page, with the timeline of the first
/// failure, which is also what --record records.
#[derive(Debug, clap::Args)]
#[group(id = "hunt")]
#[command(
    mut_arg("strict", |arg| arg.help("Refuse a program whose verdict has a finding even without faults, and count the known bugs of client libraries")),
    mut_arg("timeout", |arg| arg.help("Call a run hung after this long [default: from the faults and the clients' timeouts]")),
    mut_arg("chaos", |arg| arg.hide(true)),
    mut_arg("chaos_lossy", |arg| arg.hide(true)),
    mut_arg("data_dir", |arg| arg.hide(true)),
    mut_arg("security_dir", |arg| arg.hide(true)),
    mut_arg("faults", |arg| arg.help("Families of faults: requests, brokers, groups, upkeep, app, refusals, lossy, default or all [default: default]")),
    after_help = "Status: 0 if nothing was found, 1 if something was, 2 for bad usage, 4 if the program fails with no \
                  fault, 5 if nothing was tested.\n\nExample:\n  mootlog hunt --topic orders:3 -- pytest"
)]
pub(crate) struct Args {
    /// How long to go on starting runs
    #[arg(long = "for", value_name = "TIME", default_value = "3m", value_parser = time_limit)]
    duration: Duration,
    /// The most runs side by side [default: as many as the machine can take, up to 40]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<u16>>,
    /// The longest that faults keep a partition or a coordinator away
    #[arg(long, value_name = "TIME", default_value = "8s", value_parser = outage_limit)]
    longest: Duration,
    /// Keep each failure as a script in this folder, and try those in it first
    #[arg(long, value_name = "DIR", default_value = "mootlog-failures")]
    save: PathBuf,
    /// Go on after a failure, to look for different ones
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    run: crate::run::Args,
}

fn outage_limit(text: &str) -> Result<Duration, &'static str> {
    time_limit(text)
        .ok()
        .filter(|it| it.as_secs() <= 3600)
        .ok_or("give a time above zero and up to an hour, such as 30s")
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (run, hunt) = (&args.run, args.hunt()?);
    let inputs = run.inputs();
    let inputs = inputs.iter().map(PathBuf::as_path);
    let format = run.report.as_deref().map(ReportFormat::of).transpose()?;
    let report =
        run.report.as_deref().map(|path| OutputFile::claim("report", path, inputs.clone())).transpose()?;
    let page = run.html.as_deref().map(|path| PageFile::beside(path, inputs.clone())).transpose()?;
    // The run that writes the recording claims it for itself.
    let recording = run.cluster.record.as_deref();
    recording.map(|path| OutputFile::claim("recording", path, inputs.clone())).transpose()?;
    watch_for_interruption()?;
    let program =
        Program { mootlog: std::env::current_exe()?, flags: flags_for_runs(), command: run.command.clone() };
    let hunted =
        program.hunt(hunt, &IS_INTERRUPTED, &|line| _ = writeln!(std::io::stderr(), "mootlog: {line}"))?;
    crate::print(&hunted)?;
    report.zip(format).map(|(file, format)| file.replace(format.render_hunt(&hunted))).transpose()?;
    if recording.is_some() && hunted.failures.is_empty() {
        _ = writeln!(std::io::stderr(), "mootlog: there is no failure for --record to show");
    }
    program.show(&hunted, page, recording, &IS_INTERRUPTED)?;
    Ok(ExitCode::from(match hunted.outcome {
        Outcome::NothingFound => 0,
        Outcome::Found => 1,
        Outcome::FailsWithoutFaults => 4,
        Outcome::Untested => 5,
        Outcome::Interrupted => 130,
    }))
}

impl Args {
    fn hunt(&self) -> anyhow::Result<Hunt> {
        let (run, cluster) = (&self.run, &self.run.cluster);
        if cluster.chaos.is_some() {
            Err(UsageError(
                "a hunt brings its own faults, so it takes no --chaos; --seed varies them".into(),
            ))?;
        } else if cluster.data_dir.is_some() {
            Err(UsageError("each run of a hunt gets a new cluster, so it takes no --data-dir".into()))?;
        } else if cluster.security_dir.is_some() {
            Err(UsageError("each run of a hunt gets a new cluster, so it takes no --security-dir".into()))?;
        }
        let mut base = run
            .script
            .as_deref()
            .map(Script::read_scenario)
            .transpose()?
            .map(|it| it.plan)
            .unwrap_or_default();
        base.setup.seed = base.setup.seed.or(cluster.seed);
        let mut hunt = Hunt::new().duration(self.duration).longest(self.longest).save(&self.save);
        hunt = cluster.faults.into_iter().fold(hunt, Hunt::faults);
        hunt = run.expectations.iter().cloned().fold(hunt, Hunt::expect);
        hunt = self.jobs.iter().fold(hunt, |hunt, jobs| hunt.jobs(jobs.get().into()));
        Ok(if self.keep_going { hunt.keep_going() } else { hunt }.based_on(base, run.judging()))
    }
}

/// The flags on our own command line that describe the cluster and the application, as they were typed.
fn flags_for_runs() -> Vec<OsString> {
    let command = crate::Cli::command();
    let (matches, mut flags) = (command.clone().get_matches(), Vec::new());
    let (Some(hunt), Some(given)) = (command.find_subcommand("hunt"), matches.subcommand_matches("hunt"))
    else {
        return flags;
    };
    for arg in hunt
        .get_arguments()
        .filter(|arg| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine))
    {
        let name = match (arg.get_long(), arg.get_short()) {
            (Some(long), _) if !OWN_FLAGS.contains(&long) => format!("--{long}"),
            (None, Some(short)) => format!("-{short}"),
            (Some(_), _) | (None, None) => continue,
        };
        match given.get_raw(arg.get_id().as_str()).filter(|_| arg.get_action().takes_values()) {
            Some(values) => flags.extend(values.flat_map(|value| [name.as_str().into(), value.into()])),
            None => flags.push(name.into()),
        }
    }
    flags
}

fn watch_for_interruption() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signalled = runtime.block_on(async { crate::serve::interruption() })?;
    std::thread::spawn(move || {
        runtime.block_on(signalled);
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    });
    Ok(())
}
