//! `--script`: a scenario file, played against the live program.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use mootlog::{Cluster, ClusterBuilder, Command};
use mootlog_simulation::Scenario;
use mootlog_world::plan::{Instruction, ScenarioError, Setup, Trigger};
use tokio::time::{Instant, sleep_until, timeout};

use crate::UsageError;

/// How long the steps that are left may take once the program has ended. Its last requests may still be unread.
const GRACE: Duration = Duration::from_secs(1);

/// By default it has no steps.
#[derive(Debug, Default)]
pub(super) struct Stage {
    name: String,
    setup: Setup,
    /// Each with its line.
    steps: VecDeque<(usize, Instruction)>,
}

/// A [`Stage`] that is under way.
#[derive(Debug)]
pub(super) struct Performance {
    name: String,
    /// The first is the one that is pending.
    steps: VecDeque<(usize, Instruction)>,
}

impl Stage {
    pub(super) fn read(path: &Path) -> Result<Self, UsageError> {
        let name = path.display().to_string();
        let bytes = std::fs::File::open(path)
            .and_then(crate::play::read)
            .map_err(|error| UsageError(format!("cannot read {name}: {error}")))?;
        let located = |error: ScenarioError| UsageError(format!("{name}:{}: {}", error.line, error.reason));
        let script = Scenario::parse(&bytes).and_then(|scenario| scenario.script()).map_err(located)?;
        let steps = script.steps().map(|(instruction, block)| (block.line, instruction.clone())).collect();
        Ok(Self { name, setup: script.plan.setup, steps })
    }

    /// What the `cluster` line says takes the place of the flags, since the steps were written for it.
    pub(super) fn shape(&self, mut builder: ClusterBuilder) -> ClusterBuilder {
        let Setup { brokers, controllers, seed, settings, .. } = &self.setup;
        builder = brokers.iter().copied().fold(builder, ClusterBuilder::brokers);
        builder = controllers.iter().copied().fold(builder, ClusterBuilder::controllers);
        builder = seed.iter().copied().fold(builder, ClusterBuilder::seed);
        settings.iter().fold(builder, |builder, (key, value)| builder.config(key, value))
    }

    /// Carries out the steps before the first that waits, so that the program finds them done.
    pub(super) async fn set(self, cluster: &Cluster) -> anyhow::Result<Performance> {
        let mut performance = Performance { name: self.name, steps: self.steps };
        let is_immediate = |(_, step): &(_, Instruction)| {
            step.trigger == Trigger::Next && !matches!(step.action, Command::Wait(_))
        };
        while performance.steps.front().is_some_and(is_immediate) {
            performance.step(cluster).await?;
        }
        Ok(performance)
    }
}

impl Performance {
    /// Plays the rest beside the program, and returns the program's status unless the script fails.
    pub(super) async fn accompany(
        mut self,
        cluster: &Cluster,
        program: impl Future<Output = std::io::Result<u8>>,
    ) -> anyhow::Result<u8> {
        let status = {
            let (mut steps, mut program) = (std::pin::pin!(self.play(cluster)), std::pin::pin!(program));
            let status = tokio::select! {
                played = &mut steps => return Ok(played.map(|()| program)?.await?),
                status = &mut program => status?,
            };
            match timeout(GRACE, steps).await {
                Ok(played) => return played.map(|()| status),
                Err(_) => status,
            }
        };
        let message = format!("{}: the program ended while this step was pending", self.pending());
        if status == 0 {
            bail!(message);
        }
        crate::fail(&message, status);
        Ok(status)
    }

    async fn play(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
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

    async fn step(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        let reply = cluster.command_async(self.steps[0].1.action.clone()).await;
        // The cause is kept as text: whatever its kind, the run has failed, and it was no mistake of usage.
        let reply = reply.map_err(|error| anyhow::anyhow!("{error}")).with_context(|| self.pending())?;
        _ = std::io::Write::write_all(&mut std::io::stderr(), reply.to_string().as_bytes());
        self.steps.pop_front();
        Ok(())
    }

    fn pending(&self) -> String {
        let (line, Instruction { action, .. }) = &self.steps[0];
        format!("{}:{line}: {action}", self.name)
    }
}
