//! The latest requests, in a ring. Noting one allocates nothing.

use std::collections::VecDeque;
use std::fmt;

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;
use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::Call;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::wire::Header;
use serde::{Deserialize, Serialize};

use super::World;
use crate::RuleId;
use crate::line::quote;

const KEPT: usize = 1024;

/// A request that a broker has received.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestInfo {
    /// When, in milliseconds on the cluster's own clock.
    pub at_ms: u64,
    /// The broker.
    pub broker: NodeId,
    /// The connection.
    pub connection: ConnectionId,
    /// The client's id.
    pub client_id: String,
    /// The API's name.
    pub api: String,
    /// The API's version.
    pub version: i16,
    /// The number by which the client's own log knows it.
    pub correlation_id: i32,
    /// The rule that acted on it.
    pub rule: Option<RuleId>,
    /// How long the reply took, if there has been one.
    pub answered_after_ms: Option<u64>,
}

#[derive(Debug)]
pub(super) struct RequestLog {
    latest: VecDeque<Seen>,
    total: u64,
    by_api: [u64; 128],
}

#[derive(Debug)]
struct Seen {
    at: MonoTime,
    broker: NodeId,
    connection: ConnectionId,
    client_id: StrBytes,
    header: Header,
    rule: Option<RuleId>,
    answered: Option<MonoTime>,
}

impl RequestLog {
    pub(super) fn new() -> Self {
        Self { latest: VecDeque::new(), total: 0, by_api: [0; 128] }
    }

    /// Returns the request's number.
    pub(super) fn note(&mut self, at: MonoTime, broker: NodeId, header: Header, call: &Call) -> u64 {
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        let (connection, client_id) = (call.id.connection, call.client_id.clone());
        self.latest.push_back(Seen { at, broker, connection, client_id, header, rule: None, answered: None });
        self.by_api[header.api.key as usize] += 1;
        self.total += 1;
        self.total
    }

    /// Notes that a rule acted on the last request.
    pub(super) fn hit_by(&mut self, rule: RuleId) {
        self.latest.back_mut().expect("a request is noted before rules see it").rule = Some(rule);
    }

    pub(super) fn answered(&mut self, number: u64, at: MonoTime) {
        if let Some(place) = (self.latest.len() as u64).checked_sub(self.total - number + 1) {
            self.latest[place as usize].answered = Some(at);
        }
    }

    pub(super) fn count(&self, api: ApiKey) -> u64 {
        self.by_api[api as usize]
    }
}

impl World {
    /// The last 1,024 requests from clients, the oldest first.
    pub fn requests(&self) -> Vec<RequestInfo> {
        let describe = |seen: &Seen| RequestInfo {
            at_ms: seen.at.as_micros() / 1000,
            broker: seen.broker,
            connection: seen.connection,
            client_id: seen.client_id.to_string(),
            api: seen.header.api.name.into(),
            version: seen.header.version,
            correlation_id: seen.header.correlation_id,
            rule: seen.rule,
            answered_after_ms: seen.answered.map(|at| (at - seen.at).as_millis() as u64),
        };
        self.requests.latest.iter().map(describe).collect()
    }
}

impl fmt::Display for RequestInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { broker, connection, api, version, correlation_id, .. } = self;
        let (at, client) = (MonoTime::from_micros(self.at_ms.saturating_mul(1000)), quote(&self.client_id));
        write!(f, "{at} broker {broker} {connection} client={client} {api} v{version} #{correlation_id}")?;
        self.rule.iter().try_for_each(|rule| write!(f, " rule={rule}"))?;
        match self.answered_after_ms {
            Some(millis) => write!(f, " answered in {millis}ms"),
            None => f.write_str(" unanswered"),
        }
    }
}
