//! The user's program, on a system without process groups.

use std::io;
use std::process::Command;

#[derive(Debug)]
pub(super) struct Job(tokio::process::Child);

impl Job {
    pub(super) fn start(program: Command) -> io::Result<Self> {
        tokio::process::Command::from(program).kill_on_drop(true).spawn().map(Self)
    }

    /// Waits for the program's status. The console gives it Ctrl-C itself.
    pub(super) async fn wait(&mut self) -> io::Result<u8> {
        loop {
            tokio::select! {
                status = self.0.wait() => return Ok(status?.code().and_then(|it| it.try_into().ok()).unwrap_or(1)),
                _ = tokio::signal::ctrl_c() => {}
            }
        }
    }

    pub(super) async fn end(mut self) {
        _ = self.0.kill().await;
    }
}
