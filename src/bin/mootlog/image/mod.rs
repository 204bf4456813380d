//! `mootlog image`: what the container image has in place of Kafka's entry point and tools.
//!
//! Only this command reads `KAFKA_*` variables as settings.

mod client;
mod environment;
mod health;
mod start;
mod storage;
mod topics;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use mootlog_protocol::settings::{MAX_PROPERTIES_BYTES, parse_properties};

/// Stand in for the programs of Kafka's images
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    program: Program,
}

#[derive(Debug, clap::Subcommand)]
enum Program {
    Start(start::Args),
    KafkaTopics(topics::Args),
    /// List each broker's APIs
    KafkaBrokerApiVersions(client::Address),
    #[command(subcommand)]
    KafkaCluster(health::KafkaCluster),
    #[command(subcommand)]
    Cub(health::Cub),
    #[command(subcommand)]
    KafkaStorage(storage::KafkaStorage),
    /// Hold ZooKeeper's port open, since Testcontainers waits for it. mootlog itself needs no ZooKeeper
    ZookeeperServerStart {
        /// ZooKeeper's settings, of which only clientPort is read
        file: PathBuf,
    },
}

impl Args {
    pub(crate) fn serves_clients(&self) -> bool {
        matches!(self.program, Program::Start(_))
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = match args.program {
        Program::Start(args) => return start::run(&args),
        Program::KafkaTopics(args) => topics::run(&args)?,
        Program::KafkaBrokerApiVersions(address) => health::api_versions(&address)?,
        Program::KafkaCluster(command) => command.run()?,
        Program::Cub(command) => command.run()?,
        Program::KafkaStorage(command) => command.run(),
        Program::ZookeeperServerStart { file } => hold_zookeeper_port(&file)?,
    };
    crate::print(output)?;
    Ok(ExitCode::SUCCESS)
}

fn hold_zookeeper_port(file: &Path) -> anyhow::Result<String> {
    let port = read_properties(file)?.into_iter().rfind(|(name, _)| name == "clientPort");
    let port = port.and_then(|(_, port)| port.parse().ok()).context("the file has no valid clientPort")?;
    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))?.incoming().try_for_each(|stream| stream.map(drop))?;
    Ok(String::new())
}

/// The names and values in a `.properties` file.
fn read_properties(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    use std::io::Read;
    let read = || {
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(MAX_PROPERTIES_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        anyhow::Ok(parse_properties(&bytes)?.into_iter().map(|it| (it.name, it.value)).collect())
    };
    read().with_context(|| path.display().to_string())
}
