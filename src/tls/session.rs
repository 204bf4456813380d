//! One connection's encryption. Its task reads through it, and whoever holds the hub writes through it.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use mootlog_storage::Chunks;
use parking_lot::Mutex;
use rustls::{ServerConfig, ServerConnection};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// How long a client has for its handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// One listener's side of a handshake.
#[derive(Clone, Debug)]
pub(crate) struct Acceptor(pub(super) Arc<ServerConfig>);

#[derive(Clone, Debug)]
pub(crate) struct Session {
    connection: Arc<Mutex<ServerConnection>>,
    subject: Option<String>,
}

/// Reads what a socket has now.
struct Ready<'a>(&'a OwnedReadHalf);

impl Read for Ready<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.try_read(buffer)
    }
}

impl Acceptor {
    /// After an error the client has been sent the alert that says why.
    pub(crate) async fn accept(
        &self,
        reader: &OwnedReadHalf,
        writer: &OwnedWriteHalf,
    ) -> io::Result<Session> {
        let mut connection = ServerConnection::new(self.0.clone()).map_err(io::Error::other)?;
        connection.set_buffer_limit(None);
        let mut session = Session { connection: Arc::new(Mutex::new(connection)), subject: None };
        let handshake = async {
            while session.connection.lock().is_handshaking() {
                let received = session.receive(reader).await;
                let answer = unsent(&mut session.connection.lock());
                let sent = send(writer, &answer).await;
                received.and(sent)?;
            }
            io::Result::Ok(())
        };
        tokio::time::timeout(HANDSHAKE_TIMEOUT, handshake).await??;
        let shown = session
            .connection
            .lock()
            .peer_certificates()
            .and_then(<[_]>::first)
            .map(|it| super::subject::of(it));
        // A client whose name cannot be read must not pass for one that has shown none.
        session.subject =
            shown.map(|it| it.ok_or_else(|| io::Error::other("its subject cannot be read"))).transpose()?;
        Ok(session)
    }
}

impl Session {
    /// That of the client's certificate, if it showed one.
    pub(crate) fn subject(&self) -> Option<String> {
        self.subject.clone()
    }

    /// Decrypts at least one byte into `room`, or none at the end of the stream. Dropping the future loses nothing.
    pub(crate) async fn read(&self, socket: &OwnedReadHalf, mut room: impl BufMut) -> io::Result<usize> {
        loop {
            match self.take_plain(&mut room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.receive(socket).await?,
                outcome => return outcome,
            }
        }
    }

    fn take_plain(&self, room: &mut impl BufMut) -> io::Result<usize> {
        let mut connection = self.connection.lock();
        let mut reader = connection.reader();
        let plain = reader.fill_buf()?;
        let count = plain.len().min(room.remaining_mut());
        room.put_slice(&plain[..count]);
        reader.consume(count);
        Ok(count)
    }

    async fn receive(&self, socket: &OwnedReadHalf) -> io::Result<()> {
        // A client that never stops sending must leave the others their turn.
        tokio::task::coop::consume_budget().await;
        socket.readable().await?;
        let mut connection = self.connection.lock();
        match connection.read_tls(&mut Ready(socket)) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(_) => match connection.process_new_packets() {
                Ok(state) if state.tls_bytes_to_write() > MAX_UNASKED_BYTES => {
                    Err(io::Error::other("it asks for too many new keys"))
                }
                outcome => outcome.map(drop).map_err(io::Error::other),
            },
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// A reply as it goes on the wire.
    pub(crate) fn seal(&self, frame: Chunks) -> Bytes {
        let mut connection = self.connection.lock();
        let pieces = Vec::from_iter(frame.iter().map(|piece| io::IoSlice::new(piece)));
        // Its buffer has no limit, so it takes all.
        _ = connection.writer().write_vectored(&pieces);
        unsent(&mut connection)
    }

    /// The last bytes, which tell the client that nothing was cut off.
    pub(crate) fn close(&self) -> Bytes {
        let mut connection = self.connection.lock();
        connection.send_close_notify();
        unsent(&mut connection)
    }
}

/// What TLS itself has to say goes out with the next reply, so a client that sends no request could pile it up.
const MAX_UNASKED_BYTES: usize = 1 << 20;

fn unsent(connection: &mut ServerConnection) -> Bytes {
    let mut bytes = Vec::new();
    while connection.wants_write() && connection.write_tls(&mut bytes).is_ok() {}
    bytes.into()
}

async fn send(socket: &OwnedWriteHalf, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        socket.writable().await?;
        match socket.try_write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
