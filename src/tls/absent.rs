//! What stands in for TLS in a build without it.

use std::io;

use bytes::{BufMut, Bytes};
use mootlog_storage::Chunks;
use mootlog_world::{BadCertificate, WorldConfig};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

use crate::Error;

#[derive(Debug, Default)]
pub(crate) struct Tls {}

#[derive(Clone, Debug)]
pub(crate) enum Acceptor {}

#[derive(Clone, Debug)]
pub(crate) enum Session {}

impl Tls {
    pub(crate) fn new(config: &WorldConfig) -> Result<Self, Error> {
        match config.settings.listeners().into_iter().flatten().find(|it| it.protocol.tls) {
            Some(listener) => {
                Err(Error::invalid(format!("listener {} needs mootlog's feature \"tls\"", listener.name)))
            }
            None => Ok(Self {}),
        }
    }

    pub(crate) fn acceptor(&self, _: usize) -> Option<Acceptor> {
        None
    }

    pub(crate) fn client_files(&self) -> Result<Option<(String, String)>, Error> {
        Ok(None)
    }

    pub(crate) fn show(&self, _: Option<BadCertificate>) {}
}

impl Acceptor {
    pub(crate) async fn accept(&self, _: &OwnedReadHalf, _: &OwnedWriteHalf) -> io::Result<Session> {
        match *self {}
    }
}

impl Session {
    pub(crate) fn subject(&self) -> Option<String> {
        match *self {}
    }

    pub(crate) async fn read(&self, _: &OwnedReadHalf, _: impl BufMut) -> io::Result<usize> {
        match *self {}
    }

    pub(crate) fn seal(&self, _: Chunks) -> Bytes {
        match *self {}
    }

    pub(crate) fn close(&self) -> Bytes {
        match *self {}
    }
}
