//! Rules, disks, the clock and looking inside: through the Rust API, and through the binary.

// Tests run on the host.
#![allow(clippy::disallowed_methods, clippy::disallowed_types)]

mod addresses;
mod binary;
mod clock;
mod commands;
#[path = "../common/mod.rs"]
pub mod common;
mod control;
mod fixture;
mod groups;
mod looking;
mod manual;
mod membership;
mod rules;
#[cfg(feature = "tls")]
mod tls;
mod triggers;
