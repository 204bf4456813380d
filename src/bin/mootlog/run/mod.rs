//! `mootlog run`.

#[cfg_attr(not(unix), path = "plain_job.rs")]
mod job;
mod script;
#[cfg(unix)]
mod terminal;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use mootlog::{Cluster, Report};

use job::Job;
use script::Stage;

use crate::serve::ClusterArgs;
use mootlog::page::{Page, PageFile};

/// A shell's statuses for a program that cannot be run, and for one that does not exist.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// The status for a finding under `--strict`.
const CONVICTED: u8 = 3;

/// Start a cluster, run a program against it, and exit with the program's status
///
/// The program finds the brokers in KAFKA_BOOTSTRAP_SERVERS and the control URL in MOOTLOG_CONTROL. At the end, a
/// verdict on standard error says what its clients lost, doubled or skipped, and why.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mootlog run --chaos 1 --strict --topic orders:6 -- pytest")]
pub(crate) struct Args {
    /// Broker 1's port; each further broker takes the next. 0 means any free ones
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Put the brokers' addresses in this variable too; repeatable
    #[arg(long = "env", value_name = "NAME", value_parser = variable_name)]
    variables: Vec<String>,
    /// Play this scenario file beside the program; a step that fails, or is left pending, fails the run
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// At the end, write the timeline page to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit with status 3 if the program succeeds but the verdict has a finding
    #[arg(long)]
    strict: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    let usable = !text.is_empty() && !text.contains('=');
    usable.then(|| text.into()).ok_or("give only a name, such as SPRING_KAFKA_BOOTSTRAP_SERVERS")
}

impl Args {
    fn program(&self, bootstrap: &str, control: &str) -> Command {
        let mut program = Command::new(&self.command[0]);
        program.args(&self.command[1..]).env("KAFKA_BOOTSTRAP_SERVERS", bootstrap);
        program.env("MOOTLOG_CONTROL", control).envs(self.variables.iter().map(|name| (name, bootstrap)));
        program
    }

    fn cannot_start(&self, error: &std::io::Error) -> ExitCode {
        let name = &self.command[0];
        match error.kind() {
            ErrorKind::NotFound => crate::fail(&format!("cannot run {name:?}: no such program"), NOT_FOUND),
            _ => crate::fail(&format!("cannot run {name:?}: {error}"), NOT_RUNNABLE),
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let stage = args.script.as_deref().map(Stage::read).transpose()?.unwrap_or_default();
    let program = Path::new(&args.command[0]);
    let inputs = args.script.iter().chain(&args.cluster.config).chain(&args.cluster.data_dir);
    // A program without a folder in its name is looked up on the search path, and is not the file of that name here.
    let inputs = Vec::from_iter(inputs.map(PathBuf::as_path).chain(program.iter().nth(1).map(|_| program)));
    let html = args.html.as_deref().map(|path| PageFile::beside(path, inputs.clone())).transpose()?;
    let cluster = Arc::new(stage.shape(args.cluster.builder()).port(args.port).start_beside(&inputs)?);
    crate::block_on(async {
        let endpoint = args.cluster.endpoint().await?;
        let performance = stage.set(&cluster).await?;
        let mut job = match Job::start(args.program(cluster.bootstrap(), &endpoint.url())) {
            Ok(job) => job,
            Err(error) => return Ok(args.cannot_start(&error)),
        };
        cluster.begin_recording()?;
        tokio::spawn(endpoint.serve(cluster.clone()));
        let ended: anyhow::Result<u8> = tokio::select! {
            status = performance.accompany(&cluster, job.wait()) => status,
            error = cluster.failure() => Err(error.into()),
        };
        job.end().await;
        let report = judge(&cluster);
        cluster.end_recording()?;
        if let Some(file) = html {
            file.write(&Page::of_cluster(&cluster)?)?;
        }
        let (status, is_clean) = (ended?, report?.is_clean());
        Ok(ExitCode::from(if status == 0 && args.strict && !is_clean { CONVICTED } else { status }))
    })
}

/// Prints the verdict, once the faults have had their consequences and been repaired.
fn judge(cluster: &Cluster) -> Result<Report, mootlog::Error> {
    // A cluster that the program has left without a controller cannot settle until it is repaired.
    _ = cluster.settle();
    if let Err(error) = cluster.recover() {
        tracing::warn!("the verdict may be incomplete: {error}");
    }
    let report = cluster.report()?;
    _ = write!(std::io::stderr().lock(), "mootlog: {report}");
    Ok(report)
}
