//! Hunting a program, with one `mootlog run` for each run.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use mootlog_protocol::settings::{HIDDEN, is_secret};
use mootlog_report::verdict::Outcome;
use mootlog_world::plan::{Instruction, Plan};

use super::hunted::Hunted;
use super::options::Hunt;
use super::trial::{Ending, Subject, Trial};
use crate::Error;
use crate::run::Summary;
use crate::run::last_output::LastOutput;

const KEPT_OUTPUT_BYTES: usize = 16 << 10;
const TICK: Duration = Duration::from_millis(10);
/// How long a run has to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(3);
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// A program under test.
#[derive(Debug)]
pub struct Program {
    /// The `mootlog` program.
    pub mootlog: PathBuf,
    /// The flags of `run` that a script does not carry.
    pub flags: Vec<OsString>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
}

impl Program {
    /// Hunts it until the time is up, something is found or `interrupt` is set. `say` gets lines of progress.
    pub fn hunt(&self, hunt: Hunt, interrupt: &AtomicBool, say: &dyn Fn(&str)) -> Result<Hunted, Error> {
        hunt.search(self, interrupt, say)
    }

    /// Runs a script once more with further flags, such as those that write a page, and returns whether it failed.
    pub(super) fn rerun(&self, script: &str, flags: &[OsString], stop: &AtomicBool) -> Result<bool, Error> {
        let trial = self.try_run(script, flags, stop).map_err(Error::invalid)?;
        match &trial.ending {
            Ending::Broken(why) => Err(Error::invalid(why)),
            Ending::Passed | Ending::Failed(_) | Ending::Hung | Ending::Stopped => {
                Ok(trial.symptom(&[]).is_some())
            }
        }
    }

    fn try_run(&self, script: &str, flags: &[OsString], stop: &AtomicBool) -> io::Result<Trial> {
        let folder = tempfile::Builder::new().prefix("mootlog-hunt-").tempdir()?;
        let (script_file, report) = (folder.path().join("run.scenario"), folder.path().join("report.json"));
        std::fs::write(&script_file, script)?;
        let (output, writer) = LastOutput::keep(KEPT_OUTPUT_BYTES)?;
        let mut command = Command::new(&self.mootlog);
        command
            .arg("run")
            .args(&self.flags)
            .args(flags)
            .arg("--script")
            .arg(script_file)
            .arg("--report")
            .arg(&report);
        command
            .env_remove(crate::join::VARIABLE)
            .args(["--quiet", "--log", "error", "--"])
            .args(&self.command)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        // Ctrl-C must reach only the hunt, or a run that it ends would count as a failure.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
        let mut child = command.spawn()?;
        drop(command);
        let (was_stopped, output) = (wait(&mut child, stop)?, output.into_text());
        if was_stopped {
            return Ok(Trial::ended(Ending::Stopped));
        }
        let summary = std::fs::read(report).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(summary.map_or_else(
            || Trial::ended(Ending::Broken(complaint(&output))),
            |summary| trial(summary, output.clone()),
        ))
    }
}

impl Subject for Program {
    fn run(&self, plan: &Plan, stop: &AtomicBool) -> Trial {
        let mut plan = plan.clone();
        plan.instructions.insert(0, Instruction::next(crate::Command::Trace));
        let trial = self.try_run(&plan.to_string(), &[], stop);
        trial.unwrap_or_else(|error| Trial::ended(Ending::Broken(format!("cannot start a run: {error}"))))
    }

    fn has_app(&self) -> bool {
        self.flags.iter().any(|flag| flag == "--app")
    }

    #[cfg(unix)]
    fn usage(&self) -> Option<super::trial::Usage> {
        use nix::sys::resource::{UsageWho, getrusage};
        use nix::sys::time::TimeValLike;
        let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
        let micros = (usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs();
        let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
        Some(super::trial::Usage {
            cpu: Duration::from_micros(micros),
            memory_bytes: usage.max_rss().unsigned_abs() * unit,
        })
    }

    fn repeat_command(&self, script: &Path) -> Option<String> {
        let middle = ["--script".into(), script.into(), "--".into()];
        let mut words = Vec::from_iter(
            self.flags.iter().chain(&middle).chain(&self.command).map(|word| word.to_string_lossy()),
        );
        // The command goes into reports, which must hold no secret.
        for place in 1..self.flags.len() {
            let concealed =
                match (&*words[place - 1], words[place].split_once(':'), words[place].split_once('=')) {
                    ("--user", Some((name, _)), _) => format!("{name}:{HIDDEN}"),
                    ("-c", _, Some((key, _))) if is_secret(key.trim()) => format!("{key}={HIDDEN}"),
                    _ => continue,
                };
            words[place] = concealed.into();
        }
        Some(format!("mootlog run {}", shlex::try_join(words.iter().map(AsRef::as_ref)).ok()?))
    }
}

/// Returns whether the run had to be stopped.
fn wait(child: &mut Child, stop: &AtomicBool) -> io::Result<bool> {
    let mut stopped = None;
    while child.try_wait()?.is_none() {
        if stopped.is_none() && stop.load(Ordering::Relaxed) {
            stopped = Some(Instant::now());
            #[cfg(unix)]
            rustix::process::kill_process(
                rustix::process::Pid::from_child(child),
                rustix::process::Signal::TERM,
            )?;
            #[cfg(windows)]
            child.kill()?;
        }
        // The program's supervisor ends its processes when `run` dies.
        if stopped.is_some_and(|at| at.elapsed() > GRACE) {
            child.kill()?;
        }
        std::thread::sleep(TICK);
    }
    Ok(stopped.is_some())
}

/// Why `run` wrote no report, in its own words.
fn complaint(output: &str) -> String {
    output
        .lines()
        .last()
        .map_or("a run ended without a report", |line| line.trim_start_matches("mootlog: "))
        .into()
}

fn trial(summary: Summary, mut output: String) -> Trial {
    let ending = match (summary.program_status, summary.failure.clone()) {
        (_, Some(why)) if !summary.ran() => Ending::Broken(why),
        _ if summary.hang => Ending::Hung,
        (Some(status @ 1..), _) => Ending::Failed(format!("the test ended with status {status}")),
        (_, Some(why)) => Ending::Failed(why),
        (Some(0) | None, None) => Ending::Passed,
    };
    if let Some(app) = summary.app.as_ref().filter(|app| !app.output.is_empty()) {
        output = format!("{}\n{output}", app.output.trim_end());
    }
    Trial {
        ending,
        took: Duration::from_millis(summary.elapsed_ms),
        is_unknown: summary.outcome == Some(Outcome::Unknown),
        reports: summary.clusters.into_iter().filter_map(|it| Some((it.ordinal, it.verdict?))).collect(),
        output,
    }
}
