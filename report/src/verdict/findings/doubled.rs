//! Records that a retry stored a second time.

use std::collections::BTreeMap;

use mootlog_base::{MonoTime, PartitionId};
use mootlog_storage::BatchHeader;

use super::Detector;
use crate::verdict::evidence::{
    Client, Context, Event, Failure, Offsets, Position, RANGE_BYTES, Reply, Retry,
};
use crate::verdict::output::{Finding, FindingKind};

/// By where the first attempt begins, since its copies may come in several batches.
#[derive(Debug, Default)]
pub(super) struct Doubled(BTreeMap<(PartitionId, Position), Case>);

#[derive(Debug)]
struct Case {
    client: Client,
    failure: Failure,
    cause: Cause,
    has_new_timestamps: bool,
    at: MonoTime,
    /// Each original, with its copy.
    records: Vec<(Position, Position)>,
}

/// Why the leader did not know the retry for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    NoIdempotence,
    SentByApplication,
    /// The batch had the same sequence numbers.
    ProducerForgotten,
    /// It had a new producer id or epoch.
    Renumbered,
}

impl Detector for Doubled {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        let Event::Stored { client, write, log, retries } = event else { return };
        // A client that waits for each reply has read its acknowledgement, and means the records that follow.
        for retry in retries.iter().filter(|it| it.failure.reply != Reply::Reset { pipelines: false }) {
            let case = self.0.entry((write.partition, retry.attempt)).or_insert_with(|| Case {
                client: client.clone(),
                failure: retry.failure.clone(),
                cause: Cause::of(&write.header, retry),
                has_new_timestamps: retry.has_new_timestamps,
                at: cx.now(),
                records: Vec::new(),
            });
            case.records.extend(retry.records.iter().filter(|(original, _)| original.is_in(log)));
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        self.0.iter().filter_map(|((id, _), case)| case.judge(cx, *id)).collect()
    }

    fn bytes(&self) -> usize {
        self.0.values().map(|it| it.failure.bytes() + it.records.len() * RANGE_BYTES).sum()
    }

    fn prune(&mut self, cx: Context<'_>) {
        let is_aborted =
            |id, it: Position| cx.producers.aborted(id, it.epoch).is_some_and(|all| all.contains(it.offset));
        for ((id, _), case) in &mut self.0 {
            case.records.retain(|(original, copy)| !is_aborted(*id, *original) && !is_aborted(*id, *copy));
        }
    }
}

impl Cause {
    fn of(header: &BatchHeader, Retry { first, has_new_timestamps, .. }: &Retry) -> Self {
        if *has_new_timestamps {
            Self::SentByApplication
        } else if header.producer_id().known().is_none() {
            Self::NoIdempotence
        } else if (header.producer_id(), header.producer_epoch())
            != (first.producer_id(), first.producer_epoch())
        {
            Self::Renumbered
        } else if header.base_sequence() == first.base_sequence() {
            Self::ProducerForgotten
        } else {
            Self::SentByApplication
        }
    }
}

impl Case {
    fn judge(&self, cx: Context<'_>, id: PartitionId) -> Option<Finding> {
        let counts = |it: &Position| cx.partitions.is_kept(id, *it) && !cx.producers.is_uncommitted(id, *it);
        let (originals, copies): (Vec<_>, Vec<_>) =
            self.records.iter().copied().filter(|(original, copy)| counts(original) && counts(copy)).unzip();
        // Later records may have shown that this producer writes equal ones anyway.
        if self.has_new_timestamps && cx.has_equal_records(id, copies.first()?.offset) {
            return None;
        }
        let offsets = || originals.iter().map(|it| it.offset);
        let place = match (offsets().min()?, offsets().max()?) {
            (first, last) if first == last => format!("offset {first}"),
            (first, last) => format!("offsets {first}-{last}"),
        };
        let (how, prevention) = self.explanation();
        let outcome = match self.failure.reply {
            Reply::Ok => "and acknowledged".into(),
            reply => format!("but {reply}"),
        };
        let evidence = format!(
            "the first attempt was stored at {place} {outcome}, and the same records came again{how}"
        );
        let copies: Offsets = copies.into_iter().map(Position::offsets).collect();
        let finding = cx.finding(FindingKind::Doubled, &self.client, id, self.at).about(&copies)?;
        Some(Finding { unavoidable: true, ..finding.explained(evidence, &self.failure.faults, prevention) })
    }

    fn explanation(&self) -> (&'static str, &'static str) {
        match self.cause {
            Cause::NoIdempotence => ("", "enable.idempotence=true"),
            Cause::SentByApplication if self.client.producer.is_none() => (
                " as new ones",
                "enable.idempotence=true, and leave retries to the client library: it knows which records it has sent",
            ),
            Cause::SentByApplication => (
                " as new ones",
                "leave retries to the client library, with a delivery.timeout.ms that outlasts an outage, or use transactions",
            ),
            Cause::ProducerForgotten => (
                " after the leader had forgotten the producer's sequence numbers",
                "a producer.id.expiration.ms on the brokers above the producer's delivery.timeout.ms",
            ),
            Cause::Renumbered => (
                " with a new producer id or epoch",
                "a delivery.timeout.ms that outlasts an outage, since a producer that gives a batch up starts a new epoch; transactions are safe across epochs",
            ),
        }
    }
}
