//! Deterministic tests of your own Kafka logic, beside a simulated cluster.
//!
//! The `mootlog-tokio` crate runs ordinary async code here, with its own Kafka client. Without it,
//! you write [`Actor`]s, which send requests, set timers and keep durable state through a [`Context`]. A
//! [`Simulation`] runs them on one thread in simulated time, under faults drawn from a seed. A seed that fails
//! your check is shrunk to a short scenario. This module needs the `simulation` feature, which is on by default.
//!
//! ```
//! use std::time::Duration;
//! use mootlog::simulation::{Acks, Actor, BatchBuilder, Context, Reply, Router, Simulation, TopicPartition};
//!
//! /// Writes one greeting, at least once.
//! #[derive(Default)]
//! struct Greeter {
//!     router: Router,
//!     done: bool,
//! }
//!
//! impl Actor for Greeter {
//!     fn start(&mut self, cx: &mut Context<'_>) {
//!         self.timer(cx, 0);
//!     }
//!
//!     fn timer(&mut self, cx: &mut Context<'_>, _token: u64) {
//!         match self.router.route(cx, &TopicPartition::new("greetings", 0)) {
//!             Some(route) => {
//!                 let batch = BatchBuilder::new().record(cx.now().wall, None, Some(b"hello")).build();
//!                 cx.produce(&route, batch, Acks::All, Duration::from_secs(1));
//!             }
//!             None => cx.set_timer(Duration::from_millis(50), 0),
//!         }
//!     }
//!
//!     fn reply(&mut self, cx: &mut Context<'_>, reply: Reply) {
//!         if self.router.take(&reply) {
//!             return;
//!         }
//!         self.done = reply.produced().is_ok();
//!         if !self.done {
//!             self.router.forget(&TopicPartition::new("greetings", 0));
//!             cx.set_timer(Duration::from_millis(50), 0);
//!         }
//!     }
//!
//!     fn pending(&self) -> Option<String> {
//!         (!self.done).then(|| "has not greeted".into())
//!     }
//! }
//!
//! let test = Simulation::builder()
//!     .topic("greetings", 1, 3)
//!     .actor("greeter", Greeter::default)
//!     .check("greeted", |end| match end.records("greetings", 0).len() {
//!         0 => Err("there is no greeting".into()),
//!         _ => Ok(()),
//!     });
//! test.assert_passes(0..10);
//!
//! // It does not greet exactly once, and the simulator shows why.
//! let test = test.check("only-once", |end| match end.records("greetings", 0).len() {
//!     1 => Ok(()),
//!     count => Err(format!("there are {count} greetings")),
//! });
//! let counterexample = test.search(0..100)?.expect("a crash makes it greet again");
//! println!("{counterexample}");
//! # assert_eq!(counterexample.failure.checker, "only-once");
//! # Ok::<(), mootlog::simulation::SimulationError>(())
//! ```

pub use bytes::{Bytes, BytesMut};
pub use mootlog_base::{
    MonoTime, Now, PartitionId, ProducerEpoch, ProducerId, Rng, TopicName, TopicPartition, WallTime,
};
pub use mootlog_simulation::{
    Acks, Actor, Address, Aftermath, Context, Counterexample, Failure, Fault, FetchOptions, Fetched,
    Mismatch, Outcome, Played, Reply, RequestId, Route, Router, Simulation, SimulationBuilder,
    SimulationError, Unanswered, kafka_protocol,
};
pub use mootlog_storage::{
    Batch, BatchBuilder, BatchError, BatchHeader, CheckedBatch, Codec, CompressionLevels, InflateError,
    Marker, Record, RecordError, RecordHeader,
};
pub use mootlog_world::plan::ScenarioError;
