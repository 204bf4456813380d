//! Running and shrinking whole plans.

use std::fmt;
use std::sync::Arc;

use mootlog_base::{MonoTime, Probes};
use mootlog_world::Advertised;
use mootlog_world::plan::{Setup, Shrinker, Trigger};

use crate::engine::Simulation;
use crate::journal::Detail;
use crate::outcome::{Failure, Outcome, SimulationError};
use crate::plan::Plan;

/// The most runs that one shrinking takes.
const MAX_SHRINK_RUNS: usize = 3000;

type Prepare = dyn Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync;

/// Runs plans, each in a new [`Simulation`].
#[derive(Clone, Default)]
#[must_use]
pub struct Runner {
    detail: Detail,
    is_harm_only: bool,
    prepare: Option<Arc<Prepare>>,
    /// What the brokers advertise, unless it is the default.
    endpoints: Vec<Advertised>,
    #[cfg(feature = "planted-bugs")]
    bug: Option<mootlog_base::Bug>,
}

impl Runner {
    /// A runner with the built-in checkers, which puts nothing into words.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how much goes into [`Outcome::lines`].
    pub fn detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// Leaves out the models of the brokers' decisions, so that a run fails only once a wrong decision has done harm.
    pub fn harm_only(self) -> Self {
        Self { is_harm_only: true, ..self }
    }

    /// Has `prepare` add actors and checkers to each simulation, before the plan's first instruction.
    pub fn prepare(
        mut self,
        prepare: impl Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync + 'static,
    ) -> Self {
        self.prepare = Some(Arc::new(prepare));
        self
    }

    pub(crate) fn endpoints(self, endpoints: Vec<Advertised>) -> Self {
        Self { endpoints, ..self }
    }

    /// Switches a bug on in every broker and controller.
    #[cfg(feature = "planted-bugs")]
    pub fn plant(self, bug: mootlog_base::Bug) -> Self {
        Self { bug: Some(bug), ..self }
    }

    /// A simulation as a plan with this setup would begin.
    pub fn start(&self, setup: &Setup) -> Result<Simulation, SimulationError> {
        let probes = Probes::default();
        #[cfg(feature = "planted-bugs")]
        self.bug.into_iter().for_each(|bug| probes.plant(bug));
        let mut simulation = Simulation::with_probes(setup, &self.endpoints, probes)?;
        simulation.set_detail(self.detail);
        if self.is_harm_only {
            simulation.judge_harm_only();
        }
        self.prepare.iter().try_for_each(|prepare| prepare(&mut simulation))?;
        Ok(simulation)
    }

    /// Runs a plan to its end or its first failure. An instruction that is refused is passed over.
    pub fn run(&self, plan: &Plan) -> Outcome {
        match self.start(&plan.setup) {
            Ok(mut simulation) => {
                plan.instructions
                    .iter()
                    .any(|it| matches!(simulation.execute(it), Err(SimulationError::Failed(_))));
                simulation.outcome()
            }
            Err(SimulationError::Failed(failure)) => {
                Outcome { failure: Some(*failure), ..Outcome::default() }
            }
            Err(error) => Outcome {
                failure: Some(Failure::new("setup", error.to_string(), MonoTime::ZERO)),
                ..Outcome::default()
            },
        }
    }

    /// A plan with as few instructions and options as were found to fail the same checker. One that passes stays as it is.
    pub fn shrink(&self, plan: &Plan) -> Plan {
        self.shrink_with(plan, |plan| Shrinker::new(plan).changing_actions().changing_setup())
    }

    pub(crate) fn shrink_with(&self, plan: &Plan, shrinker: fn(Plan) -> Shrinker<crate::Action>) -> Plan {
        let runner = self.clone().detail(Detail::Quiet);
        let Some(failure) = runner.run(plan).failure else { return plan.clone() };
        let fails = |plan: &Plan| runner.run(plan).failure.is_some_and(|it| it.checker == failure.checker);
        let mut head = plan.clone();
        head.instructions
            .retain(|it| !matches!(it.trigger, Trigger::At(time) if time > failure.at - MonoTime::ZERO));
        shrinker(if fails(&head) { head } else { plan.clone() }).run(MAX_SHRINK_RUNS, fails)
    }
}

impl fmt::Debug for Runner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runner").field("detail", &self.detail).finish_non_exhaustive()
    }
}
