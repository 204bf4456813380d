//! Clients that send one request again and again to a healthy cluster, although the answer cannot change.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{ErrorCode, MonoTime, Offset, PartitionId};
use mootlog_protocol::ConnectionId;

use super::Detector;
use crate::verdict::evidence::{ClientKey, Context, Event, Exchange, Failure, PATIENCE, Reply, readable};
use crate::verdict::output::{Finding, FindingKind};

/// How often a request must have come, over more time than a client's usual backoff.
const REPEATS: u64 = 10;
/// A loop that is still running is plain sooner, if it is this fast.
const SPIN: (u64, Duration) = (100, Duration::from_secs(2));

#[derive(Debug, Default)]
pub(super) struct NoProgress {
    /// By the API, the partition or its coordinator's, and the client.
    errors: BTreeMap<(&'static str, PartitionId, ClientKey), Streak>,
    /// Fetches that get the same records each time.
    rereads: BTreeMap<(ConnectionId, PartitionId), Streak>,
    /// The loops that have ended, too late.
    concluded: Vec<Finding>,
}

#[derive(Debug)]
struct Streak {
    first: Failure,
    /// The offset that it asks for.
    offset: Option<Offset>,
    /// Since the cluster was last disturbed: how often, and from when until when on the client's clock.
    count: u64,
    since: MonoTime,
    last: MonoTime,
    disturbances: u64,
    /// Whether the partition was available when the streak became long enough to count.
    was_available: Option<bool>,
}

impl Detector for NoProgress {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Answered(exchange) if !self.errors.is_empty() || exchange.failure().is_some() => {
                // A fetch that is refused as a whole, like any request to a coordinator, counts once.
                match (exchange.reply, exchange.parts.is_empty()) {
                    (Reply::Ok, false) => exchange
                        .parts
                        .iter()
                        .for_each(|it| self.answered(cx, exchange, it.partition, it.offset, it.reply)),
                    (reply, _) => cx
                        .subject(exchange)
                        .into_iter()
                        .for_each(|id| self.answered(cx, exchange, id, None, reply)),
                }
            }
            Event::Fetched { exchange, partition, span, again } if again > 0 || !self.rereads.is_empty() => {
                let (key, offset) = ((exchange.client.connection, partition), Some(span.offsets.start));
                // A client that reads the whole partition again and again is waiting for more, and is not stuck.
                let log = cx.cluster.replica(exchange.broker, partition).map(|it| it.log());
                let streak = self.rereads.remove(&key).filter(|it| it.offset == offset);
                if again > 0 && log.is_some_and(|log| span.offsets.end < log.last_stable_offset()) {
                    let mut streak =
                        streak.unwrap_or_else(|| Streak::new(cx, exchange, partition, offset, Reply::Ok));
                    let has_more = || {
                        log.is_some_and(|it| {
                            readable(it, span.offsets.end..it.last_stable_offset()).next().is_some()
                        })
                    };
                    streak.repeat(cx, || cx.is_available(partition) && has_more());
                    self.rereads.insert(key, streak);
                }
            }
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.concluded.clone()
    }

    fn pending(&self, cx: Context<'_>) -> Vec<Finding> {
        let errors = self.errors.iter().map(|((api, id, _), streak)| (*api, *id, streak));
        let rereads = self.rereads.iter().map(|((_, id), streak)| ("Fetch", *id, streak));
        errors.chain(rereads).filter_map(|(api, id, streak)| streak.judge(cx, api, id)).collect()
    }

    fn bytes(&self) -> usize {
        let streaks = self.errors.values().chain(self.rereads.values()).map(|it| it.first.bytes());
        streaks.chain(self.concluded.iter().map(Finding::bytes)).sum()
    }
}

impl NoProgress {
    fn answered(
        &mut self,
        cx: Context<'_>,
        exchange: &Exchange,
        id: PartitionId,
        offset: Option<Offset>,
        reply: Reply,
    ) {
        let key = (exchange.api, id, exchange.client.key());
        let mut streak = self.errors.remove(&key);
        if let Some(ended) = streak.take_if(|it| it.first.reply != reply)
            && ended.last - ended.since >= PATIENCE
        {
            self.concluded.extend(ended.judge(cx, exchange.api, id));
        }
        if remedy(reply).is_some() {
            let mut streak = streak.unwrap_or_else(|| Streak::new(cx, exchange, id, offset, reply));
            streak.repeat(cx, || cx.is_available(id));
            self.errors.insert(key, streak);
        }
    }
}

impl Streak {
    fn new(
        cx: Context<'_>,
        exchange: &Exchange,
        id: PartitionId,
        offset: Option<Offset>,
        reply: Reply,
    ) -> Self {
        let (first, now, disturbances) =
            (cx.failure(exchange, id, reply), cx.client_time(), cx.disturbances.count());
        Self { first, offset, count: 0, since: now, last: now, disturbances, was_available: None }
    }

    fn repeat(&mut self, cx: Context<'_>, is_available: impl FnOnce() -> bool) {
        self.last = cx.client_time();
        let is_disturbed =
            std::mem::replace(&mut self.disturbances, cx.disturbances.count()) != cx.disturbances.count();
        if is_disturbed && self.was_available != Some(true) {
            (self.count, self.since, self.was_available) = (0, self.last, None);
        }
        self.count += 1;
        let lasted = self.last - self.since;
        if (self.count >= REPEATS && lasted >= PATIENCE) || (self.count >= SPIN.0 && lasted >= SPIN.1) {
            self.was_available.get_or_insert_with(is_available);
        }
    }

    fn judge(&self, cx: Context<'_>, api: &str, id: PartitionId) -> Option<Finding> {
        self.was_available.filter(|was| *was)?;
        let Failure { client, reply, faults, at, .. } = &self.first;
        let (answer, prevention) = match remedy(*reply) {
            Some(remedy) => (reply.to_string(), remedy),
            None => (
                "got the same records".into(),
                "move past a record that cannot be processed, after setting it aside",
            ),
        };
        let offset = self.offset.map(|offset| format!(" of offset {offset}")).unwrap_or_default();
        let (count, lasted) = (self.count, (self.last - self.since).as_secs());
        let evidence =
            format!("its {api}{offset} {answer} {count} times in {lasted}s, while the cluster was healthy");
        Some(cx.finding(FindingKind::NoProgress, client, id, *at).explained(evidence, faults, prevention))
    }
}

/// What to do about an error that asking again cannot cure. For the others, asking again may be just right.
fn remedy(reply: Reply) -> Option<&'static str> {
    use ErrorCode as Code;
    let Reply::Error(code) = reply else { return None };
    Some(match code {
        Code::NOT_LEADER_OR_FOLLOWER | Code::FENCED_LEADER_EPOCH => {
            "refresh the metadata after this error, and go to the new leader"
        }
        Code::NOT_COORDINATOR => "look the coordinator up again after this error",
        Code::OFFSET_OUT_OF_RANGE => "set auto.offset.reset, or seek to an offset that the log has",
        Code::FETCH_SESSION_ID_NOT_FOUND | Code::INVALID_FETCH_SESSION_EPOCH => {
            "open a new fetch session after this error"
        }
        Code::SHARE_SESSION_NOT_FOUND | Code::INVALID_SHARE_SESSION_EPOCH => {
            "open a new share session after this error"
        }
        Code::OUT_OF_ORDER_SEQUENCE_NUMBER | Code::UNKNOWN_PRODUCER_ID => {
            "start a new producer epoch after this error, or replace the producer"
        }
        Code::INVALID_PRODUCER_EPOCH
        | Code::PRODUCER_FENCED
        | Code::INVALID_PRODUCER_ID_MAPPING
        | Code::INVALID_TXN_STATE => {
            "abort the transaction after this error, and replace the producer if that fails too"
        }
        Code::UNKNOWN_MEMBER_ID | Code::ILLEGAL_GENERATION | Code::FENCED_MEMBER_EPOCH => {
            "poll, and so join the group again, after this error"
        }
        Code::MESSAGE_TOO_LARGE | Code::RECORD_LIST_TOO_LARGE | Code::INVALID_RECORD => {
            "do not retry a batch that the broker can never take"
        }
        _ => return None,
    })
}
