//! Playing a scenario file, and comparing its output with the recorded one.

use std::fmt::Write;

use mootlog_world::plan::{ScenarioError, Trigger};

use crate::journal::Detail;
use crate::outcome::{Outcome, SimulationError};
use crate::plan::Scenario;
use crate::runner::Runner;

/// What playing a scenario gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Played {
    /// The file with the output of this run in place of the recorded one.
    pub text: String,
    /// The first command whose output differs from the recorded one.
    pub mismatch: Option<Mismatch>,
    /// The run.
    pub outcome: Outcome,
}

/// A command that did not give its recorded output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Its line, from 1.
    pub line: usize,
    /// The command.
    pub command: String,
    /// What the file has.
    pub recorded: Vec<String>,
    /// What it gave.
    pub actual: Vec<String>,
}

impl Runner {
    /// Runs a scenario. A failed checker is part of the output, and the steps after it have none.
    ///
    /// A step that names something unknown is an error, unless it has a time. A drawn plan times all its steps, and
    /// cannot know what will exist by then.
    pub fn play(&self, scenario: &Scenario) -> Result<Played, ScenarioError> {
        let Scenario { plan, blocks, epilogue } = scenario;
        let started = self.clone().detail(Detail::Story).start(&plan.setup);
        let mut simulation = started.map_err(|why| blocks[0].error(why))?;
        let (mut text, mut mismatch, mut failed) = (String::new(), None, false);
        // The first block is the `cluster` line.
        for (instruction, block) in [None].into_iter().chain(plan.instructions.iter().map(Some)).zip(blocks) {
            let result = instruction.map_or(Ok(()), |it| simulation.execute(it));
            let mut actual = simulation.take_lines();
            match result {
                Ok(()) => {}
                Err(SimulationError::Failed(_)) if failed => {}
                Err(SimulationError::Failed(failure)) => {
                    actual.extend(failure.to_string().lines().map(String::from));
                    failed = true;
                }
                Err(SimulationError::Unknown(why))
                    if instruction.is_none_or(|it| it.trigger == Trigger::Next) =>
                {
                    return Err(block.error(why));
                }
                Err(
                    SimulationError::Malformed(why)
                    | SimulationError::Unknown(why)
                    | SimulationError::Refused(why),
                ) => {
                    actual.push(format!("refused: {why}"));
                }
            }
            _ = writeln!(text, "{}> {}", block.story, block.text);
            actual.iter().for_each(|line| _ = writeln!(text, "{line}"));
            if mismatch.is_none() && !is_same_output(&actual, &block.recorded) {
                let (command, recorded) = (block.text.clone(), block.recorded.clone());
                mismatch = Some(Mismatch { line: block.line, command, recorded, actual });
            }
        }
        Ok(Played { text: text + epilogue, mismatch, outcome: simulation.outcome() })
    }
}

/// Editors and web pages put other kinds of space in place of ours.
fn is_same_output(actual: &[String], recorded: &[String]) -> bool {
    let plain = |line: &String| line.trim().replace(char::is_whitespace, " ");
    actual.iter().map(plain).eq(recorded.iter().map(plain))
}
