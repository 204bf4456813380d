//! What this machine gives the brokers, also to those that come and go while the cluster runs: ports and folders.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Weak};

use mootlog_base::NodeId;
use mootlog_world::{Advertised, World};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::listeners::Bound;
use super::port::Port;
use super::{Addresses, Hub, accept};
use crate::Error;
use crate::data_dir::DataDir;

#[derive(Debug)]
pub(crate) struct Hosts {
    addresses: Addresses,
    /// Which ports, counted from the first broker's, have been given out. None is given out twice.
    taken: BTreeSet<i32>,
    /// The sockets that were bound before the server's thread started.
    waiting: Vec<Bound>,
    server: Option<(Handle, Weak<Mutex<Hub>>)>,
    /// The task that accepts on a port owns it, so that stopping the server closes it.
    ports: Vec<(NodeId, Weak<Mutex<Port>>)>,
    data_dir: Option<DataDir>,
}

impl Hosts {
    pub(crate) fn new(addresses: Addresses, bound: Vec<Bound>, data_dir: Option<DataDir>) -> Self {
        let taken = bound.iter().map(|it| it.broker.0).collect();
        Self { addresses, taken, waiting: bound, server: None, ports: Vec::new(), data_dir }
    }

    /// Must be called within the runtime that is to accept.
    pub(super) fn begin_accepting(&mut self, hub: Weak<Mutex<Hub>>) -> io::Result<()> {
        self.server = Some((Handle::current(), hub));
        self.accept_on_waiting()
    }

    fn accept_on_waiting(&mut self) -> io::Result<()> {
        let Some((runtime, hub)) = &self.server else { return Ok(()) };
        let Some(hub) = hub.upgrade() else { return Ok(()) };
        let _entered = runtime.enter();
        for Bound { broker, listener, socket, .. } in self.waiting.drain(..) {
            let port = Arc::new(Mutex::new(Port::new(socket)?));
            self.ports.push((broker, Arc::downgrade(&port)));
            tokio::spawn(accept(hub.clone(), port, broker, listener));
        }
        Ok(())
    }

    pub(super) fn set_open(&self, broker: NodeId, is_open: bool) {
        let ports = self.ports.iter().filter(|(owner, _)| *owner == broker);
        ports.filter_map(|(_, port)| port.upgrade()).for_each(|port| port.lock().set_open(is_open));
    }

    /// Binds new ports for a broker, and gives a new one its folder. After an error it keeps the ports that it had.
    pub(super) fn place(
        &mut self,
        world: &mut World,
        broker: NodeId,
        is_new: bool,
    ) -> Result<Vec<Advertised>, Error> {
        let next = self.taken.last().map_or(1, |last| last + 1);
        let nth = if self.taken.contains(&broker.0) { next } else { broker.0 };
        // If somebody else has this port, a second attempt tries the next.
        self.taken.insert(nth);
        let bound = self.addresses.bind_broker(world.config(), broker, nth)?;
        if let Some(data_dir) = self.data_dir.as_mut().filter(|_| is_new) {
            world.provide_disk(broker, data_dir.add_broker(broker)?);
        }
        let endpoints = bound.iter().map(|it| it.advertised.clone()).collect();
        self.retire_ports(broker);
        self.waiting.extend(bound);
        if let Err(error) = self.accept_on_waiting() {
            tracing::error!(%broker, "cannot accept connections at its new address: {error}");
        }
        Ok(endpoints)
    }

    pub(super) fn remove(&mut self, broker: NodeId) {
        self.retire_ports(broker);
        if let Some(Err(error)) = self.data_dir.as_mut().map(|data_dir| data_dir.remove_broker(broker)) {
            tracing::warn!("{error}");
        }
    }

    /// They refuse connections from now on. They stay bound, or a client could reach another program there.
    fn retire_ports(&mut self, broker: NodeId) {
        self.set_open(broker, false);
        self.ports.retain(|(owner, _)| *owner != broker);
        self.waiting.retain(|it| it.broker != broker);
    }

    /// The nodes must have stopped.
    pub(super) fn release_data_dir(&mut self) {
        self.data_dir = None;
    }
}
