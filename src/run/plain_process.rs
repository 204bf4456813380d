//! A user's program, on a system without signals or process groups.

use std::io::{self, PipeWriter};
use std::process::{Command, ExitCode, Stdio};

/// The shell that runs a command line, and its flag for one.
pub(super) const SHELL: [&str; 2] = ["cmd", "/C"];

/// This system needs no helper processes.
pub fn act_as_helper() -> Option<ExitCode> {
    None
}

/// There is nothing to pass on, since the console gives Ctrl-C to the program itself.
#[derive(Debug)]
pub struct Signals;

impl Signals {
    /// Does nothing.
    pub fn hold() -> io::Result<Self> {
        Ok(Self)
    }

    pub(super) async fn ending(&self) -> u8 {
        std::future::pending().await
    }

    /// Does nothing.
    pub fn pass_interrupt_on(self, _status: u8) {}
}

#[derive(Debug)]
pub(super) struct Job(tokio::process::Child, Tree);

impl Job {
    pub(super) async fn start(
        program: &Command,
        output: Option<&PipeWriter>,
        _: &Signals,
    ) -> io::Result<Self> {
        let mut command = tokio::process::Command::new(program.get_program());
        command.args(program.get_args()).kill_on_drop(true);
        command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if let Some(output) = output {
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        }
        let child = command.spawn()?;
        let tree = Tree(child.id().unwrap_or_default());
        Ok(Self(child, tree))
    }

    pub(super) fn tree(&self) -> Tree {
        self.1
    }

    pub(super) async fn wait(&mut self, _: Option<&Signals>) -> io::Result<u8> {
        loop {
            tokio::select! {
                status = self.0.wait() => return Ok(status?.code().and_then(|it| it.try_into().ok()).unwrap_or(1)),
                _ = tokio::signal::ctrl_c() => {}
            }
        }
    }

    pub(super) async fn end(mut self, _: &Signals) {
        if self.0.id().is_some() {
            self.1.kill();
        }
        _ = self.0.kill().await;
    }
}

/// A program and its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tree(u32);

impl Tree {
    pub(super) fn kill(self) {
        _ = Command::new("taskkill").args(["/F", "/T", "/PID", &self.0.to_string()]).output();
    }

    /// `pause-app` is refused on this system, so nothing is ever paused.
    pub(super) fn set_paused(self, _: bool) {}
}
