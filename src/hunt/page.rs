//! What `--html` and `--record` write for a hunt.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::hunted::{Failure, Hunted, Outcome};
use super::program::Program;
use crate::Error;
use crate::page::{Account, Headline, HuntPage, PageFile, Tone, capitalised};

/// How often a failure is run again to get a run that shows it.
const MAX_RERUNS: usize = 3;
const LISTED_FINDINGS: usize = 5;

impl Program {
    /// Writes the page of a hunt, with the timeline of one more run of its first failure, and that run's recording.
    pub fn show(
        &self,
        hunted: &Hunted,
        page: Option<PageFile>,
        recording: Option<&Path>,
        stop: &AtomicBool,
    ) -> Result<(), Error> {
        let folder = tempfile::Builder::new().prefix("mootlog-page-").tempdir().map_err(Error::invalid)?;
        let timeline = folder.path().join("timeline.html");
        let outputs = [("--html", page.as_ref().map(|_| &*timeline)), ("--record", recording)];
        let flags = Vec::from_iter(
            outputs.iter().filter_map(|(flag, path)| Some([flag.into(), OsString::from((*path)?)])).flatten(),
        );
        let failure = hunted.failures.first().filter(|_| !flags.is_empty());
        let mut has_failed = Ok(false);
        for failure in failure.iter().cycle().take(MAX_RERUNS) {
            if matches!(has_failed, Ok(false)) && !stop.load(Ordering::Relaxed) {
                has_failed = self.rerun(&failure.plan.to_string(), &flags, stop);
            }
        }
        if let Some(file) = page {
            // A run that was interrupted or could not start has left no timeline, but the hunt still has its page.
            let timeline = std::fs::read_to_string(timeline).ok().filter(|text| !text.is_empty());
            let rerun = match (&has_failed, hunted.failures.len()) {
                (Err(_), _) => "One more run, which broke off",
                (Ok(false), _) if stop.load(Ordering::Relaxed) => "One more run, which was interrupted",
                (Ok(false), _) => "One more run, which did not fail",
                (Ok(true), 0 | 1) => "One more run of the failure",
                (Ok(true), _) => "One more run of failure 1",
            };
            let page = HuntPage::new(headline(hunted), accounts(hunted), timeline.map(|page| (rerun, page)));
            file.write_hunt(&page)?;
        }
        has_failed.map(drop)
    }
}

fn headline(hunted: &Hunted) -> Headline {
    let doubts = [
        (hunted.unknown > 0).then(|| {
            format!("In {} runs the verdict was incomplete, so findings may be missing.", hunted.unknown)
        }),
        hunted.unrepeated.as_ref().map(|_| "A run failed, but too few reruns did for that to count.".into()),
    ];
    let details = Vec::from_iter(doubts.into_iter().flatten());
    let tone = match hunted.outcome {
        Outcome::NothingFound if details.is_empty() && hunted.library_bugs.is_empty() => Tone::Good,
        Outcome::NothingFound | Outcome::Untested | Outcome::Interrupted => Tone::Unsure,
        Outcome::Found | Outcome::FailsWithoutFaults => Tone::Bad,
    };
    let only = hunted.failures.first().filter(|_| hunted.failures.len() == 1);
    let symptom = only.map(|it| format!(": {}", it.symptom)).unwrap_or_default();
    Headline { tone, text: capitalised(&hunted.headline()) + &symptom, details }
}

fn accounts(hunted: &Hunted) -> Vec<Account> {
    let found = hunted.failures.iter().zip(1..).map(|(failure, number)| match hunted.failures.len() {
        1 => account("The failure", failure),
        _ => account(&format!("Failure {number}"), failure),
    });
    let calm = hunted.without_faults.iter().map(|failure| account("The failure without faults", failure));
    let unrepeated =
        hunted.unrepeated.iter().map(|it| account("A failure that did not repeat, and does not count", it));
    let known = hunted.library_bugs.iter().map(|(bug, failure)| {
        account("A known bug of the client library, which counts only with --strict", failure)
            .field("The bug", "", bug)
    });
    let runs = Account::new("What was tried").field(
        "Runs",
        "",
        &format!("{}, up to {} at a time", hunted.runs, hunted.jobs),
    );
    let tried = hunted
        .facts()
        .iter()
        .fold(runs, |account, (label, text)| account.field(&capitalised(label), "", text));
    calm.chain(found).chain(unrepeated).chain(known).chain([tried]).collect()
}

fn account(heading: &str, failure: &Failure) -> Account {
    let mut account = Account::new(heading).field("Symptom", "", &failure.symptom);
    for (fault, meaning) in failure.faults.iter().zip(&failure.meanings) {
        account = account.field("Fault", fault, &format!("{meaning}."));
    }
    let found = failure.findings.iter().take(LISTED_FINDINGS).map(|it| {
        let remark = if it.unavoidable { " (the fault made that unavoidable)" } else { "" };
        format!("Client “{}”: {}, on {}{remark}", it.client_id, it.headline(), it.place())
    });
    let more = failure.findings.len().saturating_sub(LISTED_FINDINGS);
    let found = Vec::from_iter(found.chain((more > 0).then(|| format!("and {more} more"))));
    let repeats = (failure.reruns > 0)
        .then(|| format!("It failed in {} of {} reruns.", failure.failed, failure.reruns));
    let (label, code) =
        failure.repeat.as_ref().map_or(("Script", &failure.script), |command| ("To repeat it", command));
    account
        .field("The client's reaction", "", &failure.reaction.join(" → "))
        .field("Findings", "", &found.join("\n"))
        .output("Last output", &failure.output)
        .field(label, code, &repeats.unwrap_or_default())
}
