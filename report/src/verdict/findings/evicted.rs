//! Members that lose their place in a group again and again, with no fault to explain it.
//!
//! A member gets a new id each time, and many may share a `client.id`. What ties one membership to the next is the
//! connection on which the client learned that it was out, and on which it joins again.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use mootlog_base::{ErrorCode, MonoTime};
use mootlog_protocol::ConnectionId;

use super::Detector;
use crate::verdict::evidence::{Ask, Context, ENTRY_BYTES, Event, Exchange, Reply};
use crate::verdict::output::{Finding, FindingKind};

const TIMES: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Evicted {
    /// By group and member id.
    members: BTreeMap<(StrBytes, StrBytes), Member>,
    /// How often the client on each connection has been evicted, and how the last time, until it joins again.
    rejoining: BTreeMap<ConnectionId, (u32, Eviction)>,
    /// By group and `client.id`.
    found: BTreeMap<(StrBytes, StrBytes), Finding>,
}

#[derive(Debug)]
struct Member {
    evictions: u32,
    /// When it last joined or committed, on the client's clock. Either shows that the application was polling.
    last_active: MonoTime,
    max_poll_interval: Duration,
    /// How often the cluster had been disturbed when it joined.
    disturbances: u64,
}

#[derive(Clone, Copy, Debug)]
enum Eviction {
    /// Client libraries leave by themselves when the application has not polled for this long.
    SlowPoll(Duration),
    Refused(ErrorCode),
}

impl Detector for Evicted {
    fn observe(&mut self, cx: Context<'_>, event: Event<'_>) {
        match event {
            Event::Answered(exchange) => self.answered(cx, exchange),
            Event::Closed { id, .. } => _ = self.rejoining.remove(&id),
            _ => {}
        }
    }

    fn findings(&self, _: Context<'_>) -> Vec<Finding> {
        self.found.values().cloned().collect()
    }

    fn bytes(&self) -> usize {
        let members = self.members.keys().map(|(group, id)| ENTRY_BYTES / 2 + group.len() + id.len());
        members.chain(self.found.values().map(Finding::bytes)).sum()
    }
}

impl Evicted {
    fn answered(&mut self, cx: Context<'_>, exchange: &Exchange) {
        let (Ask::Join { group, member, .. }
        | Ask::Heartbeat { group, member }
        | Ask::Commit { group, member, .. }
        | Ask::Leave { group, member, .. }) = &exchange.ask
        else {
            return;
        };
        let (key, now) = ((group.clone(), member.clone()), cx.client_time());
        let eviction = match (&exchange.ask, exchange.failure()) {
            (
                _,
                Some(Reply::Error(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_MEMBER_EPOCH))),
            ) => Some(Eviction::Refused(code)),
            (Ask::Leave { reason, .. }, None) => self.members.get(&key).and_then(|it| {
                // The Java client says why it leaves. Others are known by how long the application had been idle.
                let is_slow = reason.contains("poll timeout") || now - it.last_active >= it.max_poll_interval;
                is_slow.then_some(Eviction::SlowPoll(it.max_poll_interval))
            }),
            (Ask::Join { rebalance_timeout, .. }, None) => {
                return self.joined(cx, exchange, &key, *rebalance_timeout);
            }
            (Ask::Commit { .. }, None) => {
                return self.members.get_mut(&key).into_iter().for_each(|it| it.last_active = now);
            }
            _ => return,
        };
        let Some((member, eviction)) = self.members.remove(&key).zip(eviction) else { return };
        let is_explained = member.disturbances != cx.disturbances.count() || !cx.cluster.is_healed();
        let evictions = member.evictions + u32::from(!is_explained);
        self.rejoining.insert(exchange.client.connection, (evictions, eviction));
    }

    fn joined(
        &mut self,
        cx: Context<'_>,
        exchange: &Exchange,
        (group, id): &(StrBytes, StrBytes),
        timeout: Duration,
    ) {
        let (key, rejoined) =
            ((cx.keep(group), cx.keep(id)), self.rejoining.remove(&exchange.client.connection));
        let evictions =
            rejoined.map(|it| it.0).or(self.members.get(&key).map(|it| it.evictions)).unwrap_or(0);
        if let Some((_, eviction)) = rejoined.filter(|_| evictions >= TIMES)
            && let Some(coordinator) = cx.coordinator(&exchange.ask)
        {
            let (how, prevention) = eviction.explanation();
            let evidence = format!(
                "it lost its place in group {:?} {evictions} times with no fault, the last time {how}",
                group.as_str()
            );
            let finding = cx.finding(FindingKind::Evicted, &exchange.client, coordinator, cx.now());
            self.found.insert(
                (key.0.clone(), exchange.client.name.clone()),
                finding.explained(evidence, &[], prevention),
            );
        }
        let (last_active, disturbances) = (cx.client_time(), cx.disturbances.count());
        self.members.insert(key, Member { evictions, last_active, max_poll_interval: timeout, disturbances });
    }
}

impl Eviction {
    fn explanation(self) -> (String, &'static str) {
        match self {
            Self::SlowPoll(interval) => (
                format!("by leaving after it had not polled for {interval:?}"),
                "process fewer records between polls (max.poll.records), or raise max.poll.interval.ms",
            ),
            Self::Refused(code) => (
                format!("when it got {code}"),
                "keep heartbeats and polls going while records are processed, or raise session.timeout.ms and max.poll.interval.ms",
            ),
        }
    }
}
