//! Trying faults until one fails the test, and choosing the failure that is most worth reporting.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Halt, REQUEST_TIMEOUT, Search, has_absent_reply};
use crate::Error;
use crate::hunt::candidates::{Candidate, Candidates, faults, is_brief};
use crate::hunt::pool::RunId;
use crate::hunt::sites::Calm;
use crate::hunt::suspect::{Doubt, Suspect, in_words};
use crate::hunt::trial::{Ending, Trial};

/// After a failure that is doubtful or does not repeat reliably, the search goes on for this long to find a better one.
const IMPROVING: Duration = Duration::from_secs(75);
/// The most failures that are kept for later, of the doubtful ones and of the unreliable ones.
const MAX_WAITING: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Its times are from the start of the hunt.
struct Exploration {
    candidates: Candidates,
    running: BTreeMap<RunId, Candidate>,
    /// The failures that have not been repeated yet, each with the time at which it has waited long enough.
    waiting: Vec<(Suspect, Duration)>,
    /// The failures that do not always repeat, the most convincing first, and one for each signature.
    unreliable: Vec<Suspect>,
    /// When to stop starting runs.
    until: Duration,
    /// When progress was last shown.
    told: Duration,
}

impl Search<'_, '_> {
    pub(super) fn explore(&mut self, calm: &Calm) -> Result<(), Halt> {
        let seed = self.hunt.base.setup.seed.unwrap_or(0);
        let mut at = Exploration {
            candidates: Candidates::new(calm, self.hunt.families, self.hunt.longest, seed),
            running: BTreeMap::new(),
            waiting: Vec::new(),
            unreliable: Vec::new(),
            // Slow runs without faults must not use up the time for those with them.
            until: self.hunt.duration.max(self.began.elapsed() + self.hunt.duration / 2),
            told: Duration::ZERO,
        };
        let mut is_over = false;
        while self.wants_failures() && !(is_over && at.waiting.is_empty()) {
            self.show_progress(&mut at);
            is_over |= self.pool.is_interrupted();
            match at.take_due(self.began.elapsed(), is_over) {
                Some(suspect) => self.pursue(suspect, &mut at, calm)?,
                None => is_over |= !self.step(&mut at, calm)?,
            }
        }
        (self.hunted.singles_left, self.hunted.follow_ups_left) = at.candidates.left();
        if let Some((other, _)) =
            at.waiting.iter().find(|(it, _)| !self.known.contains(&it.trial.signature()))
        {
            self.note(format!(
                "it may also fail after {}; --keep-going looks into that",
                in_words(&other.faults)
            ));
        }
        for suspect in at.unreliable {
            if self.wants_failures() && !self.known.contains(&suspect.trial.signature()) {
                self.settle_doubt(suspect, calm)?;
            }
        }
        Ok(())
    }

    fn show_progress(&self, at: &mut Exploration) {
        if self.began.elapsed() >= at.told + PROGRESS_INTERVAL {
            at.told = self.began.elapsed();
            let (seconds, runs) = (at.told.as_secs(), self.pool.runs());
            let (running, reactions) = (at.running.len(), at.candidates.reactions());
            (self.say)(&format!(
                "{seconds}s: {runs} runs, {running} under way, {reactions} different reactions"
            ));
        }
    }

    /// Starts a run, or waits a moment for one to end. Returns false if there is none of either.
    fn step(&mut self, at: &mut Exploration, calm: &Calm) -> Result<bool, Halt> {
        let time_left = at.until.saturating_sub(self.began.elapsed());
        let has_room = !time_left.is_zero() && self.pool.has_room() && !self.pool.is_interrupted();
        match has_room.then(|| at.candidates.next(calm)).flatten() {
            // It would keep the hunt waiting long past its time.
            Some(candidate) if has_absent_reply(&faults(&candidate)) && time_left < REQUEST_TIMEOUT => {
                self.hunted.too_slow += 1
            }
            Some(candidate) => {
                _ = at.running.insert(self.pool.start(self.plan(&faults(&candidate), calm)), candidate)
            }
            None if self.pool.is_idle() => return Ok(false),
            None => {
                if let Some((id, trial)) = self.pool.poll()
                    && let Some(candidate) = at.running.remove(&id)
                    && let Some(suspect) = self.judge(&candidate, trial, &mut at.candidates, calm)?
                {
                    self.line_up(suspect, &candidate, at);
                }
            }
        }
        Ok(true)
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
            Ending::Stopped => {
                candidates.put_back(candidate);
                return Ok(None);
            }
            Ending::Broken(why) => return Err(Error::invalid(why).into()),
            Ending::Passed | Ending::Failed(_) | Ending::Hung => self.hunted.count(candidate, &trial),
        }
        let fired = trial.fired(&faults(candidate));
        if trial.symptom(&fired).is_none() {
            candidates.learn(candidate, &trial, calm);
            return Ok(None);
        }
        if !fired.is_empty() && self.is_librarys_fault(&fired, &trial) {
            return Ok(None);
        }
        if self.known.contains(&trial.signature()) {
            self.hunted.failed_alike += 1;
            return Ok(None);
        }
        if fired.is_empty() {
            return self.check_control(&trial, calm).map(|()| None);
        }
        Ok(Some(Suspect::new(fired, trial)))
    }

    fn line_up(&self, suspect: Suspect, candidate: &Candidate, at: &mut Exploration) {
        let doubt = suspect.doubt();
        let is_alike =
            |it: &Suspect| it.doubt() == doubt && it.trial.signature() == suspect.trial.signature();
        if doubt != Doubt::None
            && (at.waiting.len() >= MAX_WAITING || at.waiting.iter().any(|it| is_alike(&it.0)))
        {
            return;
        }
        if doubt != Doubt::None && at.waiting.is_empty() {
            let symptom = suspect.failure().symptom;
            (self.say)(&format!(
                "{symptom} after {}; looking for a plainer failure first",
                in_words(&suspect.faults)
            ));
        }
        if doubt == Doubt::LongOutage {
            at.candidates.prefer_brief(candidate);
        }
        at.waiting.push((suspect, self.began.elapsed() + IMPROVING));
    }

    /// Repeats a failure, and reports it if it repeats reliably.
    fn pursue(&mut self, suspect: Suspect, at: &mut Exploration, calm: &Calm) -> Result<(), Halt> {
        if self.known.contains(&suspect.trial.signature()) {
            self.hunted.failed_alike += 1;
            return Ok(());
        }
        let suspect = self.confirm(suspect, calm)?;
        if suspect.is_reliable() {
            return self.report(suspect, calm);
        }
        suspect.faults.iter().for_each(|fault| at.candidates.prefer_near(fault));
        if suspect.failed > 0 && !self.hunt.keep_going {
            at.until = at.until.min(self.began.elapsed() + IMPROVING);
        }
        at.unreliable.push(suspect);
        at.unreliable.sort_by_key(|it| Reverse((it.has_proof(), it.failed * 100 / it.reruns.max(1))));
        let mut signatures = BTreeSet::new();
        at.unreliable.retain(|it| signatures.len() < MAX_WAITING && signatures.insert(it.trial.signature()));
        Ok(())
    }
}

impl Exploration {
    /// The least doubtful failure, once there is no more reason to wait for a better one.
    fn take_due(&mut self, now: Duration, is_over: bool) -> Option<Suspect> {
        let (place, doubt) =
            self.waiting.iter().map(|(it, _)| it.doubt()).enumerate().min_by_key(|it| it.1)?;
        let is_single_and_brief = |it: &Candidate| it.len() == 1 && is_brief(it);
        let may_improve = match doubt {
            Doubt::None => false,
            Doubt::LongOutage => {
                self.candidates.has_brief_left() || self.running.values().any(is_single_and_brief)
            }
            Doubt::MayBeMeant => true,
        };
        let has_waited = is_over || now >= self.until || self.waiting.iter().any(|(_, due)| now >= *due);
        (has_waited || !may_improve).then(|| self.waiting.remove(place).0)
    }
}
