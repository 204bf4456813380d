//! The steps of a hunt: the saved failures, the runs without faults, the search, and what is made of a failure.

mod calm;
mod confirm;
mod explore;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use mootlog_world::plan::Plan;
use mootlog_world::{Family, Injection, On, RuleAction};

use super::hunted::{Failure, Hunted, Outcome};
use super::library_bugs;
use super::options::Hunt;
use super::pool::Pool;
use super::saved;
use super::sites::Calm;
use super::suspect::{Suspect, in_words};
use super::trial::{Subject, Trial};
use crate::Error;

/// Java's clients wait 30 seconds for a reply, and librdkafka 60.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// What a client may spend on backing off and finding its brokers again, on top of any timeout.
const BACKOFF: Duration = Duration::from_secs(20);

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
        mut self,
        subject: &dyn Subject,
        interrupt: &AtomicBool,
        say: &dyn Fn(&str),
    ) -> Result<Hunted, Error> {
        if !subject.has_app() {
            // `default` and `all` have it too, so only a list without `requests` shows that it was asked for.
            if self.families.contains(Family::App) && !self.families.contains(Family::Requests) {
                return Err(Error::invalid("the family app needs an application: give --app"));
            }
            self.families = self.families.without(Family::App);
        }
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
            self.try_saved(&saved, &calm)?;
        }
        if self.wants_failures() {
            self.explore(&calm)?;
        }
        Ok(())
    }

    fn try_saved(&mut self, saved: &[Vec<On>], calm: &Calm) -> Result<(), Halt> {
        (self.say)(&format!("trying the {} saved failures first", saved.len()));
        let plans =
            saved.iter().flat_map(|faults| [self.plan(faults, calm), self.plan(faults, calm)]).collect();
        let trials = self.pool.run_all(plans);
        for (faults, trials) in saved.iter().zip(trials.chunks(2)) {
            let met = Vec::from_iter(trials.iter().filter(|trial| !trial.fired(faults).is_empty()));
            match met.iter().find(|trial| trial.symptom(faults).is_some()) {
                Some(trial) if self.is_librarys_fault(faults, trial) => {}
                Some(trial) => {
                    let suspect = self.repeat(Suspect::new(faults.clone(), (*trial).clone()), calm)?;
                    if suspect.is_reliable() {
                        self.report(suspect, calm)?
                    } else {
                        self.settle_doubt(suspect, calm)?
                    }
                }
                None if !met.is_empty() => self.hunted.saved_passing += 1,
                None if self.pool.is_interrupted() => {}
                None => self.note(format!(
                    "a saved failure tests nothing, as its request never came: {}",
                    in_words(faults)
                )),
            }
        }
        Ok(())
    }

    /// Whether a known bug of a client library accounts for a failed run, which is then told of but does not count.
    fn is_librarys_fault(&mut self, faults: &[On], trial: &Trial) -> bool {
        let Some(bug) = library_bugs::behind(trial).filter(|_| !self.hunt.judging.strict) else {
            return false;
        };
        let known = self.hunted.library_bugs.entry(bug.description);
        known.or_insert_with(|| Failure::new(faults, trial, trial.symptom(faults).unwrap_or_default()));
        true
    }

    fn wants_failures(&self) -> bool {
        self.hunted.failures.is_empty() || self.hunt.keep_going
    }

    /// A run hangs if it outlasts the runs without faults, each outage, and the timeouts that a client may wait out.
    fn plan(&self, faults: &[On], calm: &Calm) -> Plan {
        let outages: Duration = faults.iter().map(|fault| fault.injection.outage()).sum();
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
