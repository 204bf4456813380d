//! Plans: a cluster, and what is done to it and when.
//!
//! Whatever stages faults makes a [`Plan`]. It displays as a scenario file, which [`Scenario`] reads back, and a
//! [`Shrinker`] reduces one that fails. A plan's actions are commands, to which the simulator adds its own.

mod conceal;
mod instruction;
mod scenario;
mod setup;
mod shrink;

pub use conceal::{conceal, conceal_all};
pub use instruction::{Action, Instruction, MAX_TIME, Plan, Trigger};
pub use scenario::{Block, MAX_SCENARIO_BYTES, Scenario, ScenarioError};
pub use setup::{Latency, Setup};
pub use shrink::Shrinker;
