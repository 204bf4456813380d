//! Rebuilds a shard from its partition's log.

use std::collections::{BTreeMap, BTreeSet};

use mootlog_base::{Bug, Mark, Offset, PartitionId, Probes, ProducerId};

use super::classic::ClassicGroup;
use super::consumer::ConsumerGroup;
use super::coordinator::{GroupCoordinator, Shard};
use super::ids::GroupId;
use super::membership::Membership;
use super::offsets::Offsets;
use super::records::{self, ClassicValue, Record};
use super::share::ShareGroup;
use super::waits::ShardLog;
use crate::event::GroupReason;
use crate::host::{Host, Stored};

/// The last value of each of a group's keys.
///
/// Compaction drops whatever a later record has replaced, so nothing here relies on the order of two keys.
#[derive(Default)]
struct StoredGroup {
    classic: Option<ClassicValue>,
    consumer: ConsumerGroup,
    share: Option<Box<ShareGroup>>,
    offsets: Offsets,
}

#[derive(Default)]
struct Replay {
    groups: BTreeMap<GroupId, StoredGroup>,
    transactions: BTreeMap<ProducerId, BTreeSet<GroupId>>,
    entries: u64,
    skipped: u64,
}

impl Replay {
    fn entry(&mut self, stored: Stored, probes: &Probes) {
        self.entries += 1;
        match stored {
            Stored::Record { offset, record, transaction } => match records::decode(&record) {
                Some((id, record)) => self.record(id, record, offset, transaction),
                None => self.skipped += 1,
            },
            Stored::Marker { producer, committed } => {
                let apply = committed || probes.planted(Bug::ApplyAbortedOffsets);
                for id in self.transactions.remove(&producer).into_iter().flatten() {
                    self.groups.entry(id).or_default().offsets.end_transaction(producer, apply);
                }
            }
        }
    }

    fn record(&mut self, id: GroupId, record: Record, position: Offset, transaction: Option<ProducerId>) {
        if let Some(producer) = transaction {
            self.transactions.entry(producer).or_default().insert(id.clone());
        }
        let group = self.groups.entry(id).or_default();
        match record {
            Record::Offset(partition, Some(value)) => {
                group.offsets.put(partition, value, position, transaction)
            }
            Record::Offset(partition, None) => group.offsets.remove(&partition),
            Record::Classic(value) => group.classic = value,
            Record::Consumer(record) => group.consumer.apply(record),
            Record::Share(record) => group.share.get_or_insert_default().apply(record),
        }
    }
}

impl GroupCoordinator {
    /// Reads a partition that this broker leads and has no shard for. If the disk fails, a timer tries again.
    pub(super) fn load(&mut self, host: &mut dyn Host, partition: PartitionId) {
        let mut replay = Replay::default();
        if let Err(error) = host.load(partition, &mut |stored| replay.entry(stored, host.probes())) {
            tracing::error!(%partition, %error, "could not load groups, and will try again");
            return self.reloads.set(partition, host.now().mono + crate::RELOAD_BACKOFF);
        }
        if replay.skipped > 0 {
            tracing::warn!(%partition, records = replay.skipped, "skipped unreadable records of the offsets topic");
        }
        if !replay.transactions.is_empty() {
            host.probes().mark(Mark::PendingOffsetsLoaded);
        }
        let mut log = ShardLog::new(partition);
        if replay.entries > 0 {
            // The end of a new leader's log may lie above its high watermark.
            log.note_write();
        }
        let shard = Shard {
            log,
            entries: BTreeMap::new(),
            transactions: replay.transactions,
            reviews: BTreeSet::new(),
        };
        self.shards.insert(partition, shard);
        for (id, stored) in replay.groups {
            self.visit(host, partition, &id, |group, cx| {
                group.membership = match (stored.share.filter(|it| it.exists()), stored.classic) {
                    (Some(share), _) => Membership::Share(share.resume(cx)),
                    _ if stored.consumer.exists() => Membership::Consumer(stored.consumer.resume(cx)),
                    (_, Some(value)) => Membership::Classic(ClassicGroup::resume(cx, value)),
                    (_, None) if stored.offsets.is_empty() => return,
                    (_, None) => Membership::Classic(ClassicGroup::new(cx.wall())),
                };
                group.offsets = stored.offsets;
                // The last coordinator may have gone before it heard of a deletion. The review tries again.
                _ = group.delete_orphans(cx);
                cx.review_soon();
                cx.mark(Mark::GroupsLoaded);
                cx.reasons.push(GroupReason::Loaded);
            });
        }
    }
}
