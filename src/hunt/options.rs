//! What a hunt is asked to do, and the script of each of its runs.

use std::path::PathBuf;
use std::time::Duration;

use mootlog_report::verdict::{Allow, Expectation};
use mootlog_world::plan::{Instruction, Plan, Trigger};
use mootlog_world::{Command, Families, Judging, On};

/// Describes a hunt. By default it lasts three minutes, and uses the faults that a correct program survives.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `run`"]
pub struct Hunt {
    pub(super) duration: Duration,
    pub(super) jobs: Option<usize>,
    pub(super) families: Families,
    pub(super) longest: Duration,
    pub(super) save: Option<PathBuf>,
    pub(super) keep_going: bool,
    pub(super) judging: Judging,
    /// The cluster and the steps that every run has.
    pub(super) base: Plan,
}

impl Default for Hunt {
    fn default() -> Self {
        Self {
            duration: Duration::from_secs(180),
            jobs: None,
            families: Families::survivable(),
            longest: Duration::from_secs(8),
            save: None,
            keep_going: false,
            judging: Judging::default(),
            base: Plan::default(),
        }
    }
}

impl Hunt {
    /// A hunt with the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long to go on starting runs. Those under way are finished, and a failure is shrunk.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// The most runs side by side.
    pub fn jobs(self, jobs: usize) -> Self {
        Self { jobs: Some(jobs.max(1)), ..self }
    }

    /// The families to draw faults from, as in `"default,lossy".parse()?`.
    pub fn faults(self, families: Families) -> Self {
        Self { families, ..self }
    }

    /// The longest that faults keep a partition or a coordinator away. The default is 8 seconds.
    pub fn longest(self, longest: Duration) -> Self {
        Self { longest, ..self }
    }

    /// Keeps each failure as a script in this folder, and tries those that it holds first.
    pub fn save(self, folder: impl Into<PathBuf>) -> Self {
        Self { save: Some(folder.into()), ..self }
    }

    /// Goes on after a failure, to look for different ones.
    pub fn keep_going(self) -> Self {
        Self { keep_going: true, ..self }
    }

    /// Does not count these findings.
    pub fn allow(mut self, allow: Allow) -> Self {
        self.judging.allowed.push(allow);
        self
    }

    /// Calls a run hung after this long. By default the limit follows from the run without faults, the faults and
    /// the clients' timeouts.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.judging.timeout = Some(limit);
        self
    }

    /// Requires every key of one topic to reach another, as in `"orders -> invoices".parse()?`.
    pub fn expect(self, expectation: Expectation) -> Self {
        self.before(Command::Expect(expectation))
    }

    /// Carries out a command before each run.
    pub fn before(mut self, command: Command) -> Self {
        self.base.instructions.push(Instruction::next(command));
        self
    }

    /// Judges every run like this too, and builds it on this plan.
    #[doc(hidden)]
    pub fn based_on(mut self, mut base: Plan, mut judging: Judging) -> Self {
        for step in base.instructions.extract_if(.., |step| matches!(step.action, Command::Judge(_))) {
            if let Command::Judge(more) = step.action {
                judging = judging.or(more);
            }
        }
        base.instructions.splice(..0, std::mem::take(&mut self.base.instructions));
        Self { base, judging: self.judging.or(judging), ..self }
    }

    /// The script of a run with these faults. It holds all that judges the run, so that it alone repeats a failure.
    pub(super) fn plan(&self, faults: &[On], hang_limit: Duration) -> Plan {
        let mut plan = self.base.clone();
        plan.setup.replicated = true;
        plan.setup.seed = plan.setup.seed.or(Some(0));
        let waits = |step: &Instruction| {
            step.trigger != Trigger::Next || matches!(step.action, Command::Wait(_) | Command::App(_))
        };
        let place = plan.instructions.iter().position(waits).unwrap_or(plan.instructions.len());
        plan.instructions
            .splice(place..place, faults.iter().cloned().map(Command::On).map(Instruction::next));
        let judging = self.judging.clone().or(Judging {
            avoidable: true,
            timeout: Some(hang_limit),
            ..Judging::default()
        });
        plan.instructions.insert(0, Instruction::next(Command::Judge(judging)));
        plan
    }
}
