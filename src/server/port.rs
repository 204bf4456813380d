//! A broker's port, which refuses connections while the broker is down and yet stays ours.
//!
//! Accepting and closing would not do: clients take a close before the first reply for a sign of the wrong
//! protocol, and some give up on it.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::task::{Context, Poll, Waker};

use socket2::{Domain, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;

const BACKLOG: i32 = 4096;

#[derive(Debug)]
pub(super) struct Port {
    address: SocketAddr,
    runtime: Handle,
    state: State,
    /// The task that accepts.
    acceptor: Option<Waker>,
}

#[derive(Debug)]
enum State {
    Open(TcpListener),
    /// A socket that is bound but does not listen. None if another process took the port before it could be bound.
    Shut(Option<Socket>),
}

impl Port {
    /// Must be called within the runtime that is to accept.
    pub(super) fn new(socket: std::net::TcpListener) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let state = State::Open(TcpListener::from_std(socket)?);
        Ok(Self { address, runtime: Handle::current(), state, acceptor: None })
    }

    /// The change holds when this returns, whichever thread calls it.
    pub(super) fn set_open(&mut self, open: bool) {
        if let Err(error) = if open { self.open() } else { self.shut() } {
            tracing::error!("lost the port {}: {error}", self.address);
        }
    }

    fn open(&mut self) -> io::Result<()> {
        let State::Shut(reserved) = &mut self.state else { return Ok(()) };
        let socket = listen(reserved.take().map_or_else(|| bind(self.address), Ok)?)?;
        let _entered = self.runtime.enter();
        self.state = State::Open(TcpListener::from_std(socket)?);
        self.acceptor.take().into_iter().for_each(Waker::wake);
        Ok(())
    }

    fn shut(&mut self) -> io::Result<()> {
        let State::Open(listener) = &self.state else { return Ok(()) };
        // A child process that is just starting holds a copy, which closing ours would leave listening.
        _ = SockRef::from(listener).shutdown(Shutdown::Both);
        self.state = State::Shut(None);
        let socket = bind(self.address)?;
        socket.set_reuse_address(false)?;
        self.state = State::Shut(Some(socket));
        Ok(())
    }

    pub(super) fn poll_accept(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        self.acceptor = Some(cx.waker().clone());
        match &self.state {
            State::Open(listener) => listener.poll_accept(cx),
            State::Shut(_) => Poll::Pending,
        }
    }
}

pub(super) fn bind(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    allow_reuse(&socket)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub(super) fn listen(socket: Socket) -> io::Result<std::net::TcpListener> {
    allow_reuse(&socket)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// On Unix this only lets a port be used while its old connections linger. On Windows it would let two servers
/// share it.
fn allow_reuse(socket: &Socket) -> io::Result<()> {
    socket.set_reuse_address(cfg!(unix))
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[tokio::test]
    async fn a_shut_port_refuses_and_stays_reserved() {
        let mut port = Port::new(listen(bind(([127, 0, 0, 1], 0).into()).unwrap()).unwrap()).unwrap();
        for _ in 0..2 {
            let _client = TcpStream::connect(port.address).await.unwrap();
            let _lingering = poll_fn(|cx| port.poll_accept(cx)).await.unwrap();
            port.set_open(false);
            assert!(TcpStream::connect(port.address).await.is_err());
            assert_eq!(bind(port.address).unwrap_err().kind(), io::ErrorKind::AddrInUse);
            port.set_open(true);
        }
    }
}
