//! Running seeds, checking that they repeat, and shrinking the one that fails.

use std::fmt;
use std::time::Duration;

use mootlog_base::{MonoTime, Rng};
use mootlog_report::verdict::Finding;
use mootlog_world::line::Syntax;
use mootlog_world::plan::Shrinker;
use mootlog_world::{Command, Families};

use super::{SimulationBuilder, faults};
use crate::actor::{ActorStep, first_difference};
use crate::engine::Simulation;
use crate::outcome::{Failure, Outcome, SimulationError};
use crate::plan::{Instruction, Plan, Scenario, SimulatorAction};
use crate::runner::Runner;
use crate::scenario::Played;

/// A seed that fails, reduced to the faults that matter. It displays as a report for people.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Counterexample {
    /// The seed.
    pub seed: u64,
    /// How the reduced run fails. The checker is the one that the seed's own run failed.
    pub failure: Failure,
    /// The reduced run as a scenario file with its output, for [`SimulationBuilder::play`].
    pub scenario: String,
    /// How many faults and repairs it has.
    pub steps: usize,
    /// What the verdict finds in the reduced run.
    pub findings: Vec<Finding>,
}

/// One run of a seed.
struct Run {
    plan: Plan,
    outcome: Outcome,
    steps: Vec<ActorStep>,
}

impl SimulationBuilder {
    /// Runs one seed once, with its faults. The error is a mistake in this builder.
    pub fn run_seed(&self, seed: u64) -> Result<Outcome, SimulationError> {
        Ok(self.run(seed, &self.runner()?)?.outcome)
    }

    /// Runs the seeds, and panics with the [`Counterexample`] of the first that fails.
    #[track_caller]
    pub fn assert_passes(&self, seeds: impl IntoIterator<Item = u64>) {
        match self.search(seeds) {
            Ok(None) => {}
            Ok(Some(counterexample)) => panic!("{counterexample}"),
            Err(error) => panic!("the simulation cannot start: {error}"),
        }
    }

    /// Runs the seeds until one fails, and shrinks that one. The error is a mistake in this builder.
    ///
    /// A seed that [does not repeat](Self::rerun_every) fails as `unrepeatable`, and is not shrunk.
    pub fn search(
        &self,
        seeds: impl IntoIterator<Item = u64>,
    ) -> Result<Option<Counterexample>, SimulationError> {
        let runner = self.runner()?;
        for (place, seed) in seeds.into_iter().enumerate() {
            let run = self.run(seed, &runner)?;
            let is_sampled = |every| run.outcome.failure.is_some() || place % every == 0;
            let mut uncontrolled = run.escape();
            if uncontrolled.is_none() && self.rerun_every > 0 && is_sampled(self.rerun_every) {
                let again = self.run(seed, &runner)?;
                uncontrolled = again.escape().or_else(|| run.difference_from(&again));
            }
            if let Some(failure) = uncontrolled {
                return Ok(Some(Counterexample::bare(seed, &run.plan, failure)));
            } else if let Some(failure) = run.outcome.failure {
                return Ok(Some(Counterexample::shrunk(seed, &run.plan, failure, &runner)));
            }
        }
        Ok(None)
    }

    fn run(&self, seed: u64, runner: &Runner) -> Result<Run, SimulationError> {
        let mut plan = Plan { setup: self.setup(seed)?, instructions: Vec::new() };
        let mut simulation = match runner.start(&plan.setup) {
            Ok(simulation) => simulation,
            Err(SimulationError::Failed(failure)) => {
                let outcome = Outcome { failure: Some(*failure), ..Outcome::default() };
                return Ok(Run { plan, outcome, steps: Vec::new() });
            }
            Err(error) => return Err(error),
        };
        // The two kinds together could be more than Kafka survives, so a seed has one or the other.
        let ((timed, families), start) = (self.chosen_faults(), simulation.now() - MonoTime::ZERO);
        if families == Families::default()
            || (!timed.is_empty() && Rng::new(seed, "kind of faults").one_in(4))
        {
            plan.instructions = faults::draw(self, timed, seed, start);
            simulation.follow(&plan);
        } else {
            let end = Duration::from_millis((start + self.duration).as_millis() as u64);
            let finish = Instruction::next(SimulatorAction::Finish { without: None });
            plan.instructions = vec![Instruction::at(end, SimulatorAction::Drain), finish];
            simulation.guard(|it| it.aim_faults(families, self.longest));
            simulation.follow(&plan);
            plan.instructions
                .splice(..0, simulation.fired().into_iter().map(Command::On).map(Instruction::next));
        }
        Ok(Run {
            plan,
            outcome: simulation.outcome(),
            steps: simulation.env.steps.take().unwrap_or_default(),
        })
    }
}

impl Simulation {
    fn follow(&mut self, plan: &Plan) {
        plan.instructions.iter().any(|it| matches!(self.execute(it), Err(SimulationError::Failed(_))));
    }
}

impl Run {
    fn escape(&self) -> Option<Failure> {
        self.outcome.failure.clone().filter(|failure| failure.checker == Failure::ESCAPE)
    }

    fn difference_from(&self, other: &Self) -> Option<Failure> {
        let (at, how) = first_difference(&self.steps, &other.steps).or_else(|| {
            let [one, other] = [self, other].map(|run| &run.outcome);
            let ending =
                |it: &Outcome| (it.digest, it.failure.as_ref().map(|failure| failure.checker.clone()));
            let words = |it: &Outcome| it.failure.as_ref().map_or("it passes".into(), Failure::to_string);
            let how = format!("at the end: in one, {}; in the other, {}", words(one), words(other));
            (ending(one) != ending(other)).then_some((MonoTime::ZERO + one.simulated, how))
        })?;
        let evidence = format!(
            "two runs of this seed first differ {how}. Something outside the simulation decides that, such as a \
             static or an Arc that outlives a run, a file, another thread, or a hash table that is seeded by an address"
        );
        Some(Failure::new("unrepeatable", evidence, at))
    }
}

impl Counterexample {
    fn bare(seed: u64, plan: &Plan, failure: Failure) -> Self {
        let steps =
            plan.instructions.iter().filter(|it| !["drain", "finish"].contains(&it.action.verb())).count();
        Self { seed, failure, scenario: plan.to_string(), steps, findings: Vec::new() }
    }

    fn shrunk(seed: u64, plan: &Plan, failure: Failure, runner: &Runner) -> Self {
        // The user's cluster is part of the test, and a failure on another would be another failure.
        let mut shrunk = runner.shrink_with(plan, |plan| Shrinker::new(plan).changing_actions());
        // Kept as a regression test, the story must still reach the checks once this failure is gone.
        let is_finish = |it: &Instruction| it.action.verb() == "finish";
        if !shrunk.instructions.iter().any(is_finish) {
            shrunk.instructions.extend(plan.instructions.iter().filter(|it| is_finish(it)).cloned());
        }
        let bare = Self::bare(seed, &shrunk, failure);
        match Scenario::parse(bare.scenario.as_bytes()).and_then(|scenario| runner.play(&scenario)) {
            Ok(Played { text, outcome: Outcome { failure: Some(failure), findings, .. }, .. }) => {
                Self { failure, scenario: text, findings, ..bare }
            }
            // An actor that fails as it starts leaves no story to tell.
            Ok(_) | Err(_) => bare,
        }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {}\n\n{}", self.seed, self.failure, self.scenario)?;
        self.findings.iter().filter(|it| !it.unavoidable).try_for_each(|finding| write!(f, "\n{finding}"))
    }
}
