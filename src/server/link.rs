//! The sending half of a client's socket, which any task or thread that holds the hub can write to.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use mootlog_storage::Chunks;
use smallvec::SmallVec;
use tokio::net::tcp::OwnedWriteHalf;
use tokio::sync::Notify;

/// How many pieces one system call takes.
const MAX_PIECES: usize = 1024;

#[derive(Debug)]
pub(super) struct Link {
    socket: Arc<OwnedWriteHalf>,
    unsent: VecDeque<Bytes>,
    /// Whether the world waits to hear that `unsent` has emptied.
    confirm: bool,
    /// Tells the connection's task to look at this link again.
    pub(super) changed: Arc<Notify>,
}

impl Link {
    pub(super) fn new(socket: Arc<OwnedWriteHalf>, changed: Arc<Notify>) -> Self {
        Self { socket, unsent: VecDeque::new(), confirm: false, changed }
    }

    pub(super) fn queue(&mut self, frame: Chunks, confirm: bool) {
        self.unsent.extend(frame);
        self.confirm |= confirm;
    }

    pub(super) fn is_blocked(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Writes what the socket takes now, and returns whether the world must be told that all is written.
    pub(super) fn flush(&mut self) -> io::Result<bool> {
        while self.is_blocked() {
            let pieces: SmallVec<[IoSlice<'_>; 4]> =
                self.unsent.iter().take(MAX_PIECES).map(|it| IoSlice::new(it)).collect();
            let written = match &pieces[..] {
                [only] => self.socket.try_write(only),
                _ => self.socket.try_write_vectored(&pieces),
            };
            drop(pieces);
            match written {
                Ok(written) => self.advance(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.changed.notify_one();
                    return Ok(false);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(std::mem::take(&mut self.confirm))
    }

    fn advance(&mut self, mut written: usize) {
        while let Some(piece) = self.unsent.front_mut() {
            if written < piece.len() {
                return piece.advance(written);
            }
            written -= piece.len();
            self.unsent.pop_front();
        }
    }
}

impl Drop for Link {
    /// The client must see the close before the command that caused it returns, not when the task next runs.
    fn drop(&mut self) {
        _ = socket2::SockRef::from(self.socket.as_ref().as_ref()).shutdown(std::net::Shutdown::Both);
        self.changed.notify_one();
    }
}
