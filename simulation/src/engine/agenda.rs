//! What is due outside the world, in order of time and then of insertion.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::ConnectionId;

use super::ActorId;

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
pub(crate) struct Agenda {
    pub(crate) now: MonoTime,
    tasks: BTreeMap<(MonoTime, u64), Task>,
    added: u64,
}

impl Agenda {
    pub(crate) fn add(&mut self, after: Duration, task: Task) {
        self.add_at(self.now + after, task);
    }

    pub(super) fn add_at(&mut self, at: MonoTime, task: Task) {
        self.added += 1;
        self.tasks.insert((at, self.added), task);
    }

    pub(super) fn next_deadline(&self) -> Option<MonoTime> {
        self.tasks.first_key_value().map(|((at, _), _)| *at)
    }

    pub(super) fn pop_due(&mut self) -> Option<Task> {
        self.tasks.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
    }
}
