//! Binding the brokers' ports.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};

use mootlog_base::{NodeId, merge_mentions};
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
    /// `HOST` or `HOST:PORT`, as it was typed.
    pub(crate) advertise: Option<String>,
}

/// One listener of one broker.
#[derive(Debug)]
pub(crate) struct Bound {
    pub(super) broker: NodeId,
    /// Its place among the broker's listeners.
    pub(super) listener: usize,
    pub(super) socket: TcpListener,
    /// Where a client on this machine reaches the socket, whatever it advertises.
    local: Advertised,
    pub(super) advertised: Advertised,
}

impl Addresses {
    /// Binds every listener of every broker, and puts what they advertise into `config`.
    pub(crate) fn bind(&self, config: &mut WorldConfig) -> Result<Vec<Bound>, Error> {
        let mut bound = Vec::new();
        for broker in config.broker_ids() {
            bound.extend(self.bind_broker(config, broker, broker.0)?);
        }
        config.endpoints = bound.iter().map(|it| it.advertised.clone()).collect();
        config.is_behind_proxy = bound.iter().any(|it| it.advertised.port != it.local.port);
        Ok(bound)
    }

    /// Binds every listener of one broker. Where the first broker's port is given, it takes the `nth` from that.
    pub(super) fn bind_broker(
        &self,
        config: &WorldConfig,
        broker: NodeId,
        nth: i32,
    ) -> Result<Vec<Bound>, Error> {
        let listeners = config.settings.listeners().map_err(Error::invalid)?;
        let advertise = self.advertise.as_deref().map(advertised_address).transpose()?;
        let mut bound = Vec::new();
        for (place, listener) in listeners.iter().enumerate() {
            let (socket, local) = self.bind_one(broker, nth, listener)?;
            let host = host_of(&listener.advertised).or(host_of(&advertise)).unwrap_or(&local.host);
            // A port can stand for only one listener, so the others keep their own.
            let asked = listener.advertised.as_ref().or(advertise.as_ref().filter(|_| place == 0));
            let port = match asked.map_or(0, |address| address.port) {
                0 => local.port,
                first => port_for(broker, nth, first)?,
            };
            let advertised = Advertised::new(broker, &listener.name, host, port);
            bound.push(Bound { broker, listener: place, socket, local, advertised });
        }
        Ok(bound)
    }

    fn bind_one(
        &self,
        broker: NodeId,
        nth: i32,
        listener: &Listener,
    ) -> Result<(TcpListener, Advertised), Error> {
        let host = host_of(&listener.bind).map_or_else(|| bare_host(&self.host), |host| Ok(host.into()))?;
        let host = host.as_str();
        let port = port_for(broker, nth, listener.bind.as_ref().map_or(self.port, |bind| bind.port))?;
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
        Ok((socket, Advertised::new(broker, &listener.name, dialled, local.port())))
    }
}

/// Each listener's name, with the addresses at which the brokers have bound it.
pub(crate) fn listening(bound: &[Bound]) -> Vec<(String, String)> {
    let named = bound.iter().map(|it| (it.local.listener.clone(), it.local.to_string())).collect();
    merge_mentions(named, |(name, _)| name.clone(), |(_, all), (_, one)| *all = format!("{all},{one}"))
}

/// A host to listen on, without the brackets that an IPv6 address may have been typed with.
pub(crate) fn bare_host(text: &str) -> Result<String, Error> {
    let host = Address::parse(text).filter(|address| address.port == 0).map(|address| address.host);
    host.ok_or_else(|| Error::invalid(format!("cannot listen on {text:?}: give a host without a port")))
}

pub(crate) fn advertised_address(text: &str) -> Result<Address, Error> {
    let is_dialable = |it: &Address| !it.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
    Address::parse(text).filter(is_dialable).ok_or_else(|| {
        Error::invalid(format!("cannot advertise {text:?}: give a HOST or HOST:PORT that clients can reach"))
    })
}

fn host_of(address: &Option<Address>) -> Option<&str> {
    address.as_ref().map(|address| address.host.as_str()).filter(|host| !host.is_empty())
}

/// Each broker takes the port after the last one's.
fn port_for(broker: NodeId, nth: i32, first: u16) -> Result<u16, Error> {
    let port = if first == 0 { 0 } else { i32::from(first) + nth - 1 };
    port.try_into()
        .map_err(|_| Error::invalid(format!("broker {broker} would need port {port}, which is over 65535")))
}

fn listen(host: &str, port: u16) -> io::Result<TcpListener> {
    let addresses = (host, port).to_socket_addrs()?;
    let address =
        addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("it has no address"))?;
    port::listen(port::bind(address)?)
}
