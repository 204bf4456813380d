//! The sending half of a client's socket, which any task or thread that holds the hub can write to.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use mootlog_storage::Chunks;
use smallvec::SmallVec;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use crate::tls::Session;

/// How many pieces one system call takes.
const MAX_PIECES: usize = 1024;
/// How long the client of a closed connection may leave its last replies unread, before they are given up.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long that client may go on sending once all has been written, before it gets a reset.
const LINGER: Duration = Duration::from_secs(2);

/// The pieces of replies that the socket has yet to take.
type Unsent = VecDeque<Bytes>;

#[derive(Debug)]
pub(super) struct Link {
    socket: Arc<OwnedWriteHalf>,
    tls: Option<Session>,
    unsent: Unsent,
    /// Hands `unsent` to the connection's task when the link is dropped.
    on_close: Option<oneshot::Sender<Unsent>>,
    /// Whether the world waits to hear that `unsent` has emptied.
    confirm: bool,
    /// Tells the connection's task to look at this link again.
    pub(super) changed: Arc<Notify>,
}

impl Link {
    /// Also returns what will be left for [`close`] to send.
    pub(super) fn new(
        socket: Arc<OwnedWriteHalf>,
        tls: Option<Session>,
        changed: Arc<Notify>,
    ) -> (Self, oneshot::Receiver<Unsent>) {
        let (on_close, left) = oneshot::channel();
        (Self { socket, tls, unsent: Unsent::new(), on_close: Some(on_close), confirm: false, changed }, left)
    }

    pub(super) fn queue(&mut self, frame: Chunks, confirm: bool) {
        match &self.tls {
            None => self.unsent.extend(frame),
            Some(tls) => self.unsent.push_back(tls.seal(frame)),
        }
        self.confirm |= confirm;
    }

    pub(super) fn is_blocked(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Writes what the socket takes now, and returns whether the world must be told that all is written.
    pub(super) fn flush(&mut self) -> io::Result<bool> {
        write(&self.socket, &mut self.unsent)?;
        if self.is_blocked() {
            self.changed.notify_one();
            return Ok(false);
        }
        Ok(std::mem::take(&mut self.confirm))
    }
}

impl Drop for Link {
    /// A client that has all its replies must see the close before the command that caused it returns.
    fn drop(&mut self) {
        if let Some(tls) = &self.tls {
            self.unsent.push_back(tls.close());
            _ = write(&self.socket, &mut self.unsent);
        }
        if !self.is_blocked() {
            end_output(&self.socket);
        }
        self.on_close.take().into_iter().for_each(|task| _ = task.send(std::mem::take(&mut self.unsent)));
        self.changed.notify_one();
    }
}

/// Sends the last replies of a connection that the world has closed.
///
/// Further requests are read and dropped. Closing a socket with unread input resets it, and a reset destroys the
/// replies that are still on their way.
pub(super) async fn close(mut reader: OwnedReadHalf, writer: &OwnedWriteHalf, mut unsent: Unsent) {
    let mut discard =
        std::pin::pin!(async { _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
    let mut input_has_ended = false;
    while write(writer, &mut unsent).is_ok() && !unsent.is_empty() {
        tokio::select! {
            () = &mut discard, if !input_has_ended => input_has_ended = true,
            writable = timeout(STALL_TIMEOUT, writer.writable()) => if writable.is_err() { return },
        }
    }
    end_output(writer);
    if !input_has_ended {
        _ = timeout(LINGER, discard).await;
    }
}

fn end_output(socket: &OwnedWriteHalf) {
    _ = socket2::SockRef::from(socket.as_ref()).shutdown(Shutdown::Write);
}

/// Writes as much as the socket takes now.
fn write(socket: &OwnedWriteHalf, unsent: &mut Unsent) -> io::Result<()> {
    while !unsent.is_empty() {
        let pieces: SmallVec<[IoSlice<'_>; 4]> =
            unsent.iter().take(MAX_PIECES).map(|it| IoSlice::new(it)).collect();
        let written = match &pieces[..] {
            [only] => socket.try_write(only),
            _ => socket.try_write_vectored(&pieces),
        };
        drop(pieces);
        match written {
            Ok(written) => advance(unsent, written),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn advance(unsent: &mut Unsent, mut written: usize) {
    while let Some(piece) = unsent.front_mut() {
        if written < piece.len() {
            return piece.advance(written);
        }
        written -= piece.len();
        unsent.pop_front();
    }
}
