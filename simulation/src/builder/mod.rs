//! A deterministic test of someone else's actors.

mod faults;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::MonoTime;
use mootlog_world::line::Syntax;
use mootlog_world::plan::{Latency, ScenarioError, Setup, Shrinker};
use mootlog_world::{Command, TopicSpec};

pub use faults::Fault;

use crate::actor::Actor;
use crate::engine::{Aftermath, Simulation, UserCode};
use crate::outcome::{Failure, SimulationError};
use crate::plan::{Instruction, Plan, Scenario};
use crate::runner::Runner;
use crate::scenario::Played;

type Spawn = Arc<dyn Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync>;

/// A cluster, your actors and your checks. Each seed runs them under different timing and faults.
///
/// A run starts the cluster, creates the topics and starts the actors. [Faults](Fault) then strike for the
/// [duration](Self::duration). After that everything is mended, each actor finishes its
/// [pending](Actor::pending) work, and the [checks](Self::check) judge what is left.
#[derive(Clone)]
#[must_use]
pub struct SimulationBuilder {
    brokers: usize,
    settings: Vec<(String, String)>,
    topics: Vec<TopicSpec>,
    spawns: Vec<Spawn>,
    user_code: UserCode,
    faults: Vec<Fault>,
    duration: Duration,
}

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
}

impl Simulation {
    /// Begins a test with three brokers and every [`Fault`], for five simulated seconds.
    pub fn builder() -> SimulationBuilder {
        let (settings, topics, spawns, user_code) = Default::default();
        let (faults, duration) = (Fault::ALL.to_vec(), Duration::from_secs(5));
        SimulationBuilder { brokers: 3, settings, topics, spawns, user_code, faults, duration }
    }
}

impl SimulationBuilder {
    /// Sets the number of brokers. Their ids start at 1.
    pub fn brokers(self, brokers: usize) -> Self {
        Self { brokers, ..self }
    }

    /// Sets one of Kafka's broker settings.
    pub fn config(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.settings.push((key.into(), value.to_string()));
        self
    }

    /// Adds a topic.
    pub fn topic(self, name: &str, partitions: i32, replicas: i16) -> Self {
        self.topic_with(TopicSpec::new(name).partitions(partitions).replication_factor(replicas))
    }

    /// Adds a topic with settings or an assignment of its own.
    pub fn topic_with(mut self, topic: TopicSpec) -> Self {
        self.topics.push(topic);
        self
    }

    /// Adds an actor, under a name of one word. `make` is called in every run, and again after each crash.
    pub fn actor<A: Actor>(mut self, name: &str, make: impl Fn() -> A + Send + Sync + 'static) -> Self {
        self.user_code.actors.push(name.into());
        let (name, make) = (name.to_owned(), Arc::new(make));
        self.spawns.push(Arc::new(move |simulation| {
            let make = make.clone();
            simulation.spawn(&name, move || make())
        }));
        self
    }

    /// Adds a check of the end of each run. Its error is the evidence of a [`Failure`] of this name.
    pub fn check(
        mut self,
        name: &str,
        check: impl Fn(&Aftermath<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.user_code.checks.push((name.into(), Arc::new(check)));
        self
    }

    /// Draws only from these faults.
    pub fn faults(self, faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { faults: faults.into_iter().collect(), ..self }
    }

    /// Sets how long faults strike, in simulated time and at most an hour. Make it about as long as the actors work.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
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
    pub fn search(
        &self,
        seeds: impl IntoIterator<Item = u64>,
    ) -> Result<Option<Counterexample>, SimulationError> {
        let runner = self.runner();
        for seed in seeds {
            let mut plan = Plan { setup: self.setup(seed)?, instructions: Vec::new() };
            let failed = match runner.start(&plan.setup) {
                Ok(mut simulation) => {
                    plan.instructions = faults::draw(self, seed, simulation.now() - MonoTime::ZERO);
                    simulation.follow(&plan)
                }
                Err(SimulationError::Failed(failure)) => Some(*failure),
                Err(error) => return Err(error),
            };
            if let Some(failure) = failed {
                return Ok(Some(Counterexample::of(seed, &plan, failure, &runner)));
            }
        }
        Ok(None)
    }

    /// Plays a scenario with these topics, actors and checks. The cluster is the scenario's.
    pub fn play(&self, scenario: &str) -> Result<Played, ScenarioError> {
        self.runner().play(&Scenario::parse(scenario.as_bytes())?)
    }

    /// Starts the cluster and the actors with a seed's timing and no faults, to be [run](Simulation::run) by hand.
    pub fn start(&self, seed: u64) -> Result<Simulation, SimulationError> {
        self.runner().start(&self.setup(seed)?)
    }

    fn setup(&self, seed: u64) -> Result<Setup, SimulationError> {
        if let Some(name) =
            self.user_code.actors.iter().find(|it| it.is_empty() || it.contains(char::is_whitespace))
        {
            return Err(SimulationError::Malformed(format!("{name:?} is not one word")));
        } else if let Some((key, _)) = self.settings.iter().find(|(key, _)| !key.contains('.')) {
            return Err(SimulationError::Malformed(format!("{key:?} is not a broker setting")));
        } else if self.duration > faults::MAX_DURATION {
            return Err(SimulationError::Malformed(format!("{:?} is over an hour", self.duration)));
        }
        let up_to = |millis| Some(Latency(Duration::ZERO..=Duration::from_millis(millis)));
        Ok(Setup {
            brokers: Some(self.brokers),
            seed: Some(seed),
            latency: up_to(1),
            client_latency: up_to(2),
            settings: self.settings.clone(),
            ..Setup::default()
        })
    }

    /// The topics are no part of the plan, so that shrinking cannot take them away.
    fn runner(&self) -> Runner {
        let (topics, spawns, user_code) = (self.topics.clone(), self.spawns.clone(), self.user_code.clone());
        Runner::new().prepare(move |simulation| {
            simulation.user_code = user_code.clone();
            topics.iter().try_for_each(|it| {
                simulation.execute(&Instruction::next(Command::CreateTopic(it.clone())))
            })?;
            simulation.attempt(|simulation| spawns.iter().try_for_each(|spawn| spawn(simulation)))
        })
    }
}

impl Simulation {
    fn follow(&mut self, plan: &Plan) -> Option<Failure> {
        plan.instructions.iter().find_map(|instruction| match self.execute(instruction) {
            Err(SimulationError::Failed(failure)) => Some(*failure),
            _ => None,
        })
    }
}

impl Counterexample {
    fn of(seed: u64, plan: &Plan, failure: Failure, runner: &Runner) -> Self {
        // The user's cluster is part of the test, and a failure on another would be another failure.
        let plan = runner.shrink_with(plan, |plan| Shrinker::new(plan).changing_actions());
        let steps = plan.instructions.iter().filter(|it| it.action.verb() != "finish").count();
        // An actor that fails as it starts leaves no story to tell.
        let bare = plan.to_string();
        match Scenario::parse(bare.as_bytes()).and_then(|scenario| runner.play(&scenario)) {
            Ok(Played { text, outcome, .. }) => {
                Self { seed, failure: outcome.failure.unwrap_or(failure), scenario: text, steps }
            }
            Err(_) => Self { seed, failure, scenario: bare, steps },
        }
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {}: {}\n\n{}", self.seed, self.failure, self.scenario)
    }
}

impl fmt::Debug for SimulationBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimulationBuilder")
            .field("brokers", &self.brokers)
            .field("topics", &self.topics)
            .field("actors", &self.user_code.actors)
            .finish_non_exhaustive()
    }
}
