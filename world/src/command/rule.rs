//! A request rule, as people write it.

use std::fmt;
use std::time::Duration;

use mootlog_base::{ErrorCode, TopicName, nearest};
use mootlog_protocol::wire::{SERVED, ServedApi};
use serde::{Deserialize, Serialize};

use super::parse::Words;
use super::{Command, Target, compact, quote};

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
    /// Only requests about this group.
    pub group: Option<String>,
    /// Only from this `client.id`.
    pub client_id: Option<String>,
    /// Only the next so many.
    pub times: Option<u64>,
}

/// What a [`Rule`] does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleAction {
    /// Answers with this code instead of carrying it out.
    Error(ErrorCode),
    /// Carries it out this much later, even if the client has given up by then.
    Delay(Duration),
    /// Closes the connection instead of carrying it out.
    Drop,
    /// Carries it out, and closes the connection instead of replying.
    LoseReply,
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
    /// Whether it has hit as many times as it may.
    pub spent: bool,
}

impl Rule {
    /// A rule for every request.
    pub fn new(action: RuleAction) -> Self {
        Self { action, api: None, broker: None, topic: None, group: None, client_id: None, times: None }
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

    /// Only requests about this group. An error spares the other groups of the same request.
    pub fn group(self, id: impl Into<String>) -> Self {
        Self { group: Some(id.into()), ..self }
    }

    /// Only from this `client.id`.
    pub fn client_id(self, id: impl Into<String>) -> Self {
        Self { client_id: Some(id.into()), ..self }
    }

    /// Only the next `count` requests.
    pub fn times(self, count: u64) -> Self {
        Self { times: Some(count), ..self }
    }
}

/// The API that `name` means, in any case and with or without dashes.
pub(crate) fn api_named(name: &str) -> Result<&'static ServedApi, String> {
    let plain = name.replace(['-', '_'], "");
    SERVED.iter().find(|api| api.name.eq_ignore_ascii_case(&plain)).ok_or_else(|| {
        let nearest = nearest(name, SERVED.iter().map(|api| api.name)).unwrap_or_default();
        format!("there is no API {name:?}; the nearest is {nearest}")
    })
}

pub(super) fn read_rule(words: &mut Words<'_>) -> Result<Command, String> {
    let mut rule = match words.word()? {
        "error" => Rule::error(words.next()?),
        "delay" => Rule::delay(words.span()?),
        "drop" => Rule::drop_connection(),
        "lose-reply" => Rule::lose_reply(),
        word => return Err(format!("{word:?} is not error, delay, drop or lose-reply")),
    };
    for (key, value) in words.options(&["api", "broker", "topic", "group", "client", "times"])? {
        rule = match key.as_str() {
            "api" => rule.api(api_named(&value)?.name),
            "broker" => rule.broker(value.parse::<Target>()?),
            "topic" => rule.topic(value.as_str()),
            "group" => rule.group(value),
            "client" => rule.client_id(value),
            _ => rule.times(super::parse::number(&value)?),
        };
    }
    Ok(Command::AddRule(rule))
}

pub(super) fn read_removal(words: &mut Words<'_>) -> Result<Command, String> {
    match words.word()? {
        "all" => Ok(Command::RemoveRule(None)),
        word => Ok(Command::RemoveRule(Some(RuleId(super::parse::number(word)?)))),
    }
}

impl fmt::Display for RuleAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(code) if code.name().is_some() => write!(f, "error {code}"),
            Self::Error(code) => write!(f, "error {}", code.0),
            Self::Delay(span) => write!(f, "delay {}", compact(*span)),
            Self::Drop => f.write_str("drop"),
            Self::LoseReply => f.write_str("lose-reply"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.action.fmt(f)?;
        self.api.iter().try_for_each(|api| write!(f, " api={}", quote(api)))?;
        self.broker.iter().try_for_each(|broker| write!(f, " broker={broker}"))?;
        let filters = [
            ("topic", self.topic.as_ref().map(ToString::to_string)),
            ("group", self.group.clone()),
            ("client", self.client_id.clone()),
            ("times", self.times.map(|times| times.to_string())),
        ];
        let mut filters = filters.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        filters.try_for_each(|(key, value)| write!(f, " {key}={}", quote(value)))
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
