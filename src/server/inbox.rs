//! Reading a socket so that each request arrives in memory of its own size.
//!
//! The log keeps a produced batch in the very buffer that it came in. A roomy buffer would be kept whole, and a
//! request that arrived in pieces would be copied.

use std::io;

use bytes::{BufMut, BytesMut};
use tokio::io::AsyncReadExt;
use tokio::net::tcp::OwnedReadHalf;

const SCRATCH_BYTES: usize = 8 << 10;
/// A larger request grows as its bytes arrive, so that a length alone reserves little.
const TRUSTED_BYTES: usize = 2 << 20;

#[derive(Debug)]
pub(super) struct Inbox {
    socket: OwnedReadHalf,
    max_request_bytes: usize,
    /// Takes small requests whole, and the start of a large one.
    scratch: BytesMut,
    /// A request that outgrew `scratch`, and its full size.
    large: Option<(BytesMut, usize)>,
}

impl Inbox {
    pub(super) fn new(socket: OwnedReadHalf, max_request_bytes: usize) -> Self {
        Self { socket, max_request_bytes, scratch: BytesMut::with_capacity(SCRATCH_BYTES), large: None }
    }

    pub(super) fn into_socket(self) -> OwnedReadHalf {
        self.socket
    }

    /// One or more whole requests, or bytes that cannot be one. Dropping the future loses nothing.
    pub(super) async fn read(&mut self) -> io::Result<BytesMut> {
        loop {
            if let Some((request, _)) = self.large.take_if(|(request, size)| request.len() == *size) {
                return Ok(request);
            }
            let count = match &mut self.large {
                Some((request, size)) => {
                    let missing = *size - request.len();
                    if request.len() == request.capacity() {
                        request.reserve(missing.min(request.len()));
                    }
                    self.socket.read_buf(&mut request.limit(missing)).await?
                }
                None => self.socket.read_buf(&mut self.scratch).await?,
            };
            if count == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            if let Some(requests) = self.take_whole() {
                return Ok(requests);
            }
        }
    }

    /// Empties `scratch` of all but the start of a small request.
    fn take_whole(&mut self) -> Option<BytesMut> {
        let (mut whole, mut taken) = (0, 0);
        while let Some(length) =
            self.scratch[whole..].first_chunk().map(|it| u32::from_be_bytes(*it) as usize)
        {
            let rest = &self.scratch[whole..];
            if length > self.max_request_bytes {
                // The world says why it refuses this.
                (whole, taken) = (self.scratch.len(), self.scratch.len());
            } else if 4 + length <= rest.len() {
                whole += 4 + length;
                taken = whole;
                continue;
            } else if 4 + length > SCRATCH_BYTES / 2 {
                let mut request = BytesMut::with_capacity(TRUSTED_BYTES.min(4 + length));
                request.extend_from_slice(rest);
                (self.large, taken) = (Some((request, 4 + length)), self.scratch.len());
            }
            break;
        }
        let requests = (whole > 0).then(|| BytesMut::from(&self.scratch[..whole]));
        self.scratch.copy_within(taken.., 0);
        self.scratch.truncate(self.scratch.len() - taken);
        requests
    }
}
