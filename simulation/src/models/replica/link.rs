//! When a broker must give up its connection to the controller, and what it must send on the next one.

use std::collections::BTreeMap;
use std::time::Duration;

use mootlog_base::{LeaderEpoch, MonoTime, NodeId, Uuid};
use mootlog_broker::{Broker, Message};
use mootlog_metadata::quorum::message::{Body, Connection, Reply, Request};
use mootlog_metadata::quorum::{ControllerRequest, RequestId};
use mootlog_protocol::settings::keys;

use crate::models::{Turn, Verdict, must};

const LINK: &str = "controller-link";
/// How long a request may go unanswered on one connection, and how long a call of the broker's own is kept up.
const PATIENCE: Duration = Duration::from_millis(500);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(super) struct Link {
    incarnation: Option<Uuid>,
    /// How many connections it has given up, and the highest term that it has heard of.
    attempt: u64,
    term: Option<LeaderEpoch>,
    controller: Option<(NodeId, Connection)>,
    next_heartbeat: Option<MonoTime>,
    unanswered_since: Option<MonoTime>,
    calls: BTreeMap<RequestId, Call>,
    /// Later calls have later ids, so one below this that is not in `calls` has ended.
    newest_call: Option<RequestId>,
}

#[derive(Debug)]
struct Call {
    /// When it went out on the present connection.
    sent_at: Option<MonoTime>,
    /// Known for the broker's own calls, unless they had to wait for a connection.
    deadline: Option<MonoTime>,
    is_proposal: bool,
    is_repeatable: bool,
}

/// What a turn's input asks of the connection.
#[derive(Clone, Copy, Debug, Default)]
struct Due {
    may_give_up: bool,
    must_give_up: bool,
    is_connected: bool,
    is_heartbeat: bool,
    /// Whether its search may have been lost on the way to a controller.
    is_search_lost: bool,
}

impl Link {
    pub(super) fn judge(&mut self, turn: &Turn<'_>, broker: &Broker, has_new_image: bool) -> Verdict {
        let (now, due) = (turn.now.mono, self.take_input(turn));
        let sent = || {
            turn.sent()
                .filter_map(|(to, it)| if let Message::Quorum(it) = it { Some((to, &it.0)) } else { None })
        };
        let sought =
            sent().filter_map(|it| if let Body::Seek(attempt) = it.1 { Some(attempt) } else { None }).last();
        self.incarnation = self.incarnation.or(sought.map(|attempt| attempt.incarnation));
        let sought = sought.map(|attempt| attempt.number);
        if sought > Some(self.attempt) {
            must!(LINK, due.may_give_up || due.must_give_up, "gives up {:?} for no reason", self.controller);
            (self.attempt, self.controller, self.unanswered_since) = (sought.unwrap_or_default(), None, None);
            self.calls.retain(|_, call| call.sent_at.take().is_none() || call.is_repeatable);
        } else {
            must!(LINK, !due.must_give_up, "keeps {:?} after {:?}", self.controller, turn.received());
        }
        let (mut has_reported, mut has_fetched) = (false, false);
        for (to, body) in sent() {
            let Body::Request(connection, request) = body else { continue };
            must!(
                LINK,
                self.controller == Some((to, *connection)),
                "sends {request:?} on {connection:?}, not {:?}",
                self.controller
            );
            match request {
                Request::Register(_) | Request::Heartbeat(..) => {
                    self.unanswered_since.get_or_insert(now);
                    (has_reported, has_fetched) =
                        (true, has_fetched || matches!(request, Request::Heartbeat(_, Some(_))));
                }
                Request::Fetch(_) => has_fetched = true,
                Request::Call(id, _, request) => self.take_call(turn, due, *id, request)?,
            }
        }
        let is_heard = if self.controller.is_some() { has_reported } else { sought.is_some() };
        let is_ending = broker.epoch().is_none() && broker.is_stopping();
        must!(
            LINK,
            is_heard || is_ending || !(due.is_heartbeat || due.is_connected || due.is_search_lost),
            "does not report to the controller"
        );
        must!(LINK, has_fetched || !has_new_image, "does not ask for more of the metadata log");
        let is_kept =
            |call: &Call| call.sent_at.is_none() && call.deadline.is_some_and(|deadline| deadline > now);
        let unsent = self.calls.iter().find(|(_, call)| self.controller.is_some() && is_kept(call));
        must!(LINK, unsent.is_none(), "does not send {unsent:?} again");
        self.calls.retain(|_, call| call.sent_at.is_some() || self.controller.is_none());
        turn.check_wakes_by(LINK, self.next_heartbeat.filter(|_| turn.is_timers))
    }

    fn take_call(
        &mut self,
        turn: &Turn<'_>,
        due: Due,
        id: RequestId,
        request: &ControllerRequest,
    ) -> Verdict {
        let now = turn.now.mono;
        if self.newest_call < Some(id) {
            let is_proposal = matches!(request, ControllerRequest::AlterPartition(_));
            let is_own = is_proposal || matches!(request, ControllerRequest::AllocateProducerIds);
            let deadline = (is_own && !due.is_connected).then(|| now + CALL_TIMEOUT);
            // A second deletion by name could delete a topic that has been created since.
            let is_repeatable = !matches!(request, ControllerRequest::DeleteTopics(topics)
                if topics.iter().any(|it| matches!(it, mootlog_metadata::quorum::TopicRef::Name(_))));
            self.calls.insert(id, Call { sent_at: None, deadline, is_proposal, is_repeatable });
            self.newest_call = Some(id);
        }
        let is_due = self.calls.get_mut(&id).is_some_and(|call| call.sent_at.replace(now).is_none());
        must!(LINK, is_due, "sends {request:?} again");
        Ok(())
    }

    fn take_input(&mut self, turn: &Turn<'_>) -> Due {
        let (now, mut due) = (turn.now.mono, Due::default());
        let interval = || turn.world.config().settings.get(keys::BROKER_HEARTBEAT_INTERVAL);
        let next_heartbeat = *self.next_heartbeat.get_or_insert_with(|| now + interval());
        if turn.is_timers {
            // A proposal that arrives after the leader has given it up must not be accepted.
            let in_flight = || self.calls.values().filter(|call| call.sent_at.is_some() && call.is_proposal);
            due.may_give_up = in_flight().any(|call| call.deadline.is_none());
            due.must_give_up = in_flight().any(|call| call.deadline.is_some_and(|deadline| deadline <= now));
            self.calls.retain(|_, call| call.deadline.is_none_or(|deadline| deadline > now));
        }
        if turn.is_timers && next_heartbeat <= now {
            let is_late = |since: Option<MonoTime>| since.is_some_and(|since| now - since >= PATIENCE);
            let mut late = self.calls.values().filter(|call| is_late(call.sent_at));
            due.may_give_up |= late.clone().next().is_some();
            due.must_give_up |= is_late(self.unanswered_since) || late.any(|call| call.deadline.is_some());
            (due.is_heartbeat, self.next_heartbeat) = (true, Some(now + interval()));
        }
        match turn.received() {
            Some((from, Message::Reset)) => {
                due.must_give_up = self.controller.is_some_and(|it| it.0 == from);
                due.is_search_lost =
                    self.controller.is_none() && turn.world.config().controller_ids().any(|id| id == from);
            }
            Some((from, Message::Quorum(message))) => self.take_message(turn, from, &message.0, &mut due),
            _ => {}
        }
        due
    }

    fn take_message(&mut self, turn: &Turn<'_>, from: NodeId, body: &Body, due: &mut Due) {
        let (term, is_current) = match body {
            Body::Elected(term) => (*term, false),
            Body::Reply(connection, _) => {
                (connection.term, self.controller.is_some_and(|it| it.1 == *connection))
            }
            Body::Raft(_) | Body::Seek(_) | Body::Request(..) => return,
        };
        let known = self.term.unwrap_or(LeaderEpoch::ZERO);
        let is_taken = |offer: &Connection| {
            // The first search of a broker that was restarted at once is not seen.
            let is_used = || {
                turn.sent().any(|(_, it)| matches!(it, Message::Quorum(it) if matches!(&it.0, Body::Request(on, _) if on == offer)))
            };
            let is_own = self.incarnation.map_or_else(is_used, |own| own == offer.attempt.incarnation);
            self.controller.is_none() && is_own && offer.attempt.number == self.attempt && term >= known
        };
        match body {
            Body::Reply(offer, Reply::Connected) if is_taken(offer) => {
                (self.controller, due.is_connected) = (Some((from, *offer)), true);
            }
            Body::Reply(_, Reply::Disconnected) if is_current => due.must_give_up = true,
            Body::Reply(_, Reply::Registered(_) | Reply::Heartbeat(_)) if is_current => {
                self.unanswered_since = None
            }
            Body::Reply(_, Reply::Answer { id, .. }) if is_current => _ = self.calls.remove(id),
            _ => due.must_give_up = term > known,
        }
        self.term = Some(term.max(known));
    }
}
