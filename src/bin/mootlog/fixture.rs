//! `mootlog fixture`, which the packages for other languages start. `packages/README.md` describes the exchange.

use std::io::{BufRead, Read, Write};
use std::process::ExitCode;

use anyhow::Context;
use mootlog::Allow;
use mootlog::fixture::{EndedTest, Fixture};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use crate::serve::ClusterArgs;

const MAX_REQUEST_BYTES: u64 = 1 << 20;
/// The status with which `run --strict`, too, tells of a finding.
const LATE_FAILURE: u8 = 3;

/// Run the cluster of one test, and speak JSON on the standard streams
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Broker 1's port; each further broker takes the next. 0 means any free ones
    #[arg(long, default_value_t = 0)]
    port: u16,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Fail the test unless the verdict is clean
    #[arg(long)]
    strict: bool,
    /// Do not count findings of this kind, from any client or from one; repeatable
    #[arg(long = "allow", value_name = "KIND[:CLIENT]")]
    allowed: Vec<Allow>,
}

/// A line of standard input.
#[derive(Debug, Deserialize)]
#[serde(tag = "do", rename_all = "lowercase")]
enum Request {
    Verdict,
    Judge(EndedTest),
    Close,
}

/// Whether this process was started as a fixture, even with flags that cannot be read.
pub(crate) fn is_asked_for() -> bool {
    std::env::args_os().nth(1).is_some_and(|word| word == "fixture")
}

/// Gives an error to the package, which raises it in the test.
pub(crate) fn complain(message: &str) {
    _ = say(&json!({ "error": message }));
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let orphaned = orphaned();
    let cluster = args.cluster.builder().port(args.port).start_beside(&[])?;
    let mut fixture = Fixture::new(cluster, args.strict, args.allowed);
    let cluster = fixture.cluster().clone();
    crate::block_on(async {
        let endpoint = args.cluster.endpoint().await?;
        let terminated = termination()?;
        cluster.begin_recording()?;
        say(&json!({
            "bootstrap": cluster.bootstrap(),
            "control": endpoint.url(),
            "token": mootlog::control::token()?,
            "client": cluster.client_config(),
            "security_dir": cluster.security_dir().map(|dir| dir.to_string_lossy()),
        }))?;
        tokio::select! {
            answered = answer_requests(&mut fixture) => answered?,
            () = terminated => {}
            () = orphaned => {}
            error = cluster.failure() => Err(error)?,
            never = endpoint.serve(cluster.clone()) => match never {},
        }
        let failure = fixture.late_failure()?;
        failure.iter().for_each(|message| _ = writeln!(std::io::stderr(), "{message}"));
        cluster.end_recording()?;
        Ok(failure.map_or(ExitCode::SUCCESS, |_| LATE_FAILURE.into()))
    })
}

/// Returns at `close`, or when the input ends.
async fn answer_requests(fixture: &mut Fixture) -> anyhow::Result<()> {
    let mut lines = input_lines();
    while let Some(line) = lines.recv().await {
        let verdict = match serde_json::from_slice(&line).context("cannot read the request")? {
            Request::Verdict => fixture.verdict()?,
            Request::Judge(test) => fixture.judge(&test)?,
            Request::Close => break,
        };
        say(&serde_json::to_value(verdict)?)?;
    }
    Ok(())
}

fn say(message: &serde_json::Value) -> std::io::Result<()> {
    crate::print(format_args!("{message}\n"))
}

/// A blocked read cannot be cancelled, so it has a thread that the process does not wait for.
fn input_lines() -> mpsc::Receiver<Vec<u8>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        loop {
            let mut line = Vec::new();
            let read = std::io::stdin().lock().take(MAX_REQUEST_BYTES).read_until(b'\n', &mut line);
            if !matches!(read, Ok(1..)) || sender.blocking_send(line).is_err() {
                break;
            }
        }
    });
    lines
}

/// Resolves when the parent has died. The end of the input would not show that while a fork of the parent holds the pipe.
#[cfg(unix)]
fn orphaned() -> impl Future<Output = ()> {
    use std::os::unix::process::parent_id;
    let parent = parent_id();
    async move {
        while parent_id() == parent {
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
    }
}

#[cfg(not(unix))]
fn orphaned() -> impl Future<Output = ()> {
    std::future::pending()
}

/// Ctrl-C reaches this process too, but is meant for the test runner, which may go on to a debugger or a teardown.
#[cfg(unix)]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // The handler stays in place after its stream is dropped.
    drop(signal(SignalKind::interrupt())?);
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move { _ = terminate.recv().await })
}

#[cfg(not(unix))]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupts = tokio::signal::windows::ctrl_c()?;
    Ok(async move { while interrupts.recv().await.is_some() {} })
}
