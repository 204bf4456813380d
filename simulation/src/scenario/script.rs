//! A scenario as steps for a cluster that has real clients.

use std::time::Duration;

use mootlog_world::Command;

use super::{Block, Scenario, ScenarioError};
use crate::plan::{Action, Words};

/// What a scenario asks of a live cluster. What its `cluster` line leaves unsaid is none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Script {
    /// How many brokers.
    pub brokers: Option<usize>,
    /// How many controllers.
    pub controllers: Option<usize>,
    /// The cluster's seed.
    pub seed: Option<u64>,
    /// Broker settings.
    pub settings: Vec<(String, String)>,
    /// The commands, in order.
    pub steps: Vec<ScriptStep>,
}

/// One command of a [`Script`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScriptStep {
    /// Its line, from 1.
    pub line: usize,
    /// The time before which it does not begin.
    pub at: Option<Duration>,
    /// What it does.
    pub command: Command,
}

impl Scenario {
    /// Its steps, unless it has something that only a simulation can honour.
    pub fn script(&self) -> Result<Script, ScenarioError> {
        let mut script = Script::default();
        for block in &self.blocks {
            script.add(block).map_err(|reason| ScenarioError { line: block.line, reason })?;
        }
        Ok(script)
    }
}

impl Script {
    fn add(&mut self, block: &Block) -> Result<(), String> {
        if let Some(output) = block.recorded.first() {
            return Err(format!(
                "{output:?} follows as recorded output, which a live run cannot check; a step begins with \"> \""
            ));
        }
        let Some(instruction) = &block.instruction else { return self.describe_cluster(&block.command) };
        let Action::Cluster(command) = &instruction.action else {
            return Err(format!(
                "{:?} is only for a simulation; a script takes the commands of ctl",
                instruction.verb()
            ));
        };
        self.steps.push(ScriptStep { line: block.line, at: instruction.at, command: command.clone() });
        Ok(())
    }

    fn describe_cluster(&mut self, line: &str) -> Result<(), String> {
        let mut words = Words::new(line)?;
        words.next::<String>()?;
        self.brokers = words.option("brokers")?.map(|count: u64| count as usize);
        self.controllers = words.option("controllers")?.map(|count: u64| count as usize);
        self.seed = words.option("seed")?;
        self.settings = words.settings().into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        words.end().map_err(|why| {
            format!("{why}: a live cluster takes brokers, controllers, seed and broker settings")
        })
    }
}
