//! The findings of the verdict, and a checker's failure, as the page shows them.

use std::cmp::Reverse;

use mootlog_report::timeline::{Concern, Picture, Place};
use mootlog_simulation::Failure;
use serde::Serialize;

use crate::{FindingKind, Offset, Report};

/// A client's names are part of the evidence, and may be as long as it likes.
const MAX_TEXT_CHARS: usize = 1000;
/// What is gone for good, then what is stuck. Every other kind follows.
const WORST_FIRST: [FindingKind; 11] = {
    use FindingKind::*;
    [
        Lost,
        Deduplicated,
        Skipped,
        MissingOutput,
        GaveUp,
        LostMarker,
        LostCommit,
        Stalled,
        NoProgress,
        Evicted,
        OpenTransaction,
    ]
};

/// The findings of one kind.
#[derive(Debug, Serialize)]
pub(super) struct Kind {
    name: String,
    /// The headline of one finding that stood for all.
    pub(super) total: String,
    pub(super) is_allowed: bool,
    pub(super) findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    headline: String,
    client_id: Option<String>,
    /// The partition and the offsets, in words.
    location: String,
    evidence: String,
    prevention: String,
    is_unavoidable: bool,
    /// The first and last offset of each run of acknowledged records that were lost.
    lost: Vec<(Offset, Offset)>,
    #[serde(flatten)]
    place: Place,
}

fn clip(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

/// Sorts the findings, the worst first, and has `picture` keep their stories.
pub(super) fn kinds(picture: &mut Picture, report: &Report, failure: Option<&Failure>) -> Vec<Kind> {
    let counting = report.findings.iter().map(|it| (false, it));
    let mut found = Vec::from_iter(counting.chain(report.allowed.iter().map(|it| (true, it))));
    let avoidable = Vec::from_iter(report.findings.iter().filter(|it| !it.unavoidable).map(|it| it.kind));
    found.sort_by_cached_key(|(is_allowed, it)| {
        let rank = WORST_FIRST.iter().position(|kind| *kind == it.kind).unwrap_or(WORST_FIRST.len());
        (*is_allowed, !avoidable.contains(&it.kind), rank, it.kind, it.unavoidable, Reverse(it.count), it.at)
    });
    let of_failure = failure.map(|it| Concern::of_cluster(it.at, it.partition.as_ref()));
    let concerns =
        Vec::from_iter(of_failure.into_iter().chain(found.iter().map(|(_, it)| Concern::from(*it))));
    let mut places = picture.focus(&concerns).into_iter();
    let failed = failure.and_then(|failure| Some(Kind::of_failure(failure, places.next()?)));
    let kinds = found.chunk_by(|a, b| (a.0, a.1.kind) == (b.0, b.1.kind)).map(|same| {
        let (is_allowed, mut total) = (same[0].0, same[0].1.clone());
        total.count = same.iter().map(|(_, it)| it.count).sum();
        let findings = same.iter().zip(&mut places).map(|((_, it), place)| Finding::new(it, place)).collect();
        Kind { name: total.kind.to_string(), total: headline(&total), is_allowed, findings }
    });
    failed.into_iter().chain(kinds).collect()
}

/// A headline that is about no records needs a subject.
fn headline(finding: &crate::Finding) -> String {
    match finding.kind {
        FindingKind::Stalled | FindingKind::NoProgress | FindingKind::Evicted | FindingKind::Unrecovered => {
            format!("a client {}", finding.headline())
        }
        _ => finding.headline(),
    }
}

impl Kind {
    fn of_failure(failure: &Failure, place: Place) -> Self {
        let total = format!("the checker {} failed", failure.checker);
        let finding = Finding {
            headline: total.clone(),
            client_id: None,
            location: failure.partition.as_ref().map(ToString::to_string).unwrap_or_default(),
            evidence: failure.evidence.clone(),
            prevention: String::new(),
            is_unavoidable: false,
            lost: Vec::new(),
            place,
        };
        Self { name: "checker".into(), total, is_allowed: false, findings: vec![finding] }
    }
}

impl Finding {
    fn new(finding: &crate::Finding, place: Place) -> Self {
        Self {
            headline: finding.headline(),
            client_id: Some(clip(&finding.client_id)),
            location: finding.place(),
            evidence: clip(&finding.evidence),
            prevention: finding.prevention.clone(),
            is_unavoidable: finding.unavoidable,
            lost: if finding.kind == FindingKind::Lost { finding.offsets.clone() } else { Vec::new() },
            place,
        }
    }
}
