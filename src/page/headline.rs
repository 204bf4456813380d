//! What it all comes to, in a line.

use mootlog_report::timeline::LeaderTotals;
use serde::Serialize;

use super::finding::Kind;
use crate::{Outcome, Report};

#[derive(Debug, Serialize)]
pub(crate) struct Headline {
    pub(crate) tone: Tone,
    pub(crate) text: String,
    pub(crate) details: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tone {
    Good,
    /// Nothing is known to be wrong, but that proves little.
    Unsure,
    Bad,
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

impl Headline {
    pub(super) fn of_verdict(report: &Report, kinds: &[Kind]) -> Self {
        let counting = Vec::from_iter(kinds.iter().filter(|kind| !kind.is_allowed));
        let (doubts, allowed) = (report.doubts().join("; "), report.allowed.len() as u64);
        let mut details = vec![format!("The brokers saw {}.", report.seen)];
        details.extend(
            (allowed > 0).then(|| format!("Allowed, and not counted: {}.", counted(allowed, "finding"))),
        );
        let (tone, text) = match (&counting[..], report.outcome()) {
            ([worst, others @ ..], _) => {
                details.extend(
                    (!doubts.is_empty()).then(|| format!("Findings may be missing, because {doubts}.")),
                );
                let count = counted(counting.iter().map(|kind| kind.findings.len() as u64).sum(), "finding");
                let more = (!others.is_empty())
                    .then(|| format!(", and {}", counted(others.len() as u64, "other kind")));
                (Tone::Bad, format!("{count}: {}{}", worst.total, more.unwrap_or_default()))
            }
            ([], Outcome::Unknown) => (Tone::Unsure, format!("The verdict is unknown, because {doubts}")),
            ([], Outcome::Clean | Outcome::Untested | Outcome::Findings) => {
                match report.seen.why_untested() {
                    Some(why) => (Tone::Unsure, format!("No findings, but nothing was tested: {why}")),
                    None => (Tone::Good, "No findings".into()),
                }
            }
        };
        Self { tone, text, details }
    }

    pub(super) fn of_leaders(LeaderTotals { changed, unclean, offline }: LeaderTotals) -> Self {
        let changed = counted(changed, "partition");
        Self {
            tone: if unclean + offline > 0 { Tone::Bad } else { Tone::Good },
            text: format!(
                "{changed} changed leader, {unclean} had an unclean election, and {offline} ended offline"
            ),
            details: Vec::new(),
        }
    }

    pub(super) fn lead_with(&mut self, failure: &str) {
        (self.tone, self.text) = (Tone::Bad, format!("{}. {}", capitalised(failure), self.text));
    }
}
