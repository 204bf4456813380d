//! What a leader must answer a follower, and when (KIP-595, KIP-1166).

use mootlog_base::{ErrorCode, NodeId, Offset, RarePath};
use mootlog_broker::Message;
use mootlog_replica::message::{Answer, Body, PartitionReply, Position};

use super::sessions::Sessions;
use super::throttles::{Meter, THROTTLE};
use super::{Replica, Replicas, Timing};
use crate::models::log::{Standing, begins_with};
use crate::models::{Turn, Verdict, about, must, must_have};

pub(super) const ANSWER: &str = "fetch-answer";

impl Sessions {
    /// `is_applied` says whether the turn has brought metadata, which may have come before or after each answer.
    pub(super) fn check_answers(
        &mut self,
        turn: &Turn<'_>,
        replicas: &Replicas,
        timing: &Timing,
        meter: &mut Meter,
        is_applied: bool,
    ) -> Verdict {
        let mut refused = None;
        for (follower, message) in turn.sent() {
            let Message::Replica(message) = message else { continue };
            match &message.0 {
                Body::NoSession(fetch) => refused = Some((follower, *fetch)),
                Body::Reply(fetch, replies) => {
                    let session = self.of.get_mut(&follower).filter(|session| session.fetch == *fetch);
                    let deadline = session.and_then(|session| session.deadline.take());
                    must!(
                        ANSWER,
                        deadline.is_some(),
                        "answers a fetch that broker {follower} does not wait for"
                    );
                    let is_expired = deadline <= Some(turn.now.mono);
                    must!(
                        ANSWER,
                        is_expired || !replies.is_empty(),
                        "answers broker {follower} early, with nothing"
                    );
                    let mut room =
                        Room { left: timing.response_bytes, each: timing.partition_bytes, is_first: true };
                    for reply in replies {
                        let asked = self.of[&follower].positions.get(&reply.partition).map(|it| it.position);
                        must_have!(ANSWER, "an answer to the position", Some(reply.asked), asked);
                        let replica = replicas.get(&reply.partition);
                        check_answer(turn, replica, follower, reply, &mut room)
                            .map_err(about(reply.partition))?;
                        let Answer::Records { records, .. } = &reply.answer else { continue };
                        let is_throttled =
                            !is_applied && replica.is_some_and(|it| it.throttles_follower(follower));
                        must!(
                            THROTTLE,
                            records.is_empty() || !is_throttled || !meter.is_surely_over(turn.now.mono),
                            "sends records of {:?} to broker {follower}, which is out of sync, though it is over its limit",
                            reply.partition
                        );
                        if is_applied || replica.is_some_and(|it| it.is_throttled.leader) {
                            meter.count(records.len(), !is_applied, turn.now.mono);
                        }
                    }
                }
                Body::Fetch(_) => {}
            }
        }
        must_have!(ANSWER, "refused the fetch", refused, self.refused);
        for (follower, session) in &mut self.of {
            let Some(deadline) = session.deadline else { continue };
            must!(
                ANSWER,
                !turn.is_timers || deadline > turn.now.mono,
                "holds broker {follower}'s fetch past its wait"
            );
            for (id, asked) in &session.positions {
                let has_news = |replica: &&Replica| replica.has_news(*follower, &asked.position);
                let Some(replica) = replicas.get(id).filter(has_news) else { continue };
                let is_behind = replica.standing_of(*follower, &asked.position) == Ok(Standing::Within)
                    && asked.position.fetch_offset < replica.log.bounds.end;
                if !session.held.contains(id)
                    && replica.throttles_follower(*follower)
                    && meter.may_be_over(turn.now.mono)
                {
                    session.held.push(*id);
                }
                must!(
                    ANSWER,
                    is_behind && session.held.contains(id),
                    "holds broker {follower}'s fetch, though it has news for {:?}",
                    asked.position
                );
            }
        }
        Ok(())
    }
}

/// The bytes that a reply may still take, and whether it has no records yet.
struct Room {
    left: usize,
    each: usize,
    is_first: bool,
}

fn check_answer(
    turn: &Turn<'_>,
    replica: Option<&Replica>,
    follower: NodeId,
    reply: &PartitionReply,
    room: &mut Room,
) -> Verdict {
    let (position, answer) = (&reply.asked, &reply.answer);
    let standing =
        replica.map_or(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER), |it| it.standing_of(follower, position));
    let (Some(replica), Ok(standing)) = (replica, standing) else {
        let is_right = matches!(answer, Answer::Refused(code) if Err(*code) == standing);
        must!(ANSWER, is_right, "answers broker {follower} with {answer}, and must answer {standing:?}");
        return Ok(());
    };
    // A coordinator can write again after the answer was made.
    let (before, bounds) = (replica.before, replica.log.bounds);
    let (is_steady, is_predictable) = (before.end == bounds.end, replica.log.is_predictable(turn));
    let is_committed = |offset: &Offset| (before.high_watermark..=bounds.high_watermark).contains(offset);
    let is_right = match (answer, standing) {
        (Answer::Records { records, high_watermark, log_start }, Standing::Within) => {
            let batches = replica.log.readable(position.fetch_offset, bounds.end);
            let (first, all) = (
                batches.first().map_or(0, |it| it.size()),
                batches.iter().map(|it| it.size()).sum::<usize>(),
            );
            let bytes = |limit: usize| {
                if first <= limit { all.min(limit) } else { first * usize::from(room.is_first) }
            };
            let is_short = turn.rare_paths.contains(&RarePath::ShortFetch) && records.len() == bytes(1);
            let has_right_size = records.len() == bytes(room.left.min(room.each)) || is_short || !is_steady;
            let is_news = !records.is_empty()
                || *high_watermark != position.high_watermark
                || *log_start > position.log_start;
            (room.left, room.is_first) =
                (room.left.saturating_sub(records.len()), room.is_first && records.is_empty());
            (!is_predictable || (has_right_size && begins_with(records, batches.first())))
                && is_news
                && is_committed(high_watermark)
                && *log_start == bounds.start
        }
        (Answer::Diverged { at, high_watermark }, Standing::Diverged(epoch, end)) => {
            at.epoch == epoch && (at.end_offset == end || !is_steady) && is_committed(high_watermark)
        }
        (Answer::OutOfRange { log_start, log_end }, Standing::OutOfRange) => {
            *log_start == bounds.start && (before.end..=bounds.end).contains(log_end)
        }
        (Answer::Refused(_), Standing::Within) => !is_predictable,
        _ => !is_steady,
    };
    must!(
        ANSWER,
        is_right,
        "answers broker {follower}'s {position:?} with {answer}, which is {standing:?} of {bounds:?}"
    );
    Ok(())
}

impl Replica {
    /// Whether a fetch at this position must not be kept waiting.
    fn has_news(&self, follower: NodeId, position: &Position) -> bool {
        match self.standing_of(follower, position) {
            // The follower has metadata that this broker is about to get.
            Err(ErrorCode::UNKNOWN_LEADER_EPOCH) => false,
            Ok(Standing::Within) => {
                (!self.log.is_unknown && !self.log.batches_from(position.fetch_offset).is_empty())
                    || position.high_watermark != self.log.bounds.high_watermark
                    || position.log_start < self.log.bounds.start
            }
            _ => true,
        }
    }
}
