//! Records of a producer without idempotence that a retry stored after ones that were sent later.
//!
//! Mostly the broker has seen the first attempt fail. A reset also destroys requests that no broker has taken, and
//! then the only sign is that the timestamps of a producer that had always kept them in order go back.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{PartitionId, WallTime};
use mootlog_broker::{Span, Write};
use mootlog_protocol::ConnectionId;
use mootlog_storage::{BatchHeader, Log};

use super::Detector;
use crate::Fault;
use crate::verdict::evidence::{
    Client, Context, ENTRY_BYTES, Event, Failure, Position, Tallies, partitions_of,
};
use crate::verdict::output::{Finding, FindingKind};

/// How long librdkafka goes on retrying.
const RETRYING: Duration = Duration::from_secs(300);
/// How many batches must have been in the order of their timestamps before that order is relied on.
const ORDERLY_BATCHES: u32 = 4;
/// How long before a reset a destroyed batch may have been made. An older timestamp is the time of some event.
const QUEUED: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(super) struct Reordered {
    /// The batches that were not stored and have not come again, the oldest first.
    refused: BTreeMap<(PartitionId, StrBytes), VecDeque<Refused>>,
    /// The last batch that each connection stored in each partition.
    latest: BTreeMap<(ConnectionId, PartitionId), Latest>,
    /// The last reset of each producer whose timestamps had been in order, and when it was on the client's clock.
    resets: BTreeMap<(PartitionId, StrBytes), (Failure, WallTime)>,
    /// By what the first attempt met, and the faults behind that.
    found: Tallies<(String, Vec<Fault>)>,
}

#[derive(Debug)]
struct Refused {
    failure: Failure,
    header: BatchHeader,
    /// The first batch that followed it on its connection and was stored.
    overtaker: Option<Latest>,
}

#[derive(Clone, Copy, Debug)]
struct Latest {
    first: Position,
    created: WallTime,
    /// How many batches in a row were in the order of their timestamps, or None once one was not.
    in_order: Option<u32>,
}

impl Detector for Reordered {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::WriteFailed { partition, failure, header, is_stored: false, .. }
                if failure.client.producer.is_none() =>
            {
                let refused = self.refused.entry((partition, failure.client.name.clone())).or_default();
                if refused.iter().all(|it| it.header.crc() != header.crc()) {
                    refused.push_back(Refused { failure: failure.clone(), header: *header, overtaker: None });
                }
            }
            Event::Stored { client, write, log, retries } if client.producer.is_none() => {
                let (latest, previous) = self.note(client, write);
                let found = self.overtaken(cx, client, write, log, latest).or_else(|| {
                    let previous = previous.filter(|it| retries.is_empty() && it.first.is_in(log))?;
                    self.overtaken_unseen(client, write, previous)
                });
                if let Some((case, records)) = found {
                    let start = write.span.offsets.start;
                    let span = Span { epoch: write.span.epoch, offsets: start..start + i64::from(records) };
                    self.found.add(client, case, write.partition, &span, cx.now());
                }
            }
            Event::Closed { id, connection, by_client } => {
                let own: Vec<_> = self.latest.range(partitions_of(id)).map(|(key, it)| (*key, *it)).collect();
                for (key @ (_, partition), latest) in own {
                    self.latest.remove(&key);
                    if !by_client && latest.in_order >= Some(ORDERLY_BATCHES) {
                        let client = Client { name: connection.name.clone(), connection: id, producer: None };
                        let reset = (cx.reset(&client, connection, true), cx.cluster.client_now().wall);
                        self.resets.insert((partition, client.name), reset);
                    }
                }
            }
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        let prevention = "enable.idempotence=true, or max.in.flight.requests.per.connection=1";
        let findings = self.found.iter().filter_map(|((evidence, faults), tally)| {
            let finding = cx.finding(FindingKind::Reordered, &tally.client, tally.partition, tally.began);
            let finding = finding.about(&cx.kept(tally))?.explained(evidence.clone(), faults, prevention);
            Some(Finding { unavoidable: true, ..finding })
        });
        findings.collect()
    }

    fn bytes(&self) -> usize {
        let refused = self.refused.iter().map(|((_, name), all)| name.len() + all.len() * ENTRY_BYTES);
        let resets = self.resets.keys().map(|(_, name)| name.len() + ENTRY_BYTES);
        self.found.bytes() + self.latest.len() * size_of::<Latest>() + refused.chain(resets).sum::<usize>()
    }
}

/// The evidence and the faults, and how many of the batch's records they are about.
type Found = ((String, Vec<Fault>), i32);

impl Reordered {
    /// Returns the batch, and the one before it on its connection.
    fn note(
        &mut self,
        client: &Client,
        Write { partition, span, header, .. }: &Write,
    ) -> (Latest, Option<Latest>) {
        let first = Position { epoch: span.epoch, offset: span.offsets.start };
        let new = Latest { first, created: header.base_timestamp(), in_order: Some(0) };
        let latest = self.latest.entry((client.connection, *partition)).or_insert(new);
        let in_order =
            latest.in_order.filter(|_| new.created >= latest.created).map(|count| count.saturating_add(1));
        let previous = std::mem::replace(latest, Latest { in_order, ..new });
        (*latest, Some(previous).filter(|it| it.first != first))
    }

    /// Whether the batch repeats a refused one that a later batch has overtaken.
    fn overtaken(
        &mut self,
        cx: Context<'_>,
        client: &Client,
        write: &Write,
        log: &Log,
        latest: Latest,
    ) -> Option<Found> {
        if self.refused.is_empty() {
            return None;
        }
        let key = (write.partition, client.name.clone());
        let (refused, mut found) = (self.refused.get_mut(&key)?, None);
        refused.retain_mut(|it| {
            let is_retry = it.is_repeated_by(&write.header)
                && !cx.connections.is_anothers(client.connection, &it.failure);
            if is_retry && it.overtaker.is_some_and(|overtaker| overtaker.first.is_in(log)) {
                let evidence = format!(
                    "the first attempt {}, and a later batch was stored before the retry",
                    it.failure.reply
                );
                let records = it.header.record_count().min(write.header.record_count());
                found.get_or_insert(((evidence, it.failure.faults.clone()), records));
            } else if it.failure.client.connection == client.connection {
                it.overtaker.get_or_insert(latest);
            }
            !is_retry && cx.client_time() - it.failure.client_time < RETRYING
        });
        if refused.is_empty() {
            self.refused.remove(&key);
        }
        found
    }

    /// Whether the batch was made before a reset, and before the batch that its new connection has just stored.
    fn overtaken_unseen(&self, client: &Client, write: &Write, previous: Latest) -> Option<Found> {
        let made = write.header.max_timestamp().max(write.header.base_timestamp());
        let (failure, reset) =
            (made < previous.created).then(|| self.resets.get(&(write.partition, client.name.clone())))??;
        let evidence =
            "its connection was reset, and then these records came after ones that were made later";
        ((*reset - QUEUED..=*reset).contains(&made) && client.connection > failure.client.connection)
            .then(|| ((evidence.into(), failure.faults.clone()), write.header.record_count()))
    }
}

impl Refused {
    /// librdkafka batches afresh when it retries, so that only the first record's timestamp stays the same.
    fn is_repeated_by(&self, header: &BatchHeader) -> bool {
        let created = self.header.base_timestamp();
        let was_passed = self.overtaker.is_some_and(|it| it.created > created);
        header.crc() == self.header.crc() || (was_passed && header.base_timestamp() == created)
    }
}
