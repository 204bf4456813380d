//! Transactions that had ended, and that a new leader holds open because it has their records but not their marker.
//!
//! The coordinator is done with such a transaction, so `read_committed` consumers wait until the producer's next
//! marker, if one ever comes, and that decides the records whatever their own transaction did.

use std::collections::BTreeMap;

use mootlog_base::{Offset, PartitionId, ProducerId};
use mootlog_replica::Partition;

use super::Detector;
use crate::verdict::evidence::{Client, Context, ENTRY_BYTES, Event, Offsets, Position, batches};
use crate::verdict::output::{Finding, FindingKind};

const PREVENTION: &str = "min.insync.replicas=2 on three replicas and no unclean election; flush.messages=1 if \
    every replica can lose power. `kafka-transactions.sh abort` frees the consumers";

#[derive(Debug, Default)]
pub(super) struct LostMarker {
    /// Each producer's last transaction that ended on a partition.
    ended: BTreeMap<(PartitionId, ProducerId), Ended>,
    /// The markers above the high watermark. A coordinator writes such a marker again if it is lost.
    unreplicated: Vec<(PartitionId, ProducerId, Offset)>,
    /// Each with whether its transaction was committed.
    hanging: BTreeMap<(PartitionId, ProducerId), (Finding, bool)>,
    /// Those that a later marker decided the other way.
    reversed: Vec<Finding>,
}

#[derive(Debug)]
struct Ended {
    client: Client,
    /// Its first record, for as long as its marker is not replicated.
    awaited: Option<Position>,
}

impl Detector for LostMarker {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Stored { client, write, .. } if write.header.is_transactional() => {
                let ended = || Ended { client: client.clone(), awaited: None };
                self.ended.entry((write.partition, write.header.producer_id())).or_insert_with(ended);
            }
            Event::Marker { partition, producer, committed, at, records } => {
                let Some(ended) = self.ended.get_mut(&(partition, producer)) else { return };
                let first = records.first().map(|it| Position { epoch: it.epoch, offset: it.offsets.start });
                ended.awaited = first.or(ended.awaited);
                self.unreplicated.retain(|it| (it.0, it.1) != (partition, producer));
                self.unreplicated.push((partition, producer, at.offset));
                let hanging = self.hanging.remove(&(partition, producer));
                if let Some((mut finding, _)) =
                    hanging.filter(|(_, was_committed)| *was_committed != committed)
                {
                    finding.evidence += if committed {
                        ", and then a later marker committed them"
                    } else {
                        ", and then a later marker aborted them"
                    };
                    self.reversed.push(finding);
                }
            }
            Event::HighWatermark(id, high_watermark) => {
                for (id, producer, _) in
                    self.unreplicated.extract_if(.., |it| it.0 == id && it.2 < high_watermark)
                {
                    self.ended.entry((id, producer)).and_modify(|ended| ended.awaited = None);
                }
            }
            Event::Elected(leader) => self.elected(cx, leader),
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.hanging.values().map(|(finding, _)| finding).chain(&self.reversed).cloned().collect()
    }

    fn bytes(&self) -> usize {
        let findings =
            self.hanging.values().map(|(finding, _)| finding).chain(&self.reversed).map(Finding::bytes);
        findings.chain(self.ended.values().map(|it| ENTRY_BYTES / 2 + it.client.name.len())).sum()
    }
}

impl LostMarker {
    fn elected(&mut self, cx: Context<'_>, leader: &Partition) {
        let id = leader.id();
        // The new leader's offsets say nothing about the old one's markers.
        self.unreplicated.retain(|(of, _, offset)| *of != id || *offset < leader.log().end_offset());
        let mut before: BTreeMap<_, _> = std::mem::take(&mut self.hanging);
        self.hanging.extend(before.iter().filter(|(key, _)| key.0 != id).map(|(key, it)| (*key, it.clone())));
        for producer in leader.log().producers() {
            let key = (id, producer.id);
            let found =
                producer.transaction_start.and_then(|start| self.judge(cx, leader, producer.id, start));
            self.hanging.extend(found.map(|found| (key, before.remove(&key).unwrap_or(found))));
        }
    }

    /// Looks at a transaction that the leader holds open from `start` on.
    fn judge(
        &self,
        cx: Context<'_>,
        leader: &Partition,
        producer: ProducerId,
        start: Offset,
    ) -> Option<(Finding, bool)> {
        let (id, log) = (leader.id(), leader.log());
        let first = Position { epoch: log.epoch_at(start)?, offset: start };
        let ended = self.ended.get(&(id, producer)).filter(|it| it.awaited != Some(first))?;
        let open = cx.producers.open(id, producer).map_or(&[][..], |spans| spans);
        let own = batches(log, start.max(cx.partitions.watched_from(id))..log.end_offset()).filter(|batch| {
            let is_open = open
                .iter()
                .any(|it| it.epoch == batch.leader_epoch() && it.offsets.contains(&batch.base_offset()));
            batch.producer_id() == producer && !is_open
        });
        let records: Offsets = own.map(|batch| batch.base_offset()..batch.next_offset()).collect();
        let was_committed = !cx.producers.is_uncommitted(id, first);
        let evidence = format!(
            "their transaction was {}, but broker {} was elected in epoch {} without its marker, so read_committed \
             consumers cannot pass offset {start}",
            if was_committed { "committed" } else { "aborted" },
            leader.leader()?,
            leader.leader_epoch(),
        );
        let faults = cx.partitions.truncation_since(id, cx.now()).map_or(&[][..], |it| &it.faults);
        let finding = cx.finding(FindingKind::LostMarker, &ended.client, id, cx.now()).about(&records)?;
        Some((
            Finding { unavoidable: true, ..finding.explained(evidence, faults, PREVENTION) },
            was_committed,
        ))
    }
}
