//! Between the connections and the brokers.

use bytes::BytesMut;
use mootlog_base::{MonoTime, NodeId};
use mootlog_broker::Broker;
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

    /// The same for one connection, which may send less until it has logged in.
    pub fn max_request_bytes_of(&self, id: ConnectionId) -> usize {
        self.connections.get(&id).map_or(0, |connection| connection.frame_limit(self.max_request_bytes))
    }

    pub(super) fn connect(&mut self, id: ConnectionId, broker: NodeId, listener: usize, host: &str) {
        let config = self.config.clone();
        let (Some(endpoint), Some(node)) = (config.endpoints_of(broker).nth(listener), self.broker(broker))
        else {
            return self.outputs.push_back(Output::Close(id));
        };
        let now = self.idle_clock();
        let mut connection = Connection::new(broker, &endpoint.listener, host, now);
        if let Some((setting, limit)) = self.broken_limit(&connection, node) {
            tracing::warn!(%broker, "refused a connection: {setting} is {limit}");
            return self.outputs.push_back(Output::Close(id));
        }
        if self.connections.contains_key(&id) {
            return;
        }
        connection.session = self.logins.open(id, &endpoint.listener, self.reading.mono);
        let at = self.now_at(broker);
        let admission =
            self.machines[broker].broker_mut().map(|it| it.at(at).admit(&endpoint.listener, host));
        if let Some(admission) = admission.filter(|it| !it.delay.is_zero()) {
            if admission.is_refused {
                tracing::warn!(%broker, "refused a connection: {host} is over its connection_creation_rate");
            }
            (connection.muted, connection.farewell) = (true, admission.is_refused.then(Box::default));
            self.muted.set(id, self.now.mono + admission.delay);
        }
        self.connections.insert(id, connection);
        self.idle.opened(now);
        self.machines[broker].connections += 1;
    }

    /// The setting that leaves no room for one more connection, with its value.
    fn broken_limit(&self, new: &Connection, broker: &Broker) -> Option<(&'static str, usize)> {
        let view = self.config.settings.view(new.broker, broker.image());
        let of_listener = self.config.settings.of_listener(&new.listener).own(keys::MAX_CONNECTIONS);
        let is_full = |limit: &usize, is_alike: &dyn Fn(&Connection) -> bool| {
            self.machines[new.broker].connections >= *limit
                && self.connections.values().filter(|it| it.broker == new.broker && is_alike(it)).count()
                    >= *limit
        };
        let of_broker =
            Some(view.get(keys::MAX_CONNECTIONS)).filter(|it| self.machines[new.broker].connections >= *it);
        let total =
            of_broker.or(of_listener.filter(|limit| is_full(limit, &|it| it.listener == new.listener)));
        let of_host = Some(view.max_connections_from(&new.host[1..]))
            .filter(|limit| is_full(limit, &|it| it.host == new.host));
        total
            .map(|it| (keys::MAX_CONNECTIONS.name(), it))
            .or(of_host.map(|it| (keys::MAX_CONNECTIONS_PER_IP.name(), it)))
    }

    pub(super) fn take_bytes(&mut self, id: ConnectionId, bytes: BytesMut) {
        let now = self.idle_clock();
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.last_traffic = now;
            connection.receive(bytes, connection.frame_limit(self.max_request_bytes));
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
        self.logins.deadlines.cancel(&id);
        self.tell_verdict(verdict::Input::Closed { connection: id, by_client: connection.closing });
        let machine = &mut self.machines[connection.broker];
        machine.connections -= 1;
        let is_due =
            machine.broker_mut().is_some_and(|it| it.connection_closed(id, connection.call_in_flight(id)));
        if is_due && machine.paused.is_none() {
            machine.deadline = MonoTime::earliest(machine.deadline, Some(self.now.mono));
        }
    }
}
