//! Repeating, shrinking and saving a failure.

use mootlog_world::Command;
use mootlog_world::plan::{Instruction, Plan, Shrinker};

use super::{Halt, Search};
use crate::hunt::saved;
use crate::hunt::sites::Calm;
use crate::hunt::suspect::{Suspect, in_words};
use crate::hunt::trial::Ending;

impl Search<'_, '_> {
    pub(super) fn confirm(&mut self, suspect: Suspect, calm: &Calm) -> Result<Suspect, Halt> {
        (self.say)(&format!(
            "{} after {}; repeating that",
            suspect.failure().symptom,
            in_words(&suspect.faults)
        ));
        self.repeat(suspect, calm)
    }

    /// Reruns a failure beside a run without faults, and shrinks it. The first attempts at both share a batch,
    /// since every batch of a test that hangs takes a minute.
    pub(super) fn repeat(&mut self, mut best: Suspect, calm: &Calm) -> Result<Suspect, Halt> {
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
    pub(super) fn settle_doubt(&mut self, mut suspect: Suspect, calm: &Calm) -> Result<(), Halt> {
        suspect = self.rerun_beside_controls(suspect, calm)?;
        // One more failure may be chance, so that needs a second.
        if suspect.failed == 1 && !suspect.has_proof() {
            suspect = self.rerun_beside_controls(suspect, calm)?;
        }
        // An interrupted hunt must not hide what it saw.
        if suspect.failed > 1 || suspect.has_proof() || self.pool.is_interrupted() {
            return self.report(suspect, calm);
        }
        self.hunted.unrepeated = Some(suspect.failure());
        Ok(())
    }

    fn rerun_beside_controls(&mut self, suspect: Suspect, calm: &Calm) -> Result<Suspect, Halt> {
        let reruns = if self.pool.jobs > 1 { 10 } else { 4 };
        let plans = [&suspect.faults[..], &[]].map(|faults| vec![self.plan(faults, calm); reruns]).concat();
        let trials = self.pool.run_all(plans);
        trials[reruns..]
            .iter()
            .filter(|it| it.ending != Ending::Stopped)
            .try_for_each(|it| self.require_pass(it))?;
        let more = Suspect::of(suspect.faults, &trials[..reruns], &suspect.trial);
        Ok(Suspect { failed: suspect.failed + more.failed, reruns: suspect.reruns + more.reruns, ..more })
    }

    pub(super) fn report(&mut self, suspect: Suspect, calm: &Calm) -> Result<(), Halt> {
        self.known.insert(suspect.trial.signature());
        let mut failure = suspect.failure();
        failure.plan = self.plan(&suspect.faults, calm);
        failure.script = saved::script(&failure);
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
}
