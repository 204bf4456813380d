//! Attaches sockets and the host's clock to a world, on one thread of its own.

mod busy_poll;
mod clock;
mod hosts;
mod hub;
mod inbox;
mod link;
mod listeners;
mod port;
mod recording;
mod spare_buffers;

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use mootlog_base::NodeId;
use mootlog_world::Input;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};

pub(crate) use clock::HostClock;
pub(crate) use hosts::Hosts;
#[cfg(feature = "cli")]
pub(crate) use hub::AppHandler;
pub(crate) use hub::Hub;
pub(crate) use listeners::{Addresses, listening};
#[cfg(feature = "cli")]
pub(crate) use listeners::{advertised_address, bare_host};
pub(crate) use recording::Recording;

use busy_poll::BusyPoll;
use inbox::Inbox;
use link::Link;
use port::Port;

use crate::descriptors::{self, Peer};

pub(crate) type SharedHub = Arc<Mutex<Hub>>;

/// The thread that serves a cluster's sockets. Dropping this closes them.
#[derive(Debug)]
pub(crate) struct Server {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// The thread has a runtime of its own, so the caller may be in any runtime, or block the only one it has.
    pub(crate) fn start(hub: SharedHub) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let entered = runtime.enter();
        hub.lock().hosts.begin_accepting(Arc::downgrade(&hub))?;
        tokio::spawn(keep_time(hub));
        drop(entered);
        let (stop, stopped) = oneshot::channel();
        let thread =
            thread::Builder::new().name("mootlog".into()).spawn(move || _ = runtime.block_on(stopped))?;
        Ok(Self { running: Some((stop, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

async fn keep_time(hub: SharedHub) {
    let moved = hub.lock().alarm_moved.clone();
    loop {
        let alarm = hub.lock().tick();
        match alarm {
            Some(alarm) => _ = tokio::time::timeout_at(alarm.into(), moved.notified()).await,
            None => moved.notified().await,
        }
    }
}

async fn accept(hub: SharedHub, port: Arc<Mutex<Port>>, broker: NodeId, listener: usize) {
    loop {
        let (stream, peer) =
            descriptors::accept(Peer::Client, || poll_fn(|cx| port.lock().poll_accept(cx))).await;
        tokio::spawn(serve_client(hub.clone(), stream, broker, listener, peer.ip().to_string()));
    }
}

async fn serve_client(hub: SharedHub, stream: TcpStream, broker: NodeId, listener: usize, host: String) {
    _ = stream.set_nodelay(true);
    let (reader, writer) = stream.into_split();
    let (writer, changed) = (Arc::new(writer), Arc::new(Notify::new()));
    let acceptor = hub.lock().tls.acceptor(listener);
    let tls = match acceptor {
        None => None,
        Some(acceptor) => match acceptor.accept(&reader, &writer).await {
            Ok(session) => Some(session),
            Err(error) => {
                // A check that the port is open connects and leaves, and is not worth a warning.
                if error.kind() != io::ErrorKind::UnexpectedEof {
                    tracing::warn!(%broker, "the TLS handshake with {host} failed: {error}");
                }
                return link::close(reader, &writer, Default::default()).await;
            }
        },
    };
    let Ok(max_request_bytes) = hub.lock().world().map(|world| world.max_request_bytes()) else { return };
    let mut inbox = Inbox::new(reader, tls.clone(), max_request_bytes);
    let (link, unsent) = Link::new(writer.clone(), tls.clone(), changed.clone());
    let id = hub.lock().connect(link, broker, listener, host);
    if let Some(subject) = tls.and_then(|it| it.subject()) {
        hub.lock().feed(Input::Certified(id, subject));
    }
    // Until a client has logged in, the world sets it another limit.
    let mut limit = None;
    let mut busy_poll = BusyPoll::default();
    loop {
        let Some((wants_bytes, blocked)) = hub.lock().interest(id) else { break };
        if limit != Some(max_request_bytes) {
            limit = hub.lock().world().ok().map(|world| world.max_request_bytes_of(id));
            inbox.buffer.set_limit(limit.unwrap_or(0));
        }
        tokio::select! {
            biased;
            _ = writer.writable(), if blocked => hub.lock().writable(id),
            read = inbox.read(|size| hub.lock().buffer(size)), if wants_bytes => match read {
                Ok(bytes) => busy_poll.serve(|| hub.lock().receive(id, bytes)),
                Err(_) => return hub.lock().disconnect(id),
            },
            () = changed.notified() => {}
            () = busy_poll.poll_once(), if busy_poll.is_worthwhile() => {}
        }
    }
    link::close(inbox.into_socket(), &writer, unsent.await.unwrap_or_default()).await;
}
