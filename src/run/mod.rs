//! `mootlog run`: a program, a script and an application against a cluster, and what came of it.

mod app;
mod joined;
pub(crate) mod last_output;
mod page;
mod pipeline;
#[cfg_attr(windows, path = "windows_process.rs")]
mod process;
pub(crate) mod report;
mod script;
mod status;
mod summary;

use std::ffi::{OsStr, OsString};
use std::future::pending;
use std::io;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use page::page;
pub use process::{Signals, act_as_helper};
pub use report::ReportFormat;
pub use script::Script;
pub use summary::{AppSummary, ClusterVerdict, Step, Summary};

use app::App;
use joined::{Joined, Terms};
use process::{Job, SHELL};

use crate::control::Endpoint;
use crate::join::{self, Started};
use crate::{Cluster, FindingKind, Judging};

/// How long the application has to finish its input after the program has ended, unless `--timeout` says.
const PIPELINE_LIMIT: Duration = Duration::from_secs(60);

/// What to run, and how to judge it.
#[derive(Debug)]
pub struct Run {
    /// The program.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// More variables that get the brokers' addresses.
    pub variables: Vec<String>,
    /// A command line to keep running beside the program.
    pub app: Option<OsString>,
    /// The steps to play against the run's own cluster.
    pub script: Script,
    /// How the run is judged, together with what the script says.
    pub judging: Judging,
}

impl Run {
    /// Runs it to the end. When this returns, no process that it started is left.
    pub async fn execute(
        mut self,
        cluster: &Arc<Cluster>,
        endpoint: Endpoint,
        signals: &Signals,
    ) -> anyhow::Result<Summary> {
        self.judging = self.judging.or(self.script.judging.clone());
        let terms = Terms {
            chaos: cluster.chaos()?,
            kafka_version: Some(cluster.first_release()?).filter(|it| *it != crate::Release::default()),
            settings: self.script.setup.settings.clone(),
            is_replicated: self.script.setup.replicated,
            commands: self.script.for_joined.clone(),
            judging: self.judging.clone(),
        };
        let joined = Joined::listen(terms).await?;
        let command = |program: &OsStr| {
            let mut command = Command::new(program);
            command
                .env("KAFKA_BOOTSTRAP_SERVERS", cluster.bootstrap())
                .env("MOOTLOG_CONTROL", endpoint.url());
            command
                .envs(cluster.listeners().map(|(name, bound)| (format!("MOOTLOG_LISTENER_{name}"), bound)));
            command.envs(cluster.security_variables());
            command.env(join::VARIABLE, &joined.invitation);
            command.envs(self.variables.iter().map(|name| (name, cluster.bootstrap())));
            command
        };
        let (mut program, mut shell) = (command(&self.program), command(SHELL[0].as_ref()));
        program.args(&self.arguments);
        shell.arg(SHELL[1]).args(&self.app);
        let app = self.app.is_some().then(|| App::new(shell)).transpose()?;
        app.iter().for_each(|app| cluster.attach_app(app.handler()));
        tokio::spawn(endpoint.serve(cluster.clone()));

        let mut summary = Summary { strict: self.judging.strict, ..Summary::default() };
        let mut test_ended = None;
        let ran = match (self.script.prepare(cluster).await, &app) {
            (Err(failure), _) => {
                summary.failure = Some(failure);
                false
            }
            (Ok(()), None) => self.run_program(&program, cluster, None, signals, &mut summary).await,
            (Ok(()), Some(app)) => {
                let test = async {
                    app.started().await;
                    let ran = self.run_program(&program, cluster, Some(app), signals, &mut summary).await;
                    let inputs = self.script.inputs();
                    if summary.program_status == Some(0) && summary.failure.is_none() && !inputs.is_empty() {
                        let limit = self.judging.timeout.unwrap_or(PIPELINE_LIMIT);
                        tokio::select! {
                            _ = tokio::time::timeout(limit, pipeline::finished(cluster, &inputs)) => {}
                            status = signals.ending() => summary.program_status = Some(status),
                        }
                    }
                    test_ended = pipeline::transactions_ended(cluster).await.ok();
                    app.stop();
                    ran
                };
                tokio::join!(app.keep_running(signals), test).1
            }
        };
        summary.app = app.map(App::summary);
        if ran {
            let started = Started { bootstrap: cluster.bootstrap().into(), seed: cluster.seed() };
            let mut report = cluster.final_report();
            // The application was stopped in the middle of these transactions, which is not its doing.
            if let (Ok(report), Some(end)) = (&mut report, test_ended) {
                report.findings.retain(|it| it.kind != FindingKind::OpenTransaction || it.at < end);
            }
            summary.clusters.push(ClusterVerdict::new(0, started, report));
            summary.clusters.extend(joined.verdicts().await);
        }
        let expects = !self.script.inputs().is_empty();
        summary.unfired = self.script.unfired(cluster, &summary.clusters);
        Ok(summary.judge(&self.judging, expects))
    }

    /// Returns whether the program could be started.
    async fn run_program(
        &mut self,
        program: &Command,
        cluster: &Cluster,
        app: Option<&App>,
        signals: &Signals,
        summary: &mut Summary,
    ) -> bool {
        let began = Instant::now();
        let mut job = match Job::start(program, None, signals).await {
            Ok(job) => job,
            Err(error) => {
                let (status, reason) = match error.kind() {
                    io::ErrorKind::NotFound => (status::NOT_FOUND, "no such program".into()),
                    _ => (status::NOT_RUNNABLE, error.to_string()),
                };
                summary.program_status = Some(status);
                summary.failure = Some(format!("cannot run {:?}: {reason}", self.program));
                return false;
            }
        };
        let ending = async {
            match tokio::time::timeout(self.judging.timeout.unwrap_or(Duration::MAX), job.wait(Some(signals)))
                .await
            {
                Ok(status) => summary.program_status = Some(status?),
                Err(_) => summary.hang = true,
            }
            summary.elapsed_ms = began.elapsed().as_millis() as u64;
            io::Result::Ok(())
        };
        let app_failure = async { if let Some(app) = app { app.failure().await } else { pending().await } };
        summary.failure = tokio::select! {
            biased;
            Err(error) = async { cluster.begin_recording() } => Some(error.to_string()),
            error = cluster.failure() => Some(error.to_string()),
            failure = app_failure => Some(failure),
            played = self.script.play_beside(cluster, ending) => played.err(),
        };
        job.end(signals).await;
        true
    }
}
