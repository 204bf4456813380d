//! Many seeds on several threads, reported in order.

use std::io;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use mootlog_simulation::{Guide, Outcome, Plan, Runner, draw_plan};

/// How many finished runs a thread may hold while an earlier seed is still running.
const RUNS_AHEAD: usize = 64;
/// How many plans a guided campaign makes from what it has learned so far.
const ROUND: usize = 50;

type Take<'a> = dyn FnMut(Run) -> io::Result<ControlFlow<()>> + 'a;

#[derive(Debug)]
pub struct Campaign {
    pub runner: Runner,
    pub seeds: RangeInclusive<u64>,
    pub duration: Option<Duration>,
    pub jobs: Option<usize>,
    /// Whether most plans are changed copies of those that reached something rare.
    pub is_guided: bool,
    /// Even then, only a terminal is shown any.
    pub shows_progress: bool,
}

#[derive(Debug)]
pub struct Run {
    pub seed: u64,
    pub plan: Plan,
    pub outcome: Outcome,
    pub took: Duration,
}

impl Campaign {
    /// Gives `take` each run in order of seed, until it has had enough or the seeds or the time run out.
    pub fn run(&self, mut take: impl FnMut(Run) -> io::Result<ControlFlow<()>>) -> io::Result<()> {
        let (started, bar, mut done) = (Instant::now(), self.progress_bar(), 0);
        let mut report = |run: Run| {
            done += 1;
            bar.set_position(self.duration.map_or(done, |_| started.elapsed().as_millis() as u64));
            bar.set_message(format!("{done} seeds"));
            let flow = if run.outcome.failure.is_some() { bar.suspend(|| take(run)) } else { take(run) };
            let is_late = self.duration.is_some_and(|limit| started.elapsed() >= limit);
            flow.map(|flow| if is_late { ControlFlow::Break(()) } else { flow })
        };
        let result = if self.is_guided {
            self.run_guided(&mut report)
        } else {
            self.run_plans(self.seeds.clone(), &draw_plan, &mut report).map(drop)
        };
        bar.finish_and_clear();
        result
    }

    /// The guide learns only between rounds, so that the plans do not depend on the number of threads.
    fn run_guided(&self, take: &mut Take<'_>) -> io::Result<()> {
        let mut guide = Guide::new();
        for first in self.seeds.clone().step_by(ROUND) {
            let seeds = first..=first.saturating_add(ROUND as u64 - 1).min(*self.seeds.end());
            let mut round = Vec::new();
            let mut keep = |run: Run| {
                round.push((run.plan.clone(), run.outcome.clone()));
                take(run)
            };
            if self.run_plans(seeds, &|seed| guide.plan(seed), &mut keep)?.is_break() {
                break;
            }
            round.iter().for_each(|(plan, outcome)| _ = guide.learn(plan, outcome));
        }
        Ok(())
    }

    fn run_plans(
        &self,
        seeds: RangeInclusive<u64>,
        plan_of: &(dyn Fn(u64) -> Plan + Sync),
        take: &mut Take<'_>,
    ) -> io::Result<ControlFlow<()>> {
        let jobs = self.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let run_seed = |seed| {
            let (started, plan) = (Instant::now(), plan_of(seed));
            Run { seed, outcome: self.runner.run(&plan), plan, took: started.elapsed() }
        };
        std::thread::scope(|scope| {
            // Each thread takes every nth seed, so reading them in turn restores the order.
            let start = |first: usize| -> io::Result<Receiver<Run>> {
                let (sender, receiver) = sync_channel(RUNS_AHEAD);
                let mut seeds = seeds.clone().skip(first).step_by(jobs);
                let work = move || seeds.try_for_each(|seed| sender.send(run_seed(seed)).map_err(drop));
                std::thread::Builder::new().spawn_scoped(scope, work).map(|_| receiver)
            };
            let threads = (0..jobs).map(start).collect::<Result<Vec<_>, _>>()?;
            for run in threads.iter().cycle().map_while(|thread| thread.recv().ok()) {
                if take(run)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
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
