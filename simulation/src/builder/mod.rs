//! A deterministic test of someone else's code: what it consists of.

mod faults;
mod search;
mod start;

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use mootlog_protocol::Release;
use mootlog_report::verdict::{Allow, Expectation};
use mootlog_world::{Families, TopicSpec};

pub use faults::Fault;
pub use search::Counterexample;

use crate::actor::Actor;
use crate::engine::{Aftermath, Simulation, UserCode};
use crate::outcome::SimulationError;

type Spawn = Arc<dyn Fn(&mut Simulation) -> Result<(), SimulationError> + Send + Sync>;

/// A cluster, your code and your checks. Each seed runs them under different timing and faults.
///
/// A run starts the cluster, creates the topics and starts your [actors](Self::actor), or the processes that the
/// `mootlog-tokio` crate adds. Faults then strike, your code finishes its work, everything is mended, and the
/// [checks](Self::check) judge what is left.
#[derive(Clone)]
#[must_use]
pub struct SimulationBuilder {
    brokers: usize,
    controllers: Option<usize>,
    kafka_version: Option<Release>,
    latency: RangeInclusive<Duration>,
    client_latency: RangeInclusive<Duration>,
    addresses: Option<Vec<String>>,
    settings: Vec<(String, String)>,
    topics: Vec<TopicSpec>,
    spawns: Vec<Spawn>,
    user_code: UserCode,
    has_processes: bool,
    faults: Option<Vec<Fault>>,
    families: Option<Families>,
    longest: Duration,
    duration: Duration,
    verdict: Option<bool>,
    rerun_every: usize,
    /// Why no run can start.
    mistake: Option<String>,
}

impl Simulation {
    /// Begins a test with three brokers.
    pub fn builder() -> SimulationBuilder {
        SimulationBuilder {
            brokers: 3,
            controllers: None,
            kafka_version: None,
            latency: Duration::ZERO..=Duration::from_millis(1),
            client_latency: Duration::ZERO..=Duration::from_millis(2),
            addresses: None,
            settings: Vec::new(),
            topics: Vec::new(),
            spawns: Vec::new(),
            user_code: UserCode::default(),
            has_processes: false,
            faults: None,
            families: None,
            longest: Duration::from_secs(8),
            duration: Duration::from_secs(5),
            verdict: None,
            rerun_every: 16,
            mistake: None,
        }
    }
}

impl SimulationBuilder {
    /// Sets the number of brokers. Their ids start at 1.
    pub fn brokers(self, brokers: usize) -> Self {
        Self { brokers, ..self }
    }

    /// Sets the number of controllers, which is 1 by default. Their ids start at 100.
    pub fn controllers(self, controllers: usize) -> Self {
        Self { controllers: Some(controllers), ..self }
    }

    /// Sets the release of Kafka that the cluster behaves as, which is 4.1 by default.
    pub fn kafka_version(self, release: Release) -> Self {
        Self { kafka_version: Some(release), ..self }
    }

    /// Sets how long a message between two nodes takes, up to 100 ms. The default is up to 1 ms.
    pub fn latency(self, latency: RangeInclusive<Duration>) -> Self {
        Self { latency, ..self }
    }

    /// Sets how long bytes take to or from a client, up to 100 ms. The default is up to 2 ms.
    pub fn client_latency(self, client_latency: RangeInclusive<Duration>) -> Self {
        Self { client_latency, ..self }
    }

    /// Sets each broker's `host:port`, for code that has them built in. The default is `broker-1:9092` and so on.
    pub fn addresses(self, addresses: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { addresses: Some(addresses.into_iter().map(Into::into).collect()), ..self }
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

    /// Adds an actor that runs a whole program, or says why none can run here.
    #[doc(hidden)]
    pub fn program<A: Actor>(
        mut self,
        name: &str,
        is_service: bool,
        make: Result<impl Fn() -> A + Send + Sync + 'static, String>,
    ) -> Self {
        self.user_code.services.extend(is_service.then(|| name.into()));
        match make {
            Ok(make) => Self { has_processes: true, ..self.actor(name, make) },
            Err(why) => Self { mistake: Some(why), ..self },
        }
    }

    /// Adds a check of the end of each run. Its error is the evidence of a [`Failure`](crate::Failure) of this name.
    ///
    /// With a service it is also asked earlier, to see whether the run can end.
    pub fn check(
        mut self,
        name: &str,
        check: impl Fn(&Aftermath<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.user_code.checks.push((name.into(), Arc::new(check)));
        self
    }

    /// Adds a check that must hold all through a run. It is asked whenever your code has run or a record has committed.
    pub fn invariant(
        mut self,
        name: &str,
        check: impl Fn(&Aftermath<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.user_code.invariants.push((name.into(), Arc::new(check)));
        self
    }

    /// Sets whether a finding of the verdict fails a run, unless a fault made it unavoidable.
    ///
    /// By default it does if there are processes, [families](Self::families) or [expectations](Self::expect).
    pub fn verdict(self, counts: bool) -> Self {
        Self { verdict: Some(counts), ..self }
    }

    /// Does not count these findings, as in `"read-aborted:audit".parse()?`.
    pub fn allow(mut self, allow: Allow) -> Self {
        self.user_code.judging.allowed.push(allow);
        self
    }

    /// Requires every key of one topic to reach another, as in `"orders -> invoices exactly-once".parse()?`.
    pub fn expect(mut self, expectation: Expectation) -> Self {
        self.user_code.expectations.push(expectation);
        self
    }

    /// Draws these faults, which strike at random times.
    ///
    /// With neither this nor [`families`](Self::families), actors get every [`Fault`], and processes also get the
    /// default families. With either, a test gets only what it names.
    pub fn faults(self, faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { faults: Some(faults.into_iter().collect()), ..self }
    }

    /// Draws the faults of a hunt from these families, as in `"default,lossy".parse()?`. Each strikes at a request.
    pub fn families(self, families: Families) -> Self {
        Self { families: Some(families), ..self }
    }

    /// Sets the longest that the [families](Self::families) keep a partition or a coordinator away in one run.
    /// The default is 8 seconds, and the most is a minute.
    pub fn longest(self, longest: Duration) -> Self {
        Self { longest, ..self }
    }

    /// Sets how long [faults](Self::faults) strike, in simulated time. The default is 5 seconds, and the most is an
    /// hour. Make it about as long as your code works.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// Has a search run its first seed twice, and then one in so many, and fail if the two runs differ.
    /// The default is 16, and 0 is never.
    pub fn rerun_every(self, seeds: usize) -> Self {
        Self { rerun_every: seeds, ..self }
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
