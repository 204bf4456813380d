//! The receiving half of a client's socket.

use std::io;

use bytes::BytesMut;
use mootlog_world::RequestBuffer;
use tokio::io::AsyncReadExt;
use tokio::net::tcp::OwnedReadHalf;

#[derive(Debug)]
pub(super) struct Inbox {
    socket: OwnedReadHalf,
    buffer: RequestBuffer,
}

impl Inbox {
    pub(super) fn new(socket: OwnedReadHalf, max_request_bytes: usize) -> Self {
        Self { socket, buffer: RequestBuffer::new(max_request_bytes) }
    }

    pub(super) fn into_socket(self) -> OwnedReadHalf {
        self.socket
    }

    /// One or more whole requests, or bytes that cannot be one. Dropping the future loses nothing.
    pub(super) async fn read(&mut self) -> io::Result<BytesMut> {
        loop {
            if let Some(requests) = self.buffer.take() {
                return Ok(requests);
            }
            if self.socket.read_buf(&mut self.buffer.room()).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}
