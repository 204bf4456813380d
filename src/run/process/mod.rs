//! A user's program and all that it starts, on Unix.
//!
//! Each program has a [`supervisor`] process as its parent, and a process group of its own.

mod signals;
mod supervisor;
mod terminal;
mod tree;

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter};
use std::os::fd::AsFd;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, getpgrp, kill_current_process_group, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;

pub use signals::Signals;
pub use supervisor::act_as_helper;
pub(super) use tree::Tree;

use supervisor::Event;
use terminal::Terminal;

/// The shell that runs a command line, and its flag for one.
pub(super) const SHELL: [&str; 2] = ["/bin/sh", "-c"];

/// A running program. If this is dropped, or our process dies, the supervisor ends the program.
#[derive(Debug)]
pub(super) struct Job {
    supervisor: Child,
    events: Lines<BufReader<UnixStream>>,
    /// The program's id, which is also its group's.
    leader: Pid,
    terminal: Option<Terminal>,
}

impl Job {
    /// Starts a program on our own standard streams and terminal or, given `output`, with that and no input.
    pub(super) async fn start(
        program: &Command,
        output: Option<&PipeWriter>,
        signals: &Signals,
    ) -> io::Result<Self> {
        let terminal = output.is_none().then(Terminal::open).flatten();
        let mut command = supervisor::command(program, signals, terminal.is_some())?;
        let mut input = io::stdin().as_fd().try_clone_to_owned()?;
        if let Some(output) = output {
            command.stdout(output.try_clone()?).stderr(output.try_clone()?);
            input = File::open("/dev/null")?.into();
        }
        let (mut supervisor, channel) = supervisor::spawn(command, input)?;
        let mut events = BufReader::new(channel).lines();
        let leader = match Event::read(&mut events).await? {
            Event::Started(leader) => Pid::from_raw(leader),
            Event::CannotStart(error) => {
                _ = supervisor.wait();
                return Err(io::Error::from_raw_os_error(error));
            }
            Event::Stopped(_) | Event::Ended(_) | Event::Interrupted(_) => None,
        };
        let leader = leader.ok_or(io::ErrorKind::InvalidData)?;
        let job = Self { supervisor, events, leader, terminal };
        // In a pipeline another program may want the terminal, so there the job gets it only when it asks.
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            job.lend_terminal();
        }
        Ok(job)
    }

    pub(super) fn tree(&self) -> Tree {
        Tree { supervisor: Pid::from_child(&self.supervisor), leader: self.leader }
    }

    /// Waits for the status that a shell would give. Any `signals` are passed on meanwhile.
    pub(super) async fn wait(&mut self, signals: Option<&Signals>) -> io::Result<u8> {
        loop {
            let event = tokio::select! {
                event = Event::read(&mut self.events) => event?,
                Some(signal) = async { Some(signals?.next().await) } => {
                    tree::forward(self.leader, signal);
                    continue;
                }
            };
            match event {
                Event::Ended(status) => return Ok(status),
                Event::Stopped(signal) => {
                    Signal::from_named_raw(signal).into_iter().for_each(|it| self.stopped(it))
                }
                Event::Started(_) | Event::CannotStart(_) | Event::Interrupted(_) => {}
            }
        }
    }

    /// The job asked for the terminal, or the user suspended it.
    fn stopped(&self, signal: Signal) {
        let Some(terminal) = self.terminal.as_ref().filter(|_| signal != Signal::STOP) else { return };
        if signal != Signal::TSTP && self.lend_terminal() {
            return;
        }
        // The shell knows only our group, and gives its prompt back when that stops. This returns after `fg`.
        terminal.pass(self.leader, getpgrp());
        _ = kill_current_process_group(signal);
        if !self.lend_terminal() && signal == Signal::TSTP {
            _ = kill_process_group(self.leader, Signal::CONT);
        }
    }

    fn lend_terminal(&self) -> bool {
        let lent = self.terminal.as_ref().is_some_and(|terminal| terminal.pass(getpgrp(), self.leader));
        lent && kill_process_group(self.leader, Signal::CONT).is_ok()
    }

    /// Takes the terminal back, and waits until the supervisor has ended whatever still runs.
    pub(super) async fn end(mut self, signals: &Signals) {
        let had_terminal = self.terminal.as_ref().is_some_and(|terminal| terminal.is_held_by(self.leader));
        self.terminal.iter().for_each(|terminal| _ = terminal.pass(self.leader, getpgrp()));
        _ = self.events.get_mut().get_mut().shutdown().await;
        while let Ok(event) = Event::read(&mut self.events).await {
            if let (Event::Interrupted(signal), true) = (event, had_terminal) {
                signals.note_typed(signal);
            }
        }
        // Somebody killed the supervisor before it could do its work.
        if self.supervisor.wait().is_ok_and(|status| !status.success()) {
            _ = kill_process_group(self.leader, Signal::KILL);
        }
    }
}
