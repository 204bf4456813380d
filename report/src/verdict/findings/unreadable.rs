//! Batches that Kafka stores, and that some clients cannot read properly.

use super::Detector;
use crate::verdict::evidence::{Context, Event, Tallies};
use crate::verdict::output::{Finding, FindingKind};

const PREVENTION: &str = "number a batch's records from 0, and write LZ4 frames without block checksums";

/// By what is wrong with them.
#[derive(Debug, Default)]
pub(super) struct Unreadable(Tallies<String>);

impl Detector for Unreadable {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        if let Event::Stored { client, write, .. } = event
            && let Some(hazard) = write.hazard
        {
            self.0.add(client, hazard.to_string(), write.partition, &write.span, cx.now());
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let findings = self.0.iter().filter_map(|(hazard, tally)| {
            let finding = cx.finding(FindingKind::Unreadable, &tally.client, tally.partition, tally.began);
            let evidence = format!("Kafka stores such a batch, but {hazard}");
            Some(finding.about(&cx.kept(tally))?.explained(evidence, &[], PREVENTION))
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
