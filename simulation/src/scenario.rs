//! Playing a scenario file, and comparing its output with the recorded one.

use std::fmt::Write;

use mootlog_base::{MonoTime, TopicName};
use mootlog_world::plan::{Block, ScenarioError, Trigger};

use crate::engine::Simulation;
use crate::journal::Detail;
use crate::outcome::{Outcome, SimulationError};
use crate::plan::{Instruction, Scenario};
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
        // The first block is the `cluster` line. For each: what happened while it waited for its time, and from then on.
        let (mut waits, mut outputs) = (vec![Vec::new()], vec![simulation.take_lines()]);
        let mut has_told_failure = false;
        for (instruction, block) in scenario.steps() {
            if let Trigger::At(time) = instruction.trigger {
                simulation.guard(|it| _ = it.run_until(MonoTime::ZERO + time, |_| false));
            }
            waits.push(simulation.take_story(&mut has_told_failure));
            let refusal = refusal_of(instruction, block, simulation.execute(instruction))?;
            outputs.push([simulation.take_story(&mut has_told_failure), Vec::from_iter(refusal)].concat());
        }
        let in_order =
            Vec::from_iter((0..blocks.len()).map(|place| {
                [&outputs[place][..], waits.get(place + 1).map_or(&[], Vec::as_slice)].concat()
            }));
        let mut text = String::new();
        for (block, lines) in blocks.iter().zip(&in_order) {
            _ = writeln!(text, "{}> {}", block.story, block.text);
            lines.iter().for_each(|line| _ = writeln!(text, "{line}"));
        }

        // Up to release 0.2, a file had what happened during a step's wait below that step, and every internal topic.
        let is_told = |line: &&String| simulation.user_code.is_empty() || !is_about_internal_topic(line);
        let is_older_file = blocks.iter().zip(waits.iter().zip(&outputs)).all(|(block, (wait, output))| {
            is_same_output(wait.iter().chain(output), block.recorded.iter().filter(is_told))
        });
        let differing =
            blocks.iter().zip(in_order).find(|(block, lines)| !is_same_output(lines, &block.recorded));
        let mismatch = differing.filter(|_| !is_older_file).map(|(block, actual)| Mismatch {
            line: block.line,
            command: block.text.clone(),
            recorded: block.recorded.clone(),
            actual,
        });
        Ok(Played { text: text + epilogue, mismatch, outcome: simulation.outcome() })
    }
}

impl Simulation {
    /// The lines since the last call, and the failure if it is new.
    fn take_story(&mut self, has_told_failure: &mut bool) -> Vec<String> {
        let mut lines = self.take_lines();
        if let Some(failure) = self.failure().filter(|_| !std::mem::replace(has_told_failure, true)) {
            lines.extend(failure.to_string().lines().map(String::from));
        }
        lines
    }
}

fn refusal_of(
    instruction: &Instruction,
    block: &Block,
    result: Result<(), SimulationError>,
) -> Result<Option<String>, ScenarioError> {
    match result {
        Ok(()) | Err(SimulationError::Failed(_)) => Ok(None),
        Err(SimulationError::Unknown(why)) if instruction.trigger == Trigger::Next => Err(block.error(why)),
        Err(
            SimulationError::Malformed(why) | SimulationError::Unknown(why) | SimulationError::Refused(why),
        ) => Ok(Some(format!("refused: {why}"))),
    }
}

fn is_about_internal_topic(line: &str) -> bool {
    line.split(' ')
        .take(2)
        .filter_map(|word| word.rsplit_once('-'))
        .any(|(topic, _)| TopicName::is_internal(topic))
}

/// Editors and web pages put other kinds of space in place of ours.
fn is_same_output<'a>(
    actual: impl IntoIterator<Item = &'a String>,
    recorded: impl IntoIterator<Item = &'a String>,
) -> bool {
    let plain = |line: &String| line.trim().replace(char::is_whitespace, " ");
    actual.into_iter().map(plain).eq(recorded.into_iter().map(plain))
}
