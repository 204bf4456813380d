//! A deterministic simulator for a Kafka cluster.
//!
//! A [`Simulation`] runs real brokers and controllers, and [`Actor`]s that speak Kafka's wire protocol to them, on
//! one thread in simulated time. Checkers judge every step against a ledger that is kept outside the brokers. A
//! [`Plan`] is a list of commands; one is drawn from a seed or read from a [`Scenario`] file.
//!
//! To test actors of your own, depend on `mootlog`, whose `simulation` module has all that they need.
//!
//! ```
//! use mootlog_simulation::{Runner, Simulation, draw_plan};
//!
//! let mut simulation = Simulation::builder().brokers(3).start(1)?;
//! for line in ["create-topic orders replicas=1,2,3", "produce orders-0 \"tea\"", "kill 1", "finish"] {
//!     simulation.run(line)?;
//! }
//! assert_eq!(simulation.outcome().acked, 2); // `finish` proves that a new write succeeds.
//!
//! assert_eq!(Runner::new().run(&draw_plan(7)).failure, None);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod actor;
mod builder;
mod checkers;
mod clients;
mod engine;
mod journal;
mod ledger;
mod models;
mod outcome;
mod plan;
mod runner;
mod scenario;
mod steps;
mod swarm;

#[doc(hidden)]
pub use actor::Activity;
pub use actor::{
    Actor, Address, Context, FetchOptions, Fetched, Reply, RequestId, Route, Router, Unanswered,
};
pub use builder::{Counterexample, Fault, SimulationBuilder};
#[doc(hidden)]
pub use mootlog_protocol::ConnectionId;
// The checkers and their ledger look inside the brokers, and change with them.
#[doc(hidden)]
pub use checkers::{CheckResult, Checker, Violation};
pub use engine::{Aftermath, Simulation};
pub use journal::Detail;
/// The request and response types that [`Context::request`] and [`Reply::decode`] take.
pub use kafka_protocol;
#[doc(hidden)]
pub use ledger::{
    Exchange, Fact, Fate, GroupFact, History, Intent, Leading, Ledger, MetadataChange, PartitionLedger, Poll,
    ReplicaChange, ReplicaView, Tag, TransactionFact, Truncation, Write, WriteId, Written,
};
pub use outcome::{Failure, Outcome, SimulationError};
pub use plan::{Acks, Action, Instruction, Plan, Scenario, SimulatorAction};
pub use runner::Runner;
pub use scenario::{Mismatch, Played};
pub use swarm::{Guide, draw_plan};

/// Finds a key in constant time, and keeps an order that does not depend on the hash.
type Map<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
