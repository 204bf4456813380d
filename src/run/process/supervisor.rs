//! The two helper processes between `run` and a program. Both are this executable with a hidden first argument.
//!
//! The *supervisor* is the program's parent, and on Linux adopts its orphans. It has no other children, so it can end
//! all that the program started and nothing else. `run` itself may have been handed children, such as the `tee` of
//! `> >(tee log)`. The supervisor also outlives a `run` that is killed, and cleans up then too.
//!
//! The *launcher* restores the limits and the signal mask that `run` began with, and then becomes the program.

use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut, PipeWriter, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use nix::sys::signal::{self, SigSet};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions, WaitStatus};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use super::SHELL;
use super::signals::Signals;
use super::tree::{self, Tree};

const SUPERVISE: &str = "__supervise";
const LAUNCH: &str = "__launch";
/// How long what the program left behind has for each of SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Looked up once, since it has no name any more if a build replaces it while we run.
static EXECUTABLE: LazyLock<io::Result<PathBuf>> = LazyLock::new(std::env::current_exe);

/// The helpers' second argument. The program and its arguments follow.
#[derive(Debug, Serialize, Deserialize)]
struct Setup {
    open_files: Option<u64>,
    unblock: Vec<i32>,
    has_terminal: bool,
}

/// What a supervisor tells `run`, as a line of JSON. `run` only ever closes its side, which asks for the clean-up.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    /// With the program's id.
    Started(i32),
    /// With the system's number for the error.
    CannotStart(i32),
    /// With the signal that stopped the program.
    Stopped(i32),
    /// With the status that a shell would give.
    Ended(u8),
    /// The program's group got this signal, which is one that a terminal sends.
    Interrupted(i32),
}

impl Event {
    pub(super) async fn read(lines: &mut Lines<BufReader<UnixStream>>) -> io::Result<Self> {
        let line =
            lines.next_line().await?.ok_or_else(|| io::Error::other("its supervising process has died"))?;
        Ok(serde_json::from_str(&line)?)
    }

    /// An error means that `run` is gone, which reading notices.
    async fn write(self, channel: &mut UnixStream) {
        let line = serde_json::to_string(&self).expect("an event is plain data") + "\n";
        _ = channel.write_all(line.as_bytes()).await;
    }
}

/// The command that starts a supervisor for `program`.
pub(super) fn command(program: &Command, signals: &Signals, has_terminal: bool) -> io::Result<Command> {
    let open_files = crate::descriptors::original_limit();
    let mut command =
        helper(SUPERVISE, &Setup { open_files, unblock: signals.blocked.clone(), has_terminal })?;
    command.arg(program.get_program()).args(program.get_args());
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Ok(command)
}

/// Starts a helper with a channel to it. A child can be given only three descriptors, so the channel is its standard input, and the
/// program's `input` is sent through it.
pub(super) fn spawn(mut command: Command, input: OwnedFd) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = net::UnixStream::pair()?;
    let (mut space, sent) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [input.as_fd()]);
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&sent));
    rustix::net::sendmsg(&ours, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
    ours.set_nonblocking(true)?;
    Ok((command.stdin(OwnedFd::from(theirs)).spawn()?, UnixStream::from_std(ours)?))
}

/// A helper's side of [`spawn`]. Both descriptors are closed on exec.
fn receive() -> io::Result<(net::UnixStream, OwnedFd)> {
    let channel = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&channel, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, RecvFlags::empty())?;
    let Some(RecvAncillaryMessage::ScmRights(mut received)) = ancillary.drain().next() else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    Ok((channel, received.next().ok_or(io::ErrorKind::InvalidData)?.try_clone()?))
}

fn helper(role: &str, setup: &Setup) -> io::Result<Command> {
    let executable = EXECUTABLE.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
    let mut command = Command::new(executable);
    command.arg(role).arg(serde_json::to_string(setup)?).process_group(0);
    // Naming a group makes std fork. glibc's `posix_spawn` would leave two real-time signals ignored.
    command.gid(process::getgid().as_raw());
    Ok(command)
}

/// If this process was started as a helper, does that work and returns its status. `main` calls it first.
pub fn act_as_helper() -> Option<ExitCode> {
    let arguments = Vec::from_iter(std::env::args_os());
    let [_, role, setup, program, rest @ ..] = &arguments[..] else { return None };
    let role = [SUPERVISE, LAUNCH].into_iter().find(|it| role == it)?;
    let setup = serde_json::from_str(setup.to_str()?).ok()?;
    let outcome = if role == LAUNCH {
        launch(&setup, program, rest)
    } else {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(supervise(&setup, program, rest)))
    };
    let Err(error) = outcome else { return Some(ExitCode::SUCCESS) };
    _ = writeln!(io::stderr(), "mootlog: cannot supervise {program:?}: {error}");
    Some(ExitCode::FAILURE)
}

/// Becomes the program, which closes the channel, or else sends the number of the error.
fn launch(setup: &Setup, program: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    let (mut channel, input) = receive()?;
    let limit = Rlimit { current: setup.open_files, ..process::getrlimit(Resource::Nofile) };
    process::setrlimit(Resource::Nofile, limit)?;
    SigSet::from_iter(setup.unblock.iter().filter_map(|it| (*it).try_into().ok())).thread_unblock()?;
    let error = Command::new(program).args(arguments).stdin(input).exec();
    channel.write_all(&error.raw_os_error().unwrap_or_default().to_be_bytes())
}

async fn supervise(setup: &Setup, program: &OsStr, arguments: &[OsString]) -> io::Result<()> {
    let (channel, input) = receive()?;
    channel.set_nonblocking(true)?;
    let mut channel = UnixStream::from_std(channel)?;
    let (signals, mut child_changed) = (Signals::hold()?, signal(SignalKind::child())?);
    #[cfg(target_os = "linux")]
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut launcher = helper(LAUNCH, setup)?;
    launcher.arg(program).args(arguments);
    let (mut child, mut launch) = spawn(launcher, input)?;
    if let Ok(error) = launch.read_i32().await {
        Event::CannotStart(error).write(&mut channel).await;
        return child.wait().map(drop);
    }
    let leader = Pid::from_child(&child);
    let listener = setup.has_terminal.then(|| listen_for_interrupts(setup, leader).ok()).flatten();
    SigSet::from(signal::SIGCHLD).thread_unblock()?;
    Event::Started(leader.as_raw_pid()).write(&mut channel).await;
    let mut children = Children { leader, listener: listener.as_ref().map(|it| it.0), interrupt: None };
    loop {
        children.reap(&mut channel).await;
        tokio::select! {
            _ = child_changed.recv() => {}
            // A program that signals its parent means `run`, which would pass the signal on.
            signal = signals.next() => tree::forward(leader, signal),
            _ = channel.read_u8() => break,
        }
    }
    drop(listener);
    children.end(&mut channel).await;
    Ok(())
}

/// Starts an idle process in the program's group. Ctrl-C kills it, even if the program handles the signal.
/// It ends by itself when the pipe is dropped.
fn listen_for_interrupts(setup: &Setup, leader: Pid) -> io::Result<(Pid, PipeWriter)> {
    let (mut listener, (input, pipe)) = (helper(LAUNCH, setup)?, io::pipe()?);
    listener.args(SHELL).arg("ulimit -c 0; read line").process_group(leader.as_raw_pid());
    listener.stdout(Stdio::null()).stderr(Stdio::null());
    Ok((Pid::from_child(&spawn(listener, input.into())?.0), pipe))
}

struct Children {
    leader: Pid,
    listener: Option<Pid>,
    /// The signal that ended the listener, if a terminal could have sent it.
    interrupt: Option<i32>,
}

impl Children {
    /// Collects those that have ended, and returns whether any is left.
    async fn reap(&mut self, channel: &mut UnixStream) -> bool {
        loop {
            match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((id, status))) if id == self.leader => event_of(status).write(channel).await,
                Ok(Some((id, status))) if Some(id) == self.listener => {
                    let typed = [Signal::INT, Signal::QUIT].map(Signal::as_raw);
                    self.interrupt = status.terminating_signal().filter(|it| typed.contains(it));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    async fn any_is_left(&mut self, channel: &mut UnixStream) -> bool {
        // Only Linux makes orphans our children. Elsewhere they are found through the group.
        self.reap(channel).await
            || cfg!(not(target_os = "linux")) && process::test_kill_process_group(self.leader).is_ok()
    }

    async fn end(mut self, channel: &mut UnixStream) {
        let (tree, began) = (Tree { supervisor: process::getpid(), leader: self.leader }, Instant::now());
        if self.any_is_left(channel).await {
            [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| tree.signal(signal));
        }
        while self.any_is_left(channel).await && began.elapsed() < 2 * GRACE {
            if began.elapsed() >= GRACE {
                tree.kill();
            }
            sleep(Duration::from_millis(2)).await;
        }
        if let Some(signal) = self.interrupt {
            Event::Interrupted(signal).write(channel).await;
        }
    }
}

fn event_of(status: WaitStatus) -> Event {
    let code = status.terminating_signal().map(|signal| 128 + signal).or(status.exit_status());
    status.stopping_signal().map_or(Event::Ended(code.unwrap_or(1) as u8), Event::Stopped)
}
