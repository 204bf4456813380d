//! What arrives on the actors' connections, at the brokers' end and at their own.

use bytes::{Buf, BufMut, BytesMut};
use mootlog_protocol::ConnectionId;
use mootlog_world::{Input, RequestBuffer};

use super::Simulation;
use crate::actor::{Packet, Stream, Unanswered};
use crate::plan::Direction;

/// A broker's end of a connection, which is read as the server reads a socket.
#[derive(Debug)]
pub(super) struct Socket {
    /// What has arrived and has not been read, as in the kernel's buffer.
    unread: BytesMut,
    /// Whether the client has closed the connection after those bytes.
    is_closed: bool,
    buffer: RequestBuffer,
}

impl Socket {
    fn next_requests(&mut self) -> Option<BytesMut> {
        loop {
            let requests = self.buffer.take(BytesMut::with_capacity);
            if requests.is_some() || self.unread.is_empty() {
                return requests;
            }
            let mut room = self.buffer.room();
            room.put((&mut self.unread).take(room.remaining_mut()));
        }
    }
}

impl Simulation {
    pub(super) fn arrive(&mut self, Stream { id, broker, direction }: Stream, packet: Packet) {
        match (direction, packet, self.sockets.get_mut(&id)) {
            (_, Packet::Open(listener), _) => {
                let buffer = RequestBuffer::new(self.world.max_request_bytes());
                self.sockets.insert(id, Socket { unread: BytesMut::new(), is_closed: false, buffer });
                self.input(Input::Connect { connection: id, broker, listener, host: "client".into() });
            }
            (Direction::Requests, Packet::Bytes { bytes, .. }, Some(socket)) => {
                socket.unread.unsplit(bytes);
                self.read_socket(id);
            }
            (Direction::Requests, Packet::Close, Some(socket)) => {
                socket.is_closed = true;
                self.read_socket(id);
            }
            // The broker has closed its end.
            (Direction::Requests, Packet::Bytes { .. } | Packet::Close, None) => {}
            (Direction::Replies, Packet::Bytes { bytes, confirm }, _) => {
                if confirm {
                    self.input(Input::Drained(id));
                }
                self.receive(id, bytes);
            }
            (Direction::Replies, Packet::Close, _) => self.disconnect(id, Unanswered::Disconnected),
        }
    }

    /// Gives the world what has arrived, for as long as it wants more.
    pub(super) fn read_socket(&mut self, id: ConnectionId) {
        while let Some(socket) = self.sockets.get_mut(&id) {
            if let Some(requests) = self.world.wants_bytes(id).then(|| socket.next_requests()).flatten() {
                self.input(Input::Bytes(id, requests));
            } else if socket.is_closed && socket.unread.is_empty() {
                self.sockets.remove(&id);
                self.input(Input::Close(id));
            } else {
                return;
            }
        }
    }

    fn receive(&mut self, id: ConnectionId, bytes: BytesMut) {
        self.env.journal.note_bytes(&bytes);
        self.env.connections.receive(id, bytes);
        while let Some(reply) = self.env.connections.next_reply(id) {
            match reply {
                Ok((owner, reply)) => self.deliver(owner, reply),
                Err(evidence) => return self.fail("reply-order", evidence),
            }
        }
    }

    pub(super) fn disconnect(&mut self, id: ConnectionId, why: Unanswered) {
        for (owner, reply) in self.env.connections.close(id, why, &mut self.env.tasks) {
            self.deliver(owner, reply);
        }
    }
}
