//! `mootlog run`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use mootlog::page::PageFile;
use mootlog::run::{ReportFormat, Run, Script, Signals};
use mootlog::{Allow, Expectation, Judging, OutputFile};

use crate::serve::ClusterArgs;

/// Start a cluster, run a program against it, and exit with the program's status
///
/// The program finds the brokers in KAFKA_BOOTSTRAP_SERVERS and the control URL in MOOTLOG_CONTROL. At the end, a
/// verdict on standard error says what its clients lost, doubled or skipped, and why. A cluster that the program starts
/// itself joins the run, and is part of that verdict.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mootlog run --chaos 1 --strict --topic orders:6 -- pytest")]
pub(crate) struct Args {
    /// Broker 1's port; each further broker takes the next. 0 means any free ones
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    pub(crate) cluster: ClusterArgs,
    /// Put the brokers' addresses in this variable too; repeatable
    #[arg(long = "env", value_name = "NAME", value_parser = variable_name)]
    variables: Vec<String>,
    /// Play this scenario file beside the program; a step that fails, or is left pending, fails the run
    #[arg(long, value_name = "FILE")]
    pub(crate) script: Option<PathBuf>,
    /// At the end, write the timeline page to this file
    #[arg(long, value_name = "FILE")]
    pub(crate) html: Option<PathBuf>,
    /// At the end, write all that came of the run to this .json or .xml (JUnit) file
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Option<PathBuf>,
    /// Keep this shell command running beside the program; kill-app, pause-app and double-app act on it
    #[arg(long, value_name = "CMD")]
    pub(crate) app: Option<OsString>,
    /// End the program if it runs for longer, like 90s, and exit with status 124
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    timeout: Option<Duration>,
    /// If the program succeeds, exit with 3 for a finding, and 5 if nothing was tested or the verdict is unknown
    #[arg(long)]
    strict: bool,
    /// Do not count findings of this kind, from any client or from one; repeatable
    #[arg(long = "allow", value_name = "KIND[:CLIENT]")]
    allowed: Vec<Allow>,
    /// Fail unless every key of one topic reaches another, as in 'orders -> invoices [exactly-once]'; repeatable
    #[arg(long = "expect", value_name = "PIPELINE")]
    pub(crate) expectations: Vec<Expectation>,
    /// Print no verdict, as a run of a hunt does
    #[arg(long, hide = true)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub(crate) command: Vec<OsString>,
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    let usable = !text.is_empty() && !text.contains('=');
    usable.then(|| text.into()).ok_or("give only a name, such as SPRING_KAFKA_BOOTSTRAP_SERVERS")
}

pub(crate) fn time_limit(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|it| !it.is_zero())
        .ok_or("give a time above zero, such as 90s")
}

impl Args {
    /// What no output may overwrite: mootlog's own inputs, the program, and each file that its arguments name.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        // A program without a folder in its name is looked up on the search path, and is not the file of that name here.
        let program = Some(Path::new(&self.command[0])).filter(|program| program.iter().nth(1).is_some());
        let arguments = &self.command[1..];
        let values = arguments.iter().filter_map(|it| Some(Path::new(it.to_str()?.split_once('=')?.1)));
        // A folder, as in `pytest .`, may well hold the outputs of an earlier run.
        let files = arguments.iter().map(Path::new).chain(values).filter(|path| path.is_file());
        let own = self.script.iter().chain(&self.cluster.config).chain(&self.cluster.data_dir);
        own.cloned().chain(program.into_iter().chain(files).map(PathBuf::from)).collect()
    }

    pub(crate) fn judging(&self) -> Judging {
        Judging {
            strict: self.strict,
            timeout: self.timeout,
            allowed: self.allowed.clone(),
            avoidable: false,
        }
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut script = args.script.as_deref().map(Script::read).transpose()?.unwrap_or_default();
    args.expectations.iter().for_each(|expectation| script.expect(expectation.clone()));
    let judging = args.judging();
    let inputs = args.inputs();
    let inputs = Vec::from_iter(inputs.iter().map(PathBuf::as_path));
    let html = args.html.as_deref().map(|path| PageFile::beside(path, inputs.clone())).transpose()?;
    let format = args.report.as_deref().map(ReportFormat::of).transpose()?;
    let report =
        args.report.as_deref().map(|path| OutputFile::claim("report", path, inputs.clone())).transpose()?;
    let signals = Signals::hold()?;
    let cluster = Arc::new(script.shape(args.cluster.builder()).port(args.port).start_beside(&inputs)?);
    let run = Run {
        program: (&args.command[0]).into(),
        arguments: args.command[1..].into(),
        variables: args.variables,
        app: args.app,
        script,
        judging,
    };
    let summary =
        crate::block_on(async { run.execute(&cluster, args.cluster.endpoint().await?, &signals).await })?;
    if !args.quiet {
        _ = std::io::stderr().write_all(summary.to_string().as_bytes());
    }
    report.zip(format).map(|(file, format)| file.replace(format.render(&summary))).transpose()?;
    cluster.end_recording()?;
    if let Some(file) = html.filter(|_| summary.ran()) {
        file.write(&mootlog::run::page(&summary, &cluster)?)?;
    }
    drop(cluster);
    signals.pass_interrupt_on(summary.status);
    Ok(summary.status.into())
}
