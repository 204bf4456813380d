//! `mootlog serve`.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use mootlog::control::Endpoint;
use mootlog::{Cluster, ClusterBuilder, Release, TopicSpec};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// Run a cluster until SIGINT or SIGTERM
///
/// When every broker answers, it prints one line: `ready bootstrap=ADDRESSES control=URL`. If the brokers listen
/// on any other addresses, `listener.NAME=ADDRESSES` follows for each listener. With --user or --tls, so does
/// `security=PROTOCOL security-dir=PATH`; that folder holds ready-made client settings.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  mootlog serve --brokers 3 --topic orders:6 -c min.insync.replicas=2")]
pub(crate) struct Args {
    /// Broker 1's port; each further broker takes the next. 0 means any free ones
    #[arg(long, default_value_t = 9092)]
    port: u16,
    /// Stop when standard input ends, as it does when the process that started this one dies
    #[arg(long)]
    exit_on_stdin_close: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// The flags that describe a cluster.
#[derive(Debug, clap::Args)]
pub(crate) struct ClusterArgs {
    /// How many brokers; their ids count from 1
    #[arg(long, value_name = "N", default_value_t = 3)]
    brokers: usize,
    /// How many controllers; their ids count from 100
    #[arg(long, value_name = "N", default_value_t = 1)]
    controllers: usize,
    /// The release of Kafka to behave as, from 3.3 to 4.4 [default: 4.1, or what the data directory holds]
    #[arg(long, value_name = "RELEASE")]
    kafka_version: Option<Release>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Where brokers tell clients to connect. A port is broker 1's; each further broker gives the next
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<String>,
    /// The control endpoint's port; 0 means any free one. Beyond loopback it needs MOOTLOG_TOKEN
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    control_port: u16,
    /// Create this topic, with up to three replicas unless told; repeatable
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS[:REPLICAS]]")]
    topics: Vec<TopicSpec>,
    /// Set one of Kafka's broker settings; repeatable
    #[arg(short = 'c', value_name = "KEY=VALUE", value_parser = Pair('=', "write -c as KEY=VALUE"))]
    settings: Vec<(String, String)>,
    /// Read broker settings from a server.properties
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Add a user, and make clients log in by PLAIN or SCRAM; repeatable
    #[arg(long = "user", value_name = "NAME:PASSWORD", value_parser = Pair(':', "write --user as NAME:PASSWORD"))]
    users: Vec<(String, String)>,
    /// Make clients use TLS, under an authority that is made for this cluster
    #[arg(long)]
    tls: bool,
    /// Turn the authorizer on, and allow this, like 'alice read,write topic=orders group=billing'; repeatable
    #[arg(long = "acl", value_name = "RIGHTS")]
    acls: Vec<String>,
    /// Write the clients' settings and ca.pem to this folder instead of a temporary one
    #[arg(long, value_name = "DIR")]
    pub(crate) security_dir: Option<PathBuf>,
    /// Store everything in this folder instead of in memory
    #[arg(long, value_name = "DIR")]
    pub(crate) data_dir: Option<PathBuf>,
    /// Keep every input in this file, for `mootlog play`; not with --data-dir
    #[arg(long, value_name = "FILE")]
    pub(crate) record: Option<PathBuf>,
    /// Refuse writes once this much is stored in memory, like 512MiB [default: half the machine's memory]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<bytesize::ByteSize>,
    /// Fix the ids and placements, which are otherwise drawn afresh
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// Add faults that heal and that Kafka promises to survive, paced by the clients' requests
    #[arg(long, value_name = "SEED")]
    pub(crate) chaos: Option<u64>,
    /// With --chaos: add unclean elections and power cuts, which lose even acks=all writes
    #[arg(long, requires = "chaos")]
    chaos_lossy: bool,
    /// Families of faults: requests, brokers, groups, upkeep, app, refusals, lossy, default or all. Chaos adds them to its own
    #[arg(long, value_name = "LIST")]
    pub(crate) faults: Option<mootlog::Families>,
}

/// Splits a value at the first of this character, or complains in these words. Clap would quote any password in it.
#[derive(Clone)]
pub(crate) struct Pair(pub(crate) char, pub(crate) &'static str);

impl clap::builder::TypedValueParser for Pair {
    type Value = (String, String);

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Self::Value, clap::Error> {
        let pair = text.to_str().and_then(|it| it.split_once(self.0)).map(|(a, b)| (a.into(), b.into()));
        pair.ok_or_else(|| clap::Error::raw(clap::error::ErrorKind::InvalidValue, self.1))
    }
}

impl ClusterArgs {
    pub(crate) async fn endpoint(&self) -> Result<Endpoint, mootlog::Error> {
        Endpoint::bind(&self.host, self.advertise.as_deref(), self.control_port).await
    }

    pub(crate) fn builder(&self) -> ClusterBuilder {
        let mut builder =
            Cluster::builder().brokers(self.brokers).controllers(self.controllers).host(&self.host);
        builder = self.kafka_version.into_iter().fold(builder, ClusterBuilder::kafka_version);
        builder = self.advertise.iter().fold(builder, ClusterBuilder::advertise);
        builder = self.topics.iter().cloned().fold(builder, ClusterBuilder::topic_with);
        builder = self.config.iter().fold(builder, ClusterBuilder::config_file);
        builder = self.settings.iter().fold(builder, |builder, (key, value)| builder.config(key, value));
        builder = self.users.iter().fold(builder, |builder, (name, password)| builder.user(name, password));
        builder = self.acls.iter().fold(if self.tls { builder.tls() } else { builder }, ClusterBuilder::acl);
        builder = self.security_dir.iter().fold(builder, ClusterBuilder::security_dir);
        builder = self.data_dir.iter().fold(builder, ClusterBuilder::data_dir);
        builder = self.record.iter().fold(builder, ClusterBuilder::record);
        builder =
            self.memory_limit.iter().map(|size| size.as_u64()).fold(builder, ClusterBuilder::memory_limit);
        let chaos = if self.chaos_lossy { ClusterBuilder::lossy_chaos } else { ClusterBuilder::chaos };
        builder = self.chaos.into_iter().fold(builder, chaos);
        builder = self.faults.into_iter().fold(builder, ClusterBuilder::chaos_faults);
        self.seed.into_iter().fold(builder, ClusterBuilder::seed)
    }
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    run_with(args, |builder| builder, "")
}

/// Serves a cluster that `adjust` has changed, and prints `more_lines` after the ready line.
pub(crate) fn run_with(
    args: Args,
    adjust: impl FnOnce(ClusterBuilder) -> ClusterBuilder,
    more_lines: &str,
) -> anyhow::Result<ExitCode> {
    let cluster = Arc::new(adjust(args.cluster.builder()).port(args.port).start_beside(&[])?);
    crate::block_on(async {
        let endpoint = args.cluster.endpoint().await?;
        let signalled = interruption()?;
        let interrupted = async {
            tokio::select! {
                () = signalled => {}
                () = end_of_input(), if args.exit_on_stdin_close => {}
            }
        };
        cluster.begin_recording()?;
        crate::print(format_args!("{}\n{more_lines}", ready_line(&cluster, &endpoint)))?;
        tokio::select! {
            () = interrupted => Ok(cluster.end_recording().map(|()| ExitCode::SUCCESS)?),
            error = cluster.failure() => Err(error.into()),
            never = endpoint.serve(cluster.clone()) => match never {},
        }
    })
}

fn ready_line(cluster: &Cluster, endpoint: &Endpoint) -> String {
    let mut line = format!("ready bootstrap={} control={}", cluster.bootstrap(), endpoint.url());
    if cluster.listeners().any(|(_, bound)| bound != cluster.bootstrap()) {
        line.extend(cluster.listeners().map(|(name, bound)| format!(" listener.{name}={bound}")));
    }
    if let Some((dir, protocol)) =
        cluster.security_dir().zip(cluster.client_config().get("security.protocol"))
    {
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
        let dir = percent_encode(dir.as_os_str().as_encoded_bytes(), ESCAPED);
        line += &format!(" security={protocol} security-dir={dir}");
    }
    line
}

/// A blocked read cannot be cancelled, so it has a thread that the process does not wait for.
async fn end_of_input() {
    let (reading, ended) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(reading);
    });
    _ = ended.await;
}

/// Starts listening for the signals at once, so that one which follows the ready line is not missed.
#[cfg(unix)]
pub(crate) fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
