//! The way of every client's request, from its connection to its reply.
//!
//! The stages are the login's gate, rules, quotas and ACLs, the memory limit, handler and throttle. A stage may answer
//! the request, or take parts out of it and add their errors to the [`ReplyPlan`].

use std::time::Duration;

use mootlog_base::{MonoTime, NodeId};
use mootlog_broker::Clearance;
use mootlog_protocol::rule::{Refusal, Refused, Scope};
use mootlog_protocol::wire::{Request, Response, encode_response};
use mootlog_protocol::{Call, CallId, ConnectionId};
use mootlog_report::verdict;

use super::connection::{Fate, ReplyPlan};
use super::{NodeStatus, Output, World};

impl World {
    /// Reads the next request of a connection, and takes it through the stages.
    pub(super) fn serve(&mut self, id: ConnectionId) {
        let Some(broker) = self.connections.get(&id).map(|connection| connection.broker) else { return };
        let connection = self.connections.get_mut(&id).expect("it was just found");
        connection.queued = false;
        if !connection.is_ready()
            || !matches!(self.machines[broker].status(), NodeStatus::Running | NodeStatus::Stopping)
        {
            return;
        }
        if connection.session.as_ref().is_some_and(|it| it.takes_bare_frames()) {
            return self.serve_bare_frame(id);
        }
        let was_reading = connection.wants_bytes();
        let (call, request) = match connection.next_request(id, self.machines[broker].release) {
            Ok(request) => request,
            Err(reason) => return self.hang_up(id, &reason),
        };
        if !was_reading && connection.wants_bytes() {
            self.outputs.push_back(Output::Readable(id));
        }
        let (closing, has_session) = (connection.closing, connection.session.is_some());
        let header = connection.in_flight.expect("a request was just read");
        connection.number = self.requests.note(self.now.mono, broker, header, &call);
        let (api, is_abandoned) = (header.api.name, closing);
        self.tell_verdict(verdict::Input::Request {
            broker,
            call: &call,
            api,
            request: &request,
            is_abandoned,
        });
        let admitted =
            if has_session { self.pass_gate(call, header.api, request) } else { Some((call, request)) };
        if let Some((call, request)) = admitted {
            self.inject_at(broker, header.api, &call, &request);
            if let Some((call, request)) = self.apply_rules(broker, header.api, call, request) {
                self.handle(broker, call, request);
            }
        }
        self.progress_episode();
        if closing {
            self.client_left(id);
        }
    }

    /// The stages after the rules. A request that a rule delayed goes on from here.
    pub(super) fn handle(&mut self, broker: NodeId, call: Call, request: Request) {
        if matches!(request, Request::SaslHandshake(_) | Request::SaslAuthenticate(_))
            && self.log_in(&call, &request)
        {
            return;
        }
        let Some((call, mut request)) = self.authorize(broker, call, request) else { return };
        let admitted = match self.limit_memory(broker, &mut request) {
            Ok(()) => Some((call, request)),
            Err(code) => {
                let refusal = Refusal { scope: Scope::default(), code, version: call.version };
                self.refuse(broker, call, request, refusal)
            }
        };
        if let Some((call, request)) = admitted.and_then(|(call, rest)| self.keep_order(broker, call, rest)) {
            self.tap(broker, || super::Tapped::Request(call.clone(), request.clone()));
            self.with_broker(broker, |broker| broker.handle(call, request));
        }
    }

    /// Refuses what the client has no right to, and returns what is left.
    fn authorize(&mut self, broker: NodeId, call: Call, request: Request) -> Option<(Call, Request)> {
        if !self.broker(broker)?.is_guarded(&call) {
            return Some((call, request));
        }
        let mut clearance = Clearance::default();
        self.with_broker(broker, |broker| clearance = broker.clear(&call, &request));
        let codes = clearance.refusals.iter().map(|refusal| refusal.code);
        self.tap(broker, || super::Tapped::Authorized(call.clone(), request.clone(), codes.collect()));
        self.plan_reply(call.id, |plan| plan.censor = clearance.censor);
        let mut refusals = clearance.refusals.into_iter();
        refusals
            .try_fold((call, request), |(call, request), refusal| self.refuse(broker, call, request, refusal))
    }

    /// A quota throttles a request, unless a rule has something worse in store for it.
    pub(super) fn throttle(&mut self, call: CallId, span: Duration) {
        self.tell_verdict(verdict::Input::Throttled(call.connection, span));
        self.plan_reply(call, |plan| {
            plan.fate = match plan.fate {
                Fate::Send => Fate::Throttle(span),
                Fate::Throttle(planned) => Fate::Throttle(planned.max(span)),
                Fate::Close | Fate::Withhold => plan.fate,
            }
        });
    }

    /// Answers what `refusal` selects with its error, and returns what is left for the handler.
    pub(super) fn refuse(
        &mut self,
        broker: NodeId,
        call: Call,
        mut request: Request,
        refusal: Refusal,
    ) -> Option<(Call, Request)> {
        // A producer with acks=0 can only be told by closing its connection.
        if !request.expects_response() {
            self.plan_reply(call.id, |plan| plan.fate = Fate::Close);
        }
        match request.refuse(&refusal) {
            Refused::Wholly(response) => self.reply(call.id, Some(response)),
            Refused::Partly(amendment) => {
                self.plan_reply(call.id, |plan| plan.amendments.push(amendment));
                return Some((call, request));
            }
            Refused::InFetch(request) => {
                self.with_broker(broker, |it| it.fetch_refusing(call, request, refusal.scope, refusal.code));
            }
            Refused::InShareSession(request) => {
                self.with_broker(broker, |it| it.share_refusing(call, request, refusal));
            }
        }
        None
    }

    /// Says what is to be done to the reply to a request in flight.
    pub(super) fn plan_reply(&mut self, call: CallId, edit: impl FnOnce(&mut ReplyPlan)) {
        if let Some(connection) = self.connections.get_mut(&call.connection) {
            edit(&mut connection.plan);
        }
    }

    /// When a delayed request, a muted connection or an added member next goes on.
    pub(super) fn next_release(&self) -> Option<MonoTime> {
        MonoTime::earliest_of([
            self.rules.next_release(),
            self.muted.next_deadline(),
            self.added_members.next_deadline(),
        ])
    }

    /// Lets one of those go on, and returns its connection.
    pub(super) fn release(&mut self) -> Option<ConnectionId> {
        let Some(id) = self.muted.pop_due(self.now.mono) else {
            return self.wake_added_member().or_else(|| self.release_delayed());
        };
        if let Some(farewell) = self.connections.get_mut(&id).and_then(|it| it.farewell.take()) {
            farewell.into_iter().for_each(|(call, response)| self.reply(call, Some(response)));
            self.cut_off(id);
            return Some(id);
        }
        self.connections.entry(id).and_modify(|connection| connection.muted = false);
        self.queue_if_ready(id);
        Some(id)
    }

    pub(super) fn reply(&mut self, call: CallId, mut response: Option<Response>) {
        let id = call.connection;
        if let Some(response) = response.as_ref().filter(|_| self.added_members.owns(id)) {
            return self.added_members.take_reply(call, response, self.now.mono);
        }
        let plan = self.connections.get_mut(&id).map(|it| std::mem::take(&mut it.plan)).unwrap_or_default();
        if let Some(response) = &mut response {
            plan.amendments.into_iter().chain(plan.censor).for_each(|amendment| amendment.apply(response));
        }
        match plan.fate {
            Fate::Send => {}
            Fate::Close => self.cut_off(id),
            Fate::Withhold => response = None,
            Fate::Throttle(span) => {
                response.iter_mut().for_each(|response| response.throttle(span));
                self.connections.entry(id).and_modify(|connection| connection.muted = true);
                self.muted.set(id, self.now.mono + span);
            }
        }
        let heard = response.as_ref().filter(|_| self.connections.get(&id).is_some_and(|it| !it.closing));
        self.tell_verdict(verdict::Input::Reply(id, heard));
        let now = self.idle_clock();
        let Some(connection) = self.connections.get_mut(&id).filter(|_| plan.fate != Fate::Withhold) else {
            return;
        };
        let (header, number) = (connection.finish(call), connection.number);
        if let (Some(session), Some(Response::ApiVersions(versions))) = (&mut connection.session, &response) {
            session.told_versions(versions.error_code == 0);
        }
        self.trace_reply(id, response.as_ref());
        let Some(connection) = self.connections.get_mut(&id) else { return };
        match response.map(|response| encode_response(header, &response)) {
            Some(Ok(frame)) => {
                self.requests.answered(number, self.now.mono);
                connection.last_traffic = now;
                let confirm = connection.sent(frame.len());
                self.outputs.push_back(Output::Send { connection: id, frame, confirm });
            }
            Some(Err(error)) => {
                return self.hang_up(
                    id,
                    &format!("cannot encode the reply to {} v{}: {error}", header.api.name, header.version),
                );
            }
            None => {}
        }
        self.queue_if_ready(id);
    }
}
