//! The `on` commands that wait for their requests, and the trace of those requests.

use std::collections::BTreeMap;

use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::keys;
use mootlog_protocol::wire::{Request, Response};
use mootlog_report::trace::{Ending, Exchange, Firing, Trace};

use super::situation::Arrival;
use crate::world::World;
use crate::{Command, CommandError, Injection, On, RuleAction, Site};

const MAX_TRIGGERS: usize = 1000;
/// The most that the trace takes, counting each request as its names and [`EXCHANGE_BYTES`].
const MAX_TRACE_BYTES: usize = 4 << 20;
const EXCHANGE_BYTES: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Triggers {
    armed: Vec<Armed>,
    /// What would repeat the faults of chaos.
    drawn: Vec<Firing>,
    last_number: u64,
    in_flight: BTreeMap<ConnectionId, Exchange>,
    /// What each connection last fetched, since a request within a fetch session need not name it.
    fetched_topics: BTreeMap<ConnectionId, Vec<String>>,
    ended: Vec<Exchange>,
    bytes: usize,
    omitted: u64,
    /// Every request that has ended since they were last taken, if somebody lists them.
    listed: Option<Vec<Exchange>>,
    /// How many requests of each API have counted.
    counts: BTreeMap<String, u64>,
}

#[derive(Debug)]
struct Armed {
    on: On,
    /// How many of its requests have counted.
    count: u64,
    /// The request that set it off.
    fired_at: Option<u64>,
}

impl Triggers {
    /// Counts a request, and returns the places of the triggers whose turn it is if no more are counted.
    fn count(&mut self, request: &Exchange, counts: bool) -> Vec<usize> {
        if counts {
            *self.counts.entry(request.api.clone()).or_default() += 1;
        }
        let (mut due, mut previous) = (Vec::new(), Some(0));
        for (place, Armed { on: On { site, .. }, count, fired_at }) in self.armed.iter_mut().enumerate() {
            let has_begun = !site.after_previous || previous.is_some_and(|number| number < request.number);
            if fired_at.is_none() && has_begun && site.matches(request) {
                due.extend((*count + 1 >= site.nth.unwrap_or(1)).then_some(place));
                *count += u64::from(counts);
            }
            previous = *fired_at;
        }
        due
    }

    fn keep(&mut self, request: Exchange) {
        let names = [&request.client]
            .into_iter()
            .chain(&request.software)
            .chain(&request.topics)
            .chain(&request.group)
            .chain(&request.transactional_id);
        self.bytes += EXCHANGE_BYTES + names.map(String::len).sum::<usize>();
        if self.bytes <= MAX_TRACE_BYTES { self.ended.push(request) } else { self.omitted += 1 }
    }
}

impl World {
    pub(in crate::world) fn begin_trace(&mut self) {
        self.injections.triggers.get_or_insert_default();
    }

    /// Every request that has ended since the last call. That changes nothing that the world does.
    #[doc(hidden)]
    pub fn take_ended_requests(&mut self) -> Vec<Exchange> {
        self.injections.triggers.get_or_insert_default().listed.replace(Vec::new()).unwrap_or_default()
    }

    pub(in crate::world) fn arm(&mut self, mut on: On) -> Result<(), CommandError> {
        on.site.check().map_err(CommandError::Malformed)?;
        if on.site.cluster.is_some() {
            return Err(CommandError::Malformed(
                "cluster= is for a script of `run`, which knows the other clusters".into(),
            ));
        }
        let triggers = self.injections.triggers.get_or_insert_default();
        if triggers.armed.len() == MAX_TRIGGERS {
            return Err(CommandError::Refused(format!(
                "a cluster takes at most {MAX_TRIGGERS} `on` commands"
            )));
        }
        let (is_now, place) = (on.site.api == Site::START, triggers.armed.len());
        triggers.armed.push(Armed { on, count: 0, fired_at: None });
        if is_now {
            self.fire(place, None);
            self.progress_episode();
        }
        Ok(())
    }

    /// Each `on` that has fired, with the number of its request.
    #[doc(hidden)]
    pub fn fired(&self) -> impl Iterator<Item = (&On, u64)> {
        let armed = self.injections.triggers.iter().flat_map(|it| &it.armed);
        armed.filter_map(|it| Some((&it.on, it.fired_at?)))
    }

    /// Takes back each `on` that has not fired, unless it is one to `keep`. A new one follows the last that fired.
    #[doc(hidden)]
    pub fn disarm(&mut self, keep: impl Fn(&On) -> bool) {
        let Some(triggers) = &mut self.injections.triggers else { return };
        triggers.armed.retain(|it| it.fired_at.is_some() || keep(&it.on));
        triggers.armed.sort_by_key(|it| it.fired_at);
    }

    /// The requests and triggers since `trace` or the first `on`.
    pub fn trace(&self) -> Trace {
        let Some(triggers) = &self.injections.triggers else { return Trace::default() };
        let mut requests = Vec::from_iter(triggers.ended.iter().chain(triggers.in_flight.values()).cloned());
        requests.sort_by_key(|request| request.number);
        let armed = triggers
            .armed
            .iter()
            .map(|it| Firing { command: Command::On(it.on.clone()).to_string(), request: it.fired_at });
        Trace {
            requests,
            omitted: triggers.omitted,
            triggers: armed.chain(triggers.drawn.iter().cloned()).collect(),
        }
    }

    pub(super) fn fire_triggers(&mut self, arrival: &Arrival, request: &Request) {
        let timeout_ms = self.timeout_ms(request);
        let Some(triggers) = &mut self.injections.triggers else { return };
        let mut topics = Vec::from_iter(arrival.topics.iter().map(|(name, _)| name.clone()));
        if Exchange::is_fetch(arrival.api.name) {
            let known = triggers.fetched_topics.entry(arrival.connection).or_default();
            if topics.is_empty() { topics.clone_from(known) } else { known.clone_from(&topics) }
        }
        triggers.last_number += 1;
        let exchange = Exchange {
            number: triggers.last_number,
            at_ms: self.now.mono.as_micros() / 1000,
            broker: arrival.broker,
            connection: arrival.connection.0,
            version: arrival.version,
            client: arrival.client.clone(),
            software: software(request),
            api: arrival.api.name.into(),
            topics,
            group: arrival.group.clone(),
            transactional_id: arrival.transactional_id.clone(),
            timeout_ms,
            end: None,
        };
        let mut due = triggers.count(&exchange, exchange.counts());
        due.retain(|place| triggers.armed[*place].on.injection.can_meet(request, arrival.version));
        triggers.in_flight.insert(arrival.connection, exchange);
        // A request takes one fault. The others stay due, as does one that the cluster cannot take now.
        _ = due.into_iter().any(|place| self.fire(place, Some(arrival)));
    }

    fn fire(&mut self, place: usize, arrival: Option<&Arrival>) -> bool {
        let Some(On { site, injection }) =
            self.injections.triggers.as_ref().map(|it| it.armed[place].on.clone())
        else {
            return false;
        };
        let situation = self.situation(arrival, &site).filter(|at| injection.suits(at));
        let Some((staged, at)) =
            situation.and_then(|at| Some((injection.stage(&at, &mut self.injections.rng)?, at)))
        else {
            return false;
        };
        self.injections.triggers.iter_mut().for_each(|it| it.armed[place].fired_at = Some(it.last_number));
        self.injections.left_down =
            self.injections.left_down.or((injection == Injection::StayDown).then_some(at.broker));
        self.injections.replaced.extend(injection.replacements(&at));
        self.begin_episode(staged, false);
        true
    }

    /// Notes the `on` that would do what chaos is about to.
    pub(super) fn trace_drawn(&mut self, arrival: &Arrival, injection: Injection) {
        let Some(triggers) = self.injections.triggers.as_mut().filter(|it| it.drawn.len() < MAX_TRIGGERS)
        else {
            return;
        };
        let counted = triggers.counts.get(arrival.api.name).copied().unwrap_or(0);
        let nth = Some(counted + u64::from(Exchange::is_fetch(arrival.api.name)));
        let on = On { site: Site { api: arrival.api.name.into(), nth, ..Site::default() }, injection };
        triggers
            .drawn
            .push(Firing { command: Command::On(on).to_string(), request: Some(triggers.last_number) });
    }

    /// A connection's request is over. Only a produce with acks=0 has no response.
    pub(in crate::world) fn trace_reply(&mut self, connection: ConnectionId, response: Option<&Response>) {
        if self.injections.triggers.is_some() {
            let ending = match response.and_then(Response::first_error) {
                _ if response.is_some_and(has_records) => Ending::Records,
                Some(code) => Ending::Error(code),
                None => Ending::Answered,
            };
            self.trace_end(connection, ending);
        }
    }

    pub(in crate::world) fn trace_close(&mut self, connection: ConnectionId) {
        self.trace_end(connection, Ending::Closed);
        self.injections.triggers.iter_mut().for_each(|it| _ = it.fetched_topics.remove(&connection));
    }

    fn trace_end(&mut self, connection: ConnectionId, ending: Ending) {
        let Some(triggers) = &mut self.injections.triggers else { return };
        let Some(mut request) = triggers.in_flight.remove(&connection) else { return };
        request.end = Some((ending, self.now.mono.as_micros() / 1000));
        if ending == Ending::Records {
            triggers.count(&request, true);
        }
        triggers.listed.iter_mut().for_each(|listed| listed.push(request.clone()));
        let has_fired = triggers.armed.iter().any(|it| it.fired_at == Some(request.number));
        if request.counts() || ending != Ending::Answered || has_fired {
            triggers.keep(request);
        }
    }

    fn timeout_ms(&self, request: &Request) -> Option<u64> {
        if let Request::JoinGroup(join) = request {
            join.session_timeout_ms.try_into().ok()
        } else if let Request::InitProducerId(init) = request {
            init.transactional_id.as_ref().and(init.transaction_timeout_ms.try_into().ok())
        } else if matches!(request, Request::ShareGroupHeartbeat(_)) {
            // This also outlasts a lock, which a lost acknowledgement can leave behind.
            Some(self.config.settings.get(keys::SHARE_SESSION_TIMEOUT).as_millis() as u64)
        } else {
            let session = || self.config.settings.get(keys::CONSUMER_SESSION_TIMEOUT).as_millis() as u64;
            matches!(request, Request::ConsumerGroupHeartbeat(_)).then(session)
        }
    }
}

fn has_records(response: &Response) -> bool {
    if let Response::ShareFetch(fetch) = response {
        return fetch
            .responses
            .iter()
            .flat_map(|it| &it.partitions)
            .any(|it| !it.acquired_records.is_empty());
    }
    matches!(response, Response::Fetch(fetch) if fetch.partitions.iter().any(|it| !it.fetched.records.is_empty()))
}

fn software(request: &Request) -> Option<String> {
    let Request::ApiVersions(it) = request else { return None };
    Some(format!("{} {}", it.client_software_name.as_str(), it.client_software_version.as_str()))
}

impl Injection {
    /// Whether Kafka could do it to this very request. It gives no NOT_ENOUGH_REPLICAS under acks=1, for one.
    pub(super) fn can_meet(self, request: &Request, version: i16) -> bool {
        !matches!(self, Self::Request(RuleAction::Error(code), _) if !request.can_get(version, code))
    }
}
