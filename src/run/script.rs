//! `--script`: a scenario file, played against the live program.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use mootlog_simulation::Scenario;
use mootlog_world::plan::{Instruction, MAX_SCENARIO_BYTES, ScenarioError, Setup, Trigger, conceal};
use tokio::time::{Instant, sleep_until, timeout};

use super::summary::{ClusterVerdict, Step};
use crate::{Cluster, ClusterBuilder, Command, CommandReply, Error, Expectation, Judging, RuleId, TopicName};

/// How long the steps that are left may take once the program has ended. Its last requests may still be unread.
const GRACE: Duration = Duration::from_secs(1);

/// A scenario file, and how far it has been played. By default it has no steps.
#[derive(Debug, Default)]
pub struct Script {
    name: String,
    pub(super) setup: Setup,
    /// What its `judge` steps say.
    pub(super) judging: Judging,
    /// Each with its line. The first is the one that is pending.
    steps: VecDeque<(usize, Instruction)>,
    /// Its steps for the clusters that join, each with the ordinal of its cluster unless it is for all.
    pub(super) for_joined: Vec<(Option<u64>, Command)>,
    /// Its `on` steps, each with the ordinal of its cluster and the command as that cluster gets it.
    triggers: Vec<(u64, String, Step)>,
    /// The rules that it has added, and that have met no request yet.
    idle_rules: Vec<(RuleId, Step)>,
}

impl Script {
    /// Reads and checks the whole file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_scenario(path).map(|script| Self::new(path.display().to_string(), script))
    }

    /// Reads the file as a plan for a cluster with real clients.
    pub fn read_scenario(path: &Path) -> Result<mootlog_world::plan::Scenario, Error> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_SCENARIO_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))?;
        let located =
            |error: ScenarioError| Error::invalid(format!("{name}:{}: {}", error.line, error.reason));
        Scenario::parse(&bytes).and_then(|scenario| scenario.script()).map_err(located)
    }

    fn new(name: String, scenario: mootlog_world::plan::Scenario) -> Self {
        let mut script = Self { name, setup: scenario.plan.setup, ..Self::default() };
        for mut step in scenario.blocks[1..].iter().map(|block| block.line).zip(scenario.plan.instructions) {
            let written = describe(&step);
            let cluster = match &mut step.1.action {
                Command::Judge(judging) => {
                    script.judging = judging.clone().or(script.judging);
                    continue;
                }
                Command::On(on) => Some(on.site.cluster.take().unwrap_or(0)),
                _ => None,
            };
            let command = &step.1.action;
            script.triggers.extend(cluster.map(|cluster| (cluster, command.to_string(), written)));
            if cluster > Some(0) || matches!(command, Command::Trace | Command::Expect(_)) {
                script.for_joined.push((cluster, command.clone()));
            }
            script.steps.extend((cluster <= Some(0)).then_some(step));
        }
        script
    }

    /// Has every cluster expect this too.
    pub fn expect(&mut self, expectation: Expectation) {
        self.for_joined.push((None, Command::Expect(expectation.clone())));
        self.steps.push_front((0, Instruction::next(Command::Expect(expectation))));
    }

    /// The topics that are the input of an expected pipeline.
    pub(super) fn inputs(&self) -> Vec<TopicName> {
        let commands = self.for_joined.iter().map(|(_, command)| command);
        commands
            .filter_map(|it| if let Command::Expect(it) = it { Some(it.from.clone()) } else { None })
            .collect()
    }

    /// What the `cluster` line says takes the place of the flags, since the steps were written for it.
    pub fn shape(&self, mut builder: ClusterBuilder) -> ClusterBuilder {
        let Setup { brokers, controllers, kafka_version, seed, replicated, settings, .. } = &self.setup;
        builder = brokers.iter().copied().fold(builder, ClusterBuilder::brokers);
        builder = controllers.iter().copied().fold(builder, ClusterBuilder::controllers);
        builder = kafka_version.iter().copied().fold(builder, ClusterBuilder::kafka_version);
        builder = seed.iter().copied().fold(builder, ClusterBuilder::seed);
        builder = if *replicated { builder.replicated() } else { builder };
        settings.iter().fold(builder, |builder, (key, value)| builder.config(key, value))
    }

    /// Carries out the steps before the first that waits or needs the application, so that the program finds them done.
    pub(super) async fn prepare(&mut self, cluster: &Cluster) -> Result<(), String> {
        let is_immediate = |(_, step): &(_, Instruction)| {
            step.trigger == Trigger::Next && !matches!(step.action, Command::Wait(_) | Command::App(_))
        };
        while self.steps.front().is_some_and(is_immediate) {
            self.step(cluster).await?;
        }
        Ok(())
    }

    /// Plays the rest until the program has ended too. A step that fails ends the wait for it.
    pub(super) async fn play_beside(
        &mut self,
        cluster: &Cluster,
        program: impl Future<Output = io::Result<()>>,
    ) -> Result<(), String> {
        let program = async { program.await.map_err(|error| format!("lost the program: {error}")) };
        {
            let (mut steps, mut program) = (pin!(self.play(cluster)), pin!(program));
            tokio::select! {
                played = &mut steps => return played.map(|()| program)?.await,
                ended = &mut program => ended?,
            }
            if let Ok(played) = timeout(GRACE, steps).await {
                return played;
            }
        }
        Err(format!("{}: the program ended while this step was pending", self.pending()))
    }

    /// The rules and `on` steps that met no request, and the steps that were not carried out.
    pub(super) fn unfired(mut self, cluster: &Cluster, verdicts: &[ClusterVerdict]) -> Vec<Step> {
        self.forget_rules_that_hit(cluster);
        self.triggers.retain(|(ordinal, command, _)| {
            let reports = verdicts.iter().filter(|it| it.ordinal == *ordinal).flat_map(|it| &it.verdict);
            !reports
                .flat_map(|it| &it.trace.triggers)
                .any(|it| it.command == *command && it.request.is_some())
        });
        let idle =
            self.idle_rules.into_iter().map(|(_, step)| step).chain(self.triggers.into_iter().map(|it| it.2));
        let mut unfired = Vec::from_iter(idle.chain(self.steps.iter().map(describe)));
        unfired.sort_by_key(|step| step.line);
        unfired.dedup_by_key(|step| step.line);
        unfired
    }

    async fn play(&mut self, cluster: &Cluster) -> Result<(), String> {
        let began = Instant::now();
        while let Some((_, step)) = self.steps.front() {
            match step.trigger {
                Trigger::Next => {}
                Trigger::At(time) => sleep_until(began + time).await,
            }
            self.step(cluster).await?;
        }
        Ok(())
    }

    async fn step(&mut self, cluster: &Cluster) -> Result<(), String> {
        // The step may remove rules, and their hits with them.
        self.forget_rules_that_hit(cluster);
        let reply = cluster.command_async(self.steps[0].1.action.clone()).await;
        let reply = reply.map_err(|error| format!("{}: {error}", self.pending()))?;
        _ = io::stderr().write_all(reply.to_string().as_bytes());
        if let CommandReply::Rule(rule) = reply {
            self.idle_rules.push((rule.id, describe(&self.steps[0])));
        }
        self.steps.pop_front();
        Ok(())
    }

    fn forget_rules_that_hit(&mut self, cluster: &Cluster) {
        if !self.idle_rules.is_empty() {
            let rules = cluster.rules().unwrap_or_default();
            self.idle_rules.retain(|(id, _)| !rules.iter().any(|rule| rule.id == *id && rule.hits > 0));
        }
    }

    fn pending(&self) -> String {
        let Step { line, command } = describe(&self.steps[0]);
        format!("{}:{line}: {command}", self.name)
    }
}

fn describe((line, step): &(usize, Instruction)) -> Step {
    Step { line: *line, command: conceal(&step.action.to_string()).into() }
}
