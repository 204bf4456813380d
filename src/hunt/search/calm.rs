//! The runs without faults, which must pass.

use std::collections::BTreeSet;
use std::time::Duration;

use mootlog_report::verdict::{Allow, Finding, FindingKind};
use mootlog_world::Command;

use super::{BACKOFF, Halt, Search};
use crate::Error;
use crate::hunt::hunted::{Failure, Outcome};
use crate::hunt::sites::Calm;
use crate::hunt::trial::{Ending, Trial};

/// The least that a run without faults may take before it counts as hung.
const CALM_LIMIT: Duration = Duration::from_secs(120);
/// How often a run without faults may fail among many others, before that counts as the test's own doing.
const MAX_OVERLOADS: u32 = 2;

impl Search<'_, '_> {
    /// Runs the test alone and then side by side, which also shows the names that change from run to run.
    pub(super) fn run_calm(&mut self) -> Result<Calm, Halt> {
        let limit = self.hunt.duration.max(CALM_LIMIT);
        let mut trials = self.pool.run_all(vec![self.hunt.plan(&[], limit)]);
        // What the test does when nothing goes wrong is not a fault's doing.
        let is_incidental = |it: &&Finding| !it.unavoidable && !it.kind.is_about_pipeline();
        let mut incidental = BTreeSet::new();
        if trials[0].ending == Ending::Passed && !self.hunt.judging.strict {
            incidental.extend(trials[0].findings().filter(is_incidental).map(|it| it.kind));
        }
        let given = self.hunt.judging.allowed.len();
        self.hunt.judging.allowed.extend(incidental.iter().copied().map(Allow::kind));
        self.require_pass(&trials[0])?;
        if trials[0].traces().all(|(_, trace)| trace.requests.is_empty()) {
            return Err(Halt::Ended(Outcome::Untested));
        }
        self.require_judgement(&trials[0])?;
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
        self.hunt.judging.allowed.truncate(given);
        incidental.into_iter().for_each(|kind| self.allow_as_in(&trials, kind, &calm));
        let (took, kinds, jobs) = (trials[0].took.as_secs_f64(), calm.classes.len(), self.pool.jobs);
        (self.say)(&format!(
            "it passes without faults in {took:.1}s, and sends {kinds} kinds of request; up to {jobs} runs at a time"
        ));
        Ok(calm)
    }

    /// Allows a kind of finding for the clients that have it without faults, or for all if their names change.
    fn allow_as_in(&mut self, trials: &[Trial], kind: FindingKind, calm: &Calm) {
        let reports = trials.iter().flat_map(|trial| &trial.reports);
        let findings = reports.flat_map(|(_, report)| report.findings.iter().chain(&report.allowed));
        let clients = BTreeSet::from_iter(findings.filter(|it| it.kind == kind).map(|it| &it.client_id));
        let allows = if clients.iter().all(|name| calm.always_has(name)) {
            Vec::from_iter(clients.into_iter().map(|name| Allow::kind(kind).client(name)))
        } else {
            vec![Allow::kind(kind)]
        };
        for allow in allows {
            self.note(format!(
                "the verdict finds `{allow}` even without faults, so that is allowed; --strict refuses it"
            ));
            self.hunt.judging.allowed.push(allow);
        }
    }

    /// If the verdict is to decide, and cannot even without faults, no run could fail.
    fn require_judgement(&mut self, calm: &Trial) -> Result<(), Halt> {
        let reasons = Vec::from_iter(calm.reports.iter().flat_map(|(_, report)| report.missing.clone()));
        let expects =
            self.hunt.base.instructions.iter().any(|step| matches!(step.action, Command::Expect(_)));
        if (expects && !reasons.is_empty()) || (self.hunt.judging.strict && calm.is_unknown) {
            self.hunted.unknown += 1;
            reasons.into_iter().for_each(|reason| self.note(reason));
            return Err(Halt::Ended(Outcome::Untested));
        }
        Ok(())
    }

    pub(super) fn require_pass(&mut self, calm: &Trial) -> Result<(), Halt> {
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
    pub(super) fn check_control(&mut self, failed: &Trial, calm: &Calm) -> Result<(), Halt> {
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
}
