//! `--script`: a scenario file, played against the live program.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use mootlog_simulation::Scenario;
use mootlog_world::plan::{Instruction, MAX_SCENARIO_BYTES, Plan, ScenarioError, Setup, Trigger};
use tokio::time::{Instant, sleep_until, timeout};

use super::summary::Step;
use crate::{Cluster, ClusterBuilder, Command, CommandReply, Error, Judging, RuleId};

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
    /// The rules that it has added, and that have met no request yet.
    idle_rules: Vec<(RuleId, Step)>,
}

impl Script {
    /// Reads and checks the whole file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_SCENARIO_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::invalid(format!("cannot read {name}: {error}")))?;
        let located =
            |error: ScenarioError| Error::invalid(format!("{name}:{}: {}", error.line, error.reason));
        let script = Scenario::parse(&bytes).and_then(|scenario| scenario.script()).map_err(located)?;
        Ok(Self::numbered(name, script.blocks[1..].iter().map(|block| block.line), script.plan))
    }

    /// A plan that is in no file. Its lines are numbered as it would display them.
    pub fn of_plan(plan: Plan) -> Self {
        Self::numbered("the plan".into(), 3.., plan)
    }

    fn numbered(name: String, lines: impl Iterator<Item = usize>, plan: Plan) -> Self {
        let mut script = Self { name, setup: plan.setup, ..Self::default() };
        for (line, instruction) in lines.zip(plan.instructions) {
            if let Command::Judge(judging) = instruction.action {
                script.judging = judging.or(script.judging);
            } else {
                script.steps.push_back((line, instruction));
            }
        }
        script
    }

    /// What the `cluster` line says takes the place of the flags, since the steps were written for it.
    pub fn shape(&self, mut builder: ClusterBuilder) -> ClusterBuilder {
        let Setup { brokers, controllers, seed, settings, .. } = &self.setup;
        builder = brokers.iter().copied().fold(builder, ClusterBuilder::brokers);
        builder = controllers.iter().copied().fold(builder, ClusterBuilder::controllers);
        builder = seed.iter().copied().fold(builder, ClusterBuilder::seed);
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

    /// The rules that met no request, and the steps that were not carried out.
    pub(super) fn unfired(mut self, cluster: &Cluster) -> Vec<Step> {
        self.forget_rules_that_hit(cluster);
        self.idle_rules.into_iter().map(|(_, step)| step).chain(self.steps.iter().map(describe)).collect()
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
    Step { line: *line, command: step.action.to_string() }
}
