//! Between the connections and the brokers.

use std::collections::btree_map::Entry;

use bytes::BytesMut;
use mootlog_base::NodeId;
use mootlog_protocol::ConnectionId;
use mootlog_protocol::settings::keys;
use mootlog_report::verdict;

use super::connection::Connection;
use super::{Output, World};
use crate::CommandError;

impl World {
    /// Whether the driver should go on reading this connection. If not, [`Output::Readable`] says when to resume.
    pub fn wants_bytes(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_none_or(Connection::wants_bytes)
    }

    /// The longest request that is accepted, without its four bytes of length.
    pub fn max_request_bytes(&self) -> usize {
        self.max_request_bytes
    }

    pub(super) fn connect(&mut self, id: ConnectionId, broker: NodeId, listener: usize, host: &str) {
        let (Some(listener), Some(node)) =
            (self.config.endpoints_of(broker).nth(listener), self.broker(broker))
        else {
            return self.outputs.push_back(Output::Close(id));
        };
        let limit = self.config.settings.view(broker, node.image()).get(keys::MAX_CONNECTIONS);
        if self.machines[broker].connections >= limit {
            tracing::warn!(%broker, "refused a connection: max.connections is {limit}");
            return self.outputs.push_back(Output::Close(id));
        }
        let now = self.idle_clock();
        if let Entry::Vacant(new) = self.connections.entry(id) {
            new.insert(Connection::new(broker, &listener.listener, host, now));
            self.idle.opened(now);
            self.machines[broker].connections += 1;
        }
    }

    pub(super) fn take_bytes(&mut self, id: ConnectionId, bytes: BytesMut) {
        let now = self.idle_clock();
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.last_traffic = now;
            connection.receive(bytes, self.max_request_bytes);
            self.queue_if_ready(id);
        }
    }

    pub(super) fn drained(&mut self, id: ConnectionId) {
        let now = self.idle_clock();
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.last_traffic = now;
            connection.drained();
            self.queue_if_ready(id);
        }
    }

    /// What a client wrote before it left is still carried out, as far as that needs no waiting.
    pub(super) fn client_left(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.closing = true;
        if !connection.is_ready() {
            self.forget(id);
        }
    }

    pub(super) fn queue_if_ready(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        if connection.is_ready() && !std::mem::replace(&mut connection.queued, true) {
            self.ready.push_back(id);
        }
    }

    /// Looks again at the connections of a broker that was starting or paused.
    pub(super) fn wake_connections(&mut self, broker: NodeId) {
        self.rules.wake(self.now.mono);
        self.connections_of(broker).into_iter().for_each(|id| self.queue_if_ready(id));
    }

    pub(super) fn reset_connections(&mut self, broker: NodeId) {
        for id in self.connections_of(broker) {
            self.forget(id);
            self.outputs.push_back(Output::Close(id));
        }
    }

    pub(super) fn connections_of(&self, broker: NodeId) -> Vec<ConnectionId> {
        self.connections.iter().filter(|(_, it)| it.broker == broker).map(|(id, _)| *id).collect()
    }

    /// Tells the verdict, while the broker still has its logs, that a connection is about to be reset.
    pub(super) fn announce_reset(&mut self, id: ConnectionId) {
        if let Some(&Connection { pipelines, .. }) = self.connections.get(&id) {
            self.tell_verdict(verdict::Input::Resetting { connection: id, pipelines });
        }
    }

    /// Closes a connection without a warning, since that was asked for.
    pub(super) fn cut_off(&mut self, id: ConnectionId) {
        self.announce_reset(id);
        self.forget(id);
        self.outputs.push_back(Output::Close(id));
    }

    /// Closes the connections whose last request had this `client.id`, or all.
    pub(super) fn disconnect(&mut self, client: Option<&str>) -> Result<(), CommandError> {
        let chosen = self.connections.iter().filter(|(_, it)| client.is_none_or(|id| it.client_id == *id));
        let ids = Vec::from_iter(chosen.map(|(id, _)| *id));
        if let Some(client) = client.filter(|_| ids.is_empty()) {
            return Err(CommandError::Unknown(format!("no connection has the client.id {client:?}")));
        }
        ids.into_iter().for_each(|id| self.cut_off(id));
        Ok(())
    }

    pub(super) fn hang_up(&mut self, id: ConnectionId, reason: &str) {
        if let Some(Connection { broker, host, .. }) = self.connections.get(&id) {
            tracing::warn!(%broker, "closing a connection from {host}: {reason}");
            self.forget(id);
            self.outputs.push_back(Output::Close(id));
        }
    }

    pub(super) fn forget(&mut self, id: ConnectionId) {
        let Some(connection) = self.connections.remove(&id) else { return };
        self.trace_close(id);
        self.tap(connection.broker, || super::Tapped::Closed(id));
        self.muted.cancel(&id);
        self.tell_verdict(verdict::Input::Closed { connection: id, by_client: connection.closing });
        let machine = &mut self.machines[connection.broker];
        machine.connections -= 1;
        if let Some(broker) = machine.broker_mut() {
            broker.connection_closed(id, connection.call_in_flight(id));
        }
    }
}
