//! The `mootlog` command.

// This is where the deterministic core meets the host.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod completions;
mod ctl;
mod fixture;
mod hunt;
mod image;
mod logging;
mod play;
mod playback;
mod replay;
mod run;
mod serve;
mod sim;

use std::io::Write;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, Subcommand};
use mootlog_protocol::settings::is_secret;
use tracing_subscriber::filter::Targets;

/// A write keeps its buffer, so the heap of a cluster in memory is always growing. This grows it in large steps.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The status for a flag, setting, port or folder that cannot be used.
const USAGE: u8 = 2;

/// A Kafka cluster that fits in a test.
#[derive(Debug, Parser)]
#[command(name = "mootlog", version, after_help = "Example:\n  mootlog serve --topic orders:6")]
struct Cli {
    /// What to log to standard error: a level, or TARGET=LEVEL pairs such as warn,state_change=debug
    #[arg(long, global = true, env = "MOOTLOG_LOG", value_name = "FILTER")]
    log: Option<Targets>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
enum Action {
    Serve(serve::Args),
    Run(run::Args),
    Hunt(hunt::Args),
    Ctl(ctl::Args),
    Sim(sim::Args),
    Play(play::Args),
    Replay(replay::Args),
    Completions(completions::Args),
    #[command(hide = true)]
    Fixture(fixture::Args),
    #[command(hide = true)]
    Image(image::Args),
}

fn main() -> ExitCode {
    if let Some(status) = mootlog::run::act_as_helper() {
        return status;
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) if quotes_end_of_secret(&error) => {
            return fail(
                "unexpected argument after a password; put quotes around one that has a space",
                USAGE,
            );
        }
        Err(error) => return fail(&one_line(&error), USAGE),
    };
    // A warning about a scenario file's text matters also where those of the brokers are left out.
    let usual = Targets::new().with_default(cli.action.usual_log_level());
    let filter = cli.log.unwrap_or(usual.with_target("mootlog_world::plan", tracing::Level::WARN));
    let serves_clients = match &cli.action {
        Action::Image(args) => args.serves_clients(),
        action => matches!(action, Action::Serve(_) | Action::Run(_) | Action::Fixture(_)),
    };
    let log = logging::Log::start(filter, serves_clients);
    #[cfg(unix)]
    if serves_clients {
        mootlog::raise_open_files_limit();
    }
    let outcome = match cli.action {
        Action::Serve(args) => serve::run(args),
        Action::Run(args) => run::run(args),
        Action::Hunt(args) => hunt::run(args),
        Action::Ctl(args) => ctl::run(args),
        Action::Sim(args) => sim::run(args),
        Action::Play(args) => play::run(args),
        Action::Replay(args) => replay::run(args),
        Action::Completions(args) => completions::run(&args),
        Action::Fixture(args) => fixture::run(args),
        Action::Image(args) => image::run(args),
    };
    log.finish();
    outcome.unwrap_or_else(|error| {
        let invalid = error
            .downcast_ref()
            .is_some_and(|error: &mootlog::Error| error.kind() == mootlog::ErrorKind::Invalid);
        fail(&format!("{error:#}"), if invalid || error.is::<UsageError>() { USAGE } else { 1 })
    })
}

impl Action {
    fn usual_log_level(&self) -> tracing::level_filters::LevelFilter {
        use tracing::level_filters::LevelFilter;
        // What brokers warn of is routine in a simulation.
        if matches!(self, Self::Sim(_) | Self::Play(_)) { LevelFilter::OFF } else { LevelFilter::WARN }
    }
}

/// Something that the user typed cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

fn fail(message: &str, status: u8) -> ExitCode {
    if fixture::is_asked_for() {
        fixture::complain(message);
    } else {
        _ = writeln!(std::io::stderr(), "mootlog: {message}");
    }
    ExitCode::from(status)
}

/// Clap's complaint and its suggestion, without the usage that follows them.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    let words: Vec<&str> = lines.flat_map(str::split_whitespace).filter(|word| *word != "error:").collect();
    words.join(" ").replace(" tip:", ";")
}

/// A runtime for the command's own waiting. A cluster has its own.
fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(future)
}

/// Prints to standard output. A reader that has gone away, as `head` does, is no error.
fn print(text: impl std::fmt::Display) -> std::io::Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// The shell splits an unquoted password at its spaces, and the unexpected word is then a part of it.
fn quotes_end_of_secret(error: &clap::Error) -> bool {
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string);
    let words = Vec::from_iter(std::env::args_os().map(|it| it.to_string_lossy().into_owned()));
    let is_secret = |flag: &str, value: &str| {
        flag == "--user"
            || value.starts_with("--user=")
            || value.split_once('=').is_some_and(|it| is_secret(it.0))
    };
    error.kind() == ErrorKind::UnknownArgument
        && words
            .windows(3)
            .any(|it| is_secret(&it[0], &it[1]) && Some(&it[2]) == word.as_ref() && !it[2].starts_with('-'))
}
