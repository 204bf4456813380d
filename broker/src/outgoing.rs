//! What leaves a broker.

use std::time::Duration;

use mootlog_base::{ApiError, NodeId, Offset, PartitionId};
use mootlog_coordinator::CoordinatorEvent;
use mootlog_metadata::quorum::ControllerResponse;
use mootlog_protocol::wire::Response;
use mootlog_protocol::{Call, CallId};
use mootlog_replica::{Change, Transition};

use crate::log_access::LogAccess;
use crate::{Demand, Message};

/// Pairs a question for the controller with its answer. The broker only hands it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u64);

/// One thing that a broker does.
#[derive(Debug)]
pub enum Outgoing {
    /// Send a message to another node.
    Send(NodeId, Message),
    /// A request is over. Only a produce with acks=0 has no response.
    Reply(CallId, Option<Response>),
    /// Close this request's connection, for this reason.
    Hangup(CallId, String),
    /// A quota throttles the client of this request, whose reply is still to come, for this long.
    Throttle(CallId, Duration),
    /// This request needed these rights.
    Demanded(Call, Vec<Demand>),
    /// For observers.
    Event(BrokerEvent),
    /// Evidence for the verdict on the clients.
    Accessed(LogAccess),
    /// For the timeline.
    Coordinated(CoordinatorEvent),
    /// The controller's answer to [`Broker::ask_controller`](crate::Broker::ask_controller).
    Answered(Token, Result<ControllerResponse, ApiError>),
    /// Clients' requests may now be read.
    Serving,
    /// The shutdown is complete.
    Stopped,
    /// The broker cannot go on, for this reason.
    Halted(String),
}

/// Something that happened inside a broker.
#[derive(Clone, Debug)]
pub enum BrokerEvent {
    /// It applied metadata up to this offset, with this effect on its replicas.
    Applied(Offset, Vec<Transition>),
    /// Something else happened to a replica.
    Replica(PartitionId, Change),
    /// A coordinator has read this partition's log, to take it over.
    CoordinatorLoaded(PartitionId),
}
