//! The receiving half of a client's socket.

use std::io;

use bytes::BytesMut;
use mootlog_world::RequestBuffer;
use tokio::io::AsyncReadExt;
use tokio::net::tcp::OwnedReadHalf;

use crate::tls::Session;

#[derive(Debug)]
pub(super) struct Inbox {
    socket: OwnedReadHalf,
    tls: Option<Session>,
    pub(super) buffer: RequestBuffer,
}

impl Inbox {
    pub(super) fn new(socket: OwnedReadHalf, tls: Option<Session>, max_request_bytes: usize) -> Self {
        Self { socket, tls, buffer: RequestBuffer::new(max_request_bytes) }
    }

    pub(super) fn into_socket(self) -> OwnedReadHalf {
        self.socket
    }

    /// One or more whole requests, or bytes that cannot be one. Dropping the future loses nothing.
    pub(super) async fn read(&mut self, allocate: impl Fn(usize) -> BytesMut) -> io::Result<BytesMut> {
        loop {
            if let Some(requests) = self.buffer.take(&allocate) {
                return Ok(requests);
            }
            let count = match &self.tls {
                None => self.socket.read_buf(&mut self.buffer.room()).await?,
                Some(tls) => tls.read(&self.socket, self.buffer.room()).await?,
            };
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
