//! A plan, and each of its lines.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::setup::Setup;
use crate::command::Command;
use crate::line::{Argument, Syntax, Words, compact};

/// The first line of a scenario file that is not a comment, without the format's version.
pub(super) const HEADER: &str = "mootlog-scenario";
pub(super) const VERSION: u8 = 2;
/// The longest that a plan lasts. Every timer on the way is fired, so a longer one would keep a run busy for minutes.
pub const MAX_TIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Everything that decides a run. It displays as a scenario file without recorded output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan<A = Command> {
    /// The cluster.
    pub setup: Setup,
    /// What is done to it, in order.
    pub instructions: Vec<Instruction<A>>,
}

impl<A> Default for Plan<A> {
    fn default() -> Self {
        Self { setup: Setup::default(), instructions: Vec::new() }
    }
}

/// One line of a plan, such as `kill 1` or `at 2s start 1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction<A = Command> {
    /// When it begins.
    pub trigger: Trigger,
    /// What it does.
    pub action: A,
}

/// What an instruction waits for, once the one before it has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Nothing. It is written as no word at all.
    Next,
    /// `at TIME`: this time since the start.
    At(Duration),
}

/// What the instructions of a plan can do.
pub trait Action: Syntax + Clone + PartialEq + fmt::Display {
    /// The command of a cluster that it is, if it is one.
    fn command(&self) -> Option<&Command>;
}

impl Action for Command {
    fn command(&self) -> Option<&Command> {
        Some(self)
    }
}

impl<A: Action> Instruction<A> {
    /// An action that follows the one before it.
    pub fn next(action: impl Into<A>) -> Self {
        Self { trigger: Trigger::Next, action: action.into() }
    }

    /// An action at a time since the start.
    pub fn at(time: Duration, action: impl Into<A>) -> Self {
        Self { trigger: Trigger::At(time), action: action.into() }
    }

    pub(super) fn from_words(mut words: Words) -> Result<Self, String> {
        let instruction = Self { trigger: words.take()?, action: A::from_words(words)? };
        instruction.earliest_end(Duration::ZERO).map(|_| instruction)
    }

    /// The earliest time at which it ends, if the instruction before it ends at `before`.
    pub(super) fn earliest_end(&self, before: Duration) -> Result<Duration, String> {
        let mut end = match self.trigger {
            Trigger::Next => before,
            Trigger::At(time) => before.max(time),
        };
        if let Some(Command::Advance(span)) = self.action.command() {
            end = end.saturating_add(*span);
        }
        if end > MAX_TIME {
            return Err(format!("{} is over a day, and every timer on the way is fired", compact(end)));
        }
        Ok(end)
    }
}

impl Argument for Trigger {
    fn take(words: &mut Words) -> Result<Self, String> {
        if words.peek() != Some("at") {
            return Ok(Self::Next);
        }
        words.take::<String>()?;
        words.take().map(Self::At)
    }

    fn put(&self, line: &mut Vec<String>) {
        match self {
            Self::Next => {}
            Self::At(time) => line.extend(["at".into(), compact(*time)]),
        }
    }
}

impl<A: Action> FromStr for Instruction<A> {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        Self::from_words(Words::new(line)?)
    }
}

impl<A: Action> fmt::Display for Instruction<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.trigger.line(), self.action).trim_start())
    }
}

impl<A: Action> fmt::Display for Plan<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER} {VERSION}\n> {}", self.setup)?;
        self.instructions.iter().try_for_each(|instruction| writeln!(f, "> {instruction}"))
    }
}
