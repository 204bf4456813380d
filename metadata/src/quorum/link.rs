//! A broker's connection to the active controller, and its search for one.

use mootlog_base::{LeaderEpoch, NodeId, Uuid};

use super::message::{Attempt, Body, Connection, Message, Outbox, Request};

#[derive(Debug)]
pub(super) struct Link {
    voters: Vec<NodeId>,
    attempt: Attempt,
    /// The highest term heard of. A controller of a lower one has been replaced, whatever it believes.
    term: LeaderEpoch,
    controller: Option<NodeId>,
    pub(super) outbox: Outbox,
}

impl Link {
    pub(super) fn new(voters: Vec<NodeId>, incarnation: Uuid) -> Self {
        let attempt = Attempt { incarnation, number: 0 };
        Self { voters, attempt, term: LeaderEpoch::ZERO, controller: None, outbox: Outbox::new() }
    }

    /// The controller at the other end, while there is a connection.
    pub(super) fn controller(&self) -> Option<NodeId> {
        self.controller
    }

    pub(super) fn term(&self) -> LeaderEpoch {
        self.term
    }

    pub(super) fn is_current(&self, connection: Connection) -> bool {
        self.controller.is_some() && connection == self.connection()
    }

    /// Asks every voter at once. Only the active one answers, so no voter has to redirect the broker.
    pub(super) fn seek(&mut self) {
        self.outbox.extend(self.voters.iter().map(|voter| (*voter, Message(Body::Seek(self.attempt)))));
    }

    pub(super) fn seek_at(&mut self, node: NodeId) {
        if self.voters.contains(&node) {
            self.outbox.push_back((node, Message(Body::Seek(self.attempt))));
        }
    }

    /// Takes the connection that `voter` offers, if it answers the search under way.
    pub(super) fn connect(&mut self, voter: NodeId, offer: Connection) -> bool {
        let wanted = self.controller.is_none() && offer.attempt == self.attempt && offer.term >= self.term;
        if wanted {
            (self.controller, self.term) = (Some(voter), offer.term);
        }
        wanted
    }

    /// Gives up the connection, and seeks a controller of at least this term.
    pub(super) fn reconnect(&mut self, term: LeaderEpoch) {
        (self.controller, self.term) = (None, self.term.max(term));
        self.attempt.number += 1;
        self.seek();
    }

    /// Without a connection the request is dropped: all that matters is sent again on the next one.
    pub(super) fn send(&mut self, request: Request) {
        if let Some(controller) = self.controller {
            self.outbox.push_back((controller, Message(Body::Request(self.connection(), request))));
        }
    }

    fn connection(&self) -> Connection {
        Connection { attempt: self.attempt, term: self.term }
    }
}
