//! Hunting a Rust closure, with a cluster in this process for each run.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use mootlog_report::verdict::Outcome;
use mootlog_world::plan::Plan;
use mootlog_world::{Command, Judging};

use super::hunted::Hunted;
use super::options::Hunt;
use super::trial::{Ending, Subject, Trial};
use crate::{Cluster, ClusterBuilder, Error};

const TICK: Duration = Duration::from_millis(20);

type Test = dyn Fn(&Cluster) -> Result<(), String> + Send + Sync;

struct Closure {
    cluster: ClusterBuilder,
    test: Arc<Test>,
}

impl Hunt {
    /// Runs `test` many times, several at once, each on a new cluster. It fails by an error, a panic or a hang.
    ///
    /// Unless told otherwise, topics have three replicas and `min.insync.replicas=2`. A thread cannot be ended from
    /// outside, so a run that hangs keeps its thread and its cluster until the process ends.
    pub fn run<E: Debug>(
        self,
        cluster: ClusterBuilder,
        test: impl Fn(&Cluster) -> Result<(), E> + Send + Sync + 'static,
    ) -> Result<Hunted, Error> {
        let test = Arc::new(move |cluster: &Cluster| test(cluster).map_err(|error| format!("{error:?}")));
        self.search(&Closure { cluster, test }, &AtomicBool::new(false), &|line| {
            tracing::info!("hunt: {line}")
        })
    }
}

impl Subject for Closure {
    fn run(&self, plan: &Plan, stop: &AtomicBool) -> Trial {
        self.try_run(plan, stop).unwrap_or_else(|error| Trial::ended(Ending::Broken(error.to_string())))
    }
}

impl Closure {
    fn try_run(&self, plan: &Plan, stop: &AtomicBool) -> Result<Trial, Error> {
        let (cluster, mut judging) =
            (Arc::new(self.cluster.clone().for_hunt(plan.setup.seed)?.start()?), Judging::default());
        for command in plan.instructions.iter().map(|step| step.action.clone()).chain([Command::Trace]) {
            match command {
                Command::Judge(more) => judging = judging.or(more),
                command => _ = cluster.command(command)?,
            }
        }
        let (began, (running, ended), test, lent) =
            (Instant::now(), channel::<()>(), self.test.clone(), cluster.clone());
        let thread = std::thread::spawn(move || {
            // Dropping it wakes the wait below, also when the test panics.
            let _running = running;
            test(&lent)
        });
        let (ending, output) = loop {
            if ended.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected) {
                break match thread.join() {
                    Ok(Ok(())) => (Ending::Passed, String::new()),
                    Ok(Err(error)) => (Ending::Failed("the test returned an error".into()), error),
                    Err(panic) => {
                        let message = panic
                            .downcast_ref::<String>()
                            .cloned()
                            .or(panic.downcast_ref::<&str>().map(|it| (*it).into()));
                        (Ending::Failed("the test panicked".into()), message.unwrap_or_default())
                    }
                };
            } else if stop.load(Ordering::Relaxed) {
                return Ok(Trial::ended(Ending::Stopped));
            } else if judging.timeout.is_some_and(|limit| began.elapsed() > limit) {
                break (Ending::Hung, String::new());
            }
        };
        let took = began.elapsed();
        let report = judging.apply(cluster.final_report().map_err(Error::invalid)?, ending != Ending::Passed);
        let expects = plan.instructions.iter().any(|step| matches!(step.action, Command::Expect(_)));
        let lacks_input = expects && ending == Ending::Passed && report.seen.inputs == 0;
        let ending =
            if lacks_input { Ending::Failed("the expected pipeline had no input".into()) } else { ending };
        Ok(Trial {
            ending,
            took,
            is_unknown: report.outcome() == Outcome::Unknown,
            reports: vec![(0, report)],
            output,
        })
    }
}
