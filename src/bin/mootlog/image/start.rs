//! The image's entry point: `serve`, with the flags that the container's variables stand for.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use mootlog::{ClusterBuilder, Uuid};
use mootlog_protocol::settings::{SettingError, Settings};

use super::environment::{Given, complete_listeners, setting_of, why_one_of_several};
use crate::{UsageError, serve};

/// Where users of Apache's image mount their settings.
const MOUNTED_SETTINGS: &str = "/mnt/shared/config/server.properties";
const USUAL_DATA_DIR: &str = "/var/lib/kafka/data";
/// The lines that the modules of Testcontainers wait for.
const AWAITED_LINES: &str = "[BrokerServer id=1] Transitioning from RECOVERY to RUNNING\n\
    [KafkaServer id=1] started\n[KafkaRaftServer nodeId=1] Kafka Server started\n";

/// Serve with the settings in the KAFKA_* variables, and the flags of `serve` in MOOTLOG_FLAGS
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A server.properties, whose settings the variables outrank
    file: Option<PathBuf>,
    /// A setting that outranks both; repeatable
    #[arg(long = "override", value_name = "KEY=VALUE", value_parser = serve::Pair('=', "write --override as KEY=VALUE"))]
    overrides: Vec<(String, String)>,
}

#[derive(Debug, Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    serve: serve::Args,
}

pub(super) fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut given = args.settings()?;
    if let Some(reason) = why_one_of_several(&given) {
        Err(UsageError(format!(
            "{reason}, but each container is a whole cluster: keep one, and for more brokers set MOOTLOG_FLAGS=\"--brokers 3\""
        )))?;
    }
    if ["node.id", "broker.id"].iter().filter_map(|name| given.get(*name)).any(|id| id != "1") {
        tracing::warn!(
            "this container is a whole cluster, whose first broker has the id 1, and it joins no other"
        );
    }
    if variable("KAFKA_OPTS").is_some_and(|options| options.contains("java.security.auth.login.config")) {
        tracing::warn!(
            "the JAAS file in KAFKA_OPTS is not read; put its entry in KAFKA_LISTENER_NAME_<LISTENER>_PLAIN_SASL_JAAS_CONFIG, \
             or give MOOTLOG_FLAGS=\"--user NAME:PASSWORD\""
        );
    }
    complete_listeners(&mut given, &variable("HOSTNAME").unwrap_or_else(|| "localhost".into()));
    let folders = ["log.dirs", "log.dir"].map(|name| given.remove(name)).into_iter().flatten().next();
    let folder = folders.as_deref().and_then(|list| list.split(',').next()).unwrap_or(USUAL_DATA_DIR).trim();

    let mut flags = vec!["--host=0.0.0.0".into(), "--brokers=1".into(), format!("--data-dir={folder}")];
    // `ctl` in the container finds the endpoint through the same variable.
    let control = variable("MOOTLOG_CONTROL").and_then(|url| url.parse::<hyper::Uri>().ok()?.port_u16());
    flags.extend(control.map(|port| format!("--control-port={port}")));
    flags.extend(given.iter().filter(is_known).map(|(name, value)| format!("-c{name}={value}")));
    let own = shlex::split(&variable("MOOTLOG_FLAGS").unwrap_or_default());
    let own = own.ok_or_else(|| UsageError("MOOTLOG_FLAGS has a quote that is not closed".into()))?;
    let mut names = own.iter().filter_map(|word| word.split('=').next());
    if let Some(name) = names.find(|name| ["--host", "--port", "--advertise"].contains(name)) {
        Err(UsageError(format!(
            "MOOTLOG_FLAGS: set KAFKA_LISTENERS or KAFKA_ADVERTISED_LISTENERS in place of {name}"
        )))?;
    }
    flags.extend(own);
    let parsed = Flags::try_parse_from(flags);
    let args =
        parsed.map_err(|error| UsageError(format!("MOOTLOG_FLAGS: {}", crate::one_line(&error))))?.serve;
    serve::run_with(
        args,
        |builder| cluster_id().into_iter().fold(builder, ClusterBuilder::cluster_id),
        AWAITED_LINES,
    )
}

impl Args {
    fn settings(&self) -> anyhow::Result<Given> {
        let file = self.file.as_deref().or(Some(Path::new(MOUNTED_SETTINGS)).filter(|path| path.exists()));
        let mut given = Given::from_iter(file.map(super::read_properties).transpose()?.unwrap_or_default());
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy();
            given.extend(setting_of(&name).zip(variable(&name)));
        }
        given.extend(self.overrides.iter().cloned());
        Ok(given)
    }
}

/// A compose file leaves a variable empty to leave it unset.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Kafka starts in spite of a name that it does not know, and many compose files have one.
fn is_known((name, value): &(&String, &String)) -> bool {
    match Settings::for_brokers(1).set(name, value) {
        Err(error @ SettingError::Unknown { .. }) => {
            tracing::warn!("ignored, as Kafka would: {error}");
            false
        }
        Ok(_) | Err(_) => true,
    }
}

fn cluster_id() -> Option<Uuid> {
    let id = variable("CLUSTER_ID").or_else(|| variable("KAFKA_CLUSTER_ID"))?;
    let warn = |_: &_| {
        tracing::warn!("CLUSTER_ID {id:?} is not exactly 16 bytes in base64, so the cluster has another")
    };
    id.parse().inspect_err(warn).ok()
}
