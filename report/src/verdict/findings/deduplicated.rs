//! Batches that were acknowledged but not stored, because their sequence numbers were those of other records.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::PartitionId;

use super::Detector;
use crate::verdict::evidence::{ClientKey, Context, Event, Failure, fingerprints_of};
use crate::verdict::output::{Finding, FindingKind};

const PREVENTION: &str = "a producer must not give new records the sequence numbers of a batch that may have been \
    stored: after giving one up, it needs a new epoch. See if a newer client library mends it";

#[derive(Debug, Default)]
pub(super) struct Deduplicated {
    /// Each idempotent producer's last batch that was stored and not acknowledged, which is what misleads one.
    failures: BTreeMap<(PartitionId, ClientKey), Failure>,
    found: BTreeMap<(PartitionId, ClientKey), Finding>,
}

impl Detector for Deduplicated {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::WriteFailed { partition, failure, is_stored: true, .. }
                if failure.client.producer.is_some() =>
            {
                self.failures.insert((partition, failure.client.key()), failure.clone());
            }
            Event::Answered(exchange) => {
                for (write, part) in exchange.acknowledged().filter(|(write, _)| write.deduplicated) {
                    let Some(replica) = cx.cluster.replica(exchange.broker, write.partition) else {
                        continue;
                    };
                    let stored = fingerprints_of(replica.log(), &write.span);
                    // Timestamps are left out, since some libraries make them afresh for a retry.
                    let contents: BTreeSet<_> = stored.iter().map(|record| record.content).collect();
                    let dropped =
                        part.records.iter().filter(|record| !contents.contains(&record.content)).count();
                    // If compaction or retention has taken any of the stored records, there is no telling.
                    if dropped == 0 || stored.len() != part.records.len() {
                        continue;
                    }
                    let key = (write.partition, exchange.client.key());
                    let faults = self.failures.get(&key).map_or(&[][..], |it| &it.faults);
                    let evidence = format!(
                        "its batch had sequence number {}, as had other records that are stored from offset {}, so the \
                         leader took it for their retry",
                        write.header.base_sequence(),
                        write.span.offsets.start,
                    );
                    let finding =
                        cx.finding(FindingKind::Deduplicated, &exchange.client, write.partition, cx.now());
                    self.found.entry(key).or_insert(finding.explained(evidence, faults, PREVENTION)).count +=
                        dropped as u64;
                }
            }
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.found.values().cloned().collect()
    }

    fn bytes(&self) -> usize {
        self.failures.values().map(Failure::bytes).chain(self.found.values().map(Finding::bytes)).sum()
    }
}
