//! How a cluster that is started under `mootlog run` joins that run. `run/joined.rs` is the other side.
//!
//! `run` puts a loopback address and a secret in [`VARIABLE`]. Each message is a line of JSON:
//!
//! 1. The cluster sends the secret, before it is configured.
//! 2. `run` answers with a [`Welcome`]. Whatever must be in force before the first request belongs in it.
//! 3. The cluster sends [`Started`] before it serves a client. One that fails to start just hangs up.
//! 4. When it stops, it sends its [`Verdict`].
//!
//! A process that is killed, or exits without dropping its `Cluster`, never gets to the last step. So the cluster also
//! records its inputs in a [`Journal`], from which `run` can repeat it and reach the same verdict.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use mootlog_world::{ChaosConfig, Command};
use serde::{Deserialize, Serialize};

use crate::{Allow, Error, Release, Report};

pub(crate) const VARIABLE: &str = "MOOTLOG_RUN";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_WELCOME_BYTES: u64 = 32 << 20;
const MAX_JOURNAL_BYTES: usize = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Welcome {
    /// From 1, in the order of joining. The run's own cluster is 0.
    pub(crate) ordinal: u64,
    pub(crate) chaos: Option<ChaosConfig>,
    /// The release of Kafka, for a cluster that was not given one itself.
    #[serde(default)]
    pub(crate) kafka_version: Option<Release>,
    /// Broker settings, for those that the cluster was not given itself.
    pub(crate) settings: Vec<(String, String)>,
    /// Whether its topics are replicated unless it was told otherwise.
    pub(crate) is_replicated: bool,
    /// To carry out once its topics exist.
    pub(crate) commands: Vec<Command>,
    /// An empty file, which `run` holds open.
    pub(crate) journal: Option<PathBuf>,
    /// Whether every finding fails the run. A package may hold another release than `run`, hence the default.
    #[serde(default)]
    pub(crate) is_strict: bool,
    /// The findings that the run does not count.
    #[serde(default)]
    pub(crate) allowed: Vec<Allow>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Started {
    pub(crate) bootstrap: String,
    pub(crate) seed: u64,
}

/// A cluster's final report, or why there is none.
pub(crate) type Verdict = Result<Report, String>;

/// A cluster's connection to its run.
#[derive(Debug)]
pub(crate) struct Membership {
    stream: TcpStream,
    pub(crate) welcome: Welcome,
    /// The findings that the cluster's own test expects.
    pub(crate) allowed: Vec<Allow>,
    journal: Option<File>,
}

impl Membership {
    /// Joins the run that this process is under, if there is one.
    pub(crate) fn join() -> Result<Option<Self>, Error> {
        let value = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
        value.map(|value| Self::connect(&value.to_string_lossy()).map_err(cannot_join)).transpose()
    }

    fn connect(value: &str) -> io::Result<Self> {
        let parts = value.split_once('/').and_then(|(address, secret)| Some((address.parse().ok()?, secret)));
        let (address, secret) = parts
            .filter(|(address, _): &(SocketAddr, _)| address.ip().is_loopback())
            .ok_or_else(|| io::Error::other("its value is not one that `run` sets"))?;
        let mut stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        stream.write_all(&line(&secret))?;
        let mut answer = String::new();
        BufReader::new((&stream).take(MAX_WELCOME_BYTES)).read_line(&mut answer)?;
        let welcome: Welcome = serde_json::from_str(&answer).map_err(|_| io::Error::other("it refused"))?;
        let journal = welcome.journal.as_ref().and_then(|path| {
            let file = File::options().write(true).open(path).ok();
            // Without a name, the file cannot be left behind.
            _ = std::fs::remove_file(path);
            file
        });
        Ok(Self { stream, welcome, allowed: Vec::new(), journal })
    }

    pub(crate) fn take_journal(&mut self) -> Option<Journal> {
        self.journal.take().map(|file| Journal { file: Some(file), room: MAX_JOURNAL_BYTES })
    }

    pub(crate) fn started(&self, started: &Started) -> Result<(), Error> {
        (&self.stream).write_all(&line(started)).map_err(cannot_join)
    }

    /// If this fails, the run is over or will fall back on the journal.
    pub(crate) fn hand_back(mut self, verdict: &Verdict) {
        _ = self.stream.write_all(&line(&verdict.clone().map(|report| report.allow(&self.allowed))));
    }
}

fn cannot_join(error: io::Error) -> Error {
    Error::invalid(format!(
        "cannot join the `mootlog run` that {VARIABLE} names: {error}; unset it to start alone"
    ))
}

pub(crate) fn line(message: &impl Serialize) -> Vec<u8> {
    (serde_json::to_string(message).expect("a message is plain data") + "\n").into()
}

/// The file for a joined cluster's recording. It holds every input or nothing, since a part would hide findings.
#[derive(Debug)]
pub(crate) struct Journal {
    file: Option<File>,
    room: usize,
}

impl Write for Journal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(file) = &mut self.file else { return Ok(bytes.len()) };
        match self.room.checked_sub(bytes.len()) {
            Some(room) if file.write_all(bytes).is_ok() => self.room = room,
            _ => self.file.take().into_iter().for_each(|file| _ = file.set_len(0)),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_that_outgrows_its_limit_is_emptied_for_good() {
        let file = tempfile::tempfile().unwrap();
        let mut journal = Journal { file: file.try_clone().ok(), room: 5 };
        for (bytes, length) in [("abc", 3), ("def", 0), ("g", 0)] {
            journal.write_all(bytes.as_bytes()).unwrap();
            assert_eq!(file.metadata().unwrap().len(), length);
        }
    }
}
