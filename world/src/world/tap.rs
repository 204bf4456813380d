//! What goes into and comes out of each node, for a simulator that judges the nodes' decisions.

use mootlog_base::{ErrorCode, NodeId};
use mootlog_broker::{LogAccess, Message, Token};
use mootlog_metadata::quorum::ControllerRequest;
use mootlog_protocol::wire::{Request, Response};
use mootlog_protocol::{Call, CallId, ConnectionId};
use mootlog_storage::DiskHealth;

use super::World;

/// One input or output of a node.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "they are taken after each step, so only a few exist at a time")]
pub enum Tapped {
    /// It is given a message from this node.
    Received(NodeId, Message),
    /// It does what has come due.
    Timers,
    /// It has checked a client's rights, and refuses parts of the request with these errors. [`Tapped::Called`] came first.
    Authorized(Call, Request, Vec<ErrorCode>),
    /// A client's request reaches its handler. [`Tapped::Called`] follows.
    Request(Call, Request),
    /// The world calls on the broker, for a request or for a command.
    Called,
    /// A client's connection has closed.
    Closed(ConnectionId),
    /// It sends a message to this node.
    Sent(NodeId, Message),
    /// It answers a request, before any rule changes the answer.
    Replied(CallId, Option<Response>),
    /// It closes a request's connection.
    HungUp(CallId),
    /// It has done something with a log for a client.
    Accessed(LogAccess),
}

impl World {
    /// Starts or stops keeping the nodes' inputs and outputs.
    #[doc(hidden)]
    pub fn set_tapped(&mut self, on: bool) {
        self.tapped = on.then(Vec::new);
    }

    /// Adds those that were kept since the last call to `taken`.
    #[doc(hidden)]
    pub fn take_tapped(&mut self, taken: &mut Vec<(NodeId, Tapped)>) {
        self.tapped.iter_mut().for_each(|tapped| taken.append(tapped));
    }

    /// Whether a node's disk is full or fails.
    #[doc(hidden)]
    pub fn disk_health(&self, id: NodeId) -> DiskHealth {
        self.machine(id).map_or(DiskHealth::Healthy, |machine| machine.disk_health)
    }

    /// Has a broker that is awake send the controller a request, whose answer nobody awaits.
    #[doc(hidden)]
    pub fn send_controller_request(&mut self, broker: NodeId, request: ControllerRequest) {
        if self.machine(broker).is_some_and(|machine| machine.is_awake()) {
            self.with_broker(broker, |broker| broker.ask_controller(Token(u64::MAX), request));
        }
    }

    pub(super) fn tap(&mut self, node: NodeId, what: impl FnOnce() -> Tapped) {
        if let Some(tapped) = &mut self.tapped {
            tapped.push((node, what()));
        }
    }
}
