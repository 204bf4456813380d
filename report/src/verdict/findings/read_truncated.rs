//! Records that a client fetched, and that the newest leader does not have.

use mootlog_base::Offset;

use super::Detector;
use crate::verdict::evidence::{Context, Event, Offsets};
use crate::verdict::output::{Finding, FindingKind};

const PREVENTION: &str = "no unclean election, and flush.messages=1 if every replica can lose power; a consumer \
    that checks leader epochs notices it (KIP-320)";

/// The shared evidence has all that it needs.
#[derive(Debug, Default)]
pub(super) struct ReadTruncated;

impl Detector for ReadTruncated {
    fn observe(&mut self, _: Context<'_>, _: Event<'_>) {}

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let findings = cx.reads.all().filter_map(|(id, epoch, reader)| {
            let gone: Offsets = reader.within(cx.partitions.kept_until(id, epoch)..Offset::MAX).collect();
            let truncation = cx.partitions.truncation(id, epoch).filter(|_| !gone.is_empty())?;
            // A read_committed consumer is sent aborted records too, and drops them.
            let read = gone.without(cx.producers.uncommitted(id, epoch).filter(|_| reader.committed_only));
            let finding =
                cx.finding(FindingKind::ReadTruncated, &reader.client, id, truncation.at.max(reader.began));
            let finding = finding.about(&read)?;
            let finding =
                finding.explained(truncation.describe("wrote them", epoch), &truncation.faults, PREVENTION);
            Some(Finding { unavoidable: true, ..finding })
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        0
    }
}
