//! Records of an aborted transaction that a client fetched with `read_uncommitted`, before the abort or after it.

use mootlog_broker::Span;

use super::Detector;
use crate::verdict::evidence::{Ask, Context, Event, Tallies};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct ReadAborted(Tallies<()>);

impl Detector for ReadAborted {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Fetched { exchange, partition, span: &Span { epoch, ref offsets }, .. }
                if matches!(exchange.ask, Ask::Fetch { committed_only: false, .. }) =>
            {
                for offsets in cx
                    .producers
                    .aborted(partition, epoch)
                    .into_iter()
                    .flat_map(|it| it.within(offsets.clone()))
                {
                    self.0.add(&exchange.client, (), partition, &Span { epoch, offsets }, cx.now());
                }
            }
            Event::Marker { partition, committed: false, records, .. } => {
                for &Span { epoch, ref offsets } in records {
                    for reader in cx.reads.of(partition, epoch).iter().filter(|it| !it.committed_only) {
                        for offsets in reader.within(offsets.clone()) {
                            self.0.add(&reader.client, (), partition, &Span { epoch, offsets }, cx.now());
                        }
                    }
                }
            }
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let evidence = "it fetched them with read_uncommitted, and their transaction ended in an abort";
        let findings = self.0.iter().filter_map(|((), tally)| {
            let finding = cx.finding(FindingKind::ReadAborted, &tally.client, tally.partition, tally.began);
            Some(finding.about(&tally.records)?.explained(
                evidence.into(),
                &[],
                "isolation.level=read_committed",
            ))
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }
}
