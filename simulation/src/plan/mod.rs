//! The simulator's plans, whose actions are the commands of every cluster and some that only a simulation has.

mod action;
mod arguments;

pub use action::{Action, SimulatorAction};
pub use arguments::Acks;
pub(crate) use arguments::*;

/// Everything that decides a run of the simulator.
pub type Plan = mootlog_world::plan::Plan<Action>;
/// One line of a [`Plan`].
pub type Instruction = mootlog_world::plan::Instruction<Action>;
/// A scenario file for the simulator.
pub type Scenario = mootlog_world::plan::Scenario<Action>;
