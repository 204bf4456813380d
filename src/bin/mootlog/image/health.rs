//! The stand-ins for the tools that health checks call.

use std::fmt::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest};

use super::client::{Address, RETRY_INTERVAL};

/// Ask about the cluster
#[derive(Debug, clap::Subcommand)]
pub(super) enum KafkaCluster {
    /// Print the cluster's id
    ClusterId(Address),
}

/// Confluent's utility belt
#[derive(Debug, clap::Subcommand)]
pub(super) enum Cub {
    /// Wait until the cluster has this many brokers
    KafkaReady {
        #[arg(short = 'b', long = "bootstrap_broker_list", value_name = "HOST:PORT")]
        servers: String,
        #[arg(short, long, value_name = "FILE")]
        config: Option<PathBuf>,
        brokers: usize,
        seconds: u64,
    },
}

/// The output of `kafka-broker-api-versions`. The brokers of one cluster all serve the same versions.
pub(super) fn api_versions(address: &Address) -> anyhow::Result<String> {
    let (mut client, metadata) = address.connect()?;
    let apis = client.call(0, &ApiVersionsRequest::default())?.api_keys;
    let apis = Vec::from_iter(apis.iter().map(|api| {
        let name = ApiKey::try_from(api.api_key).map_or_else(|()| "UNKNOWN".into(), |key| format!("{key:?}"));
        let (key, oldest, newest) = (api.api_key, api.min_version, api.max_version);
        let versions = if oldest == newest { newest.to_string() } else { format!("{oldest} to {newest}") };
        format!("\t{name}({key}): {versions} [usable: {newest}]")
    }));
    let mut output = String::new();
    for broker in &metadata.brokers {
        let (host, port, id) = (broker.host.as_str(), broker.port, broker.node_id.0);
        let rack = broker.rack.as_deref().unwrap_or("null");
        writeln!(
            output,
            "{host}:{port} (id: {id} rack: {rack} isFenced: false) -> (\n{}\n)",
            apis.join(",\n")
        )?;
    }
    Ok(output)
}

impl KafkaCluster {
    pub(super) fn run(&self) -> anyhow::Result<String> {
        let Self::ClusterId(address) = self;
        Ok(format!("Cluster ID: {}\n", address.connect()?.1.cluster_id.as_deref().unwrap_or_default()))
    }
}

impl Cub {
    pub(super) fn run(self) -> anyhow::Result<String> {
        let Self::KafkaReady { servers, config, brokers, seconds } = self;
        let address = Address { bootstrap_server: servers, command_config: config };
        let (began, patience) = (Instant::now(), Duration::from_secs(seconds));
        loop {
            let found = address.connect_within(patience.saturating_sub(began.elapsed()))?.1.brokers.len();
            if found >= brokers {
                return Ok(String::new());
            }
            ensure!(began.elapsed() < patience, "expected {brokers} brokers, and found {found}");
            std::thread::sleep(RETRY_INTERVAL);
        }
    }
}
