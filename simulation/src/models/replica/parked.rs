//! When a request that waits must end, and how: an acks=all write, a deletion of records, and a consumer's fetch.

use std::ops::Range;

use kafka_protocol::messages::{DeleteRecordsRequest, FetchRequest};
use mootlog_base::{ErrorCode, LeaderEpoch, MonoTime, Offset, PartitionId, TopicName};
use mootlog_metadata::MetadataImage;
use mootlog_protocol::wire::{Request, Response, millis, topic_id};
use mootlog_protocol::{Call, CallId};
use mootlog_replica::{Change, Isolation};
use mootlog_world::Tapped;

use super::writes::refusal;
use super::{Replica, Replicas};
use crate::models::log::Standing;
use crate::models::{Turn, Verdict, about, must, must_have};

const PARKED: &str = "parked-request";

#[derive(Debug, Default)]
pub(super) struct Parked(Vec<Waiting>);

#[derive(Debug)]
struct Waiting {
    call: CallId,
    partition: PartitionId,
    deadline: MonoTime,
    awaited: Awaited,
}

#[derive(Clone, Debug)]
pub(super) enum Awaited {
    Commit(Range<Offset>),
    Deletion(Offset),
    Records {
        offset: Offset,
        isolation: Isolation,
        epoch: Option<LeaderEpoch>,
        last_epoch: Option<LeaderEpoch>,
        min_bytes: usize,
        max_bytes: usize,
    },
}

impl Parked {
    pub(super) fn park(
        &mut self,
        call: CallId,
        partition: PartitionId,
        deadline: MonoTime,
        awaited: Awaited,
    ) {
        self.0.push(Waiting { call, partition, deadline, awaited });
    }

    pub(super) fn take_requests(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        replicas: &Replicas,
    ) -> Verdict {
        for tapped in turn.all() {
            match tapped {
                Tapped::Request(call, Request::Fetch(request)) => self.take_fetch(turn, call, request),
                Tapped::Request(call, Request::DeleteRecords(request)) => {
                    self.take_deletion(turn, call.id, request, image, replicas)?
                }
                Tapped::Closed(connection) => {
                    self.0.retain(|it| {
                        it.call.connection != *connection || !matches!(it.awaited, Awaited::Records { .. })
                    });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take_fetch(&mut self, turn: &Turn<'_>, call: &Call, request: &FetchRequest) {
        let [topic] = &request.topics[..] else { return };
        let [wanted] = &topic.partitions[..] else { return };
        if call.version >= 13 && request.min_bytes >= 1 && request.session_epoch == -1 {
            let awaited = Awaited::Records {
                offset: Offset(wanted.fetch_offset),
                isolation: if request.isolation_level == 1 {
                    Isolation::ReadCommitted
                } else {
                    Isolation::ReadUncommitted
                },
                epoch: LeaderEpoch(wanted.current_leader_epoch).known(),
                last_epoch: LeaderEpoch(wanted.last_fetched_epoch).known(),
                min_bytes: request.min_bytes as usize,
                max_bytes: wanted.partition_max_bytes.max(1) as usize,
            };
            let id = PartitionId::new(topic_id(topic.topic_id), wanted.partition);
            self.park(call.id, id, turn.now.mono + millis(request.max_wait_ms), awaited);
        }
    }

    fn take_deletion(
        &mut self,
        turn: &Turn<'_>,
        call: CallId,
        request: &DeleteRecordsRequest,
        image: &MetadataImage,
        replicas: &Replicas,
    ) -> Verdict {
        let [topic] = &request.topics[..] else { return Ok(()) };
        let (Some(known), [wanted]) = (image.topic_named(&topic.name), &topic.partitions[..]) else {
            return Ok(());
        };
        let id = PartitionId::new(known.id(), wanted.partition_index);
        let real = turn.world.broker(turn.node).and_then(|broker| broker.replicas().partition(id));
        let Some((replica, real)) =
            replicas.get(&id).zip(real).filter(|_| !TopicName::is_internal(&topic.name))
        else {
            return Ok(());
        };
        let bounds = replica.log.bounds;
        let offset = Offset(wanted.offset).known().unwrap_or(bounds.high_watermark);
        let refusal = (refusal(Some(replica), false))
            .or((!real.log().config().delete).then_some(ErrorCode::POLICY_VIOLATION))
            .or((wanted.offset < -1 || offset > bounds.high_watermark)
                .then_some(ErrorCode::OFFSET_OUT_OF_RANGE));
        let start = if refusal.is_some() { bounds.start } else { bounds.start.max(offset) };
        must_have!(PARKED, "after DeleteRecords the log start", real.log().start_offset(), start);
        let is_told = start == bounds.start || turn.reported(id, |change| *change == Change::LogStart(start));
        must!(PARKED, is_told, "does not report that its log now starts at {start}");
        match refusal {
            Some(code) => must_have!(
                PARKED,
                "for DeleteRecords the answer",
                answer(turn, call).map(|it| it.0),
                Some(code)
            ),
            None => {
                self.park(call, id, turn.now.mono + millis(request.timeout_ms), Awaited::Deletion(offset))
            }
        }
        Ok(())
    }

    pub(super) fn check_ends(
        &mut self,
        turn: &Turn<'_>,
        image: &MetadataImage,
        replicas: &Replicas,
    ) -> Verdict {
        let mut verdict = Ok(());
        self.0.retain(|waiting| {
            let given = answer(turn, waiting.call);
            if verdict.is_ok() {
                verdict = waiting
                    .check(turn, given, image, replicas.get(&waiting.partition))
                    .map_err(about(waiting.partition));
            }
            given.is_none()
        });
        // Most turns leave the timers as they were.
        let has_set_timers = turn.is_timers || turn.all().any(|it| matches!(it, Tapped::Request(..)));
        let deadline = self
            .0
            .iter()
            .filter(|it| {
                has_set_timers && replicas.get(&it.partition).is_some_and(|it| it.log.is_predictable(turn))
            })
            .map(|it| it.deadline)
            .min();
        verdict.and_then(|()| turn.check_wakes_by(PARKED, deadline))
    }
}

/// The error code of the turn's answer to a request, and the offset that it names.
fn answer(turn: &Turn<'_>, call: CallId) -> Option<(ErrorCode, Offset)> {
    Some(match turn.reply_to(call)? {
        Some(Response::Produce(response)) => {
            let answer = &response.responses[0].partition_responses[0];
            (ErrorCode(answer.error_code), Offset(answer.base_offset))
        }
        Some(Response::DeleteRecords(response)) => {
            let answer = &response.topics[0].partitions[0];
            (ErrorCode(answer.error_code), Offset(answer.low_watermark))
        }
        _ => (ErrorCode::NONE, Offset::NONE),
    })
}

impl Waiting {
    fn check(
        &self,
        turn: &Turn<'_>,
        given: Option<(ErrorCode, Offset)>,
        image: &MetadataImage,
        replica: Option<&Replica>,
    ) -> Verdict {
        let (awaited, is_expired) = (&self.awaited, self.deadline <= turn.now.mono);
        let led = replica.and_then(|replica| Some((replica, replica.leader()?)));
        let due = match (awaited, led) {
            (Awaited::Records { .. }, _) => return self.check_fetch(turn, given.is_some(), replica),
            (_, None) => Some((ErrorCode::NOT_LEADER_OR_FOLLOWER, None)),
            (Awaited::Commit(offsets), Some((replica, leader))) => {
                (replica.log.bounds.high_watermark >= offsets.end).then(|| {
                    let copies =
                        replica.state.replicas.iter().filter(|id| leader.may_be_in_sync(**id)).count();
                    let code = if copies < replica.min_isr() {
                        ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND
                    } else {
                        ErrorCode::NONE
                    };
                    (code, Some(offsets.start))
                })
            }
            (Awaited::Deletion(offset), Some((replica, leader))) => {
                let alive = leader
                    .followers
                    .iter()
                    .filter(|it| image.broker(it.0).is_some_and(|broker| !broker.fenced));
                let lowest = alive.map(|it| it.1.log_start).fold(replica.log.bounds.start, Offset::min);
                (lowest >= *offset).then_some((ErrorCode::NONE, Some(lowest)))
            }
        };
        let is_right = match (given, due) {
            (Some((ErrorCode::REQUEST_TIMED_OUT, _)), _) => is_expired,
            (Some(given), Some((code, offset))) => {
                given.0 == code && offset.is_none_or(|offset| offset == given.1)
            }
            (None, None) => !(is_expired && turn.is_timers),
            _ => false,
        };
        must!(
            PARKED,
            is_right,
            "answers {given:?} to a request that awaits {awaited:?}, and must answer {due:?}"
        );
        Ok(())
    }

    fn check_fetch(&self, turn: &Turn<'_>, is_answered: bool, replica: Option<&Replica>) -> Verdict {
        let Awaited::Records { offset, isolation, epoch, last_epoch, min_bytes, max_bytes } = self.awaited
        else {
            return Ok(());
        };
        let is_expired = self.deadline <= turn.now.mono;
        let valid = replica.filter(|it| epoch.is_none_or(|epoch| epoch == it.state.leader_epoch));
        let valid = valid.filter(|it| it.log.standing(offset, last_epoch) == Standing::Within);
        if replica.is_some_and(|it| !it.log.is_predictable(turn)) {
            return Ok(());
        }
        let (may_end, must_end) = valid.map_or((true, true), |Replica { log, .. }| {
            let until = log.visible_end(isolation);
            let batches = log.readable(offset, until);
            let (first, bytes) =
                (batches.first().map_or(0, |it| it.size()), batches.iter().map(|it| it.size()).sum());
            // A read stays within one segment, so waiting adds nothing once the records go on in the next.
            let is_enough =
                |limit: usize| limit.min(bytes) >= min_bytes || log.goes_past_segment(offset, until);
            // Only the read on arrival counts a first batch that is over the limit.
            let may_end = offset < until && (min_bytes == 1 || is_enough(max_bytes.max(first)));
            (may_end || offset > log.bounds.high_watermark, first > 0 && is_enough(max_bytes))
        });
        must!(
            PARKED,
            !is_answered || may_end || is_expired,
            "answers a consumer at offset {offset} early, with less than {min_bytes} bytes"
        );
        must!(
            PARKED,
            is_answered || !(must_end || (is_expired && turn.is_timers)),
            "keeps a consumer waiting for {:?}",
            self.awaited
        );
        Ok(())
    }
}
