//! From a builder to a running simulation.

use std::ops::RangeInclusive;
use std::time::Duration;

use mootlog_base::NodeId;
use mootlog_world::line::Word;
use mootlog_world::plan::{Latency, ScenarioError, Setup};
use mootlog_world::{Advertised, Command, Families};

use super::faults::MAX_DURATION;
use super::{Fault, SimulationBuilder};
use crate::engine::Simulation;
use crate::outcome::SimulationError;
use crate::plan::{Instruction, Scenario};
use crate::runner::Runner;
use crate::scenario::Played;

/// A client has three minutes to get past an outage and its own timeouts.
const MAX_OUTAGE: Duration = Duration::from_secs(60);

impl SimulationBuilder {
    /// Plays a scenario with these topics, actors and checks. The cluster is the scenario's.
    pub fn play(&self, scenario: &str) -> Result<Played, ScenarioError> {
        let scenario = Scenario::parse(scenario.as_bytes())?;
        self.runner().map_err(|why| scenario.blocks[0].error(why))?.play(&scenario)
    }

    /// Starts the cluster and the actors with a seed's timing and no faults, to be [run](Simulation::run) by hand.
    pub fn start(&self, seed: u64) -> Result<Simulation, SimulationError> {
        self.runner()?.start(&self.setup(seed)?)
    }

    /// The faults that strike at times, and those that strike at requests.
    pub(super) fn chosen_faults(&self) -> (&[Fault], Families) {
        match (&self.faults, self.families) {
            (None, None) if self.has_processes => (Fault::ALL, Families::survivable()),
            (None, None) => (Fault::ALL, Families::default()),
            (faults, families) => (faults.as_deref().unwrap_or_default(), families.unwrap_or_default()),
        }
    }

    /// Whether the cluster and the judging are those of a hunt.
    fn is_like_hunt(&self) -> bool {
        self.has_processes || self.families.is_some()
    }

    pub(super) fn setup(&self, seed: u64) -> Result<Setup, SimulationError> {
        // Through its text, so that a story which is played again has the very same.
        let latency = |range: &RangeInclusive<Duration>| {
            let read = Latency::read(&Latency(range.clone()).write());
            read.map(Some).map_err(|why| SimulationError::Malformed(format!("the latency {why}")))
        };
        Ok(Setup {
            brokers: Some(self.brokers),
            controllers: self.controllers,
            kafka_version: self.kafka_version,
            seed: Some(seed),
            replicated: self.is_like_hunt(),
            latency: latency(&self.latency)?,
            client_latency: latency(&self.client_latency)?,
            settings: self.settings.clone(),
            ..Setup::default()
        })
    }

    /// The topics are no part of the plan, so that shrinking cannot take them away.
    pub(super) fn runner(&self) -> Result<Runner, SimulationError> {
        let endpoints =
            self.refuse_mistakes().and_then(|()| self.endpoints()).map_err(SimulationError::Malformed)?;
        let (topics, spawns, mut user_code) =
            (self.topics.clone(), self.spawns.clone(), self.user_code.clone());
        let is_like_hunt = self.is_like_hunt();
        user_code.judging.avoidable =
            self.verdict.unwrap_or(is_like_hunt || !user_code.expectations.is_empty());
        Ok(Runner::new().endpoints(endpoints).prepare(move |simulation| {
            simulation.checkers.is_off = is_like_hunt;
            topics.iter().try_for_each(|it| {
                simulation.execute(&Instruction::next(Command::CreateTopic(it.clone())))
            })?;
            simulation.adopt(user_code.clone());
            simulation.attempt(|simulation| spawns.iter().try_for_each(|spawn| spawn(simulation)))
        }))
    }

    fn refuse_mistakes(&self) -> Result<(), String> {
        let is_word =
            |name: &&String| !name.is_empty() && !name.contains(|it: char| it.is_whitespace() || it == '#');
        let expects = !self.user_code.expectations.is_empty();
        if let Some(why) = &self.mistake {
            Err(why.clone())
        } else if let Some(name) = self.user_code.actors.iter().find(|name| !is_word(name)) {
            Err(format!("{name:?} is not one word"))
        } else if let Some((key, _)) = self.settings.iter().find(|(key, _)| !key.contains('.')) {
            Err(format!("{key:?} is not a broker setting"))
        } else if self.duration > MAX_DURATION {
            Err(format!("{:?} is over an hour", self.duration))
        } else if self.longest > MAX_OUTAGE || self.longest < Duration::from_millis(100) {
            Err(format!("the longest outage is from 100ms to a minute, not {:?}", self.longest))
        } else if expects && self.verdict == Some(false) {
            Err("it is the verdict that judges what is expected, and that is turned off".into())
        } else if expects && self.user_code.actors.is_empty() {
            Err("a pipeline is expected, and there is no process or actor".into())
        } else {
            Ok(())
        }
    }

    fn endpoints(&self) -> Result<Vec<Advertised>, String> {
        let Some(addresses) = &self.addresses else { return Ok(Vec::new()) };
        if addresses.len() != self.brokers {
            return Err(format!("{} brokers cannot have {} addresses", self.brokers, addresses.len()));
        }
        let mut endpoints = Vec::<Advertised>::new();
        for (id, address) in (1..).zip(addresses) {
            let parts = address.trim().rsplit_once(':');
            let parts =
                parts.and_then(|(host, port)| Some((host.trim_matches(['[', ']']), port.parse().ok()?)));
            let (host, port) = parts
                .filter(|(host, port)| *port > 0 && !host.is_empty() && !host.contains([',', '/', ' ']))
                .ok_or_else(|| format!("{address:?} is not one host:port"))?;
            if endpoints.iter().any(|it| it.host.eq_ignore_ascii_case(host) && it.port == port) {
                return Err(format!("two brokers have the address {address:?}"));
            }
            endpoints.push(Advertised::new(NodeId(id), "PLAINTEXT", host, port));
        }
        Ok(endpoints)
    }
}
