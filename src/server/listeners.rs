//! Binding the brokers' ports.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};

use mootlog_base::NodeId;
use mootlog_protocol::settings::{Address, Listener};
use mootlog_world::{Advertised, WorldConfig};

use super::port;
use crate::Error;

/// Where to listen and what to advertise, unless Kafka's `listeners` and `advertised.listeners` say.
#[derive(Clone, Debug)]
pub(crate) struct Addresses {
    pub(crate) host: String,
    /// Broker 1's; 0 for any free ones.
    pub(crate) port: u16,
    pub(crate) advertise: Option<String>,
}

/// One listener of one broker.
#[derive(Debug)]
pub(crate) struct Bound {
    pub(super) broker: NodeId,
    /// Its place among the broker's listeners.
    pub(super) listener: usize,
    pub(super) socket: TcpListener,
}

impl Addresses {
    /// Binds every listener of every broker, and puts what they advertise into `config`.
    pub(crate) fn bind(&self, config: &mut WorldConfig) -> Result<Vec<Bound>, Error> {
        let listeners = config.settings.listeners().map_err(Error::invalid)?;
        let mut bound = Vec::new();
        config.endpoints.clear();
        for broker in config.broker_ids() {
            for (place, listener) in listeners.iter().enumerate() {
                let (socket, advertised) = self.bind_one(broker, listener)?;
                config.endpoints.push(advertised);
                bound.push(Bound { broker, listener: place, socket });
            }
        }
        Ok(bound)
    }

    fn bind_one(&self, broker: NodeId, listener: &Listener) -> Result<(TcpListener, Advertised), Error> {
        let host = host_of(&listener.bind).unwrap_or(&self.host);
        let port = port_for(broker, listener.bind.as_ref().map_or(self.port, |bind| bind.port))?;
        let cannot =
            |error| Error::invalid(format!("broker {broker} cannot listen on {host} port {port}: {error}"));
        let socket = listen(host, port).map_err(cannot)?;
        let local = socket.local_addr().map_err(cannot)?;
        // No client can dial "every interface".
        let dialled = match local.ip() {
            IpAddr::V4(ip) if ip.is_unspecified() => "127.0.0.1",
            IpAddr::V6(ip) if ip.is_unspecified() => "::1",
            _ => host,
        };
        let host = host_of(&listener.advertised).or(self.advertise.as_deref()).unwrap_or(dialled);
        let port = match listener.advertised.as_ref().map_or(0, |advertised| advertised.port) {
            0 => local.port(),
            first => port_for(broker, first)?,
        };
        Ok((socket, Advertised::new(broker, &listener.name, host, port)))
    }
}

fn host_of(address: &Option<Address>) -> Option<&str> {
    address.as_ref().map(|address| address.host.as_str()).filter(|host| !host.is_empty())
}

/// Each broker takes the port after the last one's.
fn port_for(broker: NodeId, first: u16) -> Result<u16, Error> {
    let port = if first == 0 { 0 } else { i32::from(first) + broker.0 - 1 };
    port.try_into()
        .map_err(|_| Error::invalid(format!("broker {broker} would need port {port}, which is over 65535")))
}

fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let addresses = (host, port).to_socket_addrs()?;
    let address =
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("it has no address"))?;
    port::listen(port::bind(address)?)
}
