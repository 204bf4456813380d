//! Runs side by side, started no faster than the machine can take them.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;
use std::time::{Duration, Instant};

use mootlog_world::plan::Plan;

use super::trial::{Ending, Subject, Trial};

/// Runs mostly sleep, so there are many more of them than cores.
const USUAL_JOBS: usize = 40;
/// For tests in this process, whose cost is not known.
const UNMEASURED_JOBS: usize = 8;
/// The share of the processors that runs may use. A test that is starved fails by itself.
const CPU_SHARE: f64 = 0.8;
/// If a busy thread gets less than this share of a processor, as when others use the machine, runs start more slowly.
const FAIR_SHARE: f64 = 0.6;
const PROBE: Duration = Duration::from_millis(12);
/// The longest pause between two starts that a busy machine causes.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// How often a wait looks whether the hunt has been interrupted.
const TICK: Duration = Duration::from_millis(20);

/// Tells a pool's runs apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunId(u64);

pub(super) struct Pool<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    subject: &'env dyn Subject,
    interrupt: &'env AtomicBool,
    /// The most runs at once.
    pub(super) jobs: usize,
    /// Each with the flag that stops it.
    running: BTreeMap<RunId, Arc<AtomicBool>>,
    /// Those that ended while others were waited for.
    ended: VecDeque<(RunId, Trial)>,
    sender: Sender<(RunId, Trial)>,
    receiver: Receiver<(RunId, Trial)>,
    started: u64,
    next_start: Instant,
    /// The recent average of [`processor_share`].
    share: f64,
}

impl<'scope, 'env> Pool<'scope, 'env> {
    pub(super) fn new(
        scope: &'scope Scope<'scope, 'env>,
        subject: &'env dyn Subject,
        interrupt: &'env AtomicBool,
    ) -> Self {
        let ((sender, receiver), running, ended) = (channel(), BTreeMap::new(), VecDeque::new());
        Self {
            scope,
            subject,
            interrupt,
            jobs: 1,
            running,
            ended,
            sender,
            receiver,
            started: 0,
            next_start: Instant::now(),
            share: 1.0,
        }
    }

    /// As many runs as the memory holds, going by those so far.
    pub(super) fn affordable_jobs(&self) -> usize {
        let fitting = |bytes: u64| (crate::memory::default_limit() / (2 * bytes).max(1)) as usize;
        self.subject.usage().map_or(UNMEASURED_JOBS, |usage| fitting(usage.memory_bytes).clamp(1, USUAL_JOBS))
    }

    pub(super) fn runs(&self) -> u64 {
        self.started
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.is_empty() && self.ended.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.running.is_empty() || (self.running.len() < self.jobs && Instant::now() >= self.next_start)
    }

    /// How long to wait before the next start, so that the runs take no more processor time than there is.
    fn pause(&mut self) -> Duration {
        let Some(usage) = self.subject.usage().filter(|_| self.jobs > 1) else { return Duration::ZERO };
        let finished = (self.started - self.running.len() as u64).max(1) as f64;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
        let usual = usage.cpu.div_f64(finished * cores * CPU_SHARE);
        self.share = 0.7 * self.share + 0.3 * processor_share();
        // Squared, so that the pace drops faster than the share and runs do not pile up.
        usual.div_f64((self.share / FAIR_SHARE).clamp(0.01, 1.0).powi(2)).min(usual.max(MAX_PAUSE))
    }

    pub(super) fn start(&mut self, plan: Plan) -> RunId {
        self.next_start = Instant::now() + self.pause();
        self.started += 1;
        let (id, stop, subject, sender) =
            (RunId(self.started), Arc::<AtomicBool>::default(), self.subject, self.sender.clone());
        self.running.insert(id, stop.clone());
        self.scope.spawn(move || _ = sender.send((id, subject.run(&plan, &stop))));
        id
    }

    /// A run that has ended, if one does within a moment.
    pub(super) fn poll(&mut self) -> Option<(RunId, Trial)> {
        self.ended.pop_front().or_else(|| self.receive())
    }

    fn receive(&mut self) -> Option<(RunId, Trial)> {
        if self.is_interrupted() {
            self.stop_all();
        }
        self.receiver.recv_timeout(TICK).ok().inspect(|(id, _)| _ = self.running.remove(id))
    }

    /// Runs these and waits for them. Others that end meanwhile are kept for [`poll`](Self::poll).
    pub(super) fn run_all(&mut self, plans: Vec<Plan>) -> Vec<Trial> {
        self.run_batch(plans, true)
    }

    /// Like [`run_all`](Self::run_all), but starts all at the same moment, so that they collide if they can.
    pub(super) fn run_together(&mut self, plans: Vec<Plan>) -> Vec<Trial> {
        self.run_batch(plans, false)
    }

    fn run_batch(&mut self, plans: Vec<Plan>, is_paced: bool) -> Vec<Trial> {
        let mut trials = vec![Trial::ended(Ending::Stopped); plans.len()];
        let (mut waiting, mut places) = (plans.into_iter().enumerate().peekable(), BTreeMap::new());
        while !places.is_empty() || (waiting.peek().is_some() && !self.is_interrupted()) {
            while let Some((place, plan)) =
                waiting.next_if(|_| (!is_paced || self.has_room()) && !self.is_interrupted())
            {
                places.insert(self.start(plan), place);
            }
            let Some((id, trial)) = self.receive() else { continue };
            match places.remove(&id) {
                Some(place) => trials[place] = trial,
                None => self.ended.push_back((id, trial)),
            }
        }
        trials
    }

    /// Stops every run that is under way, and waits for them.
    pub(super) fn drain(&mut self) {
        self.stop_all();
        while !self.running.is_empty() {
            let ended = self.receive();
            self.ended.extend(ended);
        }
    }

    fn stop_all(&self) {
        self.running.values().for_each(|stop| stop.store(true, Ordering::Relaxed));
    }
}

/// How much of a processor a busy thread gets now, from 0 to 1. A long gap between two readings of the clock is a
/// time in which the thread did not run.
fn processor_share() -> f64 {
    let began = Instant::now();
    let (mut last, mut running) = (began, Duration::ZERO);
    while last - began < PROBE {
        let gap = last.elapsed();
        last += gap;
        running += if gap < Duration::from_micros(200) { gap } else { Duration::ZERO };
    }
    running.div_duration_f64(last - began)
}

/// The scope then waits for the runs, so none outlives the hunt.
impl Drop for Pool<'_, '_> {
    fn drop(&mut self) {
        self.stop_all();
    }
}
