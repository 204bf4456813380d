//! The control endpoint: commands in, JSON out. New routes go in `routes.rs`.

mod guard;
mod reply;
mod routes;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use crate::Cluster;
use crate::server::{advertised_address, bare_host};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::ACCEPT;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Semaphore;

use guard::Guard;
pub use guard::token;
pub use reply::ErrorBody;
pub use routes::CommandBody;

use crate::Error;
use crate::descriptors::{self, Peer};

/// Further connections wait in the kernel's backlog.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// How long a client has for a request's head, and again for its body. It also ends an idle connection.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// A port that is bound and not yet served.
#[derive(Debug)]
pub struct Endpoint {
    socket: TcpListener,
    url: String,
    guard: Arc<Guard>,
}

impl Endpoint {
    /// Listens on `host`, or only on loopback if that would open it to others without a token.
    pub async fn bind(host: &str, advertise: Option<&str>, port: u16) -> Result<Self, Error> {
        let (host, advertise) = (bare_host(host)?, advertise.map(advertised_address).transpose()?);
        // An advertised port is a broker's, so only the host applies here.
        let (host, advertise) = (host.as_str(), advertise.as_ref().map(|address| address.host.as_str()));
        let cannot = |error| {
            Error::invalid(format!("the control endpoint cannot listen on {host} port {port}: {error}"))
        };
        let token = token()?;
        let mut addresses: Vec<_> = lookup_host((host, port)).await.map_err(cannot)?.collect();
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        if !is_local && token.is_none() {
            tracing::warn!(
                "the control endpoint stays on 127.0.0.1; set MOOTLOG_TOKEN to serve it on {host}"
            );
            addresses = vec![(Ipv4Addr::LOCALHOST, port).into()];
        }
        let socket = TcpListener::bind(&addresses[..]).await.map_err(cannot)?;
        let local = socket.local_addr().map_err(cannot)?;
        let dialled = match local.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => "127.0.0.1".into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => "[::1]".into(),
            ip => in_url(&ip.to_string()),
        };
        let shown = advertise.filter(|_| !local.ip().is_loopback()).map_or(dialled.clone(), in_url);
        let names = [dialled, in_url(host)].into_iter().chain(advertise.map(in_url));
        Ok(Self {
            socket,
            url: format!("http://{shown}:{}", local.port()),
            guard: Arc::new(Guard::new(names, token)),
        })
    }

    /// Where clients reach it.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// Answers requests until the future is dropped.
    pub async fn serve(self, cluster: Arc<Cluster>) -> Infallible {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await.expect("the semaphore is never closed");
            let (stream, _) = descriptors::accept(Peer::Control, || self.socket.accept()).await;
            let (cluster, guard) = (cluster.clone(), self.guard.clone());
            tokio::spawn(async move {
                serve_client(stream, &cluster, &guard).await;
                drop(place);
            });
        }
    }
}

async fn serve_client(stream: TcpStream, cluster: &Cluster, guard: &Guard) {
    let service = service_fn(async |request: Request<Incoming>| {
        // Java's HttpURLConnection accepts HTML too, but only a browser asks for XHTML.
        let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok());
        let is_browser = accepted.is_some_and(|types| types.starts_with("text/html,application/xhtml+xml"));
        let reply = match guard.admit(&request) {
            Ok(()) => routes::route(cluster, request).await,
            Err(refusal) => Err(refusal),
        };
        Ok::<_, Infallible>(reply::response(reply, is_browser))
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    _ = http.serve_connection(TokioIo::new(stream), service).await;
}

fn in_url(host: &str) -> String {
    if host.contains(':') { format!("[{host}]") } else { host.into() }
}
