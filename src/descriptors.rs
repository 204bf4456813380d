//! Sharing the process's open-files limit, so that clients cannot take what the cluster itself needs.
//!
//! Unix gives each new descriptor the lowest free number. Refusing a connection whose number is near the limit
//! therefore keeps the highest numbers free, whatever else the process has open.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::TcpStream;

/// The most files that one disk keeps open.
const MAX_FILES_PER_DISK: u64 = 32;

/// How many disks on real files this process has.
static DISKS: AtomicU64 = AtomicU64::new(0);
/// Held only so that it can be closed when there is no other descriptor to refuse a connection with.
static SPARE: Mutex<Option<Socket>> = Mutex::new(None);

/// Who has connected. The control endpoint must still answer when Kafka's clients are being refused.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    Client,
    #[cfg(feature = "cli")]
    Control,
}

/// One disk's share of the limit.
#[derive(Debug)]
pub(crate) struct DiskShare {
    limit: u64,
}

impl DiskShare {
    pub(crate) fn new() -> Self {
        DISKS.fetch_add(1, Ordering::Relaxed);
        Self { limit: limit() }
    }

    /// How many files the disk may keep open.
    pub(crate) fn max_open_files(&self) -> usize {
        files_per_disk(self.limit) as usize
    }
}

impl Drop for DiskShare {
    fn drop(&mut self) {
        DISKS.fetch_sub(1, Ordering::Relaxed);
    }
}

fn files_per_disk(limit: u64) -> u64 {
    (limit / 8 / DISKS.load(Ordering::Relaxed).max(1)).clamp(1, MAX_FILES_PER_DISK)
}

/// The next connection that there is room for. The others are closed at once, so that their clients do not hang.
pub(crate) async fn accept<F>(peer: Peer, mut accept_any: impl FnMut() -> F) -> (TcpStream, SocketAddr)
where
    F: Future<Output = io::Result<(TcpStream, SocketAddr)>>,
{
    let mut has_warned = false;
    loop {
        let (accepted, limit) = (accept_any().await, limit());
        let error = match accepted {
            Ok((stream, address)) if number(&stream) + reserved(peer, limit) < limit => {
                hold_spare();
                return (stream, address);
            }
            Ok(refused) => {
                drop(refused);
                hold_spare();
                format!("the process is near its limit of {limit} open files (ulimit -n)")
            }
            // Most likely something else in the process has used up the descriptors.
            Err(error) => {
                if SPARE.lock().take().is_none() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                error.to_string()
            }
        };
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("refusing connections: {error}");
        }
    }
}

fn hold_spare() {
    let mut spare = SPARE.lock();
    *spare = spare.take().or_else(|| Socket::new(Domain::IPV4, Type::STREAM, None).ok());
}

/// How many descriptors a connection from `peer` must leave free.
fn reserved(peer: Peer, limit: u64) -> u64 {
    // Beside the disks' files there may be a folder to sync, a port to reopen, or one of `run`'s pipes.
    let others = match peer {
        Peer::Client => (limit / 4).min(32),
        #[cfg(feature = "cli")]
        Peer::Control => (limit / 16).min(8),
    };
    others + DISKS.load(Ordering::Relaxed) * files_per_disk(limit)
}

#[cfg(unix)]
fn number(stream: &TcpStream) -> u64 {
    std::os::fd::AsRawFd::as_raw_fd(stream).unsigned_abs().into()
}

#[cfg(unix)]
fn limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[cfg(not(unix))]
fn number(_: &TcpStream) -> u64 {
    0
}

#[cfg(not(unix))]
fn limit() -> u64 {
    u64::MAX
}

/// The soft limit that the process began with.
#[cfg(all(unix, feature = "cli"))]
pub(crate) fn original_limit() -> Option<u64> {
    static ORIGINAL: std::sync::LazyLock<u64> = std::sync::LazyLock::new(limit);
    Some(*ORIGINAL).filter(|limit| *limit != u64::MAX)
}

/// Raises the open-files limit. A shell's usual one is near a thousand, and raising it needs no privileges.
#[cfg(all(unix, feature = "cli"))]
pub fn raise_open_files_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = original_limit().map(|soft| soft.max(maximum.unwrap_or(u64::MAX).min(1 << 17)));
    _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
