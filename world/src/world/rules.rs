//! Request rules, which stand between a connection and its broker's handlers.

use std::collections::BTreeMap;
use std::time::Duration;

use kafka_protocol::messages::{ApiKey, FetchRequest, ShareFetchRequest};
use mootlog_base::{ErrorCode, MonoTime, NodeId, TopicName};
use mootlog_broker::Broker;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::rule::{Kind, Refusal, Scope, profile};
use mootlog_protocol::wire::{Request, ServedApi};
use mootlog_protocol::{Call, CallId};
use mootlog_report::{Fault, verdict};

use super::connection::Fate;
use super::{Event, World};
use crate::command::api_named;
use crate::{CommandError, Rule, RuleAction, RuleId, RuleInfo, Target};

/// The most rules in force. As many spent ones are remembered, for their hits.
const MAX_RULES: usize = 1000;
/// The most requests that rules hold back. The connection of one more is closed.
const MAX_DELAYED: usize = 10_000;

/// A rule has acted on a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RuleHit {
    /// The rule.
    pub rule: RuleId,
    /// What it did.
    pub action: RuleAction,
    /// Where the request arrived.
    pub broker: NodeId,
    /// The connection, whose current request it is.
    pub connection: ConnectionId,
    /// The request's API.
    pub api: &'static str,
    /// The client's id.
    pub client_id: String,
}

#[derive(Debug, Default)]
pub(super) struct Rules {
    last_id: u64,
    active: BTreeMap<RuleId, Entry>,
    spent: BTreeMap<RuleId, Entry>,
    delayed: BTreeMap<(MonoTime, CallId), Delayed>,
    /// Those whose time came while their broker was paused.
    overdue: Vec<Delayed>,
}

#[derive(Debug)]
struct Entry {
    rule: Rule,
    api: Option<ApiKey>,
    scope: Scope,
    matches: u64,
    hits: u64,
    /// When its time is over, once that has begun.
    until: Option<MonoTime>,
}

#[derive(Debug)]
struct Delayed {
    rule: RuleId,
    node: NodeId,
    /// The run of the broker that received it.
    run: u64,
    call: Call,
    request: Request,
}

impl Entry {
    fn new(mut rule: Rule) -> Result<Self, String> {
        let api = rule.api.as_deref().map(api_named).transpose()?;
        rule.api = api.map(|api| api.name.into());
        let scope = Scope {
            topic: rule.topic.clone(),
            topic_id: None,
            partition: rule.partition,
            group: rule.group.clone(),
            transactional_id: rule.transactional_id.clone(),
            only: None,
        };
        check_values(&rule)?;
        check_filters(&scope, api)?;
        if let (Some(api), RuleAction::Throttle(_)) = (api.filter(|api| !api.throttles), rule.action) {
            return Err(format!("a {} response has no throttle time", api.name));
        }
        Ok(Self { rule, api: api.map(|api| api.key), scope, matches: 0, hits: 0, until: None })
    }

    fn matches(&mut self, broker: &Broker, api: &ServedApi, call: &Call, request: &Request) -> bool {
        let Self { rule, scope, .. } = self;
        let can_act = match rule.action {
            RuleAction::LoseReply | RuleAction::NoReply => request.expects_response(),
            RuleAction::Throttle(_) => api.throttles,
            RuleAction::Error(_) | RuleAction::Delay(_) | RuleAction::Drop => true,
        };
        if !can_act
            || self.api.is_some_and(|wanted| wanted != api.key)
            || rule.broker.as_ref().is_some_and(|wanted| *wanted != Target::Node(broker.id()))
            || rule.client_id.as_ref().is_some_and(|wanted| wanted != call.client_id.as_str())
            || !can_select(scope, api.key)
        {
            return false;
        }
        scope.topic_id = scope.topic.as_ref().and_then(|name| Some(broker.image().topic_named(name)?.id()));
        // An incremental Fetch does not repeat the partitions of its session.
        let is_in_session =
            |it: &FetchRequest| it.session_epoch > 0 && broker.fetch_session_has(it.session_id, scope);
        let is_in_share_session = |it: &ShareFetchRequest| {
            let (group, member) =
                (it.group_id.as_ref().map_or("", |it| it.as_str()), it.member_id.as_deref());
            scope.group.as_ref().is_none_or(|wanted| wanted == group)
                && it.share_session_epoch > 0
                && broker.share_session_has(group, member.unwrap_or_default(), scope)
        };
        scope.kinds().next().is_none()
            || scope.selects(&request.resources(call.version))
            || matches!(request, Request::Fetch(it) if is_in_session(it))
            || matches!(request, Request::ShareFetch(it) if is_in_share_session(it))
    }

    fn is_spent(&self, now: MonoTime) -> bool {
        self.rule.times == Some(self.hits) || self.until.is_some_and(|until| until <= now)
    }

    fn describe(&self, id: RuleId, now: MonoTime) -> RuleInfo {
        RuleInfo { id, rule: self.rule.to_string(), hits: self.hits, spent: self.is_spent(now) }
    }
}

fn check_values(rule: &Rule) -> Result<(), String> {
    rule.topic.as_deref().map(TopicName::check).transpose()?;
    let flaws = [
        (rule.times == Some(0), "a rule acts at least once"),
        (rule.nth == Some(0), "nth counts from 1"),
        (rule.lasts.is_some_and(|span| span.is_zero()), "a rule lasts for more than no time"),
        (rule.partition.is_some_and(|index| index.0 < 0), "partitions count from 0"),
        (rule.transactional_id.as_deref() == Some(""), "a transactional id is never empty"),
        (rule.action == RuleAction::Error(ErrorCode::NONE), "NONE is not an error"),
        (
            matches!(rule.action, RuleAction::Throttle(span) if span.as_millis() == 0),
            "a throttle time is at least 1ms",
        ),
    ];
    flaws.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, flaw)| Err(flaw.into()))
}

/// Without an API any mix of filters can match, as a TxnOffsetCommit names every kind of resource.
fn check_filters(scope: &Scope, api: Option<&ServedApi>) -> Result<(), String> {
    let Some(api) = api.filter(|api| !can_select(scope, api.key)) else { return Ok(()) };
    let names = profile(api.key).map_or(&[][..], |it| it.names);
    let filter = match scope.kinds().find(|kind| !names.contains(kind)) {
        Some(Kind::Topic) => "topic",
        Some(Kind::Partition) => "partition",
        Some(Kind::Group) => "group",
        Some(Kind::Transaction) => "transactional id",
        None => "both group and transactional id",
    };
    Err(format!("a rule cannot select {} requests by {filter}", api.name))
}

/// Whether one request of this API can name all that `scope` selects by.
fn can_select(scope: &Scope, api: ApiKey) -> bool {
    // One FindCoordinator asks for coordinators of one kind.
    (api != ApiKey::FindCoordinator || scope.kinds().count() < 2)
        && scope.kinds().all(|kind| profile(api).is_some_and(|it| it.names.contains(&kind)))
}

impl Rules {
    pub(super) fn last_id(&self) -> RuleId {
        RuleId(self.last_id)
    }

    /// When the first delayed request is to be carried out.
    pub(super) fn next_release(&self) -> Option<MonoTime> {
        self.delayed.first_key_value().map(|((at, _), _)| *at)
    }

    /// Has the overdue requests tried again.
    pub(super) fn wake(&mut self, now: MonoTime) {
        self.delayed.extend(self.overdue.drain(..).map(|it| ((now, it.call.id), it)));
    }

    /// Counts a match for every rule that matches, and a hit for the oldest of those that have reached their `nth`.
    fn hit(
        &mut self,
        now: MonoTime,
        mut matches: impl FnMut(&mut Entry) -> bool,
    ) -> Option<(RuleId, RuleAction, Scope)> {
        self.retire(now);
        let mut hit = None;
        for (id, entry) in &mut self.active {
            if !matches(entry) {
                continue;
            }
            entry.matches += 1;
            if hit.is_none() && entry.matches >= entry.rule.nth.unwrap_or(1) {
                entry.hits += 1;
                entry.until = entry.until.or(entry.rule.lasts.map(|span| now + span));
                hit = Some((*id, entry.rule.action, entry.scope.clone()));
            }
        }
        hit
    }

    fn retire(&mut self, now: MonoTime) {
        while let Some(id) = self.active.iter().find(|(_, entry)| entry.is_spent(now)).map(|(id, _)| *id) {
            if self.spent.len() == MAX_RULES {
                self.spent.pop_first();
            }
            self.spent.extend(self.active.remove_entry(&id));
        }
    }
}

impl World {
    /// The rules that have not been removed, the oldest first.
    pub fn rules(&self) -> Vec<RuleInfo> {
        let entries = self.rules.active.iter().chain(&self.rules.spent);
        let mut rules: Vec<_> = entries.map(|(id, entry)| entry.describe(*id, self.now.mono)).collect();
        rules.sort_by_key(|rule| rule.id);
        rules
    }

    pub(super) fn rule(&self, id: RuleId) -> Result<RuleInfo, CommandError> {
        let entry = self.rules.active.get(&id).or(self.rules.spent.get(&id));
        entry
            .map(|it| it.describe(id, self.now.mono))
            .ok_or_else(|| CommandError::Unknown(format!("there is no rule {id}")))
    }

    pub(super) fn add_rule(&mut self, rule: Rule) -> Result<RuleInfo, CommandError> {
        if let Some(Target::Node(id)) = rule.broker
            && self.machines[id].is_controller()
        {
            return Err(CommandError::Refused(format!("controller {id} is not a broker")));
        }
        self.rules.retire(self.now.mono);
        if self.rules.active.len() == MAX_RULES {
            return Err(CommandError::Refused(format!("at most {MAX_RULES} rules are in force at once")));
        }
        let entry = Entry::new(rule).map_err(CommandError::Malformed)?;
        self.rules.last_id += 1;
        let id = RuleId(self.rules.last_id);
        self.rules.active.insert(id, entry);
        self.rule(id)
    }

    /// Removes one rule, or all. The requests that it is delaying are carried out now.
    pub(super) fn remove_rule(&mut self, id: Option<RuleId>) -> Result<(), CommandError> {
        id.map(|id| self.rule(id)).transpose()?;
        for rules in [&mut self.rules.active, &mut self.rules.spent] {
            rules.retain(|other, _| id.is_some_and(|id| id != *other));
        }
        let delayed = std::mem::take(&mut self.rules.delayed).into_iter().map(|((at, call), delayed)| {
            let at = if id.is_none_or(|id| id == delayed.rule) { at.min(self.now.mono) } else { at };
            ((at, call), delayed)
        });
        self.rules.delayed = delayed.collect();
        Ok(())
    }

    /// Lets the oldest rule that matches act on a request, and returns what is to be handled now.
    pub(super) fn apply_rules(
        &mut self,
        node: NodeId,
        api: &'static ServedApi,
        call: Call,
        request: Request,
    ) -> Option<(Call, Request)> {
        let machine = &self.machines[node];
        let (broker, run, connection) = (machine.id, machine.run, call.id.connection);
        let hit = machine.broker().and_then(|broker| {
            self.rules.hit(self.now.mono, |entry| entry.matches(broker, api, &call, &request))
        });
        let Some((rule, action, scope)) = hit else {
            return Some((call, request));
        };
        tracing::info!(%broker, client = ?call.client_id.as_str(), "rule {rule} on {}: {action}", api.name);
        self.requests.hit_by(rule);
        let client_id = call.client_id.to_string();
        self.report(Event::Rule(RuleHit { rule, action, broker, connection, api: api.name, client_id }));
        let effect = verdict::RuleEffect {
            fault: Fault::new(self.now.mono, format!("rule {action} api={}", api.name)),
            is_carried_out: match action {
                RuleAction::Delay(_)
                | RuleAction::LoseReply
                | RuleAction::NoReply
                | RuleAction::Throttle(_) => true,
                RuleAction::Error(code) => {
                    matches!(&request, Request::Produce(it) if it.is_stored_despite(code))
                }
                RuleAction::Drop => false,
            },
            only_delays: matches!(action, RuleAction::Delay(_) | RuleAction::Throttle(_)),
            throttle: if let RuleAction::Throttle(span) = action { span } else { Duration::ZERO },
            persists: self
                .rules
                .active
                .get(&rule)
                .is_some_and(|it| it.rule.times.is_none() && it.rule.lasts.is_none()),
        };
        self.note_rule(action, (broker, api.name), &call, &effect.fault);
        self.tell_verdict(verdict::Input::Rule(connection, &request, effect));
        let fate = match action {
            RuleAction::LoseReply => Fate::Close,
            RuleAction::NoReply => Fate::Withhold,
            RuleAction::Throttle(span) => Fate::Throttle(span),
            RuleAction::Error(code) => {
                let refusal = Refusal { scope, code, version: call.version };
                self.open_gaps(node, &call, &request, &refusal);
                refusal.aftermath(&request).into_iter().for_each(|it| self.bring_about(it));
                return self.refuse(node, call, request, refusal);
            }
            RuleAction::Delay(by) => {
                self.delay(by, Delayed { rule, node, run, call, request });
                return None;
            }
            RuleAction::Drop => {
                self.cut_off(connection);
                return None;
            }
        };
        self.plan_reply(call.id, |plan| plan.fate = fate);
        Some((call, request))
    }

    fn delay(&mut self, by: Duration, delayed: Delayed) {
        if self.rules.delayed.len() + self.rules.overdue.len() >= MAX_DELAYED {
            return self.hang_up(delayed.call.id.connection, "too many requests are delayed");
        }
        self.rules.delayed.insert((self.now.mono + by, delayed.call.id), delayed);
    }

    /// Carries out the first delayed request, if the broker that received it still runs.
    pub(super) fn release_delayed(&mut self) -> Option<ConnectionId> {
        let (_, delayed) = self.rules.delayed.pop_first()?;
        let (machine, connection) = (&self.machines[delayed.node], delayed.call.id.connection);
        if machine.run == delayed.run && machine.paused.is_some() {
            self.rules.overdue.push(delayed);
        } else if machine.run == delayed.run {
            self.handle(delayed.node, delayed.call, delayed.request);
        }
        Some(connection)
    }
}
