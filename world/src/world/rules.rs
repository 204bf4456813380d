//! Request rules, which stand between a connection and its broker's handlers.

use std::collections::BTreeMap;

use kafka_protocol::messages::ApiKey;
use mootlog_base::{ErrorCode, MonoTime, NodeId, TopicName};
use mootlog_broker::Broker;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::rule::{Kind, Refusal, Scope, profile};
use mootlog_protocol::wire::{Request, ServedApi};
use mootlog_protocol::{Call, CallId};
use mootlog_report::{Fault, verdict};

use super::connection::Fate;
use super::{Event, Step, World};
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
    hits: u64,
}

#[derive(Debug)]
struct Delayed {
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
        rule.topic.as_deref().map(TopicName::check).transpose()?;
        let names = |api, kind| profile(api).is_some_and(|it| it.names.contains(&kind));
        match api {
            _ if rule.times == Some(0) => return Err("a rule acts at least once".into()),
            _ if rule.action == RuleAction::Error(ErrorCode::NONE) => {
                return Err("NONE is not an error".into());
            }
            Some(api) if rule.topic.is_some() && !names(api.key, Kind::Topic) => {
                return Err(format!("a rule cannot select {} requests by topic", api.name));
            }
            Some(api) if rule.group.is_some() && !names(api.key, Kind::Group) => {
                return Err(format!("a rule cannot select {} requests by group", api.name));
            }
            _ => {}
        }
        let scope = Scope { topic: rule.topic.clone(), group: rule.group.clone(), ..Scope::default() };
        Ok(Self { rule, api: api.map(|api| api.key), scope, hits: 0 })
    }

    fn matches(&mut self, broker: &Broker, api: ApiKey, call: &Call, request: &Request) -> bool {
        let Self { rule, scope, .. } = self;
        if self.api.is_some_and(|wanted| wanted != api)
            || rule.broker.as_ref().is_some_and(|wanted| *wanted != Target::Node(broker.id()))
            || rule.client_id.as_ref().is_some_and(|wanted| wanted != call.client_id.as_str())
            || (!request.expects_response() && rule.action == RuleAction::LoseReply)
        {
            return false;
        }
        scope.topic_id = scope.topic.as_ref().and_then(|name| Some(broker.image().topic_named(name)?.id()));
        // An incremental Fetch does not repeat the partitions of its session.
        let is_in_session = || {
            matches!(request, Request::Fetch(it) if it.session_epoch > 0 && broker.fetch_session_has(it.session_id, scope))
                && scope.kinds().all(|kind| matches!(kind, Kind::Topic | Kind::Partition))
        };
        scope.kinds().next().is_none() || scope.selects(&request.resources(call.version)) || is_in_session()
    }

    fn describe(&self, id: RuleId) -> RuleInfo {
        RuleInfo {
            id,
            rule: self.rule.to_string(),
            hits: self.hits,
            spent: self.rule.times == Some(self.hits),
        }
    }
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

    /// Counts a hit for the oldest rule that matches.
    fn hit(
        &mut self,
        broker: &Broker,
        api: ApiKey,
        call: &Call,
        request: &Request,
    ) -> Option<(RuleId, RuleAction, Scope)> {
        let (&id, entry) = (self.active.iter_mut())
            .find_map(|(id, entry)| entry.matches(broker, api, call, request).then_some((id, entry)))?;
        entry.hits += 1;
        let hit = (id, entry.rule.action, entry.scope.clone());
        if entry.rule.times == Some(entry.hits) {
            if self.spent.len() == MAX_RULES {
                self.spent.pop_first();
            }
            self.spent.extend(self.active.remove_entry(&id));
        }
        Some(hit)
    }
}

impl World {
    /// The rules that have not been removed, the oldest first.
    pub fn rules(&self) -> Vec<RuleInfo> {
        let entries = self.rules.active.iter().chain(&self.rules.spent);
        let mut rules: Vec<_> = entries.map(|(id, entry)| entry.describe(*id)).collect();
        rules.sort_by_key(|rule| rule.id);
        rules
    }

    pub(super) fn rule(&self, id: RuleId) -> Result<RuleInfo, CommandError> {
        let entry = self.rules.active.get(&id).or(self.rules.spent.get(&id));
        entry.map(|it| it.describe(id)).ok_or_else(|| CommandError::Unknown(format!("there is no rule {id}")))
    }

    pub(super) fn add_rule(&mut self, rule: Rule) -> Result<RuleInfo, CommandError> {
        if let Some(Target::Node(id)) = rule.broker
            && self.machines[id].is_controller()
        {
            return Err(CommandError::Refused(format!("controller {id} is not a broker")));
        }
        if self.rules.active.len() == MAX_RULES {
            return Err(CommandError::Refused(format!("at most {MAX_RULES} rules are in force at once")));
        }
        let entry = Entry::new(rule).map_err(CommandError::Malformed)?;
        self.rules.last_id += 1;
        let id = RuleId(self.rules.last_id);
        self.rules.active.insert(id, entry);
        self.rule(id)
    }

    /// Removes one rule, or all. Requests that are already delayed stay so.
    pub(super) fn remove_rule(&mut self, id: Option<RuleId>) -> Result<(), CommandError> {
        id.map(|id| self.rule(id)).transpose()?;
        for rules in [&mut self.rules.active, &mut self.rules.spent] {
            rules.retain(|other, _| id.is_some_and(|id| id != *other));
        }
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
        let hit = machine.broker().and_then(|broker| self.rules.hit(broker, api.key, &call, &request));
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
                RuleAction::Delay(_) | RuleAction::LoseReply => true,
                RuleAction::Drop | RuleAction::Error(_) => false,
            },
            persists: self.rules.active.get(&rule).is_some_and(|it| it.rule.times.is_none()),
        };
        self.tell_verdict(verdict::Input::Rule(connection, &request, effect));
        match action {
            RuleAction::Delay(by) if self.rules.delayed.len() + self.rules.overdue.len() < MAX_DELAYED => {
                self.rules
                    .delayed
                    .insert((self.now.mono + by, call.id), Delayed { node, run, call, request });
            }
            RuleAction::Delay(_) => self.hang_up(connection, "too many requests are delayed"),
            RuleAction::Drop => self.cut_off(connection),
            RuleAction::LoseReply => {
                self.plan_reply(call.id).fate = Fate::Close;
                return Some((call, request));
            }
            RuleAction::Error(code) => {
                let refusal = Refusal { scope, code, version: call.version };
                return self.refuse(node, call, request, refusal);
            }
        }
        None
    }

    /// Carries out the first delayed request, if the broker that received it still runs.
    pub(super) fn release_delayed(&mut self) -> Step {
        let (_, delayed) = self.rules.delayed.pop_first().expect("a delayed request is due");
        let (machine, connection) = (&self.machines[delayed.node], delayed.call.id.connection);
        if machine.run == delayed.run && machine.paused.is_some() {
            self.rules.overdue.push(delayed);
        } else if machine.run == delayed.run {
            self.handle(delayed.node, delayed.call, delayed.request);
        }
        Step::Request(connection)
    }
}
