//! How a run or a command ends.

use std::fmt;
use std::time::Duration;

use mootlog_base::{Mark, MonoTime, TopicPartition};
use mootlog_report::verdict::Finding;
use mootlog_world::CommandError;

/// A promise that was broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The checker that saw it, `liveness` for a stall, or `panic`.
    pub checker: String,
    /// What it saw, in a sentence.
    pub evidence: String,
    /// The partition concerned.
    pub partition: Option<TopicPartition>,
    /// When, in simulated time.
    pub at: MonoTime,
}

impl Failure {
    /// The checker of a program that has left the simulation's control. No rerun of it would mean anything.
    #[doc(hidden)]
    pub const ESCAPE: &str = "escape";

    pub(crate) fn new(checker: &str, evidence: impl Into<String>, at: MonoTime) -> Self {
        Self { checker: checker.into(), evidence: evidence.into(), partition: None, at }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed at {}: ", self.checker, self.at)?;
        self.partition.iter().try_for_each(|partition| write!(f, "{partition}: "))?;
        f.write_str(&self.evidence)
    }
}

/// Why a command did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SimulationError {
    /// The text is not a command.
    #[error("{0}")]
    Malformed(String),
    /// It names something that does not exist.
    #[error("{0}")]
    Unknown(String),
    /// It cannot be done in the present state.
    #[error("{0}")]
    Refused(String),
    /// A checker has failed, and the simulation has stopped there.
    #[error("{0}")]
    Failed(Box<Failure>),
}

impl From<CommandError> for SimulationError {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Malformed(why) => Self::Malformed(why),
            CommandError::Unknown(why) => Self::Unknown(why),
            other => Self::Refused(other.to_string()),
        }
    }
}

/// A run in numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The first promise that was broken.
    pub failure: Option<Failure>,
    /// What the verdict finds against the clients of a [`SimulationBuilder`](crate::SimulationBuilder).
    pub findings: Vec<Finding>,
    /// A hash of every step, reply and disk write. Equal runs have equal digests.
    pub digest: u64,
    /// Messages delivered and timers fired.
    pub events: u64,
    /// The simulated time that passed.
    pub simulated: Duration,
    /// Records whose writes were acknowledged.
    pub acked: u64,
    /// How often each verb was carried out.
    pub commands: Vec<(String, u64)>,
    /// The coverage marks that were reached.
    #[doc(hidden)]
    pub marks: Vec<Mark>,
    /// The run in words, if [`Detail`](crate::Detail) asked for any.
    #[doc(hidden)]
    pub lines: Vec<String>,
}
