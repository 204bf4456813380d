//! The clients' requests in order, from which `hunt` learns what a program does and how it reacts to a fault.

use std::fmt;

use mootlog_base::{ErrorCode, MonoTime, NodeId};
use serde::{Deserialize, Serialize};

/// What a cluster has kept since `trace` or its first `on`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    /// The requests, without the fetches that returned neither records nor an error.
    pub requests: Vec<Exchange>,
    /// How many later requests there was no room for.
    pub omitted: u64,
    /// Each `on` that the cluster was given, in order, and then those that repeat the faults of chaos.
    pub triggers: Vec<Firing>,
}

/// One request, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    /// Its place among all that the cluster has received, from 1.
    pub number: u64,
    /// When, in milliseconds on the cluster's clock.
    pub at_ms: u64,
    /// The broker that got it.
    pub broker: NodeId,
    /// The connection's number.
    pub connection: u64,
    /// The API's version.
    pub version: i16,
    /// The client's id.
    pub client: String,
    /// For ApiVersions, the name and version of the client's library.
    pub software: Option<String>,
    /// The API's name.
    pub api: String,
    /// The first few topics that it is about.
    pub topics: Vec<String>,
    /// The group that it is about.
    pub group: Option<String>,
    /// The transactional id that it is about.
    pub transactional_id: Option<String>,
    /// How long the cluster will wait for this client, if the request says: a session or transaction timeout.
    pub timeout_ms: Option<u64>,
    /// How and when it ended, if it has.
    pub end: Option<(Ending, u64)>,
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    /// The reply had no error.
    Answered,
    /// The reply to a Fetch had records.
    Records,
    /// The reply had this error, and perhaps others.
    Error(ErrorCode),
    /// The connection closed first.
    Closed,
}

/// Whether and when an `on` fired.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    /// The command.
    pub command: String,
    /// The [number](Exchange::number) of the request that set it off, or of the last before an `on start`.
    pub request: Option<u64>,
}

impl Trace {
    /// Whether nothing was traced.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.triggers.is_empty()
    }
}

impl Exchange {
    /// Whether it counts towards `nth=`. An idle consumer fetches all the time, so only fetches with records do.
    pub fn counts(&self) -> bool {
        !Self::is_fetch(&self.api) || matches!(self.end, Some((Ending::Records, _)))
    }

    /// Whether the requests of an API ask for records.
    #[doc(hidden)]
    pub fn is_fetch(api: &str) -> bool {
        matches!(api, "Fetch" | "ShareFetch")
    }
}

/// One line, in which whatever a client chose is escaped.
impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { broker, connection, client, api, version, .. } = self;
        let at = MonoTime::from_micros(self.at_ms.saturating_mul(1000));
        write!(f, "{at} broker {broker} c{connection} client={client:?} {api} v{version}")?;
        for (key, names) in [
            ("topic", &self.topics[..]),
            ("group", self.group.as_slice()),
            ("txn", self.transactional_id.as_slice()),
        ] {
            names.iter().try_for_each(|name| write!(f, " {key}={name:?}"))?;
        }
        let Some((ending, ended_ms)) = self.end else { return f.write_str(": unanswered") };
        match ending {
            Ending::Answered => f.write_str(": ok"),
            Ending::Records => f.write_str(": records"),
            Ending::Error(code) => write!(f, ": {code}"),
            Ending::Closed => f.write_str(": closed with no reply"),
        }?;
        write!(f, " after {}ms", ended_ms.saturating_sub(self.at_ms))
    }
}
