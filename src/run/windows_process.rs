//! A user's program and all that it starts, on Windows.
//!
//! Each program is put in a job object, which ends its processes when it is closed, also if `run` is killed.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::OnceLock;

use parking_lot::Mutex;
use win32job::ExtendedLimitInfo;

/// The shell that runs a command line, and its flag for one.
pub(super) const SHELL: [&str; 2] = ["cmd", "/C"];

/// The job object of each program that runs, by the program's id.
static JOB_OBJECTS: Mutex<BTreeMap<u32, win32job::Job>> = Mutex::new(BTreeMap::new());

/// This system needs no helper processes.
pub fn act_as_helper() -> Option<ExitCode> {
    None
}

/// There is nothing to pass on, since the console gives Ctrl-C to the program itself.
#[derive(Debug)]
pub struct Signals;

impl Signals {
    /// Puts this process in a job object too. That ends a process which a program starts before it has its own.
    pub fn hold() -> io::Result<Self> {
        static OWN: OnceLock<win32job::Job> = OnceLock::new();
        let object = job_object()?;
        OWN.get_or_init(|| object).assign_current_process()?;
        Ok(Self)
    }

    pub(super) async fn ending(&self) -> u8 {
        _ = tokio::signal::ctrl_c().await;
        130
    }

    /// Does nothing.
    pub fn pass_interrupt_on(self, _status: u8) {}
}

fn job_object() -> io::Result<win32job::Job> {
    Ok(win32job::Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?)
}

/// A running program.
#[derive(Debug)]
pub(super) struct Job(tokio::process::Child, Tree);

impl Job {
    pub(super) async fn start(
        program: &Command,
        output: Option<&PipeWriter>,
        _: &Signals,
    ) -> io::Result<Self> {
        // By itself Rust looks only for an `.exe`, but `npm`, `mvn` and `gradlew` are batch files.
        let name = program.get_program();
        let found = which::which(name).or_else(|_| which::which(Path::new(".").join(name)));
        let mut command = tokio::process::Command::new(found.unwrap_or_else(|_| name.into()));
        match Vec::from_iter(program.get_args())[..] {
            // The shell does not know the escapes of ordinary programs. With /S it only drops the outer quotes.
            [flag, line] if name == SHELL[0] && flag == SHELL[1] => {
                command.raw_arg(format!("/S /C \"{}\"", line.display()))
            }
            _ => command.args(program.get_args()),
        };
        command.kill_on_drop(true).envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if let Some(output) = output {
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
        }
        let (object, mut child) = (job_object()?, command.spawn()?);
        let (id, handle) = child.id().zip(child.raw_handle()).expect("nothing has waited for the child");
        // A program that has already ended cannot be assigned.
        if let (Err(error), None) = (object.assign_process(handle as isize), child.try_wait()?) {
            return Err(error.into());
        }
        JOB_OBJECTS.lock().insert(id, object);
        Ok(Self(child, Tree(id)))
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
        self.1.kill();
        _ = self.0.kill().await;
    }
}

/// A program and its descendants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tree(u32);

impl Tree {
    pub(super) fn kill(self) {
        JOB_OBJECTS.lock().remove(&self.0);
    }

    /// The command `pause-app` is refused on this system, and a hunt leaves it out, but chaos may draw it.
    pub(super) fn set_paused(self, is_paused: bool) {
        if is_paused {
            tracing::warn!("this system cannot pause a process, so the application runs on");
        }
    }
}
