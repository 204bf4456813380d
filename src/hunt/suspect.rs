//! A failure that has yet to be reported.

use mootlog_report::verdict::FindingKind;
use mootlog_world::{Command, On, Site};

use super::hunted::Failure;
use super::lengths::shortened;
use super::trial::{Ending, Trial};

/// Faults under which the test has failed.
pub(super) struct Suspect {
    pub(super) faults: Vec<On>,
    pub(super) trial: Trial,
    pub(super) failed: u32,
    pub(super) reruns: u32,
}

/// Why another failure may be the more useful one to report. The later, the more so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    None,
    /// It takes an outage of seconds. A brief fault is far more common, and no program means to fail at one.
    LongOutage,
    /// Many programs give up by design if they cannot reach a cluster as they start. And one that passes its own
    /// checks may have told its caller about the records that it gave up on.
    MayBeMeant,
}

impl Suspect {
    pub(super) fn new(faults: Vec<On>, trial: Trial) -> Self {
        Self { faults, trial, failed: 0, reruns: 0 }
    }

    /// What came of some reruns. `earlier` stands for the failure if none of them fails.
    pub(super) fn of(faults: Vec<On>, trials: &[Trial], earlier: &Trial) -> Self {
        let failed = Vec::from_iter(trials.iter().filter(|trial| trial.symptom(&faults).is_some()));
        let trial =
            failed.iter().copied().max_by_key(|trial| trial.findings().count()).unwrap_or(earlier).clone();
        let reruns = trials.iter().filter(|trial| trial.ending != Ending::Stopped).count() as u32;
        Self { faults, trial, failed: failed.len() as u32, reruns }
    }

    pub(super) fn is_reliable(&self) -> bool {
        self.reruns > 0 && self.failed == self.reruns
    }

    pub(super) fn failure(&self) -> Failure {
        let symptom = self.trial.symptom(&[]).unwrap_or_default();
        Failure {
            failed: self.failed,
            reruns: self.reruns,
            ..Failure::new(&self.faults, &self.trial, symptom)
        }
    }

    pub(super) fn doubt(&self) -> Doubt {
        let at_start = |on: &On| [Site::START, "ApiVersions", "Metadata"].contains(&on.site.api.as_str());
        let only_gave_up = self.trial.findings().all(|it| it.unavoidable || it.kind == FindingKind::GaveUp);
        if self.faults.iter().all(at_start) || (self.trial.ending == Ending::Passed && only_gave_up) {
            Doubt::MayBeMeant
        } else if self.faults.iter().any(|on| shortened(on.injection).is_some()) {
            Doubt::LongOutage
        } else {
            Doubt::None
        }
    }

    /// Whether the verdict shows a fault of the program, so that one run is evidence enough.
    pub(super) fn has_proof(&self) -> bool {
        self.trial.findings().any(|it| !it.unavoidable && it.kind.is_proof())
    }
}

pub(super) fn in_words(faults: &[On]) -> String {
    Vec::from_iter(faults.iter().cloned().map(|on| format!("`{}`", Command::On(on)))).join(" and ")
}
