//! The user's program and all that it starts, as a process group of their own.

use std::future::poll_fn;
use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::task::Poll;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};
use tokio::signal::unix::{self, SignalKind};

use super::terminal::Terminal;

/// Those after SIGCHLD are passed on to the job.
const SIGNALS: [Signal; 7] = [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2];
/// How long what the program left behind has for each of SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Job {
    /// The program's id, which is also its group's.
    leader: Pid,
    signals: Vec<(Signal, unix::Signal)>,
    terminal: Option<Terminal>,
}

impl Job {
    pub(super) fn start(mut program: Command) -> io::Result<Self> {
        let listen = |signal| Ok((signal, unix::signal(SignalKind::from_raw(signal as i32))?));
        let signals = SIGNALS.into_iter().map(listen).collect::<io::Result<_>>()?;
        // A daemon leaves the group, but once its parent is gone it is our child and can be found.
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let leader = Pid::from_raw(program.process_group(0).spawn()?.id().cast_signed());
        let job = Self { leader, signals, terminal: Terminal::open() };
        // In a pipeline another program may want the terminal, so there the job gets it only when it asks.
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            job.lend_terminal();
        }
        Ok(job)
    }

    /// Passes signals on until the program ends, and returns the status that a shell would give.
    pub(super) async fn wait(&mut self) -> io::Result<u8> {
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))? {
                WaitStatus::Exited(id, code) if id == self.leader => return Ok(code as u8),
                WaitStatus::Signaled(id, signal, _) if id == self.leader => return Ok(128 + signal as u8),
                WaitStatus::Stopped(id, signal) if id == self.leader => self.stopped(signal),
                WaitStatus::StillAlive => match self.next_signal().await {
                    SIGCHLD => {}
                    // A job that is stopped acts on a signal only when it runs again.
                    signal => [signal, SIGCONT].into_iter().for_each(|it| _ = killpg(self.leader, it)),
                },
                _ => {}
            }
        }
    }

    async fn next_signal(&mut self) -> Signal {
        poll_fn(|context| {
            let mut signals = self.signals.iter_mut();
            let arrived =
                signals.find_map(|(signal, it)| it.poll_recv(context).is_ready().then_some(*signal));
            arrived.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// The job asked for the terminal, or the user suspended it.
    fn stopped(&self, signal: Signal) {
        let Some(terminal) = self.terminal.as_ref().filter(|_| signal != SIGSTOP) else { return };
        if signal != SIGTSTP && self.lend_terminal() {
            return;
        }
        // The shell knows only our group, and gives its prompt back when that stops. This returns after `fg`.
        terminal.pass(self.leader, getpgrp());
        _ = killpg(getpgrp(), signal);
        if !self.lend_terminal() && signal == SIGTSTP {
            _ = killpg(self.leader, SIGCONT);
        }
    }

    fn lend_terminal(&self) -> bool {
        let lent = self.terminal.as_ref().is_some_and(|terminal| terminal.pass(getpgrp(), self.leader));
        lent && killpg(self.leader, SIGCONT).is_ok()
    }

    /// Ends whatever still runs, and takes the terminal back.
    pub(super) async fn end(self) {
        if let Some(terminal) = &self.terminal {
            terminal.pass(self.leader, getpgrp());
        }
        for signal in [SIGTERM, SIGKILL] {
            let (deadline, mut told) = (Instant::now() + GRACE, Vec::new());
            while Instant::now() < deadline {
                let left = self.survivors();
                if left.is_empty() {
                    return;
                }
                left.iter().filter(|id| !told.contains(*id)).for_each(|id| _ = kill(*id, signal));
                told = left;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
    }

    /// The group, as a negative id, if it has members; and the orphans that have left it.
    fn survivors(&self) -> Vec<Pid> {
        while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|it| it != WaitStatus::StillAlive) {}
        let group = killpg(self.leader, None).is_ok().then(|| Pid::from_raw(-self.leader.as_raw()));
        let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
        let children = lists.collect::<Vec<_>>().join(" ");
        let orphans = children.split_whitespace().filter_map(|id| id.parse().ok().map(Pid::from_raw));
        orphans.filter(|id| nix::unistd::getpgid(Some(*id)) != Ok(self.leader)).chain(group).collect()
    }
}
