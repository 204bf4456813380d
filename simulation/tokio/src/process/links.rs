//! Carries bytes between a process's sockets and its simulated connections.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use bytes::{Buf, BytesMut};
use mootlog_simulation::{ConnectionId, Context};

use super::sys;

/// A writer that has sent less than this has not filled its socket.
const CHUNK: usize = 16 << 10;

#[derive(Debug, Default)]
pub(super) struct Links(BTreeMap<ConnectionId, Link>);

#[derive(Debug)]
struct Link {
    socket: UnixStream,
    to_process: BytesMut,
    /// It is sent in one piece, so that the size of the kernel's buffers changes nothing.
    to_broker: BytesMut,
    is_closed_by_broker: bool,
    is_closed_by_process: bool,
}

impl Links {
    pub(super) fn add(&mut self, id: ConnectionId, socket: UnixStream) {
        let (to_process, to_broker, is_closed_by_broker, is_closed_by_process) = Default::default();
        self.0.insert(id, Link { socket, to_process, to_broker, is_closed_by_broker, is_closed_by_process });
    }

    pub(super) fn receive(&mut self, id: ConnectionId, bytes: &[u8]) {
        self.0.entry(id).and_modify(|link| link.to_process.extend_from_slice(bytes));
    }

    pub(super) fn hang_up(&mut self, id: ConnectionId) {
        self.0.entry(id).and_modify(|link| link.is_closed_by_broker = true);
    }

    /// Gives the process as much as its sockets take, and returns whether that was anything.
    pub(super) fn write(&mut self) -> bool {
        let mut has_written = false;
        self.0.retain(|_, link| {
            if !link.to_process.is_empty() {
                match link.socket.write(&link.to_process) {
                    Ok(count) => {
                        link.to_process.advance(count);
                        has_written = true;
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    Err(_) => link.to_process.clear(),
                }
            }
            let is_over = link.is_closed_by_broker && link.to_process.is_empty();
            has_written |= is_over;
            !is_over
        });
        has_written
    }

    /// Takes what the process has written, and returns whether it may be waiting to write more.
    pub(super) fn read(&mut self) -> bool {
        let is_readable = sys::readable(self.0.values().map(|link| link.socket.as_raw_fd()));
        let mut was_full = false;
        for (link, _) in self.0.values_mut().zip(is_readable).filter(|(_, is_readable)| *is_readable) {
            let mut bytes = Vec::new();
            let read = link.socket.read_to_end(&mut bytes);
            link.is_closed_by_process = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            link.to_broker.extend_from_slice(&bytes);
            was_full |= bytes.len() >= CHUNK;
        }
        was_full
    }

    /// Sends on what was read. If the process has ended, that closes every connection.
    pub(super) fn send(&mut self, cx: &mut Context<'_>, has_ended: bool) {
        self.0.retain(|id, link| {
            if !link.to_broker.is_empty() {
                cx.write(*id, std::mem::take(&mut link.to_broker));
            }
            let is_closed = has_ended || link.is_closed_by_process;
            if is_closed {
                cx.close(*id);
            }
            !is_closed
        });
    }
}

/// A child that another test is just starting holds a copy of each descriptor, so closing alone may end nothing.
impl Drop for Link {
    fn drop(&mut self) {
        _ = self.socket.shutdown(Shutdown::Both);
    }
}
