//! Just enough of a Kafka client for the stand-in tools, which may run in another container than the cluster.

use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use mootlog_protocol::wire::{decode_guarded, text};

/// How long Kafka's own tools keep trying. Set-up steps count on it to wait for the broker.
const USUAL_PATIENCE: Duration = Duration::from_secs(60);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RESPONSE_BYTES: u32 = 100 << 20;
pub(super) const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// The flags with which Kafka's tools name a cluster.
#[derive(Debug, clap::Args)]
pub(super) struct Address {
    /// The brokers to try, with commas between them
    #[arg(long, short = 'b', value_name = "HOST:PORT")]
    pub(super) bootstrap_server: String,
    /// A client's settings
    #[arg(long, short = 'c', value_name = "FILE")]
    pub(super) command_config: Option<PathBuf>,
}

/// A connection to one broker.
#[derive(Debug)]
pub(super) struct Client(TcpStream);

impl Address {
    /// Connects to a broker that serves, and returns what it says of the cluster and all its topics.
    pub(super) fn connect(&self) -> anyhow::Result<(Client, MetadataResponse)> {
        self.connect_within(USUAL_PATIENCE)
    }

    pub(super) fn connect_within(&self, patience: Duration) -> anyhow::Result<(Client, MetadataResponse)> {
        self.check_protocol()?;
        let entries = self.bootstrap_server.split(',').filter_map(|entry| entry.trim().rsplit("://").next());
        let servers = Vec::from_iter(entries.filter(|entry| !entry.is_empty()));
        let has_port =
            |server: &&str| server.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        ensure!(
            !servers.is_empty() && servers.iter().all(has_port),
            "{:?} is not like HOST:PORT",
            self.bootstrap_server
        );
        let began = Instant::now();
        loop {
            let mut failures = Vec::new();
            for server in &servers {
                match Client::connect(server) {
                    Ok(connected) => return Ok(connected),
                    Err(error) => failures.push(format!("{server}: {error:#}")),
                }
            }
            ensure!(began.elapsed() < patience, "no broker answers at {}", failures.join("; "));
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    fn check_protocol(&self) -> anyhow::Result<()> {
        let settings = self.command_config.as_deref().map(super::read_properties).transpose()?;
        match settings.into_iter().flatten().rfind(|(name, _)| name == "security.protocol") {
            Some((_, protocol)) if !protocol.eq_ignore_ascii_case("PLAINTEXT") => {
                bail!("this stand-in does not speak {protocol}; point it at a PLAINTEXT listener")
            }
            Some(_) | None => Ok(()),
        }
    }
}

impl Client {
    fn connect(server: &str) -> anyhow::Result<(Self, MetadataResponse)> {
        let mut stream = Err(std::io::Error::other("it has no address"));
        for address in server.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, ATTEMPT_TIMEOUT));
        }
        let mut client = Self(stream?);
        client.0.set_read_timeout(Some(ATTEMPT_TIMEOUT))?;
        let metadata = client.call(10, &MetadataRequest::default().with_topics(None))?;
        client.0.set_read_timeout(Some(USUAL_PATIENCE))?;
        Ok((client, metadata))
    }

    pub(super) fn call<R: Request>(&mut self, version: i16, request: &R) -> anyhow::Result<R::Response> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some(text("mootlog-tools")));
        let (mut body, mut frame) = (BytesMut::new(), Vec::new());
        header.encode(&mut body, R::header_version(version))?;
        request.encode(&mut body, version)?;
        frame.put_u32(body.len().try_into()?);
        frame.extend(body);
        self.0.write_all(&frame)?;

        let (mut length, mut response) = ([0; 4], Vec::new());
        self.0.read_exact(&mut length).context("it did not answer")?;
        let length = u32::from_be_bytes(length);
        ensure!(length <= MAX_RESPONSE_BYTES, "it does not speak Kafka's protocol in plain text");
        (&self.0).take(length.into()).read_to_end(&mut response)?;
        let mut response = Bytes::from(response);
        decode_guarded::<ResponseHeader>(&mut response, R::Response::header_version(version))?;
        Ok(decode_guarded(&mut response, version)?)
    }
}
