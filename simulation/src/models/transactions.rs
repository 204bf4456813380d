//! Which step of a transaction may follow which, and what may be said or sent on the strength of each (KIP-98,
//! KIP-890). The model reads the coordinator's log, in Kafka's format.

use bytes::{Buf, Bytes};
use mootlog_base::{ErrorCode, Offset, PartitionId, TopicName};
use mootlog_broker::Message;
use mootlog_coordinator::transaction::{Outcome, TxnMessage};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::CallId;
use mootlog_protocol::wire::{Request, Response};
use mootlog_world::Tapped;

use super::log::LogModel;
use super::{Turn, Verdict, must};

const STEP: &str = "transaction-step";

#[derive(Debug, Default)]
pub(super) struct Transactions {
    /// The requests to end a transaction or to begin a producer that have yet to be answered.
    asked: Vec<(CallId, Question)>,
}

#[derive(Clone, Debug)]
struct Question {
    id: Bytes,
    /// The producer's epoch, and whether it asks to commit; none for InitProducerId.
    end: Option<(i16, bool)>,
}

/// One record of the log.
#[derive(Clone, Debug)]
struct Step {
    id: Bytes,
    offset: Offset,
    producer: i64,
    epoch: i16,
    status: Status,
    is_committed: bool,
}

/// Each end comes with whether it is a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Empty,
    Ongoing,
    Prepare(bool),
    Complete(bool),
    /// The id has expired.
    Gone,
}

/// A log's steps, newest first.
fn steps(log: &LogModel) -> impl Iterator<Item = Step> {
    let records =
        log.batches_from(Offset::ZERO).iter().rev().flat_map(|batch| batch.records().unwrap_or_default());
    records.filter_map(|record| {
        // The key has a version and a length before the id. The value begins with a version.
        let id = record.key.filter(|key| key.len() >= 4)?.slice(4..);
        let (offset, is_committed) = (record.offset, record.offset < log.bounds.high_watermark);
        let Some(mut value) = record.value else {
            return Some(Step { id, offset, producer: -1, epoch: -1, status: Status::Gone, is_committed });
        };
        let (_, producer, epoch, _) =
            (value.try_get_i16(), value.try_get_i64().ok()?, value.try_get_i16().ok()?, value.try_get_i32());
        let statuses = [
            Status::Empty,
            Status::Ongoing,
            Status::Prepare(true),
            Status::Prepare(false),
            Status::Complete(true),
            Status::Complete(false),
        ];
        Some(Step {
            id,
            offset,
            producer,
            epoch,
            status: *statuses.get(usize::from(value.try_get_u8().ok()?))?,
            is_committed,
        })
    })
}

fn may_follow(old: &Step, new: &Step) -> bool {
    use Status::*;
    // A producer id whose epochs have run out is replaced.
    let raised = if new.producer == old.producer { i32::from(new.epoch) - i32::from(old.epoch) } else { -1 };
    match (old.status, new.status) {
        (Gone, Empty) | (Empty | Complete(_), Gone) => true,
        (Empty | Complete(_), Empty) => matches!(raised, 0 | 1) || old.epoch >= i16::MAX - 1,
        (Empty | Complete(_) | Ongoing, Ongoing) => raised == 0,
        (Empty | Complete(_), Prepare(false)) => raised == 1,
        (Ongoing, Prepare(_)) => matches!(raised, 0 | 1),
        (Prepare(decided), Complete(ended)) => decided == ended && (raised == 0 || old.epoch == i16::MAX),
        _ => false,
    }
}

impl Transactions {
    /// `led` has each log that the broker leads, with where it ended before the turn.
    pub(super) fn judge<'a>(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        led: impl Iterator<Item = (PartitionId, &'a LogModel, Offset)>,
    ) -> Verdict {
        let Some(topic) = image.topic_named(TopicName::TRANSACTION_STATE) else { return Ok(()) };
        let logs: smallvec::SmallVec<[_; 2]> = led.filter(|it| it.0.topic == topic.id()).collect();
        for (_, log, old_end) in logs.iter().filter(|(_, log, old_end)| log.bounds.end > *old_end) {
            for new in steps(log).take_while(|step| step.offset >= *old_end) {
                let Some(old) = steps(log).find(|old| old.id == new.id && old.offset < new.offset) else {
                    continue;
                };
                must!(STEP, may_follow(&old, &new), "writes {new:?} after {old:?}");
                must!(STEP, old.is_committed, "writes {new:?} before {old:?} has committed");
            }
        }
        let all = || logs.iter().flat_map(|(_, log, _)| steps(log));
        let is_known = !turn.is_rotten && turn.is_healthy && !logs.is_empty();
        for tapped in turn.all() {
            match tapped {
                Tapped::Request(call, Request::EndTxn(request)) => {
                    let id = Bytes::copy_from_slice(request.transactional_id.as_bytes());
                    self.asked.push((
                        call.id,
                        Question { id, end: Some((request.producer_epoch, request.committed)) },
                    ));
                }
                Tapped::Request(call, Request::InitProducerId(request)) => {
                    let id = request.transactional_id.iter().map(|id| Bytes::copy_from_slice(id.as_bytes()));
                    self.asked.extend(id.map(|id| (call.id, Question { id, end: None })));
                }
                Tapped::Replied(call, Some(response)) => {
                    let Some(place) = self.asked.iter().position(|it| it.0 == *call) else { continue };
                    let (_, question) = self.asked.swap_remove(place);
                    if is_known {
                        check_answer(
                            &question,
                            response,
                            all().find(|step| step.id == question.id && step.is_committed),
                        )?;
                    }
                }
                Tapped::Sent(_, Message::Transaction(TxnMessage::WriteMarkers { marker, .. }))
                    if is_known =>
                {
                    let last = all().find(|step| step.producer == marker.producer.id.0);
                    let decision =
                        (marker.producer.epoch.0, Status::Prepare(marker.outcome == Outcome::Commit));
                    let is_decided =
                        last.as_ref().is_some_and(|it| (it.epoch, it.status) == decision && it.is_committed);
                    must!(STEP, is_decided, "sends {marker:?} on the strength of {last:?}");
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// `last` is the id's last committed step.
fn check_answer(question: &Question, response: &Response, last: Option<Step>) -> Verdict {
    let state = last.as_ref().map(|last| (last.producer, last.epoch, last.status));
    let is_right = match (response, question.end, state) {
        (Response::InitProducerId(it), ..) => {
            it.error_code != 0 || state == Some((it.producer_id.0, it.producer_epoch, Status::Empty))
        }
        (Response::EndTxn(it), Some((epoch, commits)), Some((_, known, status))) => {
            match ErrorCode(it.error_code) {
                ErrorCode::NONE => {
                    let is_decided =
                        status == Status::Prepare(commits) || status == Status::Complete(commits);
                    is_decided && (known == epoch || known == epoch.wrapping_add(1) || epoch >= i16::MAX - 1)
                }
                ErrorCode::PRODUCER_FENCED
                | ErrorCode::INVALID_PRODUCER_EPOCH
                | ErrorCode::INVALID_TXN_STATE => (known, status) != (epoch, Status::Ongoing),
                _ => true,
            }
        }
        (Response::EndTxn(it), _, None) => it.error_code != 0,
        _ => true,
    };
    must!(STEP, is_right, "answers {question:?} with {response:?}, where its log has {last:?}");
    Ok(())
}
