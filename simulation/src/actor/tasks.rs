//! What is due outside the world, in order of time and then of insertion.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::BytesMut;
use mootlog_base::{MonoTime, NodeId};
use mootlog_protocol::ConnectionId;

use crate::plan::Direction;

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
    /// Something reaches one end of a connection.
    Arrive(Stream, Packet),
    /// A broker that had stopped reading a connection reads on.
    Read(ConnectionId),
    /// The connection's oldest request may have timed out.
    Timeout(ConnectionId),
    Timer(ActorId, u64),
    Restart(ActorId),
    Thaw(ActorId),
    /// The time of the second copy in this slot may be up.
    Retire(usize),
    /// A slow disk has finished a write.
    DiskDone(NodeId),
}

/// One direction of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stream {
    pub(crate) id: ConnectionId,
    pub(crate) broker: NodeId,
    pub(crate) direction: Direction,
}

/// What travels along a [`Stream`].
#[derive(Debug)]
pub(crate) enum Packet {
    /// To the listener at this place among the broker's.
    Open(usize),
    /// Any part of the stream: a piece of a frame, or several frames.
    Bytes {
        bytes: BytesMut,
        /// Whether the broker waits to hear that all up to here has been written.
        confirm: bool,
    },
    Close,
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

    /// The last packet of `stream` that arrives at this very time.
    pub(super) fn arriving(&mut self, at: MonoTime, stream: Stream) -> Option<&mut Packet> {
        self.due.range_mut((at, 0)..=(at, u64::MAX)).rev().find_map(|(_, task)| {
            let Task::Arrive(of, packet) = task else { return None };
            (*of == stream).then_some(packet)
        })
    }

    /// Has the timers that were put off until the end of a freeze fire now, if that has come early.
    pub(crate) fn hasten_timers(&mut self, actor: ActorId, put_off_until: MonoTime) {
        let due = self.due.range((put_off_until, 0)..=(put_off_until, u64::MAX));
        let timers = due.filter(|(_, task)| matches!(task, Task::Timer(id, _) if *id == actor));
        for key in Vec::from_iter(timers.map(|(key, _)| *key)) {
            self.due.remove(&key).into_iter().for_each(|task| self.add(Duration::ZERO, task));
        }
    }

    pub(super) fn cancel_timers(&mut self, actor: ActorId, token: u64) {
        self.due.retain(|_, task| !matches!(task, Task::Timer(id, set) if (*id, *set) == (actor, token)));
    }

    /// Brings the packets of the `wanted` streams that would arrive after `latest` forward to then, in their order.
    pub(super) fn hasten(&mut self, latest: MonoTime, wanted: impl Fn(&Stream) -> bool) {
        for ((at, number), task) in self.due.split_off(&(latest, u64::MAX)) {
            if matches!(&task, Task::Arrive(stream, _) if wanted(stream)) {
                self.add_at(latest, task);
            } else {
                self.due.insert((at, number), task);
            }
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<MonoTime> {
        self.due.first_key_value().map(|((at, _), _)| *at)
    }

    pub(crate) fn pop_due(&mut self) -> Option<Task> {
        self.due.first_entry().filter(|first| first.key().0 <= self.now).map(|first| first.remove())
    }
}
