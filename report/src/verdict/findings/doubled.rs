//! Records that a retry stored a second time.

use std::collections::BTreeMap;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime, PartitionId};
use mootlog_broker::Write;

use super::Detector;
use crate::verdict::evidence::{
    Client, Context, ENTRY_BYTES, Event, Failure, Offsets, Position, RANGE_BYTES, Reply, Retry,
};
use crate::verdict::output::{Finding, FindingKind};

#[derive(Debug, Default)]
pub(super) struct Doubled {
    /// By the offset of the first attempt, whose copies may come in several batches.
    cases: BTreeMap<(PartitionId, Position), Case>,
    /// The last error about its sequence numbers that each client got, and how many requests there had been by then.
    sequence_errors: BTreeMap<(PartitionId, StrBytes), (ErrorCode, u64)>,
}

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
    /// It had a new producer id or epoch, after this error if there was one.
    Renumbered(Option<ErrorCode>),
}

impl Detector for Doubled {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::WriteFailed {
                partition,
                failure: Failure { client, reply: Reply::Error(code), request, .. },
                ..
            } if matches!(
                *code,
                ErrorCode::UNKNOWN_PRODUCER_ID | ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER
            ) =>
            {
                self.sequence_errors.insert((partition, client.name.clone()), (*code, *request));
            }
            Event::Stored { client, write, log, retries } => {
                // A client that waits for each reply has read its acknowledgement, and means the records that follow.
                for retry in retries.iter().filter(|it| it.failure.reply != Reply::Reset { pipelines: false })
                {
                    let held = retry.records.iter().filter(|(original, _)| original.is_in(log));
                    let (cause, failure, at) =
                        (self.cause(client, write, retry), retry.failure.clone(), cx.now());
                    let case = Case {
                        client: client.clone(),
                        failure,
                        cause,
                        has_new_timestamps: retry.has_new_timestamps,
                        at,
                        records: Vec::new(),
                    };
                    self.cases.entry((write.partition, retry.attempt)).or_insert(case).records.extend(held);
                }
            }
            _ => {}
        }
    }

    fn findings(&self, cx: Context<'_>) -> Vec<Finding> {
        self.cases.iter().filter_map(|((id, _), case)| case.judge(cx, *id)).collect()
    }

    fn bytes(&self) -> usize {
        let cases = self.cases.values().map(|it| it.client.name.len() + it.records.len() * RANGE_BYTES);
        let names = self.sequence_errors.keys().map(|(_, name)| name.len());
        cases.chain(names).map(|bytes| ENTRY_BYTES + bytes).sum()
    }

    fn prune(&mut self, cx: Context<'_>) {
        let is_aborted =
            |id, it: Position| cx.producers.aborted(id, it.epoch).is_some_and(|all| all.contains(it.offset));
        for ((id, _), case) in &mut self.cases {
            case.records.retain(|(original, copy)| !is_aborted(*id, *original) && !is_aborted(*id, *copy));
        }
    }
}

impl Doubled {
    fn cause(&self, client: &Client, write: &Write, retry: &Retry) -> Cause {
        let producer = |it: &mootlog_storage::BatchHeader| (it.producer_id(), it.producer_epoch());
        let is_same_producer = producer(&write.header) == producer(&retry.first);
        if retry.has_new_timestamps {
            Cause::SentByApplication
        } else if client.producer.is_none() {
            Cause::NoIdempotence
        } else if !is_same_producer {
            let error = self.sequence_errors.get(&(write.partition, client.name.clone()));
            Cause::Renumbered(error.filter(|(_, request)| *request >= retry.failure.request).map(|it| it.0))
        } else if write.header.base_sequence() == retry.first.base_sequence() {
            Cause::ProducerForgotten
        } else {
            Cause::SentByApplication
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
        let unavoidable = self.cause != Cause::Renumbered(None);
        Some(Finding { unavoidable, ..finding.explained(evidence, &self.failure.faults, prevention) })
    }

    fn explanation(&self) -> (String, &'static str) {
        match self.cause {
            Cause::NoIdempotence => (String::new(), "enable.idempotence=true"),
            Cause::SentByApplication if self.client.producer.is_none() => (
                " as new ones".into(),
                "enable.idempotence=true, and leave retries to the client library: it knows which records it has sent",
            ),
            Cause::SentByApplication => (
                " as new ones".into(),
                "leave retries to the client library, with a delivery.timeout.ms that outlasts an outage, or use transactions",
            ),
            Cause::ProducerForgotten => (
                " after the leader had forgotten the producer's sequence numbers".into(),
                "a producer.id.expiration.ms on the brokers above the producer's delivery.timeout.ms",
            ),
            Cause::Renumbered(error) => (
                format!(
                    " with a new producer id or epoch{}",
                    error.map(|it| format!(", after {it}")).unwrap_or_default()
                ),
                "idempotence holds within one producer epoch only: use transactions, or have consumers drop repeats by key",
            ),
        }
    }
}
