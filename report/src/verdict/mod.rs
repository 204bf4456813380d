//! The verdict on the clients, from what the brokers saw of them.
//!
//! Whoever runs the brokers gives a [`Verdict`] each [`Input`]. The `evidence` module pairs requests with their
//! replies and keeps what several findings need. It turns the inputs into events, which each file in `findings`
//! folds into its own kind of finding. `output` holds what readers get.
//!
//! A healthy request costs a look at its batches' headers and the growth of a range. Records are decoded only when
//! a write is about to fail or has failed, and for a report.

pub(crate) mod evidence;
mod findings;
mod input;
mod output;

pub use input::{ClusterView, Denial, Input, RuleEffect, Stop};
pub use output::{Allow, Expectation, Finding, FindingKind, Outcome, Report, Seen};

use evidence::{Context, Event, Evidence};
use findings::Detector;

/// Roughly how many bytes of evidence are gathered before it is judged and dropped.
const MAX_EVIDENCE_BYTES: usize = 16 << 20;

/// Watches all brokers at once. Nothing that they do depends on it.
#[derive(Debug)]
pub struct Verdict {
    evidence: Evidence,
    detectors: Vec<Box<dyn Detector>>,
    /// What came of the evidence that has been dropped.
    concluded: Report,
}

impl Default for Verdict {
    fn default() -> Self {
        Self { evidence: Evidence::default(), detectors: findings::detectors(), concluded: Report::default() }
    }
}

impl Verdict {
    /// Takes in one thing that has happened in `cluster`.
    pub fn observe(&mut self, cluster: &dyn ClusterView, input: Input<'_>) {
        self.observe_and_tell(cluster, input, |_, _| {});
    }

    /// The same, and `listener` hears of each event that the input amounts to.
    pub(crate) fn observe_and_tell(
        &mut self,
        cluster: &dyn ClusterView,
        input: Input<'_>,
        mut listener: impl FnMut(Context<'_>, Event<'_>),
    ) {
        let Self { evidence, detectors, .. } = self;
        evidence.fold(cluster, input, &mut |cx, event| {
            listener(cx, event);
            detectors.iter_mut().for_each(|detector| detector.observe(cx, event))
        });
        if self.evidence.take_growth(MAX_EVIDENCE_BYTES / 8) && self.bytes() > MAX_EVIDENCE_BYTES {
            self.make_room(cluster);
        }
    }

    /// What the evidence proves about the clients so far.
    pub fn report(&self, cluster: &dyn ClusterView) -> Report {
        let cx = Context::new(cluster, &self.evidence);
        let mut report = self.concluded.clone();
        let mut findings: Vec<_> =
            self.detectors.iter().flat_map(|it| [it.findings(cx), it.pending(cx)]).flatten().collect();
        findings.sort_by_key(|finding| finding.at);
        let (proofs, explanations) = findings.into_iter().partition(|it| it.kind.is_proof());
        report.add(proofs);
        report.add_explanations(explanations);
        report.seen = self.evidence.seen();
        findings::describe_inputs(cx, &mut report);
        report.unsettled = cluster.unsettled().or_else(|| cx.leaderless());
        report
    }

    /// Starts afresh, so that later reports are only about what clients do from now on.
    pub fn reset(&mut self, cluster: &dyn ClusterView) {
        self.drop_evidence(cluster);
        self.evidence.reset_counts();
        self.concluded = Report::default();
    }

    fn bytes(&self) -> usize {
        self.evidence.bytes() + self.detectors.iter().map(|detector| detector.bytes()).sum::<usize>()
    }

    /// Drops the evidence about deleted records. If that frees too little, it keeps the findings and drops the rest.
    fn make_room(&mut self, cluster: &dyn ClusterView) {
        let cx = Context::new(cluster, &self.evidence);
        self.detectors.iter_mut().for_each(|detector| detector.prune(cx));
        self.evidence.prune();
        if self.bytes() > MAX_EVIDENCE_BYTES / 4 * 3 {
            let cx = Context::new(cluster, &self.evidence);
            let mut findings: Vec<_> = self.detectors.iter().flat_map(|it| it.findings(cx)).collect();
            findings.sort_by_key(|finding| finding.at);
            self.concluded.add(findings);
            self.concluded.forgotten_until = Some(cluster.now());
            self.drop_evidence(cluster);
        }
    }

    fn drop_evidence(&mut self, cluster: &dyn ClusterView) {
        self.evidence.clear(cluster);
        self.detectors = findings::detectors();
    }
}
