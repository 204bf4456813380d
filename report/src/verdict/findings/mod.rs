//! One file for each kind of finding. Each folds events into evidence of its own, and gives its own advice.

mod archived;
mod deduplicated;
mod denied;
mod doubled;
mod evicted;
mod expected;
mod gave_up;
mod lost;
mod lost_commit;
mod lost_marker;
mod no_progress;
mod open_transaction;
mod read_aborted;
mod read_truncated;
mod reordered;
mod skipped;
mod stalled;
mod unacknowledged;
mod unreadable;
mod unrecovered;

use std::fmt::Debug;

pub(super) use expected::describe_inputs;

use super::evidence::{Context, Event};
use super::output::{Finding, FindingKind};

/// Looks for one kind of finding.
pub(super) trait Detector: Debug + Send + Sync {
    /// Takes in an event. Every request makes some, so a healthy one must cost next to nothing.
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>);

    /// What the evidence proves. These findings are kept when the evidence is dropped.
    fn findings(&self, cx: Context<'_>) -> Vec<Finding>;

    /// What is wrong at present, and what the client may yet put right.
    fn pending(&self, _: Context<'_>) -> Vec<Finding> {
        Vec::new()
    }

    /// Roughly how much memory its evidence takes.
    fn bytes(&self) -> usize;

    /// Drops the evidence about records that were deleted on purpose, before the shared evidence does.
    fn prune(&mut self, _: Context<'_>) {}
}

/// A fresh detector for every kind.
pub(super) fn detectors() -> Vec<Box<dyn Detector>> {
    fn new<T: Detector + Default + 'static>() -> Box<dyn Detector> {
        Box::<T>::default()
    }
    let detector = |kind: &FindingKind| match kind {
        FindingKind::Lost => new::<lost::Lost>(),
        FindingKind::Doubled => new::<doubled::Doubled>(),
        FindingKind::Reordered => new::<reordered::Reordered>(),
        FindingKind::Skipped => new::<skipped::Skipped>(),
        FindingKind::ReadTruncated => new::<read_truncated::ReadTruncated>(),
        FindingKind::ReadAborted => new::<read_aborted::ReadAborted>(),
        FindingKind::OpenTransaction => new::<open_transaction::OpenTransaction>(),
        FindingKind::Unreadable => new::<unreadable::Unreadable>(),
        FindingKind::LostMarker => new::<lost_marker::LostMarker>(),
        FindingKind::LostCommit => new::<lost_commit::LostCommit>(),
        FindingKind::Deduplicated => new::<deduplicated::Deduplicated>(),
        FindingKind::GaveUp => new::<gave_up::GaveUp>(),
        FindingKind::Stalled => new::<stalled::Stalled>(),
        FindingKind::NoProgress => new::<no_progress::NoProgress>(),
        FindingKind::Evicted => new::<evicted::Evicted>(),
        FindingKind::MissingOutput => new::<expected::Expected<false>>(),
        FindingKind::RepeatedOutput => new::<expected::Expected<true>>(),
        FindingKind::Denied => new::<denied::Denied>(),
        FindingKind::Archived => new::<archived::Archived>(),
        FindingKind::Unacknowledged => new::<unacknowledged::Unacknowledged>(),
        FindingKind::Unrecovered => new::<unrecovered::Unrecovered>(),
    };
    FindingKind::ALL.iter().map(detector).collect()
}
