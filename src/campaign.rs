//! Many seeds on several threads, reported in order.

use std::ops::{ControlFlow, RangeInclusive};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mootlog_simulation::{Outcome, Runner, draw_plan};

/// How many finished runs a thread may hold while an earlier seed is still running.
const RUNS_AHEAD: usize = 64;

#[derive(Debug)]
pub struct Campaign {
    pub runner: Runner,
    pub seeds: RangeInclusive<u64>,
    pub duration: Option<Duration>,
    pub jobs: Option<usize>,
    /// Even then, only a terminal is shown any.
    pub shows_progress: bool,
}

#[derive(Debug)]
pub struct Run {
    pub seed: u64,
    pub outcome: Outcome,
    pub took: Duration,
}

impl Campaign {
    /// Gives `take` each run in order of seed, until it has had enough or the seeds or the time run out.
    pub fn run(&self, mut take: impl FnMut(Run) -> std::io::Result<ControlFlow<()>>) -> std::io::Result<()> {
        let jobs = self.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let (started, bar) = (Instant::now(), self.progress_bar());
        let result = std::thread::scope(|scope| {
            // Each thread takes every nth seed, so reading them in turn restores the order.
            let start = |first: usize| -> std::io::Result<Receiver<Run>> {
                let (sender, receiver) = sync_channel(RUNS_AHEAD);
                let mut seeds = self.seeds.clone().skip(first).step_by(jobs);
                let work = move || seeds.try_for_each(|seed| sender.send(self.run_seed(seed)).map_err(drop));
                std::thread::Builder::new().spawn_scoped(scope, work).map(|_| receiver)
            };
            let threads = (0..jobs).map(start).collect::<Result<Vec<_>, _>>()?;
            for (done, run) in (1..).zip(threads.iter().cycle().map_while(|thread| thread.recv().ok())) {
                bar.set_position(self.duration.map_or(done, |_| started.elapsed().as_millis() as u64));
                bar.set_message(format!("{done} seeds"));
                let flow = if run.outcome.failure.is_some() { bar.suspend(|| take(run)) } else { take(run) };
                if flow?.is_break() || self.duration.is_some_and(|limit| started.elapsed() >= limit) {
                    break;
                }
            }
            Ok(())
        });
        bar.finish_and_clear();
        result
    }

    fn run_seed(&self, seed: u64) -> Run {
        let started = Instant::now();
        Run { seed, outcome: self.runner.run(&draw_plan(seed)), took: started.elapsed() }
    }

    fn progress_bar(&self) -> ProgressBar {
        let seeds = (self.seeds.end() - self.seeds.start()).saturating_add(1);
        let length =
            self.duration.map_or(seeds, |limit| u64::try_from(limit.as_millis()).unwrap_or(u64::MAX));
        let style =
            ProgressStyle::with_template("{wide_bar} {msg}, {eta} left").expect("the template is sound");
        if self.shows_progress { ProgressBar::new(length).with_style(style) } else { ProgressBar::hidden() }
    }
}
