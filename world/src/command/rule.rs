//! A request rule, as people write it.

use std::fmt;
use std::time::Duration;

use mootlog_base::{ErrorCode, PartitionIndex, TopicName, nearest};
use mootlog_protocol::wire::{SERVED, ServedApi};
use serde::{Deserialize, Serialize};

use crate::line::{Argument, Syntax, Target, Word, Words};

/// Makes brokers mistreat the requests that match all of its filters.
///
/// ```
/// use mootlog_base::ErrorCode;
/// use mootlog_world::Rule;
///
/// let rule = Rule::error(ErrorCode::NOT_ENOUGH_REPLICAS).api("Produce").topic("orders").times(2);
/// assert_eq!(rule.to_string(), "error NOT_ENOUGH_REPLICAS api=Produce topic=orders times=2");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "a rule does nothing until a cluster is given it"]
pub struct Rule {
    /// What happens to a request that matches.
    pub action: RuleAction,
    /// Only this API, by its name in Kafka's protocol guide.
    pub api: Option<String>,
    /// Only at this broker.
    pub broker: Option<Target>,
    /// Only requests about this topic.
    pub topic: Option<TopicName>,
    /// Only requests that name a partition with this number.
    pub partition: Option<PartitionIndex>,
    /// Only requests about this group.
    pub group: Option<String>,
    /// Only requests about this `transactional.id`.
    pub transactional_id: Option<String>,
    /// Only from this `client.id`.
    pub client_id: Option<String>,
    /// Only from this match on. The first is 1.
    pub nth: Option<u64>,
    /// Only the next so many.
    pub times: Option<u64>,
    /// Only for this long, counted from the first request that it acts on.
    pub lasts: Option<Duration>,
}

/// What a [`Rule`] does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleAction {
    /// Answers with this code, and leaves the cluster as it would be after that error.
    Error(ErrorCode),
    /// Carries it out this much later, even if the client has given up by then.
    Delay(Duration),
    /// Closes the connection instead of carrying it out.
    Drop,
    /// Carries it out, and closes the connection instead of replying.
    LoseReply,
    /// Carries it out and never replies. The connection stays open, and its later requests wait.
    NoReply,
    /// Carries it out, replies with this throttle time, and reads nothing from the connection for that long.
    Throttle(Duration),
}

/// Names a rule. A cluster's rules count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RuleId(pub u64);

/// A rule that a cluster has been given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuleInfo {
    /// Its number.
    pub id: RuleId,
    /// The rule, as it is written.
    pub rule: String,
    /// How many requests it has acted on.
    pub hits: u64,
    /// Whether it has acted as many times, or for as long, as it may.
    pub spent: bool,
}

impl Rule {
    /// A rule for every request.
    pub fn new(action: RuleAction) -> Self {
        Self {
            action,
            api: None,
            broker: None,
            topic: None,
            partition: None,
            group: None,
            transactional_id: None,
            client_id: None,
            nth: None,
            times: None,
            lasts: None,
        }
    }

    /// Answers with an error code, at the level of the reply where Kafka would put it.
    pub fn error(code: ErrorCode) -> Self {
        Self::new(RuleAction::Error(code))
    }

    /// Carries requests out later.
    pub fn delay(by: Duration) -> Self {
        Self::new(RuleAction::Delay(by))
    }

    /// Closes the connection without carrying the request out.
    pub fn drop_connection() -> Self {
        Self::new(RuleAction::Drop)
    }

    /// Carries the request out, and closes the connection instead of replying.
    pub fn lose_reply() -> Self {
        Self::new(RuleAction::LoseReply)
    }

    /// Carries the request out and never replies. The connection stays open.
    pub fn no_reply() -> Self {
        Self::new(RuleAction::NoReply)
    }

    /// Replies with a throttle time and mutes the connection for that long, as a quota does (KIP-219).
    pub fn throttle(span: Duration) -> Self {
        Self::new(RuleAction::Throttle(span))
    }

    /// Only this API, such as `Produce`.
    pub fn api(self, name: impl Into<String>) -> Self {
        Self { api: Some(name.into()), ..self }
    }

    /// Only at this broker.
    pub fn broker(self, broker: impl Into<Target>) -> Self {
        Self { broker: Some(broker.into()), ..self }
    }

    /// Only requests about this topic. An error spares the other topics of the same request.
    pub fn topic(self, name: impl Into<TopicName>) -> Self {
        Self { topic: Some(name.into()), ..self }
    }

    /// Only requests that name a partition with this number. An error spares the request's other partitions.
    pub fn partition(self, index: impl Into<PartitionIndex>) -> Self {
        Self { partition: Some(index.into()), ..self }
    }

    /// Only requests about this `transactional.id`.
    pub fn transactional_id(self, id: impl Into<String>) -> Self {
        Self { transactional_id: Some(id.into()), ..self }
    }

    /// Only requests about this group. An error spares the other groups of the same request.
    pub fn group(self, id: impl Into<String>) -> Self {
        Self { group: Some(id.into()), ..self }
    }

    /// Only from this `client.id`.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Only from the `n`-th request that matches on. The first is 1.
    pub fn nth(self, n: u64) -> Self {
        Self { nth: Some(n), ..self }
    }

    /// Only for this long, counted from the first request that it acts on.
    pub fn lasts(self, span: Duration) -> Self {
        Self { lasts: Some(span), ..self }
    }

    /// Only the next `count` requests.
    pub fn times(self, count: u64) -> Self {
        Self { times: Some(count), ..self }
    }
}

/// The API that `name` means, in any case and with or without dashes.
pub fn api_named(name: &str) -> Result<&'static ServedApi, String> {
    let plain = name.replace(['-', '_'], "");
    SERVED.iter().find(|api| api.name.eq_ignore_ascii_case(&plain)).ok_or_else(|| {
        let nearest = nearest(name, SERVED.iter().map(|api| api.name)).unwrap_or_default();
        format!("there is no API {name:?}; the nearest is {nearest}")
    })
}

crate::syntax! {
    RuleAction;
    "error" "CODE" "Answer with this code": code => Error(code);
    "delay" "TIME" "Carry the request out this much later": span => Delay(span);
    "drop" "" "Close the connection in place of carrying the request out": => Drop;
    "lose-reply" "" "Close the connection in place of the reply": => LoseReply;
    "no-reply" "" "Carry the request out, and never reply": => NoReply;
    "throttle" "TIME" "Reply with this throttle time, and mute the connection for it": span => Throttle(span);
}

impl Argument for RuleAction {
    fn take(words: &mut Words) -> Result<Self, String> {
        Self::take_verb(words)
    }

    fn put(&self, line: &mut Vec<String>) {
        line.extend(self.words());
    }
}

crate::arguments!(
    Rule: action, api = "api", broker = "broker", topic = "topic", partition = "partition", group = "group",
    transactional_id = "txn", client_id = "client", nth = "nth", times = "times", lasts = "for";
    |rule: &mut Rule| rule.api.iter_mut().try_for_each(spell_api)
);

/// Replaces an API's name with Kafka's spelling of it.
pub(super) fn spell_api(name: &mut String) -> Result<(), String> {
    api_named(name).map(|api| *name = api.name.into())
}

impl Word for RuleId {
    fn read(word: &str) -> Result<Self, String> {
        u64::read(word).map(Self)
    }

    fn write(&self) -> String {
        self.to_string()
    }
}

/// One rule, or `all`.
impl Word for Option<RuleId> {
    fn read(word: &str) -> Result<Self, String> {
        (word != "all").then(|| Word::read(word)).transpose()
    }

    fn write(&self) -> String {
        self.as_ref().map_or("all".into(), Word::write)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line())
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for RuleInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spent = if self.spent { " spent" } else { "" };
        write!(f, "rule {} hits={}{spent}: {}", self.id, self.hits, self.rule)
    }
}
