//! Records that were acknowledged, and that the newest leader does not have.

use mootlog_base::{Offset, PartitionId};

use super::Detector;
use crate::verdict::evidence::{Context, Event, Offsets, Position, RANGE_BYTES, Reply, Tallies, Tally};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct Lost {
    /// By their `acks`.
    acknowledged: Tallies<i16>,
    /// Records that came again after a reset, which shows that their acknowledgement was never read.
    unheard: Vec<(PartitionId, Position)>,
    /// Originals and their copies. A copy is no loss while its original stays.
    doubled: Vec<(PartitionId, Position, Position)>,
}

impl Detector for Lost {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Answered(exchange) => {
                for (write, _) in exchange.acknowledged() {
                    self.acknowledged.add(
                        &exchange.client,
                        write.acks,
                        write.partition,
                        &write.span,
                        cx.now(),
                    );
                }
            }
            Event::Stored { write, retries, .. } => {
                for retry in retries {
                    let records =
                        retry.records.iter().map(|(original, copy)| (write.partition, *original, *copy));
                    if matches!(retry.failure.reply, Reply::Reset { .. }) {
                        self.unheard.extend(records.clone().map(|(id, original, _)| (id, original)));
                    }
                    self.doubled.extend(records);
                }
            }
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        self.acknowledged.iter().filter_map(|(acks, tally)| self.judge(cx, *acks, tally)).collect()
    }

    fn bytes(&self) -> usize {
        self.acknowledged.bytes() + (self.unheard.len() + self.doubled.len()) * RANGE_BYTES
    }

    fn prune(&mut self, cx: Context<'_>) {
        let deleted = |it: &Tally| Offset::ZERO..cx.partitions.deleted_until(it.partition, it.epoch);
        self.acknowledged.trim(|tally| tally.records.remove(deleted(tally)));
    }
}

impl Lost {
    fn judge(&self, cx: Context<'_>, acks: i16, tally: &Tally) -> Option<Finding> {
        let Tally { client, partition: id, epoch, records, began } = tally;
        let gone: Offsets = records.within(cx.partitions.kept_until(*id, *epoch)..Offset::MAX).collect();
        let truncation = cx.partitions.truncation(*id, *epoch).filter(|_| !gone.is_empty())?;
        let spare =
            self.doubled.iter().filter(|(of, original, _)| of == id && cx.partitions.is_kept(*id, *original));
        let harmless =
            self.unheard.iter().filter(|it| it.0 == *id).map(|it| it.1).chain(spare.map(|it| it.2));
        let harmless = harmless.filter(|it| it.epoch == *epoch).map(Position::offsets);
        let lost = gone.without(harmless.chain(cx.producers.uncommitted(*id, *epoch)));

        let replicas = cx.partitions.get(*id)?.replicas.len();
        let is_safe_topic = replicas >= 2 && truncation.min_isr >= 2;
        let prevention = match (acks, is_safe_topic) {
            (1, true) => "acks=all",
            (1, false) => "acks=all, with min.insync.replicas=2 on three replicas",
            (_, true) => "no unclean election; flush.messages=1 if every replica can lose power",
            (_, false) => {
                "min.insync.replicas=2 on three replicas and no unclean election; flush.messages=1 if every replica can lose power"
            }
        };
        let did = format!("acknowledged them with acks={}", if acks == 1 { "1" } else { "all" });
        let finding = cx.finding(FindingKind::Lost, client, *id, truncation.at.max(*began)).about(&lost)?;
        let finding = finding.explained(truncation.describe(&did, *epoch), &truncation.faults, prevention);
        Some(Finding { unavoidable: acks != 1, ..finding })
    }
}
