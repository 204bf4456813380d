//! A run as text: one `cluster` line, and commands.

mod setup;
mod verbs;
mod words;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use mootlog_base::nearest;
use mootlog_world::{Command, USAGE};

pub use setup::Setup;
pub(crate) use verbs::{Deed, deed};
pub use verbs::{VERBS, Verb};
use words::MAX_TIME;

pub(crate) use words::{Word, Words};

use crate::SimulationError;

/// Everything that decides a run. It displays as a scenario file without recorded output.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The cluster.
    pub setup: Setup,
    /// What is done to it, in order.
    pub instructions: Vec<Instruction>,
}

/// One line of a plan: a cluster's [`Command`] or one of the simulator's [`VERBS`], perhaps after `at TIME`.
#[derive(Clone)]
pub struct Instruction {
    pub(crate) at: Option<Duration>,
    text: Arc<str>,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Cluster(Command),
    Simulator(Deed),
}

impl Plan {
    /// A plan of these instructions.
    pub fn new(setup: Setup, instructions: Vec<Instruction>) -> Self {
        Self { setup, instructions }
    }
}

impl Instruction {
    /// The line without its time.
    pub fn command(&self) -> &str {
        &self.text
    }

    /// The command's first word.
    pub fn verb(&self) -> &str {
        first_word(&self.text).0
    }

    /// The same command at this time since the start, to the microsecond.
    #[must_use]
    pub fn at(self, time: Duration) -> Self {
        Self { at: Some(Duration::from_micros(time.min(MAX_TIME).as_micros() as u64)), ..self }
    }
}

fn first_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim_start())
}

fn read_action(text: &str) -> Result<Action, String> {
    let (word, rest) = first_word(text);
    if let Some(verb) = VERBS.iter().find(|verb| verb.verb == word) {
        let read = |mut words: Words<'_>| (verb.read)(&mut words).and_then(|deed| words.end().map(|()| deed));
        let usage = |why| format!("{why} (usage: {})", [word, verb.arguments].join(" ").trim());
        return Words::new(rest).and_then(read).map(Action::Simulator).map_err(usage);
    }
    if USAGE.iter().all(|usage| usage.verb != word) {
        let known = VERBS.iter().map(|verb| verb.verb).chain(USAGE.iter().map(|usage| usage.verb));
        return Err(format!(
            "unknown command {word:?}; the nearest is {}",
            nearest(word, known).unwrap_or_default()
        ));
    }
    match text.parse::<Command>().map_err(|error| error.to_string())? {
        Command::Advance(span) if span > MAX_TIME => Err(format!("{rest:?} is over a day")),
        command => Ok(Action::Cluster(command)),
    }
}

impl FromStr for Instruction {
    type Err = SimulationError;

    fn from_str(line: &str) -> Result<Self, SimulationError> {
        let (at, text) = match first_word(line.trim()) {
            ("at", rest) => {
                let (time, text) = first_word(rest);
                (Some(Duration::read(time).map_err(SimulationError::Malformed)?), text)
            }
            _ => (None, line.trim()),
        };
        Ok(Self { at, text: text.into(), action: read_action(text).map_err(SimulationError::Malformed)? })
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = self.at {
            write!(f, "at {} ", humantime::format_duration(at).to_string().replace(' ', ""))?;
        }
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n> {}", crate::Scenario::HEADER, self.setup)?;
        self.instructions.iter().try_for_each(|instruction| writeln!(f, "> {instruction}"))
    }
}
