//! The network as a process sees it: the brokers, and nothing else.
//!
//! Each of its sockets is really one end of a local pair, whose other end the simulator holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;

use mootlog_base::NodeId;

use super::machine::{Effect, State};

const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 200);
const FIRST_PORT: u16 = 40_000;

#[derive(Debug, Default)]
pub(super) struct Network {
    names: BTreeMap<String, IpAddr>,
    brokers: BTreeMap<SocketAddr, Option<NodeId>>,
    /// The brokers that are down.
    pub(super) refusing: Vec<NodeId>,
    pub(super) sockets: BTreeMap<RawFd, Socket>,
    opened: u16,
    /// The places outside the simulation that the story has named.
    told: BTreeSet<String>,
}

#[derive(Debug)]
pub(super) struct Socket {
    /// Until it connects.
    far_end: Option<UnixStream>,
    is_stream: bool,
    pub(super) local: SocketAddr,
    pub(super) peer: Option<SocketAddr>,
}

impl Network {
    pub(super) fn new() -> Self {
        let mut network = Self::default();
        network.names.insert("localhost".into(), Ipv4Addr::LOCALHOST.into());
        network
    }

    /// A broker with a name gets an address from a range that is kept for examples (RFC 5737). An address that is
    /// no longer a broker's keeps its name, and refuses.
    pub(super) fn set_brokers<'a>(&mut self, brokers: impl IntoIterator<Item = (NodeId, &'a str, u16)>) {
        self.brokers.values_mut().for_each(|broker| *broker = None);
        for (broker, host, port) in brokers {
            let made_up = Ipv4Addr::new(192, 0, 2, broker.0 as u8).into();
            let ip =
                host.parse().unwrap_or_else(|_| *self.names.entry(host.to_lowercase()).or_insert(made_up));
            self.brokers.insert(SocketAddr::new(ip, port), Some(broker));
        }
    }

    pub(super) fn open(&mut self, descriptor: RawFd, far_end: UnixStream, is_stream: bool) {
        self.opened = (self.opened + 1) % 20_000;
        let local = (OWN_ADDRESS, FIRST_PORT + self.opened).into();
        self.sockets.insert(descriptor, Socket { far_end: Some(far_end), is_stream, local, peer: None });
    }
}

impl Socket {
    /// It then listens like any other, and nobody calls.
    pub(super) fn bind(&mut self, address: SocketAddr) {
        let port = if address.port() == 0 { self.local.port() } else { address.port() };
        self.local = SocketAddr::new(address.ip(), port);
    }
}

impl State {
    pub(super) fn resolve(&mut self, name: &str) -> Option<IpAddr> {
        let known = name.parse().ok().or_else(|| self.network.names.get(&name.to_lowercase()).copied());
        if known.is_none() {
            self.tell_outside(name.into());
        }
        known
    }

    /// The error is an `errno`.
    pub(super) fn connect(&mut self, descriptor: RawFd, to: SocketAddr) -> Result<(), c_int> {
        let Network { brokers, refusing, sockets, .. } = &mut self.network;
        let socket = sockets.get_mut(&descriptor).ok_or(libc::EACCES)?;
        let address = SocketAddr::new(to.ip().to_canonical(), to.port());
        match brokers.get(&address).copied().filter(|_| socket.is_stream) {
            Some(None) => Err(libc::ECONNREFUSED),
            Some(Some(broker)) if refusing.contains(&broker) => Err(libc::ECONNREFUSED),
            Some(Some(broker)) => {
                let far_end = socket.far_end.take().ok_or(libc::EISCONN)?;
                socket.peer = Some(to);
                self.push(Effect::Connect(broker, far_end));
                Ok(())
            }
            None => {
                self.tell_outside(to.to_string());
                Err(libc::ECONNREFUSED)
            }
        }
    }

    pub(super) fn tell_outside(&mut self, place: String) {
        let line = format!("cannot reach {place}, which is not in the simulation");
        if self.network.told.insert(place) {
            self.push(Effect::Log(line));
        }
    }
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
pub(super) fn read_address(bytes: &[u8]) -> Option<SocketAddr> {
    let (family, port) = (u16::from_ne_bytes(*bytes.first_chunk()?), bytes.get(2..)?.first_chunk()?);
    let ip = match c_int::from(family) {
        libc::AF_INET => IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some(SocketAddr::new(ip, u16::from_be_bytes(*port)))
}

pub(super) fn write_address(address: SocketAddr) -> Vec<u8> {
    let (family, rest) = match address.ip() {
        IpAddr::V4(ip) => (libc::AF_INET, [&ip.octets()[..], &[0; 8]].concat()),
        IpAddr::V6(ip) => (libc::AF_INET6, [&[0; 4], &ip.octets()[..], &[0; 4]].concat()),
    };
    [&(family as u16).to_ne_bytes()[..], &address.port().to_be_bytes(), &rest].concat()
}
