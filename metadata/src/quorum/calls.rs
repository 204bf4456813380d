//! A broker's requests to the controller, from the call to its one outcome.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use mootlog_base::{ApiError, BrokerEpoch, ErrorCode, Mark, MonoTime, Offset, Probes, Timers};

use super::link::Link;
use super::message::Request;
use super::{ClientEvent, ControllerRequest, ControllerResponse};

/// Pairs a [call](super::ControllerClient::call) with its [response](ClientEvent::Response).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(u64);

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

type Outcome = Result<ControllerResponse, ApiError>;

#[derive(Debug, Default)]
pub(super) struct Calls {
    started: u64,
    unanswered: BTreeMap<RequestId, Call>,
    /// The unanswered calls that wait for a connection.
    unsent: BTreeSet<RequestId>,
    /// Answers that wait for the image to reach an offset.
    answered: BTreeMap<RequestId, (Offset, Outcome)>,
    deadlines: Timers<RequestId>,
    probes: Probes,
}

#[derive(Debug)]
struct Call {
    request: Arc<ControllerRequest>,
    sent_at: Option<MonoTime>,
}

impl Calls {
    pub(super) fn new(probes: Probes) -> Self {
        Self { probes, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unanswered.is_empty() && self.answered.is_empty()
    }

    pub(super) fn start(&mut self, request: ControllerRequest, deadline: MonoTime) -> RequestId {
        self.started += 1;
        let id = RequestId(self.started);
        self.unanswered.insert(id, Call { request: Arc::new(request), sent_at: None });
        self.unsent.insert(id);
        self.deadlines.set(id, deadline);
        id
    }

    /// Sends the calls that wait, over a link that is connected.
    pub(super) fn send(&mut self, link: &mut Link, epoch: BrokerEpoch, now: MonoTime) {
        while let Some(id) = self.unsent.pop_first() {
            let call = self.unanswered.get_mut(&id).expect("an unsent call is unanswered");
            if call.sent_at.replace(now).is_some() {
                self.probes.mark(Mark::ControllerCallResent);
            }
            link.send(Request::Call(id, epoch, call.request.clone()));
        }
    }

    /// When the longest-waiting call on this connection was sent. They are sent in order.
    pub(super) fn waiting_since(&self) -> Option<MonoTime> {
        self.unanswered.iter().next().filter(|(id, _)| !self.unsent.contains(id))?.1.sent_at
    }

    /// Nobody knows what became of the calls in flight. Those that cannot safely be repeated end here.
    pub(super) fn connection_lost(&mut self) {
        let in_doubt = |call: &Call| call.sent_at.is_some() && !call.request.is_repeatable();
        let lost = self.unanswered.iter().filter(|(_, call)| in_doubt(call)).map(|(id, _)| *id);
        for id in lost.collect::<Vec<_>>() {
            let reason = "the controller was lost before it answered; the request may have been carried out";
            self.answer(id, Offset::ZERO, Err(ErrorCode::REQUEST_TIMED_OUT.because(reason)));
        }
        self.unsent.extend(self.unanswered.keys());
    }

    /// Takes an answer whose effects an image shows from `offset` on.
    pub(super) fn answer(&mut self, id: RequestId, offset: Offset, outcome: Outcome) {
        let Some(call) = self.unanswered.remove(&id) else { return };
        self.unsent.remove(&id);
        // An administrator's answer waits until the image shows its effect. The broker's own do not, since its
        // replicas cope with an answer that is ahead of the metadata log.
        let is_for_the_broker = matches!(
            *call.request,
            ControllerRequest::AlterPartition(_) | ControllerRequest::AllocateProducerIds
        );
        self.answered.insert(id, (if is_for_the_broker { Offset::ZERO } else { offset }, outcome));
    }

    /// Hands over the answers that an image ending at `offset` bears out.
    pub(super) fn release(&mut self, offset: Offset, events: &mut impl Extend<ClientEvent>) {
        let ready = self.answered.iter().filter(|(_, (needed, _))| *needed <= offset).map(|(id, _)| *id);
        for id in ready.collect::<Vec<_>>() {
            self.deadlines.cancel(&id);
            events.extend(self.answered.remove(&id).map(|(_, outcome)| ClientEvent::Response(id, outcome)));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.deadlines.next_deadline()
    }

    /// Ends the calls whose time is up, and says whether the connection must go with them.
    ///
    /// The connection must close if an AlterPartition is in flight. The partition's leader will propose again and
    /// act on a refusal, so the first proposal must not arrive later and be accepted.
    pub(super) fn expire(&mut self, now: MonoTime, events: &mut impl Extend<ClientEvent>) -> bool {
        let mut abandon = false;
        while let Some(id) = self.deadlines.pop_due(now) {
            let in_flight = !self.unsent.remove(&id);
            let call = self.unanswered.remove(&id);
            abandon |= in_flight
                && call.is_some_and(|call| matches!(*call.request, ControllerRequest::AlterPartition(_)));
            let timed_out =
                || Err(ErrorCode::REQUEST_TIMED_OUT.because("the controller did not answer in time"));
            let outcome = self.answered.remove(&id).map_or_else(timed_out, |(_, outcome)| outcome);
            events.extend([ClientEvent::Response(id, outcome)]);
        }
        abandon
    }
}
