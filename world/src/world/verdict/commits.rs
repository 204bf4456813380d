//! Offsets that were committed past records which nobody fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, Offset, PartitionId};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::{Request, Response, text};
use mootlog_storage::{Batch, Log};

use super::ranges::Ranges;
use super::{ENTRY_BYTES, Finding, FindingKind, Scene, Witness};

const READ_BYTES: usize = 1 << 20;
const PREVENTION: &str =
    "auto.offset.reset=earliest, and commit only the offsets of records that were processed";

/// Who last committed a group's offset for a partition. The offset itself is the coordinator's to tell.
#[derive(Debug)]
pub(super) struct Committer {
    client: StrBytes,
    at: MonoTime,
}

/// The ids of the partitions that `$keep` picks from a request or a reply.
macro_rules! partitions {
    ($message:expr, $image:expr, |$it:ident| $keep:expr) => {{
        let topics = $message.topics.iter().filter_map(|it| Some(($image.topic_named(&it.name)?.id(), it)));
        let ids = topics.flat_map(|(id, topic)| {
            topic
                .partitions
                .iter()
                .filter(|$it| $keep)
                .map(move |it| PartitionId::new(id, it.partition_index))
        });
        ids.collect()
    }};
}

/// The group and the partitions of a commit.
pub(super) fn named(request: &Request, image: &MetadataImage) -> Option<(StrBytes, Vec<PartitionId>)> {
    match request {
        Request::OffsetCommit(request) => {
            Some((request.group_id.0.clone(), partitions!(request, image, |it| it.committed_offset > 0)))
        }
        Request::TxnOffsetCommit(request) => {
            Some((request.group_id.0.clone(), partitions!(request, image, |it| it.committed_offset > 0)))
        }
        _ => None,
    }
}

pub(super) fn refused(response: &Response, image: &MetadataImage) -> BTreeSet<PartitionId> {
    match response {
        Response::OffsetCommit(response) => partitions!(response, image, |it| it.error_code != 0),
        Response::TxnOffsetCommit(response) => partitions!(response, image, |it| it.error_code != 0),
        _ => BTreeSet::new(),
    }
}

impl Witness {
    pub(super) fn committed(
        &mut self,
        scene: Scene<'_>,
        id: PartitionId,
        group: &StrBytes,
        client: &StrBytes,
    ) {
        let Some(ledger) = self.ledger(scene, id) else { return };
        let committer = Committer { client: client.clone(), at: scene.now };
        if let Some(last) = ledger.committers.get_mut(group) {
            *last = committer;
            return;
        }
        ledger.committers.insert(text(group.as_str()), committer);
        self.evidence_bytes += ENTRY_BYTES + group.len() + client.len();
    }

    pub(super) fn skipped_records(&self, scene: Scene<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (id, offsets) in committed_offsets(scene) {
            let (Some(ledger), Some(leader)) = (self.ledgers.get(&id), scene.leader(id)) else { continue };
            let (log, furthest) = (leader.log(), offsets.values().copied().max().unwrap_or(Offset::ZERO));
            let bounds = log.start_offset().max(ledger.watched_from)..furthest.min(log.last_stable_offset());
            let unfetched: Ranges =
                ledger.fetched().gaps(bounds).flat_map(|gap| records_in(log, gap)).collect();
            findings.extend(offsets.into_iter().filter_map(|(group, offset)| {
                let Committer { client, at } = ledger.committers.get(&text(group.as_str()))?;
                let records = unfetched.within(Offset::ZERO..offset).collect();
                let evidence = format!(
                    "it committed offset {offset} for group {group:?}, and no connection has fetched them"
                );
                Some(Finding::new(FindingKind::Skipped, client, &ledger.name, &records, *at)?.explained(
                    evidence,
                    &[],
                    PREVENTION,
                ))
            }));
        }
        findings
    }
}

/// By partition and group. A coordinator with stale metadata may have been replaced, so it is not asked.
fn committed_offsets(scene: Scene<'_>) -> BTreeMap<PartitionId, BTreeMap<String, Offset>> {
    let newest = scene.brokers().map(|broker| broker.image().end_offset()).max();
    let mut offsets = BTreeMap::<_, BTreeMap<_, _>>::new();
    for broker in scene.brokers().filter(|broker| Some(broker.image().end_offset()) == newest) {
        for group in broker.groups() {
            for it in group.offsets {
                let Some(topic) = broker.image().topic_named(&it.partition.topic) else { continue };
                let id = PartitionId::new(topic.id(), it.partition.index);
                offsets.entry(id).or_default().insert(group.id.clone(), it.offset);
            }
        }
    }
    offsets
}

/// The offsets in `bounds` that hold a record for consumers: no marker, and nothing aborted or compacted away.
fn records_in(log: &Log, bounds: Range<Offset>) -> Vec<Range<Offset>> {
    let Ok(transactions) = log.aborted_transactions(bounds.start, bounds.end) else { return Vec::new() };
    let mut aborted = BTreeMap::<_, Ranges>::new();
    for it in transactions {
        aborted.entry(it.producer_id).or_default().insert(it.first_offset..it.last_offset);
    }
    let is_aborted = |batch: &Batch| {
        let ranges = aborted.get(&batch.producer_id()).filter(|_| batch.is_transactional());
        ranges.is_some_and(|it| it.within(batch.base_offset()..batch.next_offset()).next().is_some())
    };
    let (mut records, mut next) = (Ranges::default(), bounds.start);
    while next < bounds.end
        && let Ok(chunks) = log.read(next, log.end_offset(), read_bytes(log, next..bounds.end), true)
    {
        let from = next;
        for batch in chunks.batches().flatten().take_while(|batch| batch.base_offset() < bounds.end) {
            next = next.max(batch.next_offset());
            if batch.is_control() || is_aborted(&batch) {
                continue;
            } else if i64::from(batch.record_count()) == batch.next_offset() - batch.base_offset() {
                records.insert(batch.base_offset()..batch.next_offset());
            } else {
                _ = batch.for_each_record(|record| _ = records.insert(record.offset..record.offset.next()));
            }
        }
        if next == from {
            break;
        }
    }
    records.within(bounds).collect()
}

/// Most gaps are one marker, and a read of a fixed size for each would go through the log many times.
fn read_bytes(log: &Log, offsets: Range<Offset>) -> usize {
    log.bytes_between(offsets.start, offsets.end).min(READ_BYTES as u64) as usize
}
