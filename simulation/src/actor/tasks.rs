//! What is due outside the world, in order of time and then of insertion.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::ConnectionId;

/// One life of one actor. What was meant for an earlier life reaches no later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ActorId {
    pub(crate) slot: usize,
    pub(crate) life: u32,
    /// Drawn from its name, for the randomness of its connections.
    pub(crate) stream: u64,
}

#[derive(Debug)]
pub(crate) enum Task {
    Connect(ConnectionId, NodeId),
    ToBroker(ConnectionId, BytesMut),
    /// The broker learns that the client has gone.
    Hangup(ConnectionId),
    /// A response, and whether the broker waits to hear that it was written.
    ToClient(ConnectionId, Bytes, bool),
    /// The client learns that the connection is gone.
    Closed(ConnectionId),
    /// The connection's oldest request may have timed out.
    Timeout(ConnectionId),
    Timer(ActorId, u64),
    Restart(ActorId),
    /// A slow disk has finished a write.
    DiskDone(NodeId),
}

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    pub(crate) now: MonoTime,
    due: BTreeMap<(MonoTime, u64), Task>,
    added: u64,
}

impl Tasks {
    pub(crate) fn add(&mut self, after: Duration, task: Task) {
        self.add_at(self.now + after, task);
    }

    pub(crate) fn add_at(&mut self, at: MonoTime, task: Task) {
        self.added += 1;
        self.due.insert((at, self.added), task);
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.due.first_key_value().map(|((at, _), _)| *at)
    }

    pub(crate) fn pop_due(&mut self) -> Option<Task> {
        self.due.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
    }
}
