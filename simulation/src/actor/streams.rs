//! What a whole program needs to run as an actor: plain connections, over which its own client frames requests.

use std::collections::BTreeMap;
use std::fmt;

use bytes::{Bytes, BytesMut};
use mootlog_base::NodeId;
use mootlog_protocol::ConnectionId;
use mootlog_world::Advertised;

use super::steps::Act;
use super::{Context, Environment, Packet, Unanswered};
use crate::plan::Direction;

#[doc(hidden)]
impl Context<'_> {
    /// Where clients reach each broker.
    pub fn endpoints(&self) -> &[Advertised] {
        &self.world.config().endpoints
    }

    /// Whether a broker has a process, and so a socket that takes connections.
    pub fn is_listening(&self, broker: NodeId) -> bool {
        self.world.broker(broker).is_some()
    }

    /// Opens a connection whose bytes go to [`Actor::received`](super::Actor::received).
    pub fn connect(&mut self, broker: NodeId) -> ConnectionId {
        self.note_step(Act::Connects(broker), &[]);
        self.env.connections.open_stream(self.id, broker, &mut self.env.tasks)
    }

    /// Sends bytes, as one step.
    pub fn write(&mut self, connection: ConnectionId, bytes: BytesMut) {
        if let Some((_, broker)) = self.env.connections.ends_of(connection)
            && self.take_step()
        {
            self.note_step(Act::sends(broker, &bytes), &bytes);
            let Environment { connections, tasks, .. } = self.env;
            connections.carry(
                connection,
                Direction::Requests,
                Packet::Bytes { bytes, confirm: false },
                tasks,
            );
        }
    }

    /// Closes a connection. What was written still arrives.
    pub fn close(&mut self, connection: ConnectionId) {
        if let Some((_, broker)) = self.env.connections.ends_of(connection) {
            self.note_step(Act::Disconnects(broker), &[]);
            self.env.connections.close(connection, Unanswered::Disconnected, &mut self.env.tasks);
        }
    }

    /// All that the actor has stored, for it to lend out during this call.
    pub fn disk(&mut self) -> &mut BTreeMap<String, Bytes> {
        &mut self.state.stored
    }

    /// Adds a line to the story, with the time.
    pub fn log(&mut self, line: fmt::Arguments<'_>) {
        self.env.journal.tell(format_args!("{} {}: {line}", self.now.mono, self.state.name));
    }

    /// Says that the program has ended, which two runs of a seed must agree on.
    pub fn note_exit(&mut self) {
        self.note_step(Act::Ends, &[]);
    }
}
