//! `mootlog completions`.

use std::process::ExitCode;

use clap::CommandFactory;

/// Print a completion script for a shell
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  mootlog completions bash > ~/.local/share/bash-completion/completions/mootlog"
)]
pub(crate) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "mootlog", &mut script);
    crate::print(String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
