//! Programs that run beside the cluster and speak to it as Kafka's clients do.

mod connections;
mod context;
mod router;
mod steps;
mod streams;
mod tasks;
mod wire;

use std::any::Any;

use bytes::Bytes;
use mootlog_protocol::ConnectionId;

pub(crate) use connections::Connections;
pub use context::Context;
pub(crate) use context::{ActorState, Environment};
use mootlog_base::NodeId;
pub use router::{Route, Router};
pub(crate) use steps::{ActorStep, first_difference};
pub(crate) use tasks::{ActorId, Packet, Stream, Task};
pub(crate) use wire::millis;
pub use wire::{FetchOptions, Fetched, Reply, Unanswered};

/// A client. It reaches the cluster, the clock and its own disk only through its [`Context`].
///
/// A crash drops it, and a new one is then made and started. Only what it [stored](Context::store) survives.
pub trait Actor: Any {
    /// Its process has started, for the first time or after a crash.
    fn start(&mut self, cx: &mut Context<'_>);

    /// A request has been answered, or never will be.
    fn reply(&mut self, cx: &mut Context<'_>, reply: Reply);

    /// A timer that it set with this token has fired.
    fn timer(&mut self, _cx: &mut Context<'_>, _token: u64) {}

    /// The faults have ended, and the run ends once no actor has work [pending](Actor::pending).
    fn wind_down(&mut self, _cx: &mut Context<'_>) {}

    /// What it has yet to finish, in words. A healthy cluster that never lets it finish fails the run.
    fn pending(&self) -> Option<String> {
        None
    }

    /// Bytes have arrived on a connection that it [opened](Context::connect) itself.
    #[doc(hidden)]
    fn received(&mut self, _cx: &mut Context<'_>, _connection: ConnectionId, _bytes: Bytes) {}

    /// The broker has closed such a connection.
    #[doc(hidden)]
    fn closed(&mut self, _cx: &mut Context<'_>, _connection: ConnectionId) {}

    /// What a program that runs as an actor is doing.
    #[doc(hidden)]
    fn activity(&self) -> Activity {
        Activity::Working
    }
}

/// What an actor is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Anything else.
    Working,
    /// It has chosen to sleep for long, so it is not stuck.
    Asleep,
    /// It has run to its end, so it can no longer crash.
    Exited,
}

/// What a connection brings an actor.
#[derive(Debug)]
pub(crate) enum Delivery {
    Reply(Reply),
    Bytes(ConnectionId, Bytes),
    Closed(ConnectionId),
}

impl Delivery {
    pub(crate) fn hand_to(self, actor: &mut dyn Actor, cx: &mut Context<'_>) {
        match self {
            Self::Reply(reply) => actor.reply(cx, reply),
            Self::Bytes(connection, bytes) => actor.received(cx, connection, bytes),
            Self::Closed(connection) => actor.closed(cx, connection),
        }
    }
}

/// Pairs a request with its [`Reply`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(crate) i32);

/// One of an actor's connections, which is opened when it is first used.
///
/// A broker takes one request at a time from each, so a request that may be parked needs a lane of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub(crate) broker: NodeId,
    pub(crate) lane: u32,
    /// Which of the broker's listeners, by its place among them.
    pub(crate) listener: usize,
}

impl Address {
    /// Connection number `lane` to `broker`. A bare [`NodeId`] is lane 0.
    pub fn new(broker: NodeId, lane: u32) -> Self {
        Self { broker, lane, listener: 0 }
    }
}

impl From<NodeId> for Address {
    fn from(broker: NodeId) -> Self {
        Self::new(broker, 0)
    }
}
