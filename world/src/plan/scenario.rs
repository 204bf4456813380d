//! Scenario files: a plan, the story around it, and the output that it gave when the file was recorded.

use std::fmt::Write;
use std::time::Duration;

use mootlog_protocol::settings::HIDDEN;

use super::conceal::conceal;
use super::instruction::{Action, HEADER, Instruction, Plan, VERSION};
use super::setup::Setup;
use crate::command::{Access, Command};
use crate::line::{Syntax, Words, version1};

/// The longest scenario file.
pub const MAX_SCENARIO_BYTES: usize = 16 << 20;

/// A scenario file. After its header, `#` tells the story, `>` is a step, and any other line is recorded output of
/// the step above it.
#[derive(Clone, Debug)]
pub struct Scenario<A = Command> {
    /// What it does.
    pub plan: Plan<A>,
    /// The text of the `cluster` line, and then that of each instruction.
    pub blocks: Vec<Block>,
    /// The story after the last step.
    pub epilogue: String,
}

/// One step as its file has it.
#[derive(Clone, Debug)]
pub struct Block {
    /// The header, story and blank lines that come before it.
    pub story: String,
    /// Its line, from 1.
    pub line: usize,
    /// What follows its `>`.
    pub text: String,
    /// Its recorded output.
    pub recorded: Vec<String>,
}

/// Why a file is not a scenario, or cannot be played.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
#[non_exhaustive]
pub struct ScenarioError {
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong with it.
    pub reason: String,
}

/// The rules by which a version of the format splits its steps.
type Split = fn(&str) -> Result<Words, String>;

impl<A: Action> Scenario<A> {
    /// Reads a file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, ScenarioError> {
        let (mut setup, mut instructions, mut blocks) = (None, Vec::new(), Vec::<Block>::new());
        let (mut split, mut story, mut elapsed) = (None, String::new(), Duration::ZERO);
        for (line, text) in (1..).zip(lines_of(text_of(bytes)?).map(str::trim)) {
            let error = |reason: String| ScenarioError { line, reason };
            match (split, text.strip_prefix('>').map(str::trim)) {
                _ if text.is_empty() || text.starts_with('#') => _ = writeln!(story, "{text}"),
                (None, _) => {
                    split = Some(read_header(text).map_err(error)?);
                    _ = writeln!(story, "{}", Vec::from_iter(text.split_whitespace()).join(" "));
                }
                (Some(split), Some(step)) => {
                    let words = split(step).map_err(error)?;
                    if setup.is_none() {
                        setup = Some(Setup::from_words(words).map_err(error)?);
                    } else {
                        let instruction = Instruction::from_words(words).map_err(error)?;
                        elapsed = instruction.earliest_end(elapsed).map_err(error)?;
                        if step.parse().ok().as_ref() != Some(&instruction) {
                            tracing::warn!(
                                "line {line} is read as version 1 always read it: {}. \
                                 A file that begins with \"{HEADER} {VERSION}\" stores what was typed",
                                conceal(&instruction.to_string())
                            );
                        }
                        instructions.push(instruction);
                    }
                    let story = std::mem::take(&mut story);
                    blocks.push(Block { story, line, text: step.into(), recorded: Vec::new() });
                }
                (Some(_), None) => {
                    let block = blocks
                        .last_mut()
                        .ok_or_else(|| error(format!("{:?} follows no command", conceal(text))))?;
                    block.recorded.push(text.into());
                }
            }
        }
        let missing = || ScenarioError { line: 1, reason: "there is no \"> cluster\" command".into() };
        Ok(Self { plan: Plan { setup: setup.ok_or_else(missing)?, instructions }, blocks, epilogue: story })
    }

    /// Each instruction with its text.
    pub fn steps(&self) -> impl Iterator<Item = (&Instruction<A>, &Block)> {
        self.plan.instructions.iter().zip(&self.blocks[1..])
    }

    /// It as a script for a cluster that has real clients, unless it has something that only a simulation can honour.
    pub fn script(self) -> Result<Scenario, ScenarioError> {
        let setup = self.plan.setup.live();
        if setup != self.plan.setup {
            return Err(self.blocks[0]
                .error("a live cluster takes only brokers, controllers, seed and broker settings"));
        }
        let live = |(Instruction { trigger, action }, block): (&Instruction<A>, &Block)| {
            let refusal = || {
                block.error(format!(
                    "{:?} is only for a simulation; a script takes the commands of ctl",
                    action.verb()
                ))
            };
            Ok(Instruction {
                trigger: trigger.clone(),
                action: action.command().ok_or_else(refusal)?.clone(),
            })
        };
        let instructions = self.steps().map(live).collect::<Result<_, _>>()?;
        if let Some((block, output)) =
            self.blocks.iter().find_map(|block| Some((block, block.recorded.first()?)))
        {
            return Err(block.error(format!(
                "{:?} follows as recorded output, which a live run cannot check; a step begins with \"> \"",
                conceal(output)
            )));
        }
        if let Some(block) = self.first_hidden_secret() {
            return Err(block.error(format!("put the password or the key back in place of {HIDDEN}")));
        }
        Ok(Scenario { plan: Plan { setup, instructions }, blocks: self.blocks, epilogue: self.epilogue })
    }

    /// A hunt saves a script without its secrets.
    fn first_hidden_secret(&self) -> Option<&Block> {
        let is_hidden = |action: &A| matches!(action.command(), Some(Command::Access(Access::SetPassword(_, it))) if it.reveal() == HIDDEN);
        let setup =
            self.plan.setup.settings.iter().any(|(_, value)| value == HIDDEN).then(|| &self.blocks[0]);
        setup.or_else(|| self.steps().find(|(step, _)| is_hidden(&step.action)).map(|(_, block)| block))
    }
}

impl Block {
    /// An error at its line.
    pub fn error(&self, reason: impl ToString) -> ScenarioError {
        ScenarioError { line: self.line, reason: reason.to_string() }
    }
}

fn text_of(bytes: &[u8]) -> Result<&str, ScenarioError> {
    if bytes.len() > MAX_SCENARIO_BYTES {
        return Err(ScenarioError {
            line: 1,
            reason: format!("the file is over {} MiB", MAX_SCENARIO_BYTES >> 20),
        });
    }
    let text = str::from_utf8(bytes).map_err(|error| ScenarioError {
        line: bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count(),
        reason: "it is not UTF-8 text".into(),
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// Lines that end in LF, CRLF or CR alone.
fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}

fn read_header(line: &str) -> Result<Split, String> {
    match Vec::from_iter(line.split_whitespace())[..] {
        [HEADER, "1"] => Ok(split_version1),
        [HEADER, version] if version == VERSION.to_string() => Ok(Words::new),
        [HEADER, version] => {
            Err(format!("this release reads scenarios of versions 1 to {VERSION}, not {version:?}"))
        }
        _ => Err(format!(
            "a scenario begins with \"{HEADER} {VERSION}\", not {:?}",
            String::from_iter(conceal(line).chars().take(40))
        )),
    }
}

/// Version 1 had one set of rules for the commands of a cluster, and another for the other steps.
fn split_version1(step: &str) -> Result<Words, String> {
    let mut words = step.split_whitespace();
    let verb = words.next().and_then(|first| if first == "at" { words.nth(1) } else { Some(first) });
    if Command::usage().any(|usage| Some(usage.verb) == verb) {
        version1::typed_command(step)
    } else {
        version1::step(step)
    }
}
