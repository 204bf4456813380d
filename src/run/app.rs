//! `--app`: the application under test, which runs beside the program and is started again whenever it ends.

use std::io::{self, PipeWriter};
use std::process::Command;
use std::time::Duration;

use mootlog_world::AppAction;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::last_output::LastOutput;
use super::process::{Job, Signals, Tree};
use super::status::{NOT_FOUND, NOT_RUNNABLE};
use super::summary::AppSummary;

const KEPT_OUTPUT_BYTES: usize = 64 << 10;
/// The least time between two starts of a copy that ends by itself, so that one which crashes at once does not spin.
const START_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct App {
    program: Command,
    state: watch::Sender<State>,
    output: PipeWriter,
    last_output: LastOutput,
}

/// Commands are aimed at the first copy.
#[derive(Debug, Default)]
struct State {
    /// None between an end and the next start.
    first: Option<Tree>,
    paused_until: Option<Instant>,
    is_doubled: bool,
    is_over: bool,
    failure: Option<String>,
    summary: AppSummary,
}

impl App {
    pub(super) fn new(program: Command) -> io::Result<Self> {
        let (last_output, output) = LastOutput::keep(KEPT_OUTPUT_BYTES)?;
        Ok(Self { program, state: watch::Sender::default(), output, last_output })
    }

    /// What carries out the commands. A kill or a pause has been sent when it returns, so that it lands between
    /// two requests.
    pub(super) fn handler(&self) -> impl Fn(AppAction) + Send + 'static {
        let state = self.state.clone();
        move |action| {
            state.send_modify(|state| match action {
                AppAction::Kill => {
                    state.paused_until = None;
                    state.first.take().into_iter().for_each(Tree::kill);
                }
                AppAction::Pause(time) => {
                    // A longer time could overflow the clock.
                    let until = Instant::now() + time.min(Duration::from_secs(u32::MAX.into()));
                    state.paused_until = state.paused_until.max(Some(until));
                    state.first.iter().for_each(|tree| tree.set_paused(true));
                }
                AppAction::Double => state.is_doubled = true,
            })
        }
    }

    /// Keeps the application running until [`stop`](Self::stop), and then ends its processes.
    pub(super) async fn keep_running(&self, signals: &Signals) {
        let second = async {
            self.until(|state| state.is_doubled || state.is_over).await;
            self.keep_copy_running(false, signals).await;
        };
        tokio::join!(self.keep_copy_running(true, signals), second, self.end_pauses());
    }

    /// Resolves once the first copy has been started.
    pub(super) async fn started(&self) {
        self.until(|state| state.summary.starts > 0 || state.is_over).await;
    }

    /// Resolves if the application cannot be run.
    pub(super) async fn failure(&self) -> String {
        self.until(|state| state.failure.is_some()).await;
        self.state.borrow().failure.clone().unwrap_or_default()
    }

    pub(super) fn stop(&self) {
        self.state.send_modify(|state| state.is_over = true);
    }

    pub(super) fn summary(self) -> AppSummary {
        drop(self.output);
        AppSummary { output: self.last_output.into_text(), ..self.state.borrow().summary.clone() }
    }

    async fn keep_copy_running(&self, is_first: bool, signals: &Signals) {
        loop {
            self.until(|state| state.is_over || !is_first || state.paused_until.is_none()).await;
            if self.state.borrow().is_over {
                return;
            }
            if let Err(error) = self.run_once(is_first, signals).await {
                let failure = Some(format!("cannot run the application: {error}"));
                self.state.send_modify(|state| (state.failure, state.is_over) = (failure, true));
            }
        }
    }

    async fn run_once(&self, is_first: bool, signals: &Signals) -> io::Result<()> {
        let (began, mut job) =
            (Instant::now(), Job::start(&self.program, Some(&self.output), signals).await?);
        let tree = Some(job.tree());
        self.state.send_modify(|state| {
            state.summary.starts += 1;
            if is_first {
                state.first = tree;
                tree.iter().filter(|_| state.paused_until.is_some()).for_each(|it| it.set_paused(true));
            }
        });
        let ended = tokio::select! {
            status = job.wait(None) => status.map(Some),
            () = self.until(|state| state.is_over) => Ok(None),
        };
        let mut was_killed = false;
        self.state.send_modify(|state| was_killed = is_first && state.first.take().is_none());
        job.end(signals).await;
        let Some(status) = ended? else { return Ok(()) };
        self.state.send_modify(|state| state.summary.last_status = Some(status));
        if matches!(status, NOT_RUNNABLE | NOT_FOUND) {
            return Err(io::Error::other(format!("the shell ended with status {status}")));
        }
        if !was_killed {
            _ = tokio::time::timeout_at(began + START_INTERVAL, self.until(|state| state.is_over)).await;
        }
        Ok(())
    }

    async fn end_pauses(&self) {
        while !self.state.borrow().is_over {
            let until = self.state.borrow().paused_until;
            tokio::select! {
                () = self.until(|state| state.is_over || state.paused_until != until) => {}
                () = sleep_until(until.unwrap_or_else(Instant::now)), if until.is_some() => {
                    self.state.send_modify(|state| {
                        if state.paused_until.take_if(|it| Some(*it) == until).is_some() {
                            state.first.iter().for_each(|tree| tree.set_paused(false));
                        }
                    });
                }
            }
        }
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        _ = self.state.subscribe().wait_for(holds).await;
    }
}
