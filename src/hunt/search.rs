//! The steps of a hunt: the saved failures, the runs without faults, the search, and what is made of a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use mootlog_report::verdict::{Allow, Finding, FindingKind};
use mootlog_world::plan::{Instruction, Plan, Shrinker};
use mootlog_world::{Command, Injection, On, RuleAction};

use super::candidates::{Candidate, Candidates, faults, outage};
use super::hunted::{Failure, Hunted, Outcome};
use super::options::Hunt;
use super::pool::Pool;
use super::saved;
use super::sites::Calm;
use super::suspect::Suspect;
use super::trial::{Ending, Subject, Trial};
use crate::Error;

/// The least that a run without faults may take before it counts as hung.
const CALM_LIMIT: Duration = Duration::from_secs(120);
/// Java's clients wait 30 seconds for a reply, and librdkafka 60.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// What a client may spend on backing off and finding its brokers again, on top of any timeout.
const BACKOFF: Duration = Duration::from_secs(20);
/// After a failure that is doubtful or does not repeat reliably, the search goes on for this long to find a better one.
const IMPROVING: Duration = Duration::from_secs(75);
/// How often a run without faults may fail among many others, before that counts as the test's own doing.
const MAX_OVERLOADS: u32 = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Why a hunt ends before its search does.
enum Halt {
    Ended(Outcome),
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

struct Search<'scope, 'env> {
    hunt: Hunt,
    subject: &'env dyn Subject,
    pool: Pool<'scope, 'env>,
    say: &'env dyn Fn(&str),
    began: Instant,
    hunted: Hunted,
    /// The signatures of the failures that have been reported.
    known: BTreeSet<String>,
    overloads: u32,
}

impl Hunt {
    /// Hunts until the time is up, something is found or `interrupt` is set. `say` gets lines of progress.
    pub(super) fn search(
        self,
        subject: &dyn Subject,
        interrupt: &AtomicBool,
        say: &dyn Fn(&str),
    ) -> Result<Hunted, Error> {
        std::thread::scope(|scope| {
            let (pool, began) = (Pool::new(scope, subject, interrupt), Instant::now());
            let mut search = Search {
                hunt: self,
                subject,
                pool,
                say,
                began,
                hunted: Hunted::default(),
                known: BTreeSet::new(),
                overloads: 0,
            };
            let outcome = match search.run() {
                Err(Halt::Error(error)) => return Err(error),
                _ if !search.hunted.failures.is_empty() => Outcome::Found,
                _ if search.pool.is_interrupted() => Outcome::Interrupted,
                Err(Halt::Ended(outcome)) => outcome,
                Ok(()) if search.hunted.tried.is_empty() => Outcome::Untested,
                Ok(()) => Outcome::NothingFound,
            };
            let (runs, jobs, elapsed_ms) =
                (search.pool.runs(), search.pool.jobs, began.elapsed().as_millis() as u64);
            Ok(Hunted { outcome, runs, jobs, elapsed_ms, ..search.hunted })
        })
    }
}

impl Search<'_, '_> {
    fn run(&mut self) -> Result<(), Halt> {
        let saved = self.hunt.save.as_deref().map(saved::read).transpose()?.unwrap_or_default();
        // Only a run without faults tells whether a saved failure is the faults' doing.
        let calm = self.run_calm()?;
        if !saved.is_empty() {
            (self.say)(&format!("trying the {} saved failures first", saved.len()));
            let plans = saved
                .iter()
                .flat_map(|faults| [self.plan(faults, &calm), self.plan(faults, &calm)])
                .collect();
            let trials = self.pool.run_all(plans);
            for (faults, trials) in saved.iter().zip(trials.chunks(2)) {
                match trials
                    .iter()
                    .find(|trial| trial.symptom(faults).is_some() && !trial.fired(faults).is_empty())
                {
                    Some(trial) => {
                        let suspect =
                            Suspect { faults: faults.clone(), trial: trial.clone(), failed: 0, reruns: 0 };
                        let suspect = self.repeat(suspect, &calm)?;
                        self.report(suspect, &calm)?;
                    }
                    None => self.hunted.saved_passing += 1,
                }
            }
        }
        if self.hunted.failures.is_empty() || self.hunt.keep_going {
            self.explore(&calm)?;
        }
        Ok(())
    }

    /// Runs the test alone and then side by side, which also shows the names that change from run to run.
    fn run_calm(&mut self) -> Result<Calm, Halt> {
        let limit = self.hunt.duration.max(CALM_LIMIT);
        let mut trials = self.pool.run_all(vec![self.hunt.plan(&[], limit)]);
        if trials[0].ending == Ending::Passed && !self.hunt.judging.strict {
            self.allow_findings_of(&trials[0]);
        }
        self.require_pass(&trials[0])?;
        if trials[0].traces().all(|(_, trace)| trace.requests.is_empty()) {
            return Err(Halt::Ended(Outcome::Untested));
        }
        let jobs = self.hunt.jobs.unwrap_or_else(|| self.pool.affordable_jobs());
        let plan = self.hunt.plan(&[], (5 * trials[0].took + BACKOFF).min(limit));
        let mut copies = self.pool.run_together(vec![plan.clone(); jobs.min(3)]);
        self.pool.jobs = jobs;
        if jobs > 1 && copies.iter().any(|trial| trial.symptom(&[]).is_some()) {
            self.pool.jobs = 1;
            copies = self.pool.run_all(vec![plan; 2]);
            self.note("copies of the test fail side by side, as when they share a port or a database, so it runs one at a time".into());
        }
        copies.iter().try_for_each(|trial| self.require_pass(trial))?;
        trials.extend(copies);
        let calm = Calm::new(&trials);
        let (took, kinds, jobs) = (trials[0].took.as_secs_f64(), calm.classes.len(), self.pool.jobs);
        (self.say)(&format!(
            "it passes without faults in {took:.1}s, and sends {kinds} kinds of request; up to {jobs} runs at a time"
        ));
        Ok(calm)
    }

    /// What the test does when nothing goes wrong is not a fault's doing.
    fn allow_findings_of(&mut self, calm: &Trial) {
        let is_incidental = |it: &&Finding| {
            !it.unavoidable && ![FindingKind::MissingOutput, FindingKind::RepeatedOutput].contains(&it.kind)
        };
        for kind in BTreeSet::from_iter(calm.findings().filter(is_incidental).map(|it| it.kind)) {
            self.hunt.judging.allowed.push(Allow::kind(kind));
            self.note(format!(
                "the verdict finds `{kind}` even without faults, so that is allowed; --strict refuses it"
            ));
        }
    }

    fn require_pass(&mut self, calm: &Trial) -> Result<(), Halt> {
        let mut calm = calm.clone();
        calm.reports
            .iter_mut()
            .for_each(|(_, report)| *report = report.clone().allow(&self.hunt.judging.allowed));
        match (&calm.ending, calm.symptom(&[])) {
            (Ending::Broken(why), _) => Err(Error::invalid(why).into()),
            (Ending::Stopped, _) => Err(Halt::Ended(Outcome::Interrupted)),
            (_, Some(symptom)) => {
                self.hunted.without_faults = Some(Failure::new(&[], &calm, symptom));
                Err(Halt::Ended(Outcome::FailsWithoutFaults))
            }
            (_, None) => Ok(()),
        }
    }

    /// A run in which no fault fired has failed. Unless too many runs at once explain that, the test is flaky.
    fn check_control(&mut self, failed: &Trial, calm: &Calm) -> Result<(), Halt> {
        self.overloads += 1;
        if self.pool.jobs == 1 || self.overloads > MAX_OVERLOADS {
            return self.require_pass(failed);
        }
        let jobs = self.pool.jobs.div_ceil(3);
        self.pool.drain();
        self.pool.jobs = jobs;
        self.note(format!(
            "a run failed with no fault, perhaps because the machine was busy; now up to {jobs} run at a time"
        ));
        self.pool.run_all(vec![self.plan(&[], calm); 2]).iter().try_for_each(|trial| self.require_pass(trial))
    }

    fn explore(&mut self, calm: &Calm) -> Result<(), Halt> {
        let seed = self.hunt.base.setup.seed.unwrap_or(0);
        let mut candidates = Candidates::new(calm, self.hunt.families, self.hunt.longest, seed);
        let (mut running, mut unreliable, mut doubtful) = (BTreeMap::new(), None::<Suspect>, None::<Suspect>);
        // Slow runs without faults must not use up the time for those with them.
        let (mut until, mut told) =
            (self.hunt.duration.max(self.began.elapsed() + self.hunt.duration / 2), Duration::ZERO);
        while !self.pool.is_interrupted() && (self.hunted.failures.is_empty() || self.hunt.keep_going) {
            if self.began.elapsed() >= told + PROGRESS_INTERVAL {
                told = self.began.elapsed();
                let (runs, reactions, waiting) = (self.pool.runs(), candidates.reactions(), running.len());
                (self.say)(&format!(
                    "{}s: {runs} runs, {waiting} under way, {reactions} different reactions",
                    told.as_secs()
                ));
            }
            let time_left = until.saturating_sub(self.began.elapsed());
            let has_room = !time_left.is_zero() && self.pool.has_room();
            match has_room.then(|| candidates.next(calm)).flatten() {
                // It would keep the hunt waiting long past its time.
                Some(candidate) if has_absent_reply(&faults(&candidate)) && time_left < REQUEST_TIMEOUT => {
                    self.hunted.too_slow += 1
                }
                Some(candidate) => {
                    _ = running.insert(self.pool.start(self.plan(&faults(&candidate), calm)), candidate)
                }
                None if self.pool.is_idle() => break,
                None => {
                    let Some((candidate, trial)) =
                        self.pool.poll().and_then(|(id, trial)| Some((running.remove(&id)?, trial)))
                    else {
                        continue;
                    };
                    let Some(suspect) = self.judge(&candidate, trial, &mut candidates, calm)? else {
                        continue;
                    };
                    if suspect.is_doubtful() {
                        doubtful.get_or_insert(suspect);
                        if !self.hunt.keep_going {
                            until = until.min(self.began.elapsed() + IMPROVING);
                        }
                        continue;
                    }
                    let suspect = self.confirm(suspect, calm)?;
                    if suspect.is_reliable() {
                        unreliable.take_if(|it| {
                            it.trial.signature() == suspect.trial.signature() || !self.hunt.keep_going
                        });
                        self.report(suspect, calm)?;
                    } else {
                        suspect.faults.iter().for_each(|fault| candidates.prefer_near(fault));
                        if suspect.failed > 0 && !self.hunt.keep_going {
                            until = until.min(self.began.elapsed() + IMPROVING);
                        }
                        unreliable = unreliable
                            .into_iter()
                            .chain([suspect])
                            .max_by_key(|it| it.failed * 100 / it.reruns.max(1));
                    }
                }
            }
        }
        (self.hunted.singles_left, self.hunted.follow_ups_left) = candidates.left();
        unreliable.map_or(Ok(()), |suspect| self.settle_doubt(suspect, calm))?;
        let Some(suspect) = doubtful.filter(|it| !self.known.contains(&it.trial.signature())) else {
            return Ok(());
        };
        if !self.hunted.failures.is_empty() && !self.hunt.keep_going {
            self.note(format!("it may also fail after {}; --keep-going looks into that", suspect.in_words()));
            return Ok(());
        }
        let suspect = self.confirm(suspect, calm)?;
        if suspect.is_reliable() { self.report(suspect, calm) } else { self.settle_doubt(suspect, calm) }
    }

    /// Counts a run. Returns it if it failed in a new way.
    fn judge(
        &mut self,
        candidate: &Candidate,
        trial: Trial,
        candidates: &mut Candidates,
        calm: &Calm,
    ) -> Result<Option<Suspect>, Halt> {
        match &trial.ending {
            Ending::Stopped => return Ok(None),
            Ending::Broken(why) => return Err(Error::invalid(why).into()),
            Ending::Passed | Ending::Failed(_) | Ending::Hung => self.hunted.count(candidate, &trial),
        }
        let fired = trial.fired(&faults(candidate));
        if trial.symptom(&fired).is_none() {
            candidates.learn(candidate, &trial, calm);
            return Ok(None);
        }
        if self.known.contains(&trial.signature()) {
            self.hunted.failed_alike += 1;
            return Ok(None);
        }
        if fired.is_empty() {
            return self.check_control(&trial, calm).map(|()| None);
        }
        Ok(Some(Suspect { faults: fired, trial, failed: 0, reruns: 0 }))
    }

    fn confirm(&mut self, suspect: Suspect, calm: &Calm) -> Result<Suspect, Halt> {
        (self.say)(&format!("{} after {}; repeating that", suspect.failure().symptom, suspect.in_words()));
        self.repeat(suspect, calm)
    }

    /// Reruns a failure beside a run without faults, and shrinks it. The first attempts at both share a batch,
    /// since every batch of a test that hangs takes a minute.
    fn repeat(&mut self, mut best: Suspect, calm: &Calm) -> Result<Suspect, Halt> {
        let reruns = if self.pool.jobs > 1 { 5 } else { 3 };
        let instructions = best.faults.iter().cloned().map(Command::On).map(Instruction::next).collect();
        let plan: Plan = Plan { setup: Default::default(), instructions };
        let mut shrinker = Shrinker::new(plan).allowing(|plan| !plan.instructions.is_empty());
        let mut own = Some(best.faults.clone());
        loop {
            let smaller = Vec::from_iter(shrinker.candidates(4).iter().map(saved::faults_of));
            let (has_control, sets) =
                (own.is_some(), Vec::from_iter(smaller.iter().cloned().chain(own.take())));
            if sets.is_empty() || self.pool.is_interrupted() {
                return Ok(best);
            }
            let mut plans =
                Vec::from_iter(sets.iter().flat_map(|faults| vec![self.plan(faults, calm); reruns]));
            plans.extend(has_control.then(|| self.plan(&[], calm)));
            let mut trials = self.pool.run_all(plans);
            if let Some(control) = trials.pop_if(|_| has_control).filter(|it| it.symptom(&[]).is_some()) {
                self.check_control(&control, calm)?;
                // The reruns were as short of the machine as that run was.
                own = Some(best.faults.clone());
                continue;
            }
            let mut rerun = Vec::from_iter(
                sets.into_iter()
                    .zip(trials.chunks(reruns))
                    .map(|(faults, trials)| Suspect::of(faults, trials, &best.trial)),
            );
            best = rerun.pop_if(|_| has_control).unwrap_or(best);
            let place =
                rerun.iter().position(|it| it.is_reliable() || (it.failed > 0 && it.failed >= best.failed));
            shrinker.report(place);
            best = place.map(|place| rerun.swap_remove(place)).unwrap_or(best);
        }
    }

    /// Decides whether a failure that seldom repeats is the faults' doing, or the test is flaky.
    fn settle_doubt(&mut self, suspect: Suspect, calm: &Calm) -> Result<(), Halt> {
        let reruns = if self.pool.jobs > 1 { 10 } else { 3 };
        let plans = [&suspect.faults[..], &[]].map(|faults| vec![self.plan(faults, calm); reruns]).concat();
        let trials = self.pool.run_all(plans);
        trials[reruns..]
            .iter()
            .filter(|it| it.ending != Ending::Stopped)
            .try_for_each(|it| self.require_pass(it))?;
        let more = Suspect::of(suspect.faults, &trials[..reruns], &suspect.trial);
        let suspect =
            Suspect { failed: suspect.failed + more.failed, reruns: suspect.reruns + more.reruns, ..more };
        // A finding is evidence by itself, and an interrupted hunt must not hide what it saw.
        if suspect.failed > 0
            || self.pool.is_interrupted()
            || suspect.trial.findings().any(|it| !it.unavoidable)
        {
            return self.report(suspect, calm);
        }
        self.hunted.unrepeated = Some(suspect.failure());
        Ok(())
    }

    fn report(&mut self, suspect: Suspect, calm: &Calm) -> Result<(), Halt> {
        self.known.insert(suspect.trial.signature());
        let mut failure = suspect.failure();
        failure.script = saved::script(&failure, &self.plan(&suspect.faults, calm));
        if let Some(folder) = &self.hunt.save {
            // A folder that cannot be written must not cost the finding.
            match saved::write(folder, &suspect.faults, &failure.script) {
                Ok(path) => (failure.repeat, failure.path) = (self.subject.repeat_command(&path), Some(path)),
                Err(error) => self.note(error.to_string()),
            }
        }
        self.hunted.failures.push(failure);
        Ok(())
    }

    /// A run hangs if it outlasts the runs without faults, each outage, and the timeouts that a client may wait out.
    fn plan(&self, faults: &[On], calm: &Calm) -> Plan {
        let outages: Duration = faults.iter().map(|fault| outage(fault.injection)).sum();
        let has = |wanted: fn(&Injection) -> bool| faults.iter().any(|fault| wanted(&fault.injection));
        let timeouts = [
            (true, calm.session_timeout),
            (has_absent_reply(faults), REQUEST_TIMEOUT + calm.session_timeout),
            (
                has(|it| matches!(it, Injection::KillApp(_) | Injection::PauseApp(..))),
                calm.transaction_timeout,
            ),
        ];
        let timeout =
            timeouts.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| it).max().unwrap_or_default();
        let limit = 3 * calm.took + 2 * outages + timeout + BACKOFF;
        self.hunt.plan(faults, Duration::from_secs(limit.as_secs() + 1))
    }

    fn note(&mut self, note: String) {
        (self.say)(&note);
        self.hunted.notes.push(note);
    }
}

fn has_absent_reply(faults: &[On]) -> bool {
    faults.iter().any(|fault| matches!(fault.injection, Injection::Request(RuleAction::NoReply, _)))
}
