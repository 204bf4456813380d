//! A user's actors and checks, and how they are judged.

use std::collections::VecDeque;
use std::sync::Arc;

use mootlog_base::{PartitionId, TopicName};
use mootlog_replica::Change;
use mootlog_report::verdict::{Expectation, Finding};
use mootlog_world::{AppAction, Command, Event, Judging, Step};

use super::aim::Aim;
use super::{Aftermath, Simulation};
use crate::outcome::Failure;

type Check = Arc<dyn Fn(&Aftermath<'_>) -> Result<(), String> + Send + Sync>;

/// What a builder was given, by name.
#[derive(Clone, Default)]
pub(crate) struct UserCode {
    pub(crate) actors: Vec<String>,
    /// The actors that never finish.
    pub(crate) services: Vec<String>,
    pub(crate) checks: Vec<(String, Check)>,
    pub(crate) invariants: Vec<(String, Check)>,
    pub(crate) expectations: Vec<Expectation>,
    pub(crate) judging: Judging,
}

impl UserCode {
    pub(crate) fn is_empty(&self) -> bool {
        self.actors.is_empty() && self.checks.is_empty() && self.invariants.is_empty()
    }
}

/// What a run of that code has to remember.
#[derive(Debug, Default)]
pub(crate) struct UserState {
    pub(super) aim: Option<Aim>,
    /// How many aimed faults have fired.
    pub(super) fired: usize,
    /// The step whose outputs are being taken. There is none for what a plan's command does at once.
    pub(super) step: Option<Step>,
    /// What commands such as `kill-app` do to the actors in these slots. It comes before all else, so that none sees it coming.
    pub(super) strikes: VecDeque<(usize, AppAction)>,
    /// Whether such a command only reports what has been done already.
    pub(super) is_telling_verdict: bool,
    /// Whether the invariants have yet to see the last change.
    pub(super) has_changed: bool,
    pub(crate) is_draining: bool,
}

impl Simulation {
    pub(crate) fn adopt(&mut self, code: UserCode) {
        self.env.steps = Some(Vec::new());
        self.world.expect_stops();
        code.expectations.iter().for_each(|it| self.command(Command::Expect(it.clone())));
        self.user_code = code;
    }

    pub(super) fn observe_for_user(&mut self, event: &Event) {
        if let Event::Command(Command::App(action)) = event {
            self.aim_at_actor(*action);
        } else if let Event::Command(command) = event
            && self.user.fired > 0
            && self.user.step.is_some()
        {
            self.env.journal.tell(format_args!("{} that fault does: {command}", self.world.now().mono));
        } else if let Event::Replica { partition, change: Change::HighWatermark(_), .. } = event
            && !self.user_code.is_empty()
        {
            self.user.has_changed = true;
            if !self.is_hidden(*partition) {
                self.env.last_progress = self.now();
            }
        }
    }

    /// A user's story leaves out the hundred partitions of the coordinators.
    pub(super) fn is_hidden(&self, id: PartitionId) -> bool {
        !self.user_code.is_empty() && TopicName::is_internal(&self.ledger().name_of(id).topic)
    }

    pub(super) fn run_invariants(&mut self) {
        if std::mem::take(&mut self.user.has_changed) && self.failure().is_none() {
            self.env.failure = self.first_failure_of(&self.user_code.invariants);
        }
    }

    pub(crate) fn run_user_checks(&mut self) {
        if self.failure().is_none() {
            self.env.failure = self.judge_end();
        }
    }

    /// How the run would fail if it ended now.
    pub(crate) fn judge_end(&self) -> Option<Failure> {
        self.first_failure_of(&self.user_code.checks).or_else(|| self.judge_verdict())
    }

    fn first_failure_of(&self, checks: &[(String, Check)]) -> Option<Failure> {
        checks
            .iter()
            .find_map(|(name, check)| Some(Failure::new(name, check(&Aftermath(self)).err()?, self.now())))
    }

    fn judge_verdict(&self) -> Option<Failure> {
        let UserCode { judging, expectations, .. } = &self.user_code;
        let report = judging.avoidable.then(|| judging.apply(self.world.whole_verdict(), false))?;
        let doubt = |why: &str| Some(Failure::new("verdict", why, self.now()));
        if let Some(finding) = report.findings.iter().find(|it| !it.unavoidable) {
            let evidence =
                format!("client {:?}: {}: {}", finding.client_id, finding.headline(), finding.evidence);
            let failure = Failure::new(&finding.kind.to_string(), evidence, self.now());
            Some(Failure { partition: Some(finding.partition.clone()), ..failure })
        } else if !expectations.is_empty() && report.seen.inputs == 0 && report.missing.is_empty() {
            doubt("the expected pipeline had no input")
        } else {
            doubt(report.missing.first()?)
        }
    }

    /// After a panic the world may be half way through a step, and cannot be asked.
    pub(super) fn user_findings(&self) -> Vec<Finding> {
        if self.user_code.is_empty() || self.failure().is_some_and(|it| it.checker == "panic") {
            return Vec::new();
        }
        self.user_code.judging.apply(self.world.whole_verdict(), self.failure().is_some()).findings
    }
}
