//! Runs ordinary tokio code, with its unmodified Kafka client, inside mootlog's deterministic simulation.
//!
//! The code gets simulated time, faults and crashes. A seed repeats exactly, and one that fails is shrunk to a
//! short story. `Simulation` is also `mootlog::simulation::Simulation`.
//!
//! ```
//! # #[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))] {
//! use mootlog_simulation::Simulation;
//! use mootlog_tokio::Processes;
//!
//! mootlog_tokio::install!();
//!
//! # async fn write_orders(_: Vec<String>) -> std::io::Result<()> { Ok(()) }
//! let test = Simulation::builder().topic("orders", 1, 3).process("writer", |host| async move {
//!     write_orders(host.bootstrap()).await?;
//!     Ok(())
//! });
//! test.assert_passes(0..3);
//! # }
//! ```
//!
//! Each process has real threads, of which only one runs at a time, and only while the simulator waits for it. This
//! crate defines the C library's functions for clocks, randomness, sockets and threads. They serve a process's
//! threads from the simulation, and pass every other thread's calls on. That needs Linux with glibc, on x86-64 or
//! aarch64. Clients that are built on librdkafka, which has threads of its own in C, cannot run here.

// This is where a simulation meets real threads and sockets.
#[allow(clippy::disallowed_methods, clippy::disallowed_types)]
#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod process;

#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub use process::*;

/// Says why processes cannot run on this platform.
#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
#[macro_export]
macro_rules! install {
    () => {
        compile_error!(
            "mootlog-tokio replaces functions of glibc, so it needs Linux with glibc on x86-64 or aarch64. \
             Put this test under #[cfg(target_os = \"linux\")], or run your client against a mootlog::Cluster"
        );
    };
}
