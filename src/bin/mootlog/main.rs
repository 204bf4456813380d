//! The `mootlog` command.
#![allow(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "this is where the core meets the host"
)]

mod replay;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// A Kafka cluster that fits in a test
#[derive(Debug, Parser)]
#[command(version)]
enum Command {
    Replay(replay::Args),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Replay(args) => replay::run(args),
    };
    outcome.unwrap_or_else(|error| {
        // With standard error closed there is nobody left to tell.
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}
