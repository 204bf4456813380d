//! Scenario files: a story, commands, and the output that they gave when the file was recorded.

mod script;

use std::fmt::Write;
use std::time::Duration;

use mootlog_world::Command;

pub use script::{Script, ScriptStep};

use crate::plan::Action;
use crate::{Detail, Instruction, Outcome, Plan, Runner, Setup, SimulationError};

const MAX_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// A scenario file. After its [header](Scenario::HEADER), `#` tells the story, `>` is a command, and any other
/// line is recorded output of the command above it.
#[derive(Clone, Debug)]
pub struct Scenario {
    setup: Setup,
    /// The first is the `cluster` line's.
    blocks: Vec<Block>,
    epilogue: String,
}

#[derive(Clone, Debug)]
struct Block {
    /// The header, story and blank lines that come before the command.
    story: String,
    line: usize,
    command: String,
    instruction: Option<Instruction>,
    recorded: Vec<String>,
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

impl Scenario {
    /// The first line that is not story. It names the format's version.
    pub const HEADER: &str = "mootlog-scenario 1";
    /// The longest file.
    pub const MAX_BYTES: usize = 16 << 20;

    /// Reads a file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, ScenarioError> {
        let (mut setup, mut blocks, mut story) = (None, Vec::<Block>::new(), String::new());
        let (mut versioned, mut elapsed) = (false, Duration::ZERO);
        for (line, text) in (1..).zip(lines_of(text_of(bytes)?).map(str::trim)) {
            let error = |reason: String| ScenarioError { line, reason };
            if text.is_empty() || text.starts_with('#') {
                _ = writeln!(story, "{text}");
            } else if !std::mem::replace(&mut versioned, true) {
                check_header(text).map_err(error)?;
                _ = writeln!(story, "{}", Self::HEADER);
            } else if let Some(command) = text.strip_prefix('>').map(str::trim) {
                let instruction = match setup {
                    None => command.parse().map(|read| setup = Some(read)).map(|()| None),
                    Some(_) => command.parse().map(Some),
                };
                let instruction = instruction.map_err(|why: SimulationError| error(why.to_string()))?;
                elapsed = instruction.as_ref().map_or(elapsed, |it| time_after(it, elapsed));
                if elapsed > MAX_TIME {
                    return Err(error(
                        "the scenario lasts over a day, and every timer on the way is fired".into(),
                    ));
                }
                let (story, command) = (std::mem::take(&mut story), command.into());
                blocks.push(Block { story, line, command, instruction, recorded: Vec::new() });
            } else {
                let block = blocks.last_mut().ok_or_else(|| error(format!("{text:?} follows no command")))?;
                block.recorded.push(text.into());
            }
        }
        let missing = || ScenarioError { line: 1, reason: "there is no \"> cluster\" command".into() };
        Ok(Self { setup: setup.ok_or_else(missing)?, blocks, epilogue: story })
    }

    /// Its commands.
    pub fn plan(&self) -> Plan {
        Plan::new(
            self.setup.clone(),
            self.blocks.iter().filter_map(|block| block.instruction.clone()).collect(),
        )
    }

    /// Runs it. A failed checker is part of the output, and the commands after it have none.
    ///
    /// A command that names something unknown is an error, unless it has a time: plans shoot in the dark.
    pub fn play(&self, runner: &Runner) -> Result<Played, ScenarioError> {
        let started = runner.clone().detail(Detail::Story).start(&self.setup);
        let mut simulation = started.map_err(|why| self.blocks[0].error(&why))?;
        let (mut text, mut mismatch, mut failed) = (String::new(), None, false);
        for block in &self.blocks {
            let result = block.instruction.as_ref().map_or(Ok(()), |it| simulation.execute(it));
            let mut actual = simulation.take_lines();
            match result {
                Ok(()) => {}
                Err(SimulationError::Failed(_)) if failed => {}
                Err(SimulationError::Failed(failure)) => {
                    actual.extend(failure.to_string().lines().map(String::from));
                    failed = true;
                }
                Err(why @ SimulationError::Unknown(_)) if !block.command.starts_with("at ") => {
                    return Err(block.error(&why));
                }
                Err(why) => actual.push(format!("refused: {why}")),
            }
            _ = writeln!(text, "{}> {}", block.story, block.command);
            actual.iter().for_each(|line| _ = writeln!(text, "{line}"));
            if mismatch.is_none() && !is_same_output(&actual, &block.recorded) {
                let (command, recorded) = (block.command.clone(), block.recorded.clone());
                mismatch = Some(Mismatch { line: block.line, command, recorded, actual });
            }
        }
        Ok(Played { text: text + &self.epilogue, mismatch, outcome: simulation.outcome() })
    }
}

impl Block {
    fn error(&self, why: &SimulationError) -> ScenarioError {
        ScenarioError { line: self.line, reason: why.to_string() }
    }
}

fn text_of(bytes: &[u8]) -> Result<&str, ScenarioError> {
    if bytes.len() > Scenario::MAX_BYTES {
        return Err(ScenarioError {
            line: 1,
            reason: format!("the file is over {} MiB", Scenario::MAX_BYTES >> 20),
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

/// Editors and web pages put other kinds of space in place of ours.
fn is_same_output(actual: &[String], recorded: &[String]) -> bool {
    let plain = |line: &String| line.trim().replace(char::is_whitespace, " ");
    actual.iter().map(plain).eq(recorded.iter().map(plain))
}

fn check_header(line: &str) -> Result<(), String> {
    match Vec::from_iter(line.split_whitespace())[..] {
        ["mootlog-scenario", "1"] => Ok(()),
        ["mootlog-scenario", version] => {
            Err(format!("this release reads scenarios of version 1, not {version:?}"))
        }
        _ => Err(format!(
            "a scenario begins with {:?}, not {:?}",
            Scenario::HEADER,
            String::from_iter(line.chars().take(40))
        )),
    }
}

fn time_after(instruction: &Instruction, before: Duration) -> Duration {
    let start = before.max(instruction.at.unwrap_or_default());
    match instruction.action {
        Action::Cluster(Command::Advance(span)) => start + span,
        _ => start,
    }
}
