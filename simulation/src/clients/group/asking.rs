//! Asking one question at a time, and finding the coordinator to ask.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{Request, StrBytes};
use mootlog_base::{ErrorCode, MonoTime, NodeId};

use crate::actor::{Address, Context, Reply, RequestId};
use crate::clients::BACKOFF;
use crate::ledger::Exchange;

/// How long a request that is not parked may take.
pub(in crate::clients) const TIMEOUT: Duration = Duration::from_millis(800);

/// The connections of one client. Produce and Fetch use lane 0.
#[derive(Clone, Copy, Debug)]
pub(in crate::clients) enum Lane {
    Lookup = 1,
    Membership,
    Offsets,
    Transaction,
    Records,
}

/// At most one request in flight, with what it asked, and the pause before the next.
#[derive(Debug)]
pub(in crate::clients) struct Asking<Q> {
    asked: Option<(RequestId, Q, NodeId, MonoTime)>,
    free_at: MonoTime,
}

impl<Q> Default for Asking<Q> {
    fn default() -> Self {
        Self { asked: None, free_at: MonoTime::ZERO }
    }
}

impl<Q> Asking<Q> {
    pub(in crate::clients) fn is_free(&self, cx: &Context<'_>) -> bool {
        self.asked.is_none() && self.free_at <= cx.now().mono
    }

    /// Asks nothing for this long. A timer then wakes the client.
    pub(in crate::clients) fn pause(&mut self, cx: &mut Context<'_>, span: Duration) {
        self.free_at = cx.now().mono + span;
        cx.set_timer(span, 0);
    }

    pub(in crate::clients) fn back_off(&mut self, cx: &mut Context<'_>) {
        self.pause(cx, BACKOFF);
    }

    pub(in crate::clients) fn end_pause(&mut self) {
        self.free_at = MonoTime::ZERO;
    }

    pub(in crate::clients) fn expect(
        &mut self,
        cx: &Context<'_>,
        broker: NodeId,
        request: RequestId,
        question: Q,
    ) {
        self.asked = Some((request, question, broker, cx.now().mono));
    }

    pub(in crate::clients) fn ask<R: Request>(
        &mut self,
        cx: &mut Context<'_>,
        (broker, lane): (NodeId, Lane),
        (request, version): (&R, i16),
        question: Q,
    ) {
        let request = cx.request_up_to(Address::new(broker, lane as u32), request, version, TIMEOUT);
        self.expect(cx, broker, request, question);
    }

    /// The question that `reply` ends, if it is the one in flight.
    pub(in crate::clients) fn take(&mut self, cx: &Context<'_>, reply: &Reply) -> Option<(Q, Exchange)> {
        let (_, question, broker, sent) = self.asked.take_if(|asked| asked.0 == reply.request())?;
        Some((question, Exchange { broker, sent, answered: cx.now().mono }))
    }
}

/// Which broker coordinates a group or a transactional id.
#[derive(Debug)]
pub(in crate::clients) struct Coordinator {
    request: FindCoordinatorRequest,
    asking: Asking<()>,
    broker: Option<NodeId>,
}

impl Coordinator {
    pub(in crate::clients) fn of_group(group: &Arc<str>) -> Self {
        Self::new(group, 0)
    }

    pub(in crate::clients) fn of_transactions(id: &Arc<str>) -> Self {
        Self::new(id, 1)
    }

    fn new(key: &str, kind: i8) -> Self {
        let request = FindCoordinatorRequest::default().with_key(text(key)).with_key_type(kind);
        Self { request, asking: Asking::default(), broker: None }
    }

    /// The coordinator. If none is known it asks for one; try again after each reply and timer.
    pub(in crate::clients) fn find(&mut self, cx: &mut Context<'_>) -> Option<NodeId> {
        if self.broker.is_none() && self.asking.is_free(cx) {
            let anyone = cx.any_broker();
            self.asking.ask(cx, (anyone, Lane::Lookup), (&self.request, 3), ());
        }
        self.broker
    }

    pub(in crate::clients) fn take(&mut self, cx: &mut Context<'_>, reply: &Reply) {
        if self.asking.take(cx, reply).is_some() {
            let found = reply.decode::<FindCoordinatorResponse>().ok().filter(|it| it.error_code == 0);
            self.broker = found.map(|it| NodeId(it.node_id.0));
            if self.broker.is_none() {
                self.asking.back_off(cx);
            }
        }
    }

    /// Forgets the coordinator if `code` says that it is gone.
    pub(in crate::clients) fn heed(&mut self, code: ErrorCode) {
        if is_gone(code) {
            self.broker = None;
        }
    }
}

/// Whether the coordinator has moved or failed. The request may have been carried out all the same.
pub(in crate::clients) fn is_gone(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::NETWORK_EXCEPTION
    )
}

/// The first error among `codes`.
pub(in crate::clients) fn succeeded(codes: impl IntoIterator<Item = i16>) -> Result<(), ErrorCode> {
    codes.into_iter().map(ErrorCode).find(|code| code.is_error()).map_or(Ok(()), Err)
}

pub(in crate::clients) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}
